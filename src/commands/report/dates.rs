//! The ways that people write a day, a month or a year.

use std::ops::RangeInclusive;

use anyhow::{Context, Result, bail, ensure};
use jiff::civil::{Date, Weekday};
use jiff::{Span, ToSpan};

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

/// The first and last day that `text` names.
pub fn parse(text: &str, today: Date) -> Result<RangeInclusive<Date>> {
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
        [count, unit] | [count, unit, "ago"] => {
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
            period(Unit::Day, &all[..4], &all[4..6], &all[6..])
        }
        [all] if is_digits(all) && all.len() == 6 && all.starts_with("20") => {
            period(Unit::Month, &all[..4], &all[4..], "1")
        }
        [year] if is_year(year) => period(Unit::Year, year, "1", "1"),
        [year, month] | [month, year] if is_year(year) => period(Unit::Month, year, month, "1"),
        [year, month, day] if is_year(year) => period(Unit::Day, year, month, day),
        [one, other, year] if is_year(year) => {
            match (period(Unit::Day, year, other, one), period(Unit::Day, year, one, other)) {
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

fn period(unit: Unit, year: &str, month: &str, day: &str) -> Result<RangeInclusive<Date>> {
    let by_name = || MONTHS.iter().position(|name| month.len() >= 3 && name.starts_with(month));
    let month = month.parse().ok().or_else(|| Some(by_name()? as i8 + 1));
    let date = || Date::new(year.parse().ok()?, month?, day.parse().ok()?).ok();
    unit.period(date().with_context(|| format!("there is no such date; {HINT}"))?, 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> String {
        match parse(text, jiff::civil::date(2026, 8, 19)) {
            Ok(days) if days.start() == days.end() => days.start().to_string(),
            Ok(days) => format!("{} {}", days.start(), days.end()),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn every_spelling_of_a_day_is_that_day() {
        let spellings = "20260812|2026-08-12|2026/8/12| 2026.08.12\r|12 Aug 2026|August 12th, 2026\
                         |12-AUG-2026|7d|1w|7 days ago|-7d";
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
