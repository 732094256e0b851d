//! Each agent's files, through whole passes of the exporter.

use std::fs;

use rusqlite::Connection;
use serde_json::{Value, json};

use crate::inputs::{self, fixtures, lines, shortened, stretches};
use crate::machine::Machine;
use crate::{Target, canary};

const SHARED: &str = "0c9e2f4a-0000-4000-8000-000000000001";

pub const TARGETS: &[Target] = &[
    Target {
        name: "claude-code",
        check: |input| {
            let subagent = format!("projects/shop/{SHARED}/subagents/agent-a1.jsonl");
            let side_file =
                format!("projects/shop/{SHARED}/subagents/model-calls/calls.jsonl.record");
            let own = format!("projects/shop/{SHARED}.jsonl");
            growing("", [&own, &own, &subagent, &side_file], input);
        },
        seeds: || {
            let files = ["cases", "captures"].map(|dir| fixtures(dir, r"projects/.*\.jsonl"));
            stretches(&files.concat(), 6)
        },
        source: "exporter/src/sources/claude_code",
        is_json: true,
    },
    Target {
        name: "codex",
        check: |input| {
            let name = format!("codex/sessions/rollout-2026-12-31T06-24-29-{SHARED}.jsonl");
            growing("codex", [&name], input);
        },
        seeds: || stretches(&fixtures("agents/codex", r"\.jsonl$"), 12),
        source: "exporter/src/sources/codex",
        is_json: true,
    },
    Target {
        name: "gemini-cli",
        check: |input| {
            let subagent = format!("gemini-cli/tmp/shop/chats/{SHARED}/a1.jsonl");
            growing("gemini-cli", ["gemini-cli/tmp/shop/chats/session-1.jsonl", &subagent], input);
            let messages = Vec::from_iter(lines(input)).join(&b',');
            let document = [br#"{"sessionId":"s","messages":["#, &messages[..], b"]}"].concat();
            let mut machine = Machine::new("gemini-cli", false);
            let name = "gemini-cli/tmp/shop/chats/session-1.json";
            machine.append(name, &canary::in_transcript(&document));
            machine.export().unwrap();
        },
        seeds: || stretches(&fixtures("agents/gemini", r"\.jsonl$"), 8),
        source: "exporter/src/sources/gemini",
        is_json: true,
    },
    Target {
        name: "opencode",
        check: opencode,
        seeds: opencode_rows,
        source: "exporter/src/sources/opencode",
        is_json: true,
    },
    Target {
        name: "copilot",
        check: |input| {
            growing("copilot", [&format!("copilot/session-state/{SHARED}/events.jsonl")], input);
        },
        seeds: || {
            let files = fixtures("agents/copilot", r"\.jsonl$");
            [stretches(&files, 8), stretches(&files, 24)].concat()
        },
        source: "exporter/src/sources/copilot",
        is_json: true,
    },
    Target {
        name: "pi",
        check: |input| growing("pi", ["pi/sessions/shop/1.jsonl"], input),
        seeds: || stretches(&fixtures("agents/pi", r"\.jsonl$"), 8),
        source: "exporter/src/sources/pi",
        is_json: true,
    },
    Target {
        name: "qwen-code",
        check: |input| {
            let chat = format!("qwen-code/projects/shop/chats/{SHARED}.jsonl");
            let log = "qwen-code/usage/token-usage-2027-01.jsonl";
            growing("qwen-code", [&chat, &chat, log], input);
        },
        seeds: || stretches(&fixtures("agents/qwen-code", r"\.jsonl$"), 8),
        source: "exporter/src/sources/qwen",
        is_json: true,
    },
];

/// The totals are the same whether the file is read whole, or also when it was still cut short.
fn growing<const N: usize>(agent: &str, names: [&str; N], input: &[u8]) {
    let (mut random, file) = (inputs::random(input), canary::in_transcript(input));
    let (name, is_strict) = (names[random.usize(..N)], random.bool());
    let totals = |pieces: &[&[u8]]| {
        let mut machine = Machine::new(agent, is_strict);
        for piece in pieces {
            machine.append(name, piece);
            machine.export().unwrap();
        }
        machine.totals()
    };
    let (head, tail) = file.split_at(random.usize(..=file.len()));
    assert_eq!(totals(&[&file]), totals(&[head, tail]), "{name} cut at {}", head.len());
}

/// Each line is a row, as `[table, id, owner, data]`. It is stored in the database and as a file.
fn opencode(input: &[u8]) {
    const TABLES: &str = "PRAGMA journal_mode = OFF;
        CREATE TABLE session (id, parent_id, directory, version, time_created);
        CREATE TABLE message (id, session_id, time_created, data);
        CREATE TABLE session_message (id, session_id, time_created, data, type);
        CREATE TABLE part (id, message_id, time_created, data)";
    let (mut random, marked) = (inputs::random(input), canary::in_transcript(input));
    let rows = lines(&marked).filter_map(|line| serde_json::from_slice(line).ok());
    let rows: Vec<(String, String, String, Value)> = rows.collect();
    let mut machine = Machine::new("opencode", random.bool());
    if random.u8(..3) == 0 {
        let plain = |name: &str| name.replace(|it: char| !it.is_ascii_alphanumeric(), "_");
        for (table, id, owner, data) in &rows {
            let [table, id, owner] = [table, id, owner].map(|it| format!("{:.60}", plain(it)));
            let name = format!("opencode/storage/{table}/{owner}/{id}.json");
            machine.append(&name, data.to_string().as_bytes());
        }
        return machine.export().unwrap();
    }
    fs::create_dir(machine.dir.join("opencode")).unwrap();
    let database = Connection::open(machine.dir.join("opencode/opencode.db")).unwrap();
    database.execute_batch(TABLES).unwrap();
    for (table, id, owner, data) in &rows {
        let (time, text) = (data["time"]["created"].as_i64().unwrap_or(0), data.to_string());
        let field = |name| data[name].as_str();
        let inserted = match &**table {
            "session" => database.execute(
                "INSERT INTO session VALUES (?, ?, ?, ?, ?)",
                (id, field("parentID"), field("directory"), field("version"), time),
            ),
            "message" | "part" => database.execute(
                &format!("INSERT INTO {table} VALUES (?, ?, ?, ?)"),
                (id, owner, time, text),
            ),
            kind => database.execute(
                "INSERT INTO session_message VALUES (?, ?, ?, ?, ?)",
                (id, owner, time, text, kind),
            ),
        };
        inserted.unwrap();
    }
    machine.export().unwrap();
    // A fresh state reads every row again.
    let once = machine.totals();
    fs::remove_dir_all(&machine.options.dir).unwrap();
    machine.export().unwrap();
    assert_eq!(once, machine.totals());
}

/// Each assistant's message of the captured databases, with its session and its parts.
fn opencode_rows() -> Vec<Vec<u8>> {
    const SELECT: &str = "SELECT m.id, json_array('session', s.id, 'shop', json_object(
            'parentID', s.parent_id, 'directory', s.directory, 'version', s.version,
            'time', json_object('created', s.time_created))) FROM message m JOIN session s ON s.id = m.session_id
        UNION ALL SELECT id, json_array('message', id, session_id, json(data)) FROM message
        UNION ALL SELECT message_id, json_array('part', id, message_id, json(data)) FROM part";
    let mut seeds = std::collections::BTreeMap::<String, Vec<u8>>::new();
    for bytes in fixtures("agents/opencode", r"\.db$") {
        let copy = inputs::scratch("seeds").join("opencode.db");
        inputs::write(&copy, &bytes);
        let database = Connection::open(copy).unwrap();
        let mut select = database.prepare(SELECT).unwrap();
        for row in select.query_map([], |row| Ok((row.get(0)?, row.get(1)?))).unwrap() {
            let (message, line): (String, String) = row.unwrap();
            seeds.entry(message).or_default().extend(shortened(line.as_bytes()));
        }
    }
    let tool = json!({"type": "tool", "id": "t", "name": "shell", "time": {"ran": 1790000000100u64},
        "state": {"status": "completed", "input": {"command": "go test"}, "content": []}});
    let version_2 = json!(["assistant", "m", "s", {
        "time": {"created": 1790000000000u64, "completed": 1790000001000u64},
        "model": {"id": "m", "providerID": "p"}, "content": [tool],
        "tokens": {"input": 1, "output": 2, "reasoning": 3, "cache": {"read": 4, "write": 5}},
    }]);
    seeds.into_values().chain([version_2.to_string().into_bytes()]).collect()
}
