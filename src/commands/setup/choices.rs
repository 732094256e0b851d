//! What `setup` offers besides telemetry: by flags, or by asking.

use anyhow::Result;

use super::claude::Present;
use super::subscription::{self, Subscription};
use crate::commands::service;
use crate::config::Context;
use crate::ledger::{engine, open};
use crate::terminal::question::{can_ask, confirm};

#[derive(Default, clap::Args)]
#[group(id = "offers", multiple = true)]
#[command(next_help_heading = "Answers, in place of the questions")]
pub struct Flags {
    /// Ask nothing, and take the status line, the service and the MCP server
    #[arg(long, short)]
    yes: bool,
    /// Add the status line, which shows and records the official usage meter
    #[arg(long, overrides_with = "no_statusline")]
    statusline: bool,
    /// Leave the status line out, or take it out
    #[arg(long)]
    no_statusline: bool,
    /// Keep recording in the background, now and at each login
    #[arg(long, overrides_with = "no_service")]
    service: bool,
    /// Install no service
    #[arg(long)]
    no_service: bool,
    /// Give Claude Code read-only tools for your usage and limits
    #[arg(long, overrides_with = "no_mcp")]
    mcp: bool,
    /// Leave those tools out, or take them out
    #[arg(long)]
    no_mcp: bool,
    /// Have Claude Code stop and ask when a limit is about to run out, or a session passes its budget
    #[arg(long, overrides_with = "no_guard")]
    guard: bool,
    /// Leave the guard out, or take it out
    #[arg(long)]
    no_guard: bool,
    /// Your subscription: pro, max5x, max20x, or its price in US dollars a month
    #[arg(long, value_name = "PLAN")]
    plan: Option<Subscription>,
    /// The day of the month on which it renews
    #[arg(long, value_name = "DAY", value_parser = clap::value_parser!(u8).range(1..=31))]
    renewal_day: Option<u8>,
}

/// `None` leaves a thing as it is.
pub(super) struct Choices {
    pub(super) statusline: Option<bool>,
    pub(super) guard: Option<bool>,
    pub(super) mcp: Option<bool>,
    pub(super) service: Option<bool>,
    pub(super) plan: Option<Subscription>,
    pub(super) renewal_day: Option<u8>,
}

impl Flags {
    /// Asks only about what no flag has answered, and is not there yet.
    pub(super) fn choose(
        &self,
        context: &Context,
        present: &Present,
        may_ask: bool,
    ) -> Result<Choices> {
        let asks = may_ask && !self.yes && can_ask();
        let offer = |(yes, no): (bool, bool), is_there: bool, usual: bool, question: &str| {
            Ok::<_, anyhow::Error>(match () {
                () if yes || no => Some(yes),
                () if is_there => None,
                () if asks => confirm(&format!("\n{question}"), usual)?.then_some(true),
                () => (self.yes && usual).then_some(true),
            })
        };
        let statusline = offer(
            (self.statusline, self.no_statusline),
            present.statusline,
            true,
            "Show and record your five-hour and weekly limits in Claude Code's status line?\n\
             A status line of your own is kept.",
        )?;
        let service = offer(
            (self.service, self.no_service),
            service::native(&context.home).definition().exists(),
            true,
            "Keep recording in the background, now and at each login?\n\
             Telemetry, alerts and the forecast need it.",
        )?;
        let (mut plan, mut renewal_day) = (self.plan.clone(), self.renewal_day);
        let is_own = !service::has_receiver_elsewhere(context)?
            && !open::is_on_server(&context.settings)
            && engine::ensure_possible(context).is_ok();
        if asks && is_own && plan.is_none() && context.settings.plan_price.is_none() {
            plan = subscription::ask()?;
            if plan.is_some() && renewal_day.is_none() {
                renewal_day = subscription::ask_renewal_day()?;
            }
        }
        let mcp = offer(
            (self.mcp, self.no_mcp),
            present.mcp,
            true,
            "Let Claude Code look up your usage and limits, through read-only MCP tools?\n\
             What it looks up, such as project names, goes to the model.",
        )?;
        let guard = offer(
            (self.guard, self.no_guard),
            present.guard,
            false,
            "Have Claude Code stop and ask when a limit is about to run out?",
        )?;
        if asks {
            eprintln!();
        }
        Ok(Choices { statusline, guard, mcp, service, plan, renewal_day })
    }
}
