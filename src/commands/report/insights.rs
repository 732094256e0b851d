//! `report insights`

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::output::Report;
use super::rankings::spans_workspaces;
use super::source::{Fields, Source};
use crate::terminal::figures::usd;

pub async fn run(source: &Source<'_>) -> Result<Report> {
    let scope = &source.scope;
    scope.require_whole_workspaces("an insight")?;
    ensure!(
        scope.since.is_none() && scope.until.is_none(),
        "--since and --until do not apply: insights are about the last seven days"
    );
    let rows = source
        .rows(format!(
            "SELECT * FROM insights WHERE {} \
             ORDER BY workspace, severity != 'warning', value_usd DESC, rule, subject",
            scope.matching(&["workspace"])
        ))
        .await?;

    let mut page = source.page("Insights from the last seven days");
    if rows.list.is_empty() {
        let is_empty = source.rows("SELECT 1 FROM usage LIMIT 1").await?.list.is_empty();
        page.text(if is_empty { source.nothing_found() } else { "Nothing stands out." });
    }
    for insight in &rows.list {
        let whose = match spans_workspaces(&rows) {
            true => format!("{}: ", insight.text("workspace")),
            false => String::new(),
        };
        let label = if insight["severity"] == "warning" { "Warning" } else { "Notice " };
        let mut facts = vec![(label, whose + insight.text("evidence"))];
        facts.extend(worth(insight).map(|worth| ("  Worth", worth)));
        facts.push(("  To do", insight.text("action").into()));
        page.facts(&facts);
    }
    Ok(Report { name: "insights", page, rows, extra: json!({}) })
}

/// The insight's dollars, and what they are.
fn worth(insight: &Value) -> Option<String> {
    let meaning = match insight.text("rule") {
        "limit_pressure" => "more than the week before",
        "cache_hit_rate" | "cache_rebuilds" => "more than reading the cache",
        "opus_heavy" => "of difference",
        "subagent_share" => "in subagents",
        "runaway_session" => "in this session",
        "unseen_usage" => "that was not tracked, by estimate",
        "price_drift" => "between the two",
        "plan_fit" => "a month less than the price",
        _ => "",
    };
    Some(format!("{} {meaning}", usd(insight["value_usd"].as_f64()?)))
}
