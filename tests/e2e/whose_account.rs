//! Requests, hits and readings belong to the account that was signed in.

use std::fs::File;

use jiff::{Timestamp, ToSpan};
use serde_json::json;

use crate::support::otlp::claude_event;
use crate::support::sessions::Transcript;
use crate::support::{Sandbox, Server, eventually, fail, succeed};

fn read_meter(sandbox: &Sandbox, session: &Transcript, percent: u32, reset: Timestamp) {
    let limits = json!({"five_hour": {"used_percentage": percent, "resets_at": reset.as_second()}});
    let input = json!({"session_id": session.session, "transcript_path": session.path, "rate_limits": limits});
    let input = sandbox.write("status.json", input.to_string());
    succeed(sandbox.command(&["statusline"]).stdin(File::open(input).unwrap()));
}

#[test]
fn two_folders_and_a_switch_within_one_keep_their_own_meters() {
    let (sandbox, now) = (Sandbox::new(), Timestamp::now());
    let server = sandbox.serve();
    let export = || sandbox.run(&["export", "--claude-dir", "claude", "--claude-dir", "work"]);
    // What names no account is the first one's, once there is one.
    let side = json!({"request_id": "side", "model": "claude-opus-5", "output_tokens": 40_000});
    server.send_events(&[claude_event("api_request", now - 50.minutes(), side)]);
    assert_eq!(server.text("SELECT account = '' FROM blocks"), "1");

    sandbox.sign_in("claude", "own");
    sandbox.sign_in("work", "work");
    let (own, work) =
        (sandbox.begin("claude", "a", "/nowhere/a"), sandbox.begin("work", "b", "/nowhere/b"));
    own.request("own", now - 40.minutes(), 2);
    work.request("work", now - 30.minutes(), 40).hit(
        "five_hour",
        now - 20.minutes(),
        now + 1.hour(),
    );
    read_meter(&sandbox, &own, 8, now + 3.hours());
    export();
    sandbox.sign_in("claude", "third");
    own.request("third", Timestamp::now(), 5);
    read_meter(&sandbox, &own, 30, now + 4.hours());
    export();
    let meters =
        "SELECT used_percent, tracked_usd FROM limit_status WHERE window = 'five_hour' ORDER BY 1";
    assert_eq!(server.text(meters), "8 3\n30 5\n100 40");

    // Reading it all again, and telemetry from elsewhere, find the same accounts.
    sandbox.run(&["resync", "--claude-dir", "claude", "--claude-dir", "work"]);
    let elsewhere = json!({"request_id": "elsewhere", "session.id": "e", "user.account_uuid": "canary-OWN", "model": "claude-opus-5", "output_tokens": 40_000});
    server.send_events(&[claude_event("api_request", now - 10.minutes(), elsewhere)]);
    assert_eq!(server.text(meters), "8 4\n30 5\n100 40");
    assert!(!server.dump().to_uppercase().contains("CANARY"));

    let accounts = sandbox.json("account list");
    assert_eq!((accounts.as_array().unwrap().len(), &accounts[1]["projects"]), (3, &json!(["b"])));
    sandbox.say(&format!("account rename {} work", accounts[1]["account"].as_str().unwrap()));
    assert_eq!(server.text("SELECT account FROM limit_hits"), "work");
    assert_eq!(
        server
            .text("SELECT account, count() FROM limit_status WHERE used_percent = 100 GROUP BY 1"),
        "work 1"
    );
}

#[test]
fn a_transcript_that_names_its_account_is_believed_until_the_folder_switches() {
    let (sandbox, now) = (Sandbox::new(), Timestamp::now());
    sandbox.sign_in("claude", "own");
    let [plain, owned, bridged] =
        ["plain", "owned", "bridged"].map(|id| sandbox.begin("claude", id, "/nowhere/shop"));
    owned.add(json!({"type": "session-owner", "accountUuid": "CANARY-work"}));
    bridged.add(json!({"type": "bridge-session", "ownerAccountUuid": "CANARY-work"}));
    for session in [&plain, &owned, &bridged] {
        session.request(&session.session, now - 2.hours(), 1);
    }
    sandbox.say("up --once");
    sandbox.sign_in("claude", "third");
    owned.request("later", Timestamp::now(), 1);
    sandbox.say("export");
    let by_account =
        "SELECT arraySort(groupArray(request_id)) FROM usage GROUP BY account ORDER BY 1";
    assert_eq!(sandbox.ask(by_account), "['bridged','owned']\n['later']\n['plain']");
    assert!(!sandbox.serve().dump().to_uppercase().contains("CANARY"));
}

#[test]
fn a_cowork_task_is_the_accounts_whose_folder_it_is_in() {
    let sandbox = Sandbox::new();
    let (own, other, organisation) = (
        "11111111-1111-4111-8111-111111111111",
        "22222222-2222-4222-8222-222222222222",
        "33333333-3333-4333-8333-333333333333",
    );
    sandbox.write("home/.claude.json", json!({"oauthAccount": {"accountUuid": own}}).to_string());
    let task = |account: &str| {
        format!(
            "home/.config/Claude/local-agent-mode-sessions/{account}/{organisation}/task/.claude"
        )
    };
    for (dir, id) in [("home/.claude", "terminal"), (&task(own), "own"), (&task(other), "other")] {
        sandbox.begin(dir, id, "/nowhere/shop").request(id, Timestamp::now(), 1);
    }
    let server = sandbox.serve();
    succeed(sandbox.command(&["export"]).env_remove("CLAUDE_CONFIG_DIR"));
    let by_account = "SELECT arraySort(groupArray(request_id)), account != '' \
        FROM usage GROUP BY account ORDER BY 1";
    assert_eq!(server.text(by_account), "['other'] 1\n['own','terminal'] 1");
    assert!(!server.dump().contains(&other[..13]));
}

#[test]
fn a_pinned_workspace_never_takes_the_queue_of_another_account() {
    let (owner, now) = (Sandbox::new(), Timestamp::now());
    let server = owner.serve_with_tokens();
    owner.say("workspace create solo");
    let machine = owner.enrol(&server, "solo", "laptop");
    let session = machine.begin("claude", "s", "/nowhere/shop");
    let work = |who: &str, id: &str| {
        machine.sign_in("claude", who);
        session.request(id, Timestamp::now(), 1);
        machine.command(&["export"])
    };
    succeed(&mut work("own", "first"));
    let mut refused = work("other", "stray");
    session.hit("five_hour", Timestamp::now(), now + 1.hour());
    let message = fail(&mut refused);
    assert!(message.contains("signed in to another") && message.contains("outbox: 1"), "{message}");
    let said = work("own", "second").output().unwrap();
    assert!(
        said.status.success()
            && String::from_utf8_lossy(&said.stderr).contains("stays on this machine"),
        "{said:?}"
    );
    machine.say("resync");
    let stored = || server.text("SELECT request_id FROM usage ORDER BY time");
    assert_eq!(
        (&*stored(), &*server.text("SELECT count() FROM limit_hits")),
        ("first\nsecond", "0")
    );

    // Nothing was lost: a team takes it.
    owner.say("workspace set solo --kind team");
    machine.say("export");
    assert_eq!(stored(), "first\nstray\nsecond");
}

#[test]
fn a_login_brings_only_the_history_of_the_account_that_the_workspace_is_for() {
    for is_same_ledger in [false, true] {
        let (machine, other) = (Sandbox::new(), Sandbox::new());
        let own_server = machine.serve();
        for who in ["former", "present"] {
            machine.sign_in("claude", who);
            machine.begin("claude", who, "/nowhere/shop").request(who, Timestamp::now(), 1);
            machine.say("export");
            let side = json!({
                "request_id": format!("{who}-side"), "session.id": who, "model": "claude-opus-5",
                "user.account_uuid": format!("CANARY-{who}"), "output_tokens": 1,
            });
            own_server.send_events(&[claude_event("api_request", Timestamp::now(), side)]);
        }
        let other_server = other.serve_with_tokens();
        let (owner, server) =
            if is_same_ledger { (&machine, &own_server) } else { (&other, &other_server) };
        owner.say("workspace create solo");
        let code = owner.say("machine invite --workspace solo");
        machine.run(&["login", &server.url("http"), "--code", code.trim()]);
        machine.say("export");
        let held = |server: &Server, workspace: &str| {
            server.text(&format!(
                "SELECT request_id FROM usage WHERE workspace = '{workspace}' ORDER BY 1"
            ))
        };
        eventually("the move", || (held(server, "solo") == "present\npresent-side").then_some(()));
        assert!(held(&own_server, "default").starts_with("former\nformer-side"));
    }
}

#[test]
fn a_session_that_is_copied_or_shared_between_folders_keeps_its_accounts() {
    let (sandbox, now) = (Sandbox::new(), Timestamp::now());
    let export = || sandbox.say("up --once --claude-dir work --claude-dir own --claude-dir linked");
    ["work", "own", "linked"].into_iter().for_each(|dir| sandbox.sign_in(dir, dir));
    let first = sandbox.begin("work", "s", "/nowhere/shop");
    first.request("before", now - 50.minutes(), 10).hit(
        "five_hour",
        now - 40.minutes(),
        now + 1.hour(),
    );
    export();
    let copy = sandbox.begin("own", "s", "/nowhere/shop");
    std::fs::copy(&first.path, &copy.path).unwrap();
    copy.request("after", now - 30.minutes(), 2);

    let id = "11111111-1111-4111-8111-111111111111";
    std::os::unix::fs::symlink(sandbox.path("work/projects"), sandbox.path("linked/projects"))
        .unwrap();
    sandbox.begin("linked", id, "/nowhere/shop").request("shared", now - 20.minutes(), 1);
    sandbox.write(format!("linked/session-env/{id}/hook"), "");
    export();
    assert_eq!(
        sandbox.ask("SELECT value_usd, limit_hit FROM blocks ORDER BY 1"),
        "1 false\n2 false\n10 true"
    );
}
