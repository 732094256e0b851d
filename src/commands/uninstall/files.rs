//! The files of a home, by whether they go with the ledger.
//!
//! They are known by name, since `TOKENLEDGER_HOME` can be a folder that holds other things too.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tokenledger_exporter::Outbox;
use tokenledger_exporter::client::Home;
use tokenledger_proto::undelivered;
use tokenledger_setup::program;

/// A `*` at the end stands for anything.
const PASSING_STATE: &[&str] = &[
    "credentials.json",
    "desktop-alerts.json",
    "forecast.json",
    "forecast.wanted",
    "grafana",
    "grafana-password",
    "guard",
    "ledger.lock",
    "ports.json",
    program::COPY_FOLDER,
    "receiver.json",
    "reload",
    "service.log",
    "setup.json",
    "setup-agents.json",
    "sql-password",
    "stand-in.*",
    "tokenledger-run-env-*",
    "trusted",
    "values.json",
    "values.wanted",
    ".tmp*",
];
/// With these, a ledger that is kept knows this machine, its hashes and its deletions again.
const LEDGERS_STATE: [&str; 7] = [
    "last-export.json",
    "salt",
    "machine.json",
    "decisions*",
    "history.json",
    "catalogue-prices.json",
    "tls",
];
const DATA: [&str; 4] = ["ledger", "spool", "access.json", "access-copy.json"];
const CONFIG: [&str; 2] = ["config.toml", "prices.toml"];
const CACHE: [&str; 1] = ["engine-*"];

pub(super) struct Files {
    pub(super) going: Vec<PathBuf>,
    /// With what each is.
    pub(super) staying: Vec<(PathBuf, &'static str)>,
}

impl Files {
    pub(super) fn of(home: &Home, with_ledger: bool) -> Self {
        let mut files = Self { going: named(&home.state, PASSING_STATE), staying: Vec::new() };
        let mut sort = |paths: Vec<PathBuf>, stays: bool, what| match stays {
            true => files.staying.extend(paths.into_iter().map(|path| (path, what))),
            false => files.going.extend(paths),
        };
        let (data, keeps) = (named(&home.data, &DATA), !with_ledger);
        let is_unsent = keeps && has_unsent(home);
        // The salt also goes with what another machine's ledger holds of this one.
        let has_history = !data.is_empty() || home.exporter().exists();
        sort(data, keeps, "the ledger");
        sort(named(&home.state, &LEDGERS_STATE), keeps && has_history, "goes with the ledger");
        sort(named(&home.config, &CONFIG), keeps, "your settings");
        sort(named(&home.state, &["exporter"]), is_unsent, "holds usage that is not delivered yet");
        sort(
            named(&home.cache, &CACHE),
            is_cache_shared(home),
            "the engine, which your usual home uses too",
        );
        files
    }

    pub(super) fn remove(&self, home: &Home) -> Result<()> {
        for path in &self.going {
            let is_dir = path.symlink_metadata().is_ok_and(|it| it.is_dir());
            let removed = if is_dir { fs::remove_dir_all(path) } else { fs::remove_file(path) };
            removed.with_context(|| format!("cannot remove {}", path.display()))?;
        }
        // Each stays if it holds anything.
        let is_usual = Home::usual().is_some_and(|usual| usual.state == home.state);
        for folder in [&home.cache, &home.state, &home.data, &home.config] {
            // The platform's folders can be two levels below one that is named after us.
            let ours = folder.ancestors().take(3).position(|it| it.ends_with("tokenledger"));
            let above = ours.filter(|_| is_usual).unwrap_or(0);
            folder.ancestors().take(above + 1).for_each(|it| drop(fs::remove_dir(it)));
        }
        Ok(())
    }
}

fn named(folder: &Path, names: &[&str]) -> Vec<PathBuf> {
    let is_named = |path: &PathBuf| {
        let file = path.file_name().unwrap_or_default().to_string_lossy();
        names
            .iter()
            .any(|name| name.strip_suffix('*').map_or(file == *name, |it| file.starts_with(it)))
    };
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths = Vec::from_iter(entries.map(|entry| entry.path()).filter(is_named));
    paths.sort();
    paths
}

pub(super) fn has_unsent(home: &Home) -> bool {
    let outbox = Outbox::new(&home.exporter());
    let counts =
        [outbox.count(), outbox.waiting().count(), outbox.set_aside_batches().map(|it| it.len())];
    let mut of_runs = fs::read_dir(home.exporter().join(undelivered::DIR)).into_iter().flatten();
    of_runs.next().is_some() || counts.into_iter().any(|count| count.is_ok_and(|count| count > 0))
}

fn is_cache_shared(home: &Home) -> bool {
    Home::usual()
        .is_some_and(|usual| usual.state != home.state && usual.state.join("ledger.lock").exists())
}
