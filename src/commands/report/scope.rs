//! The flags that say which part of the ledger a report covers.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result, ensure};
use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use tokenledger_query::{Filter, Scope, midnight};

use super::filters;
use crate::config::Settings;
use crate::dates;
use crate::zone::Zone;

#[derive(clap::Args, Default)]
#[group(id = "scope")]
#[command(next_help_heading = "Scope")]
pub struct Args {
    /// The first day: 2026-08-12, 20260812, 2026-08, yesterday, "last month", or 7d for seven days
    /// with today
    #[arg(long, short, global = true, value_name = "DAY", allow_hyphen_values = true)]
    since: Option<String>,
    /// The last day, which is included
    #[arg(long, short, global = true, value_name = "DAY", allow_hyphen_values = true)]
    until: Option<String>,
    /// The zone of days and times, such as Europe/Berlin [default: this machine's; for people and
    /// chargeback, the workspace's]
    #[arg(long, short = 'z', global = true, value_name = "ZONE", allow_hyphen_values = true)]
    timezone: Option<String>,
    #[command(flatten)]
    filters: filters::Args,
}

impl Args {
    pub fn resolve(self, settings: &Settings) -> Result<Asked> {
        let zone = Zone::named_or_local(self.timezone.as_deref().or(settings.timezone.as_deref()))?;
        let today = zone.rules().to_datetime(Timestamp::now()).date();
        let days = |flag: &str, text: Option<String>| {
            text.map(|text| dates::days(&text, today).with_context(|| format!("--{flag} {text:?}")))
                .transpose()
        };
        let since = days("since", self.since)?.map(|days| *days.start());
        let until = days("until", self.until)?.map(|days| *days.end());
        if let (Some(since), Some(until)) = (since, until) {
            ensure!(since <= until, "--since {since} is after --until {until}");
        }
        let filters = self.filters.0;
        Ok(Asked { zone, is_zone_chosen: self.timezone.is_some(), since, until, filters })
    }
}

/// What the flags say, in a form that can go to a receiver.
#[derive(Clone, Serialize, Deserialize)]
pub struct Asked {
    pub zone: Zone,
    pub is_zone_chosen: bool,
    pub since: Option<Date>,
    pub until: Option<Date>,
    pub filters: BTreeMap<Filter, Vec<String>>,
}

impl Asked {
    pub fn scope(self) -> Result<Scope> {
        let Self { zone, since, until, filters, .. } = self;
        Ok(Scope {
            now: Timestamp::now(),
            timezone: zone.name(),
            nameless_rules: zone.nameless_rules(),
            since: since.map(|day| midnight(day, zone.rules())).transpose()?,
            until: until.map(|day| midnight(day.tomorrow()?, zone.rules())).transpose()?,
            filters,
        })
    }
}
