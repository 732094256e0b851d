//! Gives each home's service a name of its own. The first to be installed has the plain one.

use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64;

use super::{Manager, launchd, systemd, windows};

const PLAIN: &str = "tokenledger";

pub(super) fn choose(manager: Manager, state_dir: &Path) -> String {
    let state_dir = real(state_dir);
    let own = format!("{PLAIN}-{:08x}", xxh3_64(state_dir.as_os_str().as_encoded_bytes()) as u32);
    let state_dir_of = |name: &str| match manager {
        Manager::Systemd => systemd::state_dir_of(name),
        Manager::Launchd => launchd::state_dir_of(name),
        Manager::TaskScheduler => windows::state_dir_of(name),
    };
    match state_dir_of(PLAIN) {
        _ if state_dir_of(&own).is_some() => own,
        Some(other) if real(&other) != state_dir => own,
        _ => PLAIN.into(),
    }
}

/// One spelling for a folder, whether or not it is there yet.
fn real(dir: &Path) -> PathBuf {
    let resolve = |part: &Path| Some(part.canonicalize().ok()?.join(dir.strip_prefix(part).ok()?));
    dir.ancestors().find_map(resolve).unwrap_or_else(|| dir.into()).components().collect()
}
