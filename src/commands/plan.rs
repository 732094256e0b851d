//! `tokenledger plan`

use std::collections::BTreeSet;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use tokenledger_access::api::{AdminRequest, PlanChange, Plans};
use tokenledger_proto::wording::usd;
use tokenledger_query::zone;

use crate::admin::{self, AdminClient};
use crate::dates;
use crate::terminal::listing::listing;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// One account's own plans [default: those that the workspace's Claude accounts share]
    #[arg(long, global = true, value_name = "NAME")]
    account: Option<String>,
    /// Needed when there are several
    #[arg(long, global = true, value_name = "NAME")]
    workspace: Option<String>,
    #[command(flatten)]
    flags: admin::Flags,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the plans, with their dates
    List,
    /// Say which plan there was or is. With no dates: from now on, or always if it is the first
    Set(Terms),
    /// Forget the dates: a workspace has always had the plan of its settings, a Claude account its workspace's
    Reset,
}

#[derive(clap::Args)]
struct Terms {
    /// US dollars a month; 0 for none
    #[arg(long, value_name = "USD")]
    price: f64,
    /// What to call the plan in reports
    #[arg(long)]
    name: Option<String>,
    /// The day of the month on which it renews [default: as before]
    #[arg(long, value_name = "DAY", value_parser = clap::value_parser!(u8).range(1..=31))]
    renewal_day: Option<u8>,
    /// From this day, or this time, such as "2026-08-12 09:30", in the workspace's zone
    #[arg(long, value_name = "WHEN")]
    since: Option<String>,
    /// Through this day, or up to this time
    #[arg(long, value_name = "WHEN")]
    until: Option<String>,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        self.flags.run(async |owner, _| {
            let mut all: Vec<Plans> = owner.request(AdminRequest::ListPlans).await?;
            all.retain(|it| self.workspace.as_ref().is_none_or(|name| it.workspace == *name));
            let first = all
                .first()
                .context("there is no such workspace in use; see `tokenledger workspace list`")?;
            let change = match self.action {
                Action::List => {
                    let is_its = |name: &String, it: &Plans| {
                        it.account.is_empty() || it.account.eq_ignore_ascii_case(name)
                    };
                    all.retain(|it| self.account.as_ref().is_none_or(|name| is_its(name, it)));
                    return show(owner, &all);
                }
                Action::Set(terms) => Some(terms.change(&zone(&first.timezone))?),
                Action::Reset => None,
            };
            let names = Vec::from_iter(BTreeSet::from_iter(all.iter().map(|it| &*it.workspace)));
            if names.len() > 1 {
                bail!("choose with --workspace one of: {}", names.join(", "));
            }
            let (workspace, account) = (first.workspace.clone(), self.account.unwrap_or_default());
            show(
                owner,
                &[owner.request(AdminRequest::ChangePlan { workspace, account, change }).await?],
            )
        })
    }
}

impl Terms {
    fn change(self, zone: &TimeZone) -> Result<PlanChange> {
        let period = |text: Option<String>| {
            text.map(|text| dates::period(&text, Timestamp::now(), zone)).transpose()
        };
        ensure!(self.price.is_finite(), "the price must be a number of US dollars");
        Ok(PlanChange {
            name: self.name,
            price_usd: self.price,
            renewal_day: self.renewal_day,
            since: period(self.since)?.map(|(start, _)| start),
            until: period(self.until)?.map(|(_, end)| end),
        })
    }
}

fn show(owner: &AdminClient, all: &[Plans]) -> Result<()> {
    let mut rows = Vec::new();
    for it in all {
        for plan in it.plans.plans() {
            let since =
                zone(&it.timezone).to_datetime(Timestamp::from_millisecond(plan.since_ms)?).date();
            rows.push([
                it.workspace.clone(),
                if it.account.is_empty() { "(any)".into() } else { it.account.clone() },
                if plan.since_ms == 0 { "the start".into() } else { since.to_string() },
                plan.name.clone(),
                plan.price_usd.map(usd).unwrap_or_default(),
                plan.renewal_day.to_string(),
            ]);
        }
    }
    owner.show(&all, listing(["Workspace", "Account", "Since", "Plan", "Price", "Renews"], rows))
}
