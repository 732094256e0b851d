//! Every capture against its mock's ledger: from files, from telemetry, and from both.

use std::fs;

use serde_json::json;

use super::{capture, captures, files_in, send_telemetry};
use crate::released::unpacked;
use crate::support::{Sandbox, Server, fixtures, on_both_back_ends, read_json};

on_both_back_ends!(files_that_follow_their_telemetry_are_merged_with_it);

const TOOLS: &str = "SELECT * EXCEPT (machine) FROM tool_calls ORDER BY ALL";

/// What the mocks served, less warm-ups, that either source has if it was sent.
fn served(with_files: bool, with_telemetry: bool) -> Vec<String> {
    let mut rows = Vec::new();
    for (sender, capture) in captures() {
        let truth = read_json(capture.join("truth.json"));
        let requests = truth["requests"].as_array().unwrap().iter();
        for request in requests.filter(|it| it["usage"].is_object() && it["kind"] != "prewarm") {
            let count = |key: &str| request["usage"][key].as_u64().unwrap_or(0);
            let in_files = with_files && request["in_files"] == true;
            let in_telemetry = with_telemetry && capture.join("otlp").exists();
            if in_files || in_telemetry {
                rows.push(format!(
                    "{sender} {} {} {} {} {} {in_files} {in_telemetry}",
                    request["model"].as_str().unwrap(),
                    count("uncached_input") + count("tool_prompt"),
                    count("cache_read"),
                    count("cache_write"),
                    count("text_output") + count("reasoning"),
                ));
            }
        }
    }
    rows.sort();
    rows
}

#[track_caller]
fn assert_holds(server: &Server, with_files: bool, with_telemetry: bool) {
    let stored = server.text(
        "SELECT sender, model, input_tokens, cache_read_tokens, cache_write_5m_tokens, \
         output_tokens, in_transcript, in_otel FROM usage",
    );
    let mut stored = Vec::from_iter(stored.lines());
    stored.sort_unstable();
    assert_eq!(stored, served(with_files, with_telemetry));
}

fn send_all_telemetry(server: &Server) {
    captures().iter().for_each(|(_, capture)| send_telemetry(server, capture));
}

fn export_all(server: &Server) {
    let machine = Sandbox::new();
    machine.read_captures_in(&fixtures().join("agents"));
    machine.write("tokenledger/state/machine.json", r#"{"version":1,"id":"id","name":"laptop"}"#);
    let said = machine.remarks(&format!("export --endpoint {}", server.url("http")));
    assert!(!said.contains("Skipped") && !said.contains("damaged"), "{said}");
}

#[test]
fn files_alone_give_each_request_once_and_telemetry_then_adds_what_they_lack() {
    let owner = Sandbox::new();
    let server = owner.serve();
    export_all(&server);
    assert_holds(&server, true, false);
    let elsewhere =
        "SELECT count() FROM usage WHERE NOT startsWith(project, 'shop') OR machine != 'laptop'";
    assert_eq!(server.text(elsewhere), "0");
    let unpriced = "SELECT DISTINCT model FROM usage WHERE value_usd IS NULL";
    assert_eq!(server.text(unpriced), "local-model");
    // Every result is measured, and a later request of its thread sends it, but for a subagent's last.
    let results = server.text(
        "SELECT count() - count(result_bytes), count() - (SELECT sum(length(results)) \
         FROM context_steps_between(since = '2020-01-01', until = '2100-01-01', filters = map()) \
         WHERE step > 1 AND call.prompt > 0) FROM tool_calls",
    );
    assert_eq!(results, "0 1");
    let by_thread = "SELECT request_id, session_id, agent_id, time, service_tier, value_usd FROM usage \
        WHERE in_transcript ORDER BY 1";
    let alone = server.text(by_thread);

    send_all_telemetry(&server);
    assert_holds(&server, true, true);
    assert_eq!(server.text(by_thread), alone);
    // From a second machine, and again: merging is a union.
    export_all(&server);
    send_all_telemetry(&server);
    assert_holds(&server, true, true);
    assert!(!server.dump().to_lowercase().contains("canary"));
}

fn files_that_follow_their_telemetry_are_merged_with_it(owner: Sandbox) {
    let server = owner.serve();
    send_all_telemetry(&server);
    assert_holds(&server, false, true);
    export_all(&server);
    assert_holds(&server, true, true);
    let tiers = "SELECT count(), any(speed) FROM usage WHERE service_tier = 'priority'";
    assert_eq!(server.text(tiers), "1 fast");
}

/// Version 0.1.0 was sent every capture's telemetry, and stored the warm-ups too.
#[test]
fn files_are_merged_with_the_telemetry_that_the_first_release_stored() {
    let owner = unpacked(&capture("telemetry-in-0.1.0.tar.gz"));
    let server = owner.serve();
    assert_holds(&server, false, true);
    export_all(&server);
    assert_holds(&server, true, true);
    let on_plan =
        "SELECT DISTINCT account FROM usage WHERE sender = 'codex' AND billing != 'metered'";
    assert_eq!(server.text(on_plan), "codex");
}

#[test]
fn a_line_at_a_time_gives_what_one_pass_does() {
    let [whole, slow] = [(); 2].map(|()| Sandbox::new());
    let (from, to) = (fixtures().join("agents"), slow.path("agents"));
    for machine in [&whole, &slow] {
        machine.read_captures_in(&to);
        machine.write("tokenledger/state/salt", "salt");
        machine
            .write("tokenledger/state/machine.json", r#"{"version":1,"id":"id","name":"laptop"}"#);
    }
    let servers = [whole.serve(), slow.serve()];
    let mut growing = Vec::new();
    for file in files_in(&from) {
        let (name, bytes) = (to.join(file.strip_prefix(&from).unwrap()), fs::read(&file).unwrap());
        if name.extension().is_some_and(|ending| ending == "jsonl") {
            let lines = bytes.split_inclusive(|byte| *byte == b'\n');
            growing.push((
                name,
                Vec::from_iter(lines.map(|it| String::from_utf8(it.into()).unwrap())),
            ));
        } else {
            slow.write(name, bytes);
        }
    }
    // All files grow side by side, so a copy often comes before its original.
    for step in 0..growing.iter().map(|(_, lines)| lines.len()).max().unwrap() {
        for (name, lines) in growing.iter().filter(|(_, lines)| step < lines.len()) {
            slow.append(name.to_str().unwrap(), &lines[step]);
        }
        slow.say("export");
    }
    whole.say("export");

    assert_holds(&servers[1], true, false);
    let usage = "SELECT * FROM usage ORDER BY request_id";
    let subagents = "SELECT * FROM merged_subagents ORDER BY ALL";
    for view in [usage, TOOLS, subagents, "SELECT * FROM compactions ORDER BY ALL"] {
        let [whole, slow] = servers.each_ref().map(|server| server.text(view));
        assert!(!whole.is_empty(), "{view}");
        whole.lines().zip(slow.lines()).for_each(|(whole, slow)| assert_eq!(whole, slow, "{view}"));
        assert_eq!(whole.len(), slow.len(), "{view}");
    }
    assert_eq!(servers[1].text("SELECT count() FROM skipped_lines"), "0");
}

#[test]
fn the_run_report_has_each_agents_subagents_tools_and_time() {
    let machine = Sandbox::new();
    for name in ["codex/subagents", "gemini/subagent", "opencode/subagent-compaction"] {
        machine.install(name);
    }
    let server = machine.serve();
    machine.say("export");
    let sessions = "SELECT session_id FROM usage GROUP BY sender, session_id ORDER BY sender";
    let expected = [
        ("explorer subagent", "exec_command 3, spawn_agent 2, wait_agent 2"),
        ("generalist", "complete_task 1, invoke_agent 1, read_file 2, run_shell_command 1"),
        ("general", "bash 1, read 2, task 1"),
    ];
    let sessions = server.text(sessions);
    assert_eq!(sessions.lines().count(), expected.len());
    for (session, (subagents, tools)) in sessions.lines().zip(expected) {
        let calls = format!(
            "SELECT tool, count() FROM tool_calls WHERE session_id = '{session}' GROUP BY 1 ORDER BY 1"
        );
        assert_eq!(server.text(&calls).replace('\n', ", "), tools);
        let report = machine.json(&format!("report run {session} --since 2026-01-01"));
        let hops = report["hops"].as_array().unwrap();
        assert_eq!(super::pick(hops, "agent_type").replace(',', ""), subagents);
        assert!(hops.iter().all(|hop| hop["finished"] == true), "{hops:?}");
        assert!(report["time"]["model_ms"].as_u64() > Some(0), "{}", report["time"]);
    }
}

#[test]
fn a_deleted_session_takes_its_subagents_telemetry_with_it() {
    let machine = Sandbox::new();
    machine.install("codex/subagents");
    let server = machine.serve();
    send_telemetry(&server, &capture("codex/subagents"));
    machine.say("export");
    let subagents = "SELECT request_id FROM usage WHERE is_subagent AND in_otel LIMIT 1";
    machine.say(&format!("delete --yes --request {}", server.text(subagents)));
    assert_eq!(server.text("SELECT count() FROM usage"), "9");
    machine.say(&format!(
        "delete --yes --session {}",
        server.text("SELECT DISTINCT session_id FROM usage")
    ));
    send_telemetry(&server, &capture("codex/subagents"));
    assert_eq!(server.rows("SELECT count() AS left FROM usage"), [json!({"left": 0})]);
}
