//! `report summary`: how much, how near the limit, on what, whether the plan pays, what is missing.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::ToSpan;
use jiff::civil::Date;
use serde_json::{Value, json};

use super::listing::{REQUESTS, TOKENS, VALUE};
use super::output::{Report, merged};
use super::rankings::spans_workspaces;
use super::source::{AMOUNTS, Fields, Rows, Source, sum};
use super::{blocks, forecast, plan};
use crate::terminal::figures::{counted, percent, short_count, sparkline, usd};
use crate::terminal::page::Page;
use crate::terminal::table::{Column, Format, Table, names};
use crate::terminal::text::clip;

const TREND_DAYS: i32 = 30;
const LEADERS: usize = 3;
const LEADER_WIDTH: usize = 24;

pub async fn run(source: &Source<'_>) -> Result<Report> {
    let scope = &source.scope;
    let days = source.rows(format!("SELECT * FROM {} ORDER BY day", scope.days()?));
    let sessions = source.rows(format!(
        "SELECT uniqExactIf((workspace, session_id), session_id != '') AS sessions FROM {}",
        scope.view("usage")?
    ));
    let (Rows { list: days, .. }, sessions, standing) =
        tokio::try_join!(days, sessions, Standing::read(source))?;
    let totals = merged(sum(&days, &AMOUNTS), sessions.list.first().cloned().unwrap_or_default());

    let last_day = scope.until.map_or(scope.today, |until| until.min(scope.today));
    let rows = periods(source, &days, last_day);
    let recent = within(&days, last_day, TREND_DAYS);
    // What is using it now, or failing that, what has been.
    let (ranked, when) = match recent.is_empty() || scope.since.is_some() {
        true => (days.iter().collect(), String::new()),
        false => (recent, format!(" ({TREND_DAYS} days)")),
    };
    let (projects, models) = (leaders(&ranked, "project"), leaders(&ranked, "model"));

    let mut page = Page::new(source.screen);
    if days.is_empty() {
        page.text(source.nothing_found());
    } else {
        page.heading(headline(source, &days, &totals));
        if rows.list.iter().any(|period| period.number("total_tokens") > 0.0) {
            let columns = [
                Column::new("", "period", Format::Text),
                REQUESTS.optional(3),
                TOKENS.optional(2),
                VALUE,
                Column::new("Change", "change", Format::Text).optional(1),
                Column::new("By day", "trend", Format::Text).optional(4),
            ];
            let shown: Vec<Value> =
                rows.list.iter().map(|period| with_trend(period, &days, last_day)).collect();
            page.table(&Table::new(&columns, &shown));
        }
        let mut facts = standing.facts(source);
        facts.push(("Projects", describe_leaders(&projects, "project", "") + &when));
        facts.push(("Models", describe_leaders(&models, "model", "claude-") + &when));
        if totals.number("unpriced_calls") > 0.0 {
            let calls = counted(totals.number("unpriced_calls"), "call");
            facts.push(("Missing", format!("* Values leave out {calls} with no known price.")));
        }
        page.facts(&facts);
        page.note("More: tokenledger report daily, sessions, limits, insights, models, plan...");
    }
    let extra = json!({
        "totals": totals,
        "top_projects": projects,
        "top_models": models,
        "live": standing.live.list,
        "learned_limits": standing.learned.list,
        "limits": standing.meter.list,
        "plan": standing.cycles.list,
    });
    Ok(Report { name: "summary", page, rows, extra })
}

/// Where whole workspaces stand now. It is left out of a summary of the past, or of a part.
#[derive(Default)]
struct Standing {
    applies: bool,
    live: Rows,
    learned: Rows,
    /// The open windows that the official meter has been seen in.
    meter: Rows,
    cycles: Rows,
}

impl Standing {
    async fn read(source: &Source<'_>) -> Result<Self> {
        let scope = &source.scope;
        if scope.narrowed_by().is_some() || scope.until.is_some_and(|until| until < scope.today) {
            return Ok(Self::default());
        }
        let limits = async {
            let live = blocks::live(source).await?;
            // It reads all history, and matters only to an open block.
            let learned = if live.list.is_empty() {
                Rows::default()
            } else {
                blocks::learned(source).await?
            };
            Ok((live, learned))
        };
        let cycles = plan::cycles(source, "since = now('UTC'), until = now('UTC') + 1");
        let ((live, learned), meter, cycles) = tokio::try_join!(limits, meter(source), cycles)?;
        Ok(Self { applies: true, live, learned, meter, cycles })
    }

    fn facts(&self, source: &Source<'_>) -> Vec<(&'static str, String)> {
        if !self.applies {
            return Vec::new();
        }
        let mut facts = blocks::outlook(&self.live, &self.learned);
        let is_metered = |block: &Value| {
            let mut limits = self.meter.list.iter();
            limits.any(|limit| {
                limit["workspace"] == block["workspace"] && limit["window"] == "five_hour"
            })
        };
        // The meter knows better than past hits do.
        if self.live.list.iter().all(is_metered) {
            facts.retain(|(label, _)| *label != "Limit");
        }
        for limit in &self.meter.list {
            let (label, outlook) = forecast::headline(limit, spans_workspaces(&self.meter));
            facts.push((label, format!("{outlook} {}", forecast::short_basis(limit))));
        }
        [facts, plan::outlook(source, &self.cycles)].concat()
    }
}

async fn meter(source: &Source<'_>) -> Result<Rows> {
    let wanted = source.scope.matching(&["workspace"]);
    // This is far quicker than finding that the view has no rows.
    let week = "since = now('UTC') - INTERVAL 7 DAY, until = now('UTC') + 300";
    let any = source.rows(format!("SELECT 1 FROM meter_readings_between({week}) LIMIT 1")).await?;
    if any.list.is_empty() {
        return Ok(Rows::default());
    }
    let known = format!("{wanted} AND used_percent IS NOT NULL");
    source
        .rows(format!("SELECT * FROM limit_status WHERE {known} ORDER BY workspace, `window`"))
        .await
}

fn headline(source: &Source<'_>, days: &[Value], totals: &Value) -> String {
    let when = match source.scope.is_everything() {
        true => format!(" since {}", days[0].text("day")),
        false => source.scope.describe(),
    };
    let worth = match totals["value_usd"].as_f64() {
        Some(value) => format!("worth {} at API prices", usd(value)),
        None => "none with a known price".into(),
    };
    format!(
        "{} in {}{when}: {} tokens, {worth}.",
        counted(totals.number("requests"), "request"),
        counted(totals.number("sessions"), "session"),
        short_count(totals.number("total_tokens")),
    )
}

/// The rows of the `length` days that end with `last`. They are in order of day.
fn within(days: &[Value], last: Date, length: i32) -> Vec<&Value> {
    let after = |day: Date| {
        let day = day.to_string();
        days.partition_point(|row| row.text("day") <= day.as_str())
    };
    days[after(last - length.days())..after(last)].iter().collect()
}

/// The last day, week and month, each with the one before it, as far as the range holds them.
fn periods(source: &Source<'_>, days: &[Value], last_day: Date) -> Rows {
    let holds = |length: i32| {
        source.scope.since.is_none_or(|since| since <= last_day - (length - 1).days())
    };
    let period = |length: i32| {
        let label = match (length, last_day == source.scope.today) {
            (1, true) => "Today".into(),
            (1, false) => last_day.to_string(),
            _ => format!("Last {length} days"),
        };
        let before = holds(2 * length)
            .then(|| sum(within(days, last_day - length.days(), length), &["value_usd"]));
        let head = json!({"period": label, "days": length});
        let previous =
            json!({"previous_value_usd": before.map(|before| before["value_usd"].clone())});
        merged(merged(head, sum(within(days, last_day, length), &AMOUNTS)), previous)
    };
    let columns = ["period", "days"].into_iter().chain(AMOUNTS).chain(["previous_value_usd"]);
    Rows {
        columns: columns.map(String::from).collect(),
        list: [1, 7, TREND_DAYS].into_iter().filter(|length| holds(*length)).map(period).collect(),
    }
}

fn with_trend(period: &Value, days: &[Value], last_day: Date) -> Value {
    let length = period.number("days") as i32;
    if length == 1 {
        // A day in progress cannot fairly be compared with a whole one.
        return period.clone();
    }
    let value = |back: i32| {
        within(days, last_day - back.days(), 1).iter().map(|row| row.number("value_usd")).sum()
    };
    let values: Vec<f64> = (0..length).rev().map(value).collect();
    // Nor can a period be compared with one that began before the history does.
    let is_comparable =
        days[0].text("day") <= (last_day - (2 * length - 1).days()).to_string().as_str();
    let change = match period.number("previous_value_usd") {
        before if before > 0.0 && is_comparable => {
            format!("{:+5.0}%", (period.number("value_usd") / before - 1.0) * 100.0)
        }
        _ => String::new(),
    };
    merged(period.clone(), json!({"change": change, "trend": sparkline(&values)}))
}

/// The projects or models worth most, with their shares of the value.
fn leaders(rows: &[&Value], key: &str) -> Vec<Value> {
    let mut values: BTreeMap<&str, f64> = BTreeMap::new();
    rows.iter()
        .for_each(|row| *values.entry(row.text(key)).or_default() += row.number("value_usd"));
    let total: f64 = values.values().sum();
    let mut ranked = Vec::from_iter(values);
    ranked.sort_by(|one, other| other.1.total_cmp(&one.1));
    let leader =
        |(name, value): (&str, f64)| json!({key: name, "value_usd": value, "share": value / total});
    ranked.into_iter().take(LEADERS).map(leader).collect()
}

fn describe_leaders(leaders: &[Value], key: &str, prefix: &str) -> String {
    let describe = |leader: &Value| {
        let name = clip(&names(&leader[key], prefix), LEADER_WIDTH);
        match leader["share"].as_f64() {
            Some(share) if share > 0.0 => format!("{name} {}", percent(share)),
            _ => name,
        }
    };
    leaders.iter().map(describe).collect::<Vec<_>>().join(", ")
}
