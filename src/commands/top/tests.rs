use jiff::{SignedDuration, Timestamp};
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::buffer::Buffer;
use ratatui::crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use ratatui::style::Color;
use tokenledger_query::Time;
use tokenledger_query::active::{Activity, NamedLimit, Pace, State, Thread};
use tokenledger_query::limits::LimitStatus;
use unicode_width::UnicodeWidthStr;

use super::app::App;
use super::draw::draw;
use super::feed::{News, Topic, Wish};

/// Noon on a Wednesday.
const NOW: Timestamp = Timestamp::constant(1_786_536_000, 0);

fn at(minutes: i64) -> Time {
    (NOW + SignedDuration::from_mins(minutes)).in_tz("UTC").unwrap().into()
}

fn limit(label: &str, window: &str, used: f64, runs_out: Option<i64>) -> NamedLimit {
    let status = LimitStatus {
        window: window.into(),
        basis: "official".into(),
        used_percent: Some(used),
        left_usd: Some(100.0 - used),
        percent_per_hour: Some(18.0),
        runs_out_at: runs_out.map(at),
        resets_at: Some(at(130)),
        ..LimitStatus::default()
    };
    NamedLimit { label: label.into(), status }
}

fn session(project: &str, pace: f64) -> Thread {
    Thread {
        workspace: "default".into(),
        session_id: format!("id-{project}"),
        name: "0a1b2c3d".into(),
        project: project.into(),
        machine: "laptop".into(),
        model: "claude-opus-5".into(),
        state: State::Working,
        last_request: at(-2),
        context_tokens: Some(142_300),
        value_usd: Some(100.0 - pace),
        usd_per_hour: Some(pace),
        ..Thread::default()
    }
}

fn subagent(project: &str, name: &str, state: State) -> Thread {
    let (agent_id, name) = (name.into(), name.into());
    Thread { is_subagent: true, agent_id, name, state, ..session(project, 2.0) }
}

fn tell(app: &mut App, limits: Vec<NamedLimit>, rows: Vec<Thread>) {
    let pace = Pace {
        today_usd: Some(84.2),
        last_hour_usd: Some(21.4),
        usd_per_hour: Some(31.0),
        usd_by_minute: (0..60).map(f64::from).collect(),
        ..Pace::default()
    };
    let activity = Box::new(Activity { minutes: 30, pace, limits, rows, now: at(0) });
    app.hear(News::Activity { activity, origin: String::new(), notices: Vec::new() });
    app.received = NOW;
}

fn busy(has_colour: bool) -> App {
    let mut app = App::new(has_colour);
    let limits = vec![
        limit("work", "five_hour", 76.0, Some(72)),
        limit("work", "seven_day", 31.0, None),
        limit("home", "five_hour", 100.0, None),
    ];
    let rows = vec![
        Thread { machine: "box".into(), state: State::Idle, ..session("日本語の店", 0.0) },
        session("shop", 24.0),
        subagent("shop", "Explore", State::Working),
        subagent("shop", "Plan", State::Done),
    ];
    tell(&mut app, limits, rows);
    app
}

fn buffer(app: &mut App, (width, height): (u16, u16), now: Timestamp) -> Buffer {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal.draw(|frame| draw(frame, app, now)).unwrap();
    terminal.backend().buffer().clone()
}

fn text(buffer: &Buffer) -> String {
    let mut text = String::new();
    for row in buffer.content.chunks(buffer.area.width.max(1).into()) {
        let mut line = String::new();
        // A wide character covers the next cell.
        while let Some(cell) = row.get(line.width()) {
            line += cell.symbol();
        }
        text.extend([line.trim_end(), "\n"]);
    }
    text
}

fn screen(app: &mut App) -> String {
    text(&buffer(app, (80, 24), NOW))
}

fn press(app: &mut App, keys: &[KeyCode]) {
    keys.iter().for_each(|key| app.handle(&Event::Key((*key).into())));
}

fn selected(app: &App) -> (&str, &str) {
    let row = &app.rows()[app.listed[app.selected]];
    (&row.project, &row.agent_id)
}

#[test]
fn everything_fits_80_by_24() {
    let shown = screen(&mut busy(true));
    let expected = "\
tokenledger top                                                   updated 0s ago
Today $84.20  Pace $31/h  Last hour $21.40 ▁▁▁▁▂▂▂▂▃▃▃▄▄▄▄▅▅▅▅▆▆▆▇▇▇▇████

Limit                                     Used   Left   Pace  Runs out    Resets
work five-hour  ████████████████░░░░░    ! 76%    $24  18%/h  in 1h12m  in 2h10m
work weekly     ███████░░░░░░░░░░░░░░      31%    $69  18%/h     lasts  in 2h10m
home five-hour  █████████████████████  !! 100%  $0.00  18%/h   used up  in 2h10m

Session       Id        Machine  Model   Context    ▼Pace    Value   Last
● shop        0a1b2c3d  laptop   opus-5     142K    $24/h   $76.00     2m
  ● Explore                      opus-5     142K  $2.00/h   $98.00     2m
○ 日本語の店  0a1b2c3d  box      opus-5     142K           $100.00     2m

2 sessions, 1 subagent and 1 done
q quit  Enter open  ↑↓ select  s sort  l limits  d show done  r refresh
";
    assert_eq!(shown.replace(&"\n".repeat(11), "\n\n"), expected, "\n{shown}");
}

#[test]
fn gauges_turn_yellow_and_red_and_say_so_without_colour() {
    for (used, runs_out, colour, shown) in [
        (74.9, Some(61), Color::Green, "  74%"),
        (75.0, None, Color::Yellow, " ! 75%"),
        (40.0, Some(60), Color::Yellow, " ! 40%"),
        (40.0, Some(15), Color::Red, "!! 40%"),
        (90.0, None, Color::Red, "!! 90%"),
    ] {
        for has_colour in [true, false] {
            let app = &mut App::new(has_colour);
            tell(app, vec![limit("", "five_hour", used, runs_out)], vec![session("shop", 1.0)]);
            let buffer = buffer(app, (80, 24), NOW);
            assert!(text(&buffer).contains(shown), "{}", text(&buffer));
            match has_colour {
                true => assert_eq!(buffer[(12, 4)].fg, colour),
                false => assert!(buffer.content.iter().all(|cell| cell.fg == Color::Reset)),
            }
        }
    }
}

#[test]
fn gauges_follow_the_status_lines_percentages() {
    for (settings, used, colour) in [
        ("yellow_percent = 50", 50.0, Color::Yellow),
        ("red_percent = 60", 60.0, Color::Red),
        ("yellow_percent = 0\nred_percent = 0", 95.0, Color::Green),
    ] {
        let app = &mut App::new(true);
        app.statusline = toml::from_str(settings).unwrap();
        tell(app, vec![limit("", "five_hour", used, None)], vec![session("shop", 1.0)]);
        assert_eq!(buffer(app, (80, 24), NOW)[(12, 4)].fg, colour, "{settings}");
    }
}

#[test]
fn countdowns_move_on_without_news() {
    let later = |minutes| text(&buffer(&mut busy(true), (120, 24), at(minutes).utc));
    assert!(later(60).contains("in 12m, 13:12") && later(60).contains("updated 1h00m ago"));
    assert!(later(73).contains(" now "));
    assert!(later(130).contains("not begun") && !later(130).contains("76%"));
}

#[test]
fn what_is_not_known_of_a_limit_is_not_claimed() {
    let (app, mut known) = (&mut App::new(true), limit("", "five_hour", 40.0, None));
    (known.status.basis, known.status.percent_per_hour) = ("learned".into(), None);
    tell(app, vec![known.clone()], Vec::new());
    assert!(screen(app).contains("~40%") && !screen(app).contains("lasts"));
    (known.status.used_percent, known.status.tracked_usd) = (None, Some(7.0));
    tell(app, vec![known], Vec::new());
    assert!(screen(app).contains("$7.00 used") && screen(app).contains("`tokenledger setup`"));
}

#[test]
fn the_selection_follows_its_thread() {
    let app = &mut busy(true);
    press(app, &[KeyCode::Down]);
    assert_eq!(selected(app), ("shop", "Explore"));
    let explore = |state| subagent("shop", "Explore", state);
    let rows = |state| vec![session("shop", 1.0), explore(state), session("new", 50.0)];
    tell(app, Vec::new(), rows(State::Working));
    assert_eq!((selected(app), app.selected), (("shop", "Explore"), 2));
    press(app, &[KeyCode::Char('s')]);
    assert_eq!((selected(app), app.selected), (("shop", "Explore"), 1));
    tell(app, Vec::new(), rows(State::Done));
    assert_eq!(selected(app), ("shop", ""));
    assert!(!screen(app).contains("Explore"));
    press(app, &[KeyCode::Char('d')]);
    assert!(screen(app).contains("✓ Explore"));
    tell(app, Vec::new(), Vec::new());
    press(app, &[KeyCode::End, KeyCode::Enter]);
    assert!(screen(app).contains("No session has made a request in the last 30 minutes"));
    assert!(screen(app).contains("No limit is known"));
}

#[test]
fn long_lists_scroll_and_the_most_urgent_limits_stay() {
    let app = &mut App::new(true);
    let limits = (1..=40).map(|n| limit(&format!("a{n}"), "five_hour", f64::from(n), None));
    let rows = (1..=50).map(|n| session(&format!("p{n}."), f64::from(100 - n)));
    tell(app, limits.collect(), rows.collect());
    let shown = screen(app);
    assert!(shown.contains("a40 ") && !shown.contains("a1 ") && shown.contains("35 more limits"));
    assert!(shown.contains("p1.") && shown.contains("1-10 of 50"), "{shown}");
    press(app, &[KeyCode::PageDown]);
    assert!(screen(app).contains("2-11 of 50"));
    press(app, &[KeyCode::End, KeyCode::Down]);
    assert!(screen(app).contains("p50.") && selected(app).0 == "p50.");
}

#[test]
fn enter_opens_the_session_which_scrolls_and_follows_the_width_and_new_requests() {
    let app = &mut busy(true);
    let topic = Topic::Session { workspace: "default".into(), id: "id-shop".into() };
    press(app, &[KeyCode::Down, KeyCode::Enter]);
    assert!(screen(app).contains("Loading…"));
    assert_eq!(app.take_wishes(), [Wish::Page(topic.clone(), 80)]);
    app.hear(News::Page(topic.clone(), Ok((1..=60).map(|n| format!("line {n}.\n")).collect())));
    app.hear(News::Page(Topic::Limits, Ok("late".into())));
    press(app, &[KeyCode::End]);
    assert!(screen(app).contains("line 60.") && screen(app).contains("39-60 of 60"));
    tell(app, Vec::new(), vec![session("shop", 1.0)]);
    screen(app);
    assert_eq!(app.take_wishes(), []);
    tell(app, Vec::new(), vec![Thread { requests: 1, ..session("shop", 1.0) }]);
    screen(app);
    buffer(app, (100, 24), NOW);
    assert_eq!(app.take_wishes(), [80, 100].map(|width| Wish::Page(topic.clone(), width)));
    press(app, &[KeyCode::Esc]);
    assert!(screen(app).contains("Enter open") && !app.has_quit);
    app.handle(&Event::Key(KeyEvent::new(KeyCode::Char('c'), KeyModifiers::CONTROL)));
    assert!(app.has_quit);
}

#[test]
fn a_failure_is_explained_and_the_last_answer_stays() {
    for (app, has_answer) in [(&mut App::new(true), false), (&mut busy(true), true)] {
        app.hear(News::Failure("cannot reach the receiver".into()));
        let shown = screen(app);
        assert!(shown.contains("Cannot refresh, and will retry: cannot reach the receiver"));
        assert_eq!([shown.contains("shop"), shown.contains("0s old")], [has_answer; 2]);
        tell(app, Vec::new(), Vec::new());
        assert!(!screen(app).contains("Cannot"));
    }
}

#[test]
fn any_size_and_any_name_can_be_drawn() {
    let odd = format!("\x1b[2J\u{202e}\n{}", "長い👩‍💻e\u{301}".repeat(40));
    let mut awkward = App::new(true);
    let rows = vec![
        Thread {
            title: odd.clone(),
            machine: odd.clone(),
            model: odd.clone(),
            ..session(&odd, 1e9)
        },
        subagent(&odd, &odd, State::Working),
    ];
    tell(&mut awkward, vec![limit(&odd, &odd, 250.0, Some(-5)); 9], rows);
    awkward.hear(News::Gap(odd.clone()));
    let mut reading = busy(true);
    press(&mut reading, &[KeyCode::Char('l')]);
    reading.hear(News::Page(Topic::Limits, Ok(odd.clone())));
    let mut failed = App::new(true);
    failed.hear(News::Failure("word ".repeat(500)));
    for app in &mut [App::new(true), busy(true), awkward, reading, failed] {
        for width in [0, 1, 29, 30, 45, 80, 400] {
            for height in [0, 1, 6, 7, 8, 9, 17, 18, 19, 20, 120] {
                let buffer = buffer(app, (width, height), NOW);
                let shown = String::from_iter(buffer.content.iter().map(|cell| cell.symbol()));
                assert!(!shown.contains(tokenledger_proto::wording::is_unsafe));
                assert!(width < 29 || height < 2 || shown.contains("quit"), "{width} by {height}");
            }
        }
    }
    let least = text(&buffer(&mut busy(true), (30, 7), NOW));
    assert!(["used up", "shop", "142K", "$76.00"].iter().all(|it| least.contains(it)), "{least}");
}
