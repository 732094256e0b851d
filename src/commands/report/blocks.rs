//! `report blocks`

use anyhow::Result;
use serde_json::{Value, json};

use super::listing::{self, Listing, Order, REQUESTS, TOKENS, VALUE, VALUE_BAR};
use super::output::{Report, merged};
use super::rankings::{name_workspaces, spans_workspaces};
use super::source::{Fields, Rows, Source};
use crate::dates::Unit;
use crate::terminal::figures::{counted, duration, percent, usd};
use crate::terminal::table::{Column, Format, minute};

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
    pub async fn run(self, source: &mut Source<'_>) -> Result<Report> {
        source.scope.require_whole_workspaces("a five-hour block")?;
        if self.recent {
            let recent = Unit::Day.start(source.scope.today, RECENT_DAYS)?;
            source.scope.since = source.scope.since.max(Some(recent));
        }
        let scope = &source.scope;
        let sql = format!(
            "SELECT * FROM blocks_between({}) WHERE {} ORDER BY block_start {}, workspace",
            scope.range()?,
            scope.matching(&["workspace"]),
            self.listing.direction(Order::Asc),
        );
        let past = async { if self.active { Ok(None) } else { source.rows(sql).await.map(Some) } };
        let (past, live, learned) = tokio::try_join!(past, live(source), learned(source))?;
        let rows = past.unwrap_or_else(|| live.clone());

        let mut columns = vec![
            Column::new("Start", "block_start", Format::Text),
            Column::new("End", "end", Format::Text),
            REQUESTS.optional(2),
            TOKENS.optional(3),
            VALUE,
            VALUE_BAR.optional(4),
            Column::new("", "remark", Format::Text).optional(1),
            Column::new("Models", "models", Format::Model).optional(5),
        ];
        name_workspaces(&mut columns, &rows);
        let shown = Some(rows.list.iter().map(|block| labelled(block, &live)).collect());
        let (is_empty, any_anchored) =
            (rows.list.is_empty(), rows.list.iter().any(|block| block["anchored"] == true));
        let title = "Five-hour blocks";
        let mut report = self.listing.report(
            source,
            Listing { name: "blocks", title, rows, columns, shown, label: "block_start" },
        );
        if is_empty {
            report.page = source.page(title);
            if !self.active {
                report.page.text(source.no_subscription_usage());
            }
        } else {
            let seen = if any_anchored {
                ", where no reset time was seen"
            } else {
                ": no reset time was seen"
            };
            report.page.note(format!("An end marked ~ is an estimate{seen}."));
        }
        if self.listing.shows_value() {
            if self.active || !is_empty {
                report.page.facts(&outlook(&live, &learned));
            }
            report.extra =
                merged(report.extra, json!({"live": live.list, "learned_limits": learned.list}));
        }
        Ok(report)
    }
}

pub async fn live(source: &Source<'_>) -> Result<Rows> {
    let wanted = source.scope.matching(&["workspace"]);
    source.rows(format!("SELECT * FROM live_blocks WHERE {wanted} ORDER BY workspace")).await
}

pub async fn learned(source: &Source<'_>) -> Result<Rows> {
    let wanted = source.scope.matching(&["workspace"]);
    source.rows(format!("SELECT * FROM learned_limits WHERE {wanted} ORDER BY workspace")).await
}

fn labelled(block: &Value, live: &Rows) -> Value {
    let is_same =
        |live: &Value| ["workspace", "block_start"].iter().all(|key| live[key] == block[key]);
    let remark = match (block["limit_hit"] == true, live.list.iter().any(is_same)) {
        (true, _) => format!("limit at {}", clock(block, "hit_time")),
        (false, true) => "open now".into(),
        (false, false) => String::new(),
    };
    let end = format!(
        "{}{}",
        if block["anchored"] == true { ' ' } else { '~' },
        clock(block, "block_end")
    );
    merged(
        block.clone(),
        json!({"block_start": minute(&block["block_start"]), "end": end, "remark": remark}),
    )
}

fn clock<'a>(row: &'a Value, key: &str) -> &'a str {
    row.text(key).get(11..16).unwrap_or("-")
}

/// How near each workspace is to its limit, as labelled sentences.
pub fn outlook(live: &Rows, learned: &Rows) -> Vec<(&'static str, String)> {
    let all = Rows { list: [live.list.clone(), learned.list.clone()].concat(), ..Rows::default() };
    let whose = |row: &Value| {
        if spans_workspaces(&all) { format!("{}: ", row.text("workspace")) } else { String::new() }
    };
    let mut facts = Vec::new();
    for block in &live.list {
        facts.push(("This block", whose(block) + &describe_live(block)));
        let limit = learned.list.iter().find(|limit| limit["workspace"] == block["workspace"]);
        facts.push((
            "Limit",
            match limit {
                Some(limit) => {
                    format!("{} {}", describe_limit(limit), compare(block, limit)).trim_end().into()
                }
                None => "Not learned yet, for want of a hit. `tokenledger report limits` can do without one.".into(),
            },
        ));
    }
    if live.list.is_empty() {
        facts.push(("This block", "None is open. The next request starts one.".into()));
        facts.extend(
            learned.list.iter().map(|limit| ("Limit", whose(limit) + &describe_limit(limit))),
        );
    }
    facts
}

fn describe_live(block: &Value) -> String {
    let about = if block["anchored"] == true { "" } else { "about " };
    let reset = format!(
        "resets at {about}{} (in {})",
        clock(block, "block_end"),
        duration(block.number("seconds_left"))
    );
    let Some(value) = block["value_usd"].as_f64().map(usd) else {
        return format!(
            "{}, none with a known price; {reset}.",
            counted(block.number("requests"), "request")
        );
    };
    if block["limit_hit"] == true {
        return format!(
            "{value} used. The limit was hit at {}, and {reset}.",
            clock(block, "hit_time")
        );
    }
    let (pace, projected) = (usd(block.number("usd_per_hour")), usd(block.number("projected_usd")));
    format!("{value} used; {reset}. At {pace} an hour it will reach {projected}.")
}

fn describe_limit(limit: &Value) -> String {
    let (median, samples) = (usd(limit.number("median_usd")), limit.number("samples"));
    let low = if samples > 1.0 {
        format!(" (10th percentile {})", usd(limit.number("p10_usd")))
    } else {
        String::new()
    };
    format!("About {median} a block{low}, learned from {}.", counted(samples, "hit"))
}

fn compare(block: &Value, limit: &Value) -> String {
    if block["limit_hit"] == true || block["value_usd"].is_null() {
        return String::new();
    }
    let (median, used) = (limit.number("median_usd"), block.number("value_usd"));
    let share = percent(used / median);
    if used >= median {
        format!("This block is at {share} of that, so a hit could come at any time.")
    } else if block.number("projected_usd") > median {
        let left = duration((median - used) / block.number("usd_per_hour") * 3600.0);
        format!(
            "This block is at {share}, and at this pace gets there in {left}, before the reset."
        )
    } else {
        format!("This block is at {share}, and at this pace stays under it.")
    }
}
