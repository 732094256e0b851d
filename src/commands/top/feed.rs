//! Keeps the screen supplied from whichever receiver has the ledger at the moment.

use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context as _, Result};
use tokenledger_exporter::{Control, Outbox, Status, Trust};
use tokenledger_query::active::Activity;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::timeout;

use super::helper::{Helper, Job};
use super::pacing::{Outcome, Pacing, Reason};
use super::{Args, TICK};
use crate::catch_up;
use crate::commands::report::{self, Printed};
use crate::config::Context;
use crate::ledger::elsewhere::Elsewhere;
use crate::ledger::source::Source;
use crate::ledger::store_lock;
use crate::ledger::{Ledger, open};
use crate::terminal::screen::Screen;

/// What stops is often about to start again, so no helper takes its place sooner.
const GRACE: Duration = Duration::from_secs(3);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(20);
const TIMEOUT: Duration = Duration::from_secs(90);

/// A report that is read as text.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Topic {
    Session { workspace: String, id: String },
    Limits,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Wish {
    Refresh,
    Look,
    Page(Topic, u16),
}

pub enum News {
    /// With the receiver's address if it is elsewhere, and the report's notices.
    Activity {
        activity: Box<Activity>,
        origin: String,
        notices: Vec<String>,
    },
    Failure(String),
    /// Why this machine's latest usage may be missing. Empty once it is not.
    Gap(String),
    Page(Topic, Result<String, String>),
}

pub struct Feed {
    context: Context,
    active: Vec<String>,
    limits: Vec<String>,
    tell: Box<dyn Fn(News) + Send>,
    pacing: Pacing,
    /// Whether the ledger can be read, or this machine's usage stored, only by a receiver here.
    needs_receiver: bool,
    /// Whether this machine's usage is meant for the ledger that is shown.
    may_send: bool,
    helper: Option<Helper>,
    next_helper: Instant,
    helper_failure: Option<String>,
    gap: String,
    /// What the last answer had seen, to tell whether the next has more.
    seen: String,
}

impl Feed {
    pub fn new(context: Context, args: &Args, tell: impl Fn(News) + Send + 'static) -> Self {
        let [of_accounts, narrower] = args.filters();
        let minutes = Vec::from_iter(args.minutes.map(|minutes| format!("--minutes={minutes}")));
        let report = vec!["active".into(), "--json".into()];
        Self {
            context,
            active: [report, minutes, of_accounts.clone(), narrower].concat(),
            limits: [vec!["limits".into()], of_accounts].concat(),
            tell: Box::new(tell),
            pacing: Pacing::new(args.interval.map(|seconds| Duration::from_secs(seconds.into()))),
            needs_receiver: false,
            may_send: false,
            helper: None,
            next_helper: Instant::now(),
            helper_failure: None,
            gap: String::new(),
            seen: String::new(),
        }
    }

    /// Until the other end of `wished` is dropped, even in the middle of a question.
    pub async fn run(mut self, mut wished: UnboundedReceiver<Wish>) {
        let (pass_on, wishes) = unbounded_channel();
        let listen = async {
            while let Some(wish) = wished.recv().await {
                let _ = pass_on.send(wish);
            }
        };
        tokio::select! { () = listen => {}, () = self.keep_asking(wishes) => {} }
    }

    async fn keep_asking(&mut self, mut wishes: UnboundedReceiver<Wish>) {
        // The system's clock, unlike `Instant`, runs on while a laptop sleeps.
        let (mut reason, mut answered) = (Reason::Asked, SystemTime::now());
        let (mut sent, mut surroundings) = (self.last_sent(), None);
        loop {
            let since = answered.elapsed().unwrap_or(Duration::MAX);
            if since >= self.pacing.wait(reason) {
                let started = Instant::now();
                let outcome = match self.refresh().await {
                    // It had to be resolved, even if none of it is shown.
                    Outcome::Same if reason == Reason::Sent => Outcome::Changed,
                    outcome => outcome,
                };
                self.pacing.note(outcome, since, started.elapsed());
                (reason, answered) = (Reason::Time, SystemTime::now());
            }
            let now = Some(self.look_after_helper().await);
            if std::mem::replace(&mut surroundings, now).is_some_and(|before| Some(before) != now) {
                reason = Reason::Asked;
                continue;
            }
            let (first, mut page) = (timeout(TICK, wishes.recv()).await.ok().flatten(), None);
            for wish in first.into_iter().chain(std::iter::from_fn(|| wishes.try_recv().ok())) {
                match wish {
                    Wish::Refresh => reason = Reason::Asked,
                    Wish::Look => reason = reason.max(Reason::Looked),
                    Wish::Page(topic, width) => page = Some((topic, width)),
                }
            }
            if let Some((topic, width)) = page {
                let text = self.page(&topic, width).await;
                (self.tell)(News::Page(topic, text.map_err(|error| format!("{error:#}"))));
            }
            if std::mem::replace(&mut sent, self.last_sent()) != sent {
                reason = reason.max(Reason::Sent);
            }
        }
    }

    /// It changes when a batch is queued, and again when the receiver has taken it.
    fn last_sent(&self) -> Option<SystemTime> {
        Outbox::new(&self.context.home.exporter()).dir().metadata().ok()?.modified().ok()
    }

    async fn refresh(&mut self) -> Outcome {
        match self.activity().await {
            Ok(Some(news)) => {
                let has_changed = self.note_seen(&news);
                (self.tell)(news);
                if has_changed { Outcome::Changed } else { Outcome::Same }
            }
            Ok(None) => Outcome::Failed,
            Err(error) => {
                (self.tell)(News::Failure(format!("{error:#}")));
                Outcome::Failed
            }
        }
    }

    fn note_seen(&mut self, news: &News) -> bool {
        let News::Activity { activity, .. } = news else { return false };
        let readings = activity.limits.iter().map(|limit| limit.status.official_time);
        let seen = format!("{} {:?}", activity.pace.today_requests, Vec::from_iter(readings));
        std::mem::replace(&mut self.seen, seen) != self.seen
    }

    /// `None` while a receiver is awaited.
    async fn activity(&mut self) -> Result<Option<News>> {
        self.context = Context::load()?;
        let Some(source) = self.source().await? else { return Ok(None) };
        let Printed { text, notices } = self.ask(&source, &self.active, None).await?;
        let activity = serde_json::from_str(&text)
            .context("the receiver's answer is not understood; give both the same version")?;
        let origin = match &source {
            Source::Elsewhere(receiver) => receiver.remote.to_string(),
            Source::Here(_) => String::new(),
        };
        Ok(Some(News::Activity { activity, origin, notices }))
    }

    async fn page(&mut self, topic: &Topic, width: u16) -> Result<String> {
        let source =
            self.source().await?.context("no receiver is running yet; press r to retry")?;
        let screen = Some(Screen { width: width.into(), colour: false });
        let Topic::Session { workspace, id } = topic else {
            return Ok(self.ask(&source, &self.limits, screen).await?.text);
        };
        let mut words = vec!["session".into(), "--".into(), id.clone()];
        if let Ok(printed) = self.ask(&source, &words, screen).await {
            return Ok(printed.text);
        }
        // A session can be in several.
        words.insert(1, format!("--workspace={workspace}"));
        Ok(self.ask(&source, &words, screen).await?.text)
    }

    async fn ask(&self, source: &Source, words: &[String], at: Option<Screen>) -> Result<Printed> {
        let words = Vec::from_iter(words.iter().map(String::as_str));
        let answer = timeout(TIMEOUT, report::ask(&self.context, source, &words, at)).await;
        answer.ok().context("the ledger gave no answer in time")?
    }

    /// The embedded ledger is never opened here, since that would lock every other command out.
    async fn source(&mut self) -> Result<Option<Source>> {
        let context = &self.context;
        let elsewhere = Elsewhere::of(context)?;
        self.may_send = catch_up::is_wanted(context, elsewhere.as_ref())?;
        if let Some(receiver) = elsewhere {
            self.needs_receiver = false;
            return Ok(Some(Source::Elsewhere(receiver)));
        }
        if open::is_on_server(&context.settings) {
            let trust = context.client().destination()?.trust();
            self.needs_receiver = matches!(trust, Trust::Own | Trust::OwnStopped);
            return Ok(Some(Source::Here(Ledger::connect(context).await?)));
        }
        self.needs_receiver = true;
        store_lock::lasting(&context.home)
            .map(|it| Ok(Source::Here(Ledger::through(it)?)))
            .transpose()
    }

    /// Starts what is missing. What it returns changes when that is reason to ask again: the
    /// receiver's process, and whether an import is under way.
    async fn look_after_helper(&mut self) -> (Option<u32>, bool) {
        if let Some(helper) = &mut self.helper
            && let Some(outcome) = helper.outcome().await
        {
            self.next_helper =
                Instant::now() + if outcome.is_ok() { GRACE } else { PAUSE_AFTER_FAILURE };
            (self.helper, self.helper_failure) = (None, outcome.err());
        }
        let (home, needs_receiver) = (&self.context.home, self.needs_receiver);
        let receiver = needs_receiver.then(|| store_lock::lasting(home)).flatten().map(|it| it.pid);
        let missing = match needs_receiver && receiver.is_none() {
            true => Some(Job::Receive),
            false => (self.may_send && !Control::new(&home.exporter()).is_watched())
                .then_some(Job::Watch),
        };
        self.helper.take_if(|helper| match helper.job {
            Job::Receive => !needs_receiver,
            Job::Watch => missing == Some(Job::Receive),
        });
        match missing.filter(|_| self.helper.is_none()) {
            None => self.next_helper = Instant::now() + GRACE,
            Some(job) if Instant::now() >= self.next_helper => {
                self.next_helper = Instant::now() + PAUSE_AFTER_FAILURE;
                match Helper::start(job) {
                    Ok(helper) => self.helper = Some(helper),
                    Err(error) => self.helper_failure = Some(format!("{error:#}")),
                }
            }
            Some(_) => {}
        }
        let starting = self.helper.as_ref().map(Helper::said).filter(|said| !said.is_ready);
        self.helper_failure.take_if(|_| missing.is_none());
        let gap = match (&self.helper_failure, &starting, missing) {
            (Some(failure), _, Some(Job::Receive)) => format!("Cannot run a receiver: {failure}"),
            (Some(failure), ..) => format!("Cannot send this machine's usage: {failure}"),
            (None, Some(_), _) if receiver.is_some() => "Reading this machine's history…".into(),
            (None, Some(said), Some(Job::Receive)) => format!("Opening the ledger… {}", said.last),
            (None, None, Some(Job::Receive)) => "The receiver has stopped. Waiting for one…".into(),
            _ => self.sending_problem().unwrap_or_default(),
        };
        if std::mem::replace(&mut self.gap, gap) != self.gap {
            (self.tell)(News::Gap(self.gap.clone()));
        }
        (receiver, starting.is_some())
    }

    fn sending_problem(&self) -> Option<String> {
        let problem = Status::read(&self.context.home.exporter()).sending_problem?;
        Some(format!("This machine's usage waits to be sent: {problem}"))
    }
}
