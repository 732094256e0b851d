//! Codex's rollouts, changed in the ways that its other versions and commands change them.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::{as_text, edit, lines_of, pick, totals_in_files};
use crate::support::Sandbox;

const LEGACY: &str = "codex/legacy-0.130";
const ROLLOUT: &str = "home/.codex/sessions/2026/08/12/rollout-2026-08-12T09-00-00-thread.jsonl";

/// The parent, its fork and its subagent, from before turns had ids.
fn without_turn_ids(machine: &Sandbox) -> Vec<PathBuf> {
    let files = machine.install(LEGACY);
    for file in &files {
        edit(file, |lines| {
            lines
                .iter_mut()
                .for_each(|line| _ = line["payload"].as_object_mut().unwrap().remove("turn_id"))
        });
    }
    files
}

fn line(second: u32, kind: &str, payload: Value) -> Value {
    json!({"timestamp": format!("2026-08-12T09:{:02}:{:02}Z", second / 60, second % 60), "type": kind, "payload": payload})
}

fn token_count(second: u32, total: u64, last: u64) -> Value {
    let usage = |input: u64| json!({"input_tokens": input, "output_tokens": input / 10});
    let info = json!({"total_token_usage": usage(total), "last_token_usage": usage(last)});
    line(second, "event_msg", json!({"type": "token_count", "info": info}))
}

#[test]
fn an_old_forks_copies_are_found_in_its_parent_or_else_by_their_burst() {
    let machine = Sandbox::new();
    let files = without_turn_ids(&machine);
    assert_eq!(machine.totals(), totals_in_files(LEGACY));
    // Migration drops the copied header, and a slow disk spreads the copy out.
    edit(&files[1], |lines| {
        lines.remove(1);
        lines[3]["timestamp"] = "2026-12-31T06:29:45Z".into();
    });
    assert_eq!(machine.totals(), totals_in_files(LEGACY));

    let files = without_turn_ids(&machine);
    fs::remove_file(&files[0]).unwrap();
    assert_eq!(machine.totals().0, 4);
    let files = machine.install(LEGACY);
    fs::remove_file(&files[0]).unwrap();
    assert_eq!(machine.totals().0, 4);
}

#[test]
fn an_early_fork_names_its_parent_only_in_the_header_that_it_copied() {
    let machine = Sandbox::new();
    for file in without_turn_ids(&machine) {
        edit(&file, |lines| {
            _ = lines[0]["payload"].as_object_mut().unwrap().remove("forked_from_id")
        });
    }
    assert_eq!(machine.totals(), totals_in_files(LEGACY));
}

#[test]
fn a_reverted_fork_can_open_by_repeating_its_own_last_request() {
    let machine = Sandbox::new();
    let files = machine.install("codex/fork");
    let lines = lines_of(&files[2]);
    let last = |kind: &str| lines.iter().rfind(|it| it["payload"]["type"] == kind).unwrap().clone();
    let mut reverted = [lines[0].clone(), last("task_started"), last("token_count")];
    reverted[0]["payload"]["history_base"]["thread_id"] = lines[0]["payload"]["id"].clone();
    reverted.iter_mut().for_each(|line| line["timestamp"] = "2026-12-31T07:00:00Z".into());
    machine.write(files[2].to_str().unwrap().replace(".jsonl", "_again.jsonl"), as_text(&reverted));
    assert_eq!(machine.totals(), totals_in_files("codex/fork"));
}

#[test]
fn a_file_with_no_line_break_or_no_usage_is_not_passed_over() {
    let machine = Sandbox::new();
    let prompt = line(1, "event_msg", json!({"type": "user_message"}));
    let reply = line(2, "response_item", json!({"type": "message", "role": "assistant"}));
    let lines = [prompt.clone(), reply, prompt, token_count(3, 100, 100)];
    machine.write(ROLLOUT, as_text(&lines).replace('\n', "\r"));
    assert_eq!(machine.totals(), (1, 10));
    let skipped = pick(&machine.would_send("skipped_lines"), "reason record_type");
    assert_eq!(skipped, "damaged -, unknown_type turn_without_usage");
    // Any start of a record waits for its rest.
    let whole = json!({"type": "event_msg", "payload": {"a": false, "b": [-1.5e3, null, "\""]}})
        .to_string();
    for end in 0..whole.len() {
        machine.write(ROLLOUT.replace("thread", &end.to_string()), &whole[..end]);
    }
    assert_eq!(pick(&machine.would_send("skipped_lines"), "reason record_type"), skipped);
}

#[test]
fn equal_requests_of_a_parent_and_its_forks_each_count() {
    let machine = Sandbox::new();
    let write = |id: &str, start, parent: Option<&str>, own| {
        let header = line(start, "session_meta", json!({"id": id, "forked_from_id": parent}));
        let lines = [header, token_count(start, 100, 100), token_count(own, 300, 200)];
        machine.write(ROLLOUT.replace("thread", id), as_text(&lines));
    };
    write("parent", 0, None, 30);
    write("one", 10, Some("parent"), 40);
    write("other", 20, Some("parent"), 50);
    assert_eq!(machine.totals(), (4, 70));
}

#[test]
fn a_total_that_starts_again_can_repeat_itself() {
    let machine = Sandbox::new();
    let totals = [(100, 100), (100, 100), (300, 200), (0, 0), (100, 100)];
    let counts = (1..).zip(totals).map(|(second, (total, last))| token_count(second, total, last));
    let header = line(0, "session_meta", json!({"id": "thread"}));
    machine.write(ROLLOUT, as_text(&Vec::from_iter([header].into_iter().chain(counts))));
    assert_eq!(machine.totals(), (3, 40));
}

#[test]
fn a_new_fork_whose_first_request_fails_repeats_its_parents_last() {
    let machine = Sandbox::new();
    let files = machine.install("codex/fork");
    let forked = lines_of(&files[2])[0]["timestamp"].clone();
    let is_before = |it: &Value| {
        it["payload"]["type"] == "token_count" && it["timestamp"].as_str() < forked.as_str()
    };
    let repeat = lines_of(&files[1]).into_iter().rfind(is_before).unwrap();
    edit(&files[2], |lines| {
        let turn = lines.iter().position(|it| it["type"] == "turn_context").unwrap();
        let mut repeat = repeat.clone();
        repeat["timestamp"] = lines[turn]["timestamp"].clone();
        lines.insert(turn + 1, repeat);
    });
    assert_eq!(machine.totals(), totals_in_files("codex/fork"));
    fs::remove_file(&files[1]).unwrap();
    assert_eq!(machine.totals().0, 3);
}

#[test]
fn a_copied_record_keeps_its_threads_session_and_time_whichever_file_comes_first() {
    let machine = Sandbox::new();
    let server = machine.serve();
    let usage = json!({"input_tokens": 10, "output_tokens": 1});
    let record = json!({"response_id": "resp_1", "thread_id": "parent", "session_id": "parent", "model": "gpt-5", "usage": usage});
    for (id, second) in [("fork", 600), ("parent", 5), ("second-fork", 900)] {
        let header =
            line(second - 5, "session_meta", json!({"id": id, "cwd": format!("/work/{id}")}));
        machine.write(
            ROLLOUT.replace("thread", id),
            as_text(&[header, line(second, "token_usage_record", record.clone())]),
        );
        machine.say("export");
    }
    let stored = server.text("SELECT session_id, project, time, ended_at FROM usage");
    assert_eq!(stored, "parent parent 2026-08-12 09:00:05.000 2026-08-12 09:00:05.000");
}

#[test]
fn archiving_and_rewriting_change_nothing_and_a_server_side_compaction_counts() {
    let machine = Sandbox::new();
    let server = machine.serve();
    let files = machine.install(LEGACY);
    machine.append(files[0].to_str().unwrap(), "not JSON\n");
    machine.say("export");
    let totals =
        "SELECT count(), sum(output_tokens), (SELECT sum(lines) FROM skipped_lines) FROM usage";
    let (requests, output) = totals_in_files(LEGACY);

    let archived =
        machine.path("home/.codex/archived_sessions").join(files[0].file_name().unwrap());
    machine.write(&archived, fs::read(&files[0]).unwrap());
    fs::remove_file(&files[0]).unwrap();
    edit(&files[1], |lines| lines.retain(|line| line["type"] != "response_item"));
    // A newer Codex resumes the thread, and its first record never enters the total.
    let record = |id: &str, input: u64| {
        let usage = json!({"input_tokens": input, "output_tokens": input / 10});
        line(0, "token_usage_record", json!({"response_id": id, "usage": usage}))
    };
    let more =
        [record("resp_compaction", 500), record("resp_next", 70), token_count(0, 99_999, 70)];
    machine.append(archived.to_str().unwrap(), &as_text(&more));
    machine.say("export");
    assert_eq!(server.text(totals), format!("{} {} 1", requests + 2, output + 57));
}

#[test]
fn a_line_of_many_megabytes_is_read_in_any_number_of_pieces() {
    let machine = Sandbox::new();
    let server = machine.serve();
    let history = vec![json!({"text": "CANARY \" ] }", "more": [1, 2]}); 150_000];
    let compacted = json!({"replacement_history": history, "image": "A".repeat(3 << 20)});
    let mut count = token_count(2, 100, 100);
    count["payload"]["padding"] = "\\".repeat(2 << 20).into();
    let header = line(0, "session_meta", json!({"id": "thread"}));
    let text = as_text(&[header, line(1, "compacted", compacted), count, token_count(3, 300, 200)]);
    for piece in text.as_bytes().chunks(2_500_000) {
        machine.append(ROLLOUT, std::str::from_utf8(piece).unwrap());
        assert!(!machine.remarks("export").contains("damaged"));
    }
    assert_eq!(server.text("SELECT count(), (SELECT count() FROM compactions) FROM usage"), "2 1");
}

#[test]
fn windows_are_named_by_their_length_and_a_hit_by_the_full_one() {
    let machine = Sandbox::new();
    let reading = |second, id: &str, primary: Value| {
        let limits = json!({"limit_id": id, "primary": primary, "secondary": null});
        line(
            second,
            "event_msg",
            json!({"type": "token_count", "info": null, "rate_limits": limits}),
        )
    };
    let hit =
        json!({"type": "task_complete", "error": {"codex_error_info": "usage_limit_exceeded"}});
    let week = |percent| json!({"used_percent": percent, "window_minutes": 10_080, "resets_at": 1_786_600_000});
    let early = json!({"used_percent": 7.5, "window_minutes": 299, "resets_in_seconds": 60});
    machine.write(
        ROLLOUT,
        as_text(&[
            line(0, "session_meta", json!({"id": "thread"})),
            reading(1, "codex", week(40.0)),
            reading(2, "codex_spark", early),
            reading(3, "codex", json!({"used_percent": 1.0, "window_minutes": 43_200})),
            reading(4, "codex", week(100.0)),
            line(5, "event_msg", hit),
        ]),
    );
    assert_eq!(
        pick(
            &machine.would_send("meter_reading"),
            "meter.window meter.used_percentage meter.resets_at_ms meter.limit"
        ),
        "seven_day 40.0 1786600000000 -, five_hour 7.5 1786525262000 codex_spark, seven_day 100.0 1786600000000 -"
    );
    assert_eq!(
        pick(&machine.would_send("limit_hit"), "limit.kind limit.resets_at_ms"),
        "seven_day 1786600000000"
    );
    assert_eq!(pick(&machine.would_send("skipped_lines"), "record_type lines"), "limit_window 1");
}

#[test]
fn a_commands_class_and_exit_code_are_read_in_each_versions_form() {
    let machine = Sandbox::new();
    let mut lines = vec![line(0, "session_meta", json!({"id": "thread"}))];
    for (id, (name, arguments, output)) in (1..).zip([
        (
            "exec_command",
            json!({"cmd": "cargo test"}),
            "Wall time: 1\nProcess exited with code 101\nOutput:".to_owned(),
        ),
        ("shell_command", json!({"command": "ls"}), "Exit code: 0\nWall time: 1".to_owned()),
        (
            "shell",
            json!({"command": ["bash", "-lc", "pytest"]}),
            json!({"output": "x", "metadata": {"exit_code": 10}}).to_string(),
        ),
    ]) {
        let call_id = format!("call_{id}");
        let call = json!({"type": "function_call", "name": name, "call_id": call_id, "arguments": arguments.to_string()});
        let result = json!({"type": "function_call_output", "call_id": call_id, "output": output});
        lines.extend([line(id, "response_item", call), line(id, "response_item", result)]);
    }
    machine.write(ROLLOUT, as_text(&lines));
    assert_eq!(
        pick(&machine.would_send("tool_call"), "is_test outcome"),
        "true failure, - success, true failure"
    );
}

#[test]
fn what_is_not_understood_is_shown_and_the_rest_counts() {
    let machine = Sandbox::new();
    let packed = machine.install("codex/tier-revert-zst");
    let cut = fs::read(&packed[2]).unwrap();
    fs::write(&packed[2], &cut[..cut.len() / 2]).unwrap();
    machine.write(ROLLOUT.replace("thread.jsonl", "other.jsonl.gz"), [0x1f, 0x8b, 0]);
    let lines = [
        line(0, "session_meta", json!({"id": "thread"})),
        line(1, "usage_v3", json!({"tokens": 5})),
        line(2, "token_usage_record", json!({"response_id": "resp_1", "usage": {"in": 5}})),
        line(3, "response_item", json!({"type": "message", "role": "assistant"})),
        line(4, "event_msg", json!({"type": "task_complete"})),
    ];
    let torn = format!("{{\"timestamp\":\"2026{}", token_count(5, 100, 100));
    machine.write(
        ROLLOUT,
        format!("\u{feff}{}\r\n\r\n{torn}", as_text(&lines).replace('\n', "\r\n")) + "\r\n",
    );
    let server = machine.serve();
    let said = machine.remarks("export");
    assert!(said.contains("Skipped 1 file in an unknown format"), "{said}");
    assert_eq!(server.text("SELECT count() FROM usage"), "5");
    let mut shown = machine.json("report quality")["skipped_lines"].as_array().unwrap().clone();
    shown.sort_by_key(Value::to_string);
    assert_eq!(
        pick(&shown, "reason record_type lines"),
        "damaged codex 2, unknown_format codex 1, unknown_type codex:token_usage_record 1, \
         unknown_type codex:turn_without_usage 1, unknown_type codex:usage_v3 1"
    );
}
