//! `report blocks`

use anyhow::Result;
use serde_json::json;
use tokenledger_proto::wording::{counted, duration, percent, usd};
use tokenledger_query::blocks::{Block, LearnedLimit, LiveBlock};
use tokenledger_query::{Order, Time, midnight};

use super::listing;
use super::output::Report;
use super::reporter::{Reporter, Workspaces};
use crate::dates::Unit;
use crate::terminal::cell::{models, or_dash, text, time};
use crate::terminal::page::Fact;
use crate::terminal::table::Table;

const RECENT_DAYS: u32 = 3;

#[derive(clap::Args)]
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
        reporter.require_whole_workspaces("a five-hour block")?;
        if self.recent {
            let scope = &mut reporter.reader.scope;
            let recent = midnight(Unit::Day.start(scope.today(), RECENT_DAYS)?, &scope.zone())?;
            scope.since = scope.since.max(Some(recent));
        }
        let (reader, order) = (&reporter.reader, self.listing.order(Order::Asc));
        let past = async { if self.active { Ok(Vec::new()) } else { reader.blocks(order).await } };
        let (past, live, learned) =
            tokio::try_join!(past, reader.live_blocks(), reader.learned_limits())?;
        let open = Vec::from_iter(live.iter().map(|live| &live.block));
        let rows = if self.active { open.clone() } else { past.iter().collect() };

        let estimate = |block: &Block| if block.anchored { ' ' } else { '~' };
        let table = Table::summing(rows.clone(), |block| &block.amounts)
            .column("Start", |block| time(block.block_start))
            .workspaces(rows.clone(), |block| &block.workspace)
            .column("End", |block| text(format!("{}{}", estimate(block), clock(block.block_end))))
            .requests(2)
            .tokens(3)
            .value()
            .value_bar(4)
            .optional(1, "", |block| text(remark(block, &open)))
            .optional(5, "Models", |block| models(&block.models));
        let totals = rows.iter().map(|block| block.amounts).sum();
        let mut page = reporter.page("Five-hour blocks");
        if !rows.is_empty() {
            self.listing.add_totalled(&mut page, table, &totals);
            let seen = if rows.iter().any(|block| block.anchored) { ", where" } else { ":" };
            page.note(format!("An end marked ~ is an estimate{seen} no reset time was seen."));
        } else if !self.active {
            page.text(reporter.no_subscription_usage());
        }
        if self.listing.shows_value() && (self.active || !rows.is_empty()) {
            page.facts(&outlook(&live, &learned));
        }
        let report = match self.active {
            true => Report::new("blocks", page, &live),
            false => Report::new("blocks", page, &past),
        };
        let report = self.listing.finish(report?, &totals);
        let limits = json!({"live": live, "learned_limits": learned});
        Ok(if self.listing.shows_value() { report.with(limits) } else { report })
    }
}

fn remark(block: &Block, open: &[&Block]) -> String {
    let is_same =
        |open: &&Block| open.workspace == block.workspace && open.block_start == block.block_start;
    match (block.limit_hit, open.iter().any(is_same)) {
        (true, _) => format!("limit at {}", clock(block.hit_time)),
        (false, true) => "open now".into(),
        (false, false) => String::new(),
    }
}

fn clock(time: impl Into<Option<Time>>) -> String {
    or_dash(time, |time: Time| time.format("%R"))
}

/// How near each workspace is to its limit.
pub fn outlook(live: &[LiveBlock], learned: &[LearnedLimit]) -> Vec<Fact> {
    let names = live.iter().map(|live| &live.block.workspace);
    let workspaces = Workspaces::of(names.chain(learned.iter().map(|limit| &limit.workspace)));
    let mut facts = Vec::new();
    for live in live {
        let workspace = &live.block.workspace;
        facts.push(("This block", workspaces.prefix(workspace) + &describe_live(live)));
        facts.push((
            "Limit",
            match learned.iter().find(|limit| limit.workspace == *workspace) {
                Some(limit) => describe_limit(limit) + &compare(live, limit).unwrap_or_default(),
                None => "Not learned yet, for want of a hit. `tokenledger report limits` can do without one.".into(),
            },
        ));
    }
    if live.is_empty() {
        facts.push(("This block", "None is open. The next request starts one.".into()));
        for limit in learned {
            facts.push(("Limit", workspaces.prefix(&limit.workspace) + &describe_limit(limit)));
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
    let (pace, projected) = (or_dash(live.usd_per_hour, usd), or_dash(live.projected_usd, usd));
    format!("{value} used; {reset}. At {pace} an hour it will reach {projected}.")
}

fn describe_limit(limit: &LearnedLimit) -> String {
    let low = (limit.samples > 1).then(|| format!(" (10th percentile {})", usd(limit.p10_usd)));
    let (median, hits) = (usd(limit.median_usd), counted(limit.samples, "hit"));
    format!("About {median} a block{}, learned from {hits}.", low.unwrap_or_default())
}

fn compare(live: &LiveBlock, limit: &LearnedLimit) -> Option<String> {
    let share = live.share_of(limit).filter(|_| !live.block.limit_hit)?;
    let course = match live.seconds_to(limit).map(duration) {
        _ if share >= 1.0 => " of that, so a hit could come at any time".into(),
        Some(left) => format!(", and at this pace gets there in {left}, before the reset"),
        None => ", and at this pace stays under it".into(),
    };
    Some(format!(" This block is at {}{course}.", percent(share)))
}
