//! Desktop notifications of this machine's own limits, where its receiver is another machine's and
//! so cannot reach this desktop.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use reqwest::Method;
use tokenledger_alerts::{OwnAccount, Raised};
use tokenledger_exporter::client::Remote;
use tokenledger_exporter::{Trust, claude_dirs, signed_in_account};
use tokenledger_files::versioned;
use tokenledger_proto::forecast::{ACCOUNT, ROUTE};

use crate::config::Context;
use crate::zone::Zone;

const VERSION: u32 = 1;
const FILE: &str = "desktop-alerts.json";
const LOOK_EVERY: Duration = Duration::from_secs(30);
/// Lets the watcher send what was waiting.
const FIRST_DELAY: Duration = Duration::from_secs(3);
/// With no desktop, or a destination that has no forecasts. The first failure is tried sooner.
const PAUSE_AFTER_FAILURES: Duration = Duration::from_secs(5 * 60);

pub(super) async fn keep_notifying(load: impl Fn() -> Result<Context>) -> Infallible {
    let (mut pause, mut last_failure, mut raised) = (FIRST_DELAY, None, None);
    loop {
        tokio::time::sleep(pause).await;
        // The watcher reports settings that cannot be read.
        let outcome = match load() {
            Ok(context) => notify(&context, &mut raised).await,
            Err(_) => Ok(()),
        };
        let failure = outcome.err().map(|error| format!("{error:#}"));
        if let Some(cause) = failure.as_ref().filter(|_| failure != last_failure) {
            tracing::warn!("no desktop notifications for now: {cause}");
        }
        let fails_again = failure.is_some() && last_failure.is_some();
        pause = if fails_again { PAUSE_AFTER_FAILURES } else { LOOK_EVERY };
        last_failure = failure;
    }
}

/// `raised` is kept in memory too, so that a full disk repeats nothing.
async fn notify(context: &Context, raised: &mut Option<Raised>) -> Result<()> {
    if !context.settings.alerts.names_desktop() {
        return Ok(());
    }
    let (alerts, client) = (context.settings.checked_alerts()?, context.client());
    let destination = client.destination()?;
    let is_logged_in_elsewhere = client.login()?.is_some_and(|login| !login.is_own);
    // This home's own receiver sends them, and knows more.
    if matches!(destination.trust(), Trust::Own | Trust::OwnStopped)
        || (!is_logged_in_elsewhere && client.own_receiver().is_some())
    {
        return Ok(());
    }
    let (remote, path) = (Remote::new(destination)?, context.home.state.join(FILE));
    let raised =
        raised.get_or_insert_with(|| versioned::read_if_sound(&path, VERSION).unwrap_or_default());
    let zone = Zone::named_or_local(context.settings.timezone.as_deref())?;
    for mut account in accounts(context) {
        let request = remote.request(Method::POST, ROUTE).query(&[(ACCOUNT, &account.id)]);
        account.forecasts = remote.send(request).await.context("cannot fetch the forecast")?;
        let mut after = raised.clone();
        for (channel, message) in
            alerts.own_news(&account, &mut after, (Timestamp::now(), zone.rules()))
        {
            channel.send(&message).await?;
        }
        if std::mem::replace(raised, after) != *raised {
            versioned::write(&path, VERSION, raised)?;
        }
    }
    Ok(())
}

/// Several go by the names of their Claude folders.
fn accounts(context: &Context) -> Vec<OwnAccount> {
    let mut accounts: Vec<OwnAccount> = Vec::new();
    for dir in claude_dirs(&context.settings.claude_dirs) {
        let id = signed_in_account(&dir);
        if accounts.iter().all(|account| account.id != id) {
            let label = dir.file_name().map(|name| name.to_string_lossy().into_owned());
            accounts.push(OwnAccount { id, label, forecasts: Vec::new() });
        }
    }
    if accounts.len() > 1 {
        accounts.retain(|account| !account.id.is_empty());
    }
    if let [only] = &mut accounts[..] {
        only.label = None;
    }
    accounts
}
