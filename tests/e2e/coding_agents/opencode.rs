//! opencode's database, while it is in use and in its other versions.

use std::fs;
use std::path::PathBuf;

use rusqlite::Connection;
use serde_json::{Value, json};

use super::{files_in, pick, totals_in_files};
use crate::support::Sandbox;

const FORK: &str = "opencode/fork";
const SESSION: &str = "ses_d3537816bffe5NcXrzT4vxmoqy";
const LATER_MS: u64 = 1_798_699_000_000;
const OUTPUTS: &str = "SELECT count(), sum(output_tokens) FROM usage";

fn in_use(machine: &Sandbox) -> (Connection, PathBuf) {
    let path = machine.install(FORK).remove(0);
    let database = Connection::open(&path).unwrap();
    database.execute_batch("PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 0").unwrap();
    (database, path)
}

fn reply(nth: u64, output: u64) -> Value {
    let tokens = json!({"total": 100 + output + 1, "input": 100, "output": output, "reasoning": 1, "cache": {"read": 0, "write": 0}});
    let time = json!({"created": LATER_MS + nth, "completed": LATER_MS + nth + 1});
    json!({"role": "assistant", "providerID": "openai", "modelID": "gpt-5", "time": time, "tokens": tokens})
}

fn put(database: &Connection, id: &str, data: &Value) {
    let upsert =
        "INSERT INTO message VALUES (?1, ?2, 1, 1, ?3) ON CONFLICT DO UPDATE SET data = ?3";
    database.execute(upsert, (id, SESSION, data.to_string())).unwrap();
}

#[test]
fn a_database_in_use_is_followed_through_updates_reverts_and_a_vacuum() {
    let machine = Sandbox::new();
    let (database, _) = in_use(&machine);
    let login = "INSERT INTO account (id, email, url, access_token, refresh_token, time_created, time_updated) \
        VALUES ('CANARY', 'CANARY', 'CANARY', 'CANARY', 'CANARY', 1, 1)";
    database.execute(login, []).unwrap();
    let server = machine.start(&mut machine.command(&["up"]));
    let (requests, output) = totals_in_files(FORK);
    let gains = |more: usize, more_output: u64| {
        server.wait_for(OUTPUTS, &format!("{} {}", requests + more, output + more_output));
    };
    gains(0, 0);

    let mut running = reply(1, 3);
    running["time"].as_object_mut().unwrap().remove("completed");
    put(&database, "running", &running);
    put(&database, "second", &reply(2, 19));
    gains(1, 20);
    put(&database, "running", &reply(1, 99));
    gains(2, 120);

    // The next row takes the place of one that was reverted, while a write is still open.
    database.execute("DELETE FROM message WHERE id = 'second'", []).unwrap();
    put(&database, "third", &reply(3, 299));
    database.execute_batch("BEGIN IMMEDIATE").unwrap();
    put(&database, "uncommitted", &reply(4, 4999));
    gains(3, 420);
    database.execute_batch("ROLLBACK; DELETE FROM message WHERE rowid < 4; VACUUM").unwrap();
    (5..305).for_each(|nth| put(&database, &nth.to_string(), &reply(nth, 0)));
    gains(303, 720);
    assert!(!server.dump().contains("CANARY"));
}

#[test]
fn a_database_that_is_not_in_use_is_left_as_it_was_and_a_backup_beside_it_adds_nothing() {
    let machine = Sandbox::new();
    let (database, path) = in_use(&machine);
    drop(database);
    fs::copy(&path, path.with_file_name("opencode-backup.db")).unwrap();
    let contents = || {
        Vec::from_iter(
            files_in(&machine.path("home")).into_iter().map(|it| (fs::read(&it).unwrap(), it)),
        )
    };
    let before = contents();
    assert_eq!(machine.totals(), totals_in_files(FORK));
    assert!(contents() == before && before.len() == 2);
}

#[test]
fn a_large_row_is_read_from_the_log_of_a_database_behind_a_link() {
    let machine = Sandbox::new();
    let link = machine.install(FORK).remove(0);
    let target = machine.write("disk/opencode.db", fs::read(&link).unwrap());
    fs::remove_file(&link).unwrap();
    std::os::unix::fs::symlink(&target, link).unwrap();
    let database = Connection::open(target).unwrap();
    database.execute_batch("PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 0").unwrap();
    let mut large = reply(1, 9);
    large["structured"] = "CANARY ".repeat(1 << 19).into();
    put(&database, "large", &large);
    let (requests, output) = totals_in_files(FORK);
    assert_eq!(machine.totals(), (requests + 1, output + 10));
}

#[test]
fn a_message_in_the_files_and_in_both_tables_counts_once() {
    let machine = Sandbox::new();
    let (database, _) = in_use(&machine);
    let old = machine.install("opencode/json-1.1.53");
    let (requests, output) = totals_in_files(FORK);
    let (more, more_output) = totals_in_files("opencode/json-1.1.53");
    let mut sequence = 0..;
    let mut put_new = |id: &str, kind: &str, data: &Value| {
        let values = (id, SESSION, kind, sequence.next(), data.to_string());
        database
            .execute("INSERT INTO session_message VALUES (?, ?, ?, ?, 1, 1, ?)", values)
            .unwrap();
    };
    let in_version_2 = |old: &Value| {
        let mut tokens = old["tokens"].clone();
        tokens.as_object_mut().unwrap().remove("total");
        json!({"model": {"id": old["modelID"], "providerID": old["providerID"]}, "time": old["time"], "tokens": tokens})
    };
    for file in old.iter().filter(|file| file.to_string_lossy().contains("/message/")) {
        let message = crate::support::read_json(file);
        put(&database, message["id"].as_str().unwrap(), &message);
        if message["role"] == "assistant" {
            put_new(message["id"].as_str().unwrap(), "assistant", &in_version_2(&message));
        }
    }
    put_new("prompt", "user", &json!({"text": "CANARY"}));
    put_new("new", "assistant", &in_version_2(&reply(1, 9)));
    put_new("its-copy", "assistant", &in_version_2(&reply(1, 9)));
    put_new("summary", "compaction", &in_version_2(&reply(2, 99)));
    assert_eq!(machine.totals(), (requests + more + 2, output + more_output + 110));
    assert_eq!(machine.would_send("skipped_lines"), [] as [Value; 0]);
}

#[test]
fn each_step_of_an_early_versions_message_is_a_request() {
    let machine = Sandbox::new();
    let storage = "home/.local/share/opencode/storage";
    machine.write(format!("{storage}/message/ses_1/msg_1.json"), reply(1, 19).to_string());
    for (step, output) in [9, 19].into_iter().enumerate() {
        let part = json!({"type": "step-finish", "tokens": reply(1, output)["tokens"]});
        machine.write(format!("{storage}/part/msg_1/prt_{step}.json"), part.to_string());
    }
    assert_eq!(machine.totals(), (2, 30));
}

#[test]
fn rows_and_databases_that_are_not_understood_are_counted() {
    let machine = Sandbox::new();
    let (database, path) = in_use(&machine);
    put(&database, "role", &json!({"role": "oracle"}));
    let mut strange = reply(1, 1);
    strange["tokens"] = json!({"prompt": 5});
    put(&database, "tokens", &strange);
    put(&database, "torn", &json!("no object"));
    assert_eq!(
        pick(&machine.would_send("skipped_lines"), "reason record_type"),
        "damaged -, unknown_type oracle, unknown_type tokens"
    );

    drop(database);
    for schema in ["CREATE TABLE turns (usage)", "CREATE TABLE message (body)", ""] {
        fs::remove_file(&path).unwrap();
        match schema {
            "" => fs::write(&path, "not a database, ".repeat(100)).unwrap(),
            _ => Connection::open(&path).unwrap().execute_batch(schema).unwrap(),
        }
        assert_eq!(
            pick(&machine.would_send("skipped_lines"), "sender reason"),
            "opencode unknown_format",
            "{schema}"
        );
    }
}
