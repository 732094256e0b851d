//! Counts the custom attributes that a call lost. Their names are not stored, since a name that was
//! turned down could be anything.

use std::collections::BTreeMap;

use tokenledger_rows::{Batch, MachineRow};
use xxhash_rust::xxh3::xxh3_128;

use super::Context;
use crate::otlp::Item;

pub(super) const KIND: &str = "dropped_attributes";
const IDS: [&str; 5] =
    ["request_id", "gen_ai.response.id", "session.id", "conversation.id", "tokenledger.run_id"];

/// A row for each reason, under a key that is the same when the call is sent again.
pub(super) fn store(
    context: Context<'_>,
    item: &Item<'_>,
    losses: BTreeMap<&'static str, u64>,
    batch: &mut Batch,
) {
    let (time, span) = match item {
        _ if losses.is_empty() => return,
        Item::Log(log) => (context.log_time(log), log.ids.span),
        Item::Span(span) => (context.time(span.end_time.max(span.start_time)), span.ids.span),
        Item::Point(_) => return,
    };
    let Ok(time) = time else { return };
    let ids = IDS.map(|key| item.attributes().text(key)).join("/");
    let call = xxh3_128(format!("{time}/{span}/{ids}").as_bytes());
    for (reason, count) in losses {
        let row = MachineRow::seen(context.owner, KIND, format!("{call:032x}/{reason}"), time);
        batch.push(&MachineRow { reason: reason.into(), lines: count, ..row });
    }
}
