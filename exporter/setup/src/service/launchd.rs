//! A launchd agent.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};

use super::{Job, home, run, xml, xml_path};

/// launchd kills a job 20 s after asking it to stop.
const STOP_CHECKS: u32 = 120;
const STOP_INTERVAL: Duration = Duration::from_millis(250);

pub(super) fn path(name: &str) -> PathBuf {
    home().join(format!("Library/LaunchAgents/{name}.plist"))
}

/// That of the home which the installed agent `name` is for. Its log is there.
pub(super) fn state_dir_of(name: &str) -> Option<PathBuf> {
    let plist = std::fs::read_to_string(path(name)).ok()?;
    let log = plist.split_once("<key>StandardOutPath</key>")?.1.split_once("<string>")?.1;
    let log =
        log.split_once('<')?.0.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&");
    Some(Path::new(&log).parent()?.into())
}

pub(super) fn plist(name: &str, job: &Job, log: &Path) -> String {
    let word = |word: &String| format!("    <string>{}</string>\n", xml(word));
    let variable = |(name, value): &(String, String)| {
        format!("    <key>{}</key><string>{}</string>\n", xml(name), xml(value))
    };
    let command = String::from_iter(job.command.iter().map(word));
    let (variables, log) = (String::from_iter(job.variables.iter().map(variable)), xml_path(log));
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<plist version="1.0">
<dict>
  <key>Label</key><string>{name}</string>
  <key>ProgramArguments</key>
  <array>
{command}  </array>
  <key>EnvironmentVariables</key>
  <dict>
{variables}  </dict>
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><true/>
  <key>ThrottleInterval</key><integer>10</integer>
  <key>Nice</key><integer>10</integer>
  <key>LowPriorityIO</key><true/>
  <key>StandardOutPath</key><string>{log}</string>
  <key>StandardErrorPath</key><string>{log}</string>
</dict>
</plist>
"#
    )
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
