//! Which part of the ledger a report covers.

use anyhow::{Context as _, Result, ensure};
use jiff::Timestamp;
use jiff::civil::Date;
use tokenledger_store::quote;

use crate::config::Settings;
use crate::dates;
use crate::zone::Zone;

#[derive(clap::Args, Default)]
#[group(id = "scope")]
#[command(next_help_heading = "Scope")]
pub struct Args {
    /// The first day: 2026-08-12, 20260812, 2026-08, yesterday, 7d, "last month"...
    #[arg(long, short, global = true, value_name = "DAY", allow_hyphen_values = true)]
    since: Option<String>,
    /// The last day, which is included
    #[arg(long, short, global = true, value_name = "DAY", allow_hyphen_values = true)]
    until: Option<String>,
    /// The zone of days and times, such as Europe/Berlin [default: this machine's]
    #[arg(long, short = 'z', global = true, value_name = "ZONE", allow_hyphen_values = true)]
    timezone: Option<String>,
    /// Only this workspace; each of these filters may be repeated
    #[arg(long, global = true, value_name = "NAME")]
    workspace: Vec<String>,
    /// Only this machine
    #[arg(long, global = true, value_name = "NAME")]
    machine: Vec<String>,
    /// Only this project, by its folder's name or path
    #[arg(long, short, global = true, value_name = "NAME")]
    project: Vec<String>,
    /// Only this model, or those with this in their name, such as opus
    #[arg(long, global = true, value_name = "NAME")]
    model: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct Scope {
    pub zone: Zone,
    pub today: Date,
    /// Both days are included.
    pub since: Option<Date>,
    pub until: Option<Date>,
    /// Columns of `usage`, each with the values that it may have.
    pub filters: Vec<(&'static str, Vec<String>)>,
}

impl Args {
    pub fn resolve(self, settings: &Settings) -> Result<Scope> {
        let zone = Zone::named_or_local(self.timezone.as_deref().or(settings.timezone.as_deref()))?;
        let today = zone.rules().to_datetime(Timestamp::now()).date();
        let days = |flag: &str, text: Option<String>| {
            text.map(|text| dates::days(&text, today).with_context(|| format!("--{flag} {text:?}")))
                .transpose()
        };
        let since = days("since", self.since)?.map(|days| *days.start());
        let until = days("until", self.until)?.map(|days| *days.end());
        if let (Some(since), Some(until)) = (since, until) {
            ensure!(since <= until, "--since {since} is after --until {until}");
        }
        let mut filters = vec![
            ("workspace", self.workspace),
            ("machine", self.machine),
            ("project", self.project),
            ("model", self.model),
        ];
        filters.retain(|(_, values)| !values.is_empty());
        Ok(Scope { zone, today, since, until, filters })
    }
}

/// The methods that return text return SQL, with users' values quoted.
impl Scope {
    /// The view `NAME_between` over this scope, to select from.
    pub fn view(&self, name: &str) -> Result<String> {
        Ok(format!("{name}_between({}, {})", self.range()?, self.filters_argument()))
    }

    /// The `days_between` view over this scope.
    pub fn days(&self) -> Result<String> {
        let zone = quote(&self.zone.name());
        Ok(format!(
            "days_between({}, {}, timezone = {zone})",
            self.range()?,
            self.filters_argument()
        ))
    }

    /// The `since` and `until` arguments of a view.
    pub fn range(&self) -> Result<String> {
        let (since, until) = self.bounds()?;
        Ok(format!("since = {since}, until = {until}"))
    }

    /// A condition for a view with a `time` column.
    pub fn in_range(&self) -> Result<String> {
        let (since, until) = self.bounds()?;
        Ok(format!("time >= {since} AND time < {until}"))
    }

    /// A condition that applies the filters on `columns`, and no others.
    pub fn matching(&self, columns: &[&str]) -> String {
        let filters = self.filters.iter().filter(|(column, _)| columns.contains(column));
        let conditions =
            filters.map(|(column, values)| format!(" AND has({}, {column})", list(values)));
        format!("true{}", String::from_iter(conditions))
    }

    /// The first filter that selects less than whole workspaces.
    pub fn narrowed_by(&self) -> Option<&'static str> {
        self.filters.iter().map(|(column, _)| *column).find(|column| *column != "workspace")
    }

    /// For the reports on what a whole workspace shares.
    pub fn require_whole_workspaces(&self, subject: &str) -> Result<()> {
        self.narrowed_by().map_or(Ok(()), |column| {
            anyhow::bail!("--{column} does not apply: {subject} is shared by the whole workspace")
        })
    }

    pub fn is_everything(&self) -> bool {
        self.since.is_none() && self.until.is_none() && self.filters.is_empty()
    }

    /// In words, to follow a report's name.
    pub fn describe(&self) -> String {
        let range = match (self.since, self.until) {
            (Some(since), Some(until)) if since == until => format!(" on {since}"),
            (Some(since), Some(until)) => format!(" from {since} to {until}"),
            (Some(since), None) => format!(" since {since}"),
            (None, Some(until)) => format!(" up to {until}"),
            (None, None) => String::new(),
        };
        let filters = self
            .filters
            .iter()
            .map(|(column, values)| format!(", {column} {}", values.join(" or ")));
        format!(
            "{range}{} ({})",
            String::from_iter(filters),
            self.zone.name().replace("Fixed/", "")
        )
    }

    /// The start and the end of the range.
    pub fn bounds(&self) -> Result<(String, String)> {
        /// 2000-01-01. The shards of a cluster cannot compare with a time near 1970.
        const BEFORE_ANY_ROW: i64 = 946_684_800;
        let start = |day: Date| -> Result<String> {
            let second = day.to_zoned(self.zone.rules().clone())?.timestamp().as_second();
            Ok(format!("toDateTime64({}, 3, 'UTC')", second.max(BEFORE_ANY_ROW)))
        };
        let since = self.since.unwrap_or(Date::constant(1970, 1, 1));
        let until = self.until.unwrap_or(Date::constant(2099, 12, 31));
        Ok((start(since)?, start(until.tomorrow()?)?))
    }

    fn filters_argument(&self) -> String {
        let entries =
            self.filters.iter().map(|(column, values)| format!("'{column}', {}", list(values)));
        format!("filters = map({})", entries.collect::<Vec<_>>().join(", "))
    }
}

fn list(values: &[String]) -> String {
    format!("[{}]", values.iter().map(|value| quote(value)).collect::<Vec<_>>().join(", "))
}
