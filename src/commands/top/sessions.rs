//! The list of sessions, each with its subagents beneath it.

use jiff::Timestamp;
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::Line;
use tokenledger_proto::wording::{about_usd, count, counted, short_count, short_duration, usd};
use tokenledger_query::active::{State, Thread};

use super::app::{App, Sort};
use super::columns::{Column, Fitted};
use crate::terminal::cell::{or_dash, shown_model, shown_name};
use crate::terminal::table::ALWAYS;

/// The heading and as many rows as fit in `room`, scrolled to show the selection.
pub fn lines(app: &mut App, width: usize, room: usize, now: Timestamp) -> Vec<Line<'static>> {
    app.room = room.saturating_sub(1);
    let last_start = app.listed.len().saturating_sub(app.room);
    let earliest = (app.selected + 1).saturating_sub(app.room);
    app.first_shown = app.first_shown.max(earliest).min(app.selected).min(last_start);

    let rows = Vec::from_iter(app.listed.iter().map(|place| &app.rows()[*place]));
    let fitted = Fitted::new(columns(app, &rows, now), width);
    let shown = (app.first_shown..rows.len()).take(app.room).map(|row| {
        let line = fitted.line(row, |_| Vec::new());
        if row != app.selected {
            return line;
        }
        // One even bar, whatever the cells' own styles.
        Line::from(line.to_string()).reversed()
    });
    [fitted.heading()].into_iter().chain(shown).collect()
}

/// As in `2 sessions, 3 subagents (1 done)`.
pub fn tally(app: &App) -> String {
    let subagents = || app.rows().iter().filter(|row| row.is_subagent);
    let listed = (app.rows().len() - subagents().count()) as u64;
    let done = subagents().filter(|row| row.state == State::Done).count() as u64;
    let open = subagents().count() as u64 - done;
    let mut text = match app.activity.as_ref().map_or(0, |it| it.pace.active_sessions) {
        all if all > listed => format!("The latest {listed} of {} sessions", count(all)),
        _ => counted(listed, "session"),
    };
    if open + done > 0 {
        text += &format!(", {}", counted(open, "subagent"));
    }
    if done > 0 {
        text += &format!(" and {} done", count(done));
    }
    text
}

/// As in `12s` and `3m`.
pub fn age(time: Timestamp, now: Timestamp) -> String {
    match now.duration_since(time) {
        age if age.as_secs() < 60 => format!("{}s", age.as_secs().max(0)),
        age => short_duration(age),
    }
}

fn columns(app: &App, rows: &[&Thread], now: Timestamp) -> Vec<Column> {
    let cells = |text: &dyn Fn(&Thread) -> String| {
        let style = |row: &Thread| match row.state {
            State::Working if row.is_subagent => app.colour(Color::Cyan),
            State::Working => Style::new(),
            State::Idle | State::Done => Style::new().dim(),
        };
        Vec::from_iter(rows.iter().map(|row| (text(row), style(row)))).into_iter()
    };
    let of_session = |text: fn(&Thread) -> &String| {
        cells(&|row| if row.is_subagent { String::new() } else { text(row).clone() })
    };
    let sorted =
        |heading: &str, sort| format!("{}{heading}", if app.sort == sort { "▼" } else { "" });
    let name = |row: &Thread| {
        let mark = match row.state {
            State::Working => '●',
            State::Idle => '○',
            State::Done => '✓',
        };
        match row.is_subagent {
            true => format!("  {mark} {}", row.name),
            false => format!("{mark} {}", shown_name(&row.project)),
        }
    };
    let pace = |row: &Thread| match row.usd_per_hour {
        Some(0.0) => String::new(),
        pace => or_dash(pace, |pace| format!("{}/h", about_usd(pace))),
    };
    let value =
        |row: &Thread| or_dash(row.value_usd, usd) + if row.unpriced_calls > 0 { "*" } else { "" };
    let context = |row: &Thread| or_dash(row.context_tokens, short_count);
    let mut columns = vec![
        Column::names(ALWAYS, "Session", 16, cells(&name)),
        Column::names(5, "Id", 8, of_session(|row| &row.name)),
    ];
    let has_several = |of: fn(&Thread) -> &String| rows.iter().any(|row| of(row) != of(rows[0]));
    let machine_rank = if has_several(|row| &row.machine) { 2 } else { 7 };
    let mut optional = |rank, heading, of: fn(&Thread) -> &String, is_telling: bool| {
        if is_telling && rows.iter().any(|row| !of(row).is_empty()) {
            columns.push(Column::names(rank, heading, 9, of_session(of)));
        }
    };
    optional(6, "Title", |row| &row.title, true);
    optional(9, "Branch", |row| &row.branch, true);
    optional(8, "Workspace", |row| &row.workspace, has_several(|row| &row.workspace));
    optional(8, "Account", |row| &row.account, has_several(|row| &row.account));
    optional(machine_rank, "Machine", |row| &row.machine, true);
    columns.extend([
        Column::names(4, "Model", 10, cells(&|row| shown_model(&row.model))),
        Column::figures(ALWAYS, &sorted("Context", Sort::Context), cells(&context)),
        Column::figures(1, &sorted("Pace", Sort::Pace), cells(&pace)),
        Column::figures(ALWAYS, &sorted("Value", Sort::Value), cells(&value)),
        Column::figures(10, "Requests", cells(&|row| count(row.requests))),
        // Always with room for its mark, so that the list keeps still as the seconds pass.
        Column::figures(
            3,
            &format!("{:>5}", sorted("Last", Sort::Latest)),
            cells(&|row| age(row.last_request.utc, now)),
        ),
    ]);
    columns
}
