//! A systemd user unit.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::{DESCRIPTION, Job, home, run};

const UNIT: &str = "tokenledger.service";

pub(super) fn path() -> PathBuf {
    let chosen = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from);
    let config = chosen.filter(|dir| dir.is_absolute()).unwrap_or_else(|| home().join(".config"));
    config.join("systemd/user").join(UNIT)
}

pub(super) fn unit(job: &Job) -> Result<String> {
    let (program, arguments) = job.command.split_first().expect("a command has a program");
    ensure!(
        !program.contains(['"', '\'', '\\']),
        "systemd runs no program with a quote or a backslash in its path; move {program}"
    );
    // The colon keeps systemd from reading a `$` as a variable.
    let program = quote(&format!(":{program}"));
    let arguments = Vec::from_iter(arguments.iter().map(|word| quote(word))).join(" ");
    let line = |(name, value): &(String, String)| {
        format!("Environment={}\n", quote(&format!("{name}={value}")))
    };
    let environment = String::from_iter(job.variables.iter().map(line));
    Ok(format!(
        "\
[Unit]
Description={DESCRIPTION}
StartLimitIntervalSec=0

[Service]
ExecStart={program} {arguments}
{environment}\
Restart=always
RestartSec=10
Nice=10
CPUSchedulingPolicy=batch
IOSchedulingClass=best-effort
IOSchedulingPriority=7

[Install]
WantedBy=default.target
"
    ))
}

pub(super) fn start() -> Result<()> {
    let steps = [
        &["--user", "daemon-reload"][..],
        &["--user", "enable", UNIT],
        &["--user", "restart", UNIT],
    ];
    steps.iter().try_for_each(|step| run("systemctl", step))
}

pub(super) fn stop() -> Result<()> {
    run("systemctl", &["--user", "disable", "--now", UNIT])
}

fn quote(word: &str) -> String {
    format!("\"{}\"", word.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%"))
}
