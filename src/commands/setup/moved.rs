//! When the receiver changes its port, the agents that `setup` pointed there follow it.

use std::path::Path;

use anyhow::{Error, Result, anyhow};
use tokenledger_exporter::client::reachable;
use tokenledger_setup::settings::agents::{AgentReceipts, KINDS};
use tokenledger_setup::settings::{Receipt, Receipts, SettingsFile};
use tokenledger_store::notice;

use crate::config::Context;
use crate::ports::{self, Move};

pub fn follow_move(context: &Context, moved: &Move) {
    let Move { key, from, to } = moved;
    notice(&format!(
        "another program listens on {from}, so {to} takes its place (--{key} chooses)"
    ));
    // Otherwise nothing that we wrote means our receiver by that address.
    if ports::was_kept(&context.home, moved) {
        let kept = ports::keep(&context.home, key, to);
        let followed =
            kept.and_then(|()| if *key == ports::HTTP { repoint(context, moved) } else { Ok(()) });
        followed.unwrap_or_else(|error| ask_for_setup(&error));
    }
}

/// The same after a change to config.toml.
pub fn follow_setting(before: &Context, after: &Context) {
    let [from, to] = [before, after].map(|it| reachable(&it.client().own_ledger.http));
    let moved = Move { key: ports::HTTP, from, to };
    if moved.from == moved.to || !matches!(before.client().chosen_endpoint(), Ok(None)) {
        return;
    }
    if before.settings.chosen.contains(ports::HTTP) || ports::was_kept(&before.home, &moved) {
        repoint(after, &moved).unwrap_or_else(|error| ask_for_setup(&error));
    } else if Receipts::load(&after.home, drop).is_ok_and(|it| !it.files.is_empty()) {
        ask_for_setup(&anyhow!("it may be meant for another program at {}", moved.from));
    }
}

fn ask_for_setup(cause: &Error) {
    notice(&format!("run `tokenledger setup` again, so that telemetry follows: {cause:#}"));
}

fn repoint(Context { home, .. }: &Context, moved: &Move) -> Result<()> {
    let warn = |warning: String| notice(&warning);
    let mut claude = Receipts::load(home, warn)?;
    for path in Vec::from_iter(claude.files.keys().cloned()) {
        let file = SettingsFile::read(path.parent().unwrap_or(Path::new("")))?;
        repoint_file(&file, claude.files.get_mut(&path).expect("one of its keys"), moved)?;
        claude.save(home)?;
    }
    let mut others = AgentReceipts::load(home, warn)?;
    for path in Vec::from_iter(others.files.keys().cloned()) {
        let receipt = others.files.get_mut(&path).expect("one of its keys");
        let Some(kind) = KINDS.iter().find(|kind| kind.name == receipt.agent) else { continue };
        repoint_file(&kind.read(&path)?, &mut receipt.texts, moved)?;
        others.save(home)?;
    }
    Ok(())
}

fn repoint_file(file: &SettingsFile, receipt: &mut Receipt, moved: &Move) -> Result<()> {
    let (from, to) = (format!("http://{}", moved.from), format!("http://{}", moved.to));
    let with = replace_address(&receipt.with, &from, &to);
    let text = file.text.as_deref().map(|text| replace_address(text, &from, &to));
    if with != receipt.with && text != file.text {
        file.ensure_replaceable()?;
        file.replace(text.as_deref())?;
        receipt.with = with;
        notice(&format!("{} now sends to {to}, from its agent's next start", file.path.display()));
    }
    Ok(())
}

/// Port 4318 is not the start of port 43180.
fn replace_address(text: &str, from: &str, to: &str) -> String {
    let mut parts = text.split(from);
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |done, rest| {
        let is_longer = rest.starts_with(|next: char| next.is_ascii_digit());
        done + if is_longer { from } else { to } + rest
    })
}
