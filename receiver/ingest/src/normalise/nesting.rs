//! Finds the spans that repeat the calls below them under a response id of their own.
//!
//! A span with no response id is hidden by any call below it, whenever that arrives. One with an
//! id may be a call itself, so it is hidden only if the calls below add up to exactly its counts.
//! Most come in one request and are hidden here, for good. `resolve/links/spans.sql` finds the rest.

use std::collections::HashMap;

use jiff::Timestamp;
use tokenledger_rows::{Batch, Counts, RowOrigin};

use crate::otlp::SpanIds;

#[derive(Default)]
pub(super) struct Nesting(HashMap<(u128, u64), Family>);

/// Prompt and output tokens.
type Size = [u64; 2];

#[derive(Default)]
struct Family {
    parent: Option<(String, Timestamp, Size)>,
    below: HashMap<String, Size>,
}

fn size(counts: Counts) -> Size {
    let prompt = [counts.input, counts.cache_read, counts.cache_write_5m, counts.cache_write_1h];
    [prompt.into_iter().map(u64::from).sum(), counts.output.into()]
}

impl Nesting {
    fn family(&mut self, span: SpanIds) -> Option<&mut Family> {
        (span.span != 0).then(|| self.0.entry((span.trace, span.span)).or_default())
    }

    /// `span` reported the call `id`.
    pub(super) fn note_span(&mut self, span: SpanIds, id: &str, ended: Timestamp, counts: Counts) {
        if let Some(family) = self.family(span) {
            family.parent = Some((id.to_owned(), ended, size(counts)));
        }
    }

    /// The call `id` was made within `span`.
    pub(super) fn note_below(&mut self, span: SpanIds, id: &str, counts: Counts) {
        if let Some(family) = self.family(span) {
            family.below.insert(id.to_owned(), size(counts));
        }
    }

    pub(super) fn write(self, owner: RowOrigin<'_>, batch: &mut Batch) {
        for Family { parent, below } in self.0.into_values() {
            let Some((id, ended, size)) = parent else { continue };
            let sum = [0, 1].map(|part| below.values().map(|size| size[part]).sum::<u64>());
            if !below.is_empty() && !below.contains_key(&id) && sum == size {
                batch.supersede(owner, &id, ended);
            }
        }
    }
}
