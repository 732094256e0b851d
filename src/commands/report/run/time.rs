//! The wall clock, its split, and the subagents within it.

use tokenledger_proto::wording::{counted, elapsed, percent, printable};
use tokenledger_query::timeline::{Hop, Slice, Subject, Timeline};

use super::{NOT_AVAILABLE, drawing};
use crate::terminal::cell::{self, Cell, count, joined, minute, name, text};
use crate::terminal::page::{Fact, Page};
use crate::terminal::screen::Screen;
use crate::terminal::table::Table;

const HOPS_SHOWN: usize = 25;

pub fn describe(page: &mut Page, subject: &Subject, run: &Timeline, all: bool, screen: Screen) {
    page.facts(&facts(subject, run.whole.as_ref()));
    let Some(whole) = &run.whole else { return };
    let hops = longest(&run.hops, if all { usize::MAX } else { HOPS_SHOWN });
    page.facts(&split(whole));
    page.drawing(drawing::lines(whole, &run.slices, &hops, screen));
    if hops.is_empty() {
        return;
    }
    let table = Table::new(hops.clone())
        .column("Subagent", |hop| name(&drawing::hop_label(hop)))
        .optional(2, "Phase", |hop| text(&hop.phase))
        .optional(1, "Started", |hop| text(hop.started_at.format("%T")))
        .column("Took", |hop| cell::elapsed(hop.duration_ms))
        .column("", remarks);
    page.table(table);
    if hops.len() < run.hops.len() {
        page.note(format!("The {} longest of {}; --all lists all.", hops.len(), run.hops.len()));
    }
    let phases = run.phases();
    let table = Table::new(&phases)
        .column("Phase", |phase| text(phase.phase))
        .column("Subagents", |phase| count(phase.hops))
        .column("Time", |phase| cell::elapsed(phase.duration_ms))
        .optional(1, "", |phase| Cell::Bar(Some(phase.duration_ms)));
    page.table(table);
}

fn facts(subject: &Subject, whole: Option<&Slice>) -> Vec<Fact> {
    let mut facts =
        vec![("Project", subject.project.clone()), ("Machine", subject.machine.clone())];
    facts.extend(whole.map(|whole| ("Agent", whole.harnesses.join(", "))));
    if subject.is_run() && !subject.session_ids.is_empty() {
        facts.push(("Covers", counted(subject.session_ids.len() as u64, "session")));
    }
    facts.retain(|(_, text)| !text.is_empty());
    let Some(whole) = whole else {
        facts.push(("Total time", NOT_AVAILABLE.into()));
        return facts;
    };
    let (first, last) = (minute(whole.started_at), minute(whole.ended_at));
    facts.push(("Total time", format!("{}, from {first} to {last}", elapsed(whole.wall_ms))));
    if let Some(budget) = whole.budget_ms.filter(|_| whole.over_budget) {
        let (over, budget) = (elapsed(whole.wall_ms - budget), elapsed(budget));
        facts.push(("", format!("OVER BUDGET by {over} (the budget is {budget})")));
    }
    facts
}

fn split(whole: &Slice) -> Vec<Fact> {
    let part = |ms: Option<f64>, meaning: &str| match ms {
        None => NOT_AVAILABLE.to_owned(),
        Some(ms) => {
            format!("{:>7}  {:>4}  {meaning}", elapsed(ms), percent(ms / whole.wall_ms.max(1.0)))
        }
    };
    let is_complete = whole.model_ms.and(whole.tool_ms).and(whole.waiting_ms).is_some();
    let rest = if is_complete {
        "the agent's own work, hooks and pauses"
    } else {
        "includes what is not available"
    };
    let mut parts = vec![
        ("Model", part(whole.model_ms, "answering, retries included")),
        ("Tools", part(whole.tool_ms, "running")),
        ("Waiting", part(whole.waiting_ms, "for the user")),
        ("Other", part(whole.other_ms, rest)),
    ];
    if whole.subagent_ms.is_some_and(|ms| ms > 0.0) {
        parts
            .push(("Subagents", part(whole.subagent_ms, "of the total, at least one was at work")));
        parts.push(("Main thread", part(whole.glue_ms, "of the total, none was")));
    }
    parts
}

/// In order of time.
fn longest(hops: &[Hop], most: usize) -> Vec<&Hop> {
    let mut places = Vec::from_iter(0..hops.len());
    places.sort_by_key(|place| std::cmp::Reverse(hops[*place].duration_ms.map(|ms| ms as u64)));
    places.truncate(most);
    places.sort_unstable();
    places.into_iter().map(|place| &hops[place]).collect()
}

fn remarks(hop: &Hop) -> Cell {
    let remarks = [
        (hop.finished == Some(false), "UNFINISHED".to_owned()),
        (hop.shape == "background", "background".to_owned()),
        (hop.resumed != 0, "resumed".to_owned()),
        (!hop.parent_hop.is_empty(), format!("in {}", printable(&hop.parent_hop))),
    ];
    Cell::Name(joined(remarks.into_iter().filter_map(|(holds, remark)| holds.then_some(remark))))
}
