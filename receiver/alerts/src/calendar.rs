//! Hours, days, weeks and months in a workspace's own time zone.

use anyhow::Result;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use tokenledger_query::midnight;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Period {
    Hour,
    Day,
    /// From Monday.
    Week,
    Month,
}

impl Period {
    pub(super) fn named(text: &str) -> Option<Self> {
        match text.trim().to_lowercase().as_str() {
            "hour" | "hourly" => Some(Self::Hour),
            "day" | "daily" => Some(Self::Day),
            "week" | "weekly" => Some(Self::Week),
            "month" | "monthly" => Some(Self::Month),
            _ => None,
        }
    }

    pub(super) fn noun(self) -> &'static str {
        ["hour", "day", "week", "month"][self as usize]
    }

    pub(super) fn adjective(self) -> &'static str {
        ["hourly", "daily", "weekly", "monthly"][self as usize]
    }

    /// The start and end of the one that `now` is in.
    pub(super) fn around(self, now: Timestamp, zone: &TimeZone) -> Result<(Timestamp, Timestamp)> {
        let local = zone.to_datetime(now);
        let today = local.date();
        let (first, length) = match self {
            Self::Hour => {
                let past = i64::from(local.minute()) * 60 + i64::from(local.second());
                let start = Timestamp::from_second(now.as_second() - past)?;
                return Ok((start, start + 1.hour()));
            }
            Self::Day => (today, 1.day()),
            Self::Week => (today - today.weekday().to_monday_zero_offset().days(), 1.week()),
            Self::Month => (today.first_of_month(), 1.month()),
        };
        Ok((midnight(first, zone)?, midnight(first + length, zone)?))
    }
}

#[cfg(test)]
mod tests {
    use tokenledger_query::zone;

    use super::*;

    #[test]
    fn periods_follow_the_local_calendar() {
        let around = |period: Period, now: &str, name| {
            let (start, end) = period.around(now.parse().unwrap(), &zone(name)).unwrap();
            format!("{} {}", start.strftime("%m-%d %R"), end.strftime("%m-%d %R"))
        };
        // A Sunday of 23 hours.
        let now = "2026-03-29T21:30:05.5Z";
        assert_eq!(around(Period::Day, now, "Europe/Berlin"), "03-28 23:00 03-29 22:00");
        assert_eq!(around(Period::Week, now, "Europe/Berlin"), "03-22 23:00 03-29 22:00");
        assert_eq!(around(Period::Month, now, "Europe/Berlin"), "02-28 23:00 03-31 22:00");
        assert_eq!(around(Period::Week, now, "Fixed/UTC+05:45:00"), "03-29 18:15 04-05 18:15");
        assert_eq!(around(Period::Hour, now, "Fixed/UTC+05:45:00"), "03-29 21:15 03-29 22:15");
        // A day with no midnight.
        let now = "2026-09-06T12:00:00Z";
        assert_eq!(around(Period::Day, now, "America/Santiago"), "09-06 04:00 09-07 03:00");
    }
}
