//! Several machines write while everything that can fail does, and while the ledger is deleted,
//! restored, damaged and switched. It must end exact, with nobody asking for a resync.
//!
//! `TOKENLEDGER_SOAK_ROUNDS` makes it longer, and `TOKENLEDGER_SOAK_SEED` different. Exporters
//! meet a limit on file size. To fill a real disk too, under the receiver as well, name a folder
//! on a file system of at most 1 GiB in `TOKENLEDGER_SOAK_DISK`.

mod history;
mod ledgers;
mod network;

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use fastrand::Rng;

use self::history::History;
use self::ledgers::{Ledgers, Mishap};
use self::network::Network;
use crate::support::clock::{self, TWO_YEARS};
use crate::support::watcher::Watcher;
use crate::support::{Sandbox, Server, eventually, variables};

const MACHINES: usize = 3;
/// Each round kills one exporter.
const ROUNDS: u64 = 60;
/// The receiver and the disk each fail once in this many rounds.
const CYCLE: u64 = 20;
/// For this many rounds.
const OUTAGE: u64 = 8;
/// Something happens to the ledger after this many rounds in which it could.
const CALM: u64 = 4;
const LEDGER: &str = "SELECT machine, request_id, input_tokens, output_tokens FROM usage";

struct Machine {
    name: String,
    sandbox: Sandbox,
    history: History,
    exporter: Option<Watcher>,
}

impl Machine {
    /// Kills the exporter, and starts one that cannot write a file of over `blocks`.
    fn restart(
        &mut self,
        network: &Network,
        blocks: Option<u32>,
        timeout_ms: u32,
        days_ahead: i64,
    ) {
        self.check();
        self.exporter = None;
        let flags = ["export", "--watch", "--machine", &self.name, "--endpoint", &network.url];
        let mut export = clock::shifted(self.sandbox.command(&flags), days_ahead);
        export.env("OTEL_EXPORTER_OTLP_TIMEOUT", timeout_ms.to_string());
        if let Some(blocks) = blocks {
            export = with_file_limit(&export, blocks);
        }
        self.exporter = Some(self.sandbox.spawn(&mut export));
    }

    fn wait_for_start(&mut self) {
        let exporter = self.exporter.as_mut().unwrap();
        eventually("the exporter to start", || {
            (exporter.ended().is_some() || exporter.log().contains("watching")).then_some(())
        });
    }

    /// Only a disk too full to start on may end an exporter, and nothing may damage its state.
    fn check(&mut self) {
        let Some(exporter) = &mut self.exporter else { return };
        let (has_ended, log) = (exporter.ended().is_some(), exporter.log());
        assert!(!has_ended || log.contains("No space left"), "{log}");
        assert!(!["panicked", "damaged", "set aside"].iter().any(|bad| log.contains(bad)), "{log}");
    }
}

fn with_file_limit(command: &Command, blocks: u32) -> Command {
    let mut shell = Command::new("/bin/sh");
    shell.arg("-c").arg(format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$0\" \"$@\""));
    shell.arg(command.get_program()).args(command.get_args()).env_clear();
    shell.envs(variables(command));
    shell
}

/// A small file system that holds every home.
struct Disk(tempfile::TempDir);

impl Disk {
    fn at(folder: PathBuf) -> Self {
        let size = nix::sys::statvfs::statvfs(&folder).unwrap();
        let is_small = u128::from(size.blocks()) * u128::from(size.fragment_size()) <= 1 << 30;
        assert!(is_small, "{} is on a file system too large to fill", folder.display());
        Self(tempfile::tempdir_in(folder).unwrap())
    }

    fn hold(&self, sandbox: &Sandbox) {
        let home = sandbox.path("tokenledger");
        fs::remove_dir(&home).unwrap();
        std::os::unix::fs::symlink(tempfile::tempdir_in(&self.0).unwrap().keep(), home).unwrap();
    }

    /// Full but for `spare` bytes, until the returned file is dropped.
    fn fill(&self, spare: u64) -> fs::File {
        let mut file = tempfile::tempfile_in(&self.0).unwrap();
        std::io::copy(&mut std::io::repeat(1), &mut file).unwrap_err();
        file.set_len(file.metadata().unwrap().len().saturating_sub(spare)).unwrap();
        file
    }
}

fn variable(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

#[test]
fn the_ledger_ends_exact_whatever_fails() {
    let (seed, rounds) =
        (variable("TOKENLEDGER_SOAK_SEED", 1), variable("TOKENLEDGER_SOAK_ROUNDS", ROUNDS));
    let mut random = Rng::with_seed(seed);
    let disk = std::env::var_os("TOKENLEDGER_SOAK_DISK").map(|folder| Disk::at(folder.into()));
    let sandbox = || {
        let sandbox = Sandbox::new();
        disk.iter().for_each(|disk| disk.hold(&sandbox));
        sandbox
    };
    let (mut ledgers, network) =
        (Ledgers::new([sandbox(), sandbox()]), Network::start(random.fork()));
    let serve = |ledgers: &mut Ledgers| {
        let server = ledgers.serve();
        network.lead_to(Some(&server));
        server
    };
    let mut machines = [(); MACHINES].map(|()| {
        let (name, sandbox) = (format!("m{}", random.u32(..)), sandbox());
        let history = History::new(&name, sandbox.path("claude/projects"));
        Machine { name, sandbox, history, exporter: None }
    });

    let (mut server, mut filler, started) = (Some(serve(&mut ledgers)), None, Instant::now());
    let (mut round, mut fill_at, mut kill_at) = (0, 0, 0);
    let (mut calm, mut mishaps, mut suffered) = (0, Vec::new(), 0);
    let shifts = if clock::can_shift() { &[0, 0, 0, TWO_YEARS, -TWO_YEARS][..] } else { &[0] };
    while round < rounds || !network.has_tried_everything() || suffered < Mishap::ALL.len() {
        assert!(round < rounds + 5000, "too little was sent in {:?}", started.elapsed());
        let blocks = (random.u8(..4) == 0).then(|| random.u32(4..40));
        let machine = &mut machines[random.usize(..MACHINES)];
        machine.restart(&network, blocks, 400, shifts[random.usize(..shifts.len())]);
        // Else on a slow computer most would be killed before they had done anything.
        if random.u8(..4) > 0 {
            machine.wait_for_start();
        }
        for _ in 0..random.u8(1..6) {
            machines[random.usize(..MACHINES)].history.change(&mut random);
            std::thread::sleep(Duration::from_millis(random.u64(..100)));
        }
        // Each cycle has the same faults, at other moments.
        if round % CYCLE == 0 {
            (fill_at, kill_at) = (random.u64(..CYCLE - OUTAGE), random.u64(..CYCLE - OUTAGE));
        }
        let moment = round % CYCLE;
        if moment == fill_at {
            filler = disk.as_ref().map(|disk| disk.fill(random.u64(..200_000)));
        } else if moment == fill_at + OUTAGE {
            filler = None;
        }
        if moment == kill_at {
            server = None;
            network.lead_to(None);
        } else if moment == kill_at + OUTAGE {
            // A receiver cannot start on a full disk.
            filler = None;
            server = Some(serve(&mut ledgers));
        }
        calm += u64::from(server.is_some() && filler.is_none());
        if calm == CALM {
            if mishaps.is_empty() {
                mishaps = Mishap::ALL.to_vec();
                random.shuffle(&mut mishaps);
            }
            drop(server);
            network.lead_to(None);
            ledgers.suffer(mishaps.pop().unwrap(), &mut random);
            (server, calm, suffered) = (Some(serve(&mut ledgers)), 0, suffered + 1);
        }
        round += 1;
    }

    // Its clock may be wrong.
    drop((filler, server));
    let server = serve(&mut ledgers);
    network.mend();
    let mut expected = Vec::new();
    for machine in &mut machines {
        expected.extend(machine.history.finish(&mut random));
        machine.restart(&network, None, 60_000, 0);
    }
    expected.sort();
    for machine in &mut machines {
        let last = format!("SELECT count() FROM uploads WHERE machine = '{}'", machine.name);
        machine.wait_for_start();
        server.wait_for(&last, "1");
        let is_done = || machine.sandbox.run(&["status", "--offline"]).contains("all read");
        eventually("the queue to empty", || {
            (is_done() && machine.sandbox.queued() == 0).then_some(())
        });
        machine.check();
        // Its last batch may be between the journal and the queue.
        machine.exporter.take().unwrap().stop();
        machine.sandbox.run(&["export", "--machine", &machine.name, "--endpoint", &network.url]);
    }
    let requests = network.deliver_the_rest();
    assert_exact(&server, &expected, seed);
    drop(server);
    assert_exact(&serve(&mut ledgers), &expected, seed);
    println!(
        "{round} kills, {suffered} mishaps, {requests} uploads, {} requests: exact",
        expected.len()
    );
}

fn assert_exact(server: &Server, expected: &[String], seed: u64) {
    let mut found: Vec<_> = server.text(LEDGER).lines().map(str::to_owned).collect();
    found.sort();
    let absent = |from: &[String], rows: &[String]| -> Vec<String> {
        rows.iter().filter(|row| from.binary_search(row).is_err()).take(10).cloned().collect()
    };
    let (missing, surplus) = (absent(&found, expected), absent(expected, &found));
    assert!(found == expected, "seed {seed}: missing {missing:?}, surplus {surplus:?}");
}
