//! A project is the repository that a session began in, wherever its transcript is kept.

use jiff::{Timestamp, ToSpan};
use serde_json::json;
use tokenledger_proto::records::Request;
use tokenledger_proto::{Record, otlp};

use crate::support::access::words;
use crate::support::otlp::{claude_event, time};
use crate::support::{Sandbox, Server, fail, succeed};

fn at(minutes: i64) -> Timestamp {
    time("2026-08-12T09:00:00Z") + minutes.minutes()
}

fn projects(server: &Server) -> String {
    server.text("SELECT replaceRegexpOne(project, '~.*', '~') AS name, requests FROM projects ORDER BY ALL").replace('\n', ", ")
}

fn clone(machine: &Sandbox, dir: &str, remote: &str) -> String {
    machine.write(
        format!("CANARY/{dir}/.git/config"),
        format!("[remote \"origin\"]\n\turl = {remote}\n"),
    );
    machine.path(format!("CANARY/{dir}")).display().to_string()
}

#[test]
fn checkouts_of_one_repository_are_one_project_and_an_owner_can_rename_them() {
    let (laptop, desktop) = (Sandbox::new(), Sandbox::new());
    let server = laptop.serve();
    let shop = clone(&laptop, "shop", "git@CANARY.example:acme/shop.git");
    laptop.write("CANARY/shop/.git/worktrees/fix/commondir", "../..\n");
    let linked = laptop.write("CANARY/fix/.git", format!("gitdir: {shop}/.git/worktrees/fix\n"));
    let dirs = [
        format!("{shop}/api"),
        format!("{shop}/.claude/worktrees/otter"),
        linked.parent().unwrap().display().to_string(),
    ];
    for (nth, dir) in dirs.iter().enumerate() {
        laptop.begin("claude", &format!("s{nth}"), dir).request(&format!("r{nth}"), at(1), 1);
    }
    // A shell that wanders takes nothing along, also where there is no repository.
    let mut bakery = laptop.begin("claude", "wander", "/nowhere/CANARY/bakery");
    for (nth, cwd) in
        ["/nowhere/CANARY/bakery/web", "/nowhere/CANARY/bakery", &shop].iter().enumerate()
    {
        bakery.cwd = cwd.to_string();
        bakery.request(&format!("w{nth}"), at(nth as i64), 1);
    }
    for (nth, dir) in
        ["/nowhere/a/api", "/nowhere/b/api", "/home/CANARY", r"C:\src\Pets", "c:/SRC/pets/"]
            .iter()
            .enumerate()
    {
        laptop.begin("claude", &format!("d{nth}"), dir).request(
            &format!("d{nth}"),
            at(nth as i64),
            1,
        );
    }
    let copy = clone(&desktop, "shop-2", "https://CANARY@canary.example/Acme/shop");
    desktop.begin("claude", "copy", &copy).request("copy", at(0), 1);
    let other = clone(&desktop, "shop", "https://canary.example/rival/shop");
    desktop.begin("claude", "other", &other).request("other", at(9), 1);
    desktop.begin("claude", "cakes", "/elsewhere/bakery").request("cakes", at(9), 1);
    for machine in [&desktop, &laptop] {
        let export = format!("export --endpoint {}", server.url("http"));
        assert!(!machine.say(&format!("{export} --dry-run")).to_uppercase().contains("CANARY"));
        machine.say(&export);
        // What was found first stands.
        server.text("SELECT count() FROM usage");
    }
    let event = |id: &str, session: &str, name: &str| {
        claude_event(
            "api_request",
            at(20),
            json!({
                "request_id": id, "session.id": session, "model": "claude-opus-5", "output_tokens": 1,
                "vcs.repository.name": name, "vcs.repository.url.full": format!("https://CANARY.example/acme/{name}"),
            }),
        )
    };
    server.send_events(&[
        event("t1", "ci", "shop"),
        event("t2", "", "docs"),
        event("t3", "wander", "shop"),
    ]);
    assert_eq!(
        projects(&server),
        "(home) 1, Pets 2, api 1, api~ 1, bakery 5, docs 1, shop 5, shop~ 1"
    );
    assert!(!server.dump().to_uppercase().contains("CANARY"));

    let second = server.text("SELECT project FROM projects WHERE project LIKE 'api~%'");
    let taken = fail(&mut laptop.command(&words("project rename docs SHOP")));
    assert!(taken.contains("project merge"), "{taken}");
    laptop.say(&format!("project merge {second} Docs api"));
    laptop.say("project rename api services");
    laptop.begin("claude", "later", "/nowhere/b/api").request("later", at(30), 1);
    laptop.say("export");
    let merged = "(home) 1, Pets 2, bakery 5, services 4, shop 5, shop~ 1";
    assert_eq!(projects(&server), merged);

    laptop.say("backup ledger.backup");
    let restored = Sandbox::new();
    succeed(restored.command(&["restore"]).arg(laptop.path("ledger.backup")));
    assert_eq!(projects(&restored.serve()), merged);
    laptop.say("project reset services");
    assert_eq!(
        projects(&server),
        "(home) 1, Pets 2, api 1, api~ 2, bakery 5, docs 1, shop 5, shop~ 1"
    );
}

#[test]
fn what_an_older_exporter_got_wrong_is_put_right_by_the_transcripts_that_remain() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    let old = |id: &str, session: &str, minute, project: &str| {
        otlp::to_log_record(&Request {
            request_id: id.into(),
            session_id: session.into(),
            project: project.into(),
            model: "claude-opus-5".into(),
            output_tokens: 40_000,
            ..Request::at(at(minute))
        })
    };
    let records = [
        ("a", "kept", 0, "otter"),
        ("b", "kept", 1, "api"),
        ("c", "gone", 0, "mill"),
        ("d", "gone", 1, "src"),
    ];
    server.send_records(
        "laptop",
        records.map(|(id, session, minute, project)| old(id, session, minute, project)).into(),
    );
    let found =
        || server.text("SELECT request_id, project, billing, value_usd FROM usage ORDER BY 1");
    assert!(found().starts_with("a otter subscription 1"));
    let kept = sandbox.begin("claude", "kept", "/nowhere/shop/.claude/worktrees/otter");
    kept.route("key").request("a", at(0), 1).request("b", at(1), 1);
    sandbox.say("export");
    assert_eq!(
        found(),
        "a shop metered 1\nb shop metered 1\nc mill subscription 1\nd mill subscription 1"
    );
}

#[test]
fn the_transcripts_of_cowork_and_xcode_are_found_and_routine_records_are_no_news() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    let terminal = sandbox.begin("home/.claude", "terminal", "/nowhere/shop");
    terminal
        .request("a", at(0), 1)
        .add(json!({"type": "file-history-delta"}))
        .add(json!({"type": "frame-link"}))
        .add(json!({"type": "bridge-session"}));
    let xcode = "home/Library/Developer/Xcode/CodingAssistant/ClaudeAgentConfig";
    sandbox.begin(xcode, "xcode", "/nowhere/Compass").request("b", at(0), 1);
    for (id, app) in [("c", ".config"), ("d", "Library/Application Support")] {
        let task = format!("home/{app}/Claude/local-agent-mode-sessions/one/two/local_task");
        let mut transcript = sandbox.begin(&format!("{task}/.claude"), id, "/sessions/CANARY-name");
        transcript.request(id, at(0), 1);
        transcript.path = sandbox.path(format!("{task}/audit.jsonl"));
        transcript.request("", at(0), 1);
    }
    succeed(sandbox.command(&["export"]).env_remove("CLAUDE_CONFIG_DIR"));
    assert_eq!(projects(&server), "(cowork) 2, Compass 1, shop 1");
    assert_eq!(server.text("SELECT count() FROM skipped_lines"), "0");
}
