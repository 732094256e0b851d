//! What leaves a machine, and what the exporter keeps on it. Private text holds the word CANARY.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::{Sandbox, fixture_folders, succeed};

const NAMES: [&str; 6] =
    ["agent.name", "branch", "mcp_server.name", "plugin.name", "project", "skill.name"];

/// Every fixture, and records with private text in each field that we read.
fn history(machine: &Sandbox) -> String {
    let text = "CANARY said /home/CANARY/x";
    let envelope = json!({
        "timestamp": "2026-08-12T09:00:00Z", "sessionId": text, "uuid": text, "agentId": text,
        "cwd": r"C:\Users\x\CANARY", "gitBranch": "CANARY", "version": "CANARY", "entrypoint": "CANARY",
        "requestId": text, "requestedModel": text, "effort": "CANARY", "attributionAgent": "CANARY",
        "attributionSkill": "CANARY", "attributionPlugin": "CANARY", "attributionMcpServer": "CANARY",
    });
    let usage = json!({
        "output_tokens": 1, "speed": "CANARY", "service_tier": "CANARY", "inference_geo": text,
        "iterations": [{"type": "advisor_message", "model": text, "output_tokens": 1}],
    });
    let records = [
        json!({"type": "assistant", "message": {"id": text, "model": text, "stop_reason": "CANARY", "usage": usage}}),
        json!({"type": "assistant", "isApiErrorMessage": true, "error": text, "apiErrorType": text,
            "quotaLimits": {"status": "rejected", "rateLimitType": "CANARY"},
            "message": {"model": "<synthetic>", "content": text}}),
        json!({"type": "system", "subtype": "api_error", "error": {"message": text, "requestId": text}}),
        json!({"type": "system", "subtype": "compact_boundary", "compactMetadata": {"trigger": "CANARY"}}),
        json!({"type": "CANARY"}),
    ];
    let lines = records.map(|mut record| {
        record.as_object_mut().unwrap().extend(envelope.as_object().unwrap().clone());
        format!("{record}\n")
    });
    machine.write("claude/projects/CANARY/CANARY.jsonl", lines.concat());
    let dirs =
        [fixture_folders("captures"), fixture_folders("cases"), vec![machine.path("claude")]];
    dirs.concat().iter().map(|dir| dir.to_str().unwrap()).collect::<Vec<_>>().join(",")
}

fn has_canary(bytes: &[u8]) -> bool {
    String::from_utf8_lossy(bytes).to_lowercase().contains("canary")
}

/// The attributes of a dry run's records that hold the word.
fn attributes_with_canary(printed: &str) -> BTreeSet<String> {
    let mut keys = BTreeSet::new();
    for line in printed.lines() {
        let request: Value = serde_json::from_str(line).unwrap();
        for record in request["resourceLogs"][0]["scopeLogs"][0]["logRecords"].as_array().unwrap() {
            let attributes = record["attributes"].as_array().unwrap().iter();
            let private = attributes.filter(|pair| has_canary(pair.to_string().as_bytes()));
            keys.extend(private.map(|pair| pair["key"].as_str().unwrap().to_owned()));
        }
    }
    keys
}

fn files(dir: &Path) -> Vec<Vec<u8>> {
    let paths = walkdir::WalkDir::new(dir).into_iter().map(|entry| entry.unwrap().into_path());
    paths.filter(|path| path.is_file()).map(|path| fs::read(path).unwrap()).collect()
}

#[test]
fn only_the_listed_names_are_sent_and_none_under_strict_privacy() {
    let machine = Sandbox::new();
    let dirs = history(&machine);
    let export = |flags: &[&str]| {
        succeed(machine.command(&[&["export"], flags].concat()).env("CLAUDE_CONFIG_DIR", &dirs))
    };
    let mut names = BTreeSet::from(NAMES.map(String::from));
    assert_eq!(attributes_with_canary(&export(&["--dry-run"])), names);
    names.insert("title".into());
    assert_eq!(attributes_with_canary(&export(&["--dry-run", "--titles"])), names);
    let strict = export(&["--dry-run", "--titles", "--privacy", "strict"]);
    assert!(strict.contains("tokenledger.request") && !has_canary(strict.as_bytes()));
    assert_eq!(fs::read_dir(machine.path("tokenledger")).unwrap().count(), 0, "a dry run wrote");

    let receiver = Sandbox::new();
    let server = receiver.serve();
    export(&["--titles", "--privacy", "strict", "--endpoint", &server.url("http")]);
    assert_eq!(server.text("SELECT countIf(project LIKE 'h-%') > 100 FROM usage"), "1");
    assert!(!has_canary(server.dump().as_bytes()));
    assert!(!files(&machine.path("tokenledger")).iter().any(|file| has_canary(file)));
    assert_eq!(export(&["--dry-run"]), "", "a second run has nothing to send");
}
