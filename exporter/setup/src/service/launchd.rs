//! A launchd agent.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use plist::{Dictionary, Value};

use super::{Job, home, run};

const LOG: &str = "StandardOutPath";
/// launchd kills a job 20 s after asking it to stop.
const STOP_CHECKS: u32 = 120;
const STOP_INTERVAL: Duration = Duration::from_millis(250);

pub(super) fn path(name: &str) -> PathBuf {
    home().join(format!("Library/LaunchAgents/{name}.plist"))
}

/// That of the home which the installed agent `name` is for. Its log is there.
pub(super) fn state_dir_of(name: &str) -> Option<PathBuf> {
    let agent = Value::from_file(path(name)).ok()?;
    Some(Path::new(agent.as_dictionary()?.get(LOG)?.as_string()?).parent()?.into())
}

pub(super) fn plist(name: &str, job: &Job, log: &Path) -> Result<String> {
    let log = Value::from(&*log.to_string_lossy());
    let command = Vec::from_iter(job.command.iter().cloned().map(Value::from));
    let agent = Dictionary::from_iter([
        ("Label", name.into()),
        ("ProgramArguments", command.into()),
        ("EnvironmentVariables", Dictionary::from_iter(job.variables.clone()).into()),
        ("RunAtLoad", true.into()),
        ("KeepAlive", true.into()),
        ("ThrottleInterval", 10.into()),
        ("Nice", 10.into()),
        ("LowPriorityIO", true.into()),
        (LOG, log.clone()),
        ("StandardErrorPath", log),
    ]);
    let mut text = Vec::new();
    Value::from(agent).to_writer_xml(&mut text)?;
    Ok(String::from_utf8(text)? + "\n")
}

pub(super) fn start(name: &str, plist: &Path) -> Result<()> {
    stop(name, plist)?;
    run("launchctl", &["bootstrap", &domain(plist)?, &plist.to_string_lossy()])
}

/// `bootout` fails if the agent is not loaded, and may return before it has gone.
pub(super) fn stop(name: &str, plist: &Path) -> Result<()> {
    let agent = format!("{}/{name}", domain(plist)?);
    let asked = run("launchctl", &["bootout", &agent]);
    for _ in 0..STOP_CHECKS {
        if run("launchctl", &["print", &agent]).is_err() {
            return Ok(());
        }
        std::thread::sleep(STOP_INTERVAL);
    }
    asked?;
    bail!("launchd has not stopped {agent}")
}

/// The login session of the user who owns the file.
#[cfg(unix)]
fn domain(plist: &Path) -> Result<String> {
    Ok(format!("gui/{}", std::os::unix::fs::MetadataExt::uid(&plist.metadata()?)))
}

#[cfg(not(unix))]
fn domain(_: &Path) -> Result<String> {
    bail!("this system has no launchd")
}
