//! The data directory is taken from under a running receiver.

use std::fs;
use std::path::Path;
use std::process::Command;

use nix::sys::signal::Signal;

use super::{REQUESTS, copy, data, filled, open, readiness, upload};
use crate::support::{Sandbox, Server, eventually};

#[track_caller]
fn assert_refuses(server: &Server) {
    assert_eq!((upload(server, 1), readiness(server)), (503, 503));
}

fn await_ready(server: &Server) {
    eventually("the receiver to be ready", || (readiness(server) == 200).then_some(()));
}

/// A write may have been under way, and what that leaves in its place takes a moment to go.
fn move_back(sandbox: &Sandbox, folder: &Path) {
    eventually("nothing in its place", || {
        (!folder.exists() && fs::rename(sandbox.path("away"), folder).is_ok()).then_some(())
    });
}

#[test]
fn uploads_are_refused_while_it_is_moved_away_and_taken_when_it_is_back() {
    let sandbox = filled();
    let (marks, server) = (open(&sandbox).marks, sandbox.serve());
    // The next test has a write under way.
    assert_eq!(server.text(REQUESTS), "1000");
    for folder in [data(&sandbox), sandbox.path("tokenledger")] {
        fs::rename(&folder, sandbox.path("away")).unwrap();
        let said = server.log().len();
        assert_refuses(&server);
        eventually("a word in the log", || server.log()[said..].contains("moved").then_some(()));
        move_back(&sandbox, &folder);
        await_ready(&server);
        assert_eq!(upload(&server, 5), 200);
    }
    drop(server);
    let opening = open(&sandbox);
    assert_eq!((opening.requests, opening.marks, opening.said.as_str()), (1010, marks, ""));
}

#[test]
fn what_a_write_leaves_in_its_place_is_not_taken_for_another_ledger() {
    let sandbox = filled();
    let (marks, server) = (open(&sandbox).marks, sandbox.serve());
    server.signal(Signal::SIGSTOP);
    fs::rename(data(&sandbox), sandbox.path("away")).unwrap();
    sandbox.write("tokenledger/data/ledger/clickhouse/store/abc/abcd/tmp_insert_1/data.bin", "1");
    server.signal(Signal::SIGCONT);
    move_back(&sandbox, &data(&sandbox));
    await_ready(&server);
    assert_eq!(upload(&server, 5), 200);
    drop(server);
    let opening = open(&sandbox);
    assert_eq!((opening.requests, opening.marks), (1005, marks));
}

#[test]
fn a_deleted_one_is_begun_again() {
    let sandbox = filled();
    let server = sandbox.serve();
    eventually("it to be deleted", || fs::remove_dir_all(data(&sandbox)).ok());
    assert_refuses(&server);
    await_ready(&server);
    assert_eq!((upload(&server, 5), server.text(REQUESTS).as_str()), (200, "5"));
    server.stop();
    assert_eq!(open(&sandbox).requests, 5);
}

#[test]
fn a_copy_in_its_place_or_laid_over_it_is_opened_and_renews_the_epoch() {
    let sandbox = filled();
    let (marks, backup) = (open(&sandbox).marks, sandbox.path("backup"));
    copy("-RP", &data(&sandbox), &backup);
    let server = sandbox.serve();
    assert_eq!(upload(&server, 20), 200);

    fs::rename(data(&sandbox), sandbox.path("away")).unwrap();
    // A write under way makes folders again. The dot keeps the copy from going inside one, and `cp`
    // fails if one appears just as it is about to make it.
    eventually("the copy", || {
        let mut cp = Command::new("cp");
        cp.arg("-RP").arg(backup.join(".")).arg(data(&sandbox));
        cp.status().unwrap().success().then_some(())
    });
    eventually("an upload to be taken", || (upload(&server, 5) == 200).then_some(()));
    await_ready(&server);
    let opening = open(&sandbox);
    assert_eq!((opening.requests, opening.marks), (1005, marks + 1));

    let manifest = "ledger/manifest.json";
    fs::rename(backup.join(manifest), data(&sandbox).join(manifest)).unwrap();
    await_ready(&server);
    server.stop();
    let opening = open(&sandbox);
    assert_eq!((opening.requests, opening.marks), (1005, marks + 2));
}
