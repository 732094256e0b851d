//! Finds a way to run Grafana on this machine, and makes the command for it.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Result, bail};

use super::data_source::DataSource;
use super::files::{self, DASHBOARDS, DASHBOARDS_IN_CONTAINER, PROVISIONING};
use crate::config::Context;

const IMAGE: &str = "docker.io/grafana/grafana:13.2.3";
pub const PLUGIN: &str = "grafana-clickhouse-datasource@4.20.0";
/// That of the version which the dashboards are checked against.
const OLDEST_MAJOR: u32 = 13;
/// Each with the name by which a container in its virtual machine reaches this one's loopback.
const ENGINES: [(&str, &str); 2] =
    [("docker", "host.docker.internal"), ("podman", "host.containers.internal")];

pub enum Launcher {
    /// `home` holds its `conf/defaults.ini`.
    Installed { program: PathBuf, home: PathBuf },
    /// `host_name` is set if the engine runs in a virtual machine.
    Container { program: PathBuf, host_name: Option<&'static str> },
}

pub struct Launch<'a> {
    pub context: &'a Context,
    pub source: DataSource,
    pub port: u16,
    pub admin_password: String,
}

impl Launcher {
    pub fn find() -> Result<Self> {
        let mut passed_over = String::new();
        let mut attempts = std::iter::once_with(Self::installed)
            .chain(ENGINES.into_iter().map(|(name, host_name)| Self::container(name, host_name)));
        let mut note = |reason: anyhow::Error| passed_over += &format!("\n  {reason:#}");
        if let Some(launcher) = attempts.find_map(|found| found.map_err(&mut note).ok()?) {
            return Ok(launcher);
        }
        bail!(
            "this needs Grafana {OLDEST_MAJOR} or later, Docker or Podman. `tokenledger dashboard` \
             needs none of them, and --write DIR is for a Grafana elsewhere{passed_over}"
        )
    }

    fn installed() -> Result<Option<Self>> {
        // Debian's and Red Hat's packages put it where a user's PATH may not look.
        let found = which::which("grafana").or_else(|_| which::which("/usr/sbin/grafana"));
        let Ok(found) = found else { return Ok(None) };
        let program = dunce::canonicalize(found)?;
        let prefix = program.ancestors().nth(2).unwrap_or(Path::new("/"));
        let mut homes = [prefix.to_owned(), prefix.join("share/grafana")].into_iter();
        let Some(home) = homes.find(|home| home.join("conf/defaults.ini").exists()) else {
            bail!("{} has no conf/defaults.ini near it", program.display())
        };
        // Those packages' script would read /etc/grafana, which only their service may.
        let program = Some(home.join("bin/grafana")).filter(|it| it.exists()).unwrap_or(program);
        let version = output(&program, &["--version"])?;
        let major = version.split([' ', '.']).find_map(|word| word.parse::<u32>().ok());
        if major.is_some_and(|major| major < OLDEST_MAJOR) {
            bail!("{} is too old: {}", program.display(), version.trim());
        }
        Ok(Some(Self::Installed { program, home }))
    }

    fn container(name: &str, host_name: &'static str) -> Result<Option<Self>> {
        let Ok(program) = which::which(name) else { return Ok(None) };
        let is_desktop = output(&program, &["info"])?.contains("Docker Desktop");
        let host_name = (is_desktop || !cfg!(target_os = "linux")).then_some(host_name);
        Ok(Some(Self::Container { program, host_name }))
    }

    /// It also writes the files that the command reads.
    pub fn command(&self, launch: &Launch<'_>) -> Result<Command> {
        let Launch { context, source, port, .. } = launch;
        let folder = context.home.state.join("grafana");
        let dashboards = match self {
            Self::Installed { .. } => folder.join(DASHBOARDS),
            Self::Container { .. } => DASHBOARDS_IN_CONTAINER.into(),
        };
        files::write(context, source, &folder, &dashboards)?;
        let mut variables = launch.variables(&dashboards);
        let mut command;
        match self {
            Self::Installed { program, home } => {
                command = Command::new(program);
                command.arg("server").arg("--homepath").arg(home);
                command.env("GF_PATHS_PROVISIONING", folder.join(PROVISIONING));
                command.env("GF_PATHS_DATA", folder.join("data"));
                command.env("GF_PATHS_PLUGINS", folder.join("data/plugins"));
                command.env("GF_PATHS_LOGS", folder.join("data/log"));
            }
            Self::Container { program, host_name } => {
                let name = container_name(context);
                command = Command::new(program);
                command.args(["run", "--rm", &format!("--name={name}")]);
                // Only on the host's network does a container on Linux reach a port on loopback.
                // In a virtual machine that would be the virtual machine's network.
                match host_name {
                    None => _ = command.arg("--network=host"),
                    Some(host_name) => {
                        command.arg(format!("--publish=127.0.0.1:{port}:{port}"));
                        variables.push(("GF_SERVER_HTTP_ADDR", "0.0.0.0".into()));
                        if source.is_on_loopback() {
                            variables.push(("LEDGER_SQL_HOST", (*host_name).into()));
                        }
                    }
                }
                // `z` is for SELinux, and fails on a virtual machine's shared folders.
                let options = if host_name.is_none() { "ro,z" } else { "ro" };
                let mount = |part: &str, target: &str| {
                    format!("--volume={}:{target}:{options}", folder.join(part).display())
                };
                command.arg(format!("--volume={name}:/var/lib/grafana"));
                command.arg(mount(PROVISIONING, "/etc/grafana/provisioning"));
                command.arg(mount(DASHBOARDS, DASHBOARDS_IN_CONTAINER));
                // By name alone, so that no password shows in the list of processes.
                let names = std::collections::BTreeSet::from_iter(variables.iter().map(|it| it.0));
                command.args(names.iter().map(|name| format!("--env={name}"))).arg(IMAGE);
            }
        }
        command.envs(variables).stdin(Stdio::null());
        Ok(command)
    }
}

impl fmt::Display for Launcher {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Installed { program, .. } | Self::Container { program, .. }) = self;
        write!(formatter, "with {}", program.display())
    }
}

impl Launch<'_> {
    /// Of two entries with one name, the later counts.
    fn variables(&self, dashboards: &Path) -> Vec<(&'static str, String)> {
        let overview = dashboards.join("overview.json").display().to_string();
        vec![
            ("LEDGER_SQL_HOST", self.source.host.clone()),
            ("LEDGER_SQL_PORT", self.source.port.to_string()),
            ("LEDGER_SQL_USER", self.source.user.clone()),
            ("LEDGER_SQL_PASSWORD", self.source.password.clone().unwrap_or_default()),
            ("GF_SERVER_HTTP_ADDR", "127.0.0.1".into()),
            ("GF_SERVER_HTTP_PORT", self.port.to_string()),
            ("GF_SECURITY_ADMIN_PASSWORD", self.admin_password.clone()),
            ("GF_PLUGINS_PREINSTALL_SYNC", PLUGIN.into()),
            ("GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH", overview),
            ("GF_ANALYTICS_REPORTING_ENABLED", "false".into()),
            ("GF_LOG_LEVEL", "warn".into()),
        ]
    }
}

/// It also names the volume. Grafana takes its password only into a new one, so each home needs its own.
fn container_name(context: &Context) -> String {
    let hash = xxhash_rust::xxh3::xxh3_64(context.home.state.as_os_str().as_encoded_bytes());
    match tokenledger_exporter::env_var("TOKENLEDGER_HOME") {
        None => "tokenledger-grafana".into(),
        Some(_) => format!("tokenledger-grafana-{:08x}", hash as u32),
    }
}

fn output(program: &Path, arguments: &[&str]) -> Result<String> {
    let ran = Command::new(program).args(arguments).stdin(Stdio::null()).output()?;
    if !ran.status.success() {
        let complaint = String::from_utf8_lossy(&ran.stderr);
        let first_line = complaint.lines().next().unwrap_or_default();
        bail!("`{} {}` failed: {first_line}", program.display(), arguments.join(" "));
    }
    Ok(String::from_utf8_lossy(&ran.stdout).into_owned())
}
