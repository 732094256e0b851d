//! `tokenledger uninstall`

mod files;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail, ensure};
use tokenledger_exporter::client::Home;
use tokenledger_exporter::{Control, Status};
use tokenledger_proto::wording::printable;
use tokenledger_setup::settings::SettingsFile;

use self::files::{Files, has_unsent};
use super::{logout, service, setup};
use crate::config::{Context, Settings};
use crate::ledger::source::Source;
use crate::ledger::{open, store_lock};
use crate::runtime;
use crate::terminal::question::{can_ask, confirm};

/// A service manager may say that it has stopped a program which is still closing the ledger.
const STOP_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
pub struct Args {
    /// List what would be removed, and remove nothing
    #[arg(long, visible_alias = "print")]
    dry_run: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Also delete the ledger, with config.toml, prices.toml and any usage that is not delivered
    #[arg(long, visible_alias = "purge")]
    delete_ledger: bool,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let context = Context::load().or_else(|error| {
            eprintln!("Warning: the default settings are used: {error:#}");
            Home::locate().map(|home| Context { home, settings: Settings::default() })
        })?;
        let backups = self.list(&context)?;
        if self.dry_run {
            eprintln!("Nothing was changed.");
            return Ok(ExitCode::SUCCESS);
        }
        if !self.yes {
            ensure!(can_ask(), "nothing was changed; add --yes to remove these");
            let question = match self.delete_ledger {
                true => "Remove these, with the ledger? That cannot be undone.",
                false => "Remove these?",
            };
            ensure!(confirm(question, false)?, "nothing was changed");
        }
        let program = std::env::current_exe()?;
        self.remove(&context, backups)?;
        match program.exists() {
            true => eprintln!(
                "Done. The program itself is {}; remove it with what installed it, as in `cargo uninstall tokenledger`.",
                program.display()
            ),
            false => eprintln!("Done."),
        }
        Ok(ExitCode::SUCCESS)
    }

    /// Gives the agents' settings files that may have backups.
    fn list(&self, context: &Context) -> Result<Vec<PathBuf>> {
        let show = |path: &PathBuf| printable(&path.display().to_string());
        println!("To take out of your agents' settings:");
        let (settings, _) = setup::remove_everywhere(context, true)?;
        let Files { going, staying } = Files::of(&context.home, self.delete_ledger);
        let definition = service::native(&context.home).definition();
        println!("\nTo remove:");
        if definition.exists() {
            println!("  {} (the service, which is stopped first)", show(&definition));
        }
        if let Some(login) = context.client().login()? {
            println!("  the login at {}, whose token is revoked", printable(&login.endpoint));
        }
        let backups = settings.iter().flat_map(|file| SettingsFile::backups(file));
        backups.chain(going).for_each(|path| println!("  {}", show(&path)));
        if !staying.is_empty() {
            let flag =
                if self.delete_ledger { "" } else { " (--delete-ledger removes the ledger too)" };
            println!("\nTo keep{flag}:");
            staying.iter().for_each(|(path, what)| println!("  {} ({what})", show(path)));
        }
        if open::is_on_server(&context.settings) || service::has_receiver_elsewhere(context)? {
            println!(
                "\nWhat was sent to a ledger elsewhere stays there. Its owner can run `tokenledger delete`."
            );
        }
        Ok(settings)
    }

    fn remove(&self, context: &Context, settings: Vec<PathBuf>) -> Result<()> {
        let service = service::native(&context.home);
        if !may_be_running(&service.definition(), &context.home) {
            ensure_stopped(context, Duration::ZERO)?;
        }
        if service.uninstall()? {
            ensure_stopped(context, STOP_TIMEOUT).context("only the service was removed")?;
        }
        let client = context.client();
        // Settings that cannot be read may ask for more privacy than the defaults.
        let can_send =
            (client.has_ledger() || client.login()?.is_some()) && Context::load().is_ok();
        if !self.delete_ledger && can_send && has_unsent(&context.home) {
            // What cannot be delivered is kept.
            let _ = runtime::block_on(async { Source::current(context).await.map(drop) });
        }
        // The receipts are all that knows the earlier settings, so they stay until those are back.
        let (_, is_whole) = setup::remove_everywhere(context, false)?;
        ensure!(is_whole, "fix that, and run `tokenledger uninstall` again");
        if let Some(login) = context.client().login()? {
            logout::Args { force: true }.leave(context, &login)?;
        }
        let mut files = Files::of(&context.home, self.delete_ledger);
        files.going.extend(settings.iter().flat_map(|file| SettingsFile::backups(file)));
        files.remove(&context.home)
    }
}

/// Whether what runs in this home can be the service with this `definition`. Installing restarts
/// the service, so a receiver from before then was started by hand.
fn may_be_running(definition: &Path, home: &Home) -> bool {
    let written = |path: &Path| path.metadata().and_then(|it| it.modified()).ok();
    let locked = written(&home.state.join("ledger.lock")).filter(|_| store_lock::is_held(home));
    written(definition).is_some_and(|installed| locked.is_none_or(|locked| locked >= installed))
}

fn ensure_stopped(Context { home, .. }: &Context, patience: Duration) -> Result<()> {
    let started = Instant::now();
    loop {
        let watcher = Control::new(&home.exporter()).is_watched();
        let watcher = watcher.then(|| Status::read(&home.exporter()).pid);
        let holder = store_lock::running(home).map(|it| it.pid).or(watcher);
        match holder {
            None if !store_lock::is_held(home) => return Ok(()),
            _ if started.elapsed() < patience => std::thread::sleep(Duration::from_millis(100)),
            Some(pid) => {
                bail!("tokenledger still runs as process {pid}; stop it, and run this again")
            }
            None => {
                bail!("another tokenledger has the ledger open; let it finish, and run this again")
            }
        }
    }
}
