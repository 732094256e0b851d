//! Usage by any periods and dimensions together.

use std::collections::HashMap;

use anyhow::{Context, Result};
use jiff::civil::Weekday;
use serde::{Deserialize, Serialize};

use crate::dimension::spells;
use crate::totals::{Interval, sums};
use crate::{Amounts, Dimension, Reader, Time, Views, columns};

/// One of the things that tell rows apart.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Key {
    Hour,
    Day,
    Week,
    Month,
    Dimension(Dimension),
}

/// The usage that has one name for each key. An hour is its start in RFC 3339, a week its first
/// day, and no name is the empty one.
#[derive(Debug, Clone)]
pub struct Group {
    pub names: Vec<String>,
    pub amounts: Amounts,
}

impl Key {
    /// In any of the spellings that people use.
    pub fn named(typed: &str) -> Option<Self> {
        let periods: [(Self, &[&str]); 4] = [
            (Self::Hour, &["hour", "hourly"]),
            (Self::Day, &["day", "daily", "date", "period"]),
            (Self::Week, &["week", "weekly"]),
            (Self::Month, &["month", "monthly"]),
        ];
        let period = periods.into_iter().find(|(_, all)| all.iter().any(|it| spells(typed, it)));
        period.map(|(key, _)| key).or_else(|| Dimension::named(typed).map(Self::Dimension))
    }

    /// Its column in JSON and CSV.
    pub fn name(&self) -> &str {
        match self {
            Self::Hour => "hour",
            Self::Day => "day",
            Self::Week => "week",
            Self::Month => "month",
            Self::Dimension(dimension) => dimension.name(),
        }
    }

    pub fn dimension(&self) -> Option<&Dimension> {
        if let Self::Dimension(dimension) = self { Some(dimension) } else { None }
    }

    /// `clock` is a row's local time, as if it were UTC.
    fn column(&self, clock: &str, first_weekday: Weekday) -> String {
        let interval = match self {
            Self::Dimension(dimension) => return dimension.column(),
            // A moment, since the clock shows one hour twice when summer time ends.
            Self::Hour => {
                return format!("toDateTime(t.time, 'UTC') - toUnixTimestamp({clock}) % 3600");
            }
            Self::Day => Interval::Day,
            Self::Week => Interval::Week(first_weekday),
            Self::Month => Interval::Month,
        };
        interval.period_of(&format!("toDate({clock})"))
    }
}

impl<V: Views> Reader<'_, V> {
    /// In no order. Each call is in exactly one group. There must be a key.
    pub async fn usage_by(&self, keys: &[Key], first_weekday: Weekday) -> Result<Vec<Group>> {
        #[derive(Deserialize)]
        struct Row {
            #[serde(flatten)]
            amounts: Amounts,
            #[serde(flatten)]
            names: HashMap<String, String>,
        }

        // An attribute's key is a user's text, so it names no column.
        let aliases = Vec::from_iter((0..keys.len()).map(|place| format!("key_{place}")));
        let clock = self.scope.clock("t.time");
        let selected = keys.iter().zip(&aliases);
        let selected = selected
            .map(|(key, alias)| format!("{} AS {alias}", key.column(&clock, first_weekday)));
        let needs_runs = keys.iter().filter_map(Key::dimension).any(Dimension::needs_runs);
        let from = format!(
            "(SELECT {}{} FROM {} AS t GROUP BY {})",
            Vec::from_iter(selected).join(", "),
            sums()?,
            self.scope.view(if needs_runs { "agent_rollups" } else { "rollups" }),
            aliases.join(", "),
        );
        let wanted = [aliases.clone(), columns(&Amounts::default())?].concat();
        let rows: Vec<Row> = self.select_columns(wanted, from).await?;
        let group = |Row { amounts, mut names }| {
            let name = |(key, alias): (&Key, &String)| {
                let name = names.remove(alias).context("a key did not come back")?;
                if *key == Key::Hour { Ok(Time::try_from(name)?.to_string()) } else { Ok(name) }
            };
            let names = keys.iter().zip(&aliases).map(name).collect::<Result<_>>()?;
            Ok(Group { names, amounts })
        };
        rows.into_iter().map(group).collect()
    }
}
