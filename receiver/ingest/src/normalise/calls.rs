//! Stores a model call that a sender other than Claude Code reported.

use jiff::Timestamp;
use tokenledger_rows::{Batch, Counts, ErrorRow, Pricing, RequestRow, TelemetrySide};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::attribution::kept;
use super::checks::{self, label, token_attribute};
use super::runs::Runs;
use super::{Context, Handled, Outcome, Rejection, claude_events};
use crate::otlp::{Attributes, SpanIds};

/// A call's tokens. Each class is counted once in `counts`.
#[derive(Default)]
pub(super) struct Tokens {
    pub(super) counts: Counts,
    /// The parts of the input and output that were reported apart, even as zero, in order of name.
    pub(super) details: Vec<(&'static str, u32)>,
}

impl Tokens {
    /// Takes the cache out of an input that includes it. An input smaller than its cache cannot
    /// have included it: that is Anthropic's own count, passed on unchanged.
    pub(super) fn new(input: u32, output: u32, cache_read: u32, cache_write: u32) -> Self {
        let input = input.checked_sub(cache_read + cache_write).unwrap_or(input);
        let counts =
            Counts { input, output, cache_read, cache_write_5m: cache_write, cache_write_1h: 0 };
        Self { counts, details: Vec::new() }
    }

    pub(super) fn with(mut self, class: &'static str, count: Option<u32>) -> Self {
        self.details.extend(count.map(|count| (class, count)));
        self.details.sort_unstable();
        self
    }
}

/// The first of `keys` that is present. An explicit zero is present.
pub(super) fn first_count(
    attributes: &Attributes<'_>,
    keys: &[&str],
) -> Result<Option<u32>, Rejection> {
    keys.iter().find_map(|key| token_attribute(attributes, key).transpose()).transpose()
}

pub(super) fn first_text<'a>(attributes: &'a Attributes<'_>, keys: &[&str]) -> &'a str {
    keys.iter().map(|key| attributes.text(key)).find(|text| !text.is_empty()).unwrap_or_default()
}

/// The id of a call that is known only by its span. Rows are keyed by it, so it never changes.
pub(super) fn span_id(ids: SpanIds) -> Option<String> {
    (ids.span != 0).then(|| format!("span-{:032x}{:016x}", ids.trace, ids.span))
}

fn span_hash(ids: SpanIds) -> Option<u64> {
    span_id(ids).map(|id| xxh3_64(id.as_bytes()))
}

/// The id of a call that has none: the same for a resend, and for no other call.
pub(super) fn made_up_id(sender: &str, facts: std::fmt::Arguments<'_>) -> String {
    format!("{sender}-{:032x}", xxh3_128(facts.to_string().as_bytes()))
}

#[derive(Default)]
pub(super) struct Call<'a> {
    pub(super) id: String,
    /// The span that is this report.
    pub(super) span: SpanIds,
    /// The span around this report. If that restates usage, it is this call's.
    pub(super) within: SpanIds,
    pub(super) ended: Timestamp,
    /// `sdk`, `codex`, `gemini-cli` or `copilot`.
    pub(super) sender: &'static str,
    pub(super) provider: &'a str,
    /// The sender says that a plan, and not a meter, pays.
    pub(super) on_plan: bool,
    /// The stored id of the plan's account, if it is named.
    pub(super) account: &'a str,
    pub(super) session_id: &'a str,
    /// The subagent that made it, or the client's own purpose for it.
    pub(super) agent_id: &'a str,
    pub(super) query_source: &'a str,
    pub(super) model: &'a str,
    pub(super) tokens: Option<Tokens>,
    pub(super) pricing: Pricing,
    /// The resolve step prices `priority`, `flex` and `batch`.
    pub(super) service_tier: &'a str,
    pub(super) effort: &'a str,
    pub(super) duration_ms: Option<i32>,
    pub(super) ttft_ms: Option<i32>,
    /// The HTTP status of a failed call, or 0 if it is unknown.
    pub(super) failure: Option<u64>,
}

impl Call<'_> {
    pub(super) fn store(
        mut self,
        context: Context<'_>,
        attributes: &Attributes<'_>,
        batch: &mut Batch,
        runs: &mut Runs,
    ) -> Outcome {
        self.id = context.id("a response id", &self.id, self.ended)?.into_owned();
        let session_id = kept(context, checks::id("a conversation id", self.session_id)?, false);
        let session_id = &*context.id("a conversation id", &session_id, self.ended)?;
        let model = checks::model(self.model);
        let has_counts = self.tokens.is_some();
        if let (Some(status), false) = (self.failure, has_counts) {
            let status = Some(status).filter(|status| *status >= 100);
            let row = ErrorRow::new(context.owner, self.id.clone(), self.ended);
            let row = ErrorRow { request_id: self.id, model: model.into(), ..row };
            return claude_events::store_failure(context, row, session_id, (status, ""), batch);
        }

        let mut found = runs.attributor.read(context, attributes)?;
        let service = context.resource.text("service.name");
        if !service.is_empty() && !service.starts_with("unknown_service") {
            let name = if self.sender == "sdk" { service } else { self.sender };
            found.dimensions.entry("agent").or_insert_with(|| kept(context, name, name == service));
        }
        let billing = if self.on_plan { "subscription" } else { "metered" };
        found.dimensions.entry("billing").or_insert_with(|| billing.into());
        found.dimensions.insert("sender", self.sender.into());
        found.dimensions.insert("provider", label(self.provider).to_lowercase());
        found.rank += 1;
        runs.note_call(self.ended, &found);
        let tier = label(self.service_tier).to_lowercase();
        let pricing = Pricing { fast: self.pricing.fast || tier == "fast", ..self.pricing };
        found.dimensions.extend((!tier.is_empty()).then_some(("service_tier", tier)));

        if !session_id.is_empty() {
            // The session's readings, which come from its files, may name none.
            runs.whose.note_account((session_id, ""), self.ended, self.account, 0);
        }

        let Tokens { counts, details } = self.tokens.unwrap_or_default();
        let side = TelemetrySide {
            session_id,
            model,
            counts,
            token_details: details,
            agent_id: label(self.agent_id),
            query_source: label(self.query_source),
            pricing,
            status: if self.failure.is_some() { "failed" } else { "" },
            duration_ms: self.duration_ms,
            ttft_ms: self.ttft_ms,
            attribution: found,
            account: self.account,
            ..TelemetrySide::default()
        };
        let mut row = RequestRow::from_telemetry(context.owner, &self.id, self.ended, side);
        row.effort = label(self.effort);
        [row.span, row.within] =
            [self.span, self.within].map(|span| span_hash(span).filter(|_| has_counts));
        batch.push_call(row, has_counts);
        if has_counts {
            supersede(context, self.within, self.ended, batch);
            runs.nesting.note_span(self.span, &self.id, self.ended, counts);
            runs.nesting.note_below(self.within, &self.id, counts);
        }
        Ok(Handled::Stored)
    }
}

/// Keeps the span around a counted call from counting too.
pub(super) fn supersede(context: Context<'_>, span: SpanIds, time: Timestamp, batch: &mut Batch) {
    if let Some(id) = span_id(span) {
        batch.supersede(context.owner, &id, time);
    }
}
