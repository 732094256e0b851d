//! The part of `setup` that is for coding agents besides Claude Code.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, bail};
use tokenledger_exporter::Agent;
use tokenledger_files::durable::dir_of;
use tokenledger_setup::settings::Telemetry;
use tokenledger_setup::settings::agents::{
    self, AgentReceipt, AgentReceipts, KINDS, Kind, Receiver, State,
};

use super::Args;
use super::edit::Edit;
use crate::config::Context;

struct Job<'a> {
    args: &'a Args,
    context: &'a Context,
    /// `--remove` can do without.
    receiver: Option<&'a Receiver>,
    receipts: AgentReceipts,
}

/// False if a file had to be left alone. One agent's trouble does not hold up the others.
pub(super) fn set_up(
    args: &Args,
    context: &Context,
    telemetry: Option<&Telemetry>,
) -> Result<bool> {
    let client = context.client();
    let receiver = telemetry.map(|telemetry| Receiver::of(&client, telemetry)).transpose();
    let receiver = if args.remove { receiver.unwrap_or_default() } else { receiver? };
    let receipts = AgentReceipts::load(&context.home, |warning| eprintln!("Warning: {warning}."))?;
    let mut job = Job { args, context, receiver: receiver.as_ref(), receipts };
    let chosen = if args.remove { agents::every(&client) } else { agents::chosen(&client)? };
    let mut is_whole = true;
    for kind in KINDS {
        is_whole &= job.set_up(kind, chosen.iter().find(|agent| agent.name() == kind.name));
    }
    Ok(is_whole)
}

impl Job<'_> {
    fn set_up(&mut self, kind: &Kind, agent: Option<&Agent>) -> bool {
        let is_named = self.context.settings.agents.iter().any(|name| name == kind.name);
        let mut paths = BTreeSet::from_iter(agent.iter().flat_map(|it| kind.files(it, is_named)));
        let mut to = self.receiver.filter(|_| agent.is_some() && !self.args.remove);
        if let Some(obstacle) = to.and_then(|to| kind.obstacle(to)) {
            if !paths.is_empty() {
                eprintln!("Only {}'s files are used: {obstacle}.", kind.title);
            }
            (to, paths) = (None, BTreeSet::new());
        }
        // What an earlier `setup` wrote follows the receiver, or is taken back.
        let written = self.receipts.files.iter().filter(|(_, it)| it.agent == kind.name);
        paths.extend(written.map(|it| it.0.clone()).filter(|it| to.is_none() || it.exists()));

        let mut is_whole = true;
        for path in &paths {
            if let Err(error) = self.change(kind, path, to) {
                eprintln!("tokenledger: {}'s settings are left alone: {error:#}", kind.title);
                is_whole = false;
            }
        }
        if let Some(to) = to.filter(|_| is_whole && !paths.is_empty() && !self.args.print) {
            eprintln!(
                "{} sends its telemetry to {} from its next start. It holds {}, which the receiver \
                 drops, so let nothing there pass it on.",
                kind.title, to.destination, kind.content
            );
        }
        is_whole
    }

    fn change(&mut self, kind: &Kind, path: &Path, to: Option<&Receiver>) -> Result<()> {
        let Some(edit) = self.edit(kind, path, to)? else { return Ok(()) };
        edit.show(self.args);
        if self.args.print {
            return Ok(());
        }
        let earlier = self.receipts.files.get(path);
        let has_made_folder =
            earlier.is_some_and(|it| it.has_made_folder) || !dir_of(path).exists();
        to.map_or(Ok(()), |to| to.write_authority(&self.context.client()))?;
        edit.handle()?;
        if to.is_some_and(Receiver::has_token) {
            edit.warn_of_shared_token();
        }
        if has_made_folder && edit.wanted.text.is_none() {
            // It stays if it holds anything.
            let _ = std::fs::remove_dir(dir_of(path));
        }
        let receipt = |texts| AgentReceipt { agent: kind.name.into(), has_made_folder, texts };
        match edit.receipt() {
            Some(texts) => self.receipts.files.insert(path.into(), receipt(texts)),
            None => self.receipts.files.remove(path),
        };
        self.receipts.save(&self.context.home)
    }

    /// `None` for a file that has nothing of ours, and is to get nothing.
    fn edit(&self, kind: &Kind, path: &Path, to: Option<&Receiver>) -> Result<Option<Edit>> {
        let receipt = self.receipts.files.get(path);
        let is_unknown = receipt.is_none() && to.is_none();
        let file = match kind.read(path) {
            Err(_) if is_unknown => return Ok(None),
            file => file?,
        };
        let bare = file.holding(match (receipt, self.receiver) {
            (Some(receipt), _) => kind.undo(&file, &receipt.texts)?,
            (None, Some(receiver)) if is_unknown => kind.undo_without_receipt(&file, receiver)?,
            _ => file.text.clone(),
        })?;
        let Some(to) = to else {
            let is_changed = !is_unknown || bare.text != file.text;
            let wanted = file.holding(bare.text.clone())?;
            return Ok(is_changed.then_some(Edit { file, bare, wanted }));
        };
        // An earlier `setup` may have replaced that collector already.
        if let before @ State::Elsewhere(other) = &kind.state(&bare, to)
            && *before == kind.state(&file, to)
            && !self.args.force
        {
            let refusal = format!(
                "{} already sends its telemetry to {other}. --force replaces that. Its files are \
                 read either way",
                path.display()
            );
            if !self.args.print {
                bail!(refusal);
            }
            eprintln!("Warning: {refusal}.");
        }
        let wanted = file.holding(Some(file.text_with(&kind.apply(&bare, to)?)?))?;
        Ok(Some(Edit { file, bare, wanted }))
    }
}

/// For a machine that sends elsewhere: how to add the agents that it has.
pub fn unsent_agents(context: &Context) -> Option<String> {
    let client = context.client();
    let unsent = agents::unsent(&client).ok().filter(|unsent| !unsent.is_empty())?;
    let chosen = agents::chosen(&client).ok()?;
    Some(format!(
        "The usage of {} is not sent. To send it, put `agents = {:?}` in {}",
        Vec::from_iter(unsent.iter().map(Agent::name)).join(", "),
        Vec::from_iter(chosen.iter().chain(&unsent).map(Agent::name)),
        context.home.config_file().display()
    ))
}
