//! What is on the screen, and what keys and news do to it.

use jiff::Timestamp;
use ratatui::crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use ratatui::style::{Color, Style};
use tokenledger_query::active::{Activity, State, Thread};

use super::feed::{News, Topic, Wish};
use crate::commands::StatusLineSettings;

#[derive(Default)]
pub struct App {
    has_colour: bool,
    /// Its percentages say where a gauge turns yellow and red.
    pub statusline: StatusLineSettings,
    pub activity: Option<Box<Activity>>,
    /// When it came, by this machine's clock.
    pub received: Timestamp,
    pub origin: String,
    pub notices: Vec<String>,
    pub failure: Option<String>,
    pub gap: String,
    pub sort: Sort,
    pub shows_done: bool,
    /// The rows that are listed, as places among the activity's.
    pub listed: Vec<usize>,
    /// A place in `listed`.
    pub selected: usize,
    pub first_shown: usize,
    /// How many lines the list or the page had room for.
    pub room: usize,
    pub page: Option<Page>,
    pub has_quit: bool,
    wishes: Vec<Wish>,
}

/// A report, open over the list.
pub struct Page {
    pub topic: Topic,
    pub text: Option<Result<String, String>>,
    pub first_shown: usize,
    /// What it was last asked for at. `None` asks again.
    pub width: Option<u16>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Sort {
    #[default]
    Pace,
    Value,
    Context,
    Latest,
}

impl Sort {
    fn next(self) -> Self {
        match self {
            Self::Pace => Self::Value,
            Self::Value => Self::Context,
            Self::Context => Self::Latest,
            Self::Latest => Self::Pace,
        }
    }

    fn key(self, session: &Thread) -> f64 {
        match self {
            Self::Pace => session.usd_per_hour.unwrap_or(0.0),
            Self::Value => session.value_usd.unwrap_or(0.0),
            Self::Context => session.context_tokens.unwrap_or(0) as f64,
            Self::Latest => session.last_request.utc.as_millisecond() as f64,
        }
    }
}

impl App {
    pub fn new(has_colour: bool) -> Self {
        Self { has_colour, ..Self::default() }
    }

    pub fn colour(&self, colour: Color) -> Style {
        if self.has_colour { Style::new().fg(colour) } else { Style::new() }
    }

    pub fn rows(&self) -> &[Thread] {
        self.activity.as_ref().map_or(&[], |activity| &activity.rows)
    }

    fn selection(&self) -> Option<&Thread> {
        self.rows().get(*self.listed.get(self.selected)?)
    }

    pub fn take_wishes(&mut self) -> Vec<Wish> {
        std::mem::take(&mut self.wishes)
    }

    /// Asks for the open page, unless it has been at this width.
    pub fn fit_page(&mut self, width: u16) {
        if let Some(page) = &mut self.page
            && page.width.replace(width) != Some(width)
        {
            self.wishes.push(Wish::Page(page.topic.clone(), width));
        }
    }

    pub fn hear(&mut self, news: News) {
        match news {
            News::Activity { activity, origin, notices } => {
                let before = self.requests_behind_page();
                self.keeping_selection(|app| app.activity = Some(activity));
                (self.received, self.failure) = (Timestamp::now(), None);
                (self.origin, self.notices) = (origin, notices);
                let is_outdated = self.requests_behind_page() != before;
                let is_wanted = |page: &&mut Page| is_outdated || matches!(page.text, Some(Err(_)));
                if let Some(page) = self.page.as_mut().filter(is_wanted) {
                    page.width = None;
                }
            }
            News::Failure(cause) => self.failure = Some(cause),
            News::Gap(cause) => self.gap = cause,
            News::Page(topic, text) => {
                if let Some(page) = self.page.as_mut().filter(|page| page.topic == topic) {
                    page.text = Some(text);
                }
            }
        }
    }

    fn requests_behind_page(&self) -> Option<u64> {
        match &self.page.as_ref()?.topic {
            Topic::Session { id, .. } => {
                self.rows().iter().find(|row| row.session_id == *id).map(|row| row.requests)
            }
            Topic::Limits => Some(self.activity.as_ref()?.pace.today_requests),
        }
    }

    /// The selection stays on its thread, or else on that one's session, or else in its place.
    fn keeping_selection(&mut self, change: impl FnOnce(&mut Self)) {
        let before = self.selection().cloned();
        change(self);
        self.list();
        let nearness = |place: &usize| {
            let (row, before) = (&self.rows()[self.listed[*place]], before.as_ref()?);
            let is_same = (&row.agent_id, &row.name) == (&before.agent_id, &before.name);
            ((&row.workspace, &row.session_id) == (&before.workspace, &before.session_id))
                .then_some((is_same, !row.is_subagent))
        };
        let places = (0..self.listed.len()).filter(|place| nearness(place).is_some());
        let in_place = self.selected.min(self.listed.len().saturating_sub(1));
        self.selected = places.max_by_key(nearness).unwrap_or(in_place);
    }

    fn list(&mut self) {
        let rows = self.rows();
        let is_listed = |place: &usize| self.shows_done || rows[*place].state != State::Done;
        let places = Vec::from_iter((0..rows.len()).filter(is_listed));
        let mut sessions = Vec::from_iter(places.chunk_by(|_, next| rows[*next].is_subagent));
        let key = |places: &[usize]| self.sort.key(&rows[places[0]]);
        sessions.sort_by(|one, other| key(other).total_cmp(&key(one)));
        self.listed = sessions.concat();
    }

    pub fn handle(&mut self, event: &Event) {
        match event {
            Event::Key(key) if key.kind != KeyEventKind::Release => self.press(key),
            Event::FocusGained => self.wishes.push(Wish::Look),
            _ => {}
        }
    }

    fn press(&mut self, key: &KeyEvent) {
        let screenful = self.room.max(1) as isize;
        let code = match key.code {
            KeyCode::Char(letter) if letter != 'G' => KeyCode::Char(letter.to_ascii_lowercase()),
            code => code,
        };
        match code {
            KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => {
                self.has_quit = true;
            }
            _ if key.modifiers.contains(KeyModifiers::CONTROL) => {}
            KeyCode::Char('q') => self.has_quit = true,
            KeyCode::Esc | KeyCode::Left | KeyCode::Backspace => self.page = None,
            KeyCode::Up | KeyCode::Char('k') => self.step(-1),
            KeyCode::Down | KeyCode::Char('j') => self.step(1),
            KeyCode::PageUp | KeyCode::Char('b') => self.step(-screenful),
            KeyCode::PageDown | KeyCode::Char(' ') => self.step(screenful),
            KeyCode::Home | KeyCode::Char('g') => self.step(isize::MIN),
            KeyCode::End | KeyCode::Char('G') => self.step(isize::MAX),
            KeyCode::Char('r') => {
                self.wishes.push(Wish::Refresh);
                self.page.iter_mut().for_each(|page| page.width = None);
            }
            _ if self.page.is_some() => {}
            KeyCode::Enter | KeyCode::Right => {
                if let Some(Thread { workspace, session_id: id, .. }) = self.selection().cloned() {
                    self.open(Topic::Session { workspace, id });
                }
            }
            KeyCode::Char('l') => self.open(Topic::Limits),
            KeyCode::Char('s') => self.keeping_selection(|app| app.sort = app.sort.next()),
            KeyCode::Char('d') => self.keeping_selection(|app| app.shows_done = !app.shows_done),
            _ => {}
        }
    }

    fn open(&mut self, topic: Topic) {
        self.page = Some(Page { topic, text: None, first_shown: 0, width: None });
    }

    /// Drawing keeps a page from going past its end.
    fn step(&mut self, lines: isize) {
        match &mut self.page {
            Some(page) => page.first_shown = page.first_shown.saturating_add_signed(lines),
            None => {
                let last = self.listed.len().saturating_sub(1);
                self.selected = self.selected.saturating_add_signed(lines).min(last);
            }
        }
    }
}
