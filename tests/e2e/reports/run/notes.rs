//! `note`, and what it adds to the report and the dashboard.

use jiff::Timestamp;
use serde_json::json;
use tokenledger_proto::Record;
use tokenledger_proto::otlp::to_log_record;
use tokenledger_proto::records::{Request, Run, SessionMark, Subagent, ToolCall};

use super::{at, canaries, export, fields, queued_canaries, report, says, text, with_input};
use crate::support::access::words;
use crate::support::grafana::Dashboard;
use crate::support::otlp::claude_event;
use crate::support::{Sandbox, Server, fail, succeed};

fn minute(minutes: i64) -> Timestamp {
    at(minutes * 60_000)
}

/// Makes a note from within session `s1`. `@N` stands for that minute.
fn note(machine: &Sandbox, flags: &str) {
    let time = |word: &str| word.strip_prefix('@').map(|n| minute(n.parse().unwrap()).to_string());
    let flags = flags.split(' ').map(|word| time(word).unwrap_or(word.into()));
    succeed(machine.command(&["note"]).args(flags).env("CLAUDE_CODE_SESSION_ID", "s1"));
}

/// Six requests of a minute each. All but the last, which has no price, are worth $5.
fn send_session(server: &Server) {
    let request = |end: i64| Request {
        request_id: format!("r{end}"),
        session_id: "s1".into(),
        project: "shop".into(),
        model: if end == 200 { "mystery" } else { "claude-opus-5" }.into(),
        input_tokens: 1_000_000,
        subagent_type: if end == 20 { "builder" } else { "" }.into(),
        started_at: Some(minute(end - 1)),
        ..Request::at(minute(end))
    };
    let mut records = Vec::from([1, 5, 20, 50, 105, 200].map(|end| to_log_record(&request(end))));
    records.push(to_log_record(&Subagent {
        session_id: "s1".into(),
        seen_in: "transcript".into(),
        agent_id: "a1".into(),
        agent_type: "builder".into(),
        last_seen_at: Some(minute(20)),
        is_finished: true,
        ..Subagent::at(minute(15))
    }));
    // It ran for two minutes, after the user took eight to allow it.
    records.push(to_log_record(&ToolCall {
        session_id: "s1".into(),
        call_id: "t1".into(),
        tool: "Bash".into(),
        is_test: true,
        outcome: "failure".into(),
        decided_by: "user_temporary".into(),
        began_at: Some(minute(13)),
        ended_at: Some(minute(15)),
        ..ToolCall::at(minute(5))
    }));
    server.send_records("laptop", records);
}

#[test]
fn notes_add_issues_sizes_waves_and_fences() {
    let machine = Sandbox::new();
    machine.write("src/CANARY.rs", "");
    let server = machine.serve();
    send_session(&server);
    for flags in [
        "wave --n 1 --issues A,B --started-at @2",
        "issue --id A --size S --started-at @2",
        "issue --id B --started-at @4",
        "phase --id B --phase plan --started-at @4",
        "phase --id B --phase Build --started-at @14",
        "issue --id A --finished-at @12 --status done",
        "issue --id B --finished-at @50 --status done",
        "wave --n 1 --finished-at @52",
        "issue --id C --size m --started-at @50 --finished-at @84",
        "fence --id D --overlap ./src/../src/CANARY.rs CANARY/gone.rs --action deferred",
        "fence --id C --action proceeded",
    ] {
        note(&machine, flags);
    }
    export(&machine, &server);
    assert_eq!(report(&machine, &["s1"])["size_scores"], "insufficient samples");

    let later = [
        json!({"type": "Issue", "id": "D", "size": "s", "started_at": minute(90), "finished_at": minute(96).as_second()}),
        json!({"type": "issue", "id": 7, "size": "xl", "startedAt": minute(150).as_millisecond(), "status": null}),
        json!({"type": "wave", "n": 2, "issue_ids": ["D", 7], "start": minute(90)}),
    ];
    for note in later {
        let mut command = with_input(&machine, &["note"], format!("\u{feff}{note:#}\r\n"));
        succeed(command.env("CODEX_SESSION_ID", "s1"));
    }
    assert_eq!(queued_canaries(&machine), [""; 0]);
    export(&machine, &server);
    assert_eq!(canaries(&server.dump()), [""; 0]);

    let run = report(&machine, &["s1"]);
    assert_eq!(
        fields(&run["issues"], "issue size status duration_ms requests"),
        "A s done 600000 0; B m done 2760000 1; C m  2040000 1; D s  360000 0; 7 xl  null 1"
    );
    assert_eq!(
        fields(&run["issues"][1]["phases"], "phase duration_ms"),
        "plan 600000; build 2160000"
    );
    assert_eq!(
        fields(&run["by_issue"], "name requests"),
        "(outside issues) 2; (overlap) 1; B 1; C 1; 7 1"
    );
    assert_eq!(
        fields(&run["by_size"], "name requests"),
        "(outside issues) 2; m 2; (overlap) 1; xl 1"
    );
    assert_eq!(
        fields(&run["sizes"], "size samples median_ms"),
        "s 2 480000; m 2 2400000; xl 0 null"
    );
    assert_eq!(run["size_scores"], json!({"s": 1, "m": 2}), "0.4 is raised to 1");
    assert_eq!(
        fields(&run["waves"], "wave wall_ms slowest_issue idle_ms"),
        "1 3000000 B 2640000; 2 null D null"
    );
    assert_eq!(run["fences"][0]["paths"], json!(["src/CANARY.rs", null]));
    assert_eq!(fields(&run["totals"], "requests value_usd unpriced_calls partial"), "6 25 1 true");
    says(
        &text(&machine, "s1"),
        &[
            "B: plan 10m 00s, build 36m 00s",
            "7 xl open",
            "Suggested size scores s = 1, m = 2",
            "B (46m 00s) 44m 00s",
            "Work overlapped 2 times. Deferred: D.",
            "partial: 1 unpriced request.",
        ],
    );

    Dashboard::open(
        &server,
        "run",
        (minute(-5), Timestamp::now() + jiff::SignedDuration::from_hours(1)),
    )
    .choose("session", &["shop · Aug 10, 09:01 · s1"])
    .shows("Where the time went", &["12000 | 360 | 120 | 480 | 11040 | s1 | ..."])
    .shows("The same time, by who worked", &["300 | 11700"])
    .shows("Missing transcripts", &[])
    .shows(
        "Subagents at work",
        &["2026-08-10 09:15:00 | builder | 2", "2026-08-10 09:20:00 | builder | -"],
    )
    .shows("Subagents", &["builder | build | 2026-08-10 09:15:00 |  | 300000"])
    .shows("Phases", &["build | 1 | 300000"])
    .shows("Tool calls", &["Bash | 1 | 1 | 120000", "Among them, test runs | 1 | 1 | 120000"])
    .shows("Value by role", &["Main thread | 5000000 | 1 | 20", "builder | 1000000 | - | 5"])
    .shows(
        "Time by size of issue",
        &["s | 2 | 480000 | 1", "m | 2 | 2400000 | 2", "xl | 0 | - | -"],
    )
    .shows("Waves of issues", &["1 | A, B | 3000000 | B | 2640000", "2 | 7, D | - | D | -"])
    .shows("Issues that touched the same files", &["D | 2 | deferred", "C | 0 | proceeded"])
    .draw_all();

    // A third sample moves the median, and a half rounds up: 2 × 50 / 40.
    note(&machine, "issue --id 7 --finished-at @200");
    export(&machine, &server);
    assert_eq!(report(&machine, &["s1"])["size_scores"], json!({"s": 1, "m": 2, "xl": 3}));
}

#[test]
fn a_run_covers_the_sessions_runs_and_notes_below_it() {
    let machine = Sandbox::new();
    let server = machine.serve();
    let run = |id: &str, parent: &str, start, end| {
        let (run_id, parent_run_id) = (id.into(), parent.into());
        let started_at = Some(minute(start));
        to_log_record(&Run { run_id, parent_run_id, started_at, ..Run::at(minute(end)) })
    };
    let mark = SessionMark {
        session_id: "hooked".into(),
        mark: "start".into(),
        harness: "codex".into(),
        run_id: "aa01".into(),
        ..SessionMark::at(minute(20))
    };
    let records = vec![run("aa01", "", 0, 40), run("bb02", "aa01", 5, 15), to_log_record(&mark)];
    server.send_records("laptop", records);
    let request = |id: &str, session: &str, run: &str, end| {
        let fields = json!({
            "request_id": id, "session.id": session, "tokenledger.run_id": run,
            "model": "claude-opus-5", "input_tokens": 1_000_000, "duration_ms": 60_000,
        });
        claude_event("api_request", minute(end), fields)
    };
    let allowed = json!({
        "session.id": "two", "tool_use_id": "t1", "tool_name": "Bash", "duration_ms": 500,
        "decision_source": "user_temporary",
    });
    server.send_events(&[
        request("r1", "one", "aa01", 3),
        request("r2", "two", "bb02", 10),
        request("r3", "outside", "", 11),
        claude_event("tool_result", minute(12), allowed),
    ]);
    let note = json!({"type": "issue", "id": 1, "started_at": minute(8)}).to_string();
    let within = [("TOKENLEDGER_RUN_ID", "bb02"), ("CLAUDE_CODE_SESSION_ID", "outside")];
    succeed(machine.command(&["note", &note]).envs(within));
    export(&machine, &server);

    let whole = report(&machine, &["aa"]);
    assert_eq!(whole["subject"]["session_ids"], json!(["hooked", "one", "two"]));
    assert_eq!(fields(&whole["time"], "wall_ms model_ms over_budget"), "2400000 120000 false");
    assert_eq!(fields(&whole["by_issue"], "name requests"), "(outside issues) 1; 1 1");
    assert_eq!(fields(&whole["totals"], "missing_transcripts partial"), "2 true");
    let part = report(&machine, &["bb02"]);
    assert_eq!(
        fields(&part["time"], "wall_ms model_ms tool_ms waiting_ms"),
        "600000 60000 500 null"
    );
    assert_eq!(fields(&part, "test_runs files"), "null null");
    assert_eq!(report(&machine, &["latest", "--until", "2026-08-11"])["subject"]["id"], "aa01");
}

#[test]
fn now_is_stamped_and_strict_privacy_hashes_what_was_chosen() {
    let machine = Sandbox::new();
    machine.write("tokenledger/config.toml", "privacy = 'strict'");
    let before = Timestamp::now().as_millisecond();
    let own = env!("CARGO_BIN_EXE_tokenledger");
    let flags = "note issue --id CANARY --size CANARY --status CANARY --started-at NOW";
    let server = machine.serve();
    let endpoint = ("TOKENLEDGER_ENDPOINT", server.url("http"));
    succeed(machine.command(&["run", "--", own]).args(words(flags)).envs([endpoint]));
    note(&machine, "phase --id CANARY --phase CANARY --run CANARY");
    note(&machine, "wave --n 1 --issues CANARY --finished-at");
    let after = Timestamp::now().as_millisecond();
    assert_eq!(queued_canaries(&machine), [""; 0]);
    export(&machine, &server);
    let stamped = format!(
        "SELECT count() FROM notes
         WHERE toUnixTimestamp64Milli(coalesce(started_at, finished_at)) BETWEEN {before} AND {after}"
    );
    assert_eq!(server.text(&stamped), "2");
    let run = server.text("SELECT run_id FROM notes WHERE type = 'issue'");
    assert!(fields(&report(&machine, &[&run])["issues"], "issue").starts_with("h-"));
    says(&text(&machine, "s1"), &["Total time not available", "Others waited"]);
}

#[test]
fn an_invalid_note_fails_loudly_and_queues_nothing() {
    let machine = Sandbox::new();
    for (flags, cause) in [
        ("", "give it a type"),
        ("epic --id 1", "not a type of note"),
        ("issue --started-at now", "id is missing"),
        ("issue --id 1", "give started_at or finished_at"),
        ("issue --id 1,2 --started-at now", "one word"),
        ("issue --id 1 --started-at soon", "started_at must be"),
        ("issue --id 1 --started-at 1999-01-01", "before 2023"),
        ("issue --id 1 --started-at 2026-02-02 --finished-at 2026-02-01", "before started_at"),
        ("issue --id 1 --started-at now --action deferred", "no field \"action\""),
        ("issue --id 1 --started-at now --status a/b", "status is a word"),
        ("issue --no-such-flag", "unexpected argument"),
        ("phase --id 1", "phase is missing"),
        ("wave --n 1.5 --started-at now", "whole number"),
        ("fence --id 1 --action ignored", "deferred or proceeded"),
        ("{\"type\":", "not JSON"),
        ("[1]", "one JSON object"),
        ("{\"type\":\"phase\",\"id\":{}}", "text or a number"),
    ] {
        let mut command = machine.command(&["note"]);
        let said = fail(command.args(flags.split_whitespace()).env("CLAUDE_CODE_SESSION_ID", "s1"));
        assert!(said.contains(cause), "{flags}: {said}");
    }
    let adrift = fail(&mut machine.command(&words("note issue --id 1 --started-at now")));
    assert!(adrift.contains("no session or run"), "{adrift}");
    assert_eq!(machine.run(&["export", "--dry-run"]), "");
}
