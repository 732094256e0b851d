//! Who paid for a request comes from the evidence, unless an owner says otherwise.

use jiff::{Timestamp, ToSpan};
use serde_json::{Value, json};
use tokenledger_proto::records::MeterReading;
use tokenledger_proto::{Record, otlp};

use crate::support::access::words;
use crate::support::otlp::{claude_event, logs_request, time};
use crate::support::{Sandbox, Server, fail};

fn at(minutes: i64) -> Timestamp {
    time("2026-08-12T09:00:00Z") + minutes.minutes()
}

/// The ids of the requests, by who paid.
fn payers(server: &Server, workspace: &str) -> String {
    server.text(&format!(
        "SELECT billing, arrayStringConcat(arraySort(groupArray(request_id)), ' ') FROM usage \
         WHERE workspace = '{workspace}' GROUP BY billing ORDER BY billing"
    ))
}

fn event(id: &str, session: &str, account: Option<&str>) -> Value {
    let mut values = json!({"request_id": id, "session.id": session, "user.id": "u", "model": "claude-opus-5", "output_tokens": 1});
    if let Some(account) = account {
        values["user.account_uuid"] = account.into();
    }
    claude_event("api_request", at(30), values)
}

#[test]
fn keys_clouds_and_other_vendors_are_metered_and_a_seat_is_not() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    let session = |id| sandbox.begin("claude", id, "/nowhere/shop");
    session("plain").request("plain", at(0), 1);
    let switched = session("switched");
    switched.route("login").request("login", at(0), 1).route("login").route("key").request(
        "key",
        at(10),
        1,
    );
    switched.request("login-again", at(30), 1);
    let mut subagent = session("switched");
    subagent.path.set_file_name("agent-a.jsonl");
    subagent.request("login-subagent", at(5), 1).request("key-subagent", at(15), 1);
    session("vertex").request("req_vrtx_1", at(0), 1);
    session("bedrock").add(json!({
        "type": "assistant", "requestId": "bedrock", "timestamp": at(0),
        "message": {"id": "msg_bdrk_01", "model": "claude-opus-5", "usage": {"output_tokens": 1}},
    }));
    let mut routed = session("routed");
    for model in ["gpt-5.5", "anthropic/claude-opus-5", "in-house-2"] {
        routed.model = model;
        routed.route("login").request(&model[..3], at(0), 1);
    }
    sandbox.say("export");
    server.send_events(&[event("job", "job", None)]);
    assert!(
        payers(&server, "default").contains("subscription job "),
        "no telemetry has named an account yet"
    );
    server.send_events(&[
        event("login-again", "switched", Some("CANARY")),
        event("key-title", "switched", None),
    ]);
    let metered = "metered ant bedrock gpt in- job key key-subagent key-title req_vrtx_1";
    assert_eq!(
        payers(&server, "default"),
        format!("{metered}\nsubscription login login-again login-subagent plain")
    );
    assert_eq!(server.text("SELECT sum(requests), sum(value_usd) FROM blocks"), "4 4");
    let providers = "SELECT provider FROM usage WHERE request_id IN ('bedrock', 'gpt', 'req_vrtx_1') ORDER BY request_id";
    assert_eq!(server.text(providers), "aws.bedrock\nopenai\ngcp.vertex_ai");

    sandbox.say("workspace create crew --kind team");
    let member = sandbox.enrol(&server, "crew", "member");
    member.begin("claude", "seat", "/nowhere/shop").route("login").request("seat", at(0), 1);
    member.begin("claude", "unknown", "/nowhere/shop").request("unknown", at(0), 1);
    member.say("export");
    let events = [event("one", "one", Some("CANARY-1")), event("two", "two", Some("CANARY-2"))];
    assert_eq!(server.send_as(&member.credential("token"), &logs_request(json!({}), &events)), 200);
    assert_eq!(payers(&server, "crew"), "metered unknown\nsubscription one seat two");
    assert_eq!(
        server.text("SELECT uniqExact(account) FROM usage WHERE request_id IN ('one', 'two')"),
        "2"
    );
    assert!(!server.dump().to_uppercase().contains("CANARY"));
}

#[test]
fn work_while_the_plan_is_used_up_is_apart_and_an_owner_can_correct_a_range() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    let mut session = sandbox.begin("claude", "s", "/nowhere/shop");
    session.request("before", at(0), 10).request("credits", at(80), 15).request(
        "after",
        at(310),
        1,
    );
    sandbox.say("export");
    assert_eq!(payers(&server, "default"), "subscription after before credits");

    // The hit can come later than the work, as from another machine.
    session.hit("five_hour", at(60), at(300)).request("in-flight", at(60) + 5.seconds(), 1);
    session.hit("seven_day_opus", at(400), at(3000)).request("opus", at(410), 1);
    session.model = "claude-sonnet-5";
    session.request("sonnet", at(420), 1);
    sandbox.say("export");
    assert_eq!(
        payers(&server, "default"),
        "beyond_plan credits opus\nsubscription after before in-flight sonnet"
    );
    assert_eq!(server.text("SELECT value_usd FROM blocks WHERE limit_hit"), "11");

    let read = |session: &str, minutes, used_percentage| {
        let (window, resets_at) = ("five_hour".into(), Some(at(300)));
        otlp::to_log_record(&MeterReading {
            session_id: session.into(),
            window,
            used_percentage,
            resets_at,
            ..MeterReading::at(at(minutes))
        })
    };
    server.send_records("laptop", vec![read("idle", 50, 90.0), read("idle", 100, 90.0)]);
    assert!(
        payers(&server, "default").starts_with("beyond_plan credits opus"),
        "a repeated figure lifts nothing"
    );
    server.send_records("laptop", vec![read("s", 81, 15.0)]);
    assert!(payers(&server, "default").starts_with("beyond_plan opus\n"));

    let set = |kind, since, until| {
        sandbox.run(&[
            "billing",
            "set",
            kind,
            "--since",
            since,
            "--until",
            until,
            "--timezone",
            "UTC",
        ])
    };
    assert!(
        set("metered", "2026-08-12", "2026-08-12 12:00").starts_with("Set 3 requests to metered")
    );
    set("subscription", "2026-08-12 10:10", "2026-08-12");
    assert_eq!(
        payers(&server, "default"),
        "metered before in-flight\nsubscription after credits opus sonnet"
    );
    sandbox.say("billing undo 2");
    assert_eq!(sandbox.json("billing list").as_array().unwrap().len(), 1);
    assert_eq!(
        payers(&server, "default"),
        "beyond_plan opus\nmetered before credits in-flight\nsubscription after sonnet"
    );
    assert!(
        fail(&mut sandbox.command(&words("billing set metered --machine none")))
            .contains("no request")
    );
}

#[test]
fn a_model_id_tells_its_cloud_and_finds_its_price_as_a_gateway_spells_it() {
    let sandbox = Sandbox::new();
    let models = [
        ("Claude Opus 5", "anthropic subscription 1"),
        ("smart", "anthropic subscription 0"),
        ("gpt-5.5(high)", "openai metered 1"),
        ("deepseek,deepseek-chat", "deepseek metered 1"),
        ("databricks-claude-opus-5", "anthropic metered 1"),
        ("bedrock-claude-opus-5", "aws.bedrock metered 1"),
        (
            "arn:aws:bedrock:us-east-1:CANARY:application-inference-profile/abc",
            "aws.bedrock metered 0",
        ),
        (
            "projects/CANARY/locations/eu/publishers/anthropic/models/claude-opus-5",
            "gcp.vertex_ai metered 1",
        ),
    ];
    for (nth, (model, _)) in models.into_iter().enumerate() {
        let mut session = sandbox.begin("claude", &nth.to_string(), "/nowhere/shop");
        session.model = model;
        session.request(&format!("r{nth}"), at(0), 1);
    }
    let server = sandbox.serve();
    sandbox.say("export");
    let found = server
        .text("SELECT provider, billing, value_usd IS NOT NULL FROM usage ORDER BY request_id");
    assert_eq!(Vec::from_iter(found.lines()), models.map(|(_, expected)| expected));
    assert!(!server.dump().contains("CANARY"));
}
