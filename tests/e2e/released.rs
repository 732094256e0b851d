//! What each released version stored opens whole in this one.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use crate::support::access::telemetry;
use crate::support::clickhouse::ClickHouse;
use crate::support::relay::{Link, Relay};
use crate::support::views::{assert_same_views, view_calls};
use crate::support::{Sandbox, Server, eventually, fail, fixtures, read_json, succeed};

const NOWHERE: &str = "http://127.0.0.1:1";
const SUBAGENTS: &str = "SELECT * FROM merged_subagents ORDER BY ALL";
const CONFIG: &str = "version = 1\nmachine = \"laptop\"\nplan_price = 200\ntimezone = \"UTC\"\n";
const PRICES: &str = "version = 1\n[[model]]\nids = [\"in-house\"]\n\
    rates = { input = 3, output = 1, cache_read = 1, cache_write_5m = 1, cache_write_1h = 1 }\n";

fn capture(name: &str) -> PathBuf {
    fixtures().join("captures").join(name)
}

/// Every request of the capture that `source` saw is in the ledger, with its output.
fn assert_holds(server: &Server, name: &str, source: &str) {
    let truth = read_json(capture(name).join("truth.json"));
    let requests = truth["requests"].as_array().unwrap().iter().filter(|call| call[source] == true);
    let mut expected: Vec<_> = requests
        .map(|call| format!("{} {}", call["request_id"], call["usage"]["output_tokens"]))
        .collect();
    expected.sort();
    let stored = server.text(&format!(
        "SELECT concat('\"', request_id, '\"'), output_tokens FROM usage WHERE {source}"
    ));
    expected.retain(|call| !stored.lines().any(|line| line == call));
    assert!(!stored.is_empty() && expected.is_empty(), "{name} lacks {expected:?}");
}

fn export(sandbox: &Sandbox, name: &str, endpoint: &str) -> Command {
    // A copy, so that no path of the checkout is recorded.
    succeed(Command::new("cp").arg("-R").arg(capture(name)).arg(sandbox.path("")));
    let mut command = sandbox.command(&["export", "--endpoint", endpoint]);
    command.env("CLAUDE_CONFIG_DIR", sandbox.path(name));
    command
}

#[test]
#[ignore = "writes a fixture"]
fn record() {
    let owner = Sandbox::new();
    owner.write("tokenledger/config.toml", CONFIG);
    owner.write("tokenledger/prices.toml", PRICES);
    let server = owner.serve();
    server.send_capture(&capture("subagents"));
    // Nor did it measure the tools' results.
    let unsized_results =
        "SELECT count() > 0 FROM tool_calls WHERE in_transcript AND result_bytes IS NULL";
    assert_eq!(server.text(unsized_results), "1");
    succeed(&mut export(&owner, "subagents", &server.url("http")));
    assert_eq!(server.text(unsized_results), "0");
    owner.say("workspace create crew --kind team");
    let member = owner.enrol(&server, "crew", "desktop");
    owner.say("backup ledger.backup");
    server.stop();
    fail(&mut export(&owner, "tools", NOWHERE));

    let clickhouse = Arc::new(ClickHouse::front());
    let (cut_off, relay) = (Sandbox::on(&clickhouse), Relay::to(&clickhouse.url, Link::Cut));
    let server =
        cut_off.start(cut_off.command(&["serve"]).env("TOKENLEDGER_CLICKHOUSE_URL", &relay.url));
    server.send_capture(&capture("web-search"));
    server.stop();

    let path = fixtures().join(concat!("released/", env!("CARGO_PKG_VERSION"), ".tar.gz"));
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let file = File::create_new(path).expect("a version's files are recorded once");
    let mut archive =
        tar::Builder::new(flate2::write::GzEncoder::new(file, flate2::Compression::best()));
    archive.follow_symlinks(false);
    archive.append_dir_all("tokenledger", owner.path("tokenledger")).unwrap();
    archive.append_dir_all("member", member.path("tokenledger")).unwrap();
    archive.append_dir_all("spool", cut_off.path("tokenledger/data/spool")).unwrap();
    archive.append_path_with_name(owner.path("ledger.backup"), "ledger.backup").unwrap();
    archive.into_inner().unwrap().finish().unwrap();
}

#[test]
fn the_files_of_every_release_open_whole() {
    let releases: Vec<_> = fs::read_dir(fixtures().join("released")).unwrap().collect();
    assert!(!releases.is_empty());
    releases.into_iter().for_each(|release| open(&release.unwrap().path()));
}

#[test]
fn an_upgrade_that_is_killed_again_and_again_loses_nothing() {
    let [calm, killed] = [(); 2].map(|()| unpacked(&fixtures().join("released/0.1.0.tar.gz")));
    // Each try gets a little further, until one comes to its end.
    for nth in 1.. {
        let mut command = killed.command(&["query", "SELECT 1"]);
        let mut upgrade = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        std::thread::sleep(Duration::from_millis(70 * nth));
        let _ = upgrade.kill();
        if let Some(code) = upgrade.wait().unwrap().code() {
            assert_eq!(code, 0, "after {nth} tries");
            break;
        }
    }
    let (calm, killed) = (calm.serve(), killed.serve());
    assert_holds(&killed, "subagents", "in_otel");
    assert_same_views(&calm, &killed, &view_calls(&calm));
}

pub fn unpacked(archive: &Path) -> Sandbox {
    let owner = Sandbox::new();
    let archive = flate2::read::GzDecoder::new(File::open(archive).unwrap());
    tar::Archive::new(archive).unpack(owner.path("")).unwrap();
    owner
}

fn open(archive: &Path) {
    let owner = unpacked(archive);
    let server = owner.serve();
    assert_holds(&server, "subagents", "in_transcript");
    assert_holds(&server, "subagents", "in_otel");
    assert_eq!(server.text("SELECT DISTINCT machine FROM usage"), "laptop");
    let subagents = server.text(SUBAGENTS);
    assert!(subagents.contains("transcript"), "{subagents}");
    assert_eq!(server.text("SELECT input FROM prices WHERE model = 'in-house'"), "3");
    assert_eq!(server.text("SELECT max(plan_price_usd) FROM workspaces"), "200");

    // The state knows these requests, so what arrives of them comes from the outbox.
    let mut tools = export(&owner, "tools", &server.url("http"));
    let output = tools.output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && said.contains(" 0 new requests"), "{said}");
    assert_holds(&server, "tools", "in_transcript");
    // That export saved its progress in today's format.
    let output = tools.output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(said.contains("Nothing new"), "{said}");

    // That version did not read that these were paid for with a key.
    let payers = "SELECT DISTINCT billing FROM usage WHERE is_subagent";
    assert_eq!(server.text(payers), "subscription");
    succeed(&mut export(&owner, "subagents", &server.url("http")));
    assert_eq!(server.text(payers), "metered");
    assert_holds(&server, "subagents", "in_transcript");

    let member = Sandbox::new();
    fs::rename(owner.path("member"), member.path("tokenledger")).unwrap();
    assert!(member.say("status --offline").contains("Exporter"));
    let request = telemetry("later", serde_json::json!({}));
    assert_eq!(server.send_as(&member.credential("token"), &request), 200);
    assert_eq!(server.text("SELECT machine FROM usage WHERE workspace = 'crew'"), "desktop");

    let moved = Sandbox::on_server();
    fs::create_dir(moved.path("tokenledger/data")).unwrap();
    fs::rename(owner.path("spool"), moved.path("tokenledger/data/spool")).unwrap();
    succeed(moved.command(&["restore"]).arg(owner.path("ledger.backup")));
    let server = moved.serve();
    let waiting = r#"tokenledger_spool_files{state="waiting"}"#;
    eventually("the spool to drain", || (server.metric(waiting) == 0.0).then_some(()));
    assert_holds(&server, "subagents", "in_transcript");
    assert_holds(&server, "web-search", "in_otel");
    assert_eq!(server.text(SUBAGENTS), subagents);
    assert_eq!(server.text("SELECT count() FROM event_facts"), "0");
}
