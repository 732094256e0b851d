//! The timeline as text: a lane for each kind of time, and one for each subagent.

use clap::builder::styling::{AnsiColor, Style};
use tokenledger_proto::wording::printable;
use tokenledger_query::Time;
use tokenledger_query::timeline::{Hop, Slice};
use unicode_width::UnicodeWidthStr;

use crate::terminal::chart::sparkline;
use crate::terminal::screen::Screen;
use crate::terminal::text::clip;

type Part = fn(&Slice) -> Option<f64>;

const LANES: [(&str, Part, AnsiColor); 4] = [
    ("Model", |slice| slice.model_ms, AnsiColor::Blue),
    ("Tools", |slice| slice.tool_ms, AnsiColor::Green),
    ("Waiting", |slice| slice.waiting_ms, AnsiColor::Yellow),
    ("Other", |slice| slice.other_ms, AnsiColor::BrightBlack),
];
const LABEL_WIDTHS: (usize, usize) = (9, 18);
const GAP: usize = 2;

pub fn lines(whole: &Slice, slices: &[Slice], hops: &[&Hop], screen: Screen) -> Vec<String> {
    let wall = whole.wall_ms;
    if wall == 0.0 {
        return Vec::new();
    }
    let widest = hops.iter().map(|hop| hop_label(hop).width()).max().unwrap_or(0);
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
    for (label, part, colour) in LANES.into_iter().filter(|(_, part, _)| part(whole).is_some()) {
        let share = |slices: &[Slice]| {
            let wall: f64 = slices.iter().map(|slice| slice.wall_ms).sum();
            slices.iter().filter_map(part).sum::<f64>() / wall.max(1.0)
        };
        // The whole at its end fixes the scale.
        let mut marks = sparkline(&Vec::from_iter(slices.chunks(step).map(share).chain([1.0])));
        marks.pop();
        lines.push(lane(label, colour.on_default(), &marks));
    }
    let column = |time: Time| {
        let ms = time.utc.duration_since(whole.started_at.utc).as_millis();
        ((ms as f64 / wall * columns as f64) as usize).min(columns - 1)
    };
    for hop in hops {
        let (first, last) = (column(hop.started_at), column(hop.ended_at));
        let end = if hop.finished == Some(false) { "?" } else { "━" };
        let marks = " ".repeat(first) + &"━".repeat(last.saturating_sub(first)) + end;
        lines.push(lane(&hop_label(hop), AnsiColor::Magenta.on_default(), &marks));
    }
    lines
}

pub fn hop_label(hop: &Hop) -> String {
    "  ".repeat(hop.depth - 1) + &hop.hop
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
fn axis(slices: &[Slice], step: usize, wall_ms: f64) -> String {
    let (format, width) = match wall_ms as u64 / 60_000 {
        0..30 => ("▏%T", 8),
        30..1440 => ("▏%R", 5),
        _ => ("▏%m-%d %R", 11),
    };
    let spacing = width + 7;
    let tick =
        |column: usize| format!("{:spacing$}", slices[column * step].started_at.format(format));
    let ticks = (0..(slices.len() / step).saturating_sub(width)).step_by(spacing).map(tick);
    String::from_iter(ticks).trim_end().to_owned()
}
