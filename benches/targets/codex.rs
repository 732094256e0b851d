//! Reading a history of Codex, beside ccusage.

use std::path::Path;
use std::process::Command;

use crate::history::assert_holds;
use crate::measure::{Cost, Host, Process, print_header};
use crate::peers;
use crate::support::Sandbox;

const ROUNDS: usize = 3;
const WORK: [&str; 4] = [
    "`ccusage codex daily --json --offline`",
    "`export`, first",
    "The first `query` after it, which waits for the resolve step",
    "`export`, nothing new",
];

#[test]
fn codex_2_gb() {
    let (history, host) = (peers::codex_history(2000), Host::now());
    // The first round warms the cache.
    let rounds = Vec::from_iter((0..=ROUNDS).map(|_| round(&history)).skip(1));
    let costs: [Cost; 4] =
        std::array::from_fn(|at| Cost::median(&Vec::from_iter(rounds.iter().map(|it| it[at]))));
    print_header(&["2000 MB of Codex", "Wall s", "CPU s", "Peak MiB"]);
    for (work, Cost { wall, cpu, peak_mib }) in WORK.iter().zip(costs) {
        println!("| {work} | {wall:.3} | {cpu:.3} | {peak_mib:.0} |");
    }
    println!("\nFirst export's CPU over ccusage's: {:.3}", costs[1].cpu / costs[0].cpu);
    host.print_stolen();
}

fn round(history: &Path) -> [Cost; 4] {
    let sandbox = Sandbox::new();
    let mut ccusage = Command::new(peers::ccusage());
    ccusage.args(["codex", "daily", "--json", "--offline"]).env("HOME", sandbox.path("home"));
    let ccusage = Cost::of(ccusage.env("CODEX_HOME", history));

    let server = sandbox.serve();
    let mut export = sandbox.command(&["export"]);
    let first = Cost::of(export.env("CODEX_HOME", history));
    let query = Cost::of(&sandbox.command(&["query", "SELECT sum(requests) FROM models"]));
    assert_holds(&server, history);
    Process::receiver_of(&sandbox).settled_cpu();
    let again = Cost::of(&export);
    server.stop();
    [ccusage, first, query, again]
}
