//! Takes measurements, and prints them.

use std::fs;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use crate::support::{Sandbox, read_json, variables};

#[derive(Clone, Copy)]
pub struct Cost {
    pub wall: f64,
    pub cpu: f64,
    pub peak_mib: f64,
}

impl Cost {
    /// Runs `command`, which must succeed, under GNU time for its peak memory.
    pub fn of(command: &Command) -> Self {
        let peak = tempfile::NamedTempFile::new().unwrap();
        let mut timed = Command::new("/usr/bin/time");
        timed
            .args(["-f", "%M", "-o"])
            .arg(peak.path())
            .arg(command.get_program())
            .args(command.get_args());
        timed.env_clear().envs(variables(command));
        // grep stops at the first match when its output is /dev/null.
        timed.stdin(Stdio::null()).stdout(tempfile::tempfile().unwrap()).stderr(Stdio::piped());

        let (cpu_before, started) = (children_cpu(), Instant::now());
        let output = timed.output().expect("GNU time is needed");
        let (wall, cpu) = (started.elapsed().as_secs_f64(), children_cpu() - cpu_before);
        assert!(
            output.status.success(),
            "{command:?}\n{}",
            String::from_utf8_lossy(&output.stderr)
        );
        let kib: f64 = fs::read_to_string(peak.path()).unwrap().trim().parse().unwrap();
        Self { wall, cpu, peak_mib: kib / 1024.0 }
    }

    pub fn median(runs: &[Self]) -> Self {
        let of = |part: fn(&Self) -> f64| quantile(runs.iter().map(part), 0.5);
        Self { wall: of(|run| run.wall), cpu: of(|run| run.cpu), peak_mib: of(|run| run.peak_mib) }
    }
}

fn children_cpu() -> f64 {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap();
    (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6
}

/// A process that is still running.
#[derive(Clone, Copy)]
pub struct Process(pub u32);

impl Process {
    pub fn receiver_of(sandbox: &Sandbox) -> Self {
        Self(read_json(sandbox.path("tokenledger/state/receiver.json"))["pid"].as_u64().unwrap()
            as u32)
    }

    /// Seconds, to the kernel's hundredth.
    pub fn cpu(self) -> f64 {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.0)).unwrap();
        let fields = stat.rsplit_once(')').unwrap().1.split_whitespace();
        fields.skip(11).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / 100.0
    }

    /// Its CPU time once it has finished what it does in the background.
    pub fn settled_cpu(self) -> f64 {
        loop {
            let before = self.cpu();
            std::thread::sleep(Duration::from_secs(1));
            if self.cpu() - before < 0.035 {
                return self.cpu();
            }
        }
    }

    /// `VmRSS` or `VmHWM`.
    pub fn memory_mib(self, field: &str) -> f64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0)).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
    }
}

/// The machine's CPU time so far, in ticks: busy, and wanted but given to another guest.
pub struct Host(f64, f64);

impl Host {
    pub fn now() -> Self {
        let stat = fs::read_to_string("/proc/stat").unwrap();
        let ticks = |index| stat.split_whitespace().nth(index).unwrap().parse::<f64>().unwrap();
        Self(ticks(1) + ticks(2) + ticks(3), ticks(8))
    }

    /// A virtual machine with busy neighbours is slower by far more than this share.
    pub fn print_stolen(&self) {
        let Self(busy, stolen) = Self::now();
        let share = (stolen - self.1) / (busy - self.0);
        println!("The host withheld {:.1}% as much CPU time as was used.", 100.0 * share);
    }
}

pub fn seconds(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

pub fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * share).round() as usize]
}

pub fn print_header(columns: &[&str]) {
    println!("\n\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}
