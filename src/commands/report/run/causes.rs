//! Why it was slow or dear: retries, loops, and the slowest turns and calls.

use serde_json::{Value, json};
use tokenledger_proto::last_component;
use tokenledger_proto::wording::{self, counted};
use tokenledger_query::Time;
use tokenledger_query::timeline::causes::{Loop, Retried, Step};
use tokenledger_query::timeline::{Subject, Timeline};

use crate::terminal::cell::{
    Cell, count, elapsed, joined, model, name, shown_name, text, tokens, usd, value,
};
use crate::terminal::page::Page;
use crate::terminal::table::Table;

pub fn json(run: &Timeline) -> Value {
    let (causes, retried) = (&run.causes, &run.causes.retries);
    json!({
        "retries": {
            "failures": retried.iter().map(|it| it.failures).sum::<u64>(),
            "retries": retried.iter().map(|it| it.retries).sum::<u64>(),
            "duration_ms": time_lost(retried),
            "is_upper_bound": retried.iter().any(|it| it.is_upper_bound),
            "requests": retried,
        },
        "loops": run.has_tools().then_some(&causes.loops),
        "slowest_turns": causes.turns,
        "slowest_requests": causes.slowest("request"),
        "slowest_tool_calls": run.has_tools().then(|| causes.slowest("tool")),
    })
}

fn time_lost(retried: &[Retried]) -> f64 {
    retried.iter().fold(0.0, |sum, it| sum + it.duration_ms)
}

/// `most` bounds the lists of retries and loops.
pub fn describe(page: &mut Page, subject: &Subject, run: &Timeline, most: usize) {
    let is_one_day = subject.first_seen.format("%F") == subject.last_seen.format("%F");
    let clock = |time: Time| text(time.format(if is_one_day { "%T" } else { "%m-%d %R" }));
    page.heading("Why it was slow or dear");
    let causes = &run.causes;
    let loops =
        if run.has_tools() { loops_in_words(&causes.loops) } else { super::NOT_AVAILABLE.into() };
    page.facts(&[("Retries", retries_in_words(&causes.retries)), ("Loops", loops)]);

    let retries = Table::new(causes.retries.iter().take(most))
        .column("Request at", |it| clock(it.started_at))
        .column("Cause", |it| name(&it.causes.join(", ")))
        .column("Failed\nattempts", |it| count(it.failures))
        .column("Time lost", |it| Cell::Figure(at_most(it.duration_ms, it.is_upper_bound)))
        .optional(1, "In the end", |it| text(&it.outcome));
    let loops = Table::new(causes.loops.iter().take(most))
        .column("Loop", |it| Cell::Name(cycle(it)))
        .column("Times", |it| count(it.rounds))
        .optional(3, "Failed", |it| count(it.failures))
        .optional(2, "In", |it| thread(&it.thread))
        .optional(1, "Started", |it| clock(it.started_at))
        .column("Took", |it| elapsed(it.duration_ms))
        .column("Value", |it| value(it.value_usd, it.unpriced_calls));
    show(page, retries);
    show(page, loops);
    if causes.retries.len().max(causes.loops.len()) > most {
        page.note(format!("Up to {most} of each are listed; --all lists all."));
    }

    let has_several = subject.session_ids.len() > 1;
    let turns = Table::new(&causes.turns)
        .column("Slowest turns", |it| text(format!("turn {}", it.turn)))
        .optional(3, "Session", |it| text(String::from_iter(it.session_id.chars().take(8))))
        .only_if(has_several)
        .optional(1, "Started", |it| clock(it.started_at))
        .column("Working", |it| elapsed(it.duration_ms))
        .optional(2, "Requests", |it| count(it.requests))
        .optional(2, "Tool calls", |it| count(it.tool_calls))
        .column("Value", |it| value(it.value_usd, it.unpriced_calls));
    let steps = |heading, kind, label: fn(&Step) -> Cell| {
        Table::new(causes.slowest(kind))
            .column(heading, label)
            .optional(2, "In", |it| thread(&it.thread))
            .optional(1, "Started", |it| clock(it.started_at))
            .column("Took", |it| elapsed(it.duration_ms))
    };
    let requests = steps("Slowest requests", "request", |it| model(&it.name))
        .optional(3, "Output", |it| tokens(it.output_tokens))
        .column("Value", |it| usd(it.value_usd));
    show(page, turns);
    show(page, requests);
    show(page, steps("Slowest tool calls", "tool", tool_call));
}

fn show<R>(page: &mut Page, table: Table<R>) {
    if !table.is_empty() {
        page.table(table);
    }
}

fn at_most(milliseconds: f64, is_upper_bound: bool) -> String {
    format!("{}{}", if is_upper_bound { "up to " } else { "" }, wording::elapsed(milliseconds))
}

fn retries_in_words(retried: &[Retried]) -> String {
    if retried.is_empty() {
        return "none recorded".into();
    }
    let attempts = counted(retried.iter().map(|it| it.failures).sum(), "failed attempt");
    let lost = at_most(time_lost(retried), retried.iter().any(|it| it.is_upper_bound));
    let said = format!("{attempts} in {}, losing {lost}", counted(retried.len() as u64, "request"));
    match retried.iter().filter(|it| it.outcome != "answered").count() {
        0 => said,
        unanswered => format!("{said}; {} got no answer", counted(unanswered as u64, "request")),
    }
}

fn loops_in_words(loops: &[Loop]) -> String {
    let Some(first) = loops.first() else { return "none found".into() };
    let sign = match &*first.sign {
        "failing" => ", failing nearly every time",
        "same_length" => ", asked for in replies of like length",
        _ => "",
    };
    let others = match loops.len() - 1 {
        0 => String::new(),
        more => format!("; and {}", counted(more as u64, "other loop")),
    };
    format!("{}, {} times in a row{sign}{others}", cycle(first), wording::count(first.rounds))
}

fn cycle(found: &Loop) -> String {
    let call = |(nth, tool): (usize, &String)| {
        let path = found.paths.as_ref().and_then(|paths| paths.get(nth)?.as_ref());
        let others = found.file_ids.get(nth).into_iter().chain(found.programs.get(nth));
        let mut details =
            path.map(|it| last_component(it)).into_iter().chain(others.map(String::as_str));
        match details.find(|detail| !detail.is_empty()) {
            Some(detail) => shown_name(&format!("{tool} ({detail})")),
            None => shown_name(tool),
        }
    };
    Vec::from_iter(found.tools.iter().enumerate().map(call)).join(" then ")
}

fn tool_call(step: &Step) -> Cell {
    let remarks = [
        (step.is_test, "tests"),
        (!step.programs.is_empty(), &step.programs),
        (step.failed, "failed"),
    ];
    match joined(remarks.into_iter().filter(|(holds, _)| *holds).map(|(_, it)| it.to_owned())) {
        remarks if remarks.is_empty() => name(&step.name),
        remarks => name(&format!("{} ({remarks})", step.name)),
    }
}

fn thread(agent_type: &str) -> Cell {
    name(if agent_type.is_empty() { super::MAIN_THREAD } else { agent_type })
}
