//! Where the tokens went.

use std::collections::{BTreeMap, BTreeSet};

use super::{Evidence, Found, NOTICE, Rates, Usage, WARNING, in_project, sum};

/// The cache lasts this long.
const CACHE_SECONDS: i64 = 300;

pub(super) fn find(found: &mut Found, evidence: &Evidence, rates: &[Rates]) {
    found.topic = "usage";
    // The advice on caches, models and subagents is for Claude Code, so other agents stay out of it.
    let (mut both, others): (Vec<_>, Vec<_>) =
        evidence.usage.iter().filter(|it| it.week < 2).partition(|it| it.other_agent.is_empty());
    both.retain(|it| it.is_anthropic);
    let others_usd = sum(others.iter().copied().filter(|it| it.week == 0), |it| it.usd);
    let (the, in_whose) = match others_usd > 0.0 {
        true => ("Claude Code's", " in Claude Code"),
        false => ("the", ""),
    };
    let week = |week| both.iter().copied().filter(move |it| it.week == week);
    let usd = sum(week(0), |it| it.usd);
    let share = |part: f64| 100.0 * part / usd;

    let premiums = write_premiums(&both, rates);
    let prompt = |week| sum(week, |it: &Usage| it.tokens[0] + it.tokens[2] + written(it));
    let [now, before] = [0, 1].map(|nth| sum(week(nth), |it| it.tokens[2]) / prompt(week(nth)));
    if [0, 1].iter().all(|nth| sum(week(*nth), |it| it.calls as f64) >= 50.0) && now <= before - 0.1
    {
        let premium = |it: &Usage| premiums[&(it.week, &*it.session_id, &*it.model)] * written(it);
        let premium =
            sum(both.iter().copied(), premium) / sum(both.iter().copied(), written).max(1.0);
        found.add(
            ("cache_hit_rate", "", WARNING),
            format!("The cache hit rate{in_whose} fell to {:.0}%, from {:.0}% the week before.", 100.0 * now, 100.0 * before),
            (before - now) * prompt(week(0)) * premium,
            "Look for what changes the start of the prompt: MCP servers, tools or CLAUDE.md edited mid-session.",
        );
    }

    for (is_switch, subject, what, action) in [
        (
            false,
            "idle gaps",
            "The cache expired during a pause and was rebuilt",
            "Run /compact before a break, or /clear after one.",
        ),
        (
            true,
            "model switches",
            "A change of model mid-session rebuilt the cache",
            "Choose the model when a session starts, or give side work to a subagent.",
        ),
    ] {
        let misses = evidence.cache_misses.iter();
        let misses = misses.filter(|it| {
            it.is_switch == is_switch && (is_switch || it.pause_seconds >= CACHE_SECONDS)
        });
        let costs = misses.map(|it| {
            let premium = premiums.get(&(0, &it.session_id, &it.model)).unwrap_or(&0.0);
            it.unread_tokens.min(it.written_tokens) * premium
        });
        let (count, cost) = (costs.clone().count(), costs.sum::<f64>());
        if cost >= (0.03 * usd).max(2.0) {
            let times = if count == 1 { "once".into() } else { format!("{count} times") };
            found.add(
                ("cache_rebuilds", subject, NOTICE),
                format!("{what} {times}."),
                cost,
                action,
            );
        }
    }

    let opus = week(0).filter(|it| it.model.starts_with("claude-opus-") && it.usd > 0.0);
    let sonnets = rates.iter().filter(|it| it.model.starts_with("claude-sonnet-"));
    if let Some(Rates { model, rates }) = sonnets.max_by_key(|it| &it.model) {
        let opus_usd = sum(opus.clone(), |it| it.usd);
        let repriced =
            sum(opus, |it| it.tokens.iter().zip(rates).map(|(tokens, rate)| tokens * rate).sum());
        if opus_usd >= (0.7 * usd).max(20.0) && (0.01..=opus_usd - 1.0).contains(&repriced) {
            let share = share(opus_usd);
            found.add(
                ("opus_heavy", "", NOTICE),
                format!("Opus was {share:.0}% of {the} value, ${opus_usd:.0}. The same tokens on {model} are worth ${repriced:.0}."),
                opus_usd - repriced,
                "Use Sonnet for routine edits and for subagents, and keep Opus for the hard parts.",
            );
        }
    }

    let subagent_usd = sum(week(0), |it| it.subagent_usd);
    if subagent_usd >= (0.4 * usd).max(10.0) {
        found.add(
            ("subagent_share", "", NOTICE),
            format!("Subagents were {:.0}% of {the} value.", share(subagent_usd)),
            subagent_usd,
            "Give subagents a cheaper model, and start fewer at once.",
        );
    }

    // A session is held against those of its own agent, whose usual size may be quite another.
    runaway_sessions(found, &both, usd + others_usd);
    for agent in BTreeSet::from_iter(others.iter().map(|it| &it.other_agent)) {
        let its = Vec::from_iter(others.iter().copied().filter(|it| it.other_agent == *agent));
        runaway_sessions(found, &its, usd + others_usd);
    }
}

fn written(usage: &Usage) -> f64 {
    usage.tokens[3] + usage.tokens[4]
}

/// For each week, session and model: what a token written to the cache cost, over reading it.
fn write_premiums<'a>(
    usage: &[&'a Usage],
    rates: &[Rates],
) -> BTreeMap<(u8, &'a str, &'a str), f64> {
    let mut writes = BTreeMap::<_, (f64, f64)>::new();
    for it in usage {
        let (usd, tokens) = writes.entry((it.week, &*it.session_id, &*it.model)).or_default();
        (*usd, *tokens) = (*usd + it.write_usd, *tokens + written(it));
    }
    let read_rate = |model| rates.iter().find(|it| it.model == model).map_or(0.0, |it| it.rates[2]);
    writes
        .into_iter()
        .map(|(key, (usd, tokens))| (key, (usd / tokens.max(1.0) - read_rate(key.2)).max(0.0)))
        .collect()
}

/// A session that reaches into the week before counts there too, as one of the others.
fn runaway_sessions(found: &mut Found, usage: &[&Usage], week_usd: f64) {
    let mut sessions = BTreeMap::<_, (f64, &str)>::new();
    for it in usage.iter().filter(|it| !it.session_id.is_empty()) {
        let (usd, project) = sessions.entry((it.week, &it.session_id)).or_default();
        (*usd, *project) = (*usd + it.usd, (*project).max(&it.project));
    }
    let (count, total) = (sessions.len(), sessions.values().map(|(usd, _)| usd).sum::<f64>());
    for ((week, id), (usd, project)) in sessions {
        let others = (total - usd) / (count as f64 - 1.0);
        if week == 0 && count >= 5 && usd >= (5.0 * others).max(0.2 * week_usd).max(20.0) {
            let (place, share) = (in_project(project), 100.0 * usd / week_usd);
            found.add(
                ("runaway_session", id, WARNING),
                format!("One session{place} was worth ${usd:.0}, {share:.0}% of the week; the others averaged ${others:.2}."),
                usd,
                &format!("Look for a loop or an ever-growing context: tokenledger report session {id}"),
            );
        }
    }
}
