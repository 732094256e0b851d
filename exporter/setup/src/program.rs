//! Where this program is, for files that will start it later.

use std::path::PathBuf;

use anyhow::{Context, Result};

/// Its place on `PATH` if it has one: a package manager's link outlives the version behind it.
pub fn path() -> Result<String> {
    let running = std::env::current_exe().context("cannot tell where this program is")?;
    let real = running.canonicalize().ok();
    let is_this =
        |path: &PathBuf| path.is_absolute() && real.is_some() && path.canonicalize().ok() == real;
    let (search, name) = (std::env::var_os("PATH"), running.file_name().unwrap_or_default());
    let on_path =
        search.iter().flat_map(std::env::split_paths).map(|dir| dir.join(name)).find(is_this);
    let path = on_path.unwrap_or(running).into_os_string().into_string().ok();
    let path = path.context("this program's path is not UTF-8; move it")?;
    // Windows takes either separator, and a POSIX shell there only this one.
    Ok(if cfg!(windows) { path.replace('\\', "/") } else { path })
}
