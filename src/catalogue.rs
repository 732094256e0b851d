//! Fetches a public catalogue of prices, on request or each day.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, ensure};
use jiff::{SignedDuration, Timestamp};
use reqwest::{Certificate, Url};
use tokenledger_store::prices::Update;

use crate::config::{Context, Settings};
use crate::ledger::open;

pub const LITELLM: &str =
    "https://raw.githubusercontent.com/BerriAI/litellm/main/model_prices_and_context_window.json";
const MAX_MIB: u64 = 64;
const TIMEOUT: Duration = Duration::from_secs(120);
const LIFETIME: SignedDuration = SignedDuration::from_hours(24);
/// Also how soon a failure is tried again.
const CHECK_INTERVAL: Duration = Duration::from_secs(60 * 60);

/// Takes in the catalogue at `place`, a file or an address.
pub async fn update(context: &Context, place: &str, saves: bool) -> Result<Update> {
    let place = place.trim();
    let url = Url::parse(place).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    // The name is stored with each price, so it has no password, token or folder.
    let (name, json) = match url {
        Some(url) => {
            let name = url.origin().ascii_serialization() + url.path();
            (name, download(&context.settings, url).await)
        }
        None => {
            let name = Path::new(place).file_name().unwrap_or_default();
            (name.to_string_lossy().into_owned(), read(place))
        }
    };
    let failure = format!("cannot update the prices from {name}, so they stay as they were");
    let files = open::price_files(&context.home);
    let update = move || {
        let json = json?;
        ensure!(json.len() as u64 <= MAX_MIB << 20, "it is over {MAX_MIB} MiB");
        files.update(&json, &name, Timestamp::now(), saves)
    };
    tokio::task::spawn_blocking(update).await?.context(failure)
}

fn read(path: &str) -> Result<Vec<u8>> {
    let mut json = Vec::new();
    File::open(path)?.take((MAX_MIB << 20) + 1).read_to_end(&mut json)?;
    Ok(json)
}

async fn download(settings: &Settings, url: Url) -> Result<Vec<u8>> {
    let mut client = reqwest::Client::builder()
        .timeout(TIMEOUT)
        .user_agent(concat!("tokenledger/", env!("CARGO_PKG_VERSION")));
    if matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
        client = client.no_proxy();
    }
    if let Some(path) = &settings.ca_cert {
        let pem = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        client = client.tls_certs_merge(Certificate::from_pem_bundle(&pem)?);
    }
    let without_url = |error: reqwest::Error| anyhow!(error.without_url());
    let response = client.build()?.get(url).send().await;
    let mut response = response.and_then(|it| it.error_for_status()).map_err(without_url)?;
    let mut json = Vec::new();
    while json.len() as u64 <= MAX_MIB << 20
        && let Some(chunk) = response.chunk().await.map_err(without_url)?
    {
        json.extend(chunk);
    }
    Ok(json)
}

/// With the setting `update_prices`, once a day. It never returns.
pub async fn keep_updating(context: &Context) {
    if !context.settings.update_prices {
        return std::future::pending().await;
    }
    loop {
        let last = open::price_files(&context.home).last_update().unwrap_or_default();
        // A time in the future is that of a clock that was wrong.
        if last.is_none_or(|last| Timestamp::now().duration_since(last).abs() >= LIFETIME) {
            match update(context, &context.settings.price_catalogue, true).await {
                Ok(Update { added, changed, .. }) => {
                    let (added, changed) = (added.len(), changed.len());
                    tracing::info!("updated the prices: {added} new, {changed} changed");
                }
                Err(error) => tracing::warn!("{error:#}"),
            }
        }
        tokio::time::sleep(CHECK_INTERVAL).await;
    }
}
