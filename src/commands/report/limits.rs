//! `report limits`

use anyhow::Result;
use jiff::Timestamp;
use serde_json::json;
use tokenledger_proto::wording::{limit_name, percent, usd};
use tokenledger_query::limits::{EarlyHit, Hit, LimitStatus, MeterChange, Share, WindowUsage};
use tokenledger_query::midnight;

use super::forecast;
use super::labels::Labels;
use super::output::Report;
use super::reporter::Reporter;
use super::sessions::short_id;
use crate::dates::Unit;
use crate::terminal::cell::{
    self, Cell, joined, minute, or_dash, shown_model, shown_name, text, time,
};
use crate::terminal::page::{Fact, Page};
use crate::terminal::table::Table;

const DEFAULT_DAYS: u32 = 7;
const LEADERS: usize = 3;
const METER_CELLS: usize = 30;

pub async fn run(reporter: &mut Reporter<'_>) -> Result<Report> {
    reporter.require_whole_accounts("a limit")?;
    let scope = &mut reporter.reader.scope;
    let first_day = Unit::Day.start(scope.last_day().unwrap_or(scope.today()), DEFAULT_DAYS - 1)?;
    scope.since = scope.since.or(Some(midnight(first_day, &scope.zone())?));
    let reader = &reporter.reader;
    let (status, windows, history, hits, early, accounts) = tokio::try_join!(
        reader.limit_status(),
        reader.meter_windows(),
        reader.meter_history(),
        reader.hits(),
        reader.early_hits(),
        reader.accounts(),
    )?;

    let mut page = reporter.page("Limits");
    if status.is_empty() {
        page.text("No limit is known, and no window is open.");
        page.text(forecast::GET_READINGS);
    }
    let rows = status.iter().map(|limit| &limit.account);
    let rows = rows.chain(windows.iter().map(|usage| &usage.window.account));
    let labels = Labels::of(accounts, rows.chain(hits.iter().map(|hit| &hit.account)));
    for limit in &status {
        let mut facts = forecast::facts(limit, &labels);
        facts.extend(meter(limit, &history).map(|line| ("Meter", line)));
        let open = windows.iter().find(|usage| limit.is_about(&usage.window));
        facts.extend(open.into_iter().flat_map(leaders));
        // So that the paragraphs line up.
        if facts[0].0 == "Weekly" {
            facts[0].0 = "Weekly   ";
        }
        page.facts(&facts);
    }
    if !windows.is_empty() {
        list_windows(&mut page, &windows, &labels);
    }
    list_hits(&mut page, &hits, &early, &labels);
    if !status.is_empty() {
        page.note("Dollars are API-equivalent value. Only the official percentage is exact.");
    }
    let extra = json!({"windows": windows, "history": history, "hits": hits, "early_hits": early});
    Ok(Report::new("limits", page, &status)?.with(extra))
}

/// The open window from its start to its reset, a character for each stretch of it so far.
fn meter(limit: &LimitStatus, history: &[MeterChange]) -> Option<String> {
    const LEVELS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let (start, end) = (limit.window_start?.utc, limit.resets_at?.utc);
    let cell = |time: Timestamp| {
        let gone = time.duration_since(start).div_duration_f64(end.duration_since(start));
        ((gone * METER_CELLS as f64) as usize).min(METER_CELLS - 1)
    };
    let mut cells = ['·'; METER_CELLS];
    let mut readings = history.iter().filter(|change| limit.is_about(&change.window)).peekable();
    readings.peek()?;
    let now = cell(Timestamp::now());
    for reading in readings {
        let level = (reading.used_percent / 100.0 * 8.0) as usize;
        cells[cell(reading.time.utc).min(now)..=now].fill(LEVELS[level.min(7)]);
    }
    Some(format!("{} from its start to the reset", String::from_iter(cells)))
}

fn leaders(usage: &WindowUsage) -> Vec<Fact> {
    let describe = |shares: &[Share], shown: fn(&str) -> String| {
        let leader = |it: &Share| format!("{} {}", shown(&it.name), or_dash(it.share, percent));
        joined(shares.iter().take(LEADERS).map(leader))
    };
    let mut facts = vec![
        ("Projects", describe(&usage.projects, shown_name)),
        ("Models", describe(&usage.models, shown_model)),
        ("Sessions", describe(&usage.sessions, shown_session)),
    ];
    facts.retain(|(_, text)| !text.is_empty());
    facts
}

fn shown_session(id: &str) -> String {
    shown_name(&short_id(id))
}

fn list_windows(page: &mut Page, windows: &[WindowUsage], labels: &Labels) {
    let top = |shares: &[Share], shown: fn(&str) -> String| {
        or_dash(shares.first().map(|top| top.name.as_str()), shown)
    };
    let table = Table::new(windows)
        .column("Window", |row| text(limit_name(&row.window.window)))
        .accounts(labels, |row| &row.window.account)
        .column("Reset", |row| time(row.window.resets_at))
        .column("Peak", |row| cell::percent(row.peak_percent / 100.0))
        .optional(4, "", |row| Cell::Bar(Some(row.peak_percent / 100.0)))
        .column("Tracked", |row| cell::usd(row.value_usd))
        .optional(1, "Top project", |row| Cell::Name(top(&row.projects, shown_name)))
        .optional(2, "Model", |row| Cell::Name(top(&row.models, shown_model)))
        .optional(3, "Session", |row| Cell::Text(top(&row.sessions, shown_session)));
    page.table(table);
}

fn list_hits(page: &mut Page, hits: &[Hit], early: &[EarlyHit], labels: &Labels) {
    let describe = |hit: &Hit| {
        let mut text = labels.prefix(&hit.account);
        text += &format!("{}, {}", minute(hit.time), limit_name(&hit.kind));
        if hit.manual {
            text += ", marked by hand";
        }
        let is_this = |early: &&EarlyHit| {
            hit.kind == "five_hour" && early.account == hit.account && early.time == hit.time
        };
        if let Some(early) = early.iter().find(is_this) {
            text += &format!(
                ". Only {} was tracked, and earlier hits seldom came below {}: the rest was used \
                 where the ledger cannot see",
                usd(early.tracked_usd),
                usd(early.ceiling_usd),
            );
        }
        text + "."
    };
    let headings = std::iter::once("Hits").chain(std::iter::repeat(""));
    page.facts(&Vec::from_iter(headings.zip(hits.iter().map(describe))));
}
