//! `tokenledger report`
//!
//! A report draws rows from `tokenledger_query` into a [`Report`], which is printed as text, JSON
//! or CSV. To add one, give it a module, a variant of [`Name`] and an arm in [`Name::run`].

mod agents;
mod beyond_plan;
mod blocks;
mod forecast;
mod insights;
mod labels;
mod limits;
mod listing;
mod output;
mod periods;
mod plan;
mod project_paths;
mod quality;
mod rankings;
mod reporter;
mod run;
mod scope;
mod session;
mod sessions;
mod summary;

use std::process::ExitCode;

use anyhow::Result;
use tokenledger_query::Reader;
use tokenledger_query::totals::Interval;

use self::output::Report;
use self::reporter::Reporter;
use crate::config::Context;
use crate::ledger::Ledger;
use crate::runtime;

#[derive(clap::Subcommand, Default)]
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

impl Name {
    async fn run(self, reporter: &mut Reporter<'_>) -> Result<Report> {
        match self {
            Self::Summary => summary::run(reporter).await,
            Self::Daily(args) => args.run(reporter, Interval::Day).await,
            Self::Weekly(args) => args.run(reporter).await,
            Self::Monthly(args) => args.run(reporter, Interval::Month).await,
            Self::Sessions(args) => args.run(reporter).await,
            Self::Session(args) => args.run(reporter).await,
            Self::Run(args) => args.run(reporter).await,
            Self::Models(args) => rankings::models(args, reporter).await,
            Self::Projects(args) => rankings::projects(args, reporter).await,
            Self::Machines(args) => rankings::machines(args, reporter).await,
            Self::Agents(args) => args.run(reporter).await,
            Self::Blocks(args) => args.run(reporter).await,
            Self::Limits => limits::run(reporter).await,
            Self::Insights => insights::run(reporter).await,
            Self::Plan => plan::run(reporter).await,
            Self::Quality => quality::run(reporter).await,
        }
    }
}

#[derive(clap::Args)]
#[command(subcommand_value_name = "NAME", subcommand_help_heading = "Reports")]
pub struct Args {
    #[command(subcommand)]
    name: Option<Name>,
    #[command(flatten)]
    scope: scope::Args,
    #[command(flatten)]
    output: output::Args,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let context = Context::load()?;
        let (scope, screen) = (self.scope.resolve(&context.settings)?, self.output.screen());
        // The ledger is let go before printing, since a pager can hold up the output for ever.
        let (report, scope) = runtime::block_on(async {
            let ledger = Ledger::connect(&context).await?;
            let reader = Reader { views: &ledger, scope };
            let mut reporter = Reporter { context: &context, reader, screen };
            project_paths::resolve(&mut reporter).await?;
            reporter.resolve_names().await?;
            Ok((self.name.unwrap_or_default().run(&mut reporter).await?, reporter.reader.scope))
        })?;
        self.output.print(report, &scope)?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Prints what `report summary` would, unless the ledger is empty.
pub async fn print_summary(context: &Context, ledger: &Ledger) -> Result<()> {
    let (scope, output) =
        (scope::Args::default().resolve(&context.settings)?, output::Args::default());
    let reporter =
        Reporter { context, reader: Reader { views: ledger, scope }, screen: output.screen() };
    let report = summary::run(&reporter).await?;
    if report.extra["totals"]["requests"] == 0 {
        return Ok(());
    }
    eprintln!();
    output.print(report, &reporter.reader.scope)
}
