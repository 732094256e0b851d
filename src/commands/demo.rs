//! `tokenledger up --demo`

use std::net::TcpListener;
use std::process::ExitCode;

use anyhow::{Context as _, Result, bail};
use jiff::{Timestamp, ToSpan, Zoned};
use tempfile::TempDir;
use tokenledger_exporter::client::Home;
use tokenledger_files::write_private;

use super::{dashboard, report};
use crate::config::{ANY_PORT, Context, Settings};
use crate::ledger::store_lock::{self, LockState};
use crate::ledger::{Ledger, open};
use crate::runtime;
use crate::serving::Serving;
use crate::zone::Zone;

const DAYS_INTO_CYCLE: i32 = 19;

/// The demo's context, and its folder, which is removed when dropped. Of the user's own settings
/// it takes only those that cannot lead to their ledger.
pub fn context(user: &Context) -> Result<(Context, TempDir)> {
    let folder =
        TempDir::with_prefix("tokenledger-demo-").context("cannot create the demo's directory")?;
    let own = user.settings.clone();
    let now = now(user)?;
    let settings = Settings {
        // On the usual ports, real usage would arrive here and be thrown away with the rest.
        http: ANY_PORT.into(),
        grpc: ANY_PORT.into(),
        sql: if TcpListener::bind(&own.sql).is_ok() { own.sql } else { ANY_PORT.into() },
        privacy_is_fixed: true,
        sql_password: own.sql_password,
        engine: own.engine,
        engine_sha256: own.engine_sha256,
        log: own.log,
        log_format: own.log_format,
        timezone: own.timezone,
        plan_name: "Max 5x".into(),
        plan_price: Some(100.0),
        renewal_day: now.date().checked_sub(DAYS_INTO_CYCLE.days())?.day().unsigned_abs(),
        agents: vec!["none".into()],
        ..Settings::default()
    };
    let home = Home::in_folder(folder.path(), user.home.cache.clone());
    // For the commands that are given this home: real history must stay out of it.
    let nowhere = serde_json::to_string(&folder.path().join("no-history"))?;
    let file = format!("catch_up = false\nagents = [\"none\"]\nclaude_dirs = [{nowhere}]\n");
    write_private(&home.config_file(), file.as_bytes())?;
    Ok((Context { home, settings }, folder))
}

fn now(context: &Context) -> Result<Zoned> {
    let zone = Zone::named_or_local(context.settings.timezone.as_deref())?;
    Ok(Timestamp::now().to_zoned(zone.rules().clone()))
}

/// `context` is the demo's own.
pub async fn run(context: &Context, once: bool) -> Result<ExitCode> {
    let stop = runtime::stop_signal()?;
    let LockState::Acquired(lock) = store_lock::find_or_lock(&context.home).await? else {
        bail!("the demo's directory is in use")
    };
    let serving = Serving::start(context, lock, open::embedded_to_serve(context).await?).await?;
    let shown = stop.run_until_cancelled(show(context, &serving)).await;
    if !once && matches!(shown, Some(Ok(()))) {
        eprintln!();
        serving.describe();
        dashboard::announce(context, &serving.running).await;
        eprintln!(
            "\nFrom another terminal, give `report`, `query` or `dashboard` the demo's home:"
        );
        eprintln!("  TOKENLEDGER_HOME={} tokenledger report daily", context.home.config.display());
        eprintln!("Ctrl-C stops the demo and removes it.");
        stop.cancelled().await;
    }
    serving.stop().await;
    shown.transpose().map(|_| ExitCode::SUCCESS)
}

async fn show(context: &Context, serving: &Serving) -> Result<()> {
    eprintln!("Filling a throwaway ledger with a made-up month. Your own is not touched.");
    let local = serving.receiver.local();
    tokenledger_demo::send_month(&now(context)?, local.http, &local.token).await?;
    report::print_summary(context, &Ledger::Opened { store: serving.store.clone(), _lock: None })
        .await
}
