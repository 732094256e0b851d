//! A Windows scheduled task. A task has no variables of its own, so it runs a script that sets them.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use tokenledger_files::durable::dir_of;
use tokenledger_files::write_private;

use super::{DESCRIPTION, Job, home, run, xml, xml_path};

/// Task Scheduler does not restart a program that ends, so a trigger tries every five minutes and
/// is ignored while the task runs. `conhost --headless` keeps a window from opening.
pub(super) fn task(script: &Path) -> String {
    let parts = ["USERDOMAIN", "USERNAME"].map(std::env::var);
    let user = xml(&Vec::from_iter(parts.into_iter().flatten()).join("\\"));
    let script = xml_path(script);
    format!(
        r#"<Task version="1.2" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
  <RegistrationInfo><Description>{DESCRIPTION}</Description></RegistrationInfo>
  <Triggers>
    <LogonTrigger><UserId>{user}</UserId></LogonTrigger>
    <TimeTrigger>
      <Repetition><Interval>PT5M</Interval></Repetition>
      <StartBoundary>2020-01-01T00:00:00</StartBoundary>
    </TimeTrigger>
  </Triggers>
  <Principals>
    <Principal id="User">
      <UserId>{user}</UserId>
      <LogonType>InteractiveToken</LogonType>
      <RunLevel>LeastPrivilege</RunLevel>
    </Principal>
  </Principals>
  <Settings>
    <MultipleInstancesPolicy>IgnoreNew</MultipleInstancesPolicy>
    <DisallowStartIfOnBatteries>false</DisallowStartIfOnBatteries>
    <StopIfGoingOnBatteries>false</StopIfGoingOnBatteries>
    <ExecutionTimeLimit>PT0S</ExecutionTimeLimit>
    <Priority>7</Priority>
  </Settings>
  <Actions Context="User">
    <Exec>
      <Command>conhost.exe</Command>
      <Arguments>--headless cmd.exe /d /v:off /c call "{script}"</Arguments>
    </Exec>
  </Actions>
</Task>
"#
    )
}

pub(super) fn script(job: &Job, log: &Path) -> Result<String> {
    for (name, text) in job.texts() {
        ensure!(!text.contains('"'), "{name} holds a double quote, which a Windows script cannot");
    }
    let mut lines = vec!["@echo off".to_owned(), "chcp 65001 >nul".to_owned()];
    lines.extend(job.variables.iter().map(|(name, value)| format!("set \"{name}={value}\"")));
    // Backslashes before the closing quote would escape it.
    let quote = |word: &String| format!("\"{word}{}\"", &word[word.trim_end_matches('\\').len()..]);
    let command = Vec::from_iter(job.command.iter().map(quote)).join(" ");
    lines.push(format!("{command} >>\"{}\" 2>&1", log.display()));
    Ok(lines.join("\r\n").replace('%', "%%") + "\r\n")
}

/// The encoding that `schtasks` reads.
pub(super) fn utf16(task: &str) -> Vec<u8> {
    let text = format!("\u{feff}<?xml version=\"1.0\" encoding=\"UTF-16\"?>\n{task}");
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

/// A task is in no file that we can read, so this one says whose it is.
pub(super) fn claim(name: &str) -> PathBuf {
    home().join(format!("AppData/Local/{name}.task"))
}

/// That of the home which the installed task `name` is for.
pub(super) fn state_dir_of(name: &str) -> Option<PathBuf> {
    std::fs::read_to_string(claim(name)).ok().map(PathBuf::from)
}

pub(super) fn start(name: &str, task: &Path) -> Result<()> {
    end(name);
    write_private(&claim(name), dir_of(task).as_os_str().as_encoded_bytes())?;
    run("schtasks", &["/Create", "/F", "/TN", name, "/XML", &task.to_string_lossy()])?;
    run("schtasks", &["/Run", "/TN", name])
}

pub(super) fn stop(name: &str) -> Result<()> {
    end(name);
    run("schtasks", &["/Delete", "/F", "/TN", name])
}

/// It fails if there is nothing to end.
fn end(name: &str) {
    let _ = run("schtasks", &["/End", "/TN", name]);
}
