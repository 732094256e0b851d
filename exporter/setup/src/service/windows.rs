//! A Windows scheduled task. A task has no variables of its own, so it runs a script that sets them.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use quick_xml::escape::escape;
use tokenledger_files::durable::{self, dir_of};
use tokenledger_files::write_private;

use super::{DESCRIPTION, Job, LOG, home, run};

pub(super) const SCRIPT: &str = "service.cmd";
/// Ending a task ends only its first process. So this variable names a file to the program, which
/// stops once that is gone.
pub const RUNS_WHILE: &str = "TOKENLEDGER_RUNS_WHILE";
pub(super) const WANTED: &str = "service.wanted";
const STOP_TIMEOUT: Duration = Duration::from_secs(20);

/// Task Scheduler does not restart a program that ends, so a trigger tries every five minutes and
/// is ignored while the task runs. `conhost --headless` keeps a window from opening. The script's
/// folder is no argument, in which cmd would act on a `&` or a `^`.
pub(super) fn task(state_dir: &Path) -> String {
    let parts = ["USERDOMAIN", "USERNAME"].map(std::env::var);
    let user = escape(Vec::from_iter(parts.into_iter().flatten()).join("\\"));
    let folder = escape(state_dir.to_string_lossy());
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
      <Arguments>--headless cmd.exe /d /v:off /c .\{SCRIPT}</Arguments>
      <WorkingDirectory>{folder}</WorkingDirectory>
    </Exec>
  </Actions>
</Task>
"#
    )
}

pub(super) fn script(job: &Job, state_dir: &Path) -> Result<String> {
    for (name, text) in job.texts() {
        ensure!(!text.contains('"'), "{name} holds a double quote, which a Windows script cannot");
    }
    let mut lines = vec!["@echo off".to_owned(), "chcp 65001 >nul".to_owned()];
    lines.extend(job.variables.iter().map(|(name, value)| format!("set \"{name}={value}\"")));
    lines.push(format!("set \"{RUNS_WHILE}={}\"", state_dir.join(WANTED).display()));
    // Backslashes before the closing quote would escape it.
    let quote = |word: &String| format!("\"{word}{}\"", &word[word.trim_end_matches('\\').len()..]);
    let command = Vec::from_iter(job.command.iter().map(quote)).join(" ");
    // Without the `exit`, cmd would read on in whatever script has the name by then.
    lines.push(format!("{command} >>\"{}\" 2>&1 & exit", state_dir.join(LOG).display()));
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
    write_private(&claim(name), dir_of(task).as_os_str().as_encoded_bytes())?;
    write_private(&task.with_file_name(WANTED), b"")?;
    run("schtasks", &["/Create", "/F", "/TN", name, "/XML", &task.to_string_lossy()])?;
    run("schtasks", &["/Run", "/TN", name])
}

pub(super) fn stop(name: &str, state_dir: &Path) -> Result<()> {
    end(name, state_dir)?;
    run("schtasks", &["/Delete", "/F", "/TN", name])
}

/// Stops the program if it runs, and waits for that: no other could open the log before.
pub(super) fn end(name: &str, state_dir: &Path) -> Result<()> {
    let (wanted, started) = (state_dir.join(WANTED), Instant::now());
    durable::remove(&wanted).with_context(|| format!("cannot remove {}", wanted.display()))?;
    while is_being_written(&state_dir.join(LOG)) && started.elapsed() < STOP_TIMEOUT {
        std::thread::sleep(Duration::from_millis(100));
    }
    // It fails if there is nothing to end.
    let _ = run("schtasks", &["/End", "/TN", name]);
    Ok(())
}

#[cfg(windows)]
fn is_being_written(log: &Path) -> bool {
    use std::os::windows::fs::OpenOptionsExt;
    const FILE_SHARE_READ: u32 = 1;
    let opened = std::fs::File::options().read(true).share_mode(FILE_SHARE_READ).open(log);
    opened.is_err_and(|error| durable::is_in_use(&error))
}

#[cfg(not(windows))]
fn is_being_written(_: &Path) -> bool {
    false
}
