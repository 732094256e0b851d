//! Receivers that want tokens, and machines that have them.

use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};

use super::otlp::{JSON, claude_event, logs_request, time};
use super::{Sandbox, Server, read_json};

/// The words of a command that has no spaces within its arguments.
pub fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

/// Claude Code's report of one request, with `more` attributes.
pub fn telemetry(request_id: &str, more: Value) -> Value {
    let mut values = json!({"request_id": request_id, "model": "claude-opus-5", "input_tokens": 1, "output_tokens": 1});
    values.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    let event = claude_event("api_request", time("2026-08-12T09:00:00Z"), values);
    logs_request(
        json!({"tokenledger.machine": "forged", "tokenledger.workspace": "forged"}),
        &[event],
    )
}

pub fn status(request: RequestBuilder) -> u16 {
    request.send().unwrap().status().as_u16()
}

impl Sandbox {
    pub fn serve_with_tokens(&self) -> Server {
        self.start(&mut self.command(&["serve", "--require-token"]))
    }

    /// The output of a command that must succeed, less its last newline.
    #[track_caller]
    pub fn say(&self, line: &str) -> String {
        self.run(&words(line)).trim_end().to_owned()
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.say(&format!("{line} --json"))).unwrap()
    }

    /// A new machine, logged in to this one's receiver.
    #[track_caller]
    pub fn enrol(&self, server: &Server, workspace: &str, name: &str) -> Sandbox {
        let code = self.say(&format!("machine invite --workspace {workspace}"));
        let machine = Sandbox::new();
        machine.say(&format!("login {} --code {code} --machine {name}", server.url("http")));
        machine
    }

    /// A field of what `login` kept.
    pub fn credential(&self, field: &str) -> String {
        let credentials = read_json(self.path("tokenledger/state/credentials.json"));
        credentials[field].as_str().unwrap().to_owned()
    }

    /// Looks for the word in any letter case in the ledger, the shared log of tokens, the receiver's
    /// log, and every file of this home.
    #[track_caller]
    pub fn assert_keeps_no_canary(&self, server: &Server) {
        let mut kept = vec![("the ledger".to_owned(), server.dump() + &server.log())];
        if let Some(clickhouse) = &self.clickhouse {
            let log = format!("SELECT patch FROM {}_access.changes", clickhouse.database);
            kept.push(("the shared log".into(), server.text(&log)));
        }
        for entry in walkdir::WalkDir::new(self.path("tokenledger")).into_iter().flatten() {
            // The engine removes files as it merges them.
            let bytes = std::fs::read(entry.path()).unwrap_or_default();
            kept.push((entry.path().display().to_string(), String::from_utf8_lossy(&bytes).into()));
        }
        assert!(kept.iter().any(|(_, text)| text.contains("may_read")));
        for (place, text) in kept {
            assert!(!text.to_ascii_lowercase().contains("canary"), "{place}");
        }
    }

    /// Gives this machine a transcript of one request.
    pub fn make_request(&self, request_id: &str) {
        let line = json!({
            "type": "assistant", "requestId": request_id, "sessionId": format!("of-{request_id}"),
            "timestamp": "2026-08-12T09:00:00Z", "cwd": "/work/shop",
            "message": {"model": "claude-opus-5", "usage": {"input_tokens": 1, "output_tokens": 1}},
        });
        self.write(format!("claude/projects/shop/{request_id}.jsonl"), format!("{line}\n"));
    }
}

impl Server {
    pub fn send_as(&self, token: &str, request: &Value) -> u16 {
        status(self.post("logs", JSON).bearer_auth(token).body(request.to_string()))
    }

    /// Asks for a token as `login` does.
    pub fn apply(&self, code: Option<&str>, name: &str) -> RequestBuilder {
        let url = format!("{}/access/v1/login", self.url("http"));
        self.client.post(url).json(&json!({"code": code, "name": name, "os": "linux"}))
    }
}
