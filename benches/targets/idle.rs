//! The memory of an `up` that has nothing to do, beside the first release's.

use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use crate::measure::{Process, print_header, quantile, seconds};
use crate::peers::{self, FIRST_RELEASE};
use crate::support::{Sandbox, Server, succeed, variables};

const SETTLING: Duration = Duration::from_secs(120);
/// Together they span a heartbeat, and the work that follows it.
const SAMPLES: usize = 60;
const SPACING: Duration = Duration::from_secs(5);

#[test]
fn idle_memory() {
    let ours = Path::new(env!("CARGO_BIN_EXE_tokenledger"));
    let ups = [&peers::first_release(), ours].map(start);
    let processes = ups.each_ref().map(|(_, sandbox)| Process::receiver_of(sandbox));
    sleep(SETTLING);
    let samples = [(); SAMPLES].map(|()| {
        sleep(SPACING);
        processes.each_ref().map(|up| ["VmRSS", "RssAnon"].map(|field| up.memory_mib(field)))
    });
    let of = |up: usize, field: usize, share| quantile(samples.map(|it| it[up][field]), share);

    print_header(&["Idle `up`, MiB", "Resident: median", "Most", "Not mapped from files: median"]);
    for (up, name) in [FIRST_RELEASE, "Now"].into_iter().enumerate() {
        println!(
            "| {name} | {:.0} | {:.0} | {:.0} |",
            of(up, 0, 0.5),
            of(up, 0, 1.0),
            of(up, 1, 0.5)
        );
    }
    println!("\nThe median over the first release's: {:.2}", of(1, 0, 0.5) / of(0, 0, 0.5));
    let query = || 1000.0 * seconds(|| drop(ups[1].0.text("SELECT sum(requests) FROM models")));
    println!("The first query then takes {:.0} ms, and the next {:.0}.", query(), query());
}

/// On a history that it has already imported.
fn start(program: &Path) -> (Server, Sandbox) {
    let sandbox = Sandbox::new();
    let up = || {
        let (usual, mut up) = (sandbox.command(&[]), Command::new(program));
        up.arg("up").env_clear();
        up.envs(variables(&usual));
        up.env("CLAUDE_CONFIG_DIR", peers::history(200));
        up
    };
    succeed(up().arg("--once"));
    (sandbox.start(&mut up()), sandbox)
}
