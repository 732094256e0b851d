//! A budget for a calendar period: for a workspace, a part of it, or each value of a dimension.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde_json::json;
use tokenledger_proto::Names;
use tokenledger_proto::attribution::{self, private_form};
use tokenledger_proto::wording::{capitalised, counted, usd};
use tokenledger_query::spending::{Dimension, Selection, Spending};
use tokenledger_query::{Filter, Views};

use super::{FRESH, Pass, dollars_above_zero, list_percents, percents};
use crate::calendar::Period;
use crate::settings::{List, RuleSettings};
use crate::wording::name;
use crate::{Audience, Finding};

/// The dimensions whose values are never made private.
const STORED_AS_GIVEN: [&str; 7] =
    ["account", "machine", "model", "branch", "session_id", "sender", "provider"];

#[derive(Clone)]
pub(super) struct Budget {
    usd: f64,
    period: Period,
    percents: Vec<f64>,
    scope: Vec<(Dimension, Vec<String>)>,
    each: Option<Dimension>,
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
            each: options.each.take().as_deref().map(dimension).transpose()?,
        })
    }

    pub(super) fn describe(&self) -> String {
        let share = match self.percents[..] {
            [100.0] => String::new(),
            _ => format!("{} of ", list_percents(&self.percents)),
        };
        let each = self.each.as_ref().map(|each| format!("each {}", label(each)));
        format!("{share}{} per {}{}", usd(self.usd), self.period.noun(), self.whose(each))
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
            periods.entry(period).or_default().push(workspace.into());
        }
        let mut findings = Vec::new();
        for ((start, end), workspaces) in periods {
            let reader = pass.reader.between(start, end).only(Filter::Workspace, workspaces);
            let selection = Selection {
                conditions: &self.scope,
                each: self.each.as_ref(),
                least_usd: self.level(self.percents[0]),
                active_since: pass.now - FRESH,
            };
            let rows = reader.spending(selection).await?;
            findings.extend(rows.into_iter().map(|row| self.finding(pass, row, (start, end))));
        }
        Ok(findings)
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
            self.whose(self.each.as_ref().map(|it| format!("{} {}", label(it), name(&row.name))));
        let budget = format!("{} budget{whose}", self.period.adjective());
        let used_percent = (row.spent_usd * 100.0 / self.usd + 1e-6).floor();
        let mut text = format!(
            "{} of {} is used. The {} ends at {}.",
            usd(row.spent_usd),
            usd(self.usd),
            self.period.noun(),
            pass.clock(end, &row.workspace)
        );
        if row.unpriced_calls > 0 {
            text +=
                &format!(" This leaves out {} with no price.", counted(row.unpriced_calls, "call"));
        }
        let named = |dimension| match &self.each {
            Some(each) if each.name() == dimension => row.name.clone(),
            _ => String::new(),
        };
        let owners = ["owner", "team"].map(|dimension| {
            let only =
                self.scope.iter().find(|(it, values)| it.name() == dimension && values.len() == 1);
            (dimension, only.map_or_else(|| named(dimension), |(_, values)| values[0].clone()))
        });
        let mut finding = Finding {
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
            limit: None,
        };
        for (dimension, value) in owners.into_iter().filter(|(_, value)| !value.is_empty()) {
            finding.details[dimension] = value.into();
        }
        finding
    }

    /// As in ` for agent triage, customer acme`.
    fn whose(&self, each: Option<String>) -> String {
        let scope = self.scope.iter().map(|(dimension, values)| {
            format!("{} {}", label(dimension), name(&values.join(" or ")))
        });
        let parts: Vec<String> = scope.chain(each).collect();
        if parts.is_empty() { String::new() } else { format!(" for {}", parts.join(", ")) }
    }
}

fn condition((key, List(values)): (String, List)) -> Result<(Dimension, Vec<String>)> {
    let dimension = dimension(&key)?;
    ensure!(!values.is_empty(), "`where` gives no value for {key}");
    let is_stored_so =
        |value: &String| private_form(&Names::new(b"", false), value, false) == *value;
    ensure!(
        STORED_AS_GIVEN.contains(&dimension.name()) || values.iter().all(is_stored_so),
        "no e-mail address or full path is stored, so this {key} would match nothing; write it as \
         reports show it"
    );
    Ok((dimension, values))
}

fn dimension(typed: &str) -> Result<Dimension> {
    ensure!(
        !typed.trim().eq_ignore_ascii_case("workspace"),
        "each workspace has the budget; choose some with `workspaces`"
    );
    let dimension = Dimension::named(typed).with_context(|| {
        format!("{typed:?} is not a dimension; for a custom attribute, write \"attr:{typed}\"")
    })?;
    if let Some(key) = dimension.attribute() {
        ensure!(attribution::is_valid_key(key), "{key:?} cannot name an attribute");
    }
    Ok(dimension)
}

fn label(dimension: &Dimension) -> String {
    dimension.attribute().map_or_else(|| dimension.name().replace('_', " "), str::to_owned)
}
