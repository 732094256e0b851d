//! `report quality`

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::json;
use tokenledger_proto::wording::{self, counted};
use tokenledger_query::Filter;
use tokenledger_query::quality::{Counts, DroppedAttributes, Quality};

use super::output::Report;
use super::reporter::Reporter;
use crate::terminal::cell::{count, name, time, tokens, usd};
use crate::terminal::page::Page;
use crate::terminal::table::{ALWAYS, Table};

const UNSEEN: &str = "Not in the ledger: claude.ai chat, cloud sessions, and machines that \
                          send nothing here. They count toward your limits all the same.";

pub async fn run(reporter: &Reporter<'_>) -> Result<Report> {
    let reader = &reporter.reader;
    let (rows, skipped, refusals, without_usage, dropped) = tokio::try_join!(
        reader.quality(),
        reader.skipped_lines(),
        reader.refusals(),
        reader.calls_without_usage(),
        reader.dropped_attributes(),
    )?;
    let totals = Counts::total(&rows);
    let mut page = reporter.page("Data quality");
    if rows.is_empty() {
        page.text(reporter.nothing_found());
    } else {
        sources(&mut page, &rows, &totals);
        let models = Counts::by(&rows, |row| &row.model);
        unpriced(&mut page, reporter, &models);
        disagreements(&mut page, &models, &totals);
    }
    if !skipped.is_empty() {
        page.text(
            "Some transcripts or lines were not understood. A newer tokenledger may read them.",
        );
        let table = Table::new(&skipped)
            .column("Machine", |row| name(&row.machine))
            .column("Reason", |row| name(&row.reason))
            .column("Record type", |row| name(&row.record_type))
            .column("Lines", |row| count(row.lines));
        page.table(table);
    } else if !rows.is_empty() {
        page.text("Every transcript line was understood.");
    }
    if !refusals.is_empty() {
        page.text(
            "Uploads from these machines were refused for coming from the wrong Claude account.",
        );
        let table = Table::new(&refusals)
            .column("Workspace", |row| name(&row.workspace))
            .column("Machine", |row| name(&row.machine))
            .column("Reason", |row| name(&row.reason))
            .optional(1, "First", |row| time(row.first))
            .column("Last", |row| time(row.last));
        page.table(table);
    }
    if !without_usage.is_empty() {
        let remedies = BTreeSet::from_iter(without_usage.iter().map(|row| row.remedy.as_str()));
        let remedies = Vec::from_iter(remedies).join(" ");
        page.text(format!("These calls came with no usage, so no total has them. {remedies}"));
        let table = Table::new(&without_usage)
            .column("Agent", |row| name(&row.agent))
            .column("Provider", |row| name(&row.provider))
            .column("Model", |row| name(&row.model))
            .column("Calls", |row| count(row.calls));
        page.table(table);
    }
    dropped_attributes(&mut page, &dropped);
    let is_narrower = |filter: &Filter| ![Filter::Workspace, Filter::Machine].contains(filter);
    if skipped.len() + refusals.len() + dropped.len() > 0
        && reader.scope.filters.keys().any(is_narrower)
    {
        page.note("Only --workspace and --machine apply to unread lines, refused uploads and dropped attributes.");
    }
    let is_unknown = |it: &Filter| is_narrower(it) && ![Filter::Sender, Filter::Agent].contains(it);
    if !without_usage.is_empty() && reader.scope.filters.keys().any(is_unknown) {
        page.note(
            "Only --workspace, --machine, --sender and --agent apply to calls with no usage.",
        );
    }
    page.note(UNSEEN);
    Ok(Report::new("quality", page, &rows)?.with(json!({
        "totals": totals,
        "skipped_lines": skipped,
        "refusals": refusals,
        "calls_without_usage": without_usage,
        "dropped_attributes": dropped,
    })))
}

fn dropped_attributes(page: &mut Page, dropped: &[DroppedAttributes]) {
    if dropped.is_empty() {
        return;
    }
    let all = counted(dropped.iter().map(|row| row.attributes).sum(), "custom attribute");
    page.text(format!("Calls were stored without {all}, so breakdowns by those miss them."));
    let table = Table::new(dropped)
        .column("Machine", |row| name(&row.machine))
        .column("Reason", |row| name(&row.reason.replace('_', " ")))
        .column("Calls", |row| count(row.calls))
        .column("Dropped", |row| count(row.attributes));
    page.table(table);
    let remedies = BTreeSet::from_iter(dropped.iter().map(|row| ("", row.remedy.clone())));
    page.facts(&Vec::from_iter(remedies));
}

fn sources(page: &mut Page, rows: &[Quality], totals: &Counts) {
    let senders = Counts::by(rows, |row| &row.sender);
    sources_by(page, "Machine", &Counts::by(rows, |row| &row.machine), totals);
    if senders.len() > 1 {
        sources_by(page, "Agent", &senders, totals);
    }
    let claude_code = senders.iter().find(|(sender, _)| *sender == "claude-code");
    if claude_code.is_some_and(|(_, sum)| sum.transcript_only == sum.requests) {
        page.text(
            "No telemetry has arrived from Claude Code. It makes some requests that it leaves out \
             of its transcripts, so its totals are a little low.",
        );
    }
}

fn sources_by(
    page: &mut Page,
    heading: &'static str,
    parts: &[(&String, Counts)],
    totals: &Counts,
) {
    let table = Table::summing(parts, |(_, counts)| counts)
        .column(heading, |(part, _)| name(part))
        .summed(1, "Requests", |sum| count(sum.requests))
        .summed(ALWAYS, "Both\nsources", |sum| count(sum.in_both))
        .summed(ALWAYS, "Transcript\nonly", |sum| count(sum.transcript_only))
        .summed(ALWAYS, "Telemetry\nonly", |sum| count(sum.telemetry_only));
    page.table(table.total("Total", totals));
}

fn unpriced(page: &mut Page, reporter: &Reporter<'_>, models: &[(&String, Counts)]) {
    let table = Table::new(models.iter().filter(|(_, sum)| sum.unpriced_calls > 0))
        .column("Model", |(model, _)| name(model))
        .column("Calls", |(_, sum)| count(sum.unpriced_calls))
        .column("Tokens", |(_, sum)| tokens(sum.unpriced_tokens));
    if table.is_empty() {
        return page.text("Every call has a price.");
    }
    let file = reporter.prices_file.as_ref().map(|path| path.display().to_string());
    let file = file.unwrap_or("the receiver's prices.toml".into());
    page.text(format!("These calls have no price, so they add no value. Add prices in {file}."));
    page.table(table);
}

fn disagreements(page: &mut Page, models: &[(&String, Counts)], totals: &Counts) {
    if totals.compared_calls == 0 {
        return;
    }
    let calls = counted(totals.compared_calls, "call");
    if totals.disagreeing_calls == 0 {
        return page.text(format!(
            "Our value agrees with the client's own figure on the {calls} that had one."
        ));
    }
    page.text(format!(
        "Our value is over 1% from the client's own figure on {} of {calls}.",
        wording::count(totals.disagreeing_calls)
    ));
    let table = Table::new(models.iter().filter(|(_, sum)| sum.disagreeing_calls > 0))
        .column("Model", |(model, _)| name(model))
        .optional(1, "Compared", |(_, sum)| count(sum.compared_calls))
        .column("Differ", |(_, sum)| count(sum.disagreeing_calls))
        .column("Ours", |(_, sum)| usd(sum.compared_value_usd))
        .column("Client's", |(_, sum)| usd(sum.compared_reported_usd));
    page.table(table);
}
