//! A wrong clock for one command, by a preloaded library.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::succeed;

pub const TWO_YEARS: i64 = 730;

static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/e2e/support/clock.c");
    let built = tempfile::NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    succeed(
        Command::new("cc")
            .args(["-shared", "-fPIC", "-Wall", "-Werror", "-o"])
            .arg(built.path())
            .arg(source)
            .arg("-ldl"),
    );
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("clock.so");
    built.into_temp_path().persist(&path).unwrap();
    path
});

/// Whether clocks can be shifted here. If not, it says so past the test harness's capture.
pub fn can_shift() -> bool {
    if !cfg!(target_os = "linux") {
        super::say_skipped("shifting a clock needs Linux");
    }
    cfg!(target_os = "linux")
}

pub fn shifted(mut command: Command, days: i64) -> Command {
    if days != 0 {
        command
            .env("LD_PRELOAD", &*LIBRARY)
            .env("CLOCK_SHIFT_SECONDS", (days * 86_400).to_string());
    }
    command
}
