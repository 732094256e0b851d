//! `report run`: where the time of one session or run went, and why.

mod causes;
mod drawing;
pub(super) mod file_names;
mod issues;
mod subject;
mod time;
mod work;

use anyhow::{Context as _, Result, ensure};
use jiff::SignedDuration;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokenledger_query::timeline::{Calls, Slice, Subject, Timeline};

use super::output::{Report, merged};
use super::reporter::Reporter;
use crate::config::Context;
use crate::terminal::page::Page;
use crate::terminal::screen::Screen;

pub type RunSettings = Vec<(String, Vec<String>)>;

const NOT_AVAILABLE: &str = "not available";
const MAIN_THREAD: &str = "main thread";
const FILES_LISTED: usize = 10;
/// Of retries, loops, and each kind of slow thing: usually, and with `--all`.
const CAUSES_LISTED: [usize; 2] = [5, 25];

#[derive(clap::Args, Serialize, Deserialize)]
#[group(id = "one-run")]
pub struct Args {
    /// A session's or run's id, its first characters, or `latest`
    #[arg(value_name = "SESSION|RUN", default_value = "latest")]
    subject: String,
    /// Say so if it took longer than this, such as 45m or 2h
    #[arg(long, value_name = "TIME", value_parser = budget)]
    budget: Option<SignedDuration>,
    /// List every subagent, file, retry and loop, and more of the slowest calls
    #[arg(long)]
    all: bool,
    /// Show files' hashes even where this machine knows their names
    #[arg(long)]
    no_names: bool,
}

/// A bare number is minutes.
fn budget(text: &str) -> Result<SignedDuration> {
    let budget = match text.trim().parse::<f64>() {
        Ok(minutes) => SignedDuration::try_from_secs_f64(minutes * 60.0)?,
        Err(_) => crate::dates::duration(text).context("write it as 30m or 2h")?,
    };
    ensure!(budget.is_positive() && budget.as_hours() < 1 << 20, "that is no budget");
    Ok(budget)
}

/// A run as the ledger has it. The machine that asked draws it, since only it knows its files' names.
#[derive(Serialize, Deserialize)]
pub struct Found {
    args: Args,
    title: String,
    subject: Subject,
    run: Timeline,
}

impl Args {
    /// `settings` are those of the machine that asks.
    pub async fn find(self, reporter: &Reporter<'_>, settings: &RunSettings) -> Result<Found> {
        let mut settings =
            Vec::from_iter(settings.iter().map(|(name, value)| (&**name, value.clone())));
        if let Some(budget) = self.budget {
            settings.push(("budget_ms", vec![budget.as_millis().to_string()]));
        }
        let subject = subject::find(reporter, &self.subject).await?;
        let run = reporter
            .reader
            .timeline(
                &subject,
                &settings,
                ((!self.all).then_some(FILES_LISTED), CAUSES_LISTED[usize::from(self.all)]),
            )
            .await?;
        let kind = if subject.is_run() { "Run" } else { "Session" };
        let title = format!("{kind} {}{}", subject.id, reporter.describe_scope());
        Ok(Found { args: self, title, subject, run })
    }
}

impl Found {
    pub fn draw(self, context: &Context, screen: Screen) -> Result<Report> {
        let Self { args, title, subject, mut run } = self;
        if !args.no_names {
            file_names::add(context, &subject, &mut run)?;
        }
        let mut page = Page::new(screen);
        page.heading(title);
        time::describe(&mut page, &subject, &run, args.all, screen);
        causes::describe(
            &mut page,
            &subject,
            &run,
            if args.all { usize::MAX } else { CAUSES_LISTED[0] },
        );
        work::describe(&mut page, &run, &context.settings.programs);
        issues::describe(&mut page, &run);
        work::describe_costs(&mut page, &run);
        Ok(Report::new("run", page, &run.costs)?.with(json(&subject, &run)))
    }
}

/// What the harness cannot report is null, and never an empty list.
fn json(subject: &Subject, run: &Timeline) -> Value {
    let no_tests = Calls { failures: Some(0), duration_ms: Some(0.0), ..Calls::default() };
    let tests = run.tools("test").pop().map_or(no_tests, |tests| tests.calls);
    let slice = |slice: &Slice| {
        let known =
            |part: fn(&Slice) -> Option<f64>| run.whole.as_ref().and_then(part).and(part(slice));
        json!({
            "model_ms": known(|slice| slice.model_ms),
            "tool_ms": known(|slice| slice.tool_ms),
            "waiting_ms": known(|slice| slice.waiting_ms),
            "other_ms": slice.other_ms,
            "started_at": slice.started_at,
        })
    };
    let by = |dimension| run.totals().map(|_| run.costs_by(dimension));
    let report = json!({
        "subject": subject,
        "time": run.whole,
        "hops": run.has_tools().then_some(&run.hops),
        "phases": run.has_tools().then(|| run.phases()),
        "tools": run.has_tools().then(|| run.tools("tool")),
        "test_runs": run.has_commands.then_some(tests),
        "programs": run.has_commands.then(|| run.tools("program")),
        "files": run.has_files.then_some(&run.files),
        "totals": run.totals(),
        "by_role": by("role"),
        "by_model": by("model"),
        "by_issue": by("issue"),
        "by_size": by("size"),
    });
    let timeline = json!({"timeline": Vec::from_iter(run.slices.iter().map(slice))});
    [causes::json(run), issues::json(run), timeline].into_iter().fold(report, merged)
}
