//! What was done in the time: tool calls, files read, and tokens.

use tokenledger_proto::wording::{self, counted};
use tokenledger_query::timeline::{Calls, Timeline};

use super::{MAIN_THREAD, NOT_AVAILABLE};
use crate::commands::report::listing::explain_value;
use crate::terminal::cell::{Cell, count, elapsed, joined, model, name, tokens};
use crate::terminal::page::Page;
use crate::terminal::table::{ALWAYS, Table};

/// `programs` are those that this machine's settings name.
pub fn describe(page: &mut Page, run: &Timeline, programs: &[String]) {
    page.heading("What was done");
    let (tools, called) = (run.tools("tool"), run.tools("program"));
    let has_failures = tools.iter().any(|tool| tool.calls.failures.is_some());
    for (heading, rows) in [("Tool", &tools), ("Program", &called)] {
        let table = Table::new(rows)
            .column(heading, |tool| name(&tool.name))
            .column("Calls", |tool| count(tool.calls.calls))
            .column("Failed", |tool| count(tool.calls.failures))
            .only_if(has_failures)
            .optional(1, "Unfinished", |tool| count(tool.calls.unfinished))
            .only_if(rows.iter().any(|tool| tool.calls.unfinished != 0))
            .column("Time", |tool| elapsed(tool.calls.duration_ms))
            .optional(2, "", |tool| Cell::Bar(tool.calls.duration_ms));
        if !table.is_empty() {
            page.table(table);
        }
    }

    let none = |is_known: bool| if is_known { "none" } else { NOT_AVAILABLE }.to_owned();
    let tests = run.tools("test").pop().map(|tests| test_runs(&tests.calls));
    let facts = [
        tools.is_empty().then(|| ("Tool calls", none(run.has_tools()))),
        (!tools.is_empty() && !has_failures).then(|| ("Failures", none(false))),
        Some(("Test runs", tests.unwrap_or(none(run.has_commands)))),
        (called.is_empty() && !programs.is_empty()).then(|| ("Programs", none(run.has_commands))),
        run.files.is_empty().then(|| ("Files read", none(run.has_files))),
    ];
    page.facts(&Vec::from_iter(facts.into_iter().flatten()));

    if !run.files.is_empty() {
        let table = Table::new(&run.files)
            .column("File", |file| name(file.path.iter().flatten().next().unwrap_or(&file.file_id)))
            .column("Reads", |file| count(file.reads))
            .optional(1, "Bytes", |file| tokens(file.bytes))
            .column("Tokens\n(estimate)", |file| tokens(file.tokens));
        page.table(table);
    }
}

fn test_runs(tests: &Calls) -> String {
    let parts = [
        Some(wording::count(tests.calls)),
        tests.failures.map(|failures| format!("of which {} failed", wording::count(failures))),
        tests.duration_ms.map(|ms| format!("in {}", wording::elapsed(ms))),
    ];
    joined(parts.into_iter().flatten())
}

pub fn describe_costs(page: &mut Page, run: &Timeline) {
    page.heading("Tokens and value");
    let totals = run.totals();
    if let Some(totals) = &totals {
        let label = if totals.partial { "Total (partial)" } else { "Total" };
        let headings = &["Role", "Model", "Issue", "Size"];
        for &heading in if run.notes.issues.is_empty() { &headings[..2] } else { headings } {
            let shown = if heading == "Model" { model } else { name };
            let shown = |it: &str| {
                shown(if (heading, it) == ("Role", "orchestrator") { MAIN_THREAD } else { it })
            };
            let table = Table::summing(run.costs_by(&heading.to_lowercase()), |cost| &cost.amounts)
                .column(heading, |cost| shown(&cost.name))
                .requests(1)
                .tokens(ALWAYS)
                .value()
                .value_bar(2);
            page.table(if heading == "Role" { table.total(label, &totals.amounts) } else { table });
        }
    } else {
        page.facts(&[("Requests", NOT_AVAILABLE.to_owned())]);
    }
    let gaps = [
        (totals.as_ref().map_or(0, |totals| totals.amounts.unpriced_calls), "unpriced request"),
        (run.missing_transcripts(), "missing transcript"),
    ];
    let gaps = gaps.iter().filter(|(number, _)| *number > 0);
    let gaps = Vec::from_iter(gaps.map(|(number, noun)| counted(*number, noun)));
    if !gaps.is_empty() {
        page.text(format!("The totals are partial: {}.", gaps.join(" and ")));
    }
    if let Some(totals) = totals {
        explain_value(page, &totals.amounts);
    }
}
