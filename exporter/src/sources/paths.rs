//! What sources ask alike of a path.

use std::path::{Path, PathBuf};

/// `dir`, with `home` in the place of a leading `~`.
pub(super) fn expand(dir: PathBuf, home: &Path) -> PathBuf {
    dir.strip_prefix("~").map(|rest| home.join(rest)).unwrap_or(dir)
}

/// Whether a file of this name is hidden, a lock, or on its way to replacing another.
pub(super) fn is_scratch(name: &str) -> bool {
    name.starts_with('.') || name.contains(".tmp") || name.ends_with(".lock")
}
