//! Keeps a run's relay open for the programs that outlive the run, as one started with `&` does.
//!
//! If any are left at its end, a second `tokenledger` takes over the relay until they are gone.

#[cfg(any(test, not(target_os = "linux")))]
mod marked;
#[cfg(target_os = "linux")]
mod orphans;

use std::io;
use std::net::TcpListener;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use tokenledger_exporter::env_var;

#[cfg(not(target_os = "linux"))]
use self::marked as search;
#[cfg(target_os = "linux")]
use self::orphans as search;
pub(super) use self::search::{prepare, wait_for};
use super::RELAY_FLAG;
use super::relay::Door;

/// Not an argument, which other users could read.
const URL_VARIABLE: &str = "TOKENLEDGER_RELAY_TAKEN_OVER";

pub(super) fn hand_over(door: &Door) -> Result<()> {
    let left = search::left(&door.url);
    if !left.is_empty() {
        let mut relay = Command::new(std::env::current_exe()?);
        relay.args(["run", &format!("--{RELAY_FLAG}"), "--"]).args(left.iter().map(u32::to_string));
        relay.env(URL_VARIABLE, &door.url).stdout(Stdio::null()).stderr(Stdio::null());
        detached(&mut relay, door)?.spawn()?;
    }
    Ok(())
}

pub(super) fn take_over() -> Result<Door> {
    let url = env_var(URL_VARIABLE).context("only a run starts this")?;
    Ok(Door { listener: listener_for(&url)?, url })
}

#[cfg(unix)]
fn detached<'a>(relay: &'a mut Command, door: &Door) -> io::Result<&'a mut Command> {
    use std::os::unix::process::CommandExt;
    Ok(relay.stdin(std::os::fd::OwnedFd::from(door.listener.try_clone()?)).process_group(0))
}

#[cfg(unix)]
fn listener_for(_: &str) -> Result<TcpListener> {
    use std::os::fd::AsFd;
    nix::sys::signal::SigSet::all().thread_unblock()?;
    Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
}

#[cfg(windows)]
fn detached<'a>(relay: &'a mut Command, _: &Door) -> io::Result<&'a mut Command> {
    use std::os::windows::process::CommandExt;
    const DETACHED_PROCESS: u32 = 8;
    Ok(relay.stdin(Stdio::null()).creation_flags(DETACHED_PROCESS))
}

/// A socket cannot be a program's input here, so the port is taken as soon as the run has ended.
#[cfg(windows)]
fn listener_for(url: &str) -> Result<TcpListener> {
    use std::time::{Duration, Instant};
    let (address, started) = (url.split('/').nth(2).context("no address")?, Instant::now());
    loop {
        match TcpListener::bind(address) {
            Err(_) if started.elapsed() < Duration::from_secs(30) => {
                std::thread::sleep(Duration::from_millis(2));
            }
            bound => return Ok(bound?),
        }
    }
}
