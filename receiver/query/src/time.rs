//! Times and time zones, as the views have them.

use std::fmt;

use anyhow::Result;
use jiff::civil::Date;
use jiff::fmt::temporal::{DateTimeParser, Pieces};
use jiff::tz::{Offset, TimeZone};
use jiff::{Timestamp, Zoned};
use serde::{Deserialize, Serialize, Serializer};

/// A moment, and its offset in the zone of the scope that it was read in. It is written as RFC 3339.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Time {
    pub utc: Timestamp,
    offset: Offset,
}

impl Time {
    /// The local time, in the notation of `strftime`.
    pub fn format(self, format: &str) -> String {
        self.offset.to_datetime(self.utc).strftime(format).to_string()
    }
}

impl Default for Time {
    fn default() -> Self {
        Zoned::default().into()
    }
}

impl From<Zoned> for Time {
    fn from(time: Zoned) -> Self {
        Self { utc: time.timestamp(), offset: time.offset() }
    }
}

impl TryFrom<String> for Time {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        let offset = Pieces::parse(&text)?.to_numeric_offset().unwrap_or(Offset::UTC);
        Ok(Self { utc: text.parse()?, offset })
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.utc.display_with_offset(self.offset).fmt(formatter)
    }
}

/// A zone by the name that ClickHouse has for it.
pub fn zone(name: &str) -> TimeZone {
    let name = name.strip_prefix("Fixed/UTC").map_or(name, |offset| offset.get(..6).unwrap_or(""));
    DateTimeParser::new().parse_time_zone(name).unwrap_or(TimeZone::UTC)
}

pub fn midnight(day: Date, zone: &TimeZone) -> Result<Timestamp> {
    Ok(zone.to_timestamp(day.at(0, 0, 0, 0))?)
}
