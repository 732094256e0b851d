//! A first release build, beside that of the first release.

use std::process::Command;

use crate::measure::{Cost, print_header};
use crate::peers::project;
use crate::support::succeed;

const FIRST_RELEASE: &str = "9a79b7a";

#[test]
fn first_build() {
    let [before, now] = [FIRST_RELEASE, "HEAD"].map(build);
    print_header(&["`cargo build --release`", "Wall s", "CPU s"]);
    for (commit, Cost { wall, cpu, .. }) in [(FIRST_RELEASE, before), ("HEAD", now)] {
        println!("| {commit} | {wall:.0} | {cpu:.0} |");
    }
    println!("\nCPU over the first release's: {:.2}", now.cpu / before.cpu);
}

fn build(commit: &str) -> Cost {
    let clone = tempfile::tempdir().unwrap();
    succeed(Command::new("git").args(["clone", "-q", "-n"]).arg(project("")).arg(clone.path()));
    succeed(Command::new("git").arg("-C").arg(clone.path()).args(["checkout", "-q", commit]));
    let cargo = |arguments: &[&str]| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(arguments).arg("--locked").arg("--manifest-path");
        cargo.arg(clone.path().join("Cargo.toml")).envs(std::env::vars_os());
        cargo.env("CARGO_TARGET_DIR", clone.path().join("target"));
        cargo
    };
    succeed(&mut cargo(&["fetch"]));
    Cost::of(&cargo(&["build", "--release", "--bin", "tokenledger"]))
}
