//! A gauge for each limit.

use jiff::{SignedDuration, Timestamp};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use tokenledger_proto::wording::{
    about_usd, capitalised, counted, limit_name, short_duration, usd,
};
use tokenledger_query::Time;
use tokenledger_query::active::NamedLimit;
use tokenledger_query::limits::LimitStatus;

use super::app::App;
use super::columns::{Column, Fitted};
use crate::commands::statusline::Percent;
use crate::terminal::cell::or_dash;
use crate::terminal::table::ALWAYS;
use crate::terminal::text::clip;

const NO_LIMIT: &str = "No limit is known yet. `tokenledger setup` records the official meter.";
/// From this width, times of day stand beside the countdowns.
const WIDE: usize = 110;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    Fine,
    Near,
    Critical,
}

impl Level {
    /// Where the status line turns yellow and red.
    fn of(limit: &LimitStatus, app: &App, now: Timestamp) -> Self {
        let used = limit.used_percent.unwrap_or(0.0);
        let is_past = |percent: Percent, five_hour_minutes, weekly_hours| {
            let soon = match limit.window.starts_with("five_hour") {
                true => SignedDuration::from_mins(five_hour_minutes),
                false => SignedDuration::from_hours(weekly_hours),
            };
            percent.is_reached_by(used)
                || limit.runs_out_at.is_some_and(|end| end.utc <= now + soon)
        };
        let (red, yellow) = (app.statusline.red_percent, app.statusline.yellow_percent);
        match (is_past(red, 15, 6), is_past(yellow, 60, 24)) {
            (true, _) => Self::Critical,
            (false, true) => Self::Near,
            (false, false) => Self::Fine,
        }
    }

    fn style(self, app: &App) -> Style {
        match self {
            Self::Fine => app.colour(Color::Green),
            Self::Near => app.colour(Color::Yellow).bold(),
            Self::Critical => app.colour(Color::Red).bold(),
        }
    }
}

/// In at most `room` lines. If there are too many, those that are nearest to running out.
pub fn lines(app: &App, width: usize, room: usize, now: Timestamp) -> Vec<Line<'static>> {
    let all = app.activity.iter().flat_map(|activity| &activity.limits);
    let mut limits = Vec::from_iter(all.map(|limit| as_of(limit, now)).enumerate());
    if limits.is_empty() {
        return vec![Line::from(clip(NO_LIMIT, width)).dim()];
    }
    let all = limits.len();
    if all >= room {
        let urgency = |(_, limit): &(usize, NamedLimit)| {
            (Level::of(&limit.status, app, now), limit.status.used_percent.unwrap_or(0.0) as u32)
        };
        limits.sort_by_key(|limit| std::cmp::Reverse(urgency(limit)));
        limits.truncate(room.saturating_sub(2).max(1));
        limits.sort_by_key(|(place, _)| *place);
    }
    let limits = Vec::from_iter(limits.into_iter().map(|(_, limit)| limit));
    let fitted = Fitted::new(columns(app, &limits, width >= WIDE, now), width);
    let mut lines = vec![fitted.heading()];
    for (row, NamedLimit { status, .. }) in limits.iter().enumerate() {
        let style = Level::of(status, app, now).style(app);
        lines.push(fitted.line(row, |width| gauge(status, width, style)));
    }
    if all > limits.len() {
        let more = counted((all - limits.len()) as u64, "more limit");
        lines.push(Line::from(format!("{more}: l lists all")).dim());
    } else if limits
        .iter()
        .all(|it| it.status.used_percent.is_none() && it.status.tracked_usd.is_some())
    {
        lines.push(Line::from(clip(NO_LIMIT, width)).dim());
    }
    if room < 2 {
        lines.remove(0);
    }
    lines.truncate(room);
    lines
}

/// A window that has ended since the answer came says nothing any more.
fn as_of(limit: &NamedLimit, now: Timestamp) -> NamedLimit {
    let mut limit = limit.clone();
    if limit.status.resets_at.is_some_and(|reset| reset.utc <= now) {
        let window = std::mem::take(&mut limit.status.window);
        limit.status = LimitStatus { window, ..LimitStatus::default() };
    }
    limit
}

fn columns(app: &App, limits: &[NamedLimit], is_wide: bool, now: Timestamp) -> Vec<Column> {
    let each = || limits.iter().map(|limit| &limit.status);
    let plain = |text: String| (text, Style::new());
    let when = |time: Time| {
        let left = time.utc.duration_since(now);
        let clock = time.format(if left.as_hours() < 20 { "%R" } else { "%a %R" });
        match is_wide {
            true => format!("in {}, {clock}", short_duration(left)),
            false => format!("in {}", short_duration(left)),
        }
    };
    let name = |limit: &NamedLimit| {
        let window = limit_name(&limit.status.window);
        plain(match limit.label.as_str() {
            "" => capitalised(&window),
            label => format!("{} {window}", clip(label, if is_wide { 30 } else { 14 })),
        })
    };
    let used = |limit: &LimitStatus| {
        let level = Level::of(limit, app, now);
        let mark = ["", "! ", "!! "][level as usize];
        let about = if limit.basis == "official" { "" } else { "~" };
        let text =
            or_dash(limit.used_percent, |used: f64| format!("{mark}{about}{}%", used.floor()));
        (text, if limit.used_percent.is_some() { level.style(app) } else { Style::new() })
    };
    let pace = |limit: &LimitStatus| {
        plain(match limit.percent_per_hour.filter(|pace| *pace >= 0.05) {
            Some(pace) if pace < 9.95 => format!("{pace:.1}%/h"),
            Some(pace) => format!("{pace:.0}%/h"),
            None => "-".into(),
        })
    };
    let runs_out = |limit: &LimitStatus| {
        let style = Level::of(limit, app, now).style(app);
        match (limit.resets_at.and(limit.used_percent), limit.runs_out_at) {
            (None, _) => plain("-".into()),
            (Some(100.0..), _) => ("used up".into(), style),
            (_, Some(end)) if end.utc <= now => ("now".into(), style),
            (_, Some(end)) => (when(end), style),
            (_, None) => plain(or_dash(limit.percent_per_hour, |_: f64| "lasts".into())),
        }
    };
    let resets = |limit: &LimitStatus| plain(limit.resets_at.map_or("not begun".into(), when));
    vec![
        Column::names(ALWAYS, "Limit", 24, limits.iter().map(name)),
        Column::blank(2, 8..=50, limits.len()),
        Column::figures(ALWAYS, "Used", each().map(used)),
        Column::figures(4, "Left", each().map(|it| plain(or_dash(it.left_usd, about_usd)))),
        Column::figures(3, "Pace", each().map(pace)),
        Column::figures(ALWAYS, "Runs out", each().map(runs_out)),
        Column::figures(1, "Resets", each().map(resets)),
    ]
}

/// It is empty only at nothing, and full only at the limit.
fn gauge(limit: &LimitStatus, width: usize, style: Style) -> Vec<Span<'static>> {
    if let (None, Some(tracked)) = (limit.used_percent, limit.tracked_usd) {
        return vec![format!("{:width$}", clip(&format!("{} used", usd(tracked)), width)).into()];
    }
    let filled = match limit.used_percent.unwrap_or(0.0) {
        ..=0.0 => 0,
        100.0.. => width,
        used => ((used / 100.0 * width as f64).round() as usize).max(1).min(width - 1),
    };
    vec![Span::styled("█".repeat(filled), style), "░".repeat(width - filled).dim()]
}
