//! `tokenledger top`
//!
//! The `feed` asks for `report active` as the `pacing` allows, and has a `helper` run what is
//! missing on this machine. The `app` holds what came and what was pressed, and `draw` shows it.

mod app;
mod columns;
mod draw;
mod feed;
mod helper;
mod limits;
mod pacing;
mod sessions;
#[cfg(test)]
mod tests;
mod tty;

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use ratatui::crossterm::event::Event;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use self::app::App;
use self::feed::{Feed, News, Wish};
use self::helper::Job;
pub use self::sessions::age;
use self::tty::Tty;
use crate::config::Context;
use crate::ledger::elsewhere::Elsewhere;
use crate::ledger::engine;
use crate::runtime;
use crate::terminal::screen::Screen;

/// Countdowns and ages move on this often, without asking anyone.
const TICK: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    /// A session or subagent is listed if it made a request in this many minutes [default: 30]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1440))]
    minutes: Option<u16>,
    /// Refresh this often, whatever CPU time it takes [default: every 3 to 20 seconds]
    #[arg(long, short = 'n', value_name = "SECONDS", value_parser = clap::value_parser!(u16).range(1..=3600))]
    interval: Option<u16>,
    /// Only this workspace; each of these filters may be repeated
    #[arg(long, value_name = "NAME")]
    workspace: Vec<String>,
    /// Only this account
    #[arg(long, value_name = "NAME")]
    account: Vec<String>,
    /// Only this person or other owner
    #[arg(long, value_name = "NAME", visible_alias = "person")]
    owner: Vec<String>,
    /// Only this machine's sessions
    #[arg(long, value_name = "NAME")]
    machine: Vec<String>,
    /// Only this project's sessions
    #[arg(long, short, value_name = "NAME")]
    project: Vec<String>,
    /// Use no colour, as when NO_COLOR is set
    #[arg(long)]
    no_color: bool,
    /// Be the process that `top` starts for this job.
    #[arg(long, hide = true)]
    helper: Option<Job>,
}

/// What the screen waits for.
enum Input {
    Terminal(Event),
    News(News),
    Stop,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let context = Context::load()?;
        if let Some(job) = self.helper {
            return job.run(context);
        }
        if Elsewhere::of(&context)?.is_none() {
            engine::ensure_possible(&context)?;
        }
        let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        ensure!(
            io::stdin().is_terminal() && io::stdout().is_terminal() && !is_dumb,
            "`top` needs a terminal. `tokenledger report active` prints the same once, also with \
             --json or --csv"
        );
        // Without a log, notices would go to standard error, which is the screen.
        let _ = tracing_subscriber::fmt().with_writer(io::sink).try_init();

        let (inputs, heard) = mpsc::channel();
        let (wishes, wished) = unbounded_channel();
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let stop = runtime.block_on(async { runtime::stop_signal() })?;
        let (on_stop, news) = (inputs.clone(), inputs.clone());
        runtime.spawn(async move {
            stop.cancelled().await;
            let _ = on_stop.send(Input::Stop);
        });
        let mut app = App::new(Screen::detect().colour && !self.no_color);
        app.statusline = context.settings.statusline.clone();
        let feed = Feed::new(context, &self, move |item| drop(news.send(Input::News(item))));

        let mut tty = Tty::take(inputs)?;
        let handle = runtime.handle().clone();
        let thread = std::thread::Builder::new().stack_size(runtime::STACK_BYTES);
        let feeding = thread.spawn(move || handle.block_on(feed.run(wished)))?;
        let outcome = show(&mut tty, app, &heard, wishes, || feeding.is_finished());
        drop(tty);
        let _ = feeding.join();
        runtime.shutdown_background();
        outcome.map(|()| ExitCode::SUCCESS)
    }

    /// The filters of whole accounts, and the narrower ones, as `report` takes them.
    fn filters(&self) -> [Vec<String>; 2] {
        let flags = |name: &str, values: &[String]| {
            Vec::from_iter(values.iter().map(|value| format!("--{name}={value}")))
        };
        let of_accounts = [
            flags("workspace", &self.workspace),
            flags("account", &self.account),
            flags("owner", &self.owner),
        ];
        [
            of_accounts.concat(),
            [flags("machine", &self.machine), flags("project", &self.project)].concat(),
        ]
    }
}

/// Until a key or a signal ends it. Dropping `wishes` then ends the feed.
fn show(
    tty: &mut Tty,
    mut app: App,
    heard: &Receiver<Input>,
    wishes: UnboundedSender<Wish>,
    has_feed_ended: impl Fn() -> bool,
) -> Result<()> {
    loop {
        if has_feed_ended() || Tty::has_panicked() {
            bail!("`top` has stopped after a fault of its own");
        }
        tty.draw(|frame| draw::draw(frame, &mut app, Timestamp::now()))?;
        app.take_wishes().into_iter().for_each(|wish| drop(wishes.send(wish)));
        let first = match heard.recv_timeout(TICK) {
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
            first => first.ok(),
        };
        // A key that is held down must not outrun the drawing.
        for input in first.into_iter().chain(heard.try_iter()) {
            match input {
                Input::Terminal(event) => app.handle(&event),
                Input::News(news) => app.hear(news),
                Input::Stop => return Ok(()),
            }
        }
        if app.has_quit {
            return Ok(());
        }
    }
}
