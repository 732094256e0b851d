//! A request for a report, and its answer. Both can travel, so that a receiver can answer a machine
//! without taking any SQL from it.

use std::io::{self, Write};

use anyhow::{Context as _, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokenledger_query::Reader;
use tokenledger_query::totals::Interval;
use tokenledger_receiver::REPORTS;
use tokenledger_store::Window;

use super::project_paths::{self, Folder};
use super::reporter::Reporter;
use super::run::{self, RunSettings};
use super::scope::Asked;
use super::session;
use super::{Name, insights, limits, output, plan, pull_requests, quality, rankings, summary};
use crate::config::Context;
use crate::ledger::source::Source;
use crate::ledger::{Ledger, open};
use crate::terminal::screen::Screen;

#[derive(Serialize, Deserialize)]
pub struct Order {
    pub(super) name: Name,
    pub(super) asked: Asked,
    pub(super) folders: Vec<Folder>,
    pub(super) run_settings: RunSettings,
    pub(super) screen: Screen,
    pub(super) output: output::Args,
}

#[derive(Serialize, Deserialize)]
pub struct Answer {
    /// For standard error.
    notices: Vec<String>,
    body: Body,
    /// It has a total of requests, and that is 0.
    pub is_empty: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Body {
    Text(String),
    Run(Box<run::Found>),
    Session(Box<session::Found>),
}

/// What the machine that asked keeps of its order.
pub struct Drawing {
    asked: Asked,
    screen: Screen,
    output: output::Args,
}

impl Order {
    pub fn drawing(&self) -> Drawing {
        Drawing { asked: self.asked.clone(), screen: self.screen, output: self.output.clone() }
    }

    pub async fn put_to(self, source: &Source, context: &Context) -> Result<Answer> {
        match source {
            Source::Here(ledger) => self.answer(ledger, Some(context)).await,
            Source::Elsewhere(receiver) => receiver.ask(REPORTS, &self).await,
        }
    }

    /// `context` is that of the machine that asked, if it is this one.
    pub async fn answer(self, ledger: &Ledger, context: Option<&Context>) -> Result<Answer> {
        let reporter = &mut Reporter {
            is_zone_chosen: self.asked.is_zone_chosen,
            reader: Reader { views: ledger, scope: self.asked.scope()? },
            screen: self.screen.checked(),
            prices_file: context.map(|context| open::price_files(&context.home).own),
        };
        project_paths::resolve(reporter, self.folders).await?;
        let notices = reporter.resolve_names().await?;
        let report = match self.name {
            Name::Summary => summary::run(reporter).await,
            Name::Daily(args) => args.run(reporter, Interval::Day).await,
            Name::Weekly(args) => args.run(reporter).await,
            Name::Monthly(args) => args.run(reporter, Interval::Month).await,
            Name::Usage(args) => args.run(reporter).await,
            Name::Active(args) => args.run(reporter).await,
            Name::Sessions(args) => args.run(reporter).await,
            Name::Session(args) => match args.find(reporter).await? {
                Some(found) => {
                    let body = Body::Session(found.into());
                    return Ok(Answer { notices, body, is_empty: false });
                }
                None => super::sessions::Args::default().run(reporter).await,
            },
            Name::Run(args) => {
                reporter.require_whole_runs()?;
                let found = args.find(reporter, &self.run_settings).await?;
                return Ok(Answer { notices, body: Body::Run(found.into()), is_empty: false });
            }
            Name::Models(args) => rankings::models(args, reporter).await,
            Name::Projects(args) => rankings::projects(args, reporter).await,
            Name::Machines(args) => rankings::machines(args, reporter).await,
            Name::Agents(args) => args.run(reporter).await,
            Name::People(args) => args.run(reporter).await,
            Name::Chargeback(args) => args.run(reporter).await,
            Name::PullRequests(args) => pull_requests::run(args, reporter).await,
            Name::Blocks(args) => args.run(reporter).await,
            Name::Limits => limits::run(reporter).await,
            Name::Insights => insights::run(reporter).await,
            Name::Plan => plan::run(reporter).await,
            Name::Quality => quality::run(reporter).await,
        }?;
        let is_empty = report.extra["totals"]["requests"] == 0;
        let text = self.output.render(report, &reporter.reader.scope)?;
        Ok(Answer { notices, body: Body::Text(text), is_empty })
    }
}

/// A report's text, and what goes to standard error beside it.
pub struct Printed {
    pub text: String,
    pub notices: Vec<String>,
}

impl Drawing {
    pub fn draw(self, context: &Context, answer: Answer) -> Result<Printed> {
        let text = match answer.body {
            Body::Text(text) => text,
            Body::Run(run) => {
                self.output.render(run.draw(context, self.screen)?, &self.asked.scope()?)?
            }
            Body::Session(session) => {
                self.output.render(session.draw(context, self.screen)?, &self.asked.scope()?)?
            }
        };
        Ok(Printed { text, notices: answer.notices })
    }

    pub fn print(self, context: &Context, answer: Answer) -> Result<()> {
        let Printed { text, notices } = self.draw(context, answer)?;
        notices.iter().for_each(|notice| eprintln!("{notice}"));
        Ok(io::stdout().write_all(text.as_bytes())?)
    }
}

/// Answers another machine's `order` from what it may see. It blocks, on a thread of the runtime's.
pub fn answer_machine(window: Window, order: Value) -> Result<Value> {
    let order: Order = serde_json::from_value(order).context(
        "the receiver does not know this report or flag; give both machines the same version",
    )?;
    let ledger = Ledger::Seen(window);
    let answer = tokio::runtime::Handle::current().block_on(order.answer(&ledger, None))?;
    Ok(serde_json::to_value(answer)?)
}
