//! Lays out the screen: a heading, the limits and sessions or else a report, trouble, and the keys.

use jiff::Timestamp;
use ratatui::Frame;
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;
use tokenledger_proto::wording::{self, about_usd, counted, printable, usd};
use tokenledger_query::active::Pace;
use unicode_width::UnicodeWidthStr;

use super::app::App;
use super::{limits, sessions};
use crate::terminal::cell::or_dash;
use crate::terminal::chart::sparkline;
use crate::terminal::text::{clip, wrap};

const SMALLEST: (usize, usize) = (30, 7);
/// Below this height there are no blank lines.
const AIRY: usize = 16;

pub fn draw(frame: &mut Frame, app: &mut App, now: Timestamp) {
    let area = frame.area();
    let (width, height) = (usize::from(area.width), usize::from(area.height));
    if width < SMALLEST.0 || height < SMALLEST.1 {
        let advice = format!("Too small: top needs {} by {}. q quits.", SMALLEST.0, SMALLEST.1);
        let lines = Vec::from_iter(sentences(&advice, width, Style::new()));
        return frame.render_widget(Paragraph::new(lines), area);
    }
    app.fit_page(area.width);
    let mut trouble = trouble(app, width);
    trouble.truncate(if app.activity.is_some() { height / 7 } else { height - 3 });
    let room = height - 2 - trouble.len();
    let (mut body, place) = match (&app.page, &app.activity) {
        (Some(_), _) => page(app, width, room),
        (None, Some(_)) => overview(app, width, room, now),
        (None, None) if trouble.is_empty() => (vec!["".into(), "Loading…".into()], String::new()),
        (None, None) => ([vec!["".into()], std::mem::take(&mut trouble)].concat(), String::new()),
    };
    body.resize(height - 2 - trouble.len(), Line::default());
    let lines = [vec![heading(app, width, now)], body, trouble, vec![keys(app, width, place)]];
    frame.render_widget(Paragraph::new(lines.concat()), area);
}

fn sentences(
    text: &str,
    width: usize,
    style: Style,
) -> impl Iterator<Item = Line<'static>> + use<> {
    let lines = wrap(&wording::line(text, 1000), width).into_iter();
    lines.map(move |line| Line::styled(clip(&line, width), style))
}

/// `left`, and `right` at the edge if there is room for both.
fn spread(mut left: Vec<Span<'static>>, right: Span<'static>, width: usize) -> Line<'static> {
    let taken = left.iter().map(Span::width).sum::<usize>() + right.width();
    if taken < width {
        left.extend([" ".repeat(width - taken).into(), right]);
    }
    left.into()
}

fn heading(app: &App, width: usize, now: Timestamp) -> Line<'static> {
    const NAME: &str = "tokenledger top";
    let age = sessions::age(app.received, now);
    let state = match (&app.activity, &app.failure) {
        (None, _) => Span::default(),
        (Some(_), None) => format!("updated {age} ago").dim(),
        (Some(_), Some(_)) => Span::styled(format!("{age} old"), app.colour(Color::Red).bold()),
    };
    let mut left = vec![NAME.bold()];
    let room = width.saturating_sub(NAME.len() + state.width() + 4);
    if !app.origin.is_empty() && room > 8 {
        left.push(format!("  {}", clip(&printable(&app.origin), room)).dim());
    }
    spread(left, state, width)
}

fn trouble(app: &App, width: usize) -> Vec<Line<'static>> {
    let failure =
        app.failure.iter().map(|cause| format!("Cannot refresh, and will retry: {cause}"));
    let failure = failure.map(|text| (text, Color::Red));
    let others = [&app.gap].into_iter().chain(&app.notices).filter(|text| !text.is_empty());
    let all = failure.chain(others.map(|text| (text.clone(), Color::Yellow)));
    all.flat_map(|(text, colour)| sentences(&text, width, app.colour(colour))).collect()
}

/// The lines, and which of the rows they show if not all.
fn overview(
    app: &mut App,
    width: usize,
    room: usize,
    now: Timestamp,
) -> (Vec<Line<'static>>, String) {
    let Some(activity) = &app.activity else { return Default::default() };
    let blank = vec![Line::default(); usize::from(room >= AIRY)];
    let mut lines = vec![pace(app, &activity.pace, width)];
    // The limits have what the sessions leave, and two fifths in any case.
    let free = room - 1 - 3 * blank.len();
    let for_limits = free.saturating_sub(app.listed.len().max(1) + 1).max(free * 2 / 5).max(1);
    lines.extend(
        [blank.clone(), limits::lines(app, width, for_limits, now), blank.clone()].concat(),
    );
    if app.listed.is_empty() {
        let span = counted(activity.minutes.into(), "minute");
        let text =
            format!("No session has made a request in the last {span}. New ones appear here.");
        lines.extend(sentences(&text, width, Style::new()));
        return (lines, String::new());
    }
    lines.extend(sessions::lines(app, width, room - lines.len() - blank.len(), now));
    let place = place(app.first_shown, app.room, app.listed.len());
    if blank.is_empty() {
        return (lines, place);
    }
    lines.resize(room - 1, Line::default());
    let mut left = vec![sessions::tally(app).dim()];
    if app.rows().iter().any(|row| row.unpriced_calls > 0) {
        left.push(". * has calls with no price".dim());
    }
    lines.push(spread(left, place.dim(), width));
    (lines, String::new())
}

fn place(first: usize, room: usize, all: usize) -> String {
    if all <= room { String::new() } else { format!("{}-{} of {all}", first + 1, first + room) }
}

fn pace(app: &App, pace: &Pace, width: usize) -> Line<'static> {
    let mark = if pace.today_unpriced_calls > 0 { "*" } else { "" };
    let figures = [
        ("Today ", or_dash(pace.today_usd, usd) + mark),
        ("  Pace ", or_dash(pace.usd_per_hour, |pace| format!("{}/h", about_usd(pace)))),
        ("  Last hour ", or_dash(pace.last_hour_usd, usd)),
    ];
    let mut line = Line::default();
    for (label, figure) in figures {
        if line.width() + label.width() + figure.width() <= width {
            line.extend([label.into(), figure.bold()]);
        }
    }
    let room = width.saturating_sub(line.width() + 1);
    if let Some(minutes) = [1, 2, 3, 4, 6].into_iter().find(|minutes| 60 / minutes <= room) {
        let sums = pace.usd_by_minute.chunks(minutes).map(|chunk| chunk.iter().sum());
        let chart = format!(" {}", sparkline(&Vec::from_iter(sums)));
        line.push_span(Span::styled(chart, app.colour(Color::Cyan)));
    }
    line
}

fn page(app: &mut App, width: usize, room: usize) -> (Vec<Line<'static>>, String) {
    app.room = room;
    let red = app.colour(Color::Red);
    let Some(page) = &mut app.page else { return Default::default() };
    let mut lines = match &page.text {
        None => vec!["Loading…".into()],
        Some(Err(cause)) => sentences(&format!("Cannot open it: {cause}"), width, red).collect(),
        Some(Ok(text)) => Vec::from_iter(text.lines().map(|line| Line::from(printable(line)))),
    };
    if let Some(title) = lines.first_mut() {
        title.style = title.style.bold();
    }
    page.first_shown = page.first_shown.min(lines.len().saturating_sub(room));
    let place = place(page.first_shown, room, lines.len());
    (lines.into_iter().skip(page.first_shown).take(room).collect(), place)
}

/// As many as fit, the most needed first.
fn keys(app: &App, width: usize, place: String) -> Line<'static> {
    let done = if app.shows_done { "hide done" } else { "show done" };
    let keys: &[_] = match app.page {
        Some(_) => &[("Esc", "back"), ("q", "quit"), ("↑↓", "scroll"), ("r", "refresh")],
        None => &[
            ("q", "quit"),
            ("Enter", "open"),
            ("↑↓", "select"),
            ("s", "sort"),
            ("l", "limits"),
            ("d", done),
            ("r", "refresh"),
        ],
    };
    let (mut spans, mut left) = (Vec::new(), width.saturating_sub(place.width()));
    for (key, meaning) in keys {
        let Some(rest) = left.checked_sub(key.width() + meaning.width() + 4) else { break };
        spans.extend([key.bold(), format!(" {meaning}  ").dim()]);
        left = rest + 1;
    }
    spread(spans, place.dim(), width)
}
