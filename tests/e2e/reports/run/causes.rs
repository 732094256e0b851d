//! Retries, loops, and the slowest turns and calls.

use serde_json::{Value, json};

use super::{at, export, fields, report, says, text};
use crate::support::grafana::Dashboard;
use crate::support::otlp::claude_event;
use crate::support::sessions::Transcript;
use crate::support::{Sandbox, fixtures};

/// A session in which each request takes a second, and is worth a cent for 400 output tokens.
struct Script {
    transcript: Transcript,
    second: i64,
}

impl Script {
    fn new(machine: &Sandbox, session: &str) -> Self {
        Self { transcript: machine.begin("claude", session, "/work/shop"), second: 0 }
    }

    fn add(&mut self, after: i64, mut line: Value) -> &mut Self {
        self.second += after;
        line["timestamp"] = json!(at(self.second * 1000));
        line["uuid"] = self.id().into();
        self.transcript.add(line);
        self
    }

    fn id(&self) -> String {
        format!("{}-{}", self.transcript.session, self.second)
    }

    fn prompt(&mut self) -> &mut Self {
        self.add(100, json!({"type": "user", "message": {"content": "CANARY"}}))
    }

    fn reply(&mut self, after: i64, output: u64, content: Value) -> &mut Self {
        let usage = json!({"input_tokens": 0, "output_tokens": output});
        let message = json!({"model": "claude-opus-5", "content": content, "usage": usage});
        let id = format!("r{}", self.id());
        self.add(after, json!({"type": "assistant", "requestId": id, "message": message}))
    }

    fn overloaded(&mut self, after: i64) -> &mut Self {
        self.add(0, json!({"type": "api-request"}));
        self.add(after, json!({"type": "system", "subtype": "api_error", "error": {"status": 529}}))
    }

    fn call(&mut self, (tool, input): (&str, &str), output: u64, fails: bool) -> &mut Self {
        self.calls_taking(1, 1, (tool, input), (output, fails))
    }

    fn calls_taking(
        &mut self,
        seconds: i64,
        count: u64,
        (tool, input): (&str, &str),
        (output, fails): (u64, bool),
    ) -> &mut Self {
        let ids = Vec::from_iter((0..count).map(|nth| format!("t{}-{nth}", self.id())));
        let input = json!({"command": input, "file_path": input});
        let asked = |id| json!({"type": "tool_use", "id": id, "name": tool, "input": input});
        let result = |id| json!({"type": "tool_result", "tool_use_id": id, "is_error": fails});
        self.reply(1, output, ids.iter().map(asked).collect());
        let content = Value::from_iter(ids.iter().map(result));
        self.add(seconds, json!({"type": "user", "message": {"content": content}}))
    }
}

#[test]
fn retries_loops_and_what_was_slow_are_named_and_ordinary_work_is_not() {
    let machine = Sandbox::new();
    let mut slow = Script::new(&machine, "slow");
    slow.prompt().overloaded(1).overloaded(2).overloaded(4).reply(20, 400, json!([]));
    slow.prompt().calls_taking(300, 1, ("Bash", "cargo test"), (400, true));
    slow.calls_taking(900, 1, ("AskUserQuestion", ""), (400, false)).reply(45, 800, json!([]));
    slow.prompt().overloaded(1).overloaded(3);
    slow.prompt().reply(2, 400, json!([]));

    let mut stuck = Script::new(&machine, "stuck");
    stuck.prompt().call(("Grep", ""), 40_000, false);
    (0..70).for_each(|_| _ = stuck.call(("Bash", "sleep 1"), 400, false));
    for round in 0..12 {
        stuck.call(("Edit", ""), 400 + round, false).call(("Bash", "pytest"), 400 - round, true);
    }
    (0..10).for_each(|_| _ = stuck.call(("Read", "/work/shop/CANARY.log"), 400, false));
    stuck.call(("Grep", ""), 40_000, false);

    let mut usual = Script::new(&machine, "usual");
    usual.prompt().calls_taking(1, 30, ("Grep", ""), (400, true));
    (0..60).for_each(|nth| _ = usual.call(("Read", &format!("/work/shop/{nth}.rs")), 90, false));
    (0..35).for_each(|nth| _ = usual.call(("Bash", "ls"), 100 + nth, nth % 9 == 0));
    for round in 0..12 {
        usual.call(("Edit", ""), 300 + round, false).call(("Bash", "pytest"), 80, round % 2 == 0);
    }
    (0..12).for_each(|_| _ = usual.prompt().call(("Bash", "pytest"), 80, false));

    let server = machine.serve();
    export(&machine, &server);
    let run = report(&machine, &["slow"]);
    let lost = "failures causes outcome duration_ms is_upper_bound";
    assert_eq!(
        fields(&run["retries"]["requests"], lost),
        r#"3 ["overloaded (529)"] answered 27000 true; 2 ["overloaded (529)"] abandoned 3000 false"#
    );
    assert_eq!(fields(&run["time"], "model_ms"), "79000");
    assert_eq!(
        fields(&run["slowest_turns"], "turn duration_ms requests tool_calls value_usd"),
        "2 347000 3 2 0.04; 1 27000 1 0 0.01; 3 2000 1 0 0.01"
    );
    assert_eq!(fields(&run["slowest_requests"][0], "duration_ms value_usd"), "45000 0.02");
    assert_eq!(fields(&run["slowest_tool_calls"], "name duration_ms failed"), "Bash 300000 true");
    says(&text(&machine, "slow"), &["5 failed attempts in 2 requests, losing up to 30.0s"]);

    // Telemetry tells when the attempt that was answered began.
    let event = json!({"request_id": "rslow-107", "session.id": "slow", "input_tokens": 0, "duration_ms": 12_000});
    server.send_events(&[claude_event("api_request", at(127_000), event)]);
    let run = report(&machine, &["slow"]);
    assert_eq!(fields(&run["retries"], "failures duration_ms is_upper_bound"), "5 18000 false");

    assert_eq!(
        fields(&report(&machine, &["stuck"])["loops"], "tools rounds sign duration_ms value_usd"),
        r#"["Bash"] 70 same_length 139000 0.7; ["Edit","Bash"] 12 failing 47000 0.24; ["Read"] 10 same_target 19000 0.1"#
    );
    says(
        &text(&machine, "stuck"),
        &["Bash, 70 times in a row", "Edit then Bash (tests) 12 12", "CANARY.log) 10"],
    );
    assert_eq!(report(&machine, &["usual"])["loops"], json!([]));

    let open = |session: &str| {
        let page = Dashboard::open(&server, "run", (at(0), at(86_400_000)));
        let label = page.options("session").into_iter().find(|(id, _)| id == session).unwrap().1;
        page.choose("session", &[&label])
    };
    open("slow")
        .shows("Retries", &["* | overloaded (529) | 3 | answered | 15000", "* | * | 2 | ..."])
        .shows("Slowest turns", &["* | 3 | 2 | 0.04 | 347000", "...", "..."]);
    open("stuck").shows(
        "Loops",
        &["Bash | 70 | Main thread | * | 139000 | 0.7", "...", "Read (one file) | 10 | ..."],
    );

    // The real client, which here never got an answer.
    let capture = fixtures().join("captures/errors");
    machine.run(&["export", "--claude-dir", capture.to_str().unwrap()]);
    server.send_capture(&capture);
    let run = report(&machine, &["d72c0cf9"]);
    assert_eq!(fields(&run["retries"]["requests"], "failures retries outcome"), "3 2 failed");
    assert_eq!(fields(&run["time"], "model_ms"), fields(&run["retries"], "duration_ms"));
}
