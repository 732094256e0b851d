//! A budget for a calendar period: for a workspace, a part of it, or each value of a dimension.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;
use tokenledger_proto::Names;
use tokenledger_proto::attribution::{self, private_form};
use tokenledger_store::quote;

use super::{FRESH, Pass, dollars_above_zero, list_percents, percents};
use crate::calendar::{Period, RANGE, between};
use crate::settings::{List, RuleSettings};
use crate::wording::{capitalised, counted, dollars, name};
use crate::{Audience, Finding, Views};

/// Columns of `usage` that can scope a budget, beside the dimensions of attribution.
const COLUMNS: [&str; 7] =
    ["project", "machine", "model", "branch", "session_id", "sender", "provider"];

#[derive(Clone)]
pub(super) struct Budget {
    usd: f64,
    period: Period,
    percents: Vec<f64>,
    scope: Vec<(Dimension, Vec<String>)>,
    each: Option<Dimension>,
}

#[derive(Deserialize)]
struct Spending {
    workspace: String,
    name: String,
    spent_usd: f64,
    unpriced_calls: u64,
}

impl Budget {
    pub(super) fn new(options: &mut RuleSettings) -> Result<Self> {
        let usd = dollars_above_zero(options.usd.take().unwrap_or_default())?;
        let period = options.period.take().and_then(|text| Period::named(&text));
        let scope = options.scope.take().unwrap_or_default().into_iter().map(condition);
        Ok(Self {
            usd,
            period: period.context("`period` must be hour, day, week or month")?,
            percents: percents(options.percent.take(), 100.0, 1000.0)?,
            scope: scope.collect::<Result<_>>()?,
            each: options.each.take().as_deref().map(Dimension::named).transpose()?,
        })
    }

    pub(super) fn describe(&self) -> String {
        let share = match self.percents[..] {
            [100.0] => String::new(),
            _ => format!("{} of ", list_percents(&self.percents)),
        };
        let each = self.each.as_ref().map(|each| format!("each {}", each.label()));
        format!("{share}{} per {}{}", dollars(self.usd), self.period.noun(), self.whose(each))
    }

    pub(super) async fn check(
        &self,
        pass: &Pass<'_, impl Views>,
        audience: &Audience,
    ) -> Result<Vec<Finding>> {
        // Workspaces in one time zone share a query.
        let mut periods = BTreeMap::<_, Vec<String>>::new();
        for workspace in pass.workspaces().filter(|workspace| audience.covers(workspace)) {
            let period = self.period.around(pass.now, &pass.zone(workspace))?;
            periods.entry(period).or_default().push(quote(workspace));
        }
        let mut findings = Vec::new();
        for ((start, end), workspaces) in periods {
            let select = between(self.select(&workspaces), start, end);
            let rows = pass.views.rows(select.bind("least", self.level(self.percents[0]))).await?;
            findings.extend(rows.into_iter().map(|row| self.finding(pass, row, (start, end))));
        }
        Ok(findings)
    }

    fn select(&self, workspaces: &[String]) -> String {
        let mut conditions = vec![format!("workspace IN ({})", workspaces.join(", "))];
        conditions.extend(self.scope.iter().map(|(dimension, values)| dimension.is_any(values)));
        conditions.extend(self.each.iter().map(|each| format!("{} != ''", each.column())));
        let mut dimensions = self.scope.iter().map(|(dimension, _)| dimension).chain(&self.each);
        // Only the outcome needs the runs.
        let view = if dimensions.any(|it| it.0 == "outcome") { "agent_usage" } else { "usage" };
        format!(
            "SELECT workspace, {} AS name, round(sum(value_usd), 6) AS spent_usd, \
               countIf(value_usd IS NULL) AS unpriced_calls \
             FROM {view}_between({RANGE}, filters = map()) WHERE {} GROUP BY workspace, name \
             HAVING spent_usd >= {{least:Float64}} AND max(time) >= now() - {}",
            self.each.as_ref().map_or("''".into(), Dimension::column),
            conditions.join(" AND "),
            FRESH.as_secs()
        )
    }

    /// In dollars, so that a budget that is raised alerts again when it is reached.
    fn level(&self, percent: f64) -> f64 {
        (self.usd * percent * 1e4).round() / 1e6
    }

    fn finding(
        &self,
        pass: &Pass<impl Views>,
        row: Spending,
        (start, end): (Timestamp, Timestamp),
    ) -> Finding {
        let levels = self.percents.iter().map(|percent| self.level(*percent));
        let whose =
            self.whose(self.each.as_ref().map(|it| format!("{} {}", it.label(), name(&row.name))));
        let budget = format!("{} budget{whose}", self.period.adjective());
        let used_percent = (row.spent_usd * 100.0 / self.usd + 1e-6).floor();
        let mut text = format!(
            "{} of {} is used. The {} ends at {}.",
            dollars(row.spent_usd),
            dollars(self.usd),
            self.period.noun(),
            pass.clock(end, &row.workspace)
        );
        if row.unpriced_calls > 0 {
            text +=
                &format!(" This leaves out {} with no price.", counted(row.unpriced_calls, "call"));
        }
        let named = |dimension| match &self.each {
            Some(each) if each.0 == dimension => row.name.clone(),
            _ => String::new(),
        };
        Finding {
            since: start,
            level: levels.filter(|level| row.spent_usd >= *level).fold(0.0, f64::max),
            title: match used_percent {
                100.0.. => capitalised(&format!("{budget} reached")),
                _ => format!("{used_percent}% of the {budget} is used"),
            },
            text,
            details: json!({
                "value_usd": row.spent_usd,
                "budget_usd": self.usd,
                "used_percent": used_percent,
                "unpriced_calls": row.unpriced_calls,
                "period": self.period.noun(),
                "period_start": start,
                "period_end": end,
            }),
            machine: named("machine"),
            session_id: named("session_id"),
            workspace: row.workspace,
            subject: row.name,
        }
    }

    /// As in ` for agent triage, customer acme`.
    fn whose(&self, each: Option<String>) -> String {
        let scope = self.scope.iter().map(|(dimension, values)| {
            format!("{} {}", dimension.label(), name(&values.join(" or ")))
        });
        let parts: Vec<String> = scope.chain(each).collect();
        if parts.is_empty() { String::new() } else { format!(" for {}", parts.join(", ")) }
    }
}

fn condition((key, List(values)): (String, List)) -> Result<(Dimension, Vec<String>)> {
    let dimension = Dimension::named(&key)?;
    ensure!(!values.is_empty(), "`where` gives no value for {key}");
    let is_stored_so =
        |value: &String| private_form(&Names::new(b"", false), value, false) == *value;
    ensure!(
        COLUMNS[1..].contains(&dimension.0.as_str()) || values.iter().all(is_stored_so),
        "no e-mail address or full path is stored, so this {key} would match nothing; write it as \
         reports show it"
    );
    Ok((dimension, values))
}

/// A column of `agent_usage`, or `attr:KEY`.
#[derive(Clone)]
struct Dimension(String);

impl Dimension {
    fn named(typed: &str) -> Result<Self> {
        if let Some((prefix, key)) = typed.split_once(':')
            && prefix.trim().eq_ignore_ascii_case("attr")
        {
            ensure!(attribution::is_valid_key(key.trim()), "{key:?} cannot name an attribute");
            return Ok(Self(format!("attr:{}", key.trim())));
        }
        let name = typed.trim().to_lowercase().replace(['-', ' '], "_");
        let name = match name.as_str() {
            "pull_request" => "pr",
            "task" => "task_type",
            "run" => "run_id",
            "session" => "session_id",
            "workspace" => bail!("each workspace has the budget; choose some with `workspaces`"),
            other => other,
        };
        ensure!(
            COLUMNS.contains(&name) || attribution::Dimension::named(name).is_some(),
            "{typed:?} is not a dimension; for a custom attribute, write \"attr:{typed}\""
        );
        Ok(Self(name.into()))
    }

    fn label(&self) -> String {
        self.0.strip_prefix("attr:").map_or_else(|| self.0.replace('_', " "), str::to_owned)
    }

    fn column(&self) -> String {
        match self.0.strip_prefix("attr:") {
            Some(key) => format!("attributes[{}]", quote(key)),
            None if self.0 == "model" => "canonical_model".into(),
            None => self.0.clone(),
        }
    }

    fn is_any(&self, values: &[String]) -> String {
        let values = values.iter().map(|value| quote(value)).collect::<Vec<_>>().join(", ");
        match self.0.as_str() {
            "model" => format!("(canonical_model IN ({values}) OR model IN ({values}))"),
            _ => format!("{} IN ({values})", self.column()),
        }
    }
}
