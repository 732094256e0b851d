//! A time zone that both this program and ClickHouse can use.
//!
//! ClickHouse takes only names. A copied zone file or a POSIX rule has none, so it keeps its own
//! rules here, and goes by the name of the zone whose clocks are most like its own.

use std::str::FromStr;

use anyhow::{Context, Result};
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::{TimeZone, TimeZoneDatabase};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use tokenledger_proto::EARLIEST_TIME;

/// Many zones keep the same clocks. Of those, these are the ones that people know.
const WELL_KNOWN: [&str; 10] = [
    "Europe/Berlin",
    "Europe/London",
    "Europe/Helsinki",
    "America/Halifax",
    "America/New_York",
    "America/Chicago",
    "America/Denver",
    "America/Los_Angeles",
    "Australia/Sydney",
    "Pacific/Auckland",
];
/// What the C library takes for a POSIX rule that has summer time but does not say when.
const USUAL_SUMMER: &str = ",M3.2.0,M11.1.0";

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(into = "Source", try_from = "Source")]
pub struct Zone {
    rules: TimeZone,
    /// ClickHouse has the same rules under this name.
    name: Option<String>,
    /// What it was read from, if not a name.
    source: Option<Source>,
}

/// What another machine needs to have the same rules.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Source {
    Name(String),
    Posix(String),
    Tzif(Vec<u8>),
}

impl Source {
    fn rules(&self) -> Result<TimeZone> {
        Ok(match self {
            Self::Name(name) => tokenledger_query::zone(name),
            Self::Posix(rule) => TimeZone::posix(rule)
                .or_else(|_| TimeZone::posix(&format!("{rule}{USUAL_SUMMER}")))?,
            Self::Tzif(data) => TimeZone::tzif("local", data)?,
        })
    }
}

impl From<Zone> for Source {
    fn from(zone: Zone) -> Self {
        let is_needed = |source: &Self| zone.name.is_none() && source.rules().is_ok();
        zone.source.clone().filter(is_needed).unwrap_or_else(|| Self::Name(zone.name()))
    }
}

impl TryFrom<Source> for Zone {
    type Error = anyhow::Error;

    fn try_from(source: Source) -> Result<Self> {
        Ok(Self::from(source.rules()?).read_from(Some(source)))
    }
}

impl Zone {
    /// The zone that a flag or setting names, or else this machine's.
    pub fn named_or_local(name: Option<&str>) -> Result<Self> {
        name.map_or_else(|| Ok(Self::local()), str::parse)
    }

    fn local() -> Self {
        let (variable, system) = (std::env::var("TZ").ok(), TimeZone::try_system().ok());
        // jiff goes by the name in a file's path, and the C library by what the file holds.
        let file = variable.as_deref().map_or("/etc/localtime", |it| it.trim_start_matches(':'));
        let data =
            (cfg!(unix) && file.starts_with('/')).then(|| std::fs::read(file).ok()).flatten();
        let name = system.as_ref().and_then(TimeZone::iana_name).unwrap_or(file);
        let in_file = data.as_ref().and_then(|data| TimeZone::tzif(name, data).ok());
        let rule = variable.map(Source::Posix);
        let rules = in_file.or(system).or_else(|| rule.as_ref()?.rules().ok());
        Self::from(rules.unwrap_or(TimeZone::UTC)).read_from(data.map(Source::Tzif).or(rule))
    }

    fn read_from(self, source: Option<Source>) -> Self {
        Self { source, ..self }
    }

    pub fn rules(&self) -> &TimeZone {
        &self.rules
    }

    /// Its rules, if no name stands for them.
    pub fn nameless_rules(&self) -> Option<TimeZone> {
        self.name.is_none().then(|| self.rules.clone())
    }

    /// What ClickHouse calls it, or the zone that is most like it.
    pub fn name(&self) -> String {
        self.name.clone().unwrap_or_else(|| closest(&self.rules))
    }

    /// What a browser calls it, or the zone that is most like it.
    pub fn iana_name(&self) -> String {
        let name = self.name.clone().filter(|name| !name.starts_with("Fixed/"));
        name.unwrap_or_else(|| closest(&self.rules))
    }

    /// What to call it in a message.
    pub fn label(&self) -> &str {
        self.name.as_deref().map_or("local time", |name| name.trim_start_matches("Fixed/"))
    }
}

impl From<TimeZone> for Zone {
    /// A name is checked against its rules: mounting `/etc/localtime` in a container overwrites the
    /// file that the link there leads to, and leaves the link saying `Etc/UTC`.
    fn from(rules: TimeZone) -> Self {
        let is_true = |name: &&str| {
            let named = TimeZoneDatabase::bundled().get(name);
            named.is_ok_and(|named| time_apart(&rules, &named, recent_years()).is_zero())
        };
        let name = rules.iana_name().filter(is_true).map(str::to_owned);
        Self { name: name.or_else(|| fixed_name(&rules)), rules, source: None }
    }
}

impl FromStr for Zone {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let name = text.trim().replace(' ', "_");
        let zone = match name.to_lowercase().as_str() {
            "local" => Some(Self::local()),
            "utc" | "z" => Some(Self::from(TimeZone::UTC)),
            _ if name.starts_with(['+', '-']) => {
                let rules = DateTimeParser::new().parse_time_zone(&name).ok();
                rules.map(Self::from).filter(|zone| zone.name.is_some())
            }
            // With no dates, POSIX would read `UTC+2` as two hours behind, which nobody means.
            _ if name.contains(',') => TimeZone::posix(&name)
                .ok()
                .map(|rules| Self::from(rules).read_from(Some(Source::Posix(name)))),
            _ => TimeZone::get(&name).ok().map(Self::from),
        };
        zone.with_context(|| {
            format!("{text:?} is not a time zone; write one like Europe/Berlin, UTC or +05:30")
        })
    }
}

/// From the earliest request that there can be, to the end of any period that is open now.
fn recent_years() -> (Timestamp, Timestamp) {
    (EARLIEST_TIME, Timestamp::now() + SignedDuration::from_hours(366 * 24))
}

/// If the clocks never change, and their offset is one that ClickHouse takes.
fn fixed_name(rules: &TimeZone) -> Option<String> {
    let offset = rules.to_offset(EARLIEST_TIME);
    let (sign, seconds) = (if offset.is_negative() { '-' } else { '+' }, offset.seconds().abs());
    let is_fixed = time_apart(rules, &offset.to_time_zone(), recent_years()).is_zero();
    (is_fixed && seconds % 900 == 0 && seconds <= 14 * 3600).then(|| match seconds / 60 {
        0 => "UTC".into(),
        minutes => format!("Fixed/UTC{sign}{:02}:{:02}:00", minutes / 60, minutes % 60),
    })
}

fn closest(rules: &TimeZone) -> String {
    let (database, recent) = (TimeZoneDatabase::bundled(), recent_years());
    let rank = |name: String| {
        let zone = database.get(&name).ok()?;
        let is_other = rules.iana_name() != Some(&name);
        // Older years tell apart the zones that agree today.
        let before = time_apart(rules, &zone, (Timestamp::UNIX_EPOCH, recent.0));
        let is_obscure = !WELL_KNOWN.contains(&name.as_str());
        Some((time_apart(rules, &zone, recent), is_other, is_obscure, before, name))
    };
    let places = database.available().map(|name| name.to_string()).filter(|it| it.contains('/'));
    places.filter_map(rank).min().map_or_else(|| "UTC".into(), |(.., name)| name)
}

/// For how long the clocks of two zones differ, with each hour of difference counted again.
fn time_apart(
    one: &TimeZone,
    other: &TimeZone,
    (since, until): (Timestamp, Timestamp),
) -> SignedDuration {
    let mut changes = vec![since, until];
    for zone in [one, other] {
        let times = zone.following(since).map(|change| change.timestamp());
        changes.extend(times.take_while(|time| *time < until));
    }
    changes.sort();
    let apart = |stretch: &[Timestamp]| {
        let gap = one.to_offset(stretch[0]).duration_since(other.to_offset(stretch[0]));
        stretch[1].duration_since(stretch[0]).mul_f64(gap.abs().as_secs_f64() / 3600.0)
    };
    changes.windows(2).map(apart).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(text: &str) -> Option<String> {
        text.parse::<Zone>().map(|zone| zone.name()).ok()
    }

    #[test]
    fn zones_get_the_names_that_clickhouse_knows() {
        assert_eq!(name(" america/new york").unwrap(), "America/New_York");
        assert_eq!(name("utc").unwrap(), "UTC");
        assert_eq!(name("-03:30").unwrap(), "Fixed/UTC-03:30:00");
        assert_eq!(["Mars/Olympus", "+05:07", "", "UTC+2"].map(name), [None, None, None, None]);
    }

    #[test]
    fn rules_with_no_name_go_by_that_of_a_zone_with_the_same_clocks() {
        assert_eq!(name("CET-1CEST,M3.5.0,M10.5.0/3").unwrap(), "Europe/Berlin");
        assert_eq!(name("PST8PDT,M3.2.0,M11.1.0").unwrap(), "America/Los_Angeles");
        assert_eq!(name("NZST-12NZDT,M9.5.0,M4.1.0/3").unwrap(), "Pacific/Auckland");
        assert_eq!(Zone::from(TimeZone::posix("IST-5:30").unwrap()).name(), "Fixed/UTC+05:30:00");
    }
}
