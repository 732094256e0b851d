//! A time zone that both this program and ClickHouse can use.

use std::str::FromStr;

use anyhow::{Context, Result};
use jiff::Timestamp;
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;

#[derive(Debug, Clone)]
pub struct Zone(TimeZone);

impl Zone {
    /// The zone that a flag or setting names, or else this machine's.
    pub fn named_or_local(name: Option<&str>) -> Result<Self> {
        name.map_or_else(|| Ok(Self::from(TimeZone::system())), str::parse)
    }

    pub fn rules(&self) -> &TimeZone {
        &self.0
    }

    /// What ClickHouse calls it.
    pub fn name(&self) -> String {
        if let Some(name) = self.0.iana_name() {
            return name.to_owned();
        }
        let seconds = self.0.to_offset(Timestamp::now()).seconds();
        let (sign, minutes) = (if seconds < 0 { '-' } else { '+' }, seconds.abs() / 60);
        match minutes {
            0 => "UTC".into(),
            _ => format!("Fixed/UTC{sign}{:02}:{:02}:00", minutes / 60, minutes % 60),
        }
    }
}

impl From<TimeZone> for Zone {
    /// ClickHouse cannot be told rules that have no name, so those become their present offset.
    fn from(rules: TimeZone) -> Self {
        match rules.iana_name() {
            Some(_) => Self(rules),
            None => Self(TimeZone::fixed(rules.to_offset(Timestamp::now()))),
        }
    }
}

impl FromStr for Zone {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let name = text.trim().replace(' ', "_");
        let rules = match name.to_lowercase().as_str() {
            "local" => Some(TimeZone::system()),
            "utc" | "z" => Some(TimeZone::UTC),
            _ if name.starts_with(['+', '-']) => DateTimeParser::new()
                .parse_time_zone(&name)
                .ok()
                .filter(|rules| is_in_use(rules.to_offset(Timestamp::UNIX_EPOCH).seconds())),
            _ => TimeZone::get(&name).ok(),
        };
        rules.map(Self::from).with_context(|| {
            format!("{text:?} is not a time zone; write one like Europe/Berlin, UTC or +05:30")
        })
    }
}

/// The only offsets that ClickHouse takes.
fn is_in_use(offset_seconds: i32) -> bool {
    offset_seconds % 900 == 0 && offset_seconds.abs() <= 14 * 3600
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zones_get_the_names_that_clickhouse_knows() {
        let name = |text: &str| text.parse::<Zone>().map(|zone| zone.name()).ok();
        assert_eq!(name(" america/new york").unwrap(), "America/New_York");
        assert_eq!(name("utc").unwrap(), "UTC");
        assert_eq!(name("-03:30").unwrap(), "Fixed/UTC-03:30:00");
        assert_eq!([name("Mars/Olympus"), name("+05:07"), name("")], [None, None, None]);
    }
}
