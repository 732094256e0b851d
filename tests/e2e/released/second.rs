//! The files of 0.2.0. What is expected follows from the inputs in `fixtures/record_release.py`.

use std::fs;
use std::process::Command;

use serde_json::json;

use super::{assert_holds, capture, unpacked};
use crate::support::access::{telemetry, words};
use crate::support::{Sandbox, Server, eventually, fixtures, read_json, succeed};

/// The nth has 1000 n input tokens and 100 n of output, at $3 and $10 a million.
const REQUESTS: &str = "own recent deleted member ci member_outbox outbox undelivered spooled";
const CODEX: &str = "agents/codex/resume";
const FILLED_TABLES: &str = "alert_facts chosen_names corrected_ranges deleted_keys deletions \
    error_facts ingest_facts ledger_marks limit_facts machine_check_ins machine_enrolments \
    machine_facts machine_moves metric_facts note_facts plan_histories pull_request_merges \
    request_facts retention_settings roster_periods run_facts seat_histories session_event_facts \
    session_facts timeline_facts tool_facts workspace_settings";

/// One of the recorded machines, with the paths in its files changed to where they now are.
fn machine(name: &str) -> Sandbox {
    let (all, machine) = (unpacked(&fixtures().join("released/0.2.0.tar.gz")), Sandbox::new());
    for entry in fs::read_dir(all.path(name)).unwrap().map(Result::unwrap) {
        fs::rename(entry.path(), machine.path(entry.file_name())).unwrap();
    }
    let (then, now) = (format!("/srv/{name}/"), machine.path("").display().to_string());
    let files = ["tokenledger/state", "claude"].map(|dir| fs::read_dir(machine.path(dir)));
    for path in files.into_iter().flatten().flatten().map(|entry| entry.unwrap().path()) {
        if path.extension().is_some_and(|ending| ending == "json") {
            fs::write(&path, fs::read_to_string(&path).unwrap().replace(&then, &now)).unwrap();
        }
    }
    machine
}

fn copy_in(machine: &Sandbox, from: &std::path::Path, to: &str) {
    succeed(Command::new("cp").arg("-R").arg(from).arg(machine.path(to)));
}

/// The ledger has just these of [`REQUESTS`], each with its tokens and its value.
#[track_caller]
fn assert_requests(machine: &Sandbox, names: &str) {
    let listed = REQUESTS.split(' ').zip(1..).filter(|(name, _)| words(names).contains(name));
    let row = |(name, nth): (&str, u32)| {
        format!("req_{name}\t{}\t{}\t{}\n", 1000 * nth, 100 * nth, (3 * 1000 + 10 * 100) * nth)
    };
    let select = "SELECT request_id, input_tokens, output_tokens, round(value_usd * 1e6) \
        FROM usage WHERE model = 'in-house' ORDER BY input_tokens";
    assert_eq!(machine.run(&["query", select]), String::from_iter(listed.map(row)));
}

fn assert_captures_and_decisions(server: &Server) {
    assert_holds(server, "hooks", "in_transcript");
    assert_holds(server, "hooks", "in_otel");
    assert_holds(server, "errors", "in_transcript");
    let codex = &read_json(fixtures().join(CODEX).join("truth.json"))["totals_in_files"];
    let [requests, input, read, text, reasoning] =
        ["requests", "uncached_input", "cache_read", "text_output", "reasoning"]
            .map(|name| codex[name].as_u64().unwrap());
    for (select, expected) in [
        (
            "count(), sum(input_tokens), sum(cache_read_tokens), sum(output_tokens) FROM usage \
             WHERE sender = 'codex'",
            &*format!("{requests} {input} {read} {}", text + reasoning),
        ),
        ("machine, project, billing FROM usage WHERE session_id = 'own'", "laptop store metered"),
        (
            "workspace, machine, owner, team FROM usage WHERE session_id = 'member'",
            "crew desktop Member Web",
        ),
        ("plan_name, plan_price_usd FROM plans WHERE plan_name != ''", "Max 200"),
        ("kind, toUnixTimestamp(resets_at) FROM limit_hits WHERE manual", "five_hour 1786536000"),
        ("DISTINCT seat, prices[1].2 FROM seat_histories", "$30 30"),
        ("DISTINCT number, branches[1] FROM pull_request_merges", "7 cart"),
        ("DISTINCT session_id, issues[1] FROM note_facts", "own SHOP-12"),
        ("DISTINCT days FROM retention_settings", "36500"),
    ] {
        assert_eq!(server.text(&format!("SELECT {select}")), expected, "{select}");
    }
    for table in FILLED_TABLES.split(' ') {
        assert_eq!(server.text(&format!("SELECT count() > 0 FROM {table}")), "1", "{table}");
    }
}

#[test]
fn the_ledger_the_state_and_what_was_undelivered_open_whole() {
    let laptop = machine("laptop");
    let server = laptop.serve();
    assert_requests(&laptop, "own recent member ci");
    assert_captures_and_decisions(&server);
    assert_eq!(server.text("SELECT input, output FROM prices WHERE model = 'listed-1'"), "2 8");
    assert_eq!(laptop.json("viewer list")[0]["owner"], "Member");
    let token = fs::read_to_string(laptop.path("ci-token")).unwrap();
    assert_eq!(server.send_as(&token, &telemetry("later", json!({}))), 200);
    let sender = "SELECT workspace, machine FROM usage WHERE request_id = 'later'";
    assert_eq!(server.text(sender), "crew ci");

    for name in ["hooks", "errors"] {
        copy_in(&laptop, &capture(name).join("projects"), "claude");
    }
    copy_in(&laptop, &fixtures().join(CODEX).join(".codex"), "home");
    let output = laptop.command(&["export"]).output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && said.contains(" 0 new requests"), "{said}");
    // The deleted request's transcript is still there.
    assert_requests(&laptop, "own recent member ci outbox undelivered");
    assert_captures_and_decisions(&server);
    let runs = server.text("SELECT DISTINCT agent.2 FROM run_facts ORDER BY ALL");
    assert_eq!(runs, "delivered\nundelivered");
}

#[test]
fn a_member_delivers_its_outbox_with_its_login_and_the_pinned_certificate() {
    let (laptop, desktop) = (machine("laptop"), machine("desktop"));
    let tls = "tokenledger/state/tls";
    let serve = format!("serve --tls-cert {tls}/certificate.pem --tls-key {tls}/key.pem");
    let server = laptop.start(&mut laptop.command(&words(&serve)));
    let mut login = read_json(desktop.path("tokenledger/state/credentials.json"));
    login["endpoint"] = server.url("http").replace("http:", "https:").into();
    desktop.write("tokenledger/state/credentials.json", login.to_string());
    // Then only the outbox has the request.
    fs::remove_file(desktop.path("claude/projects/shop/member_outbox.jsonl")).unwrap();
    fs::remove_file(desktop.path("tokenledger/state/exporter/journal")).unwrap();
    desktop.say("export");
    assert_requests(&laptop, "own recent member ci member_outbox");
    let select = "SELECT workspace, machine FROM usage WHERE session_id = 'member_outbox'";
    assert_eq!(laptop.run(&["query", select]), "crew\tdesktop\n");
}

#[test]
fn the_backup_and_the_spool_open_whole() {
    let (laptop, spooled, moved) = (machine("laptop"), machine("server"), Sandbox::on_server());
    fs::rename(spooled.path("tokenledger/data"), moved.path("tokenledger/data")).unwrap();
    copy_in(&moved, &laptop.path("tokenledger/prices.toml"), "tokenledger");
    succeed(moved.command(&["restore"]).arg(laptop.path("ledger.backup")));
    let server = moved.serve();
    let waiting = r#"tokenledger_spool_files{state="waiting"}"#;
    eventually("the spool to drain", || (server.metric(waiting) == 0.0).then_some(()));
    assert_captures_and_decisions(&server);
    assert_requests(&moved, "own recent member ci spooled");
}

#[test]
fn the_settings_are_read_and_setup_can_be_undone() {
    let laptop = machine("laptop");
    assert_eq!(laptop.say("config get guard.session_budget_usd"), "500");
    assert!(laptop.path("home/.codex/config.toml").exists());
    laptop.say("setup --remove");
    let settings = fs::read_to_string(laptop.path("claude/settings.json")).unwrap();
    assert_eq!(settings, "{\n  \"theme\": \"dark\"\n}\n");
    assert!(!laptop.path("home/.codex/config.toml").exists());
}
