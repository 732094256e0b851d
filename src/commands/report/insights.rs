//! `report insights`

use anyhow::{Result, ensure};
use tokenledger_proto::wording::usd;
use tokenledger_query::insights::Insight;

use super::labels::Labels;
use super::output::Report;
use super::reporter::Reporter;

pub async fn run(reporter: &Reporter<'_>) -> Result<Report> {
    let reader = &reporter.reader;
    reporter.require_whole_accounts("an insight")?;
    ensure!(
        reader.scope.since.is_none() && reader.scope.until.is_none(),
        "--since and --until do not apply: insights are about the last seven days"
    );
    let (rows, accounts) = tokio::try_join!(reader.insights(), reader.accounts())?;

    let mut page = reporter.page("Insights from the last seven days");
    if rows.is_empty() {
        let has_usage = reader.has_usage().await?;
        page.text(if has_usage { "Nothing stands out." } else { reporter.nothing_found() });
    }
    let labels = Labels::of(accounts, rows.iter().map(|insight| &insight.account));
    for insight in &rows {
        let label = if insight.severity == "warning" { "Warning" } else { "Notice " };
        let mut facts = vec![(label, labels.prefix(&insight.account) + &insight.evidence)];
        facts.extend(worth(insight).map(|worth| ("  Worth", worth)));
        facts.push(("  To do", insight.action.clone()));
        page.facts(&facts);
    }
    Report::new("insights", page, &rows)
}

/// The insight's dollars, and what they are.
fn worth(insight: &Insight) -> Option<String> {
    let meaning = match insight.rule.as_str() {
        "limit_pressure" => "more than the week before",
        "cache_hit_rate" | "cache_rebuilds" => "more than reading the cache",
        "opus_heavy" => "of difference",
        "subagent_share" => "in subagents",
        "context_tool" | "context_mcp_server" => "for carrying these results, by estimate",
        "context_rereads" => "for carrying the repeats, by estimate",
        "context_prefix" => "for carrying the prefix, by estimate",
        "runaway_session" => "in this session",
        "unseen_usage" => "that was not tracked, by estimate",
        "price_drift" => "between the two",
        "plan_fit" => "a month less than the price",
        _ => "",
    };
    Some(format!("{} {meaning}", usd(insight.value_usd?)))
}
