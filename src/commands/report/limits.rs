//! `report limits`

use anyhow::Result;
use serde_json::{Value, json};

use super::forecast::{self, window_name};
use super::output::{Report, merged};
use super::rankings::{name_workspaces, spans_workspaces};
use super::source::{Fields, Rows, Source};
use crate::dates::Unit;
use crate::terminal::figures::{percent, usd};
use crate::terminal::page::Page;
use crate::terminal::table::{Column, Format, Table, minute};

const DEFAULT_DAYS: u32 = 7;
const LEADERS: usize = 3;
const SHORT_ID: usize = 8;
const METER_CELLS: usize = 30;

pub async fn run(source: &mut Source<'_>) -> Result<Report> {
    source.scope.require_whole_workspaces("a limit")?;
    let last_day = source.scope.until.unwrap_or(source.scope.today);
    source.scope.since.get_or_insert(Unit::Day.start(last_day, DEFAULT_DAYS - 1)?);
    let (source, scope) = (&*source, &source.scope);
    let (range, in_range) = (scope.range()?, scope.in_range()?);
    let wanted = scope.matching(&["workspace"]);
    let (status, windows, history, hits, early) = tokio::try_join!(
        source.rows(format!("SELECT * FROM limit_status WHERE {wanted} ORDER BY workspace, `window`")),
        source.rows(format!(
            "SELECT * FROM meter_windows_between({range}) WHERE {wanted} ORDER BY `window`, resets_at, workspace"
        )),
        source.rows(format!(
            "SELECT * FROM meter_history_between({range}) WHERE {wanted} ORDER BY time, workspace, `window`"
        )),
        source.rows(format!("SELECT * FROM limit_hits WHERE {in_range} AND {wanted} ORDER BY time")),
        source.rows(format!("SELECT * FROM early_hits_between({range}) WHERE {wanted} ORDER BY time")),
    )?;

    let mut page = source.page("Limits");
    if status.list.is_empty() {
        page.text("No limit is known, and no window is open. `tokenledger up` imports past hits.");
        page.text(forecast::GET_READINGS);
    }
    for limit in &status.list {
        let mut facts = forecast::facts(limit, spans_workspaces(&status));
        facts.extend(meter(limit, &history).map(|line| ("Meter", line)));
        let open = windows.list.iter().find(|window| is_same_window(window, limit));
        facts.extend(open.into_iter().flat_map(movers));
        // So that the paragraphs line up.
        facts[0].0 = if limit["window"] == "five_hour" { "Five-hour" } else { "Weekly   " };
        page.facts(&facts);
    }
    list_windows(&mut page, &windows);
    list_hits(&mut page, &hits, &early);
    if !status.list.is_empty() {
        page.note("Dollars are API-equivalent value. Only the official percentage is exact.");
    }
    let extra = json!({
        "windows": windows.list, "history": history.list, "hits": hits.list, "early_hits": early.list,
    });
    Ok(Report { name: "limits", page, rows: status, extra })
}

fn is_same_window(one: &Value, other: &Value) -> bool {
    let apart = forecast::time(one, "resets_at").zip(forecast::time(other, "resets_at"));
    ["workspace", "window"].iter().all(|key| one[key] == other[key])
        && apart.is_some_and(|(one, other)| one.duration_since(other).abs().as_secs() <= 120)
}

/// The open window from its start to its reset, a character for each stretch of it so far.
fn meter(limit: &Value, history: &Rows) -> Option<String> {
    const LEVELS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let (start, end) =
        (forecast::time(limit, "window_start")?, forecast::time(limit, "resets_at")?);
    let cell = |time: jiff::Timestamp| {
        let gone = time.duration_since(start).div_duration_f64(end.duration_since(start));
        ((gone * METER_CELLS as f64) as usize).min(METER_CELLS - 1)
    };
    let mut cells = ['·'; METER_CELLS];
    let mut readings = history.list.iter().filter(|row| is_same_window(row, limit)).peekable();
    readings.peek()?;
    let now = cell(jiff::Timestamp::now());
    for reading in readings {
        let level = (reading.number("used_percent") / 100.0 * 8.0) as usize;
        cells[cell(forecast::time(reading, "time")?).min(now)..=now].fill(LEVELS[level.min(7)]);
    }
    Some(format!("{} from its start to the reset", String::from_iter(cells)))
}

fn movers(window: &Value) -> Vec<(&'static str, String)> {
    let describe = |key: &str, shown: fn(&str) -> String| {
        let leaders = window[key].as_array().into_iter().flatten().take(LEADERS);
        let leader = |leader: &Value| {
            format!("{} {}", shown(leader.text("name")), percent(leader.number("share")))
        };
        leaders.map(leader).collect::<Vec<_>>().join(", ")
    };
    let mut facts = vec![
        ("Projects", describe("projects", |name| name_or_none(name).into())),
        ("Models", describe("models", |name| name.trim_start_matches("claude-").into())),
        ("Sessions", describe("sessions", short_id)),
    ];
    facts.retain(|(_, text)| !text.is_empty());
    facts
}

fn name_or_none(name: &str) -> &str {
    if name.is_empty() { "(none)" } else { name }
}

fn short_id(id: &str) -> String {
    name_or_none(id).chars().take(SHORT_ID).collect()
}

fn list_windows(page: &mut Page, windows: &Rows) {
    if windows.list.is_empty() {
        return;
    }
    let mut columns = vec![
        Column::new("Window", "name", Format::Text),
        Column::new("Reset", "resets_at", Format::Time),
        Column::new("Peak", "peak", Format::Percent),
        Column::new("", "peak", Format::Bar).optional(4),
        Column::new("Tracked", "value_usd", Format::Usd),
        Column::new("Top project", "project", Format::Name).optional(1),
        Column::new("Model", "model", Format::Model).optional(2),
        Column::new("Session", "session", Format::Text).optional(3),
    ];
    name_workspaces(&mut columns, windows);
    let labelled = |window: &Value| {
        let top = |key: &str| window[key][0]["name"].clone();
        let labels = json!({
            "name": window_name(window.text("window")),
            "peak": window.number("peak_percent") / 100.0,
            "project": top("projects"),
            "model": top("models"),
            "session": top("sessions").as_str().map(short_id),
        });
        merged(window.clone(), labels)
    };
    page.table(&Table::new(&columns, &Vec::from_iter(windows.list.iter().map(labelled))));
}

fn list_hits(page: &mut Page, hits: &Rows, early: &Rows) {
    let describe = |hit: &Value| {
        let mut text = format!("{}, {}", minute(&hit["time"]), window_name(hit.text("kind")));
        if spans_workspaces(hits) {
            text = format!("{}: {text}", hit.text("workspace"));
        }
        if hit["manual"] == true {
            text += ", marked by hand";
        }
        let is_this = |early: &&Value| {
            hit["kind"] == "five_hour"
                && ["workspace", "time"].iter().all(|key| early[key] == hit[key])
        };
        if let Some(early) = early.list.iter().find(is_this) {
            text += &format!(
                ". Only {} was tracked, and earlier hits seldom came below {}: the rest was used \
                 where the ledger cannot see",
                usd(early.number("tracked_usd")),
                usd(early.number("ceiling_usd")),
            );
        }
        text + "."
    };
    let labels = std::iter::once("Hits").chain(std::iter::repeat(""));
    page.facts(&Vec::from_iter(labels.zip(hits.list.iter().map(describe))));
}
