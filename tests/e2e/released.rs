//! What each released version stored opens whole in this one.

mod second;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::support::access::telemetry;
use crate::support::views::{assert_same_views, view_calls};
use crate::support::{Sandbox, Server, eventually, fixtures, read_json, succeed};

const SUBAGENTS: &str = "SELECT * FROM merged_subagents ORDER BY ALL";

fn capture(name: &str) -> PathBuf {
    fixtures().join("captures").join(name)
}

/// Every request of the capture that `source` saw answered is in the ledger, with its output.
fn assert_holds(server: &Server, name: &str, source: &str) {
    let truth = read_json(capture(name).join("truth.json"));
    let requests = truth["requests"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|call| call[source] == true && call["usage"].is_object());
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
fn every_release_has_its_tests() {
    let releases = fs::read_dir(fixtures().join("released")).unwrap();
    let mut names = Vec::from_iter(releases.map(|release| release.unwrap().file_name()));
    names.sort();
    assert_eq!(names, ["0.1.0.tar.gz", "0.2.0.tar.gz"]);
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

#[test]
fn the_files_of_the_first_release_open_whole() {
    let owner = unpacked(&fixtures().join("released/0.1.0.tar.gz"));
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
