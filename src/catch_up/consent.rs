//! What an export that nobody asked for in so many words may send, and where.
//!
//! It goes only to the ledger that is about to be read, and it keeps to what the last export left
//! out or hid.

use anyhow::{Result, bail};
use tokenledger_exporter::{Destination, Profile, Status, Trust, claude_dirs};

use super::warn;
use crate::config::{Context, Privacy};
use crate::ledger::elsewhere::Elsewhere;
use crate::ledger::open;

pub(super) fn last_export(context: &Context) -> Profile {
    Status::read(&context.home.exporter()).profile
}

/// Whether this machine's usage goes to `elsewhere`, or without that to this home's ledger. It fails
/// for a machine that only sends, which must not be given an empty ledger of its own.
pub fn is_wanted(context: &Context, elsewhere: Option<&Elsewhere>) -> Result<bool> {
    if !context.settings.catch_up {
        return Ok(false);
    }
    let (last, client) = (last_export(context), context.client());
    let Some(receiver) = elsewhere else { return feeds_own_ledger(context, &last) };
    let (to, endpoint) = (client.destination()?, receiver.remote.endpoint());
    // An owner's token is for reading. It does not make this machine a sender.
    let is_sender =
        client.login()?.is_some_and(|it| it.is_for(endpoint)) || to.is_at(&last.endpoint);
    Ok(is_sender && to.is_at(endpoint))
}

fn feeds_own_ledger(context: &Context, last: &Profile) -> Result<bool> {
    let client = context.client();
    let to = match client.destination() {
        Ok(to) => to,
        Err(error) => {
            warn(&error);
            return Ok(false);
        }
    };
    let is_continued = to.is_at(&last.endpoint);
    if open::is_on_server(&context.settings) {
        // A machine may have `clickhouse.url` only to read reports.
        return Ok(
            matches!(to.trust(), Trust::Own | Trust::OwnStopped) && !last.endpoint.is_empty()
        );
    }
    let only_sends = client.endpoint.is_some() || (is_continued && is_there(&to, context));
    if only_sends && !client.has_ledger() && client.login()?.is_none() {
        bail!(
            "this machine sends its usage to {to}, and has no ledger of its own. Run `tokenledger \
             login {to}` to read that one, or `tokenledger up` to keep one here"
        );
    }
    Ok(match to.trust() {
        // The `endpoint` setting may name a Collector that passes it on to this home's receiver.
        Trust::Named if client.chosen_endpoint()?.is_some() => {
            is_continued && client.login()?.is_none() && client.own_receiver().is_some()
        }
        _ => true,
    })
}

/// Whether anything has ever been taken at `to`, or somebody named it.
fn is_there(to: &Destination, context: &Context) -> bool {
    to.trust() == Trust::Named || Status::read(&context.home.exporter()).last_accepted.is_some()
}

/// Flags and variables that the last export had stand in for settings that are not given now.
pub fn continued(context: &Context, is_own_ledger: bool) -> Context {
    let (last, mut context) = (last_export(context), context.clone());
    let settings = &mut context.settings;
    if last.is_strict && !settings.chosen.contains("privacy") {
        (settings.privacy, settings.privacy_is_fixed) = (Privacy::Strict, true);
    }
    if settings.machine.is_none() && !last.machine.is_empty() {
        settings.machine = Some(last.machine.clone());
    }
    if settings.claude_dirs.is_empty() && !last.claude_dirs.is_empty() {
        // A folder that this shell happens to name may be one that another's ledger must not get.
        let usual = if is_own_ledger { claude_dirs(&[]) } else { Vec::new() };
        let usual = usual.iter().filter_map(|dir| std::path::absolute(dir).ok());
        settings.claude_dirs = usual.collect();
        settings.claude_dirs.retain(|dir| !last.claude_dirs.contains(dir));
        settings.claude_dirs.extend(last.claude_dirs.iter().cloned());
    }
    context
}
