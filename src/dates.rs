//! The ways that people write a day, a period, a time or a duration, for every command.
//!
//! A command says only which of these it wants. Where days are wanted, `m` is months; where a time
//! or a duration is, it is minutes.

use std::ops::RangeInclusive;

use anyhow::{Context, Result, bail, ensure};
use jiff::civil::{Date, DateTime, Weekday};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp, ToSpan};
use tokenledger_exporter::reset_time;
use tokenledger_proto::EARLIEST_TIME;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
/// What the store's day type can hold.
const YEARS: RangeInclusive<i16> = 1970..=2099;
/// Clocks differ, and Claude rounds the times that it names.
pub const SLACK: SignedDuration = SignedDuration::from_mins(2);
/// Seconds would not reach this until the year 5138.
const SMALLEST_MILLISECONDS: f64 = 1e11;
const HINT: &str = "write a day as 2026-08-12, a month as 2026-08, or today, yesterday, 7d, 2w, \
                    \"this week\" or \"last month\"";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Day,
    /// Starting on this day.
    Week(Weekday),
    Month,
    Year,
}

impl Unit {
    /// The first day of the period that is `back` periods before the one holding `day`.
    pub fn start(self, day: Date, back: u32) -> Result<Date> {
        let first = match self {
            Self::Day => day,
            Self::Week(first) => day.checked_sub(day.weekday().since(first).days())?,
            Self::Month => day.first_of_month(),
            Self::Year => day.first_of_year(),
        };
        Ok(first.checked_sub(self.span(back)?)?)
    }

    fn span(self, count: u32) -> Result<Span> {
        Ok(match self {
            Self::Day => Span::new().try_days(count),
            Self::Week(_) => Span::new().try_weeks(count),
            Self::Month => Span::new().try_months(count),
            Self::Year => Span::new().try_years(count),
        }?)
    }

    fn named(word: &str) -> Option<Self> {
        match word.strip_suffix('s').unwrap_or(word) {
            "d" | "day" => Some(Self::Day),
            "w" | "week" => Some(Self::Week(Weekday::Monday)),
            "m" | "mo" | "month" => Some(Self::Month),
            "y" | "year" => Some(Self::Year),
            _ => None,
        }
    }

    fn period(self, day: Date, back: u32) -> Result<RangeInclusive<Date>> {
        let first = self.start(day, back)?;
        Ok(first..=first.checked_add(self.span(1)?)?.yesterday()?)
    }
}

/// The first and last day that `text` names. A length, such as `7d`, names where so many days that
/// end with today begin: what starts there has that length, and what ends there leaves it out.
pub fn days(text: &str, today: Date) -> Result<RangeInclusive<Date>> {
    let text = text.trim().to_lowercase();
    ensure!(!text.contains(':'), "reports cover whole days, so leave out the time of day");
    let words = words(&text);
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    let days = match relative(&words, today) {
        Some(days) => days,
        None => absolute(&words),
    }?;
    let is_in_range = YEARS.contains(&days.start().year()) && YEARS.contains(&days.end().year());
    ensure!(is_in_range, "the year must be from {} to {}", YEARS.start(), YEARS.end());
    Ok(days)
}

/// Where the days that `text` names start and end. A time is both.
pub fn period(text: &str, now: Timestamp, zone: &TimeZone) -> Result<(Timestamp, Timestamp)> {
    let midnight = |day: Date| zone.to_timestamp(day.into());
    match (days(text, zone.to_datetime(now).date()), exact(text, now, zone)) {
        (Ok(days), _) => Ok((midnight(*days.start())?, midnight(days.end().tomorrow()?)?)),
        (_, Some(time)) => Ok((time, time)),
        _ if text.contains(':') => bail!("write {text:?} like \"2026-08-12 09:30\""),
        (Err(error), _) => Err(error.context(format!("{text:?}"))),
    }
}

/// A time, or the start of a day.
pub fn instant(text: &str, now: Timestamp, zone: &TimeZone) -> Result<Timestamp> {
    if let Some(time) = exact(text, now, zone) {
        return Ok(time);
    }
    let text = text.trim();
    ensure!(duration(text).is_none(), "that is ambiguous: write \"{text} ago\" or \"in {text}\"");
    ensure!(!text.contains(':'), "that is ambiguous without a date");
    let days = days(text, zone.to_datetime(now).date())?;
    ensure!(days.start() == days.end(), "that is ambiguous: it is more than a day");
    Ok(zone.to_timestamp((*days.start()).into())?)
}

/// A time, where a time of day alone is the last such.
pub fn last(text: &str, now: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
    let lower = text.trim().to_lowercase();
    let digits = lower.trim_end_matches("am").trim_end_matches("pm").trim_end();
    let is_time_of_day = digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b':');
    let yesterday = now - SignedDuration::from_hours(24) + 2 * SLACK;
    if is_time_of_day { next(text, yesterday, now, zone) } else { exact_or_ahead(text, now, zone) }
}

/// A time, where `3pm` or `Mon 9am` is the first such from `earliest` on, as in Claude's notices.
pub fn next(text: &str, earliest: Timestamp, now: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
    exact_or_ahead(text, now, zone)
        .or_else(|| reset_time(&format!("resets {text}"), earliest, zone))
}

/// Such as `30m` or `2 days`. It is negative with `ago`.
pub fn duration(text: &str) -> Option<SignedDuration> {
    let span: Span = text.trim().to_lowercase().parse().ok()?;
    span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()
}

/// What names one time whatever is asked for: `now`, a date with a time of day, Unix time,
/// `20m ago` or `in 2h`.
fn exact(text: &str, now: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
    let text = text.trim().to_lowercase();
    if text == "now" {
        return Some(now);
    }
    if let Ok(number) = text.parse::<f64>() {
        let scale = if number < SMALLEST_MILLISECONDS { 1e3 } else { 1.0 };
        let time = Timestamp::from_millisecond((number * scale).round() as i64).ok();
        // Any other number is more likely a date with its separators left out.
        let likely = EARLIEST_TIME..now + SignedDuration::from_hours(366 * 24);
        return time.filter(|time| likely.contains(time));
    }
    let in_zone = || zone.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    let from_now = || match text.strip_prefix("in ") {
        Some(ahead) => duration(ahead),
        None => duration(&text).filter(|_| text.starts_with(['-', '+']) || text.ends_with("ago")),
    };
    let dated = text.parse().ok().or_else(in_zone).filter(|_| text.contains(['t', ' ']));
    dated.or_else(|| now.checked_add(from_now()?).ok())
}

/// The same, or a duration from `now`.
fn exact_or_ahead(text: &str, now: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
    let ahead = || now.checked_add(duration(text).filter(|_| !text.contains(':'))?).ok();
    exact(text, now, zone).or_else(ahead)
}

/// Runs of digits and runs of letters, less the endings of `1st` and its like.
fn words(text: &str) -> Vec<String> {
    let characters: Vec<char> = text.chars().collect();
    let kind = |character: &char| (character.is_numeric(), character.is_alphabetic());
    let runs = characters.chunk_by(|one, next| kind(one) == kind(next));
    runs.filter(|run| run[0].is_alphanumeric())
        .map(String::from_iter)
        .filter(|word| !["st", "nd", "rd", "th"].contains(&word.as_str()))
        .collect()
}

fn relative(words: &[&str], today: Date) -> Option<Result<RangeInclusive<Date>>> {
    Some(match *words {
        ["today" | "now"] => Unit::Day.period(today, 0),
        ["yesterday"] => Unit::Day.period(today, 1),
        ["this", unit] => Unit::named(unit)?.period(today, 0),
        ["last", unit] => Unit::named(unit)?.period(today, 1),
        [count, unit] | ["last" | "past", count, unit] => {
            let span = Unit::named(unit)?.span(count.parse().ok()?);
            span.and_then(|span| {
                let before = today.checked_sub(span)?;
                Ok(before.tomorrow()?.min(today)..=before)
            })
        }
        [count, unit, "ago"] => {
            let span = Unit::named(unit)?.span(count.parse().ok()?);
            span.and_then(|span| Unit::Day.period(today.checked_sub(span)?, 0))
        }
        _ => return None,
    })
}

fn absolute(words: &[&str]) -> Result<RangeInclusive<Date>> {
    let is_digits = |word: &str| word.bytes().all(|byte| byte.is_ascii_digit());
    let is_year = |word: &str| word.len() == 4 && is_digits(word);
    match *words {
        [all] if is_digits(all) && all.len() == 8 && matches!(&all[..2], "19" | "20") => {
            named_period(Unit::Day, &all[..4], &all[4..6], &all[6..])
        }
        [all] if is_digits(all) && all.len() == 6 && all.starts_with("20") => {
            named_period(Unit::Month, &all[..4], &all[4..], "1")
        }
        [year] if is_year(year) => named_period(Unit::Year, year, "1", "1"),
        [year, month] | [month, year] if is_year(year) => {
            named_period(Unit::Month, year, month, "1")
        }
        [year, month, day] if is_year(year) => named_period(Unit::Day, year, month, day),
        [one, other, year] if is_year(year) => {
            match (
                named_period(Unit::Day, year, other, one),
                named_period(Unit::Day, year, one, other),
            ) {
                (Ok(day_first), Ok(month_first)) if day_first != month_first => bail!(
                    "that is ambiguous: write {} or {}",
                    day_first.start(),
                    month_first.start()
                ),
                (day_first, month_first) => day_first.or(month_first),
            }
        }
        _ if words.iter().any(|word| is_digits(word))
            && !words.iter().any(|word| is_year(word)) =>
        {
            bail!("that is ambiguous without a four-digit year; {HINT}")
        }
        _ => bail!("that is not a date; {HINT}"),
    }
}

fn named_period(unit: Unit, year: &str, month: &str, day: &str) -> Result<RangeInclusive<Date>> {
    let by_name = || MONTHS.iter().position(|name| month.len() >= 3 && name.starts_with(month));
    let month = month.parse().ok().or_else(|| Some(by_name()? as i8 + 1));
    let date = || Date::new(year.parse().ok()?, month?, day.parse().ok()?).ok();
    unit.period(date().with_context(|| format!("there is no such date; {HINT}"))?, 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> String {
        match days(text, jiff::civil::date(2026, 8, 19)) {
            Ok(days) if days.start() == days.end() => days.start().to_string(),
            Ok(days) => format!("{} {}", days.start(), days.end()),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn every_spelling_of_a_day_is_that_day() {
        let spellings = "20260812|2026-08-12|2026/8/12| 2026.08.12\r|12 Aug 2026|August 12th, 2026\
                         |12-AUG-2026|7 days ago|1w ago";
        for text in spellings.split('|') {
            assert_eq!(read(text), "2026-08-12", "{text}");
        }
        assert_eq!([read("25/12/2026"), read("12/25/2026")], ["2026-12-25"; 2]);
        assert_eq!([read("Today"), read("yesterday")], ["2026-08-19", "2026-08-18"]);
    }

    #[test]
    fn a_period_has_two_ends() {
        for text in ["2026-07", "202607", "07/2026", "July 2026", "last month", "last-month"] {
            assert_eq!(read(text), "2026-07-01 2026-07-31", "{text}");
        }
        assert_eq!(read("this week"), "2026-08-17 2026-08-23");
        assert_eq!(read("2024"), "2024-01-01 2024-12-31");
    }

    #[test]
    fn a_length_counts_today() {
        for text in ["7d", "1w", "-7d", "7 Days", "last 7 days", "past 1 week"] {
            assert_eq!(read(text), "2026-08-13 2026-08-12", "{text}");
        }
        let first = ["0d", "1d", "1m", "1y"].map(|text| read(text)[..10].to_owned());
        assert_eq!(first, ["2026-08-19", "2026-08-19", "2026-07-20", "2025-08-20"]);
        let edge = "2026-08-05T22:00:00Z".parse().unwrap();
        assert_eq!(at(period, "7d").unwrap(), (edge, edge));
    }

    /// At 14:30 on 12 August, two hours east of UTC.
    fn at<T>(read: fn(&str, Timestamp, &TimeZone) -> T, text: &str) -> T {
        read(text, "2026-08-12T12:30:00Z".parse().unwrap(), &TimeZone::fixed(jiff::tz::offset(2)))
    }

    #[test]
    fn every_command_reads_a_time_alike() {
        let time: Timestamp = "2026-08-12T07:30:00Z".parse().unwrap();
        let spellings = "2026-08-12 09:30|2026-08-12t07:30z| 2026-08-12T08:30:00+01:00\
                         |20260812T073000Z|1786519800|1786519800000|5h ago|300 minutes ago";
        for text in spellings.split('|') {
            assert_eq!(at(period, text).unwrap(), (time, time), "{text}");
            assert_eq!([at(instant, text).ok(), at(last, text)], [Some(time); 2], "{text}");
        }
    }

    #[test]
    fn a_day_starts_in_the_zone_and_half_a_time_is_refused() {
        let (start, end) = at(period, "12 Aug 2026").unwrap();
        assert_eq!(format!("{start} {end}"), "2026-08-11T22:00:00Z 2026-08-12T22:00:00Z");
        assert_eq!(at(instant, "2026-08-12").unwrap(), start);
        for text in ["09:30", "12/08/2026", "260812", "2026081209", "202608120930"] {
            assert!(at(period, text).is_err(), "{text}");
        }
        for text in ["30m", "09:30", "2026-08", "12/08/2026"] {
            assert!(at(instant, text).unwrap_err().to_string().contains("ambiguous"), "{text}");
        }
    }

    #[test]
    fn what_is_unclear_is_refused_with_its_cause() {
        assert_eq!(read("12/08/2026"), "that is ambiguous: write 2026-08-12 or 2026-12-08");
        for (text, cause) in [
            ("12/08/26", "four-digit year"),
            ("260812", "four-digit year"),
            ("2026-02-30", "no such date"),
            ("2026-08-12T10:00:00Z", "whole days"),
            ("0001-01-01", "1970 to 2099"),
            ("soon", "not a date"),
            ("", "not a date"),
            ("２０２６", "not a date"),
        ] {
            assert!(read(text).contains(cause), "{text}: {}", read(text));
        }
    }
}
