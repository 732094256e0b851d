//! Whether the official meter is being recorded. Settings cannot tell: Claude Code runs no status
//! line in some places, and gives it no figures on some plans. So this goes by the last reading.

use jiff::{SignedDuration, Timestamp};
use tokenledger_access::api::{LastSeen, MeterSeen};
use tokenledger_exporter::StatusInput;
use tokenledger_setup::settings::{ClaudeSettings, StatusLine};

use super::claude::is_gone;
use super::finding::{Finding, ago};
use crate::config::Context;

const CHECK: &str = "Status line";
/// A session at work repeats its reading every five minutes.
const READING_LAG: SignedDuration = SignedDuration::from_mins(30);
/// Where nothing says when the plan was last used.
const OLD_READING: SignedDuration = SignedDuration::from_hours(24);
/// Each stops Claude Code from running a status line.
const SWITCHES: [&str; 2] = ["disableAllHooks", "allowManagedHooksOnly"];
const WHY_NONE: &str = "Use Claude Code in a terminal. It runs no status line in VS Code, with \
    `claude -p`, or under disableAllHooks or allowManagedHooksOnly, and some plans give it no figures";

/// What in one folder's settings keeps the meter from being recorded.
pub(super) fn obstacle(settings: &ClaudeSettings) -> Option<Finding> {
    let is_on = |switch: &&str| settings.get(*switch).is_some_and(|value| *value == true);
    Some(match (StatusLine::find(settings), SWITCHES.into_iter().find(is_on)) {
        (Some(StatusLine { program, .. }), _) if is_gone(&program) => {
            Finding::new(CHECK, format!("it runs {program}, which is gone"))
                .fail("Run `tokenledger setup`")
        }
        (Some(_), Some(switch)) => Finding::new(CHECK, format!("turned off by {switch}"))
            .warn(format!("To record the official meter, take {switch} out of settings.json")),
        (Some(_), None) => return None,
        (None, _) => Finding::new(CHECK, "does not record the official meter")
            .warn("On a subscription, run `tokenledger setup --statusline`"),
    })
}

/// A finding for each account that this machine has used lately. `is_set_up` if some folder's
/// settings have no obstacle.
pub(super) fn readings(
    context: &Context,
    last_seen: Option<&LastSeen>,
    is_set_up: bool,
) -> Vec<Finding> {
    let mut meters = last_seen.map(|it| it.meters.clone()).unwrap_or_default();
    if meters.len() < 2 {
        // The newest reading may still be in the queue.
        let mut only = meters.pop().unwrap_or_default();
        let here = StatusInput::last_recorded(&context.home.exporter());
        only.last_reading = only.last_reading.max(here);
        meters.push(MeterSeen { account: String::new(), ..only });
    }
    meters.retain(|meter| is_set_up || meter.last_reading.is_some());
    meters.iter().map(|meter| judge(meter, last_seen.is_some(), Timestamp::now())).collect()
}

fn judge(meter: &MeterSeen, knows_requests: bool, now: Timestamp) -> Finding {
    let finding = |detail: String| match meter.account.as_str() {
        "" => Finding::new(CHECK, detail),
        account => Finding::new(CHECK, format!("{account}: {detail}")),
    };
    let Some(reading) = meter.last_reading else {
        let none = "has recorded no reading of the official meter";
        return match meter.last_request {
            Some(used) => finding(format!("{none}, though the plan was used {}", ago(used))),
            None => finding(none.into()),
        }
        .warn(WHY_NONE);
    };
    let last = format!("last read the official meter {}", ago(reading));
    match meter.last_request {
        Some(used) if used.duration_since(reading) > READING_LAG => {
            finding(format!("{last}, though the plan was used {}", ago(used))).warn(WHY_NONE)
        }
        None if now.duration_since(reading) > OLD_READING => {
            let idle = if knows_requests { ", and the plan has not been used lately" } else { "" };
            finding(format!("{last}{idle}")).warn(WHY_NONE)
        }
        _ => finding(last),
    }
}
