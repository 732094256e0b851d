//! The limit rules on a machine whose ledger is elsewhere. It has only the forecasts of its own
//! accounts, and tells only its desktop.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use tokenledger_proto::forecast::{Forecast, SAME_RESET};

use super::{Alerts, Channel, Finding, Message, wording};

/// What has been raised in the windows that are still open.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Raised {
    alerts: Vec<Entry>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Entry {
    rule: String,
    account: String,
    window: String,
    resets_second: i64,
    level: f64,
}

/// One of this machine's accounts.
pub struct OwnAccount {
    pub id: String,
    /// What tells it from the machine's others, if it has any.
    pub label: Option<String>,
    pub forecasts: Vec<Forecast>,
}

impl Alerts {
    /// What is new of `account`'s limits, which is added to `raised`.
    pub fn own_news(
        &self,
        account: &OwnAccount,
        raised: &mut Raised,
        (now, zone): (Timestamp, &TimeZone),
    ) -> Vec<(&Channel, Message)> {
        // An estimated reset can move, so a window is open until the reset that was first told of.
        let margin = SAME_RESET.as_secs();
        raised.alerts.retain(|entry| entry.resets_second + margin > now.as_second());
        let mut news = Vec::new();
        for forecast in account.forecasts.iter().filter(|it| it.resets_second > now.as_second()) {
            for rule in self.rules.iter().filter(|it| it.audience.covers(&forecast.workspace)) {
                let takes = |channel: &&Channel| {
                    channel.is_desktop()
                        && rule.audience.allows(channel)
                        && (channel.workspaces.is_empty()
                            || channel.workspaces.contains(&forecast.workspace))
                };
                let found = rule.check_forecast(forecast, &|time| wording::clock(time, now, zone));
                let (Some(channel), Some(finding)) = (self.channels.iter().find(takes), found)
                else {
                    continue;
                };
                let entry = Entry {
                    rule: rule.name.clone(),
                    account: account.id.clone(),
                    window: forecast.window.clone(),
                    resets_second: forecast.resets_second,
                    level: finding.level,
                };
                if raised.alerts.iter().any(|earlier| earlier.covers(&entry)) {
                    continue;
                }
                raised.alerts.push(entry);
                let title = match &account.label {
                    Some(label) => format!("{}: {}", wording::name(label), finding.title),
                    None => finding.title.clone(),
                };
                let finding = Finding { title, workspace: String::new(), ..finding };
                news.push((channel, Message::new(&rule.name, rule.kind, finding, now)));
            }
        }
        news
    }
}

impl Entry {
    fn covers(&self, other: &Self) -> bool {
        (&self.rule, &self.account, &self.window) == (&other.rule, &other.account, &other.window)
            && self.level >= other.level
    }
}
