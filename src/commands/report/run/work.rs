//! What was done in the time: tool calls, files read, and tokens.

use serde_json::{Value, json};

use super::{NOT_AVAILABLE, Run};
use crate::commands::report::listing::{REQUESTS, TOKENS, VALUE, VALUE_BAR, explain_value};
use crate::commands::report::output::merged;
use crate::commands::report::source::Fields;
use crate::terminal::figures::{count, counted, elapsed};
use crate::terminal::page::Page;
use crate::terminal::table::{Column, Format, Table};

/// `programs` are those that this machine's settings name.
pub fn describe(page: &mut Page, run: &Run, programs: &[String]) {
    let tools = run.tools_of("tool");
    let has_failures = tools.iter().any(|tool| !tool["failures"].is_null());
    let calls = |heading, rows: &[Value]| {
        let mut columns = vec![
            Column::new(heading, "name", Format::Name),
            Column::new("Calls", "calls", Format::Count),
        ];
        columns.extend(has_failures.then_some(Column::new("Failed", "failures", Format::Count)));
        if rows.iter().any(|row| row["unfinished"] != 0) {
            columns.push(Column::new("Unfinished", "unfinished", Format::Count).optional(1));
        }
        columns.push(Column::new("Time", "duration_ms", Format::Elapsed));
        columns.push(Column::new("", "duration_ms", Format::Bar).optional(2));
        Table::new(&columns, rows)
    };
    let called = run.tools_of("program");
    for (heading, rows) in [("Tool", &tools), ("Program", &called)] {
        if !rows.is_empty() {
            page.table(&calls(heading, rows));
        }
    }

    let none = |is_known: bool| if is_known { "none" } else { NOT_AVAILABLE }.to_owned();
    let has_commands = run.time["has_commands"] == true;
    let tests = run.tools_of("test").first().map_or_else(|| none(has_commands), test_runs);
    let facts = [
        tools.is_empty().then(|| ("Tool calls", none(run.has_tools()))),
        (!tools.is_empty() && !has_failures).then(|| ("Failures", none(false))),
        Some(("Test runs", tests)),
        (called.is_empty() && !programs.is_empty()).then(|| ("Programs", none(has_commands))),
        run.files.is_empty().then(|| ("Files read", none(run.time["has_files"] == true))),
    ];
    page.facts(&Vec::from_iter(facts.into_iter().flatten()));

    if !run.files.is_empty() {
        let named = |file: &Value| {
            let name = file["path"].as_str().unwrap_or(file.text("file_id"));
            merged(file.clone(), json!({"name": name}))
        };
        let columns = [
            Column::new("File", "name", Format::Name),
            Column::new("Reads", "reads", Format::Count),
            Column::new("Bytes", "bytes", Format::Tokens).optional(1),
            Column::new("~Tokens", "tokens", Format::Tokens),
        ];
        page.table(&Table::new(&columns, &Vec::from_iter(run.files.iter().map(named))));
    }
}

fn test_runs(tests: &Value) -> String {
    let parts = [
        Some(count(tests.number("calls"))),
        tests["failures"].as_f64().map(|failures| format!("of which {} failed", count(failures))),
        tests["duration_ms"].as_f64().map(|ms| format!("in {}", elapsed(ms))),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}

pub fn describe_costs(page: &mut Page, run: &Run) {
    let totals = run.totals();
    if totals.is_null() {
        page.facts(&[("Tokens and value", NOT_AVAILABLE.to_owned())]);
    } else {
        let label = if totals["partial"] == true { "Total (partial)" } else { "Total" };
        let mut total = Some(merged(totals.clone(), json!({"name": label})));
        let dimensions = [
            ("role", Column::new("Role", "name", Format::Name)),
            ("model", Column::new("Model", "name", Format::Model)),
            ("issue", Column::new("Issue", "name", Format::Name)),
            ("size", Column::new("Size", "name", Format::Name)),
        ];
        for (dimension, name) in &dimensions[..if run.notes.has_issues() { 4 } else { 2 }] {
            let columns = [*name, REQUESTS.optional(1), TOKENS, VALUE, VALUE_BAR.optional(2)];
            let rows = run.costs_by(dimension);
            page.table(&Table { total: total.take(), ..Table::new(&columns, &rows) });
        }
    }
    let gaps = [
        (totals.number("unpriced_calls"), "unpriced request"),
        (run.time.number("missing_transcripts"), "missing transcript"),
    ];
    let gaps = gaps.iter().filter(|(number, _)| *number > 0.0);
    let gaps = Vec::from_iter(gaps.map(|(number, noun)| counted(*number, noun)));
    if !gaps.is_empty() {
        page.text(format!("The totals are partial: {}.", gaps.join(" and ")));
    }
    if !totals.is_null() {
        explain_value(page, &totals);
    }
}
