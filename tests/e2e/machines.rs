//! A machine stays one machine, whatever its host name does.

use std::process::Command;

use crate::support::access::words;
use crate::support::everyday::{DATA, PLACES};
use crate::support::{Sandbox, fail, on_both_back_ends, say_skipped, succeed, variables};

/// `command` in a namespace with its own host name.
fn on_host(name: &str, command: &Command) -> Command {
    let mut wrapped = Command::new("/usr/bin/unshare");
    wrapped.args([
        "--map-root-user",
        "--uts",
        "/bin/sh",
        "-c",
        "/bin/hostname $0 && exec \"$@\"",
        name,
    ]);
    wrapped.arg(command.get_program()).args(command.get_args()).env_clear();
    wrapped.envs(variables(command));
    wrapped
}

#[test]
fn a_changing_host_name_is_one_machine() {
    if !on_host("trial", &Command::new("/bin/true"))
        .output()
        .is_ok_and(|output| output.status.success())
    {
        return say_skipped("changing the host name needs `unshare` and user namespaces");
    }
    let home = Sandbox::new();
    for (id, host) in [("a", "mac.local"), ("b", "mac-2.local"), ("c", "dhcp-17.example")] {
        home.make_request(id);
        succeed(&mut on_host(host, &home.command(&["up", "--once"])));
    }
    succeed(&mut on_host("cafe", &home.command(&["limit", "mark"])));
    assert_eq!(
        home.ask("SELECT machine FROM uploads UNION DISTINCT SELECT machine FROM limit_hits"),
        "mac.local"
    );
    assert_eq!(home.ask("SELECT machine, count() FROM usage GROUP BY 1"), "mac.local 3");
}

on_both_back_ends!(an_owner_merges_machines_that_were_split);

fn an_owner_merges_machines_that_were_split(home: Sandbox) {
    for (id, name) in [("a", "mac.local"), ("b", "mac-2.local"), ("c", "mac"), ("d", "desktop")] {
        home.make_request(id);
        home.say(&format!("up --once --machine {name}"));
    }
    home.say("backup before.backup");
    assert!(
        fail(&mut home.command(&words("machine merge typo mac"))).contains("no machine is named")
    );
    assert!(home.say("machine merge mac.local mac-2.local mac").starts_with("Merged 2 requests"));
    home.make_request("e");
    home.say("up --once --machine mac.local");
    let merged = "a default mac\nb default mac\nc default mac\nd default desktop\ne default mac";
    assert_eq!(home.ask(PLACES), merged);
    assert_eq!(home.ask("SELECT machine FROM uploads ORDER BY 1"), "desktop\nmac");

    home.remove(DATA);
    home.say("restore before.backup");
    home.say("up --once --machine mac");
    assert_eq!(home.ask(PLACES), merged);
}
