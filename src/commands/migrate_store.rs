//! `tokenledger migrate-store`

use std::process::ExitCode;

use anyhow::{Context as _, Result, ensure};
use tokenledger_access::AccessStorage;

use super::restore::{adopt_tokens, requests_in};
use crate::config::Context;
use crate::ledger::{open, store_lock};
use crate::runtime;
use crate::terminal::progress;

#[derive(clap::Args)]
pub struct Args {
    /// The server's HTTP address [default: clickhouse.url]
    #[arg(long, value_name = "URL")]
    to: Option<String>,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let mut context = Context::load()?;
        let clickhouse = &mut context.settings.clickhouse;
        clickhouse.url = self.to.or(clickhouse.url.take());
        let folder = open::embedded_folder(&context.home);
        ensure!(folder.exists(), "there is no embedded ledger in {}", folder.display());
        runtime::block_on(async {
            let _lock = store_lock::lock_exclusively(&context.home).await?;
            let server = open::server_to_change(&context).await?;
            let server = server.context("name the server with --to or clickhouse.url")?;
            let embedded = open::embedded(&context).await?;

            let bar = progress::bar("Copying the ledger", None);
            embedded.copy_to(&server).await.context("the copy stopped; it is safe to run again")?;
            drop(bar);
            let tokens = AccessStorage::Embedded(&context.home.data).snapshot().await?;
            adopt_tokens(&AccessStorage::Server(&server), &tokens).await?;
            eprintln!(
                "Copied {}; the server holds {}.\n\
                 Start the receiver with clickhouse.url set. Once you are content, delete {}.",
                requests_in(&embedded).await?,
                requests_in(&server).await?,
                folder.display()
            );
            Ok(ExitCode::SUCCESS)
        })
    }
}
