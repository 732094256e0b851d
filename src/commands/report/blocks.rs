//! `report blocks`

use std::collections::BTreeSet;

use anyhow::Result;
use jiff::SignedDuration;
use serde_json::json;
use tokenledger_proto::wording::{counted, duration, usd};
use tokenledger_query::beyond_plan::WithBeyondPlan;
use tokenledger_query::blocks::{Block, LiveBlock};
use tokenledger_query::limits::LimitStatus;
use tokenledger_query::{Amounts, Order, Time, midnight};

use super::labels::Labels;
use super::output::Report;
use super::reporter::Reporter;
use super::{beyond_plan, forecast, listing};
use crate::dates::Unit;
use crate::terminal::cell::{models, or_dash, text, time};
use crate::terminal::page::Fact;
use crate::terminal::table::Table;

const BLOCK: SignedDuration = SignedDuration::from_hours(5);
const RECENT_DAYS: u32 = 3;

#[derive(clap::Args, serde::Serialize, serde::Deserialize)]
#[group(id = "blocks")]
pub struct Args {
    /// Only the block that is open now
    #[arg(long, short)]
    active: bool,
    /// Only today and the three days before
    #[arg(long, short, conflicts_with = "active")]
    recent: bool,
    #[command(flatten)]
    listing: listing::Args,
}

impl Args {
    pub async fn run(self, reporter: &mut Reporter<'_>) -> Result<Report> {
        reporter.require_whole_accounts("a five-hour block")?;
        if self.recent {
            let scope = &mut reporter.reader.scope;
            let recent = midnight(Unit::Day.start(scope.today(), RECENT_DAYS)?, &scope.zone())?;
            scope.since = scope.since.max(Some(recent));
        }
        let (reader, order) = (&reporter.reader, self.listing.order(Order::Asc));
        let past = async { if self.active { Ok(Vec::new()) } else { reader.blocks(order).await } };
        let around = match self.active {
            true => reader.between(reader.scope.now, reader.scope.now).widened(BLOCK),
            false => reader.widened(BLOCK),
        };
        let (past, live, mut limits, learned, beyond, accounts) = tokio::try_join!(
            past,
            reader.live_blocks(),
            reader.limit_status(),
            reader.learned_limits(),
            around.beyond_plan(),
            reader.accounts(),
        )?;
        limits.retain(LimitStatus::is_five_hour);
        let open = Vec::from_iter(live.iter().map(|live| live.block.clone()));
        let rows = if self.active { open.clone() } else { past };
        let rows = Vec::from_iter(rows.into_iter().map(|block| beyond.beside(block, Block::span)));
        let beyond_totals = beyond.totals(|account| match self.active {
            true => open.iter().find(|block| block.account == *account).map(|block| block.span().1),
            false => Some(reader.scope.span()),
        });
        let whose =
            rows.iter().map(|it| &it.row.account).chain(limits.iter().map(|it| &it.account));
        let labels = Labels::of(accounts, whose.chain(beyond_totals.iter().map(|it| &it.account)));

        let totals = rows.iter().map(|it| it.row.amounts).sum();
        let mut page = reporter.page("Five-hour blocks");
        if !rows.is_empty() {
            self.listing.add_totalled(&mut page, table(&rows, &open, &labels), &totals);
            let seen = if rows.iter().any(|it| it.row.anchored) { ", where" } else { ":" };
            page.note(format!("An end marked ~ is an estimate{seen} no reset time was seen."));
        } else if !self.active {
            page.text(reporter.no_subscription_usage());
        }
        if self.listing.shows_value() {
            let mut facts = beyond_plan::facts(&beyond_totals, &labels);
            if self.active || !rows.is_empty() {
                facts.extend(outlook(&live, &limits, &labels));
            }
            page.facts(&facts);
        }
        let extra = json!({
            "live": live, "limits": limits, "learned_limits": learned, "beyond_plan": beyond_totals,
        });
        let report = if self.active {
            let rows = live.into_iter().map(|live| beyond.beside(live, |it| it.block.span()));
            Report::new("blocks", page, &Vec::from_iter(rows))
        } else {
            Report::new("blocks", page, &rows)
        };
        let report = self.listing.finish(report?, &totals);
        Ok(if self.listing.shows_value() { report.with(extra) } else { report })
    }
}

fn table<'a>(
    rows: &'a [WithBeyondPlan<Block>],
    open: &[Block],
    labels: &Labels,
) -> Table<'a, WithBeyondPlan<Block>, Amounts> {
    let estimate = |block: &Block| if block.anchored { ' ' } else { '~' };
    Table::summing(rows, |it| &it.row.amounts)
        .column("Start", |it| time(it.row.block_start))
        .accounts(labels, |it| &it.row.account)
        .column("End", |it| text(format!("{}{}", estimate(&it.row), clock(it.row.block_end))))
        .requests(2)
        .tokens(3)
        .value()
        .value_bar(4)
        .beyond_plan()
        .optional(1, "", |it| text(remark(&it.row, open)))
        .optional(5, "Models", |it| models(&it.row.models))
}

fn remark(block: &Block, open: &[Block]) -> String {
    match (block.limit_hit, open.iter().any(|open| open.span() == block.span())) {
        (true, _) => format!("limit at {}", clock(block.hit_time)),
        (false, true) => "open now".into(),
        (false, false) => String::new(),
    }
}

fn clock(time: impl Into<Option<Time>>) -> String {
    or_dash(time, |time: Time| time.format("%R"))
}

/// How near each account is to its `limits`.
pub fn outlook(live: &[LiveBlock], limits: &[LimitStatus], labels: &Labels) -> Vec<Fact> {
    let mut facts = Vec::new();
    if live.is_empty() {
        facts.push(("This block", "None is open. The next request starts one.".into()));
    }
    let accounts = live.iter().map(|live| &live.block.account);
    for account in BTreeSet::from_iter(accounts.chain(limits.iter().map(|it| &it.account))) {
        let whose = labels.prefix(account);
        let open = live.iter().find(|live| live.block.account == *account);
        facts.extend(open.map(|live| ("This block", format!("{whose}{}", describe_live(live)))));
        for limit in limits.iter().filter(|limit| limit.account == *account) {
            facts.extend(limit.used_percent.map(|_| forecast::brief(limit, labels)));
            if limit.is_five_hour() && (open.is_some() || limit.limit_usd.is_some()) {
                facts.push(("Limit", format!("{whose}{}", forecast::worth(limit))));
            }
        }
    }
    facts
}

fn describe_live(live @ LiveBlock { block, .. }: &LiveBlock) -> String {
    let about = if block.anchored { "" } else { "about " };
    let left = duration(live.seconds_left as f64);
    let reset = format!("resets at {about}{} (in {left})", clock(block.block_end));
    let Some(value) = block.amounts.value_usd.map(usd) else {
        let requests = counted(block.amounts.requests, "request");
        return format!("{requests}, none with a known price; {reset}.");
    };
    if block.limit_hit {
        return format!(
            "{value} used. The limit was hit at {}, and {reset}.",
            clock(block.hit_time)
        );
    }
    format!("{value} used; {reset}.")
}
