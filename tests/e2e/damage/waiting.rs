//! No command waits in silence, or for ever.

use std::fs;
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{REQUESTS, data, filled, open};
use crate::support::{Sandbox, eventually, fail, read_json};

/// Longer than a silent receiver is waited for.
const SLOW: &str = "SELECT sleep(3) + sleep(2.9) + sleep(2.8) + sleep(2.7)";

fn receiver_of(sandbox: &Sandbox) -> Pid {
    let announcement = read_json(sandbox.path("tokenledger/state/receiver.json"));
    Pid::from_raw(announcement["pid"].as_i64().unwrap() as i32)
}

#[test]
fn commands_give_up_on_a_suspended_receiver_and_say_what_to_do() {
    let sandbox = filled();
    let _server = sandbox.serve();
    let (pid, sandbox) = (receiver_of(&sandbox), &sandbox);
    let under_way = sandbox.command(&["query", SLOW]).stderr(Stdio::piped()).spawn().unwrap();
    // Whether or not its query has gone out by then, it must give up.
    std::thread::sleep(std::time::Duration::from_millis(500));
    kill(pid, Signal::SIGSTOP).unwrap();
    let check = |said: &str| {
        assert!(said.contains("waiting for") && said.contains(&format!("-CONT {pid}")), "{said}");
    };
    std::thread::scope(|scope| {
        for command in [&["report", "daily"][..], &["workspace", "list"], &["up", "--once"]] {
            scope.spawn(move || check(&fail(&mut sandbox.command(command))));
        }
    });
    check(&String::from_utf8(under_way.wait_with_output().unwrap().stderr).unwrap());
    let status = sandbox.command(&["status", "--offline"]).output().unwrap();
    assert!(String::from_utf8(status.stderr).unwrap().contains(&format!("-CONT {pid}")));

    fs::remove_dir_all(sandbox.path("tokenledger/state")).unwrap();
    let said = fail(&mut sandbox.command(&["serve"]));
    assert!(said.contains("waiting for") && said.contains("suspended"), "{said}");
    kill(pid, Signal::SIGCONT).unwrap();
    assert_eq!(open(sandbox).requests, 1000);
}

#[test]
fn a_slow_query_is_not_cut_off() {
    let sandbox = filled();
    let _server = sandbox.serve();
    assert_eq!(sandbox.run(&["query", SLOW]), "0\n");
}

#[test]
fn a_receiver_puts_its_deleted_state_back_and_lets_no_second_one_in() {
    let sandbox = filled();
    let server = sandbox.serve();
    let (pid, state) = (receiver_of(&sandbox), sandbox.path("tokenledger/state"));
    let delete = || eventually("it to be deleted", || fs::remove_dir_all(&state).ok());
    delete();
    assert_eq!(sandbox.run(&["query", REQUESTS]), "1000\n");
    delete();
    fs::remove_file(data(&sandbox).join("ledger/lock")).unwrap();
    let said = fail(&mut sandbox.command(&["serve"]));
    assert!(said.contains(&format!("already running, as process {pid}")), "{said}");
    fs::remove_file(state.join("receiver.json")).unwrap();
    assert!(fail(&mut sandbox.command(&["serve"])).contains("already running"));
    server.stop();
    assert_eq!(open(&sandbox).requests, 1000);
}
