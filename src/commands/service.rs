//! `tokenledger service`

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::Parser;
use tokenledger_exporter::client::Home;
use tokenledger_setup::program;
use tokenledger_setup::service::{Job, Manager, Service};

use crate::config::{self, Context};
use crate::ledger::engine;
use crate::ledger::stand_in::is_stand_in;
use crate::ledger::store_lock::{self, Running};
use crate::ports;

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
    Service::new(Manager::NATIVE, home.state.clone())
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let manager = match self.manager {
            None => Manager::NATIVE,
            Some(ManagerName::Systemd) => Manager::Systemd,
            Some(ManagerName::Launchd) => Manager::Launchd,
            Some(ManagerName::Windows) => Manager::TaskScheduler,
        };
        let service = Service::new(manager, Home::locate()?.state);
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

/// As `service install` does with these `words`.
pub fn install_for(home: &Home, words: Vec<String>) -> Result<()> {
    install(&native(home), &Work { words }.job()?)
}

fn install(service: &Service, job: &Job) -> Result<()> {
    let (command, context) = (&job.command[1], Context::load()?);
    if command == "up" {
        engine::ensure_possible(&context)?;
    }
    let Context { home, settings } = context;
    let running = store_lock::lasting(&home).filter(|_| command == "up");
    let by_hand = running.as_ref().filter(|_| !service.definition().exists());
    if let Some(running) = by_hand {
        ports::keep_all(&home, &settings, running.addresses)?;
    }
    program::keep(&home)?;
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
    if let Some(Running { pid, .. }) = by_hand.filter(|it| !is_stand_in(&home, it.pid)) {
        eprintln!("It takes over, on the same ports, once you stop process {pid}.");
    }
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
        let job = Job::new(words, &config::variable_names())?;
        // A wrong flag is reported now, and not every ten seconds in a log.
        crate::Cli::parse_from(&job.command);
        Ok(job)
    }
}

/// A machine that is logged in to its own ledger still has to run that.
pub fn has_receiver_elsewhere(context: &Context) -> Result<bool> {
    let login = context.client().login()?;
    Ok(context.settings.endpoint.is_some() || login.is_some_and(|login| !login.is_own))
}
