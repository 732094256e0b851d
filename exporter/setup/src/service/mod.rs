//! Keeps a command running for one user, under the system's own service manager.

mod job;
mod launchd;
mod name;
mod systemd;
mod windows;

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use tokenledger_files::durable;

pub use self::windows::RUNS_WHILE;

const DESCRIPTION: &str = "tokenledger: records Claude Code usage";
const LOG: &str = "service.log";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Manager {
    Systemd,
    Launchd,
    TaskScheduler,
}

pub struct Service {
    pub manager: Manager,
    /// For the files that the manager has no place of its own for.
    pub state_dir: PathBuf,
    /// By which the manager knows it.
    name: String,
}

/// What the service runs.
pub struct Job {
    /// The program's absolute path, and then its arguments.
    pub command: Vec<String>,
    pub variables: Vec<(String, String)>,
}

impl Manager {
    pub const NATIVE: Self = if cfg!(windows) {
        Self::TaskScheduler
    } else if cfg!(target_os = "macos") {
        Self::Launchd
    } else {
        Self::Systemd
    };
}

impl Service {
    pub fn new(manager: Manager, state_dir: PathBuf) -> Self {
        Self { manager, name: name::choose(manager, &state_dir), state_dir }
    }

    /// The file that describes the service to its manager.
    pub fn definition(&self) -> PathBuf {
        match self.manager {
            Manager::Systemd => systemd::path(&self.name),
            Manager::Launchd => launchd::path(&self.name),
            Manager::TaskScheduler => self.state_dir.join("service.xml"),
        }
    }

    /// Each file of the service, with its text. The definition comes first.
    pub fn files(&self, job: &Job) -> Result<Vec<(PathBuf, String)>> {
        for (name, text) in job.texts() {
            ensure!(!text.contains(char::is_control), "{name} holds a control character");
        }
        let definition = self.definition();
        Ok(match self.manager {
            Manager::Systemd => vec![(definition, systemd::unit(job)?)],
            Manager::Launchd => vec![(definition, launchd::plist(&self.name, job, &self.log())?)],
            Manager::TaskScheduler => vec![
                (definition, windows::task(&self.state_dir)),
                (self.script(), windows::script(job, &self.state_dir)?),
            ],
        })
    }

    /// Starts the service, now and at each login, in place of an earlier one.
    pub fn install(&self, job: &Job) -> Result<()> {
        let (files, definition) = (self.files(job)?, self.definition());
        let was_installed = definition.exists();
        durable::create_dir(&self.state_dir).context("cannot create the state directory")?;
        if self.manager == Manager::TaskScheduler {
            windows::end(&self.name, &self.state_dir)?;
        }
        for (path, text) in files {
            let is_task = self.manager == Manager::TaskScheduler && path == definition;
            let bytes = if is_task { windows::utf16(&text) } else { text.into_bytes() };
            // Only its owner can read it, since a proxy's address can hold a password.
            durable::create_dir(path.parent().unwrap_or(&path))
                .and_then(|()| durable::replace(&path, &[&bytes]))
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        let started = match self.manager {
            Manager::Systemd => systemd::start(&self.name),
            Manager::Launchd => launchd::start(&self.name, &definition),
            Manager::TaskScheduler => windows::start(&self.name, &definition),
        };
        if started.is_err() && !was_installed {
            self.remove_files()?;
        }
        started
    }

    /// Stops and removes the service, and says whether there was one.
    pub fn uninstall(&self) -> Result<bool> {
        if !self.definition().exists() {
            return Ok(false);
        }
        match self.manager {
            Manager::Systemd => systemd::stop(&self.name)?,
            Manager::Launchd => launchd::stop(&self.name, &self.definition())?,
            Manager::TaskScheduler => windows::stop(&self.name, &self.state_dir)?,
        }
        self.remove_files()?;
        Ok(true)
    }

    /// Where to read what the service says.
    pub fn log_hint(&self) -> String {
        match self.manager {
            Manager::Systemd => format!("`journalctl --user -u {}`", self.name),
            _ => self.log().display().to_string(),
        }
    }

    fn remove_files(&self) -> Result<()> {
        let claim = (self.manager == Manager::TaskScheduler).then(|| windows::claim(&self.name));
        let wanted = self.state_dir.join(windows::WANTED);
        [self.script(), wanted, self.definition()].iter().chain(&claim).try_for_each(|path| {
            durable::remove(path).with_context(|| format!("cannot remove {}", path.display()))
        })
    }

    fn script(&self) -> PathBuf {
        self.state_dir.join(windows::SCRIPT)
    }

    fn log(&self) -> PathBuf {
        self.state_dir.join(LOG)
    }
}

impl Job {
    /// Every text in it, with what to call it in an error.
    fn texts(&self) -> impl Iterator<Item = (&str, &str)> {
        let variables =
            self.variables.iter().flat_map(|(name, value)| [(&**name, &**name), (name, value)]);
        self.command.iter().map(|word| ("the command", &**word)).chain(variables)
    }
}

fn run(program: &str, arguments: &[&str]) -> Result<()> {
    let line = format!("`{program} {}`", arguments.join(" "));
    let output = Command::new(program).args(arguments).stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("cannot run {line}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{line} failed: {}", complaint.trim());
    Ok(())
}

fn home() -> PathBuf {
    std::env::home_dir().unwrap_or_default()
}
