//! `report summary`: how much, how near the limit, on what, whether the plan pays, what is missing.

use anyhow::Result;
use jiff::ToSpan;
use serde::Serialize;
use serde_json::{Value, json};
use tokenledger_proto::wording::{counted, percent, short_count, usd};
use tokenledger_query::Accounts;
use tokenledger_query::blocks::{LearnedLimit, LiveBlock};
use tokenledger_query::limits::LimitStatus;
use tokenledger_query::plan::Cycle;
use tokenledger_query::summary::{Leader, RecentPeriod, TREND_DAYS, Totals};

use super::labels::Labels;
use super::output::Report;
use super::reporter::Reporter;
use super::{beyond_plan, blocks, plan};
use crate::terminal::cell::{joined, shown_model, shown_name, text};
use crate::terminal::chart::sparkline;
use crate::terminal::page::{Fact, Page};
use crate::terminal::table::Table;
use crate::terminal::text::clip;

const LEADER_WIDTH: usize = 24;

pub async fn run(reporter: &Reporter<'_>) -> Result<Report> {
    let (summary, now) = tokio::try_join!(reporter.reader.summary(), Present::read(reporter))?;
    let mut page = Page::new(reporter.screen);
    if let Some(first_day) = summary.first_day {
        let when = match reporter.reader.scope.is_everything() {
            true => format!(" since {first_day}"),
            false => reporter.describe_scope(),
        };
        page.heading(headline(&summary.totals, &when));
        if summary.periods.iter().any(|period| period.amounts.total_tokens > 0) {
            list_periods(&mut page, &summary.periods);
        }
        let mut facts = now.as_ref().map(Present::facts).unwrap_or_default();
        if summary.totals.beyond_plan_usd > 0.0 {
            let value = usd(summary.totals.beyond_plan_usd);
            let text = format!("{value} of the total was served while the plan was used up.");
            facts.push((beyond_plan::LABEL, text));
        }
        if summary.senders.len() > 1 {
            // The two lines below may be of fewer days.
            let when = if summary.leaders_are_recent { " (in all)" } else { "" };
            facts.push(("Agents", joined(summary.senders.iter().map(describe_sender)) + when));
        }
        let when = if summary.leaders_are_recent { &format!(" ({TREND_DAYS} days)") } else { "" };
        facts.push(("Projects", describe_leaders(&summary.top_projects, shown_name) + when));
        facts.push(("Models", describe_leaders(&summary.top_models, shown_model) + when));
        if summary.totals.amounts.unpriced_calls > 0 {
            let calls = counted(summary.totals.amounts.unpriced_calls, "call");
            facts.push(("Missing", format!("* Values leave out {calls} with no known price.")));
        }
        page.facts(&facts);
        page.note("More: tokenledger top, dashboard, report daily, report usage, --help");
    } else {
        page.text(reporter.nothing_found());
    }
    let top = |key: &str, leaders: &[Leader]| -> Value {
        let row = |it: &Leader| json!({key: it.name, "value_usd": it.value_usd, "share": it.share});
        leaders.iter().map(row).collect()
    };
    let extra = json!({
        "totals": summary.totals,
        "top_projects": top("project", &summary.top_projects),
        "top_models": top("model", &summary.top_models),
        "senders": top("sender", &summary.senders),
    });
    let report = Report::new("summary", page, &summary.periods)?;
    Ok(report.with(extra).with(json!(now.unwrap_or_default())))
}

/// Where whole accounts stand now.
#[derive(Default, Serialize)]
struct Present {
    live: Vec<LiveBlock>,
    learned_limits: Vec<LearnedLimit>,
    /// The open windows whose use is known.
    limits: Vec<LimitStatus>,
    plan: Vec<Cycle>,
    /// Those too that are closed, or of a limit that is not known.
    #[serde(skip)]
    all_limits: Vec<LimitStatus>,
    #[serde(skip)]
    accounts: Accounts,
}

impl Present {
    /// It is left out of a summary of the past, or of a part.
    async fn read(reporter: &Reporter<'_>) -> Result<Option<Self>> {
        let (reader, scope) = (&reporter.reader, &reporter.reader.scope);
        if scope.narrowed_by().is_some() || scope.until.is_some_and(|until| until <= scope.now) {
            return Ok(None);
        }
        let blocks = async {
            let live = reader.live_blocks().await?;
            // It reads all history, and matters only to an open block.
            let learned =
                if live.is_empty() { Vec::new() } else { reader.learned_limits().await? };
            Ok((live, learned))
        };
        let present = reader.between(scope.now, scope.now + 1.second());
        let ((live, learned_limits), all_limits, plan, accounts) = tokio::try_join!(
            blocks,
            reader.limit_status(),
            present.plan_cycles(),
            reader.accounts(),
        )?;
        let limits = all_limits.iter().filter(|it| it.used_percent.is_some()).cloned().collect();
        Ok(Some(Self { live, learned_limits, limits, plan, all_limits, accounts }))
    }

    fn facts(&self) -> Vec<Fact> {
        let whose = self.all_limits.iter().map(|limit| &limit.account);
        let whose = whose.chain(self.plan.iter().map(|cycle| &cycle.account));
        let labels = Labels::of(self.accounts.clone(), whose);
        let blocks = blocks::outlook(&self.live, &self.all_limits, &labels);
        [blocks, plan::outlook(&self.plan, &labels)].concat()
    }
}

fn headline(Totals { amounts, sessions, .. }: &Totals, when: &str) -> String {
    let worth = match amounts.value_usd {
        Some(value) => format!("worth {} at API prices", usd(value)),
        None => "none with a known price".into(),
    };
    let (requests, tokens) =
        (counted(amounts.requests, "request"), short_count(amounts.total_tokens));
    let sessions = (*sessions > 0).then(|| format!(" in {}", counted(*sessions, "session")));
    format!("{requests}{}{when}: {tokens} tokens, {worth}.", sessions.unwrap_or_default())
}

fn list_periods(page: &mut Page, periods: &[RecentPeriod]) {
    let change = |change: f64| format!("{:+5.0}%", change * 100.0);
    let table = Table::summing(periods, |period| &period.amounts)
        .column("", |period| text(&period.period))
        .requests(3)
        .tokens(2)
        .value()
        .optional(1, "Change", |period| text(period.change.map(change).unwrap_or_default()))
        .optional(4, "By day", |period| text(sparkline(&period.trend)));
    page.table(table);
}

fn describe_sender(sender: &Leader) -> String {
    format!("{} {}", shown_name(&sender.name), sender.value_usd.map_or("unpriced".into(), usd))
}

fn describe_leaders(leaders: &[Leader], shown: fn(&str) -> String) -> String {
    joined(leaders.iter().map(|leader| {
        let name = clip(&shown(&leader.name), LEADER_WIDTH);
        match leader.share {
            Some(share) if share > 0.0 => format!("{name} {}", percent(share)),
            _ => name,
        }
    }))
}
