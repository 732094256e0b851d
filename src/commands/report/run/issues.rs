//! What notes add to the report: issues, their sizes, waves and fences.

use serde_json::{Value, json};
use tokenledger_proto::wording::{self, counted};
use tokenledger_query::timeline::Timeline;
use tokenledger_query::timeline::notes::{Fence, Issue, Notes, Wave};

use crate::commands::report::output::merged;
use crate::terminal::cell::{
    Cell, count, elapsed, joined, name, shown_name, text, tokens, usd, value,
};
use crate::terminal::page::Page;
use crate::terminal::table::Table;

const INSUFFICIENT: &str = "insufficient samples";

/// What an issue with no request of its own used: nothing, unless no request at all was recorded.
fn unused(run: &Timeline) -> Option<u8> {
    run.totals().map(|_| 0)
}

pub fn json(run: &Timeline) -> Value {
    let (notes, none) = (&run.notes, unused(run));
    let issue = |issue: &Issue| {
        let phases = issue.phases().map(|(phase, ms)| json!({"phase": phase, "duration_ms": ms}));
        let mut row = merged(json!(issue), json!({"phases": Value::from_iter(phases)}));
        for key in ["phase_ms", "amounts"] {
            row.as_object_mut().and_then(|fields| fields.shift_remove(key));
        }
        let unused = json!({"requests": none, "total_tokens": none, "value_usd": none});
        merged(row, issue.amounts.map_or(unused, |amounts| json!(amounts)))
    };
    let scores = notes.scores();
    json!({
        "issues": Value::from_iter(notes.issues.iter().map(issue)),
        "sizes": notes.sizes,
        "size_scores": if scores.is_empty() { json!(INSUFFICIENT) } else { Value::from_iter(scores) },
        "waves": notes.waves,
        "fences": notes.fences,
        "deferred": notes.deferred(),
    })
}

pub fn describe(page: &mut Page, run @ Timeline { notes, .. }: &Timeline) {
    if !notes.issues.is_empty() {
        describe_issues(page, &notes.issues, unused(run));
        let sizes = Table::new(&notes.sizes)
            .column("Size", |size| name(&size.size))
            .column("Finished", |size| count(size.samples))
            .column("Median", |size| elapsed(size.median_ms));
        page.table(sizes);
        let scores = notes.scores().into_iter().map(|(size, score)| format!("{size} = {score}"));
        let scores = Some(joined(scores)).filter(|text| !text.is_empty());
        page.facts(&[(
            "Suggested size scores",
            scores.unwrap_or("too few finished issues".into()),
        )]);
    }
    if !notes.waves.is_empty() {
        describe_waves(page, &notes.waves);
    }
    if !notes.fences.is_empty() {
        describe_fences(page, notes);
    }
}

fn describe_issues(page: &mut Page, issues: &[Issue], none: Option<u8>) {
    let status = |issue: &Issue| match (issue.finished_at, issue.status.as_str()) {
        (None, "") => name("open"),
        (None, status) => name(&format!("{status} (open)")),
        (Some(_), "") => name("finished"),
        (Some(_), status) => name(status),
    };
    let table = Table::new(issues)
        .column("Issue", |issue| name(&issue.issue))
        .optional(2, "Size", |issue| name(&issue.size))
        .column("Status", status)
        .column("Took", |issue| elapsed(issue.duration_ms))
        .optional(1, "Tokens", |issue| {
            tokens(issue.amounts.map(|own| own.total_tokens).or(none.map(u64::from)))
        })
        .column("Value", |issue| match issue.amounts {
            Some(own) => value(own.value_usd, own.unpriced_calls),
            None => usd(none.map(f64::from)),
        });
    page.table(table);

    let step = |(phase, ms): (&String, Option<f64>)| {
        format!("{phase} {}", ms.map_or("(open)".into(), wording::elapsed))
    };
    let mut facts = Vec::new();
    for issue in issues.iter().filter(|issue| issue.phases().next().is_some()) {
        let label = if facts.is_empty() { "Phases" } else { "" };
        facts.push((label, format!("{}: {}", issue.issue, joined(issue.phases().map(step)))));
    }
    page.facts(&facts);
}

fn describe_waves(page: &mut Page, waves: &[Wave]) {
    let slowest = |wave: &Wave| match wave.slowest_ms.map(wording::elapsed) {
        Some(took) => name(&format!("{} ({took})", wave.slowest_issue)),
        None => name("-"),
    };
    let table = Table::new(waves)
        .column("Wave", |wave| count(wave.wave))
        .optional(1, "Issues", |wave| {
            Cell::Name(joined(wave.issues.iter().map(|it| shown_name(it))))
        })
        .column("Took", |wave| elapsed(wave.wall_ms))
        .column("Slowest", slowest)
        .column("Others waited", |wave| elapsed(wave.idle_ms));
    page.table(table);
}

fn describe_fences(page: &mut Page, notes: &Notes) {
    let overlap = |fence: &Fence| {
        let path = |nth: usize| fence.paths.as_ref().and_then(|paths| paths[nth].as_ref());
        let hashes = fence.overlap.iter().enumerate();
        Cell::Name(joined(hashes.map(|(nth, hash)| shown_name(path(nth).unwrap_or(hash)))))
    };
    let table = Table::new(&notes.fences)
        .column("Issue", |fence| name(&fence.issue))
        .column("Action", |fence| text(&fence.action))
        .column("Files shared with other work", overlap);
    page.table(table);
    let deferred = Some(notes.deferred().join(", ")).filter(|text| !text.is_empty());
    let hits = counted(notes.fences.len() as u64, "time");
    page.text(format!("Work overlapped {hits}. Deferred: {}.", deferred.unwrap_or("none".into())));
}
