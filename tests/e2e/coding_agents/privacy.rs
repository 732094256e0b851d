//! What leaves a machine of each agent's files. Private text holds the word CANARY.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;

use super::{AGENTS, as_text, files_in, lines_of, records};
use crate::support::{Sandbox, fail, fixtures, succeed};

const PROSE: &str = "CANARY said /home/CANARY/x";
/// What tells one kind of record from another.
const STRUCTURE: [&str; 6] = ["type", "subtype", "role", "event.name", "timestamp", "startTime"];

fn has_canary(bytes: &[u8]) -> bool {
    String::from_utf8_lossy(bytes).to_lowercase().contains("canary")
}

fn overwrite(value: &mut Value, text: &str) {
    match value {
        Value::String(old) => {
            *old = format!("{text}{:x}", xxhash_rust::xxh3::xxh3_64(old.as_bytes()))
        }
        Value::Array(items) => items.iter_mut().for_each(|item| overwrite(item, text)),
        Value::Object(fields) => {
            let own = fields.iter_mut().filter(|(key, _)| !STRUCTURE.contains(&key.as_str()));
            own.for_each(|(_, field)| overwrite(field, text));
        }
        _ => {}
    }
}

/// A machine with every capture, and `change` made to each of their records.
fn with_captures(change: impl Fn(&mut Value)) -> Sandbox {
    let (machine, from) = (Sandbox::new(), fixtures().join("agents"));
    for file in files_in(&from) {
        let to = machine.path("agents").join(file.strip_prefix(&from).unwrap());
        machine.write(&to, fs::read(&file).unwrap());
        if file.extension().is_some_and(|ending| ending == "jsonl") {
            let mut lines = lines_of(&file);
            lines.iter_mut().for_each(&change);
            machine.write(&to, as_text(&lines));
        } else if file.ends_with("opencode.db") {
            let database = rusqlite::Connection::open(&to).unwrap();
            for table in ["message", "part"] {
                let mut select = database.prepare(&format!("SELECT data FROM {table}")).unwrap();
                let rows = select.query_map([], |row| row.get::<_, String>(0)).unwrap();
                for old in Vec::from_iter(rows.flatten()) {
                    let mut data = serde_json::from_str(&old).unwrap();
                    change(&mut data);
                    let update = format!("UPDATE {table} SET data = ? WHERE data = ?");
                    database.execute(&update, (data.to_string(), old)).unwrap();
                }
            }
        }
    }
    machine.read_captures_in(&machine.path("agents"));
    machine
}

/// The attributes that hold the word. Every agent must have sent a request.
fn attributes_with_canary(printed: &str) -> Vec<String> {
    let records = records(printed);
    for (_, sender, _) in AGENTS {
        assert!(
            records.iter().any(|it| it["sender"] == sender && it["event"] == "tokenledger.request"),
            "{sender}"
        );
    }
    let attributes = records.iter().flat_map(|record| record.as_object().unwrap());
    let private = attributes.filter(|(_, value)| has_canary(value.to_string().as_bytes()));
    Vec::from_iter(BTreeSet::from_iter(private.map(|(key, _)| key.clone())))
}

fn assert_keeps_no_canary(machine: &Sandbox, privacy: &str) {
    fail(&mut machine.command(&[
        "export",
        "--privacy",
        privacy,
        "--endpoint",
        "http://127.0.0.1:1",
    ]));
    let kept = files_in(&machine.path("tokenledger/state"));
    assert!(kept.len() > 3);
    kept.iter().for_each(|file| assert!(!has_canary(&fs::read(file).unwrap()), "{file:?}"));
}

#[test]
fn nothing_private_in_the_captures_is_sent_or_kept() {
    let machine = with_captures(|_| {});
    assert_eq!(attributes_with_canary(&succeed(&mut machine.dry_run())), [""; 0]);
    assert_keeps_no_canary(&machine, "standard");
}

#[test]
fn prose_in_any_field_passes_only_as_a_name_and_not_under_strict_privacy() {
    let machine = with_captures(|record| overwrite(record, PROSE));
    assert_eq!(attributes_with_canary(&succeed(&mut machine.dry_run())), ["agent.name", "branch"]);
    let strict = succeed(machine.dry_run().args(["--privacy", "strict"]));
    assert_eq!(attributes_with_canary(&strict), [""; 0]);
    assert_keeps_no_canary(&machine, "strict");
}

#[test]
fn strict_privacy_hides_chosen_providers_and_tools_even_in_what_was_queued_before() {
    let machine = with_captures(|record| {
        let renamed = ["mock", "openai", "exec_command", "read_file", "bash"]
            .iter()
            .fold(record.to_string(), |text, name| {
                text.replace(&format!("\"{name}\""), &format!("\"canary_{name}\""))
            });
        *record = serde_json::from_str(&renamed).unwrap();
    });
    let strict = || succeed(machine.dry_run().args(["--privacy", "strict"]));
    assert_eq!(attributes_with_canary(&succeed(&mut machine.dry_run())), ["provider", "tool_name"]);
    assert_eq!(attributes_with_canary(&strict()), [""; 0]);
    fail(&mut machine.command(&["export", "--endpoint", "http://127.0.0.1:1"]));
    assert_eq!(attributes_with_canary(&strict()), [""; 0]);
    assert!(strict().contains("spawn_agent"));
}
