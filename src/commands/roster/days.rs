//! A roster's dates, as spreadsheets write them.

use std::ops::RangeInclusive;

use anyhow::{Context, Result, bail, ensure};
use jiff::ToSpan;
use jiff::civil::{Date, date};

use crate::dates;

/// What spreadsheets count days from, and the counts of 1970 to 2099.
const SERIAL_ZERO: Date = date(1899, 12, 30);
const SERIALS: RangeInclusive<i32> = 25_569..=73_050;
const NO_DATE: [&str; 10] =
    ["", "-", "\u{2013}", "\u{2014}", "n/a", "na", "null", "none", "present", "0000-00-00"];

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

/// Less its time of day.
fn date_part(cell: &str) -> &str {
    let Some((before, _)) = cell.split_once(':') else { return cell };
    before.trim_end_matches(|it: char| it.is_ascii_digit()).trim_end_matches(['T', 't', ' ', ','])
}

/// The day and the month in some order, and then the year.
fn numbers(cell: &str) -> Option<(i8, i8, i16)> {
    let parts =
        Vec::from_iter(date_part(cell).split(['/', '-', '.', ' ']).filter(|it| !it.is_empty()));
    let [one, other, year] = parts[..] else { return None };
    (one.len() <= 2).then_some((one.parse().ok()?, other.parse().ok()?, full_year(year)?))
}

/// Two digits are read as spreadsheets do.
fn full_year(digits: &str) -> Option<i16> {
    let year = digits.parse().ok()?;
    match digits.len() {
        2 => Some(year + if year < 50 { 2000 } else { 1900 }),
        4 => Some(year),
        _ => None,
    }
}

impl DateOrder {
    /// The order that this date can only have. No country puts the month first with dots.
    pub fn shown_by(cell: &str) -> Option<Self> {
        match numbers(cell)? {
            (_, 13.., _) => Some(Self::MonthFirst),
            (13.., ..) => Some(Self::DayFirst),
            _ => date_part(cell).contains('.').then_some(Self::DayFirst),
        }
    }
}

/// The first and last day that `cell` names, which may be a month. `None` for an open end.
pub fn read(cell: &str, order: Option<DateOrder>) -> Result<Option<RangeInclusive<Date>>> {
    let text = date_part(cell).to_lowercase();
    if NO_DATE.contains(&&*text) {
        return Ok(None);
    }
    let day = if let Some((one, other, year)) = numbers(cell) {
        let (month, day) = match order.or(DateOrder::shown_by(cell)) {
            Some(DateOrder::MonthFirst) => (one, other),
            Some(DateOrder::DayFirst) => (other, one),
            None if one == other => (one, other),
            None => bail!(
                "that is ambiguous; write it as 2026-08-12, or add --dates day-first or --dates month-first"
            ),
        };
        Date::new(year, month, day)
            .ok()
            .context("there is no such date, with day and month in this file's order")?
    } else if let Some(days) = text.parse().ok().filter(|days| SERIALS.contains(days)) {
        SERIAL_ZERO + days.days()
    } else if let Ok(day) = text.parse().or_else(|_| Date::strptime("%d-%b-%y", &text)) {
        day
    } else {
        // A roster outlives the day on which it is read.
        let [one, other] = [SERIAL_ZERO + SERIALS.end().days() - 40.years(), date(2026, 1, 1)]
            .map(|today| dates::days(&text, today));
        let days = other?;
        ensure!(
            one.is_ok_and(|one| one == days),
            "that is not a fixed date; write it as 2026-08-12"
        );
        return Ok(Some(days));
    };
    // HR systems write 9999-12-31 for no end.
    Ok((1970..2099).contains(&day.year()).then_some(day..=day))
}
