//! A week's aggregates, and the digest's text.

use anyhow::{Context, Result};
use jiff::civil::Date;
use jiff::{Timestamp, ToSpan};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokenledger_store::Query;

use crate::calendar::{self, RANGE, between, midnight};
use crate::wording::{count, counted, dollars, name};
use crate::{Finding, Message, Views};

const MODELS_SHOWN: usize = 5;

/// What is serialised here leaves the ledger. So its only text is dates, the ids of models in the
/// price book, and the names of our own insight rules.
#[derive(Serialize)]
pub struct Week {
    #[serde(skip)]
    pub workspace: String,
    first_day: Date,
    last_day: Date,
    this_week: Totals,
    week_before: Totals,
    days: Vec<Day>,
    models: Vec<Model>,
    insights: Vec<Insight>,
}

#[derive(Serialize, Deserialize)]
struct Totals {
    value_usd: f64,
    metered_usd: f64,
    subagent_usd: f64,
    cache_savings_usd: f64,
    cache_hit_percent: Option<f64>,
    requests: u64,
    unpriced_calls: u64,
    tokens: u64,
    sessions: u64,
    projects: u64,
    machines: u64,
    limits_hit: u64,
}

#[derive(Serialize, Deserialize)]
struct Day {
    day: Date,
    value_usd: f64,
}

#[derive(Serialize, Deserialize)]
struct Model {
    model: String,
    requests: u64,
    value_usd: f64,
}

#[derive(Serialize, Deserialize)]
struct Insight {
    rule: String,
    findings: u64,
    value_usd: Option<f64>,
}

impl Week {
    pub(super) async fn read(
        views: &impl Views,
        workspace: &str,
        moment: Timestamp,
        zone_name: &str,
    ) -> Result<Self> {
        let zone = &calendar::zone(zone_name);
        let today = zone.to_datetime(moment).date();
        let [before, start, end] = [14, 7, 0].map(|days| midnight(today - days.days(), zone));
        let (before, start, end) = (before?, start?, end?);
        let query = |sql, since, until| between(sql, since, until).bind("workspace", workspace);
        let totals = async |since, until| {
            views.rows(query(totals(), since, until)).await?.pop().context("no totals")
        };
        let mut week = Self {
            workspace: workspace.into(),
            first_day: today - 7.days(),
            last_day: today - 1.day(),
            this_week: totals(start, end).await?,
            week_before: totals(before, start).await?,
            days: Vec::new(),
            models: Vec::new(),
            insights: Vec::new(),
        };
        if week.is_idle() {
            return Ok(week);
        }
        let days = format!(
            "SELECT day, round(ifNull(sum(d.value_usd), 0), 2) AS value_usd \
             FROM days_between({RANGE}, filters = map(), timezone = {{zone:String}}) AS d \
             WHERE workspace = {{workspace:String}} GROUP BY day ORDER BY day"
        );
        week.days = views.rows(query(days, start, end).bind("zone", zone_name)).await?;
        // A model with no price has whatever name its sender chose.
        let models = format!(
            "SELECT model, requests, round(m.value_usd, 2) AS value_usd \
             FROM models_between({RANGE}, filters = map()) AS m \
             WHERE workspace = {{workspace:String}} AND m.value_usd IS NOT NULL \
             ORDER BY m.value_usd DESC, model LIMIT {MODELS_SHOWN}"
        );
        week.models = views.rows(query(models, start, end)).await?;
        let insights = Query::new(
            "SELECT rule, count() AS findings, round(sum(i.value_usd), 2) AS value_usd \
             FROM insights AS i WHERE workspace = {workspace:String} \
             GROUP BY rule ORDER BY value_usd DESC, rule",
        );
        week.insights = views.rows(insights.bind("workspace", workspace)).await?;
        Ok(week)
    }

    /// Nothing was used in it, nor in the week before.
    pub fn is_idle(&self) -> bool {
        self.this_week.requests + self.week_before.requests == 0
    }

    /// As it is sent by hand.
    pub fn message(&self, summary: Option<String>) -> Message {
        Message::new(super::NAME, super::NAME, self.finding(summary), Timestamp::now())
    }

    pub(crate) fn finding(&self, summary: Option<String>) -> Finding {
        let day = |day: Date| day.strftime("%-d %b");
        let summary = summary.map(|text| format!("Claude's summary: {text}\n\n"));
        Finding {
            workspace: self.workspace.clone(),
            title: format!("Weekly digest, {} to {}", day(self.first_day), day(self.last_day)),
            text: summary.unwrap_or_default() + &self.lines().join("\n"),
            details: json!(self),
            ..Finding::default()
        }
    }

    fn lines(&self) -> Vec<String> {
        let (now, before) = (&self.this_week, &self.week_before);
        let change = match (100.0 * (now.value_usd / before.value_usd - 1.0)).round() {
            percent if !percent.is_finite() => String::new(),
            0.0 => ", level with the week before".into(),
            percent => format!(
                ", {} {}% from {}",
                if percent > 0.0 { "up" } else { "down" },
                count(percent.abs() as u64),
                dollars(before.value_usd)
            ),
        };
        let mut lines = vec![format!("Value at API prices: {}{change}", dollars(now.value_usd))];
        let mut add = |is_news: bool, line: String| lines.extend(is_news.then_some(line));
        add(now.metered_usd > 0.0, format!("Metered: {}", dollars(now.metered_usd)));
        add(now.subagent_usd > 0.0, format!("Subagents: {}", dollars(now.subagent_usd)));
        let counts = [
            (now.requests, "request"),
            (now.tokens, "token"),
            (now.sessions, "session"),
            (now.projects, "project"),
            (now.machines, "machine"),
        ];
        let counts = counts.map(|(number, noun)| counted(number, noun));
        add(true, format!("Activity: {}", counts.join(", ")));
        if let Some(top) = self.days.iter().max_by(|a, b| a.value_usd.total_cmp(&b.value_usd)) {
            add(
                true,
                format!("Busiest day: {}, {}", top.day.strftime("%A"), dollars(top.value_usd)),
            );
        }
        let models =
            self.models.iter().map(|it| format!("{} {}", name(&it.model), dollars(it.value_usd)));
        add(!self.models.is_empty(), format!("Models: {}", models.collect::<Vec<_>>().join(", ")));
        if let Some(percent) = now.cache_hit_percent {
            let saved = dollars(now.cache_savings_usd);
            add(true, format!("Cache: {percent}% of prompt tokens, saving {saved}"));
        }
        let hits = format!("Limits hit: {}, against {}", now.limits_hit, before.limits_hit);
        add(now.limits_hit + before.limits_hit > 0, hits);
        add(
            now.unpriced_calls > 0,
            format!("With no price: {}", counted(now.unpriced_calls, "call")),
        );
        let insights: Vec<_> = self.insights.iter().map(|it| it.rule.replace('_', " ")).collect();
        add(
            !insights.is_empty(),
            format!("See tokenledger report insights for: {}", insights.join(", ")),
        );
        lines
    }
}

fn totals() -> String {
    format!(
        "SELECT round(ifNull(sum(u.value_usd), 0), 2) AS value_usd, \
           round(ifNull(sumIf(u.value_usd, billing = 'metered'), 0), 2) AS metered_usd, \
           round(ifNull(sumIf(u.value_usd, is_subagent), 0), 2) AS subagent_usd, \
           round(ifNull(sum(u.cache_savings_usd), 0), 2) AS cache_savings_usd, \
           floor(100 * sum(cache_read_tokens) / nullIf(sum(prompt_tokens), 0)) AS cache_hit_percent, \
           sum(u.requests) AS requests, countIf(u.value_usd IS NULL) AS unpriced_calls, \
           sum(total_tokens) AS tokens, uniqExactIf(session_id, session_id != '') AS sessions, \
           uniqExactIf(project, project != '') AS projects, \
           uniqExactIf(machine, machine != '') AS machines, \
           (SELECT count() FROM limit_hits AS h WHERE workspace = {{workspace:String}} \
             AND time >= {{since:DateTime64(3, 'UTC')}} AND time < {{until:DateTime64(3, 'UTC')}}) AS limits_hit \
         FROM usage_between({RANGE}, filters = map()) AS u WHERE workspace = {{workspace:String}}"
    )
}
