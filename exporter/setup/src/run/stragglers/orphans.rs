//! Finds a run's programs on Linux, which hands the run its orphans.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::time::Duration;

const LOOK_EVERY: Duration = Duration::from_millis(250);

/// False where the system cannot say which programs are left.
pub(crate) fn prepare() -> bool {
    Path::new("/proc/thread-self/children").exists()
        && nix::sys::prctl::set_child_subreaper(true).is_ok()
}

pub(super) fn left(_relay: &str) -> BTreeSet<u32> {
    children(std::process::id()).into_iter().filter(|it| is_alive(*it)).collect()
}

/// Returns when these processes, and those that they were seen to start, have ended.
pub(crate) fn wait_for(mut left: BTreeSet<u32>, _relay: &str) {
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
