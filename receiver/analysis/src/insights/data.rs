//! Whether the ledger is whole and rightly priced.

use std::collections::BTreeSet;

use super::{Evidence, Found, NOTICE, WARNING, in_project, sum, utc};

pub(super) fn find(found: &mut Found, Evidence { usage, sources, background, .. }: &Evidence) {
    found.topic = "data";
    let week = usage.iter().filter(|it| it.week == 0);
    for model in BTreeSet::from_iter(week.clone().map(|it| &it.model)) {
        let its = week.clone().filter(|it| it.model == *model);
        if let unpriced @ 1.. = its.clone().map(|it| it.unpriced_calls).sum() {
            let calls: String = if unpriced == 1_u64 {
                "one call is".into()
            } else {
                format!("{unpriced} calls are")
            };
            found.add(
                ("unpriced_model", model, WARNING),
                format!("{model} has no known price, so {calls} in no dollar figure."),
                0.0,
                "Add the model to prices.toml, or upgrade tokenledger.",
            );
        }
        let calls: u64 = its.clone().map(|it| it.compared_calls).sum();
        let (ours, theirs) = (sum(its.clone(), |it| it.compared_usd), sum(its, |it| it.client_usd));
        if calls >= 10 && (ours - theirs).abs() >= (0.05 * theirs).max(0.5) {
            found.add(
                ("price_drift", model, WARNING),
                format!("{calls} calls of {model} are worth ${ours:.2} here, and ${theirs:.2} by the client."),
                (ours - theirs).abs(),
                "Check the published price, and correct prices.toml if it has changed.",
            );
        }
    }

    for it in sources {
        if let Some(last) = it.last_telemetry.filter(|last| it.newest_alone.get(19) > Some(last)) {
            let (machine, last) = (&it.machine, utc(last, "%F %R"));
            found.add(
                ("telemetry_stopped", machine, WARNING),
                format!("{machine} has sent no telemetry since {last} UTC, though Claude Code's transcripts go on."),
                0.0,
                "Run tokenledger doctor there. Until then, its side requests and timings are missing.",
            );
        }
    }
    for (machine, hours, is_overdue) in &background.quiet_machines {
        if *hours >= if *is_overdue { 24.0 } else { 7.0 * 24.0 } {
            let (count, unit) = if *hours < 48.0 {
                (hours.floor(), "hours")
            } else {
                ((hours / 24.0).floor(), "days")
            };
            found.add(
                ("silent_machine", machine, WARNING),
                format!("The exporter on {machine} has not been heard from for {count} {unit}."),
                0.0,
                "If the machine is in use, run tokenledger doctor there. Its usage waits in its transcripts.",
            );
        }
    }
    for (project, times) in background.long_prompts.iter().filter(|(_, times)| *times >= 3) {
        found.add(
            ("prompt_too_long", project, NOTICE),
            format!("A prompt was too long {times} times{}.", in_project(project)),
            0.0,
            "Compact the conversation sooner, and keep large files and tool results out of the context.",
        );
    }
}
