//! Other coding agents' files and telemetry. The captures in `fixtures/agents` are what the real
//! programs wrote and sent, each with the ledger of the mock that served it.

mod captures;
mod choosing;
mod codex;
mod gemini;
mod opencode;
mod others;
mod privacy;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Sandbox, Server, fixture_folders, fixtures, read_json, succeed};

/// Each agent's folder of captures, its name, and its directory in a home.
const AGENTS: [(&str, &str, &str); 6] = [
    ("codex", "codex", ".codex"),
    ("gemini", "gemini-cli", ".gemini"),
    ("opencode", "opencode", ".local/share/opencode"),
    ("copilot", "copilot", ".copilot"),
    ("pi", "pi", ".pi/agent/sessions"),
    ("qwen-code", "qwen-code", ".qwen"),
];

fn capture(name: &str) -> PathBuf {
    fixtures().join("agents").join(name)
}

/// Each capture, with its agent's name.
fn captures() -> Vec<(&'static str, PathBuf)> {
    let of = |(folder, name, _)| {
        fixture_folders(&format!("agents/{folder}")).into_iter().map(move |it| (name, it))
    };
    AGENTS.into_iter().flat_map(of).collect()
}

fn files_in(dir: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(dir).sort_by_file_name().into_iter().flatten();
    entries.filter(|it| it.file_type().is_file()).map(|it| it.into_path()).collect()
}

impl Sandbox {
    /// Puts a capture's files in this machine's home, and gives their paths.
    fn install(&self, name: &str) -> Vec<PathBuf> {
        let (from, home) = (capture(name), self.path("home"));
        let files =
            files_in(&from).into_iter().map(|it| it.strip_prefix(&from).unwrap().to_owned());
        let hidden = files.filter(|file| file.to_string_lossy().starts_with('.'));
        hidden.map(|it| self.write(home.join(&it), fs::read(from.join(&it)).unwrap())).collect()
    }

    /// Has this machine read every capture, from below `agents`.
    fn read_captures_in(&self, agents: &Path) {
        let dirs = AGENTS.map(|(folder, name, dir)| {
            let captures = fixture_folders(&format!("agents/{folder}")).into_iter();
            let dirs =
                captures.map(|it| agents.join(folder).join(it.file_name().unwrap()).join(dir));
            format!("{name} = {}\n", json!(Vec::from_iter(dirs)))
        });
        self.write("tokenledger/config.toml", format!("[agent_dirs]\n{}", dirs.concat()));
    }

    fn dry_run(&self) -> Command {
        let mut command = self.command(&["export", "--dry-run"]);
        command.env("TOKENLEDGER_AGENTS", "all");
        command
    }

    /// The records of the kind `event` that a first export would send, as their attributes.
    fn would_send(&self, event: &str) -> Vec<Value> {
        let mut records = records(&succeed(&mut self.dry_run()));
        records.retain(|record| record["event"] == format!("tokenledger.{event}"));
        records
    }

    /// The requests that it would send and their output, each once.
    fn totals(&self) -> (usize, u64) {
        let sent = self.would_send("request").into_iter();
        let outputs = BTreeMap::from_iter(
            sent.map(|it| (it["request_id"].to_string(), it["output_tokens"].as_u64().unwrap())),
        );
        (outputs.len(), outputs.values().sum())
    }
}

/// What a dry run printed.
fn records(printed: &str) -> Vec<Value> {
    let flat = |record: &Value| {
        let mut flat = json!({"event": record["eventName"], "time": record["timeUnixNano"]});
        for pair in record["attributes"].as_array().unwrap() {
            let (kind, value) = pair["value"].as_object().unwrap().iter().next().unwrap();
            let number = value.as_str().filter(|_| kind == "intValue").map(|it| it.parse::<u64>());
            flat[pair["key"].as_str().unwrap()] =
                number.map_or(value.clone(), |it| json!(it.unwrap()));
        }
        flat
    };
    let requests = printed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let lists = requests.map(|it| it["resourceLogs"][0]["scopeLogs"][0]["logRecords"].clone());
    lists.flat_map(|list| Vec::from_iter(list.as_array().into_iter().flatten().map(flat))).collect()
}

/// Some attributes of each record, with spaces between them and commas between records.
fn pick(records: &[Value], keys: &str) -> String {
    let one = |record: &Value| {
        let shown = |key| match &record[key] {
            Value::Null => "-".into(),
            value => value.to_string().replace('"', ""),
        };
        Vec::from_iter(keys.split(' ').map(shown)).join(" ")
    };
    Vec::from_iter(records.iter().map(one)).join(", ")
}

/// As [`Sandbox::totals`] should be for a capture.
fn totals_in_files(name: &str) -> (usize, u64) {
    let totals = &read_json(capture(name).join("truth.json"))["totals_in_files"];
    let count = |key: &str| totals[key].as_u64().unwrap();
    (count("requests") as usize, count("text_output") + count("reasoning"))
}

fn send_telemetry(server: &Server, capture: &Path) {
    for file in files_in(&capture.join("otlp")) {
        assert_eq!(server.send_json("logs", &read_json(file)), json!({}));
    }
}

fn lines_of(file: &Path) -> Vec<Value> {
    let text = fs::read_to_string(file).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn as_text(lines: &[Value]) -> String {
    lines.iter().map(|line| format!("{line}\n")).collect()
}

fn edit(file: &Path, change: impl FnOnce(&mut Vec<Value>)) {
    let mut lines = lines_of(file);
    change(&mut lines);
    fs::write(file, as_text(&lines)).unwrap();
}
