//! Where this program is, for files that will start it later.
//!
//! `npx`, `uvx` and `pipx run` start it from a cache that they clear, and npm's global folder goes
//! with its version of Node. Such files then name a copy in the state folder.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tokenledger_exporter::client::Home;
use tokenledger_files::durable::{self, Draft};

/// The copy's folder, within the state folder.
pub const COPY_FOLDER: &str = "program";
const VERSION_FILE: &str = "version";
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// What such files should name. Call [`keep`] before writing one.
pub fn path() -> Result<String> {
    let running = running()?;
    let path = match is_passing(&running) {
        true => copy_in(&Home::locate()?),
        false => on_path(&running).unwrap_or(running),
    };
    let path = path.into_os_string().into_string().ok();
    let path = path.context("this program's path is not UTF-8; move it")?;
    // Windows takes either separator, and a POSIX shell there only this one.
    Ok(if cfg!(windows) { path.replace('\\', "/") } else { path })
}

/// Makes the copy that [`path`] names, if it names one.
pub fn keep(home: &Home) -> Result<()> {
    let (running, copy) = (running()?, copy_in(home));
    if !is_passing(&running) {
        return Ok(());
    }
    write_copy(&running, &copy)
        .with_context(|| format!("cannot copy this program to {}", copy.display()))
}

/// Replaces a copy of an older version, which would refuse a ledger that this one has migrated.
pub fn upgrade_copy() -> Result<()> {
    let Ok(copy) = Home::locate().map(|home| copy_in(&home)) else { return Ok(()) };
    match fs::read_to_string(copy.with_file_name(VERSION_FILE)) {
        Ok(version) if numbers(&version).lt(numbers(VERSION)) => write_copy(&running()?, &copy)
            .with_context(|| {
                format!("cannot upgrade the copy of this program, {}", copy.display())
            }),
        _ => Ok(()),
    }
}

fn running() -> Result<PathBuf> {
    std::env::current_exe().context("cannot tell where this program is")
}

/// A package manager's link on `PATH` outlives the version behind it.
fn on_path(running: &Path) -> Option<PathBuf> {
    let (real, name) = (running.canonicalize().ok()?, running.file_name()?);
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|dir| dir.join(name))
        .find(|path| path.is_absolute() && path.canonicalize().is_ok_and(|it| it == real))
}

/// In a Node package, or in a Python environment within a cache. An environment's own cache tag
/// does not count, since uv gives one to those that last too.
fn is_passing(program: &Path) -> bool {
    let is_environment = |dir: &&Path| dir.join("pyvenv.cfg").exists();
    let is_in_cache =
        |dir: &Path| dir.ancestors().skip(1).any(|it| it.join("CACHEDIR.TAG").exists());
    program.iter().any(|part| part == "node_modules")
        || program.ancestors().nth(2).filter(is_environment).is_some_and(is_in_cache)
}

fn copy_in(home: &Home) -> PathBuf {
    home.state.join(COPY_FOLDER).join(format!("tokenledger{}", std::env::consts::EXE_SUFFIX))
}

/// A service or a hook may be running the earlier copy, or be about to.
fn write_copy(running: &Path, copy: &Path) -> io::Result<()> {
    durable::create_dir(durable::dir_of(copy))?;
    let (mut source, draft) = (File::open(running)?, Draft::new(copy)?);
    io::copy(&mut source, &mut draft.file())?;
    #[cfg(unix)]
    draft.file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
    // Windows lets a running program be renamed, but not replaced.
    if cfg!(windows) {
        let _ = fs::rename(copy, copy.with_extension("old"));
    }
    draft.commit()?;
    durable::replace(&copy.with_file_name(VERSION_FILE), &[VERSION.as_bytes()])
}

fn numbers(version: &str) -> impl Iterator<Item = u64> {
    version.trim().split(['.', '-', '+']).map_while(|part| part.parse().ok())
}
