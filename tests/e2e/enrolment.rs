//! How machines get their tokens, from one receiver and from several on one ClickHouse server.

use std::fs;
use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStderr, Stdio};
use std::sync::Arc;

use serde_json::{Value, json};

use crate::support::access::{status, telemetry, words};
use crate::support::clickhouse::ClickHouse;
use crate::support::{Sandbox, Server, eventually, fail, read_json};

/// How many of eight machines that use `code` at once get in.
fn rush(servers: &[&Server], code: &str) -> usize {
    let statuses: Vec<u16> = std::thread::scope(|scope| {
        let requests =
            servers.iter().cycle().take(8).map(|server| server.apply(Some(code), "twin"));
        let threads: Vec<_> = requests.map(|request| scope.spawn(|| status(request))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    assert!(statuses.iter().all(|status| matches!(status, 200 | 403)), "{statuses:?}");
    statuses.iter().filter(|status| **status == 200).count()
}

fn machines(owner: &Sandbox) -> Vec<String> {
    let listed = owner.json("machine list");
    let live = listed.as_array().unwrap().iter().filter(|machine| machine["revoked"].is_null());
    live.map(|machine| machine["name"].as_str().unwrap().to_owned()).collect()
}

/// A `login` that is waiting for approval. It is killed when dropped.
struct Waiting {
    login: Child,
    messages: Lines<BufReader<ChildStderr>>,
    code: String,
}

impl Waiting {
    fn start(machine: &Sandbox, server: &Server) -> Self {
        let mut command = machine.command(&["login", &server.url("http"), "--machine", "asker"]);
        let mut login = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut messages = BufReader::new(login.stderr.take().unwrap()).lines();
        let code =
            messages.find_map(|line| Some(line.ok()?.split_once("machine approve ")?.1.into()));
        Self { login, messages, code: code.unwrap_or_default() }
    }

    fn outcome(mut self) -> (bool, String) {
        let status = eventually("login to end", || self.login.try_wait().unwrap());
        (status.success(), self.messages.by_ref().map(Result::unwrap).collect())
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        let _ = (self.login.kill(), self.login.wait());
    }
}

#[test]
fn codes_are_limited_and_approval_is_the_owners() {
    let owner = Sandbox::new();
    // An owner need not wait for the receiver to run.
    let code = owner.say("machine invite --uses 3");
    let server = owner.serve_with_tokens();
    assert_eq!(rush(&[&server], &code.to_lowercase().replace('-', " ")), 3);
    assert_eq!(machines(&owner), ["twin", "twin-2", "twin-3"]);

    let brief = owner.json("machine invite --expires 1s");
    let expires: jiff::Timestamp = brief["expires"].as_str().unwrap().parse().unwrap();
    let withdrawn = owner.say("machine invite");
    owner.say(&format!("machine deny {withdrawn}"));
    eventually("the code to expire", || (jiff::Timestamp::now() > expires).then_some(()));
    for code in [brief["code"].as_str().unwrap(), &withdrawn] {
        assert_eq!(status(server.apply(Some(code), "late")), 403);
    }
    assert_eq!(status(server.apply(None, "red\u{1b}[31m")), 400);

    let machine = Sandbox::new();
    let waiting = Waiting::start(&machine, &server);
    owner.say(&format!("machine deny {}", waiting.code));
    assert!(matches!(waiting.outcome(), (false, message) if message.contains("turned away")));

    // Before approval, neither the token nor the code is any use.
    let eager: Value = server.apply(None, "eager").send().unwrap().json().unwrap();
    assert_eq!(server.send_as(eager["token"].as_str().unwrap(), &telemetry("a", json!({}))), 401);
    assert_eq!(status(server.apply(eager["approval"]["code"].as_str(), "eager")), 403);

    let waiting = Waiting::start(&machine, &server);
    let approve = format!("machine approve {}", waiting.code);
    let shown = fail(&mut owner.command(&words(&approve)));
    for part in ["asker", std::env::consts::OS, "127.0.0.1", "--yes"] {
        assert!(shown.contains(part), "{shown}");
    }
    let kept = fs::read_to_string(owner.path("tokenledger/data/access.json")).unwrap();
    assert!(!kept.replace('-', "").contains(&waiting.code.replace('-', "")));
    owner.say(&format!("{approve} --yes --name studio"));
    assert!(matches!(waiting.outcome(), (true, message) if message.contains("as studio")));
    let first = machine.credential("token");
    assert_eq!(server.send_as(&first, &telemetry("a", json!({}))), 200);

    // A second login replaces the first, under its present name, and logging out ends it.
    owner.say("machine rename studio attic");
    machine.say(&format!("login --code {}", owner.say("machine invite")));
    let second = machine.credential("token");
    assert_eq!(machines(&owner), ["attic", "twin", "twin-2", "twin-3"]);
    machine.say("logout");
    assert!(!machine.path("tokenledger/state/credentials.json").exists());
    for token in [first, second] {
        assert_eq!(server.send_as(&token, &telemetry("b", json!({}))), 401);
    }

    // Once an address has guessed too often, even a right guess tells it nothing.
    let good = owner.say("machine invite");
    assert!((0..11).any(|guess| status(server.apply(Some(&guess.to_string()), "x")) == 429));
    assert_eq!(status(server.apply(Some(&good), "x")), 429);
}

#[test]
fn receivers_on_one_server_share_their_tokens() {
    share_tokens(Arc::new(ClickHouse::start()));
}

#[test]
fn receivers_on_a_cluster_share_their_tokens() {
    share_tokens(Arc::new(ClickHouse::cluster()));
}

#[test]
fn no_removal_is_lost_where_inserts_are_not_deduplicated() {
    let clickhouse = Arc::new(ClickHouse::front());
    let sql = |statement: &str| {
        let statement =
            statement.replace("LOG", &format!("{}_access.changes", clickhouse.database));
        clickhouse.query(&statement, "TabSeparated").unwrap()
    };
    let (home, owner) = (Sandbox::on(&clickhouse), Sandbox::on(&clickhouse));
    let server = home.serve_with_tokens();
    sql("ALTER TABLE LOG MODIFY SETTING non_replicated_deduplication_window = 0");
    sql("CREATE TABLE held AS LOG");
    owner.say("workspace create gone");
    let [kept, revoked, orphan] = [("kept", "default"), ("revoked", "default"), ("orphan", "gone")]
        .map(|(name, workspace)| {
            owner.say(&format!("token create {name} --workspace {workspace}"))
        });

    // The first change of each pair is on a replica that the second's author cannot see yet.
    let at_once = |first: &str, second: &str| {
        let output = owner.say(first);
        let newest = format!("revision = {}", sql("SELECT max(revision) FROM LOG"));
        sql(&format!("INSERT INTO held SELECT * FROM LOG WHERE {newest}"));
        sql(&format!("ALTER TABLE LOG DELETE WHERE {newest} SETTINGS mutations_sync = 1"));
        let output = output + &owner.say(second);
        assert_ne!(sql(&format!("SELECT count() FROM LOG WHERE {newest}")), "0\n");
        sql("INSERT INTO LOG SELECT * FROM held");
        sql("TRUNCATE TABLE held");
        output
    };
    at_once("machine rename revoked renamed", "token revoke revoked");
    let late = at_once("token create late --workspace gone", "workspace delete gone --yes");
    owner.say("workspace create gone");
    let also = at_once("token create also --workspace gone", "machine rename kept still");

    let (other_home, request) = (Sandbox::on(&clickhouse), telemetry("a", json!({})));
    let token = |output: &str| output[..kept.len()].to_owned();
    let tokens = [kept.clone(), token(&also), revoked, orphan, token(&late)];
    for server in [&server, &other_home.serve_with_tokens()] {
        eventually("the receiver to agree", || {
            let statuses = tokens.each_ref().map(|token| server.send_as(token, &request));
            (statuses == [200, 200, 401, 401, 401]).then_some(())
        });
    }
    assert_eq!(home.json("token list"), other_home.json("token list"));
}

#[test]
fn a_log_of_whole_records_is_read_and_carried_on() {
    let (clickhouse, embedded) = (Arc::new(ClickHouse::front()), Sandbox::new());
    embedded.say("workspace create gone");
    let [kept, revoked, orphan] = [("kept", "default"), ("revoked", "default"), ("orphan", "gone")]
        .map(|(name, workspace)| {
            embedded.say(&format!("token create {name} --workspace {workspace}"))
        });
    let state = &read_json(embedded.path("tokenledger/data/access.json"))["state"];
    let (home, log) = (Sandbox::on(&clickhouse), format!("{}_access.changes", clickhouse.database));
    home.say("token list");
    let patch = json!({"entries": state});
    let insert =
        format!("INSERT INTO {log} (revision, version, id, patch) SELECT 1, 1, 'a', '{patch}'");
    clickhouse.query(&insert, "Null").unwrap();

    home.say("token revoke revoked");
    home.say("workspace delete gone --yes");
    let server = home.serve_with_tokens();
    let statuses =
        [kept, revoked, orphan].map(|it| server.send_as(&it, &telemetry("a", json!({}))));
    assert_eq!(statuses, [200, 401, 401]);
    let rows = server.text(&format!("SELECT patch FROM {log}"));
    assert!(rows.contains("kept") && !rows.contains("gone") && !rows.contains("orphan"), "{rows}");
}

fn share_tokens(clickhouse: Arc<ClickHouse>) {
    let (east, west) = (Sandbox::on(&clickhouse), Sandbox::on(&clickhouse));
    let (one, other) = (east.serve_with_tokens(), west.serve_with_tokens());
    east.say("workspace create gone");
    let code = east.say("machine invite --workspace default --uses 3");
    assert_eq!(rush(&[&one, &other], &code), 3);
    assert_eq!(machines(&west), ["twin", "twin-2", "twin-3"]);
    let changes = format!("{}_access.changes", clickhouse.database);
    assert_eq!(
        one.text(&format!("SELECT uniqExact(left(id, -9)) - uniqExact(revision) FROM {changes}")),
        "0"
    );

    let [kept, revoked] = ["kept", "revoked"]
        .map(|name| east.say(&format!("token create {name} --workspace default")));
    let request = telemetry("a", json!({}));
    assert_eq!(other.send_as(&revoked, &request), 200, "a new token works everywhere at once");
    east.say("workspace delete gone --yes");
    east.say("token revoke revoked");
    eventually("the revocation", || (other.send_as(&revoked, &request) == 401).then_some(()));

    // The secrets are in a database of their own, which forgets a deleted workspace.
    let log = format!("SELECT patch FROM {changes}");
    assert!(one.text(&log).contains("salt") && !one.dump().contains("salt"));
    eventually("the log to be trimmed", || (!one.text(&log).contains("gone")).then_some(()));

    // With the server out of reach, and after a restart, what was known still holds.
    other.stop();
    let hangs_up = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", hangs_up.local_addr().unwrap());
    std::thread::spawn(move || hangs_up.incoming().for_each(drop));
    let mut serve = west.command(&["serve", "--require-token"]);
    let cut_off = west.start(serve.env("TOKENLEDGER_CLICKHOUSE_URL", url));
    assert_eq!(cut_off.send_as(&kept, &request), 200);
    assert_eq!(cut_off.send_as(&revoked, &request), 401);
    assert_eq!(cut_off.send_as(&format!("tl_{}", "0".repeat(64)), &request), 503);
}
