//! Which agents are read, and for which ledger.

use std::collections::BTreeSet;
use std::fs;

use super::{as_text, capture, lines_of, totals_in_files};
use crate::support::{Sandbox, fail, succeed};

const SENDERS: &str = "SELECT sender, count() FROM usage GROUP BY 1 ORDER BY 1";

#[test]
fn a_homes_own_ledger_finds_agents_that_are_installed_while_it_runs() {
    let machine = Sandbox::new();
    let server = machine.start(&mut machine.command(&["up"]));
    let files = machine.install("codex/resume");
    machine.install("gemini/fork");
    machine.install("opencode/fork");
    server.wait_for(SENDERS, "codex 6\ngemini-cli 4\nopencode 5");

    let mut more = lines_of(&files[0]);
    more.retain(|line| line["type"] == "token_usage_record");
    more[0]["payload"]["response_id"] = "resp_more".into();
    machine.append(files[0].to_str().unwrap(), &as_text(&more[..1]));
    server.wait_for(SENDERS, "codex 7\ngemini-cli 4\nopencode 5");
}

#[test]
fn another_ledger_gets_only_the_agents_that_the_settings_name() {
    let (owner, machine) = (Sandbox::new(), Sandbox::new());
    let server = owner.serve();
    let files = machine.install("codex/resume");
    machine.append(files[0].to_str().unwrap(), "{\"type\":\"strange\"}\n");
    machine.install("gemini/fork");
    machine.make_request("req_claude");
    // Its own ledger has them all, and more of them wait in the outbox.
    let own = machine.serve();
    machine.say("export");
    assert_eq!(own.text(SENDERS), "claude-code 1\ncodex 6\ngemini-cli 4");
    own.stop();
    machine.install("codex/fork");
    let mut undelivered = machine.command(&["export", "--endpoint", "http://127.0.0.1:1"]);
    fail(undelivered.env("TOKENLEDGER_AGENTS", "all"));

    // While nothing is delivered, leaving them out does not make the queue grow.
    let queued = [(); 3].map(|()| {
        fail(&mut machine.command(&["export", "--endpoint", "http://127.0.0.1:1"]));
        machine.queued()
    });
    assert_eq!(queued, [queued[0]; 3]);

    let code = owner.say("machine invite");
    machine.say(&format!("login {} --code {code}", server.url("http")));
    machine.say("export");
    assert_eq!(server.text(SENDERS), "claude-code 1");
    let dump = server.dump();
    assert!(!dump.contains("01a2cac5") && !dump.contains("951fce54") && !dump.contains("codex:"));

    machine.write("tokenledger/config.toml", "agents = [\"Codex CLI\"]\n");
    machine.say("export");
    assert_eq!(server.text(SENDERS), "claude-code 1\ncodex 12");
}

#[test]
fn the_agents_own_variables_move_their_files() {
    let machine = Sandbox::new();
    let database = machine.path("elsewhere/work.sqlite");
    machine.write(
        &database,
        fs::read(capture("opencode/fork/.local/share/opencode/opencode.db")).unwrap(),
    );
    for (name, variable, value) in [
        ("codex/fork", "CODEX_HOME", capture("codex/fork/.codex")),
        ("gemini/fork", "GEMINI_CLI_HOME", capture("gemini/fork")),
        ("opencode/resume", "XDG_DATA_HOME", capture("opencode/resume/.local/share")),
        ("opencode/fork", "OPENCODE_DB", database),
    ] {
        let sent = super::records(&succeed(machine.dry_run().env(variable, value)));
        let requests = sent.iter().filter(|record| record["event"] == "tokenledger.request");
        let ids = BTreeSet::from_iter(requests.map(|record| record["request_id"].as_str()));
        assert_eq!(ids.len(), totals_in_files(name).0, "{variable}");
    }
}

#[test]
fn a_name_that_is_no_agents_is_refused_with_those_that_are() {
    let machine = Sandbox::new();
    for setting in ["agents = [\"codecs\"]", "agents = \"codecs\"", "[agent_dirs]\ncodecs = \"/x\""]
    {
        machine.write("tokenledger/config.toml", setting);
        let said = fail(&mut machine.command(&["export", "--dry-run"]));
        assert!(said.contains("\"codecs\" is not one of codex, gemini-cli, opencode"), "{said}");
    }
}

#[test]
fn the_demo_reads_nobodys_real_files() {
    let machine = Sandbox::new();
    machine.install("codex/resume");
    let said = machine.say("up --demo --once");
    assert!(said.contains("storefront") && !said.to_lowercase().contains("codex"), "{said}");
}
