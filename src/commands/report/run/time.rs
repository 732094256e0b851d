//! The wall clock, its split, and the subagents within it.

use std::collections::HashMap;

use anyhow::Result;
use serde_json::{Value, json};

use super::subject::{Subject, texts};
use super::{NOT_AVAILABLE, Run, drawing};
use crate::commands::report::output::merged;
use crate::commands::report::source::Fields;
use crate::terminal::figures::{counted, elapsed, percent};
use crate::terminal::page::Page;
use crate::terminal::screen::Screen;
use crate::terminal::table::{Column, Format, Table, minute};

const HOPS_SHOWN: usize = 25;
/// Parents could be claimed in a circle.
const MAX_DEPTH: usize = 32;

pub fn describe(
    page: &mut Page,
    subject: &Subject,
    run: &Run,
    hops: &[Value],
    screen: Screen,
) -> Result<()> {
    page.facts(&facts(subject, &run.time));
    if run.time.is_null() {
        return Ok(());
    }
    page.facts(&split(&run.time));
    page.drawing(drawing::lines(&run.time, &run.slices, hops, screen)?);
    if hops.is_empty() {
        return Ok(());
    }
    let columns = [
        Column::new("Subagent", "label", Format::Name),
        Column::new("Phase", "phase", Format::Text).optional(2),
        Column::new("Started", "clock", Format::Text).optional(1),
        Column::new("Took", "duration_ms", Format::Elapsed),
        Column::new("", "remarks", Format::Name),
    ];
    page.table(&Table::new(&columns, hops));
    if hops.len() < run.hops.len() {
        page.note(format!("The {} longest of {}; --all lists all.", hops.len(), run.hops.len()));
    }
    let columns = [
        Column::new("Phase", "phase", Format::Text),
        Column::new("Subagents", "hops", Format::Count),
        Column::new("Time", "duration_ms", Format::Elapsed),
        Column::new("", "duration_ms", Format::Bar).optional(1),
    ];
    page.table(&Table::new(&columns, &phases(&run.hops)));
    Ok(())
}

fn facts(subject: &Subject, time: &Value) -> Vec<(&'static str, String)> {
    let sessions = texts(&subject.row["session_ids"]).len();
    let mut facts = vec![
        ("Project", subject.row.text("project").to_owned()),
        ("Machine", subject.row.text("machine").to_owned()),
        ("Harness", texts(&time["harnesses"]).join(", ")),
    ];
    if subject.row["kind"] == "run" && sessions > 0 {
        facts.push(("Covers", counted(sessions as f64, "session")));
    }
    facts.retain(|(_, text)| !text.is_empty());
    let Some(wall) = time["wall_ms"].as_f64() else {
        facts.push(("Wall clock", NOT_AVAILABLE.into()));
        return facts;
    };
    let (first, last) = (minute(&time["started_at"]), minute(&time["ended_at"]));
    facts.push(("Wall clock", format!("{}, from {first} to {last}", elapsed(wall))));
    if time["over_budget"] == true {
        let budget = time.number("budget_ms");
        let (over, budget) = (elapsed(wall - budget), elapsed(budget));
        facts.push(("", format!("OVER BUDGET by {over} (the budget is {budget})")));
    }
    facts
}

fn split(time: &Value) -> Vec<(&'static str, String)> {
    let part = |key: &str, meaning: &str| match time[key].as_f64() {
        None => NOT_AVAILABLE.to_owned(),
        Some(ms) => {
            let share = percent(ms / time.number("wall_ms").max(1.0));
            format!("{:>7}  {share:>4}  {meaning}", elapsed(ms))
        }
    };
    let is_whole = ["model_ms", "tool_ms", "waiting_ms"].iter().all(|key| !time[key].is_null());
    let rest =
        if is_whole { "the harness, hooks and pauses" } else { "with what is not available" };
    vec![
        ("Model", part("model_ms", "")),
        ("Tools", part("tool_ms", "")),
        ("Waiting", part("waiting_ms", "for the user")),
        ("Other", part("other_ms", rest)),
        ("Subagents", part("subagent_ms", "with overlaps merged")),
        ("Glue", part("glue_ms", "outside every subagent")),
    ]
}

/// Gives each hop its `depth`, which is 1 where the orchestrator started it.
pub fn with_depths(hops: Vec<Value>) -> Vec<Value> {
    let nested = hops.iter().filter(|hop| hop["parent_agent_id"] != "");
    let parents: HashMap<_, _> =
        nested.map(|hop| (hop.text("agent_id"), hop.text("parent_agent_id"))).collect();
    let with_depth = |hop: &Value| {
        let line = std::iter::successors(Some(hop.text("agent_id")), |id| parents.get(id).copied());
        merged(hop.clone(), json!({"depth": line.take(MAX_DEPTH).count()}))
    };
    hops.iter().map(with_depth).collect()
}

/// The longest hops in order of time, with the texts that show them.
pub fn shown_hops(hops: &[Value], all: bool) -> Vec<Value> {
    let mut places = Vec::from_iter(0..hops.len());
    places.sort_by_key(|place| std::cmp::Reverse(hops[*place]["duration_ms"].as_u64()));
    places.truncate(if all { usize::MAX } else { HOPS_SHOWN });
    places.sort_unstable();
    let dressed = |hop: &Value| {
        let parent = hop.text("parent_hop");
        let remarks = [
            (hop["finished"] == false, "UNFINISHED".to_owned()),
            (hop["shape"] == "background", "background".to_owned()),
            (hop["resumed"] != 0, "resumed".to_owned()),
            (!parent.is_empty(), format!("in {parent}")),
        ];
        let remarks = remarks.into_iter().filter_map(|(holds, remark)| holds.then_some(remark));
        let remarks = Vec::from_iter(remarks).join(", ");
        let indent = "  ".repeat(hop.number("depth") as usize - 1);
        let mut texts = json!({
            "label": format!("{indent}{}", hop.text("hop")),
            "clock": hop.text("started_at").get(11..19),
        });
        if !remarks.is_empty() {
            texts["remarks"] = remarks.into();
        }
        merged(hop.clone(), texts)
    };
    places.into_iter().map(|place| dressed(&hops[place])).collect()
}

pub fn phases(hops: &[Value]) -> Vec<Value> {
    let phase = |name: &str| {
        let own: Vec<_> = hops.iter().filter(|hop| hop["phase"] == name).collect();
        Some(json!({"phase": name, "hops": own.len(), "duration_ms": own.first()?["phase_ms"]}))
    };
    ["plan", "build", "review", "other"].into_iter().filter_map(phase).collect()
}
