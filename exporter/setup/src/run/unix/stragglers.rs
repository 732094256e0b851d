//! Keeps a run's relay open for the programs that outlive the run, as one started with `&` does.
//!
//! Linux hands a run its orphans. If any are left at its end, a second `tokenledger` takes over the
//! relay's socket until they are gone.

use std::collections::BTreeSet;
use std::fs;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use tokenledger_exporter::env_var;

use crate::run::RELAY_FLAG;
use crate::run::relay::Door;

/// Not an argument, which other users could read.
const URL_VARIABLE: &str = "TOKENLEDGER_RELAY_TAKEN_OVER";
const LOOK_EVERY: Duration = Duration::from_millis(250);

/// False where the system cannot say which programs are left.
pub(crate) fn adopt_orphans() -> bool {
    #[cfg(target_os = "linux")]
    return std::path::Path::new("/proc/thread-self/children").exists()
        && nix::sys::prctl::set_child_subreaper(true).is_ok();
    #[cfg(not(target_os = "linux"))]
    false
}

pub(crate) fn hand_over(door: &Door) -> Result<()> {
    let left = Vec::from_iter(children(std::process::id()).into_iter().filter(|it| is_alive(*it)));
    if !left.is_empty() {
        Command::new(std::env::current_exe()?)
            .args(["run", &format!("--{RELAY_FLAG}"), "--"])
            .args(left.iter().map(u32::to_string))
            .env(URL_VARIABLE, &door.url)
            .stdin(OwnedFd::from(door.listener.try_clone()?))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
    }
    Ok(())
}

pub(crate) fn take_over() -> Result<Door> {
    nix::sys::signal::SigSet::all().thread_unblock()?;
    let url = env_var(URL_VARIABLE).context("only a run starts this")?;
    Ok(Door { listener: std::io::stdin().as_fd().try_clone_to_owned()?.into(), url })
}

/// Returns when these processes, and those that they were seen to start, have ended.
pub(crate) fn wait_for(mut left: BTreeSet<u32>) {
    while !left.is_empty() {
        left.extend(Vec::from_iter(left.iter().flat_map(|process| children(*process))));
        std::thread::sleep(LOOK_EVERY);
        left.retain(|process| is_alive(*process));
    }
}

fn children(process: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let lists =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    lists.collect::<String>().split_whitespace().filter_map(|id| id.parse().ok()).collect()
}

/// One that has ended stays listed until its parent asks after it.
fn is_alive(process: u32) -> bool {
    let status = fs::read(format!("/proc/{process}/stat")).unwrap_or_default();
    String::from_utf8_lossy(&status).rsplit_once(") ").is_some_and(|(_, it)| !it.starts_with('Z'))
}
