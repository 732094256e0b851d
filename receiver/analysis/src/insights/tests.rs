use super::*;
use crate::DAY;

const NOW: Millis = 20_000 * DAY;

fn spent(week: u8, session: &str, usd: f64) -> Usage {
    let (first, session_id) = (NOW - 7 * DAY * i64::from(week) - 6 * DAY, session.into());
    Usage {
        week,
        session_id,
        first,
        usd,
        calls: 50,
        is_anthropic: true,
        is_on_plan: true,
        ..Usage::default()
    }
}

/// The rules that fire, with their dollars.
fn fired(evidence: Evidence) -> String {
    let rates = [Rates { model: "claude-sonnet-5".into(), rates: [1e-3; 5] }];
    let found = find(NOW, &evidence, &rates);
    Vec::from_iter(found.iter().map(|it| format!("{} {:.0}", it.rule, it.value_usd.unwrap_or(0.0))))
        .join(", ")
}

fn of_usage(usage: impl Into<Vec<Usage>>) -> String {
    fired(Evidence {
        usage: usage.into(),
        accounts: vec![Account::default()],
        ..Evidence::default()
    })
}

#[test]
fn rules_on_usage_fire_at_their_thresholds_and_not_below() {
    let pressure = |usd| of_usage([spent(0, "", usd), spent(1, "", 10.0)]);
    assert_eq!([12.9, 13.0].map(pressure), ["", "limit_pressure 3"]);

    let subagents = |subagent_usd| of_usage([Usage { subagent_usd, ..spent(0, "", 50.0) }]);
    assert_eq!([19.9, 20.0].map(subagents), ["", "subagent_share 20"]);

    let runaway = |usd| {
        of_usage(
            [["a", "b", "c", "d"].map(|id| spent(0, id, 5.0)).to_vec(), vec![spent(0, "e", usd)]]
                .concat(),
        )
    };
    assert_eq!([24.9, 25.0].map(runaway), ["", "runaway_session 25"]);

    let (model, tokens) = (String::from("claude-opus-5"), [1000.0; 5]);
    let opus = |usd| of_usage([Usage { model: model.clone(), tokens, ..spent(0, "", usd) }]);
    assert_eq!([19.9, 20.0].map(opus), ["", "opus_heavy 15"]);

    let cached = |week, read| Usage {
        tokens: [0.0, 0.0, read, 100.0 - read, 0.0],
        write_usd: 100.0 - read,
        ..spent(week, "", 1.0)
    };
    assert_eq!(
        [81.0, 79.0].map(|read| of_usage([cached(0, read), cached(1, 90.0)])),
        ["", "cache_hit_rate 11"]
    );

    let drift = |client_usd| {
        of_usage([Usage {
            compared_calls: 10,
            compared_usd: 18.0,
            client_usd,
            ..spent(0, "", 18.0)
        }])
    };
    assert_eq!([18.9, 19.0].map(drift), ["", "price_drift 1"]);
}

#[test]
fn another_agent_gets_no_advice_for_claude_code_and_is_compared_with_itself() {
    let of_pi = |usage| Usage { other_agent: "pi".into(), ..usage };
    let delegating = Usage { subagent_usd: 20.0, ..spent(0, "", 50.0) };
    assert_eq!(of_usage([of_pi(delegating.clone())]), "");
    let usage = vec![delegating, of_pi(spent(0, "", 500.0))];
    let found = find(NOW, &Evidence { usage, ..Evidence::default() }, &[]);
    assert_eq!(found[0].evidence, "Subagents were 40% of Claude Code's value.");

    let (small, large) = (["a", "b", "c", "d"].map(|id| spent(0, id, 5.0)), spent(0, "e", 25.0));
    let beside = |small: [Usage; 4]| of_usage([&small[..], &[of_pi(large.clone())]].concat());
    assert_eq!([small.clone(), small.map(of_pi)].map(beside), ["", "runaway_session 25"]);
}

#[test]
fn a_cache_miss_counts_after_a_pause_or_a_switch() {
    let after = |(pause_seconds, is_switch)| {
        let usage = vec![Usage {
            tokens: [0.0, 0.0, 0.0, 10.0, 0.0],
            write_usd: 10.0,
            ..spent(0, "", 10.0)
        }];
        let miss = CacheMiss {
            pause_seconds,
            is_switch,
            unread_tokens: 4.0,
            written_tokens: 9.0,
            ..CacheMiss::default()
        };
        fired(Evidence { usage, cache_misses: vec![miss], ..Evidence::default() })
    };
    assert_eq!(
        [(299, false), (300, false), (0, true)].map(after),
        ["", "cache_rebuilds 4", "cache_rebuilds 4"]
    );
}

#[test]
fn a_plan_is_judged_only_on_four_weeks() {
    let known_for = |days| {
        let (plan_price_usd, oldest_session) = (Some(100.0), Some(NOW - days * DAY));
        let background = Background { oldest_session, ..Background::default() };
        let accounts = vec![Account { plan_price_usd, ..Account::default() }];
        fired(Evidence {
            usage: vec![spent(0, "", 9.0)],
            accounts,
            background,
            ..Evidence::default()
        })
    };
    assert_eq!([27, 28].map(known_for), ["", "plan_fit 91"]);
}

#[test]
fn each_account_is_judged_alone_and_named_only_among_several() {
    let of = |names: &[&str]| {
        let weeks = |(name, usd): (&&str, f64)| {
            [spent(0, "", usd), spent(1, "", 20.0)]
                .map(|it| Usage { account: (*name).into(), ..it })
        };
        let usage = names.iter().zip([30.0, 10.0]).flat_map(weeks).collect();
        let account = |name: &&str| Account { account: (*name).into(), ..Account::default() };
        let accounts = names.iter().map(account).collect();
        let found = find(NOW, &Evidence { usage, accounts, ..Evidence::default() }, &[]);
        Vec::from_iter(found.iter().map(|it| format!("{}/{}", it.account, &it.evidence[..11])))
    };
    assert_eq!(of(&["work"]), ["work/$30 counted"]);
    assert_eq!(of(&["work", "own"]), ["work/work: $30 c"]);
}

fn share(session: &str, kind: &str, name: &str, usd: f64) -> ContextShare {
    let [session_id, kind, name] = [session, kind, name].map(String::from);
    let (calls, added_tokens, prompt_tokens) = (1, 30_000, 900_000);
    ContextShare {
        session_id,
        kind,
        name,
        usd,
        calls,
        added_tokens,
        prompt_tokens,
        ..Default::default()
    }
}

#[test]
fn rules_on_the_context_fire_at_their_thresholds_and_not_below() {
    let of = |context: &[ContextShare]| {
        let usage = ["a", "b", "c", "d"].map(|id| spent(0, id, 25.0)).to_vec();
        fired(Evidence { usage, context: context.to_vec(), ..Evidence::default() })
    };
    let tool = |usd| of(&[share("a", "tool", "Bash", 5.0), share("b", "tool", "Bash", usd)]);
    assert_eq!([9.9, 10.0].map(tool), ["", "context_tool 15"]);
    assert_eq!(of(&[share("of another workspace", "tool", "Bash", 50.0)]), "");

    let server = |usd| of(&[share("a", "mcp_server", "tracker", usd)]);
    assert_eq!([4.9, 5.0].map(server), ["", "context_mcp_server 5"]);

    let rereads =
        |repeat_usd| of(&[ContextShare { repeat_usd, ..share("a", "tool", "Read", 9.0) }]);
    assert_eq!([2.9, 3.0].map(rereads), ["", "context_rereads 3"]);

    let fork = ContextShare { added_tokens: 150_000, ..share("c", "prefix", "", 20.0) };
    let prefix = |(added_tokens, usd)| {
        let usual = |id| ContextShare { added_tokens, ..share(id, "prefix", "", usd) };
        of(&[usual("a"), usual("b"), fork.clone()])
    };
    assert_eq!(
        [(30_000, 7.9), (29_999, 9.0), (30_000, 8.0)].map(prefix),
        ["", "", "context_prefix 20"]
    );
    assert_eq!(of(&[fork]), "");
}

#[test]
fn in_a_busy_week_only_the_dearest_sessions_are_divided_and_it_says_so() {
    let busy = |id, usd| Usage { calls: 10_000, ..spent(0, id, usd) };
    let of_pi = Usage { other_agent: "pi".into(), ..busy("pi", 90.0) };
    let usage =
        vec![busy("a", 10.0), busy("b", 30.0), busy("c", 20.0), of_pi, spent(1, "old", 99.0)];
    assert_eq!(sessions_to_divide(&usage), ["b", "c"]);
    let context = vec![share("b", "tool", "Bash", 4.0), share("c", "tool", "Bash", 6.0)];
    let found = find(NOW, &Evidence { usage, context, ..Evidence::default() }, &[]);
    let start = "Results from Bash were about 20% of the value of the 2 dearest sessions: 2 results of 30000";
    assert!(
        found[0].evidence.starts_with(start) && found[0].action.ends_with("session c"),
        "{found:?}"
    );
}
