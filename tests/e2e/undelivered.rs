//! What a run cannot deliver waits on disk, and then counts as if it had been delivered.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use jiff::Timestamp;
use reqwest::blocking::Client;
use serde_json::{Value, json};

use crate::support::everyday::remarks;
use crate::support::otlp::{JSON, PROTOBUF, claude_event, logs_request};
use crate::support::spans::{chat, span, traces_request};
use crate::support::{
    Sandbox, Server, eventually, fixture_folders, http_client, read_json, succeed,
};

/// A run whose program stays until its input is closed. The test sends in the program's name.
struct Open {
    run: Child,
    /// The endpoint and the `tokenledger-context` header that the program was given.
    given: Vec<String>,
    client: Client,
}

const SAY: &str = "echo \"${OTEL_EXPORTER_OTLP_LOGS_ENDPOINT:-$OTEL_EXPORTER_OTLP_ENDPOINT}\"; \
                   echo \"$TOKENLEDGER_CONTEXT\";";

fn run(machine: &Sandbox, script: &str) -> Command {
    machine.command(&["run", "--agent", "bot", "/bin/sh", "-c", &format!("{SAY} {script}")])
}

impl Open {
    fn start(command: &mut Command) -> Self {
        let mut run = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(run.stdout.take().unwrap()).lines().take(2);
        let given = lines.map(|line| line.unwrap().replace("/v1/logs", "")).collect();
        Self { run, given, client: http_client().build().unwrap() }
    }

    #[track_caller]
    fn send(&self, signal: &str, headers: &[(&str, &str)], body: Vec<u8>) {
        let mut post = self.client.post(format!("{}/v1/{signal}", self.given[0]));
        for (name, value) in headers.iter().chain([&("tokenledger-context", &*self.given[1])]) {
            post = post.header(*name, *value);
        }
        assert_eq!(post.body(body).send().unwrap().status(), 200);
    }

    #[track_caller]
    fn request(&self, id: &str, headers: &[(&str, &str)]) {
        let values = json!({"request_id": id, "session.id": id, "input_tokens": 1});
        let body =
            logs_request(json!({}), &[claude_event("api_request", Timestamp::now(), values)]);
        self.send("logs", &[headers, &[("content-type", JSON)]].concat(), body.to_string().into());
    }

    fn end(mut self) {
        assert!(self.run.wait().unwrap().success());
    }
}

fn waiting(machine: &Sandbox) -> Vec<PathBuf> {
    let files = fs::read_dir(machine.path("tokenledger/state/exporter/undelivered"));
    files.into_iter().flatten().map(|file| file.unwrap().path()).collect()
}

#[track_caller]
fn assert_private(machine: &Sandbox) {
    assert!(!waiting(machine).is_empty());
    for path in waiting(machine) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        let text = fs::read_to_string(path).unwrap().to_lowercase();
        // The captures' own agent, repository and host have such names, which a ledger can store.
        let text = text
            .replace("canary-reviewer", "")
            .replace("canary_repo", "")
            .replace("canary-host", "");
        let found = text.find("canary").map(|at| &text[at.saturating_sub(80)..at + 20]);
        assert_eq!(found, None);
    }
}

/// Every capture of the real Claude Code, and a program that has its own instrumentation.
fn send_everything(run: &Open) {
    for capture in fixture_folders("captures") {
        for request in read_json(capture.join("otlp-requests.json")).as_array().unwrap() {
            let file = request["file"].as_str().unwrap();
            let headers = [
                ("content-type", if file.contains(".json") { JSON } else { PROTOBUF }),
                ("content-encoding", if file.ends_with(".gz") { "gzip" } else { "identity" }),
            ];
            let body = fs::read(capture.join("otlp").join(file)).unwrap();
            run.send(file.split(['-', '.']).nth(1).unwrap(), &headers, body);
        }
    }
    let values =
        json!({"gen_ai.input.messages": "CANARY", "tokenledger.attr.repo": "/CANARY/shop"});
    let mut call = span(1, 0, "2026-08-12T12:00:00Z".parse().unwrap(), chat("own", 7, values));
    call["name"] = "chat CANARY".into();
    let resource = json!({"team": "a", "api_key": "CANARY", "process.command": "CANARY"});
    let body = traces_request(resource, &[call]).to_string();
    run.send("traces", &[("content-type", JSON)], body.into());
}

fn stored(server: &Server) -> [Vec<Value>; 4] {
    ["* EXCEPT run_id FROM usage", "* FROM tool_calls", "* FROM errors", "* FROM activity"].map(
        |rows| {
            server.rows(&format!(
                "SELECT toString(tuple(*)) AS row FROM (SELECT {rows}) ORDER BY row"
            ))
        },
    )
}

#[test]
fn what_waited_becomes_the_same_rows_as_what_was_delivered() {
    let (delivered, away) = (Sandbox::new(), Sandbox::new());
    let server = delivered.serve();
    let open = Open::start(&mut run(&delivered, "read _; true"));
    send_everything(&open);
    open.end();
    // On a busy computer some of it may have waited here too.
    delivered.say("export");
    let expected = stored(&server);
    assert!(expected.iter().all(|rows| rows.len() > 2));

    // As after `setup`, Claude Code's settings name the receiver.
    let settings = json!({"env": {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:0"}});
    away.write("claude/settings.json", settings.to_string());
    let open = Open::start(&mut run(&away, "read _; true"));
    send_everything(&open);
    open.end();
    assert_private(&away);
    let copies = Vec::from_iter(waiting(&away).into_iter().map(|it| (fs::read(&it).unwrap(), it)));

    // Another receiver gets none of it.
    let said = remarks(&mut away.command(&["export", "--endpoint", &server.url("http")]));
    assert!(said.contains("for this home's own ledger"), "{said}");
    assert_eq!(server.text("SELECT count() FROM runs"), "1");
    server.stop();

    let server = away.serve();
    for _ in 0..2 {
        away.say("export");
        assert_eq!(waiting(&away), [] as [PathBuf; 0]);
        for (found, expected) in stored(&server).iter().zip(&expected) {
            found.iter().zip(expected).for_each(|(found, expected)| assert_eq!(found, expected));
            assert_eq!(found.len(), expected.len());
        }
        // As if an export was killed before it removed them, and a writer in mid-line.
        for (bytes, path) in &copies {
            fs::write(path, [bytes, &b"{\"version\":1,\"to"[..]].concat()).unwrap();
        }
    }
    let in_run = "SELECT outcome, requests = (SELECT sum(requests) FROM usage) FROM runs";
    assert_eq!(server.text(in_run), "success 1");
}

#[test]
fn a_receiver_that_goes_in_mid_run_gets_the_rest_in_the_tokens_workspace() {
    let (host, machine) = (Sandbox::new(), Sandbox::new());
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let serve = || host.start(&mut host.command(&["serve", "--require-token", "--http", &address]));
    let server = serve();
    host.say("workspace create ours");
    host.say("workspace create other");
    let [ours, theirs] = ["token create a --workspace ours", "token create b --workspace other"]
        .map(|it| host.say(it));
    let with = |mut command: Command, token: &str| {
        command.env("TOKENLEDGER_ENDPOINT", &address).env("TOKENLEDGER_TOKEN", token);
        command
    };
    let login = [("authorization", &*format!("Bearer {ours}"))];

    // The program leaves another behind, which outlives the run.
    let script = "read _; exec 3<&0; read _ <&3 &";
    let mut open = Open::start(&mut with(run(&machine, script), &ours));
    let mut input = open.run.stdin.take().unwrap();
    open.request("before", &login);
    server.stop();
    open.request("during", &login);
    std::io::Write::write_all(&mut input, b"\n").unwrap();
    assert!(open.run.wait().unwrap().success());
    open.request("after", &login);
    drop(input);
    eventually("the relay to close", || open.client.post(&open.given[0]).send().err());
    assert!(waiting(&machine).iter().all(|it| !fs::read_to_string(it).unwrap().contains(&ours)));

    let server = serve();
    succeed(&mut with(machine.command(&["export"]), &theirs));
    assert_eq!(server.text("SELECT request_id FROM usage"), "before");
    let _watcher = machine.spawn(&mut with(machine.command(&["export", "--watch"]), &ours));
    let runs = "SELECT workspace, outcome, requests FROM runs";
    server.wait_for(runs, "ours success 3");
}

#[test]
fn a_login_waits_only_as_hashes_and_a_report_delivers_it_to_the_right_person() {
    let (host, member, subscriber) = (Sandbox::new(), Sandbox::new(), Sandbox::new());
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let serve = || host.start(&mut host.command(&["serve", "--http", &address]));
    let server = serve();
    host.say("workspace create team --kind team");
    host.say("workspace create solo");
    let work = |machine: &Sandbox, id: &str, who: &str| {
        let token = read_json(machine.path("tokenledger/state/credentials.json"))["token"].clone();
        let bearer = format!("Bearer {}", token.as_str().unwrap());
        let mut values = json!({"request_id": id, "session.id": id, "input_tokens": 1});
        for key in
            ["user.account_uuid", "user.account_id", "user.email", "user.id", "organization.id"]
        {
            values[key] = format!("{who}@CANARY.example").into();
        }
        let body =
            logs_request(json!({}), &[claude_event("api_request", Timestamp::now(), values)]);
        let open = Open::start(&mut run(machine, "read _; true"));
        open.send(
            "logs",
            &[("authorization", &bearer), ("content-type", JSON)],
            body.to_string().into(),
        );
        open.end();
    };
    for (machine, workspace) in [(&member, "team"), (&subscriber, "solo")] {
        let code = host.say(&format!("machine invite --workspace {workspace}"));
        machine.say(&format!("login {address} --code {code} --machine {workspace}"));
        work(machine, &format!("{workspace}-1"), "one");
    }
    server.stop();
    work(&member, "team-2", "one");
    work(&subscriber, "solo-2", "one");
    work(&subscriber, "solo-3", "another");
    assert_private(&member);
    assert_private(&subscriber);

    let server = serve();
    member.say("export");
    subscriber.say("report");
    let whose = "SELECT workspace, count(), uniqExact(account, owner), min(owner != '') FROM usage GROUP BY 1 ORDER BY 1";
    assert_eq!(server.text(whose), "solo 2 1 0\nteam 2 1 1");
    assert_eq!(server.text("SELECT count() FROM usage WHERE request_id = 'solo-3'"), "0");
}
