//! Finds a run's programs on macOS and Windows, by the relay's address among their variables.

use std::collections::BTreeSet;
use std::time::Duration;

use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessStatus, RefreshKind, System, UpdateKind};

/// Each look reads the variables of all the user's processes.
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// False where the system cannot say which programs are left.
pub(crate) fn prepare() -> bool {
    System::new().is_ok()
}

pub(super) fn left(relay: &str) -> BTreeSet<u32> {
    let Ok(system) = look() else { return BTreeSet::new() };
    let run = system.process(Pid::from_u32(std::process::id()));
    // macOS hides the variables of its own programs, such as a shell that has yet to start ours.
    let is_our_orphan = |process: &Process| {
        run.is_some_and(|run| {
            process.parent() == Some(Pid::from_u32(1))
                && process.start_time() >= run.start_time()
                && process.session_id() == run.session_id()
        })
    };
    others(&system, |it| is_marked(it, relay) || (cfg!(target_os = "macos") && is_our_orphan(it)))
}

/// Returns when these processes, and all that they started, have ended.
pub(crate) fn wait_for(mut left: BTreeSet<u32>, relay: &str) {
    while !left.is_empty() {
        std::thread::sleep(LOOK_EVERY);
        let Ok(system) = look() else { return };
        left = others(&system, |it| {
            let mut line = it.parent().into_iter().chain([it.pid()]);
            is_marked(it, relay) || line.any(|id| left.contains(&id.as_u32()))
        });
    }
}

fn look() -> Result<System, sysinfo::Error> {
    let variables = ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
    System::new_with_specifics(RefreshKind::nothing().with_processes(variables))
}

fn is_marked(process: &Process, relay: &str) -> bool {
    process.environ().iter().any(|variable| variable.to_string_lossy().contains(relay))
}

fn others(system: &System, is_wanted: impl Fn(&Process) -> bool) -> BTreeSet<u32> {
    let live = system.processes().values().filter(|it| it.status() != ProcessStatus::Zombie);
    let ids = live.filter(|it| is_wanted(it)).map(|it| it.pid().as_u32());
    ids.filter(|id| *id != std::process::id()).collect()
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn programs_are_followed_by_their_variables() {
        assert!(prepare());
        let (relay, dir) = (tokenledger_proto::random_hex(), tempfile::tempdir().unwrap());
        let start = |script: &str, address: &str| {
            let mut shell = Command::new("sh");
            shell.args(["-c", script]).current_dir(&dir).env("ENDPOINT", format!("{address}/v1"));
            shell.stdin(Stdio::piped()).spawn().unwrap()
        };
        let mut ours = start("read _; (sleep 2; : > done) &", &relay);
        let mut other = start("read _", "another");
        // A program's variables show a moment after it has started.
        let found = (0..500).map(|_| left(&relay)).find(|found| !found.is_empty()).unwrap();
        assert_eq!(found, [ours.id()].into());

        ours.wait().unwrap();
        wait_for(found, &relay);
        assert!(dir.path().join("done").exists());
        other.wait().unwrap();
    }
}
