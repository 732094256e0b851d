//! `tokenledger mcp`, spoken to as a client would. `tests/interop/mcp` has the real Claude Code.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Stdio};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::support::Sandbox;

struct Client {
    server: Child,
    replies: Lines<BufReader<ChildStdout>>,
    sent: u64,
}

impl Client {
    fn start(machine: &Sandbox) -> Self {
        let mut command = machine.command(&["mcp"]);
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let replies = BufReader::new(server.stdout.take().unwrap()).lines();
        let mut client = Self { server, replies, sent: 0 };
        let hello = json!({
            "protocolVersion": "2025-06-18", "capabilities": {},
            "clientInfo": {"name": "test", "version": "1"},
        });
        let welcome = &client.requests("initialize", &[hello])[0];
        assert_eq!(welcome["serverInfo"]["name"], "tokenledger");
        assert!(welcome["instructions"].as_str().unwrap().contains("`limits`"));
        client.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        client
    }

    fn send(&mut self, message: &Value) {
        writeln!(self.server.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    /// Sends all before it reads a reply. Any line that is not one fails.
    fn requests(&mut self, method: &str, all: &[Value]) -> Vec<Value> {
        for params in all {
            self.sent += 1;
            self.send(
                &json!({"jsonrpc": "2.0", "id": self.sent, "method": method, "params": params}),
            );
        }
        let lines = self.replies.by_ref().take(all.len());
        let mut replies: Vec<Value> =
            lines.map(|line| serde_json::from_str(&line.unwrap()).unwrap()).collect();
        replies.sort_by_key(|reply| reply["id"].as_u64().unwrap());
        replies.iter().map(|reply| reply.get("result").unwrap_or(reply).clone()).collect()
    }

    fn calls<const N: usize>(&mut self, calls: [(&str, Value); N]) -> [Value; N] {
        let calls = calls.map(|(name, arguments)| json!({"name": name, "arguments": arguments}));
        self.requests("tools/call", &calls).try_into().unwrap()
    }

    fn close(mut self) {
        drop(self.server.stdin.take());
        assert!(self.server.wait().unwrap().success());
        assert_eq!(self.replies.count(), 0);
    }
}

#[track_caller]
fn answer(result: &Value) -> Value {
    assert_eq!(result["isError"], false, "{result}");
    serde_json::from_str(result["content"][0]["text"].as_str().unwrap()).unwrap()
}

#[track_caller]
fn refusal(result: &Value) -> &str {
    assert_eq!(result["isError"], true, "{result}");
    result["content"][0]["text"].as_str().unwrap()
}

fn ago(minutes: i64) -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second()).unwrap()
        - SignedDuration::from_mins(minutes)
}

#[test]
fn the_tools_answer_together_and_leave_the_ledger_free() {
    let sandbox = Sandbox::new();
    let mut client = Client::start(&sandbox);
    let tools = client.requests("tools/list", &[json!({})]).remove(0);
    for tool in tools["tools"].as_array().unwrap() {
        assert_eq!(tool["annotations"]["readOnlyHint"], true, "{tool}");
        assert!(tool["description"].as_str().unwrap().len() > 80, "{tool}");
    }
    assert!(!sandbox.path("tokenledger/data").exists());

    let long = sandbox.begin("claude", "long-one", "/CANARY/shop");
    for call in 0..300 {
        long.request(&format!("r{call}"), ago(60), 1);
    }
    let reset = ago(-60);
    long.hit("five_hour", ago(50), reset);
    for project in 0..60 {
        let (name, cwd) = (format!("s{project}"), format!("/CANARY/p{project}"));
        sandbox.begin("claude", &name, &cwd).request(&name, ago(70), 2);
    }
    sandbox.begin("claude", "old", "/CANARY/shop").request("old", ago(30 * 24 * 60), 5);
    sandbox.say("up --once");

    let results = client.calls([
        ("limits", json!({})),
        ("usage", json!({"by": ["project", "Model"], "limit": 1000})),
        ("sessions", json!({"since": "all", "filters": {"project": "shop"}})),
        ("session", json!({})),
        ("insights", json!({})),
    ]);
    assert!(!json!(results).to_string().contains("CANARY"));
    assert!(results.iter().all(|result| result.to_string().len() < 10_000));
    let [limits, usage, sessions, session, insights] = results.each_ref().map(answer);
    let limit = &limits["limits"][0];
    assert_eq!((&limit["window"], &limit["left_percent"]), (&json!("five_hour"), &json!(0.0)));
    assert_eq!(limit["resets_at"].as_str().unwrap().parse::<Timestamp>().unwrap(), reset);
    let rows = usage["rows"].as_array().unwrap();
    assert_eq!(
        rows[0],
        json!({"project": "shop", "model": "claude-opus-5", "requests": 300,
            "total_tokens": 12_000_000, "value_usd": 300, "share": 0.7143})
    );
    assert_eq!((rows.len(), &rows[50]["project"]), (51, &json!("(others)")));
    assert_eq!(rows.iter().map(|row| row["value_usd"].as_f64().unwrap()).sum::<f64>(), 420.0);
    assert_eq!(sessions["rows"][1]["session_id"], "old");
    assert_eq!(sessions["totals"]["value_usd"], 305);
    assert_eq!(session["session"]["session_id"], "long-one");
    assert_eq!(session["parts"][0]["value_usd"], 300);
    let reported = sandbox.json("report insights");
    assert!(reported["rows"][0]["action"].is_string());
    assert_eq!(insights["rows"][0]["action"], reported["rows"][0]["action"]);

    // A receiver can take the ledger while the server runs, and then answers for it.
    let receiver = sandbox.serve();
    let [by, id, day, stray, unknown, tool] = client.calls([
        ("usage", json!({"by": "colour"})),
        ("session", json!({"id": "--help"})),
        ("sessions", json!({"since": "soon"})),
        ("usage", json!({"sql": "SELECT 1"})),
        ("usage", json!({"filters": {"project": ["x') OR 1 --"]}})),
        ("query", json!({})),
    ]);
    assert!(refusal(&by).contains("mcp-server") && !refusal(&by).contains("--help"));
    assert!(refusal(&id).starts_with("no session's id starts with \"--help\""));
    assert!(refusal(&day).contains("2026-08-12"));
    assert!(refusal(&stray).contains("unknown field `sql`"));
    assert_eq!(answer(&unknown)["totals"]["requests"], 0);
    assert!(unknown["content"][1]["text"].as_str().unwrap().contains("Some has: p0"));
    assert!(tool["error"].is_object());
    receiver.stop();
    client.close();
}

#[test]
fn a_machine_of_a_team_sees_only_its_own_person() {
    let owner = Sandbox::new();
    let receiver = owner.serve_with_tokens();
    owner.say("workspace create crew --kind team");
    let [ours, _theirs] = [("ours", 1), ("theirs", 2)].map(|(mark, usd)| {
        let code =
            owner.say(&format!("machine invite --workspace crew --person {mark}@example.com"));
        let machine = Sandbox::new();
        machine.say(&format!("login {} --code {code} --machine {mark}", receiver.url("http")));
        machine.begin("claude", mark, &format!("/work/{mark}")).request(mark, ago(5), usd);
        machine.say("export");
        machine
    });
    receiver.wait_for("SELECT sum(value_usd) FROM usage", "3");

    let mut client = Client::start(&ours);
    let [active, usage, filtered, session, limits] = client.calls([
        ("active", json!({})),
        ("usage", json!({"by": ["project", "machine", "hour"]})),
        ("usage", json!({"filters": {"session": "theirs", "skill": "(none)"}})),
        ("session", json!({"id": "theirs"})),
        ("limits", json!({})),
    ]);
    let active = answer(&active);
    assert_eq!(active["rows"][0]["session_id"], "ours");
    assert_eq!(active["pace"]["last_hour_usd"], 1);
    assert_eq!(answer(&usage)["rows"][0]["project"], "ours");
    assert_eq!(answer(&usage)["totals"]["value_usd"], 1);
    assert_eq!(answer(&filtered)["rows"], json!([]));
    assert!(filtered["content"][1]["text"].as_str().unwrap().ends_with("Some has: ours"));
    assert!(refusal(&session).starts_with("no session's id"));
    assert!(answer(&limits)["note"].as_str().unwrap().contains("not known"));

    receiver.stop();
    let [away] = client.calls([("limits", json!({}))]);
    assert!(!refusal(&away).is_empty());
    client.close();
}
