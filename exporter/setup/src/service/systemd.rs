//! A systemd user unit.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::{DESCRIPTION, Job, home, run};

fn unit_name(name: &str) -> String {
    format!("{name}.service")
}

pub(super) fn path(name: &str) -> PathBuf {
    let chosen = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from);
    let config = chosen.filter(|dir| dir.is_absolute()).unwrap_or_else(|| home().join(".config"));
    config.join("systemd/user").join(unit_name(name))
}

/// That of the home which the installed unit `name` is for.
pub(super) fn state_dir_of(name: &str) -> Option<PathBuf> {
    let unit = std::fs::read_to_string(path(name)).ok().filter(|it| it.contains("ExecStart="))?;
    let settings = unit.lines().filter_map(|line| line.trim().strip_prefix("Environment="));
    let variables = Vec::from_iter(settings.flat_map(|it| shlex::split(it).unwrap_or_default()));
    let variable = |name: &str| {
        let value = variables.iter().rev().find_map(|it| it.strip_prefix(name)?.strip_prefix('='));
        value.map(|value| PathBuf::from(value.replace("%%", "%")))
    };
    let usual = || variable("XDG_STATE_HOME").unwrap_or_else(|| home().join(".local/state"));
    Some(
        variable("TOKENLEDGER_HOME")
            .map_or_else(|| usual().join("tokenledger"), |it| it.join("state")),
    )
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

pub(super) fn start(name: &str) -> Result<()> {
    let unit = &unit_name(name);
    let steps = [
        &["--user", "daemon-reload"][..],
        &["--user", "enable", unit],
        &["--user", "restart", unit],
    ];
    steps.iter().try_for_each(|step| run("systemctl", step))
}

pub(super) fn stop(name: &str) -> Result<()> {
    run("systemctl", &["--user", "disable", "--now", &unit_name(name)])
}

fn quote(word: &str) -> String {
    format!("\"{}\"", word.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%"))
}
