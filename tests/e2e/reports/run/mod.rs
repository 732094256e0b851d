//! `report run` and the Run dashboard, with `hook` and `note`, which feed them.

mod captures;
mod causes;
mod hooks;
mod intervals;
mod notes;
mod transcripts;

use std::fs;
use std::process::Command;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::support::otlp::time;
use crate::support::{Sandbox, Server};

/// So many milliseconds after 09:00 on a fixed day.
fn at(milliseconds: i64) -> Timestamp {
    time("2026-08-10T09:00:00Z") + SignedDuration::from_millis(milliseconds)
}

fn report(machine: &Sandbox, arguments: &[&str]) -> Value {
    serde_json::from_str(&machine.run(&[&["report", "run", "--json"], arguments].concat())).unwrap()
}

/// The text report, with one space between words.
fn text(machine: &Sandbox, subject: &str) -> String {
    let text = machine.run(&["report", "run", subject]);
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn says(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in {text}"));
}

/// The fields that `keys` lists, of one object or of each in a list.
fn fields(rows: &Value, keys: &str) -> String {
    let field = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    match rows {
        Value::Array(rows) => Vec::from_iter(rows.iter().map(|row| fields(row, keys))).join("; "),
        row => Vec::from_iter(keys.split(' ').map(|key| field(&row[key]))).join(" "),
    }
}

fn with_input(machine: &Sandbox, arguments: &[&str], input: impl AsRef<[u8]>) -> Command {
    let mut command = machine.command(arguments);
    command.stdin(fs::File::open(machine.write("input.json", input)).unwrap());
    command
}

/// Runs the hook, which must say nothing.
#[track_caller]
fn hook(machine: &Sandbox, harness: &str, payload: impl ToString) {
    let mut command = with_input(machine, &["hook", "--harness", harness], payload.to_string());
    let output = command.output().unwrap();
    assert!(
        output.status.success() && output.stdout.is_empty() && output.stderr.is_empty(),
        "{output:?}"
    );
}

fn export(machine: &Sandbox, server: &Server) {
    machine.run(&["export", "--endpoint", &server.url("http")]);
}

/// The words that hold CANARY in what the machine has queued.
fn queued_canaries(machine: &Sandbox) -> Vec<String> {
    let files = walkdir::WalkDir::new(machine.path("tokenledger/state")).into_iter();
    let bytes = files.flat_map(|file| fs::read(file.unwrap().path()).unwrap_or_default());
    canaries(&String::from_utf8_lossy(&Vec::from_iter(bytes)))
}

fn canaries(text: &str) -> Vec<String> {
    let word = regex::Regex::new(r"(?i)canary[_-]?[a-z]*").unwrap();
    let words = word.find_iter(text).map(|word| word.as_str().to_owned());
    std::collections::BTreeSet::from_iter(words).into_iter().collect()
}
