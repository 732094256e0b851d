//! `uninstall`

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use crate::support::access::words;
use crate::support::everyday::REQUESTS;
use crate::support::managers::{UNIT, calls, machine};
use crate::support::{Sandbox, fail, succeed};

fn files(machine: &Sandbox) -> BTreeMap<String, Vec<u8>> {
    let all = walkdir::WalkDir::new(machine.path("")).into_iter().flatten();
    let all = all.filter(|it| it.file_type().is_file()).map(|it| it.into_path());
    let name =
        |path: &std::path::Path| path.strip_prefix(machine.path("")).unwrap().display().to_string();
    let mut files = BTreeMap::from_iter(all.map(|it| (name(&it), fs::read(&it).unwrap())));
    files.retain(|name, _| !["calls", "receiver.log"].contains(&name.as_str()));
    files
}

fn command(machine: &Sandbox, line: &str) -> Command {
    let mut command = machine.command(&words(line));
    command.env("PATH", machine.path("bin"));
    command
}

#[test]
fn all_that_was_made_goes_and_the_ledger_only_when_told() {
    let home = machine(0);
    let run = |line: &str| succeed(&mut command(&home, line));
    home.write("claude/settings.json", "{\"model\": \"opus\"}\n");
    home.write("second/settings.json", "{}");
    home.write("home/.codex/config.toml", "# Mine\n");
    home.write("tokenledger/data/not-ours.csv", "1");
    home.sign_in("claude", "me");
    home.make_request("a");
    let before = files(&home);

    let server = home.serve();
    run("setup --yes --guard --plan max5x");
    run("setup --claude-dir second --mcp");
    home.record_what_has_no_transcript();
    assert!(fail(&mut command(&home, "uninstall --yes")).contains("still runs"));
    assert!(home.path(UNIT).exists());
    server.stop();
    run("service install");
    run("report");
    home.say("limit mark");

    let (installed, list) = (files(&home), run("uninstall --dry-run"));
    for part in [
        "second/settings.json",
        "mcpServers",
        ".codex/config.toml",
        ".bak",
        UNIT,
        "data/ledger (the ledger)",
    ] {
        assert!(list.contains(part), "{part} in {list}");
    }
    assert!(fail(&mut command(&home, "uninstall")).contains("--yes"));
    assert!(files(&home) == installed);

    calls(&home);
    assert_eq!(run("uninstall --yes").matches("second/settings.json:").count(), 1);
    assert_eq!(calls(&home), "--user disable --now tokenledger.service");
    let mut left = files(&home);
    left.retain(|name, _| {
        !name.starts_with("tokenledger/data/ledger/") && !before.contains_key(name)
    });
    let kept = [
        "config.toml",
        "state/last-export.json",
        "state/decisions",
        "state/machine.json",
        "state/salt",
    ];
    left.retain(|name, _| !kept.iter().any(|kept| name.ends_with(kept)));
    assert_eq!(Vec::from_iter(left.keys()), [""; 0]);
    run("report");
    assert_eq!(
        (home.ask(REQUESTS), home.ask("SELECT count() FROM machines")),
        ("a".into(), "1".into())
    );

    run("uninstall --yes --delete-ledger");
    assert_eq!(Vec::from_iter(files(&home).keys()), Vec::from_iter(before.keys()));
    assert!(files(&home) == before);
}

#[test]
fn a_login_is_revoked_and_what_is_not_delivered_stays() {
    let (owner, laptop) = (Sandbox::new(), Sandbox::new());
    let server = owner.serve();
    let join = || {
        let code = owner.run(&["machine", "invite"]);
        laptop.run(&["login", &server.url("http"), "--code", code.trim()]);
        laptop.say("note issue --id A-1 --started-at now --session s");
    };
    join();
    laptop.run(&["uninstall", "--yes"]);
    assert_eq!(server.text("SELECT count() FROM notes"), "1");
    assert!(!laptop.path("tokenledger/state/exporter").exists());
    assert!(!laptop.path("tokenledger/state/credentials.json").exists());

    join();
    server.stop();
    laptop.say("note issue --id A-2 --started-at now --session s");
    assert!(laptop.run(&["uninstall", "--yes"]).contains("not delivered"));
    assert!(laptop.queued() > 0);
}

#[test]
fn what_is_not_this_homes_stays() {
    let home = machine(0);
    let shipped = include_str!("../../otel-config/settings.json");
    let settings = home.write("claude/settings.json", shipped);
    home.write("home/.config/tokenledger/config.toml", "endpiont = 1");
    succeed(command(&home, "uninstall --yes").env_remove("TOKENLEDGER_HOME"));
    assert_eq!(fs::read_to_string(&settings).unwrap(), shipped);

    fs::remove_file(&settings).unwrap();
    succeed(&mut command(&home, "setup --statusline --mcp"));
    succeed(command(&home, "setup --statusline --mcp").env("TOKENLEDGER_HOME", "second"));
    let of_claude =
        || Vec::from_iter(files(&home).into_iter().filter(|it| it.0.starts_with("claude/")));
    let before = of_claude();
    succeed(&mut command(&home, "uninstall --yes"));
    assert!(of_claude() == before);
}
