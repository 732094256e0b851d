//! A few people who each do one of everything. All that is a person's has their mark in its name.

use std::io::Write;
use std::process::Stdio;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::support::inbox::hours_to_noon;
use crate::support::otlp::{claude_event, logs_request};
use crate::support::{Sandbox, Server};

/// Each mark, with its team and the dollars of its one priced request.
pub const STAFF: [(&str, &str, u64); 3] =
    [("zza", "yyweb", 1), ("zzb", "yyweb", 20), ("zzc", "yydata", 300)];

pub fn address(mark: &str) -> String {
    format!("{mark}@CANARY.example")
}

pub struct Company {
    /// It is dropped first, while its log is still there.
    pub server: Server,
    pub owner: Sandbox,
    pub relay: String,
    /// In the order of [`STAFF`].
    pub laptops: Vec<Sandbox>,
}

impl Company {
    pub fn start(owner: Sandbox) -> Self {
        let server = owner.serve_with_tokens();
        // So that no month ends during a test.
        owner.say(&format!(
            "workspace create crew --kind team --timezone={:+03}:00",
            hours_to_noon()
        ));
        let relay = owner.say("token create collector --relay --workspace crew");
        let laptops = Vec::from_iter(STAFF.map(|(mark, _, usd)| {
            let code =
                owner.say(&format!("machine invite --workspace crew --person {}", address(mark)));
            let laptop = Sandbox::new();
            laptop.say(&format!(
                "login {} --code {code} --machine {mark}-laptop",
                server.url("http")
            ));
            work(&laptop, mark, usd);
            assert_eq!(server.send_as(&relay, &telemetry(mark, "side")), 200);
            laptop
        }));
        let rows =
            STAFF.map(|(mark, team, _)| format!("{},{mark}-name,{team},premium\n", address(mark)));
        owner.write("roster.csv", format!("email,name,team,seat\n{}", rows.concat()));
        owner.say("roster import roster.csv");
        owner.say("roster seat premium --price 150");
        let merges = STAFF.map(|(mark, ..)| {
            let url = format!("https://git.example.com/acme/{mark}-repo/pull/1");
            json!({"number": 1, "headRefName": format!("{mark}-branch"), "mergedAt": Timestamp::now(), "url": url})
        });
        owner.write("merges.json", json!(merges).to_string());
        owner.say("merges import merges.json --workspace crew");
        Self { owner, server, relay, laptops }
    }
}

fn ago(minutes: i64) -> Timestamp {
    Timestamp::now() - SignedDuration::from_mins(minutes)
}

/// A session that only telemetry sees, on a machine that never logged in.
pub fn telemetry(mark: &str, session: &str) -> Value {
    let event = |name, mut values: Value| {
        values["session.id"] = format!("{mark}-{session}").into();
        values["user.email"] = address(mark).into();
        values["user.account_uuid"] = format!("CANARY-{mark}").into();
        claude_event(name, ago(20), values)
    };
    let events = [
        event(
            "api_request",
            json!({"request_id": format!("{mark}-{session}"), "model": format!("{mark}-model"), "output_tokens": 1}),
        ),
        event(
            "api_error",
            json!({"model": format!("{mark}-model"), "status_code": 529, "error": "overloaded"}),
        ),
        event(
            "tool_result",
            json!({"tool_name": format!("mcp__{mark}__find"), "success": "true", "tool_use_id": "t", "duration_ms": 5}),
        ),
    ];
    logs_request(
        json!({"service.name": "claude-code", "host.name": format!("{mark}-box")}),
        &events,
    )
}

/// A session on a plan with a tool call and a hit, a meter reading, a note and a run, all exported.
pub fn work(machine: &Sandbox, mark: &str, usd: u64) {
    machine.sign_in("claude", mark);
    let session = format!("{mark}-session");
    let transcript = machine.begin("claude", &session, &format!("/work/{mark}-repo"));
    let tool =
        json!({"type": "tool_use", "id": "t1", "name": format!("mcp__{mark}__ask"), "input": {}});
    transcript.route("claude-ai").add(json!({
        "type": "assistant", "requestId": format!("{mark}-request"), "timestamp": ago(30), "cwd": transcript.cwd,
        "gitBranch": format!("{mark}-branch"),
        "message": {"model": "claude-opus-5", "stop_reason": "tool_use", "content": [tool], "usage": {"input_tokens": 0, "output_tokens": usd * 40_000}},
    }));
    transcript.hit("seven_day", ago(10), ago(-600));
    let meter = json!({"used_percentage": 85, "resets_at": ago(-60).as_second()});
    let mut status_line = machine
        .command(&["statusline"])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let input = json!({"session_id": session, "rate_limits": {"five_hour": meter}});
    status_line.stdin.take().unwrap().write_all(input.to_string().as_bytes()).unwrap();
    assert!(status_line.wait().unwrap().success());
    machine.say(&format!(
        "note issue --id {mark}-issue --status done --started-at now --session {session}"
    ));
    machine.say(&format!("run --agent {mark}-agent -- /bin/sh -c :"));
    machine.say("export");
}
