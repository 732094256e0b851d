//! Reading a history, beside ccusage and grep.

use std::path::Path;
use std::process::Command;

use jiff::Timestamp;
use serde_json::Value;

use crate::measure::{Cost, Host, Process, print_header};
use crate::peers;
use crate::support::{Sandbox, Server, read_json, succeed};

const ROUNDS: usize = 3;
const WORK: [&str; 10] = [
    "`grep -rcF`",
    "`ccusage claude daily --json --offline`",
    "`export`, first",
    "The first `query` after it, which waits for the resolve step",
    "`export`, nothing new",
    "`report daily`, receiver running",
    "`report daily`, from an empty home",
    "The same again, with nothing running and nothing new",
    "Another report, so that the engine starts",
    "`report daily` after one more request",
];

#[test]
fn history_200_mb() {
    compare(200);
}

#[test]
fn history_2_gb() {
    compare(2000);
}

fn compare(megabytes: u32) {
    let (history, host) = (peers::history(megabytes), Host::now());
    // Each round runs every side, so that they share the machine's moods. The first warms the cache.
    let rounds: Vec<_> = (0..=ROUNDS).map(|_| round(&history)).skip(1).collect();
    let costs: [Cost; 10] = std::array::from_fn(|index| {
        Cost::median(&rounds.iter().map(|round| round[index]).collect::<Vec<_>>())
    });

    print_header(&[&format!("{megabytes} MB"), "Wall s", "CPU s", "Peak MiB"]);
    for (work, Cost { wall, cpu, peak_mib }) in WORK.iter().zip(costs) {
        println!("| {work} | {wall:.3} | {cpu:.3} | {peak_mib:.0} |");
    }
    let [_, ccusage, first, query, again, report, import, repeat, other, newer] = costs;
    println!("\nFirst export's CPU over ccusage's: {:.3}", first.cpu / ccusage.cpu);
    println!(
        "Nothing new over the first export: {:.3} CPU, {:.3} wall",
        again.cpu / first.cpu,
        again.wall / first.wall
    );
    println!(
        "Until queryable, over ccusage's wall: {:.2} with the receiver running, {:.2} from nothing",
        (first.wall + query.wall) / ccusage.wall,
        import.wall / ccusage.wall
    );
    let [report, repeat, other, newer] =
        [report, repeat, other, newer].map(|it| it.wall / ccusage.wall);
    println!(
        "`report daily` over ccusage's wall: {report:.3} with the receiver running; with nothing running, \
         {repeat:.3} repeated, {other:.3} for another report, {newer:.3} after a request"
    );
    host.print_stolen();
}

fn round(history: &Path) -> [Cost; 10] {
    let (sandbox, fresh) = (Sandbox::new(), Sandbox::new());
    let grep = Cost::of(
        Command::new("/usr/bin/grep").args(["-rcF", "\"usage\":{"]).arg(history.join("projects")),
    );
    let mut ccusage = Command::new(peers::ccusage());
    ccusage.args(["claude", "daily", "--json", "--offline"]).env("HOME", sandbox.path("home"));
    let ccusage = Cost::of(ccusage.env("CLAUDE_CONFIG_DIR", history));

    let server = sandbox.serve();
    let mut export = sandbox.command(&["export", "--endpoint", &server.url("http")]);
    let first = Cost::of(export.env("CLAUDE_CONFIG_DIR", history));
    let query = Cost::of(&sandbox.command(&["query", "SELECT sum(requests) FROM models"]));
    assert_holds(&server, history);
    Process::receiver_of(&sandbox).settled_cpu();
    let again = Cost::of(&export);
    let report =
        Cost::of(&sandbox.command(&["report", "daily", "--json", "--since", "2026-01-01"]));
    server.stop();

    let daily = |flags: &[&str]| {
        let mut report = fresh.command(&[&["report", "daily", "--json"], flags].concat());
        let dirs = format!("{},{}", history.display(), fresh.path("claude").display());
        report.env("CLAUDE_CONFIG_DIR", dirs);
        report
    };
    let [import, repeat] = [(); 2].map(|()| Cost::of(&daily(&[])));
    let requests = || {
        let report: Value = serde_json::from_str(&succeed(&mut daily(&[]))).unwrap();
        report["totals"]["requests"].as_u64().unwrap()
    };
    let imported = requests();
    assert_eq!(read_json(history.join("truth.json"))["requests"], imported);
    let other = Cost::of(&daily(&["--breakdown"]));
    fresh.begin("claude", "live", "/work/live").request("live", Timestamp::now(), 1);
    let newer = Cost::of(&daily(&[]));
    assert_eq!(requests(), imported + 1);
    [grep, ccusage, first, query, again, report, import, repeat, other, newer]
}

pub fn assert_holds(server: &Server, history: &Path) {
    let truth = read_json(history.join("truth.json"));
    let totals = ["requests", "input", "output", "cache_read"]
        .map(|total| truth[total].to_string())
        .join(" ");
    assert_eq!(server.text("SELECT sum(requests), sum(input_tokens), sum(output_tokens), sum(cache_read_tokens) FROM usage"), totals);
}
