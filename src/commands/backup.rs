//! `tokenledger backup`

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, Result, ensure};
use indicatif::HumanBytes;
use tokenledger_access::AccessStorage;
use tokenledger_files::durable::Draft;
use tokenledger_store::{Backup, Store};

use crate::config::Context;
use crate::ledger::{Ledger, engine, open};
use crate::runtime;
use crate::terminal::progress;

#[derive(clap::Args)]
pub struct Args {
    /// The file to write, or - for standard output. It may replace an earlier backup, but no
    /// other file
    file: PathBuf,
    /// Leave out the hashes of tokens and the salts of workspaces, which a reader cannot see
    #[arg(long)]
    no_tokens: bool,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let context = Context::load()?;
        if self.file == Path::new("-") {
            ensure!(!io::stdout().is_terminal(), "a backup is binary; send it to a file or a pipe");
            // As text, because a closed pipe is a quiet exit elsewhere and here is a failure.
            self.write(&context, io::stdout().lock())
                .map_err(|error| anyhow::anyhow!("{error:#}"))?;
        } else {
            let name = self.file.display();
            let bytes = self.save(&context).with_context(|| format!("cannot back up to {name}"))?;
            eprintln!("Wrote {name} ({}).", HumanBytes(bytes));
        }
        Ok(ExitCode::SUCCESS)
    }

    /// The file appears whole or not at all, and only its owner can read it. Returns its size.
    fn save(&self, context: &Context) -> Result<u64> {
        let path = std::path::absolute(&self.file)?;
        if let Ok(existing) = path.metadata() {
            ensure!(existing.is_file(), "it is not a file; name the file to write");
            let is_replaceable = existing.len() == 0 || Backup::open(File::open(&path)?).is_ok();
            ensure!(is_replaceable, "it exists, and is not an earlier backup");
        }
        let draft = Draft::new(&path)?;
        self.write(context, draft.file())?;
        draft.commit()?;
        Ok(path.metadata()?.len())
    }

    fn write(&self, context: &Context, output: impl Write) -> Result<()> {
        let mut output = BufWriter::new(output);
        engine::ensure_possible(context)?;
        // Opening would make an empty ledger, and its backup could replace a good one.
        let is_there =
            open::is_on_server(&context.settings) || open::embedded_folder(&context.home).exists();
        ensure!(is_there, "there is no ledger in {}", context.home.data.display());
        runtime::block_on(async {
            let ledger = Ledger::connect(context).await?;
            let server = open::server(&context.settings)?.map(Store::new);
            let storage = server
                .as_ref()
                .map_or(AccessStorage::Embedded(&context.home.data), AccessStorage::Server);
            let access = match self.no_tokens {
                true => Vec::new(),
                false => {
                    storage.snapshot().await.context("cannot read the tokens; see --no-tokens")?
                }
            };
            let bar = progress::bar("Backing up", None);
            tokenledger_store::back_up(
                async |query| ledger.query(query).await,
                &access,
                bar.wrap_write(&mut output),
            )
            .await
        })?;
        Ok(output.flush()?)
    }
}
