//! Which part of the ledger a query covers.

use std::collections::BTreeMap;
use std::ops::Range;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use tokenledger_store::quote;

use crate::Filter;

/// 2000-01-01. The shards of a cluster cannot compare with a time near 1970.
const BEFORE_ANY_ROW: Timestamp = Timestamp::constant(946_684_800, 0);
/// 2100-01-01.
const AFTER_ANY_ROW: Timestamp = Timestamp::constant(4_102_444_800, 0);

#[derive(Debug, Clone)]
pub struct Scope {
    pub now: Timestamp,
    /// The zone of days and times, by the name that ClickHouse has for it.
    pub timezone: String,
    /// The rules of a zone that has no name. `timezone` is then only the one that is most like it.
    pub nameless_rules: Option<TimeZone>,
    pub since: Option<Timestamp>,
    /// Not included.
    pub until: Option<Timestamp>,
    /// The values allowed. A query on what a whole account shares applies only the first four.
    pub filters: BTreeMap<Filter, Vec<String>>,
}

impl Default for Scope {
    fn default() -> Self {
        let (nameless_rules, since, until, filters) = Default::default();
        Self {
            now: Timestamp::now(),
            timezone: "UTC".into(),
            nameless_rules,
            since,
            until,
            filters,
        }
    }
}

impl Scope {
    pub fn zone(&self) -> TimeZone {
        self.nameless_rules.clone().unwrap_or_else(|| crate::zone(&self.timezone))
    }

    /// The zone as a report names it.
    pub fn zone_name(&self) -> &str {
        if self.nameless_rules.is_some() { "local" } else { &self.timezone }
    }

    pub fn today(&self) -> Date {
        self.day_of(self.now)
    }

    pub fn first_day(&self) -> Option<Date> {
        self.since.map(|since| self.day_of(since))
    }

    pub fn last_day(&self) -> Option<Date> {
        self.until.map(|until| self.day_of(until - SignedDuration::from_millis(1)))
    }

    fn day_of(&self, time: Timestamp) -> Date {
        self.zone().to_datetime(time).date()
    }

    pub fn span(&self) -> Range<Timestamp> {
        self.since.unwrap_or(BEFORE_ANY_ROW)..self.until.unwrap_or(AFTER_ANY_ROW)
    }

    pub fn is_everything(&self) -> bool {
        self.since.is_none() && self.until.is_none() && self.filters.is_empty()
    }

    /// The first filter that selects less than whole accounts.
    pub fn narrowed_by(&self) -> Option<Filter> {
        self.filters.keys().copied().find(|filter| *filter > Filter::Team)
    }
}

/// Pieces of SQL, with users' values quoted.
impl Scope {
    /// The view `NAME_between` over this scope, to select from.
    pub(crate) fn view(&self, name: &str) -> String {
        format!("{name}_between({})", self.arguments())
    }

    pub(crate) fn days_view(&self) -> String {
        let Some(rules) = &self.nameless_rules else {
            return format!("days_between({})", self.zoned_arguments());
        };
        let (starts, offsets) = offsets(rules);
        let arguments = self.arguments();
        format!("offset_days_between({arguments}, starts = {starts:?}, offsets = {offsets:?})")
    }

    /// What the zone's clocks show at `time`, as a time in UTC.
    pub(crate) fn clock(&self, time: &str) -> String {
        let ahead = match self.nameless_rules.as_ref().map(offsets) {
            None => format!("timeZoneOffset(toDateTime({time}, {}))", quote(&self.timezone)),
            Some((starts, offsets)) => format!(
                "transform(roundDown(toInt64(toUnixTimestamp({time})), {starts:?}), {starts:?}, {offsets:?}, 0)"
            ),
        };
        format!("addSeconds(toDateTime({time}, 'UTC'), {ahead})")
    }

    /// A view that takes no filters, with a `WHERE` that picks the accounts.
    pub(crate) fn account_view(&self, name: &str) -> String {
        format!("{name}_between({}) WHERE {}", self.range(), self.in_accounts())
    }

    /// `since`, `until` and `filters`.
    pub(crate) fn arguments(&self) -> String {
        let filters = self.filters.iter().map(|(filter, values)| (filter.name(), values));
        format!("{}, filters = {}", self.range(), map(filters))
    }

    pub(crate) fn zoned_arguments(&self) -> String {
        format!("{}, timezone = {}", self.arguments(), quote(&self.timezone))
    }

    pub(crate) fn range(&self) -> String {
        let [since, until] = self.bounds();
        format!("since = {since}, until = {until}")
    }

    /// A condition on a view's `time`, and on the columns of `filters`.
    pub(crate) fn events(&self, filters: &[Filter]) -> String {
        let [since, until] = self.bounds();
        format!("time >= {since} AND time < {until} AND {}", self.matching(filters))
    }

    pub(crate) fn in_workspaces(&self) -> String {
        self.matching(&[Filter::Workspace])
    }

    pub(crate) fn in_accounts(&self) -> String {
        let named = self.matching(&[Filter::Workspace, Filter::Account]);
        if !self.filters.contains_key(&Filter::Owner) && !self.filters.contains_key(&Filter::Team) {
            return named;
        }
        let owned = self.matching(&Filter::OF_PEOPLE);
        format!(
            "{named} AND (workspace, account) GLOBAL IN (SELECT workspace, account FROM account_owners WHERE {owned})"
        )
    }

    /// A condition that applies `filters`, and no others.
    pub(crate) fn matching(&self, filters: &[Filter]) -> String {
        let set = self.filters.iter().filter(|(filter, _)| filters.contains(filter));
        let conditions = set.map(|(filter, values)| match filter {
            Filter::Agent => format!(" AND hasAny({}, [agent, sender])", list(values)),
            _ => format!(" AND has({}, {})", list(values), filter.name()),
        });
        format!("true{}", String::from_iter(conditions))
    }

    pub(crate) fn bounds(&self) -> [String; 2] {
        [self.span().start, self.span().end].map(time)
    }
}

/// From each of the first list's Unix times, the clocks are so many seconds ahead of UTC.
fn offsets(rules: &TimeZone) -> (Vec<i64>, Vec<i32>) {
    let changes = rules.following(BEFORE_ANY_ROW).map(|change| change.timestamp());
    let changes = changes.take_while(|time| *time < AFTER_ANY_ROW);
    std::iter::once(BEFORE_ANY_ROW)
        .chain(changes)
        .map(|time| (time.as_second(), rules.to_offset(time).seconds()))
        .unzip()
}

pub(crate) fn time(time: Timestamp) -> String {
    format!("toDateTime64('{}', 3, 'UTC')", time.max(BEFORE_ANY_ROW).strftime("%F %T%.3f"))
}

pub(crate) fn map<'a>(entries: impl Iterator<Item = (&'a str, &'a Vec<String>)>) -> String {
    let entries = entries.map(|(name, values)| format!("{}, {}", quote(name), list(values)));
    format!("map({})", Vec::from_iter(entries).join(", "))
}

pub(crate) fn list(values: &[String]) -> String {
    format!("[{}]", Vec::from_iter(values.iter().map(|value| quote(value))).join(", "))
}
