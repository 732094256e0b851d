//! The timeline as text: a lane for each kind of time, and one for each subagent.

use anyhow::Result;
use clap::builder::styling::{AnsiColor, Style};
use jiff::Timestamp;
use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use crate::commands::report::source::Fields;
use crate::terminal::figures::sparkline;
use crate::terminal::screen::Screen;
use crate::terminal::text::{clip, printable};

const LANES: [(&str, &str, AnsiColor); 4] = [
    ("Model", "model_ms", AnsiColor::Blue),
    ("Tools", "tool_ms", AnsiColor::Green),
    ("Waiting", "waiting_ms", AnsiColor::Yellow),
    ("Other", "other_ms", AnsiColor::BrightBlack),
];
const LABEL_WIDTHS: (usize, usize) = (9, 18);
const GAP: usize = 2;

pub fn lines(
    time: &Value,
    slices: &[Value],
    hops: &[Value],
    screen: Screen,
) -> Result<Vec<String>> {
    let wall = time.number("wall_ms");
    if wall == 0.0 {
        return Ok(Vec::new());
    }
    let widest = hops.iter().map(|hop| hop.text("label").width()).max().unwrap_or(0);
    let margin = widest.clamp(LABEL_WIDTHS.0, LABEL_WIDTHS.1);
    // Each column is a whole number of slices.
    let fits = |step: &usize| {
        slices.len().is_multiple_of(*step) && slices.len() / step <= screen.width - margin - GAP
    };
    let step = (1..=slices.len()).find(fits).unwrap_or(1);
    let columns = slices.len() / step;
    let lane = |label: &str, style: Style, marks: &str| {
        let label = shortened(&printable(label), margin);
        let padding = " ".repeat(margin + GAP - label.width());
        format!("{label}{padding}{}", screen.paint(style, marks))
    };

    let mut lines = vec![lane("", Style::new().dimmed(), &axis(slices, step, wall))];
    for (label, key, colour) in LANES.into_iter().filter(|(_, key, _)| !time[key].is_null()) {
        let share = |slices: &[Value]| {
            let total = |key| slices.iter().map(|slice| slice.number(key)).sum::<f64>();
            total(key) / total("wall_ms").max(1.0)
        };
        // The whole at its end fixes the scale.
        let mut marks = sparkline(&Vec::from_iter(slices.chunks(step).map(share).chain([1.0])));
        marks.pop();
        lines.push(lane(label, colour.on_default(), &marks));
    }
    let start: Timestamp = time.text("started_at").parse()?;
    for hop in hops {
        let column = |key| -> Result<usize> {
            let ms = hop.text(key).parse::<Timestamp>()?.duration_since(start).as_millis();
            Ok(((ms as f64 / wall * columns as f64) as usize).min(columns - 1))
        };
        let (first, last) = (column("started_at")?, column("ended_at")?);
        let end = if hop["finished"] == false { "?" } else { "━" };
        let marks = " ".repeat(first) + &"━".repeat(last.saturating_sub(first)) + end;
        lines.push(lane(hop.text("label"), AnsiColor::Magenta.on_default(), &marks));
    }
    Ok(lines)
}

/// Keeps the number that tells repeats apart.
fn shortened(label: &str, width: usize) -> String {
    match label.rfind(" #").map(|at| label.split_at(at)) {
        Some((name, number)) if number.width() < width / 2 => {
            clip(name, width - number.width()) + number
        }
        _ => clip(label, width),
    }
}

/// Times, each after a mark at the column that it starts.
fn axis(slices: &[Value], step: usize, wall_ms: f64) -> String {
    let part = match wall_ms as u64 / 60_000 {
        0..30 => 11..19,
        30..1440 => 11..16,
        _ => 5..16,
    };
    let spacing = part.len() + 7;
    let columns = slices.len() / step;
    let tick = |column: usize| {
        let time = slices[column * step].text("started_at").get(part.clone()).unwrap_or_default();
        format!("{:spacing$}", format!("▏{}", time.replace('T', " ")))
    };
    let ticks = (0..columns.saturating_sub(part.len())).step_by(spacing).map(tick);
    String::from_iter(ticks).trim_end().to_owned()
}
