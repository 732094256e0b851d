//! Transcripts that a test writes a line at a time.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::PathBuf;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::Sandbox;

pub struct Transcript {
    pub path: PathBuf,
    pub session: String,
    pub cwd: String,
    pub model: &'static str,
}

impl Sandbox {
    /// A session that begins in `cwd`, filed in the Claude folder `dir` as the client does.
    pub fn begin(&self, dir: &str, session: &str, cwd: &str) -> Transcript {
        let folder = cwd.replace(|letter: char| !letter.is_ascii_alphanumeric(), "-");
        let path = self.path(format!("{dir}/projects/{folder}/{session}.jsonl"));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        Transcript { path, session: session.into(), cwd: cwd.into(), model: "claude-opus-5" }
    }

    pub fn sign_in(&self, dir: &str, who: &str) {
        let account = json!({"accountUuid": format!("CANARY-{who}"), "emailAddress": format!("{who}@CANARY.example")});
        self.write(format!("{dir}/.claude.json"), json!({"oauthAccount": account}).to_string());
    }
}

impl Transcript {
    pub fn add(&self, mut line: Value) -> &Self {
        line["sessionId"] = self.session.clone().into();
        let mut file = OpenOptions::new().create(true).append(true).open(&self.path).unwrap();
        writeln!(file, "{line}").unwrap();
        self
    }

    /// Worth `usd` on claude-opus-5.
    pub fn request(&self, id: &str, time: Timestamp, usd: u64) -> &Self {
        let usage = json!({"input_tokens": 0, "output_tokens": usd * 40_000});
        self.add(json!({
            "type": "assistant", "requestId": id, "timestamp": time, "cwd": self.cwd,
            "message": {"model": self.model, "stop_reason": "end_turn", "usage": usage},
        }))
    }

    pub fn route(&self, credential: &str) -> &Self {
        self.add(json!({"type": "api-request-route", "provider": "firstParty", "credential": credential}))
    }

    pub fn hit(&self, kind: &str, time: Timestamp, reset: Timestamp) -> &Self {
        self.add(json!({
            "type": "assistant", "timestamp": time, "message": {"model": "<synthetic>", "content": []},
            "quotaLimits": {"status": "rejected", "rateLimitType": kind, "resetsAt": reset.as_second()},
        }))
    }
}
