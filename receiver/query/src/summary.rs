//! Totals of the last days, how they changed, and what is worth most in them.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use jiff::ToSpan;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use crate::{Amounts, Reader, Scope, Views};

pub const TREND_DAYS: i32 = 30;
const LEADERS: usize = 3;

#[derive(Default, Serialize, Deserialize)]
struct Day {
    day: Date,
    project: String,
    model: String,
    sender: String,
    #[serde(flatten)]
    amounts: Amounts,
}

/// Usage by day, project, model and sender, in order of day.
pub struct Days(Vec<Day>);

pub struct Summary {
    /// The first with any usage.
    pub first_day: Option<Date>,
    pub totals: Totals,
    /// The last day, week and month, as far as the range holds them.
    pub periods: Vec<RecentPeriod>,
    /// Every one, over the whole range.
    pub senders: Vec<Leader>,
    pub top_projects: Vec<Leader>,
    pub top_models: Vec<Leader>,
    /// They are those of the last [`TREND_DAYS`], and not of the whole range.
    pub leaders_are_recent: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Totals {
    #[serde(flatten, skip_deserializing)]
    pub amounts: Amounts,
    pub sessions: u64,
    pub beyond_plan_usd: f64,
}

#[derive(Default, Serialize)]
pub struct RecentPeriod {
    pub period: String,
    pub days: i32,
    #[serde(flatten)]
    pub amounts: Amounts,
    /// Of as many days before it, if the range holds them.
    pub previous_value_usd: Option<f64>,
    /// From that value, as a fraction of it.
    #[serde(skip)]
    pub change: Option<f64>,
    /// The value of each day's priced calls.
    #[serde(skip)]
    pub trend: Vec<f64>,
}

pub struct Leader {
    pub name: String,
    pub value_usd: Option<f64>,
    pub share: Option<f64>,
}

impl<V: Views> Reader<'_, V> {
    pub async fn days(&self) -> Result<Days> {
        self.select(format!("{} ORDER BY day", self.scope.days_view())).await.map(Days)
    }

    pub async fn summary(&self) -> Result<Summary> {
        let columns = vec!["sessions".into(), "beyond_plan_usd".into()];
        let activity = self.select_columns(columns, self.activity_view());
        let (days, mut totals) = tokio::try_join!(self.days(), activity)?;
        let totals: Totals = totals.pop().context("no totals came back")?;
        let (scope, today) = (&self.scope, self.scope.today());
        let last_day = scope.last_day().map_or(today, |last| last.min(today));
        // What is using it now, or failing that, what has been.
        let recent = days.ending(last_day, TREND_DAYS);
        let leaders_are_recent = !recent.is_empty() && scope.since.is_none();
        let ranked = if leaders_are_recent { recent } else { &days.0 };
        let periods = [1, 7, TREND_DAYS].map(|length| days.period(scope, last_day, length));
        Ok(Summary {
            first_day: days.0.first().map(|row| row.day),
            totals: Totals { amounts: sum(&days.0), ..totals },
            periods: periods.into_iter().flatten().collect(),
            senders: ranking(&days.0, |row| &row.sender),
            top_projects: leaders(ranked, |row| &row.project),
            top_models: leaders(ranked, |row| &row.model),
            leaders_are_recent,
        })
    }
}

impl Days {
    /// Of the `length` days that end with `last`.
    pub fn total(&self, last: Date, length: i32) -> Amounts {
        sum(self.ending(last, length))
    }

    /// Of the same days, highest value first.
    pub fn senders(&self, last: Date, length: i32) -> Vec<Leader> {
        ranking(self.ending(last, length), |row| &row.sender)
    }

    fn ending(&self, last: Date, length: i32) -> &[Day] {
        let after = |day: Date| self.0.partition_point(|row| row.day <= day);
        &self.0[after(last - length.days())..after(last)]
    }

    fn period(&self, scope: &Scope, last: Date, length: i32) -> Option<RecentPeriod> {
        let start = |length: i32| last - (length - 1).days();
        let is_in_range = |length| scope.first_day().is_none_or(|first| first <= start(length));
        let amounts = is_in_range(length).then(|| self.total(last, length))?;
        let before = is_in_range(2 * length).then(|| self.total(last - length.days(), length));
        // A day in progress cannot fairly be compared with a whole one, nor a period with one that
        // began before the history does.
        let is_comparable =
            length > 1 && self.0.first().is_some_and(|row| row.day <= start(2 * length));
        let trend =
            (1..=length).rev().map(|back| self.total(start(back), 1).value_usd.unwrap_or(0.0));
        Some(RecentPeriod {
            period: match length {
                1 if last == scope.today() => "Today".into(),
                1 => last.to_string(),
                _ => format!("Last {length} days"),
            },
            days: length,
            amounts,
            previous_value_usd: before.and_then(|before| before.value_usd),
            change: before.filter(|_| is_comparable).and_then(|it| amounts.change_from(&it)),
            trend: if length > 1 { trend.collect() } else { Vec::new() },
        })
    }
}

fn sum(rows: &[Day]) -> Amounts {
    rows.iter().map(|row| row.amounts).sum()
}

fn leaders(rows: &[Day], name: fn(&Day) -> &String) -> Vec<Leader> {
    ranking(rows, name).into_iter().take(LEADERS).collect()
}

fn ranking(rows: &[Day], name: fn(&Day) -> &String) -> Vec<Leader> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    rows.iter().for_each(|row| groups.entry(name(row)).or_default().push(row.amounts));
    let total = sum(rows);
    let leader = |(name, parts): (&String, Vec<Amounts>)| {
        let own: Amounts = parts.into_iter().sum();
        Leader { name: name.clone(), value_usd: own.value_usd, share: own.share_of(&total) }
    };
    let mut leaders = Vec::from_iter(groups.into_iter().map(leader));
    leaders.sort_by(|one, other| other.value_usd.partial_cmp(&one.value_usd).expect("no NaN"));
    leaders
}
