//! This test's own file stands in for the program, in the folders that package managers use.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tokenledger_exporter::client::Home;
use tokenledger_setup::program;

const TASK: &str = "PROGRAM_TASK";

struct Machine(tempfile::TempDir);

impl Machine {
    fn path(&self, path: &str) -> PathBuf {
        let root = self.0.path();
        // The temporary folder of macOS is behind a link.
        if cfg!(unix) { root.canonicalize().unwrap().join(path) } else { root.join(path) }
    }

    fn install(&self, folder: &str, beside: &[&str]) -> PathBuf {
        let program = self.path(folder).join(name());
        fs::create_dir_all(self.path(folder)).unwrap();
        fs::copy(std::env::current_exe().unwrap(), &program).unwrap();
        beside.iter().for_each(|file| fs::write(self.path(file), "").unwrap());
        program
    }

    /// Gives the path that it would write into a hook. As under `uvx`, its folder is on `PATH`.
    fn run(&self, program: &Path, task: &str) -> PathBuf {
        let mut command = Command::new(program);
        command.env(TASK, task).env("TOKENLEDGER_HOME", self.path("home"));
        let output = command.env("PATH", program.parent().unwrap()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        let named = fs::read_to_string(self.path("named")).unwrap();
        fs::remove_file(self.path("named")).unwrap();
        named.into()
    }
}

fn name() -> String {
    format!("tokenledger{}", std::env::consts::EXE_SUFFIX)
}

fn act(task: &str) {
    let home = Home::locate().unwrap();
    program::upgrade_copy().unwrap();
    if task == "setup" {
        program::keep(&home).unwrap();
    }
    fs::write(home.config.with_file_name("named"), program::path().unwrap()).unwrap();
}

// One test, since a file cannot be run while another thread's fork has it open for writing.
#[test]
fn hooks_name_a_program_that_lasts() {
    if let Ok(task) = std::env::var(TASK) {
        return act(&task);
    }
    // Not in the target folder, which is tagged as a cache.
    let machine = Machine(tempfile::tempdir().unwrap());
    let copy = machine.path("home/state/program").join(name());

    for (folder, beside) in [
        ("target/release", &["target/CACHEDIR.TAG"][..]),
        ("uv/tools/it/bin", &["uv/tools/it/pyvenv.cfg", "uv/tools/it/CACHEDIR.TAG"]),
    ] {
        let program = machine.install(folder, beside);
        assert_eq!(machine.run(&program, "setup"), program);
        assert!(!copy.exists());
    }

    for (folder, beside) in [
        ("cache/_npx/1f/node_modules/tokenledger-linux-x64/bin", &[][..]),
        ("cache/archive-v0/1f/bin", &["cache/archive-v0/1f/pyvenv.cfg", "cache/CACHEDIR.TAG"]),
    ] {
        let _ = fs::remove_dir_all(machine.path("home"));
        let program = machine.install(folder, beside);
        assert_eq!(machine.run(&program, "print"), copy);
        assert!(!machine.path("home").exists());
        assert_eq!(machine.run(&program, "setup"), copy);
        fs::remove_dir_all(machine.path("cache")).unwrap();
        assert_eq!(machine.run(&copy, "setup"), copy);
    }

    let (program, ours) = (machine.install("newer", &[]), env!("CARGO_PKG_VERSION"));
    for (version, is_replaced) in [("999.0.0", false), (ours, false), ("0.0.10", true)] {
        fs::write(&copy, "another").unwrap();
        fs::write(copy.with_file_name("version"), version).unwrap();
        machine.run(&program, "report");
        assert_eq!(fs::read(&copy).unwrap() != b"another", is_replaced, "{version}");
    }
    assert_eq!(machine.run(&copy, "report"), copy);
    assert_eq!(fs::read_to_string(copy.with_file_name("version")).unwrap(), ours);
}
