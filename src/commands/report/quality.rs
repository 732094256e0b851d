//! `report quality`

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::{Value, json};

use super::listing::REQUESTS;
use super::output::{Report, merged};
use super::source::{Fields, Source, sum};
use crate::terminal::figures::{count, counted};
use crate::terminal::page::Page;
use crate::terminal::table::{Column, Format, Table};

const COUNTS: [&str; 10] = [
    "requests",
    "in_both",
    "transcript_only",
    "telemetry_only",
    "unpriced_calls",
    "unpriced_tokens",
    "compared_calls",
    "disagreeing_calls",
    "compared_value_usd",
    "compared_reported_usd",
];
const MODEL: Column = Column::new("Model", "model", Format::Name);

const UNSEEN: &str = "Not in the ledger: claude.ai chat, cloud sessions, and machines that \
                          send nothing here. They count toward your limits all the same.";

pub async fn run(source: &Source<'_>) -> Result<Report> {
    let scope = &source.scope;
    let (rows, skipped, refusals) = tokio::try_join!(
        source.rows(format!(
            "SELECT * FROM {} ORDER BY workspace, machine, model",
            scope.view("quality")?
        )),
        source.rows(format!(
            "SELECT workspace, machine, reason, record_type, sum(s.lines) AS lines
             FROM skipped_lines AS s WHERE {} AND {} GROUP BY ALL ORDER BY lines DESC, 1, 2, 3, 4",
            scope.in_range()?,
            scope.matching(&["workspace", "machine"]),
        )),
        source.rows(format!(
            "SELECT workspace, machine, reason, min(time) AS first, max(last_time) AS last
             FROM refusals WHERE {} AND {} GROUP BY ALL ORDER BY last DESC, 1, 2, 3",
            scope.in_range()?,
            scope.matching(&["workspace", "machine"]),
        )),
    )?;
    let totals = sum(&rows.list, &COUNTS);
    let mut page = source.page("Data quality");
    if rows.list.is_empty() {
        page.text(source.nothing_found());
    } else {
        sources(&mut page, &rows.list, &totals);
        let models = totals_by("model", &rows.list);
        unpriced(&mut page, source, &models);
        disagreements(&mut page, &models, &totals);
    }
    if !skipped.list.is_empty() {
        page.text("Some transcript lines were not understood. A newer tokenledger may read them.");
        let columns = [
            Column::new("Machine", "machine", Format::Name),
            Column::new("Reason", "reason", Format::Name),
            Column::new("Record type", "record_type", Format::Name),
            Column::new("Lines", "lines", Format::Count),
        ];
        page.table(&Table::new(&columns, &skipped.list));
    } else if !rows.list.is_empty() {
        page.text("Every transcript line was understood.");
    }
    refused(&mut page, &refusals.list);
    let without_usage = super::agents::calls_without_usage(source, &mut page).await?;
    page.note(UNSEEN);
    let extra = json!({"totals": totals, "skipped_lines": skipped.list, "refusals": refusals.list});
    let extra = merged(extra, json!({"calls_without_usage": without_usage}));
    Ok(Report { name: "quality", page, rows, extra })
}

fn totals_by(key: &str, rows: &[Value]) -> Vec<Value> {
    let mut groups: BTreeMap<&str, Vec<&Value>> = BTreeMap::new();
    rows.iter().for_each(|row| groups.entry(row.text(key)).or_default().push(row));
    groups.into_iter().map(|(name, rows)| merged(sum(rows, &COUNTS), json!({key: name}))).collect()
}

fn sources(page: &mut Page, rows: &[Value], totals: &Value) {
    let columns = [
        Column::new("Machine", "machine", Format::Name),
        REQUESTS.optional(1),
        Column::new("Both\nsources", "in_both", Format::Count),
        Column::new("Transcript\nonly", "transcript_only", Format::Count),
        Column::new("Telemetry\nonly", "telemetry_only", Format::Count),
    ];
    let total = Some(merged(totals.clone(), json!({"machine": "Total"})));
    page.table(&Table { total, ..Table::new(&columns, &totals_by("machine", rows)) });
    if totals["transcript_only"] == totals["requests"] {
        page.text(
            "No telemetry has arrived. Claude Code makes some requests that it leaves out of its \
             transcripts, so these totals are a little low.",
        );
    }
}

fn refused(page: &mut Page, refusals: &[Value]) {
    if refusals.is_empty() {
        return;
    }
    page.text("Uploads from these machines were refused for coming from the wrong Claude account.");
    let columns = [
        Column::new("Workspace", "workspace", Format::Name),
        Column::new("Machine", "machine", Format::Name),
        Column::new("Reason", "reason", Format::Name),
        Column::new("First", "first", Format::Time).optional(1),
        Column::new("Last", "last", Format::Time),
    ];
    page.table(&Table::new(&columns, refusals));
}

fn having(key: &str, rows: &[Value]) -> Vec<Value> {
    rows.iter().filter(|row| row.number(key) > 0.0).cloned().collect()
}

fn unpriced(page: &mut Page, source: &Source<'_>, models: &[Value]) {
    let unpriced = having("unpriced_calls", models);
    if unpriced.is_empty() {
        return page.text("Every call has a price.");
    }
    let file = source.context.home.config.join("prices.toml");
    page.text(format!(
        "These calls have no price, so they add no value. Add prices in {}.",
        file.display()
    ));
    let columns = [
        MODEL,
        Column::new("Calls", "unpriced_calls", Format::Count),
        Column::new("Tokens", "unpriced_tokens", Format::Tokens),
    ];
    page.table(&Table::new(&columns, &unpriced));
}

fn disagreements(page: &mut Page, models: &[Value], totals: &Value) {
    let (compared, differing) =
        (totals.number("compared_calls"), totals.number("disagreeing_calls"));
    if compared == 0.0 {
        return;
    }
    let calls = counted(compared, "call");
    if differing == 0.0 {
        return page.text(format!(
            "Our value agrees with the client's own figure on the {calls} that had one."
        ));
    }
    page.text(format!(
        "Our value is over 1% from the client's own figure on {} of {calls}.",
        count(differing)
    ));
    let columns = [
        MODEL,
        Column::new("Compared", "compared_calls", Format::Count).optional(1),
        Column::new("Differ", "disagreeing_calls", Format::Count),
        Column::new("Ours", "compared_value_usd", Format::Usd),
        Column::new("Client's", "compared_reported_usd", Format::Usd),
    ];
    page.table(&Table::new(&columns, &having("disagreeing_calls", models)));
}
