//! `report usage --by`, and the filter that each dimension is.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tokenledger_query::Filter;

use crate::support::access::words;
use crate::support::otlp::{claude_event, time};
use crate::support::{Sandbox, Server, fail, on_both_back_ends, succeed};

on_both_back_ends!(periods_follow_the_zone_and_its_summer_time);

/// The rows as `a|b, c|d`.
fn rows(report: &Value, columns: &str) -> String {
    let cell = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let row = |row: &Value| Vec::from_iter(columns.split(' ').map(|it| cell(&row[it]))).join("|");
    Vec::from_iter(report["rows"].as_array().unwrap().iter().map(row)).join(", ")
}

/// Calls worth $1, $2 and $4, and one with no price. The first two differ in all that they can.
fn work(sandbox: &Sandbox) -> Server {
    let server = sandbox.serve();
    sandbox.sign_in("claude", "me");
    for (mark, usd, model, billing) in
        [("a", 1, "claude-opus-5", "subscription"), ("b", 2, "claude-opus-4-8", "metered")]
    {
        let named = |what: &str| format!("{what}-{mark}");
        let (session, at) = (named("session"), time("2026-08-12T09:00:00Z"));
        let usage = json!({"input_tokens": 0, "output_tokens": usd * 40_000});
        let mut line = json!({
            "type": "assistant", "requestId": mark, "timestamp": at, "cwd": named("/work/shop"),
            "gitBranch": named("branch"), "attributionSkill": named("skill"), "effort": named("effort"),
            "attributionPlugin": named("plugin"), "attributionMcpServer": named("server"),
            "message": {"model": model, "stop_reason": "end_turn", "usage": usage},
        });
        if mark == "b" {
            line["isSidechain"] = true.into();
            line["agentId"] = "helper".into();
            line["attributionAgent"] = "Explore".into();
        }
        sandbox.begin("claude", &session, &named("/work/shop")).add(line);
        let mut event = json!({
            "request_id": mark, "session.id": session, "model": model, "output_tokens": usd * 40_000,
            "query_source": named("source"), "tokenledger.billing": billing,
            "tokenledger.attr.customer": named("customer"), "tokenledger.attr.price_usd": "=high",
        });
        for name in words("agent task_type run_type ticket pr owner outcome run_id parent_run_id") {
            event[format!("tokenledger.{name}")] = named(name).into();
        }
        server.send_events(&[claude_event("api_request", at, event)]);
    }
    let mut plain = sandbox.begin("claude", "plain", "/work/shop-a");
    plain.request("c", time("2026-08-13T09:00:00Z"), 4);
    plain.model = "unheard-of";
    plain.request("d", time("2026-08-13T09:01:00Z"), 8);
    sandbox.say(&format!("export --endpoint {}", server.url("http")));
    server.wait_for("SELECT count(), countIf(in_otel AND in_transcript) FROM usage", "4 2");
    server
}

#[test]
fn every_dimension_divides_the_daily_total_and_is_a_filter() {
    let sandbox = Sandbox::new();
    let _server = work(&sandbox);
    let report = |line: &str| sandbox.json(&format!("report {line} -z UTC"));
    let filters = Vec::from_iter(Filter::all().filter(|filter| *filter != Filter::Attribute));
    let all = Vec::from_iter(filters.iter().map(|filter| filter.flag())).join(",");
    let calls = report(&format!("usage --by {all} --by Outcome,day,ATTR:Customer,repo"));
    assert_eq!(calls["totals"], report("daily")["totals"]);
    assert_eq!(
        rows(&calls, "day project branch skill mcp_server subagent_type thread value_usd"),
        "2026-08-13|shop-a|||||main|4, 2026-08-13|shop-a|||||main|null, \
         2026-08-12|shop-a|branch-a|skill-a|server-a||main|1, \
         2026-08-12|shop-b|branch-b|skill-b|server-b|Explore|subagent|2"
    );
    assert_eq!(
        rows(&calls, "billing agent ticket outcome attr:customer"),
        "subscription||||, subscription||||, subscription|agent-a|ticket-a|outcome-a|customer-a, \
         metered|agent-b|ticket-b|outcome-b|customer-b"
    );

    let calls = calls["rows"].as_array().unwrap();
    for filter in filters {
        let (name, flag) = (filter.name(), filter.flag());
        let mut tokens = BTreeMap::<&str, u64>::new();
        for call in calls {
            *tokens.entry(call[name].as_str().unwrap()).or_default() +=
                call["total_tokens"].as_u64().unwrap();
        }
        // `report agents` divides the same way, and the filter keeps just the one part.
        let chosen = calls[3][name].as_str().unwrap();
        let typed = if chosen.is_empty() { "(none)" } else { chosen };
        let part = report(&format!("agents --by {flag} --{flag} {typed}"));
        assert_eq!(
            rows(&part, "name total_tokens"),
            format!("{chosen}|{}", tokens[chosen]),
            "{name}"
        );
        let is_of_one = words("workspace team machine sender provider").contains(&name);
        assert!(is_of_one || tokens.len() > 1, "{name}");
    }

    let value = |line: &str| report(line)["totals"]["value_usd"].clone();
    assert_eq!(value("daily --attr Customer=CUSTOMER-A --attr customer=customer-b"), 3);
    assert_eq!(value("models --attr customer=customer-b --attr price_usd==high"), 2);
    assert_eq!(value("projects --attr customer=(none) --attr price_usd==high"), 0);
    assert_eq!(value("summary --skill (none) --billing plan"), 4);
    assert_eq!(value("sessions --session SESSION-"), 3);
    assert_eq!(rows(&report("session plain --branch (none)"), "request_id"), "c, d");
    assert_eq!(rows(&report("quality --mcp server-a"), "model requests"), "claude-opus-5|1");
    assert_eq!(
        rows(&report("chargeback --month 2026-08 --by mcp-server"), "name metered_usd requests")
            .split(", ")
            .next(),
        Some("server-b|2|1")
    );
    for name in words("limits blocks insights plan people chargeback run") {
        let said = fail(&mut sandbox.command(&["report", name, "--subagent-type", "Explore"]));
        assert!(said.contains("--subagent-type does not apply"), "{name}: {said}");
    }
    let said = sandbox.remarks("report usage --attr customer=acme");
    assert!(said.contains("Some has: customer=customer-a, customer=customer-b"), "{said}");

    assert_eq!(
        rows(&report("usage --by Attributes"), "attr:customer attr:price_usd value_usd"),
        "||4, customer-b|=high|2, customer-a|=high|1"
    );
    let top = report("usage --by session,model --limit 1");
    assert_eq!(
        rows(&top, "session_id requests value_usd unpriced_calls"),
        "plain|1|4|0, (others)|3|3|1"
    );
    assert_eq!(
        sandbox.say("report usage --by attr:price_usd,thread --csv --no-value --thread subagent"),
        "attr:price_usd,thread,requests,input_tokens,output_tokens,cache_read_tokens,\
         cache_write_tokens,total_tokens,unpriced_calls\n'=high,subagent,1,0,80000,0,0,80000,0"
    );
    let text = sandbox.say("report usage --by mcp,attr:client -z UTC --compact");
    let lines =
        Vec::from_iter(text.lines().map(|it| Vec::from_iter(it.split_whitespace()).join(" ")));
    assert_eq!(lines[0], "Usage by MCP server, client (UTC)");
    assert!(lines[5].starts_with("server-b (none) 1 80.0K $2.00 29%"), "{text}");
    assert!(lines.join(" ").contains("No call has the attribute client. Some have: customer,"));
    let refused = sandbox.command(&words("report usage --by day,colour")).output().unwrap();
    let said = String::from_utf8_lossy(&refused.stderr);
    assert!(said.contains("\"colour\"") && said.contains("week, month, workspace"), "{said}");
}

fn periods_follow_the_zone_and_its_summer_time(sandbox: Sandbox) {
    let server = sandbox.serve();
    // Berlin's clocks go back at 01:00 UTC on Sunday the 25th.
    let call = |(at, usd): (&str, u64)| {
        let values = json!({
            "request_id": at, "model": "claude-opus-5", "output_tokens": usd * 40_000,
            "tokenledger.attr.customer": "acme",
        });
        claude_event("api_request", time(&format!("2026-{at}:00Z")), values)
    };
    let calls = [("09-30T22:10", 1), ("10-25T00:20", 2), ("10-25T01:40", 4), ("10-25T23:05", 8)];
    server.send_events(&calls.map(call));
    server.wait_for("SELECT count() FROM usage", "4");
    let report = |line: &str, zone: &str| -> Value {
        let line = format!("report usage {line} --attr customer=acme --json");
        serde_json::from_str(&succeed(sandbox.command(&words(&line)).env("TZ", zone))).unwrap()
    };
    for zone in ["Europe/Berlin", "CET-1CEST,M3.5.0,M10.5.0/3"] {
        assert_eq!(
            rows(&report("--by month,week,day,hour", zone), "month week day hour value_usd"),
            "2026-10|2026-09-28|2026-10-01|2026-10-01T00:00:00+02:00|1, \
             2026-10|2026-10-19|2026-10-25|2026-10-25T02:00:00+02:00|2, \
             2026-10|2026-10-19|2026-10-25|2026-10-25T02:00:00+01:00|4, \
             2026-10|2026-10-26|2026-10-26|2026-10-26T00:00:00+01:00|8"
        );
    }
    assert_eq!(
        rows(&report("--by hour -s 2026-10-25 -u 2026-10-25 -z +05:45", "UTC"), "hour value_usd"),
        "2026-10-25T06:00:00+05:45|2, 2026-10-25T07:00:00+05:45|4"
    );
    assert_eq!(
        rows(&report("--by week -w sunday -o desc", "America/St_Johns"), "week value_usd"),
        "2026-10-25|8, 2026-10-18|6, 2026-09-27|1"
    );
}
