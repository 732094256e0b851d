//! Whether an export that nobody asked for in so many words may run. It goes only to the ledger that
//! is about to be read.

use anyhow::{Result, bail};
use tokenledger_exporter::{Destination, Profile, Status, Trust};

use super::warn;
use crate::config::Context;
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
