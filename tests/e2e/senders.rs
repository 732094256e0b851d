//! Usage from senders other than Claude Code.

use jiff::SignedDuration;
use serde_json::{Value, json};

use crate::support::otlp::{attributes, claude_event, logs_request, time};
use crate::support::spans::{TRACE, chat, span};
use crate::support::{Sandbox, Server, fixtures};

const NOON: &str = "2026-12-10T12:00:00Z";
const DETAILS: &str = "gen_ai.client.inference.operation.details";
const COUNTS: &str =
    "input_tokens, cache_read_tokens, cache_write_5m_tokens, output_tokens, thinking_tokens";

fn event(name: &str, within: u64, values: Value) -> Value {
    json!({
        "timeUnixNano": time(NOON).as_nanosecond().to_string(), "eventName": name,
        "traceId": TRACE, "spanId": format!("{within:016x}"), "attributes": attributes(&values),
    })
}

fn send_logs(server: &Server, service: &str, records: &[Value]) {
    let request = logs_request(json!({"service.name": service}), records);
    assert_eq!(server.send_json("logs", &request), json!({}));
}

#[test]
fn each_senders_tokens_keep_their_classes_and_prices() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    let call = |id: u64, name, input, more| span(id, 0, time(NOON), chat(name, input, more));
    let openai = |model: &str, mut more: Value| {
        (more["gen_ai.provider.name"], more["gen_ai.response.model"]) =
            ("openai".into(), model.into());
        more
    };
    let deepseek = |id, name, at| {
        let more = json!({"gen_ai.response.model": "deepseek-v4-pro", "server.address": "api.deepseek.com"});
        span(id, 0, time(at), chat(name, 1_000_000, more))
    };
    let spans = [
        call(
            1,
            "current",
            1000,
            json!({
                "gen_ai.usage.cache_read.input_tokens": 600, "gen_ai.usage.cache_write.input_tokens": 300,
                "gen_ai.usage.output_tokens": 50, "gen_ai.input.messages": "CANARY", "input.value": "CANARY",
            }),
        ),
        call(
            2,
            "older",
            0,
            json!({
                "gen_ai.operation.name": null, "gen_ai.usage.input_tokens": null, "gen_ai.usage.output_tokens": null,
                "gen_ai.usage.prompt_tokens": "1000", "gen_ai.usage.completion_tokens": 50,
                "gen_ai.usage.cache_read_input_tokens": 600, "gen_ai.usage.cache_creation_input_tokens": 300,
            }),
        ),
        call(
            3,
            "zero",
            0,
            json!({"gen_ai.usage.prompt_tokens": 9, "gen_ai.usage.reasoning.output_tokens": 0}),
        ),
        call(
            4,
            "reasoning",
            1000,
            openai(
                "gpt-5.4-2026-03-05",
                json!({
                    "gen_ai.usage.cache_read.input_tokens": 800, "gen_ai.usage.output_tokens": 100,
                    "gen_ai.usage.reasoning.output_tokens": 70, "openai.response.service_tier": "priority",
                }),
            ),
        ),
        call(
            5,
            "audio",
            1000,
            openai(
                "gpt-audio",
                json!({
                    "gen_ai.usage.audio.input_tokens": 400, "gen_ai.usage.output_tokens": 100,
                    "gen_ai.usage.audio.output_tokens": 90,
                }),
            ),
        ),
        call(
            6,
            "audio-unknown",
            1000,
            openai("gpt-4o", json!({"gen_ai.usage.audio.input_tokens": 1})),
        ),
        call(
            7,
            "tier-unknown",
            1000,
            openai("gpt-audio", json!({"openai.response.service_tier": "flex"})),
        ),
        call(8, "snapshot", 1000, openai("gpt-4o-2024-05-13", json!({}))),
        call(
            12,
            "anthropics-own",
            1000,
            json!({
                "gen_ai.usage.cache_write.input_tokens": 300,
                "anthropic.usage.cache_creation.ephemeral_1h_input_tokens": 200,
                "anthropic.usage.compaction.input_tokens": 5000, "anthropic.usage.compaction.output_tokens": 10,
            }),
        ),
        deepseek(9, "peak", "2026-12-10T02:00:00Z"),
        deepseek(10, "off-peak", "2026-12-10T05:00:00Z"),
        deepseek(11, "weekend", "2026-12-12T02:00:00Z"),
    ];
    server.send_spans(json!({"service.name": "bot"}), &spans);
    assert_eq!(
        server.text(&format!(
            "SELECT request_id, provider, {COUNTS}, round(value_usd * 1e6) FROM usage ORDER BY 1"
        )),
        "anthropics-own anthropic 5700 0 100 10 0 6275
audio openai 1000 0 0 100 0 20160
audio-unknown openai 1000 0 0 0 0 \\N
current anthropic 100 600 300 50 0 785
off-peak deepseek 1000000 0 0 0 0 660000
older anthropic 100 600 300 50 0 785
peak deepseek 1000000 0 0 0 0 1320000
reasoning openai 200 800 0 100 70 4400
snapshot openai 1000 0 0 0 0 5000
tier-unknown openai 1000 0 0 0 0 \\N
weekend deepseek 1000000 0 0 0 0 660000
zero anthropic 0 0 0 0 0 0"
    );
    assert_eq!(
        server.text("SELECT token_details FROM usage WHERE request_id = 'zero'"),
        "{'reasoning':0}"
    );
    assert_eq!(
        server.text("SELECT DISTINCT sender, agent, billing, duration_ms FROM usage"),
        "sdk bot metered 2000"
    );

    let restated = |id| chat(id, 1000, json!({}));
    for _ in 0..2 {
        let codex = json!({
            "event.name": "codex.sse_event", "event.kind": "response.completed", "model": "gpt-5.4",
            "conversation.id": "c", "auth_mode": "Chatgpt", "user.email": "CANARY@example.com",
            "input_token_count": "1000", "output_token_count": "90", "cached_token_count": 700,
            "reasoning_token_count": 60, "tool_token_count": "1090",
        });
        let bare = json!({"event.name": "codex.sse_event", "event.kind": "response.completed"});
        send_logs(
            &server,
            "codex_cli_rs",
            &[event("event otel.rs:1", 0, codex), event("", 0, bare)],
        );
        let repeated = call(24, "", 1000, json!({"gen_ai.operation.name": null}));
        server.send_spans(json!({"service.name": "Codex Desktop"}), &[repeated]);
        let gemini = json!({
            "event.name": "gemini_cli.api_response", "model": "gemini-3.5-flash", "prompt_id": "p",
            "input_token_count": 1000, "output_token_count": 30, "cached_content_token_count": 700,
            "thoughts_token_count": 60, "tool_token_count": 0, "auth_type": "oauth-personal",
            "response_text": "CANARY",
        });
        send_logs(&server, "gemini-cli", &[event("", 0, gemini), event(DETAILS, 0, restated("g"))]);
        server.send_spans(
            json!({"service.name": "gemini-cli"}),
            &[span(20, 0, time(NOON), restated("g"))],
        );
        let copilot = [
            call(21, "", 1000, json!({"gen_ai.operation.name": "invoke_agent"})),
            call(22, "c", 1000, json!({"gen_ai.usage.cache_creation.input_tokens": 250})),
        ];
        server.send_spans(json!({"service.name": "copilot-chat"}), &copilot);
        send_logs(&server, "copilot-chat", &[event(DETAILS, 0, restated(""))]);
        let node = chat(
            "",
            1000,
            json!({"gen_ai.usage.cache_read.input_tokens": 600, "gen_ai.usage.total_tokens": 1000}),
        );
        server.send_spans(
            json!({"telemetry.sdk.language": "nodejs"}),
            &[span(23, 0, time(NOON), node)],
        );
    }
    assert_eq!(
        server.text(&format!(
            "SELECT sender, billing, {COUNTS} FROM usage WHERE agent != 'bot' ORDER BY 1"
        )),
        "codex subscription 300 700 0 90 60
copilot subscription 750 0 250 0 0
gemini-cli subscription 300 700 0 90 60
sdk metered 1000 600 0 0 0"
    );
    assert_eq!(server.text("SELECT count() FROM subscription_usage"), "0");
    assert_eq!(server.text("SELECT account, requests FROM blocks"), "codex 1");
    assert!(!server.dump().to_lowercase().contains("canary"));
}

#[test]
fn a_call_counts_once_whoever_restates_it() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    let at = time(NOON);
    let plain = |id, input| chat(id, input, json!({}));
    let no_usage = |id| {
        let absent = json!({"gen_ai.usage.input_tokens": null, "gen_ai.usage.output_tokens": null, "gen_ai.provider.name": "openai"});
        chat(id, 0, absent)
    };
    let mut failed = span(13, 0, at, no_usage(""));
    failed["status"] = json!({"code": 2, "message": "CANARY"});
    let ollama = || chat("chatcmpl-7", 50, json!({"server.port": 11434}));
    let spans = [
        span(1, 0, at, chat("", 30, json!({"gen_ai.operation.name": "invoke_agent"}))),
        // A framework's span adds up the two calls below it.
        span(2, 1, at, plain("", 30)),
        span(3, 2, at, plain("a", 10)),
        span(4, 2, at, plain("", 20)),
        // Two instrumentations and an event report one call, and only one knows of the cache.
        span(5, 0, at, plain("b", 100)),
        span(6, 5, at, chat("b", 100, json!({"gen_ai.usage.cache_read.input_tokens": 70}))),
        span(7, 0, at, plain("", 40)),
        // A wrapper around `claude -p` repeats its total.
        span(8, 0, at, plain("", 60)),
        span(10, 0, at, no_usage("silent")),
        span(11, 0, at, no_usage("b")),
        failed,
        span(14, 0, at, ollama()),
        span(15, 0, at, ollama()),
        // A framework gives its own id to the sum of two calls.
        span(17, 16, at, plain("", 3)),
        span(18, 16, at, plain("c", 4)),
        span(16, 0, at, plain("framework", 7)),
        // A call is made while another's stream is open.
        span(20, 19, at, plain("inner", 1)),
        span(19, 0, at, plain("outer", 2)),
    ];
    let mut claude =
        claude_event("api_request", at, json!({"request_id": "r", "input_tokens": 60}));
    (claude["traceId"], claude["spanId"]) = (TRACE.into(), format!("{:016x}", 8).into());
    for _ in 0..2 {
        server.send_spans(json!({}), &spans);
        send_logs(
            &server,
            "",
            &[event(DETAILS, 6, plain("b", 100)), event(DETAILS, 7, plain("", 40))],
        );
        server.send_events(std::slice::from_ref(&claude));
        // Gemini CLI restates its own event, and another program's events only sound like Claude Code's.
        let restated = event(DETAILS, 0, chat("g", 9, json!({"installation.id": "i"})));
        let [request, error] =
            ["api_request", "api_error"].map(|name| event(name, 0, json!({"input_tokens": 9})));
        send_logs(&server, "renamed", &[restated, request, error]);
    }
    assert_eq!(
        server
            .text("SELECT arraySort(groupArray(input_tokens)), sum(cache_read_tokens) FROM usage"),
        "[1,2,3,4,10,20,30,40,50,50,60] 70"
    );
    assert_eq!(server.text("SELECT request_id FROM calls_without_usage"), "silent");
    assert_eq!(server.text("SELECT count() FROM errors"), "1");
    assert!(sandbox.run(&["report", "quality"]).contains("include_usage"));

    server.send_capture(&fixtures().join("captures/sensitive"));
    assert_eq!(
        server
            .text("SELECT count(), any(sender), any(attributes) FROM usage WHERE session_id != ''"),
        "7 claude-code {'note':'two words','task.id':'PRX-42','team':'payments'}"
    );
    assert!(!server.dump().to_lowercase().contains("canary"));
}

#[test]
fn reports_on_both_sides_of_midnight_count_once_in_any_order() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    let mut random = fastrand::Rng::with_seed(7);
    let (mut spans, mut expected, mut silent) = (Vec::new(), Vec::new(), 0);
    for number in 0..600 {
        // The second midnight also divides two partitions.
        let midnight = time(["2026-08-12T00:00:00Z", "2026-09-08T00:00:00Z"][number % 2]);
        let first = midnight + SignedDuration::from_secs(random.i64(-7300..3700));
        let (id, mut most) = (format!("call-{number:03}"), None);
        for report in 0..random.usize(1..4) {
            let lag = SignedDuration::from_secs(if report == 0 { 0 } else { random.i64(0..=3600) });
            let output = (random.u8(..4) > 0).then(|| random.u32(..1000));
            let counts =
                json!({"gen_ai.usage.input_tokens": output, "gen_ai.usage.output_tokens": output});
            spans.push(span(random.u64(1..), 0, first + lag, chat(&id, 0, counts)));
            most = most.max(output);
        }
        match most {
            Some(output) => expected.push((first, format!("{id} {} {output}", first.as_second()))),
            None => silent += 1,
        }
    }
    spans.extend(spans[..300].to_vec());
    random.shuffle(&mut spans);
    spans.chunks(150).for_each(|batch| server.send_spans(json!({}), batch));

    for (since, until) in [
        ("2026-01-01", "2027-01-01"),
        ("2026-08-11", "2026-08-12"),
        ("2026-08-12", "2026-09-08"),
        ("2026-09-08", "2026-09-09"),
    ] {
        let range = time(&format!("{since}T00:00:00Z"))..time(&format!("{until}T00:00:00Z"));
        let wanted =
            expected.iter().filter(|(at, _)| range.contains(at)).map(|(_, row)| row.as_str());
        let found = server.text(&format!(
            "SELECT request_id, toUnixTimestamp(time), output_tokens FROM usage \
             WHERE time >= '{since}' AND time < '{until}' ORDER BY 1"
        ));
        assert_eq!(found.lines().collect::<Vec<_>>(), wanted.collect::<Vec<_>>(), "{since}");
    }
    assert_eq!(server.text("SELECT count() FROM calls_without_usage"), silent.to_string());
}

#[test]
fn a_day_of_calls_with_random_ids_is_read_without_the_other_days() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    let mut random = fastrand::Rng::with_seed(11);
    for _ in 0..32 {
        let call = |day: i64| {
            let end = time("2026-01-01T12:00:00Z") + SignedDuration::from_hours(24 * (day % 300));
            span(1, 0, end, chat(&format!("chatcmpl-{:x}", random.u128(..)), 1, json!({})))
        };
        server.send_spans(json!({}), &(0..1500).map(call).collect::<Vec<_>>());
    }
    // Each background pass left a part that spans every day. Another setting has one pass redo them all.
    server.stop();
    let server = sandbox.start(sandbox.command(&["serve"]).env("TOKENLEDGER_BILLING", "metered"));
    let read = |condition: &str| {
        let sql = format!("SELECT sum(input_tokens) AS tokens FROM usage WHERE {condition}");
        let reply: Value = serde_json::from_str(&server.query(&sql, "JSON")).unwrap();
        (reply["data"][0]["tokens"].to_string(), reply["statistics"]["rows_read"].as_u64().unwrap())
    };
    let (all, day) = (read("true"), read("time >= '2026-06-01' AND time < '2026-06-02'"));
    assert_eq!([all.0.trim_matches('"'), day.0.trim_matches('"')], ["48000", "160"]);
    assert!(all.1 >= 48_000 && day.1 * 2 < all.1, "{day:?} of {all:?}");
}

#[test]
fn searches_fast_mode_and_a_compactions_cache_are_valued() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    let compaction = json!({
        "anthropic.usage.compaction.input_tokens": 1_000_000,
        "anthropic.usage.compaction.cache_read_input_tokens": 700_000,
        "anthropic.usage.compaction.cache_creation_input_tokens": 200_000,
        "anthropic.usage.compaction.ephemeral_1h_input_tokens": 50_000,
    });
    let calls = [
        chat("compacted", 0, compaction),
        chat(
            "fast",
            0,
            json!({"gen_ai.request.model": "claude-opus-5", "tokenledger.speed": "fast"}),
        ),
        chat("searched", 0, json!({"tokenledger.usage.web_searches": 3})),
        chat("tiered", 0, json!({"anthropic.response.service_tier": "priority"})),
    ];
    let spans = Vec::from_iter((1..).zip(calls).map(|(id, call)| span(id, 0, time(NOON), call)));
    for _ in 0..2 {
        server.send_spans(json!({}), &spans);
    }
    let found = "SELECT request_id, round(value_usd, 4), web_searches, token_details, speed, service_tier \
        FROM usage ORDER BY 1";
    assert_eq!(
        Vec::from_iter(server.text(found).lines().map(str::trim_end)),
        [
            "compacted 0.4575 0 {} standard",
            "fast 0 0 {} fast",
            "searched 0.03 3 {} standard",
            "tiered 0 0 {} standard priority"
        ]
    );
}
