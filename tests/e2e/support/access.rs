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
