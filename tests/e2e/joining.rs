//! A machine's history follows it to the workspace or the ledger that it logs in to, and counts once.

use std::collections::BTreeSet;
use std::fs;

use serde_json::json;
use tokenledger_proto::Record;
use tokenledger_proto::otlp::to_log_record;
use tokenledger_proto::records::Request;

use crate::support::access::{status, words};
use crate::support::clickhouse::ClickHouse;
use crate::support::everyday::{DATA, ONE_OF_EACH, PLACES, REQUESTS, WITHOUT_TRANSCRIPT};
use crate::support::otlp::{claude_event, time};
use crate::support::watcher::request_line;
use crate::support::{
    Sandbox, Server, fail, fixture_folders, fixtures, on_both_back_ends, succeed,
};

fn log_in(machine: &Sandbox, owner: &Sandbox, server: &Server, workspace: &str) -> String {
    let code = owner.say(&format!("machine invite --workspace {workspace}"));
    machine.remarks(&format!("login {} --code {code}", server.url("http")))
}

/// Claude Code's report of a request, with no token.
fn send_telemetry(server: &Server, id: &str, session: &str) {
    let values = json!({"request_id": id, "session.id": session, "model": "claude-opus-5", "output_tokens": 1});
    server.send_events(&[claude_event("api_request", time("2026-08-12T09:00:01Z"), values)]);
}

fn named(name: &str, sandbox: Sandbox) -> Sandbox {
    sandbox.write("tokenledger/config.toml", format!("machine = '{name}'"));
    sandbox
}

on_both_back_ends!(joining_a_workspace_moves_the_history);

#[test]
fn history_moves_on_a_cluster_too() {
    joining_a_workspace_moves_the_history(Sandbox::on(&ClickHouse::cluster().into()));
}

fn joining_a_workspace_moves_the_history(home: Sandbox) {
    let (home, neighbour) = (named("laptop", home), named("desktop", Sandbox::new()));
    let server = home.serve();
    ["a", "gone", "secret"].into_iter().for_each(|id| home.make_request(id));
    home.record_what_has_no_transcript();
    home.say("export");
    send_telemetry(&server, "a", "of-a");
    send_telemetry(&server, "title", "of-a");
    send_telemetry(&server, "unsaved", "no-transcript");
    neighbour.make_request("theirs");
    neighbour.say(&format!("export --endpoint {}", server.url("http")));
    home.say("backup before.backup");
    home.say("delete --request secret --yes");
    fs::remove_file(home.path("claude/projects/shop/gone.jsonl")).unwrap();

    home.say("workspace create home");
    log_in(&home, &home, &server, "home");
    let moved = "a home laptop\ngone home laptop\ntheirs default desktop\ntitle home laptop\nunsaved home laptop";
    assert_eq!(server.text(PLACES), moved);
    home.say("resync");
    assert_eq!(server.text(PLACES), moved);
    assert_eq!(
        server.text("SELECT in_transcript, in_otel FROM usage WHERE request_id = 'a'"),
        "true true"
    );
    assert_eq!(server.text(WITHOUT_TRANSCRIPT), ONE_OF_EACH);

    // A Claude Code that was running before the login has no token, and reports first or last.
    send_telemetry(&server, "b", "of-b");
    ["b", "c"].into_iter().for_each(|id| home.make_request(id));
    home.say("export");
    send_telemetry(&server, "c", "of-c");
    let merged = "SELECT request_id, workspace, in_transcript AND in_otel FROM usage WHERE request_id IN ('b', 'c') ORDER BY 1";
    assert_eq!(server.text(merged), "b home true\nc home true");

    home.say("workspace create work");
    log_in(&home, &home, &server, "work");
    let by_workspace = "SELECT workspace, count() FROM usage GROUP BY 1 ORDER BY 1";
    assert_eq!(server.text(by_workspace), "default 1\nwork 6");

    // Neither logging out nor an older backup brings a second copy.
    home.say("logout");
    home.say("resync");
    assert_eq!(server.text(by_workspace), "default 1\nwork 6");
    assert_eq!(server.text(WITHOUT_TRANSCRIPT), ONE_OF_EACH);
    server.stop();
    home.say("restore before.backup");
    assert_eq!(home.ask(by_workspace), "default 1\nwork 6");
    assert_eq!(home.ask(WITHOUT_TRANSCRIPT), ONE_OF_EACH);
}

#[test]
fn a_namesake_keeps_its_own_history() {
    let (owner, one, other) =
        (Sandbox::new(), named("mac", Sandbox::new()), named("mac", Sandbox::new()));
    let server = owner.serve();
    for (machine, id) in [(&one, "a"), (&other, "b")] {
        machine.make_request(id);
        machine.say(&format!("export --endpoint {}", server.url("http")));
    }
    owner.say("workspace create home");
    log_in(&one, &owner, &server, "home");
    one.say("export");
    assert_eq!(server.text(PLACES), "a home mac\nb default mac");
}

#[test]
fn a_login_to_this_homes_ledger_ends_with_that_ledger_and_its_deletions_do_not() {
    let home = named("laptop", Sandbox::new());
    ["a", "secret"].into_iter().for_each(|id| home.make_request(id));
    let server = home.serve();
    home.say("workspace create home");
    log_in(&home, &home, &server, "home");
    server.stop();
    home.say("export");
    home.say("delete --request secret --yes");
    assert_eq!(home.ask(PLACES), "a home laptop");
    home.remove(DATA);
    home.say("up --once");
    assert_eq!(home.ask(PLACES), "a default laptop");

    home.remove(DATA);
    let company = Sandbox::new();
    let server = company.serve();
    log_in(&home, &company, &server, "default");
    home.say("export");
    assert_eq!(server.text(REQUESTS), "a");
}

/// Every row of every table of usage, less where it is, whose it is there, and when it arrived.
fn facts(ask: impl Fn(&str) -> String) -> BTreeSet<String> {
    [
        "* EXCEPT (workspace, host, t_origin), t_origin.3, t_origin.4, t_origin.5 FROM request_facts FINAL",
        "* EXCEPT (workspace, host, checkout, people), checkout.4, checkout.5, checkout.6 FROM session_facts FINAL",
        "* EXCEPT (workspace, host) FROM tool_facts FINAL",
        "* EXCEPT (workspace, host) FROM metric_facts FINAL",
        "* EXCEPT (workspace, host, origin), origin.3 FROM limit_facts FINAL",
        "* EXCEPT (workspace, host, origin), origin.3 FROM error_facts FINAL",
        "* EXCEPT (workspace, host, origin), origin.3 FROM session_event_facts FINAL",
        "* EXCEPT (workspace, host) FROM timeline_facts FINAL",
        "* EXCEPT (workspace, host) FROM note_facts FINAL",
        "* EXCEPT (workspace, host) FROM run_facts FINAL",
    ]
    .into_iter()
    .flat_map(|rows| {
        let lines = Vec::from_iter(ask(&format!("SELECT {rows}")).lines().map(str::to_owned));
        assert!(!lines.is_empty(), "{rows}");
        lines
    })
    .collect()
}

#[test]
fn logging_in_elsewhere_brings_every_row_that_only_the_local_ledger_holds() {
    let (home, company) = (named("laptop", Sandbox::new()), Sandbox::new());
    let own = home.serve();
    for capture in fixture_folders("captures") {
        own.send_capture(&capture);
        home.run(&["export", "--claude-dir", capture.to_str().unwrap()]);
    }
    ["kept", "secret"].into_iter().for_each(|id| home.make_request(id));
    home.record_what_has_no_transcript();
    home.say("export");
    home.say("delete --session of-secret --yes");
    own.stop();
    let before = facts(|sql| home.ask(sql));

    let server = company.serve_with_tokens();
    company.say("workspace create crew --kind team");
    let differences = || Vec::from_iter(&facts(|sql| server.text(sql)) ^ &before);
    assert!(log_in(&home, &company, &server, "crew").contains("Brought along"));
    assert_eq!(differences(), [""; 0]);
    home.say("export");
    assert_eq!(differences(), [""; 0]);
    assert_eq!(server.text("SELECT DISTINCT workspace, machine FROM usage"), "crew laptop");

    // Claude Code goes on sending to this home until it is set up anew.
    let own = home.serve();
    let late = json!({"request_id": "late", "model": "claude-opus-5", "output_tokens": 1});
    own.send_events(&[claude_event("api_request", jiff::Timestamp::now(), late)]);
    own.stop();
    home.say("export");
    assert!(server.text(REQUESTS).contains("late"));
}

#[test]
fn what_a_strict_machine_brings_along_holds_no_names() {
    let (home, company) = (Sandbox::new(), Sandbox::new());
    let (own, capture) = (home.serve(), fixtures().join("captures/sensitive"));
    own.send_capture(&capture);
    succeed(home.command(&["export", "--titles", "--claude-dir"]).arg(&capture));
    home.record_what_has_no_transcript();
    home.say("export");
    assert!(own.dump().contains("CANARY"));
    let requests = own.text(REQUESTS);

    home.write("tokenledger/config.toml", "privacy = 'strict'");
    let server = company.serve();
    log_in(&home, &company, &server, "default");
    home.say("export");
    assert_eq!(server.text(REQUESTS), requests);
    assert_eq!(server.text(WITHOUT_TRANSCRIPT), ONE_OF_EACH);
    assert!(!server.dump().to_uppercase().contains("CANARY"), "{}", server.dump());
}

#[test]
fn rows_that_are_brought_along_are_the_senders_own_and_are_checked() {
    let owner = Sandbox::new();
    let server = owner.serve();
    owner.say("workspace create crew --kind team");
    let token = owner.enrol(&server, "crew", "laptop").credential("token");
    let service = owner.say("token create ci");
    let row = json!({
        "session_id": "s", "workspace": "default", "ts": 1_786_525_200_000_i64, "host": [0, 1, "forged"],
        "place": [0, 1, "/home/CANARY/shop", "main"], "ticket": "fix the CANARY",
        "checkout": [3, true, 0, "/home/CANARY/shop", "CANARY", ["h.example/CANARY"], false],
        "payers": {"1": "1/CANARY/a CANARY/CANARY"}, "accounts": {"CANARY": 1}, "signs": 0,
        "attribution": [0, 1, [1, {"owner": "CANARY@example.com", "prompt": "CANARY"}, {"a CANARY": "x"}]],
    });
    let post = |token: &str, body: &str| {
        let url = format!("{}/access/v1/history/session_facts", server.url("http"));
        status(
            server
                .client
                .post(url)
                .bearer_auth(token)
                .body(crate::support::otlp::gzip(body.as_bytes())),
        )
    };
    assert_eq!([post("", &row.to_string()), post(&service, &row.to_string())], [401, 403]);
    assert_eq!([post(&token, "{\"CANARY\": 1}"), post(&token, &row.to_string())], [400, 200]);
    assert_eq!(
        server.text("SELECT workspace, machine, project FROM merged_sessions"),
        "crew laptop shop"
    );
    assert!(!server.dump().contains("CANARY"), "{}", server.dump());
    assert!(
        fail(&mut owner.command(&words("machine merge forged laptop")))
            .contains("no machine is named")
    );
}

#[test]
fn a_transcript_that_two_workspaces_hold_counts_once_in_each_and_once_in_both() {
    let owner = Sandbox::new();
    let server = owner.serve();
    for (workspace, ids) in [("home", &["a", "b"][..]), ("work", &["a", "b", "c"])] {
        owner.say(&format!("workspace create {workspace}"));
        let machine = owner.enrol(&server, workspace, &format!("{workspace}-laptop"));
        machine.write(
            "claude/projects/p/s.jsonl",
            String::from_iter(ids.iter().map(|id| request_line(id))),
        );
        machine.say("export");
    }
    let requests = |filters: &str| {
        let report = owner.json(format!("report models {filters}").trim_end());
        report["rows"]
            .as_array()
            .unwrap()
            .iter()
            .map(|row| row["requests"].as_u64().unwrap())
            .sum::<u64>()
    };
    let filters = [
        "",
        "--workspace home --workspace work",
        "--workspace home",
        "--workspace work",
        "--machine work-laptop",
    ];
    assert_eq!(filters.map(requests), [3, 3, 2, 3, 3]);
}

#[test]
fn no_member_and_no_service_token_takes_anothers_history() {
    let (owner, company) = (named("own", Sandbox::new()), Sandbox::new());
    let server = owner.serve();
    owner.say("workspace create crew --kind team");
    let (first, copier) =
        (owner.enrol(&server, "default", "first"), owner.enrol(&server, "crew", "copier"));
    first.write("claude/projects/p/s.jsonl", request_line("a") + &request_line("b"));
    copier.write("claude/projects/p/s.jsonl", request_line("a"));
    owner.make_request("mine");
    for machine in [&first, &copier, &owner] {
        machine.say("export");
    }
    succeed(
        owner
            .command(&["export"])
            .env("TOKENLEDGER_TOKEN", owner.say("token create ci --workspace crew")),
    );
    assert_eq!(
        server.text(PLACES),
        "a crew copier\na default first\nb default first\nmine default own"
    );

    // Nor does the receiver's own machine, under whatever name the other goes by.
    owner.say("machine merge first desk --workspace default");
    let elsewhere = company.serve();
    log_in(&owner, &company, &elsewhere, "default");
    assert_eq!(elsewhere.text(REQUESTS), "mine");
}

#[test]
fn history_that_was_doubled_before_machines_checked_in_becomes_one() {
    let owner = Sandbox::new();
    let server = owner.serve();
    owner.say("workspace create home");
    let request = |id: &str| {
        let at = Request::at(time("2026-08-12T09:00:00Z"));
        to_log_record(&Request {
            request_id: id.into(),
            session_id: format!("of-{id}"),
            output_tokens: 1,
            ..at
        })
    };
    server.send_records("laptop", vec![request("a"), request("gone")]);
    server.send_records("desktop", vec![request("theirs")]);
    let machine = owner.enrol(&server, "home", "laptop");
    machine.make_request("a");
    machine.say("export");
    assert_eq!(server.text(PLACES), "a home laptop\ngone home laptop\ntheirs default desktop");
}
