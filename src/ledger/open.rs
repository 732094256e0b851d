//! Opens the store as the settings describe it.

use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use tokenledger_receiver::engine;
use tokenledger_receiver::prices::PriceBook;
use tokenledger_receiver::store::{
    DEFAULT_WORKSPACE, Definitions, Embedded, Store, Workspace, WorkspaceKind,
};

use crate::config::{Billing, Context, Settings};
use crate::home::{create_private_folder, read_text};
use crate::terminal::progress::Steps;
use crate::zone::Zone;

/// The caller holds the home's claim.
pub async fn store(context: &Context) -> Result<Store> {
    let definitions = definitions(context)?;
    let workspace = default_workspace(&context.settings)?;
    let context = context.clone();
    let embedded = tokio::task::spawn_blocking(move || {
        create_private_folder(&context.home.data)?;
        Embedded::open(&engine(&context)?, &context.home.data.join("ledger"))
    });
    let store = Store::new(embedded.await??);
    store.prepare(&definitions).await?;
    store.set_workspace(&workspace).await?;
    Ok(store)
}

/// The engine's path. The first call on a machine fetches it.
pub fn engine(context: &Context) -> Result<PathBuf> {
    match &context.settings.engine {
        Some(path) => {
            ensure!(
                path.is_file(),
                "TOKENLEDGER_ENGINE, or `engine` in config.toml, names no file: {}",
                path.display()
            );
            Ok(std::path::absolute(path)?)
        }
        None => engine::fetch_once(&context.home.cache, &Steps::default()),
    }
}

fn definitions(context: &Context) -> Result<Definitions> {
    let path = context.home.config.join("prices.toml");
    let overrides = read_text(&path)?.unwrap_or_default();
    let prices = PriceBook::built_in()
        .overridden_by(&overrides)
        .with_context(|| format!("cannot use {}", path.display()))?;
    Ok(Definitions { metered: context.settings.billing == Billing::Metered, prices })
}

fn default_workspace(settings: &Settings) -> Result<Workspace> {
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
