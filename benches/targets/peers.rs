//! Installs the programs that we are measured against, and makes the histories, into the cache.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::succeed;

pub const FIRST_RELEASE: &str = "9a79b7a";

pub fn cache() -> PathBuf {
    let default = || directories::BaseDirs::new().unwrap().cache_dir().join("tokenledger-ci");
    std::env::var_os("TOKENLEDGER_CI_CACHE").map_or_else(default, PathBuf::from)
}

pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A folder that holds `projects/` and `truth.json`.
pub fn history(megabytes: u32) -> PathBuf {
    generated("history", megabytes)
}

/// A folder that holds `sessions/` and `truth.json`.
pub fn codex_history(megabytes: u32) -> PathBuf {
    generated("codex_history", megabytes)
}

fn generated(kind: &str, megabytes: u32) -> PathBuf {
    let folder = cache().join(format!("{kind}-{megabytes}"));
    if !folder.join("truth.json").exists() {
        let _ = std::fs::remove_dir_all(&folder);
        let mut generate = Command::new("python3");
        succeed(
            generate
                .arg("-B")
                .arg(project(&format!("benches/make_{kind}.py")))
                .args(["--mb", &megabytes.to_string(), "--out"])
                .arg(&folder),
        );
    }
    folder
}

/// Its native program, so that Node's start is not counted against it.
pub fn ccusage() -> PathBuf {
    let prefix = cache().join("ccusage-20.0.24");
    let platform = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };
    let program =
        prefix.join(format!("node_modules/@ccusage/ccusage-linux-{platform}/bin/ccusage"));
    if !program.exists() {
        succeed(Command::new("npm").args(["install", "ccusage@20.0.24", "--prefix"]).arg(&prefix));
    }
    succeed(Command::new("chmod").arg("+x").arg(&program));
    program
}

pub fn rotel() -> PathBuf {
    let folder = cache().join("rotel-0.0.1a15");
    let program = folder.join("rotel/rotel-agent");
    if !program.exists() {
        let install = ["-m", "pip", "install", "--no-deps", "rotel==0.0.1a15", "--target"];
        succeed(Command::new("python3").args(install).arg(&folder));
    }
    succeed(Command::new("chmod").arg("+x").arg(&program));
    program
}

pub fn collector() -> PathBuf {
    let mut build = Command::new(project("tests/interop/collector/build"));
    succeed(build.env("TOKENLEDGER_CI_CACHE", cache())).trim().into()
}

pub fn first_release() -> PathBuf {
    let program = installed(FIRST_RELEASE).join("bin/tokenledger");
    if !program.exists() {
        succeed(&mut installation(FIRST_RELEASE));
    }
    program
}

/// What compiles that commit of this project from nothing, and installs it.
pub fn installation(commit: &str) -> Command {
    let hash = succeed(Command::new("git").arg("-C").arg(project("")).args(["rev-parse", commit]));
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["install", "--locked", "--force", "--rev", hash.trim(), "--git"]);
    cargo.arg(format!("file://{}", project("").display())).arg("--root").arg(installed(commit));
    cargo.envs(std::env::vars_os()).env_remove("CARGO_TARGET_DIR");
    cargo
}

fn installed(commit: &str) -> PathBuf {
    cache().join(format!("tokenledger-{commit}"))
}
