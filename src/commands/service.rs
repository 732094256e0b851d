//! `tokenledger service`

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context as _, Result, bail};
use clap::Parser;
use tokenledger_exporter::service::{Job, Manager, Service};

use crate::config::{self, Context};
use crate::home::Home;
use crate::program;

/// What a service needs of its installer's environment, besides our settings and OpenTelemetry's.
const CARRIED: [&str; 14] = [
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "CLAUDE_CONFIG_DIR",
    "TOKENLEDGER_HOME",
    "TOKENLEDGER_TOKEN",
    "XDG_CONFIG_HOME",
    "XDG_STATE_HOME",
    "XDG_DATA_HOME",
    "XDG_CACHE_HOME",
    "TZ",
];
/// A service starts in another folder, so these variables' and flags' paths are made absolute.
const PATH_ENDINGS: [&str; 10] = [
    "_HOME",
    "_DIR",
    "_FILE",
    "_CERT",
    "_CERTIFICATE",
    "_CLIENT_KEY",
    "_TLS_KEY",
    "_ENGINE",
    "_DIRS",
    "_PATH",
];
const PATH_FLAGS: [&str; 3] = ["--claude-dir", "--tls-cert", "--tls-key"];

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// The service manager [default: this system's]
    #[arg(long, global = true, ignore_case = true)]
    manager: Option<ManagerName>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ManagerName {
    Systemd,
    Launchd,
    Windows,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Start it now and at each login, with this shell's proxy and certificate variables
    Install(Work),
    /// Stop it and remove it. The ledger and the queue stay
    Uninstall,
    /// Print what install would write, and change nothing
    Print(Work),
}

#[derive(clap::Args)]
struct Work {
    /// `up` or `export`, and its flags [default: export if a login or an endpoint names a
    /// receiver elsewhere, else up]
    #[arg(trailing_var_arg = true, value_name = "COMMAND")]
    words: Vec<String>,
}

pub fn native(home: &Home) -> Service {
    Service { manager: Manager::NATIVE, state_dir: home.state.clone() }
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let mut service = native(&Home::locate()?);
        service.manager = match self.manager {
            None => service.manager,
            Some(ManagerName::Systemd) => Manager::Systemd,
            Some(ManagerName::Launchd) => Manager::Launchd,
            Some(ManagerName::Windows) => Manager::TaskScheduler,
        };
        match self.action {
            Action::Install(work) => install(&service, &work.job()?)?,
            Action::Uninstall if service.uninstall()? => {
                eprintln!("The service is stopped and removed. The ledger and the queue stay.");
            }
            Action::Uninstall => eprintln!("No service is installed."),
            Action::Print(work) => {
                for (path, text) in service.files(&work.job()?)? {
                    eprintln!("{}:", path.display());
                    io::stdout().write_all(text.as_bytes())?;
                }
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn install(service: &Service, job: &Job) -> Result<()> {
    let command = &job.command[1];
    if let Err(error) = service.install(job) {
        bail!(
            "{error:#}\nWithout a service manager for this user, as in a container, run \
             `tokenledger {command} --unattended` under whatever starts programs there."
        );
    }
    eprintln!("Installed {}.", service.definition().display());
    eprintln!(
        "`tokenledger {command}` runs now and at each login. Its log: {}.",
        service.log_hint()
    );
    if !job.variables.is_empty() {
        let names = Vec::from_iter(job.variables.iter().map(|(name, _)| name.as_str()));
        eprintln!("It has today's {}; install again when one changes.", names.join(", "));
    }
    if service.manager == Manager::Systemd {
        eprintln!("`loginctl enable-linger` keeps it running while you are logged out.");
    }
    Ok(())
}

impl Work {
    fn job(self) -> Result<Job> {
        let (context, mut words) = (Context::load()?, self.words);
        if words.is_empty() {
            words.push(if has_receiver_elsewhere(&context)? { "export" } else { "up" }.into());
        }
        if !["up", "export"].contains(&words[0].as_str()) {
            bail!("a service runs `up` or `export`, not {:?}", words[0]);
        }
        let passing = ["--once", "--demo", "--dry-run"];
        if let Some(flag) = words.iter().find(|word| passing.contains(&word.as_str())) {
            bail!("a service keeps running on your own ledger, so it cannot take {flag}");
        }
        if words[0] == "export" {
            for flag in ["--watch", "--unattended"].map(String::from) {
                words.extend((!words.contains(&flag)).then_some(flag));
            }
        }
        let mut command = vec![program::path()?];
        for word in words {
            let follows_flag =
                command.last().is_some_and(|last| PATH_FLAGS.contains(&last.as_str()));
            command.push(match word.split_once('=') {
                _ if follows_flag => absolute(&word)?,
                Some((flag, path)) if PATH_FLAGS.contains(&flag) => {
                    format!("{flag}={}", absolute(path)?)
                }
                _ => word,
            });
        }
        // A wrong flag is reported now, and not every ten seconds in a log.
        crate::Cli::parse_from(&command);
        Ok(Job { command, variables: variables()? })
    }
}

/// A machine that is logged in to its own ledger still has to run that.
fn has_receiver_elsewhere(context: &Context) -> Result<bool> {
    let login = crate::credentials::load(&context.home)?;
    Ok(context.settings.endpoint.is_some() || login.is_some_and(|login| !login.is_own))
}

fn variables() -> Result<Vec<(String, String)>> {
    let settings = config::variable_names();
    let mut carried = Vec::new();
    for (name, value) in std::env::vars_os().filter(|(_, value)| !value.is_empty()) {
        let Ok(name) = name.into_string() else { continue };
        let upper = name.to_uppercase();
        if CARRIED.contains(&upper.as_str())
            || name.starts_with("OTEL_EXPORTER_OTLP_")
            || settings.contains(&name)
        {
            let value = value.into_string().ok().with_context(|| format!("{name} is not UTF-8"))?;
            let is_path = PATH_ENDINGS.iter().any(|ending| name.ends_with(ending));
            carried.push((name, if is_path { absolute(&value)? } else { value }));
        }
    }
    carried.sort();
    Ok(carried)
}

/// One path, or a list of them with commas. The exporter itself expands a `~`.
fn absolute(paths: &str) -> Result<String> {
    let whole = std::path::Path::new(paths);
    if whole.is_absolute() && (whole.exists() || !paths.contains(',')) {
        return Ok(paths.into());
    }
    let one = |path: &str| -> Result<String> {
        Ok(if path.starts_with('~') {
            path.into()
        } else {
            std::path::absolute(path)?.display().to_string()
        })
    };
    Ok(paths.split(',').map(str::trim).map(one).collect::<Result<Vec<_>>>()?.join(","))
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_path_of_a_list_becomes_absolute() {
        let here = std::env::current_dir().unwrap().join("work");
        assert_eq!(super::absolute("/a, work,~/b").unwrap(), format!("/a,{},~/b", here.display()));
    }
}
