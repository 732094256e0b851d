//! `tokenledger report`
//!
//! A report draws rows from `tokenledger_query` into a `Report`, which is printed as text, JSON
//! or CSV. To add one, give it a module, a variant of [`Name`] and an arm in `order.rs`.

mod active;
mod agents;
mod beyond_plan;
mod blocks;
mod chargeback;
mod context_shares;
mod dimensions;
mod filters;
mod forecast;
mod insights;
mod labels;
mod limits;
mod listing;
mod order;
mod output;
mod people;
mod periods;
mod plan;
mod project_paths;
mod pull_requests;
mod quality;
mod rankings;
mod repeat;
mod reporter;
mod run;
mod scope;
mod session;
mod sessions;
mod summary;
mod usage;

use std::process::ExitCode;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokenledger_receiver::REPORTS;

use self::order::Order;
pub use self::order::{Printed, answer_machine};
use self::repeat::Repeat;
use crate::config::Context;
use crate::ledger::Ledger;
use crate::ledger::elsewhere::Elsewhere;
use crate::ledger::source::Source;
use crate::runtime;
use crate::terminal::screen::Screen;

#[derive(clap::Subcommand, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Name {
    /// Recent usage, the open block, the plan's value, and what is using it (the default)
    #[default]
    Summary,
    /// Tokens and value by day
    Daily(periods::Args),
    /// Tokens and value by week
    Weekly(periods::WeeklyArgs),
    /// Tokens and value by month
    Monthly(periods::Args),
    /// Tokens and value by any dimensions together
    Usage(usage::Args),
    /// What is running now: limits, pace, and the active sessions and subagents
    Active(active::Args),
    /// Sessions, highest value first
    Sessions(sessions::Args),
    /// One session: its context, models, subagents and requests
    Session(session::Args),
    /// Where the time of one session or run went
    Run(run::Args),
    /// Value, cache use and speed by model
    Models(listing::Args),
    /// Value by project
    Projects(listing::Args),
    /// Each machine's share, last request and last upload
    Machines(listing::Args),
    /// Value by agent, ticket, owner or custom attribute, and the tree of runs
    Agents(agents::Args),
    /// A team's people: their spend, limits and seats, and who is not reporting
    People(people::Args),
    /// A month's seats and metered spend, by team or any dimension, in cents that add up
    Chargeback(chargeback::Args),
    /// What each merged pull request cost
    #[command(alias = "prs")]
    PullRequests(listing::Args),
    /// Five-hour blocks, and how the open one stands against the limit
    Blocks(blocks::Args),
    /// The official meter: what is left, when it runs out, and what moved it
    Limits,
    /// What stands out in the last seven days, what it is worth, and what to do
    Insights,
    /// API-equivalent value against the plan's price, by billing cycle
    Plan,
    /// What the ledger is missing or unsure of
    Quality,
}

#[derive(clap::Args, Default)]
#[command(subcommand_value_name = "NAME", subcommand_help_heading = "Reports")]
pub struct Args {
    #[command(subcommand)]
    name: Option<Name>,
    #[command(flatten)]
    scope: scope::Args,
    /// Read this machine's own ledger, though it has logged in to another
    #[arg(long, global = true, help_heading = "Scope")]
    local: bool,
    /// Answer from what the ledger has, without first importing what is new on this machine
    #[arg(long, global = true, help_heading = "Scope")]
    no_catch_up: bool,
    #[command(flatten)]
    output: output::Args,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let (mut context, is_local) = (Context::load()?, self.local);
        context.settings.catch_up &= !self.no_catch_up;
        if context.settings.catch_up {
            // `-p .` is looked up by the id and the salt that a first import is about to use.
            let _ = context.client().options();
        }
        let elsewhere = if is_local { None } else { Elsewhere::of(&context)? };
        let order = self.order(&context, elsewhere.is_some())?;
        let drawing = order.drawing();
        let repeat = if elsewhere.is_none() { Repeat::of(&context, &order) } else { None };
        if let Some(answer) = repeat.as_ref().and_then(Repeat::recall) {
            return drawing.print(&context, answer).map(|()| ExitCode::SUCCESS);
        }
        let (answer, lock) = runtime::block_on(async {
            let source = Source::caught_up(&context, elsewhere).await?;
            Ok((order.put_to(&source, &context).await?, Repeat::close(source)))
        })?;
        // The ledger is let go before printing, since a pager can hold up the output for ever.
        if let Some((repeat, lock)) = repeat.zip(lock) {
            repeat.keep(&answer, lock);
        }
        drawing.print(&context, answer)?;
        Ok(ExitCode::SUCCESS)
    }

    fn order(self, context: &Context, is_for_elsewhere: bool) -> Result<Order> {
        let mut asked = self.scope.resolve(&context.settings)?;
        let folders = project_paths::take(context, &mut asked, is_for_elsewhere)?;
        let name = self.name.unwrap_or_default();
        let settings = context.settings.changed_run_settings().into_iter();
        let run_settings = settings.map(|(name, value)| (name.to_owned(), value)).collect();
        Ok(Order {
            name,
            asked,
            folders,
            run_settings,
            screen: self.output.screen(),
            output: self.output,
        })
    }
}

#[derive(clap::Parser)]
#[command(name = "report", no_binary_name = true)]
struct Arguments {
    #[command(flatten)]
    args: Args,
}

/// What `tokenledger report` prints for `arguments`, at `screen` if that is not the terminal's.
pub async fn ask(
    context: &Context,
    source: &Source,
    arguments: &[&str],
    screen: Option<Screen>,
) -> Result<Printed> {
    let args = <Arguments as clap::Parser>::try_parse_from(arguments)?.args;
    let mut order = args.order(context, matches!(source, Source::Elsewhere(_)))?;
    order.screen = screen.unwrap_or(order.screen);
    order.drawing().draw(context, order.put_to(source, context).await?)
}

/// Prints what `report summary` would, unless the ledger is empty.
pub async fn print_summary(context: &Context, ledger: &Ledger) -> Result<()> {
    let order = Args::default().order(context, false)?;
    let drawing = order.drawing();
    let answer = match Elsewhere::of(context)? {
        Some(receiver) => match receiver.ask(REPORTS, &order).await {
            Ok(answer) => answer,
            // The import has worked all the same.
            Err(error) => {
                eprintln!("There is no summary: {error:#}");
                return Ok(());
            }
        },
        None => order.answer(ledger, Some(context)).await?,
    };
    if answer.is_empty {
        return Ok(());
    }
    eprintln!();
    drawing.print(context, answer)
}
