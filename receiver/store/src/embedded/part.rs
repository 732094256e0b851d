//! What a part's name and small files say about it.

use std::cmp::Reverse;
use std::fs;
use std::path::Path;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::place;

/// `partition_first_last_level`, and `_mutation` after one. Inserts are numbered, and a part holds
/// those of its partition from `first` to `last`.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Part {
    pub(super) name: String,
    partition: String,
    first: u64,
    last: u64,
    level: u64,
    mutation: u64,
}

impl Part {
    /// `None` for the engine's temporary folders, whose names have a word more.
    pub(super) fn named(name: &str) -> Option<Self> {
        let (partition, numbers) = name.split_once('_')?;
        let numbers: Vec<u64> =
            numbers.split('_').map(|number| number.parse().ok()).collect::<Option<_>>()?;
        let (first, last, level, mutation) = match numbers[..] {
            _ if matches!(partition, "tmp" | "tmp-fetch") => return None,
            [first, last, level] => (first, last, level, 0),
            [first, last, level, mutation] => (first, last, level, mutation),
            _ => return None,
        };
        Some(Self { name: name.into(), partition: partition.into(), first, last, level, mutation })
    }

    /// A table's parts, each before those that it covers.
    pub(super) fn all_in(table: &Path) -> Vec<Self> {
        let mut parts: Vec<_> = place::entries(table)
            .filter_map(|entry| Self::named(entry.file_name().to_str()?))
            .collect();
        parts.sort_by_key(|part| {
            Reverse((part.last.saturating_sub(part.first), part.level, part.mutation))
        });
        parts
    }

    /// Whether it is `other`, or has taken its place.
    pub(super) fn covers(&self, other: &Self) -> bool {
        self.spans(other) && self.level >= other.level && self.mutation >= other.mutation
    }

    fn spans(&self, other: &Self) -> bool {
        self.partition == other.partition && self.first <= other.first && self.last >= other.last
    }

    /// Whether `whole` has all its rows: in a later part, or in those that it was merged from.
    pub(super) fn is_held_by(&self, whole: &[Self]) -> bool {
        if whole.iter().any(|part| part.covers(self)) {
            return true;
        }
        let is_source = |part: &&Self| self.spans(part) && part.mutation >= self.mutation;
        let inserts = whole.iter().filter(is_source).map(|part| part.last + 1 - part.first);
        inserts.sum::<u64>() + self.first == self.last + 1
    }

    pub(super) fn is_one_insert(&self) -> bool {
        self.first == self.last && self.mutation == 0
    }

    /// Whether it is the merge of parts that are still in `whole`, as far as its ends show.
    pub(super) fn has_ends_in(&self, whole: &[Self]) -> bool {
        let sources = || whole.iter().filter(|part| self.spans(part));
        sources().any(|part| part.first == self.first)
            && sources().any(|part| part.last == self.last)
    }
}

/// What can be said of a part once it is gone.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Contents {
    pub(super) rows: Option<u64>,
    pub(super) days: Option<(Date, Date)>,
}

impl Contents {
    pub(super) fn of(part: &Path) -> Self {
        let count = fs::read_to_string(part.join("count.txt"));
        Self { rows: count.ok().and_then(|text| text.parse().ok()), days: days(part) }
    }
}

/// The engine keeps the range of the column that a table is partitioned by.
fn days(part: &Path) -> Option<(Date, Date)> {
    let range = match fs::read(part.join("minmax_day.idx")) {
        Ok(range) => <[_; 2]>::try_from(range.as_chunks().0)
            .ok()?
            .map(|day| SignedDuration::from_hours(24 * i64::from(u16::from_le_bytes(day)))),
        Err(_) => <[_; 2]>::try_from(fs::read(part.join("minmax_ts.idx")).ok()?.as_chunks().0)
            .ok()?
            .map(|time| SignedDuration::from_millis(i64::from_le_bytes(time))),
    };
    // Day 0 holds the requests whose ids tell no time.
    let [first, last] = range.map(|since| {
        let time = Timestamp::from_duration(since).ok().filter(|_| since.is_positive())?;
        Some(time.to_zoned(TimeZone::UTC).date())
    });
    first.zip(last)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_is_held_by_its_successor_or_by_all_its_sources() {
        let is_held = |whole: &str| {
            let whole: Vec<_> = whole.split(' ').filter_map(Part::named).collect();
            Part::named("7_2_4_1_5").unwrap().is_held_by(&whole)
        };
        for whole in ["7_2_4_1_5", "7_1_9_2_5", "7_2_4_1_6", "7_2_3_1_5 7_4_4_0_5"] {
            assert!(is_held(whole), "{whole}");
        }
        for whole in ["8_1_9_2_5", "7_2_4_1", "7_2_2_0_5 7_4_4_0_5", "tmp_merge_7_1_9_2_5"] {
            assert!(!is_held(whole), "{whole}");
        }
    }
}
