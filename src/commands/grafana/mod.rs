//! `tokenledger grafana`

mod data_source;
mod files;
mod launcher;

use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, Result, ensure};
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use self::data_source::DataSource;
use self::launcher::{Launch, Launcher};
use super::up::{self, Visit};
use crate::config::Context;
use crate::ledger::open;
use crate::runtime;

const USUAL_PORT: u16 = 3000;
const PASSWORD_FILE: &str = "grafana-password";

#[derive(clap::Args)]
pub struct Args {
    /// Grafana's port on 127.0.0.1 [default: 3000, or a free one]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    port: Option<u16>,
    /// Only write the provisioning files and the dashboards there, for a Grafana of your own
    #[arg(long, value_name = "DIR", conflicts_with = "port")]
    write: Option<PathBuf>,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let context = Context::load()?;
        if let Some(folder) = &self.write {
            return write_only(&context, folder).map(|()| ExitCode::SUCCESS);
        }
        let (launcher, port) = (Launcher::find()?, free_port(self.port)?);
        let serve = async |context: &Context, source: DataSource, stop: &CancellationToken| {
            let admin_password = context.home.secret(PASSWORD_FILE)?;
            let command = launcher.command(&Launch { context, source, port, admin_password })?;
            eprintln!("Grafana starts on http://127.0.0.1:{port}, {launcher}. Ctrl-C stops it.");
            let file = context.home.state.join(PASSWORD_FILE);
            eprintln!("Sign in as `admin`; the password is in {}.", file.display());
            run_until(command.into(), stop).await
        };
        if let Some(source) = DataSource::on_server(&context.settings)? {
            ensure!(
                source.password.is_some(),
                "set LEDGER_SQL_PASSWORD to the password of ClickHouse's read-only user `{}`",
                source.user
            );
            runtime::block_on(async { serve(&context, source, &runtime::stop_signal()?).await })?;
            return Ok(ExitCode::SUCCESS);
        }
        up::with_receiver(context, async |Visit { context, running, stop, .. }| {
            serve(context, DataSource::of_receiver(&running)?, stop).await
        })
    }
}

fn write_only(context: &Context, folder: &Path) -> Result<()> {
    let folder = std::path::absolute(folder)?;
    let source = DataSource::as_configured(context)?;
    files::write(context, &source, &folder, &folder.join(files::DASHBOARDS))?;
    let password = match context.settings.sql_password {
        _ if open::is_on_server(&context.settings) => "that user's password".into(),
        Some(_) => "the setting sql_password".into(),
        None => format!("in {}", crate::serving::sql_password_file(context)?.display()),
    };
    println!("Wrote the dashboards and their provisioning files. Start Grafana with:");
    println!("  GF_PATHS_PROVISIONING={}", folder.join(files::PROVISIONING).display());
    println!("  GF_PLUGINS_PREINSTALL_SYNC={}", launcher::PLUGIN);
    println!("  LEDGER_SQL_HOST={}", source.host);
    println!("  LEDGER_SQL_PORT={}", source.port);
    println!("  LEDGER_SQL_USER={}", source.user);
    println!("  LEDGER_SQL_PASSWORD=({password})");
    Ok(())
}

/// A Grafana that was installed as a service already has the usual port.
fn free_port(chosen: Option<u16>) -> Result<u16> {
    let bind = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
    let listener = match chosen {
        Some(port) => bind(port).with_context(|| format!("cannot use port {port} for Grafana"))?,
        None => bind(USUAL_PORT).or_else(|_| bind(0))?,
    };
    Ok(listener.local_addr()?.port())
}

async fn run_until(mut command: Command, stop: &CancellationToken) -> Result<()> {
    let mut child = command.spawn().context("cannot start Grafana")?;
    if let Some(status) = stop.run_until_cancelled(child.wait()).await {
        let status = status?;
        ensure!(status.success() || stop.is_cancelled(), "Grafana ended with {status}");
        return Ok(());
    }
    // Killing `docker` outright would leave its container running.
    #[cfg(unix)]
    if let Some(pid) = child.id() {
        use nix::sys::signal::{Signal, kill};
        kill(nix::unistd::Pid::from_raw(pid as i32), Signal::SIGTERM)?;
    }
    Ok(child.wait().await.map(drop)?)
}
