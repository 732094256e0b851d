//! `tokenledger hook`. It runs inside an agent's work, so whatever goes wrong it succeeds.

use std::io::{self, Read, Write};
use std::panic::{UnwindSafe, catch_unwind};
use std::process::ExitCode;

use anyhow::{Context as _, Result, ensure};
use jiff::Timestamp;
use tokenledger_exporter::Hook;
use tokenledger_proto::context::RUN_ID_VARIABLE;

use crate::config::Context;

const MAX_PAYLOAD_MIB: u64 = 64;

#[derive(clap::Args)]
pub struct Args {
    /// What runs the hook, such as codex, opencode or claude-code
    #[arg(long, value_name = "NAME", default_value = "other")]
    harness: String,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        // A harness reads standard output as the hook's verdict, so that stays empty.
        fail_open(|| self.record())
    }

    fn record(&self) -> Result<()> {
        let (now, payload) = (Timestamp::now(), read_payload()?);
        let hook = Hook {
            options: &Context::load()?.client().options()?,
            harness: &self.harness.trim().to_lowercase(),
            run_id: &std::env::var(RUN_ID_VARIABLE).unwrap_or_default(),
            now,
        };
        hook.record(&payload)
    }
}

pub(super) fn fail_open(work: impl FnOnce() -> Result<()> + UnwindSafe) -> Result<ExitCode> {
    if let Ok(Err(error)) = catch_unwind(work) {
        let _ = writeln!(io::stderr(), "tokenledger: {error:#}");
    }
    Ok(ExitCode::SUCCESS)
}

pub(super) fn read_payload() -> Result<Vec<u8>> {
    let mut payload = Vec::new();
    let mut input = io::stdin().lock();
    let read = input.by_ref().take(MAX_PAYLOAD_MIB << 20).read_to_end(&mut payload);
    // The rest is read too, or the harness would get a broken pipe.
    let excess = read
        .and_then(|_| io::copy(&mut input, &mut io::sink()))
        .context("cannot read the input")?;
    ensure!(excess == 0, "the input is over {MAX_PAYLOAD_MIB} MiB");
    Ok(payload)
}
