//! What stands in for tests/e2e on Windows, which has no engine.

#![cfg(windows)]

use std::io::Write;
use std::process::Command;

#[test]
fn the_end_to_end_tests_are_skipped_for_want_of_an_engine() {
    let home = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_tokenledger"));
    let output = command.arg("engine").env("TOKENLEDGER_HOME", home.path()).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("WSL"), "{output:?}");
    // The harness would hide what `eprintln!` prints.
    let notice = b"SKIPPED: all of tests/e2e, since the engine does not run on Windows\n";
    std::io::stderr().write_all(notice).unwrap();
}
