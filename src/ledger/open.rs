//! Opens the store as the settings describe it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use tokenledger_access::Access;
use tokenledger_exporter::client::Home;
use tokenledger_files::create_private_dir;
use tokenledger_proto::Names;
use tokenledger_store::prices::{FromFiles, PriceFiles};
use tokenledger_store::{
    DATABASE, DEFAULT_WORKSPACE, Definitions, Server, ServerOptions, SpoolOptions, Store,
    StoreError, Workspace, WorkspaceKind, notice,
};

use crate::config::{Billing, ClickHouse, Context, Settings};
use crate::zone::Zone;

const DECISIONS: &str = "decisions";
const SPOOL: &str = "spool";
const EARLIER_PRICES: &str = "the earlier prices still apply";

/// The store of a receiver, which holds the home's lock. A server may be down: rows then go to
/// the [`spool`], and the server is prepared when it answers.
pub async fn store(context: &Context) -> Result<Store> {
    let Some(server) = server(&context.settings)? else { return embedded_to_serve(context).await };
    let store = Store::new(server);
    let definitions = definitions(context)?;
    // Preparing would wait for a server that is asleep.
    let prepare = async {
        store.check().await?;
        store.prepare(&definitions).await
    };
    match prepare.await {
        Err(error) if matches!(error.downcast_ref(), Some(StoreError::Unavailable(_))) => {
            tracing::warn!("starting without ClickHouse: {error:#}");
        }
        outcome => outcome.context("cannot use the ClickHouse server")?,
    }
    Ok(store)
}

/// The tokens and workspaces of `store`. The caller holds the home's lock.
pub async fn access(context: &Context, store: Store) -> Result<Access> {
    create_private_dir(&context.home.data)?;
    store.note_spool(context.home.data.join(SPOOL));
    Access::open(store, &context.home.data, decisions(context)?, context.home.salt()?).await
}

/// The server that the settings name, if any. Nothing is sent to it, or defined on it, yet.
pub fn server(settings: &Settings) -> Result<Option<Server>> {
    let ClickHouse { url, user, password, database, cluster } = &settings.clickhouse;
    let Some(url) = filled(url) else { return Ok(None) };
    let options = ServerOptions {
        url,
        user: filled(user),
        password: password.as_deref().filter(|password| !password.is_empty()),
        database: filled(database).unwrap_or(DATABASE),
        cluster: filled(cluster),
    };
    Server::new(&options).map(Some)
}

/// That server with its tables, for a command that changes it without a receiver.
pub async fn server_to_change(context: &Context) -> Result<Option<Store>> {
    let Some(store) = server(&context.settings)?.map(Store::new) else { return Ok(None) };
    let prepared = store.prepare_if_behind(&definitions(context)?).await;
    prepared.context("cannot use the ClickHouse server")?;
    Ok(Some(store))
}

pub fn is_on_server(settings: &Settings) -> bool {
    filled(&settings.clickhouse.url).is_some()
}

fn filled(setting: &Option<String>) -> Option<&str> {
    setting.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

/// The embedded engine cannot be away, and would share the spool's disk, so it has none.
pub fn spool(context: &Context) -> Result<Option<SpoolOptions>> {
    let Context { home, settings } = context;
    if !is_on_server(settings) {
        return Ok(None);
    }
    create_private_dir(&home.data)?;
    Ok(Some(SpoolOptions {
        folder: home.data.join(SPOOL),
        max_bytes: u64::from(settings.spool.max_mib) << 20,
        max_wait: Duration::from_millis(settings.spool.after_ms.into()),
        definitions: definitions(context)?,
    }))
}

/// The ledger in this home, whatever `clickhouse.url` says, with the prices of this home's files and
/// the settings that its last receiver gave it. The caller holds the home's lock.
pub async fn embedded(context: &Context) -> Result<Store> {
    let prices = prices_if_sound(&context.home);
    let are_sound = prices.is_some();
    let prices = prices.unwrap_or_else(|| price_files(&context.home).stand_in());
    let (definitions, store) =
        (with_prices(context, prices)?, super::embedded::open(context).await?);
    store.prepare_if_behind(&definitions).await?;
    // A ledger that cannot be written, as on a full disk, is still read.
    if are_sound && let Err(error) = store.store_prices(&definitions).await {
        notice(&format!("{EARLIER_PRICES}: {error:#}"));
    }
    if !store.follows(&definitions).await? {
        notice(
            "the ledger has other billing or plan settings than these; `tokenledger up` or `tokenledger export` applies them",
        );
    }
    with_decisions(context, store).await
}

/// The same with this home's settings, for a receiver.
pub async fn embedded_to_serve(context: &Context) -> Result<Store> {
    let (definitions, store) = (definitions(context)?, super::embedded::open(context).await?);
    store.prepare(&definitions).await?;
    with_decisions(context, store).await
}

async fn with_decisions(context: &Context, store: Store) -> Result<Store> {
    // The receiver makes the copy where there is none, which spares every report the query.
    let copy = context.home.state.join(DECISIONS);
    if copy.exists() {
        store.sync_decisions(&copy).await?;
    }
    Ok(store)
}

/// The copy of the ledger's deletions, moves and retention. Each store has its own.
pub fn decisions(Context { home, settings }: &Context) -> Result<PathBuf> {
    create_private_dir(&home.state)?;
    let Some(server) = server(settings)? else { return Ok(home.state.join(DECISIONS)) };
    let database = filled(&settings.clickhouse.database).unwrap_or(DATABASE);
    let place =
        Names::new(DECISIONS.as_bytes(), true).hash(&format!("{}/{database}", server.address()));
    Ok(home.state.join(format!("{DECISIONS}-{place}")))
}

pub fn embedded_folder(home: &Home) -> PathBuf {
    home.data.join("ledger")
}

pub fn price_files(home: &Home) -> PriceFiles {
    PriceFiles {
        own: home.config.join("prices.toml"),
        catalogue: home.state.join("catalogue-prices.json"),
    }
}

/// Says what is wrong with files that are not.
pub fn prices_if_sound(home: &Home) -> Option<FromFiles> {
    price_files(home)
        .read()
        .inspect_err(|error| notice(&format!("{EARLIER_PRICES}: {error:#}")))
        .ok()
}

pub fn definitions(context: &Context) -> Result<Definitions> {
    with_prices(context, price_files(&context.home).read()?)
}

fn with_prices(context: &Context, prices: FromFiles) -> Result<Definitions> {
    Ok(Definitions {
        prices,
        metered: context.settings.billing == Billing::Metered,
        default_workspace: default_workspace(&context.settings)?,
        follow_workspace: Arc::new(context.follow(|settings| default_workspace(settings).ok())),
        follow_strictness: Arc::new(context.follow_privacy()),
        run_settings: context.settings.run_settings(),
    })
}

pub fn default_workspace(settings: &Settings) -> Result<Workspace> {
    let zone =
        Zone::named_or_local(settings.timezone.as_deref()).context("the timezone setting")?;
    let workspace = Workspace {
        name: DEFAULT_WORKSPACE.into(),
        kind: WorkspaceKind::Subscription,
        plan_name: settings.plan_name.clone(),
        plan_price_usd: settings.plan_price,
        renewal_day: settings.renewal_day,
        timezone: zone.name(),
    };
    workspace.check()?;
    Ok(workspace)
}
