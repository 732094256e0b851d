//! Decides which lines are one request, and what the receiver must be told about each new line.
//!
//! The receiver merges by request id and keeps the largest reply, so it can add but not forget.
//! When a request turns out to belong under another id, the old id is retracted. The ledger then
//! ends the same whatever the order of the lines and however many passes read them.

use std::io;

use jiff::Timestamp;
use tokenledger_proto::records::{Request, Retraction};
use tokenledger_proto::{Names, prompt_fingerprint};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::batch::Batch;
use crate::call::{Call, IdPriority, Tokens};
use crate::state::{RequestIndex, Retracted, Sent, SentAs};

/// Matches the calls found in one file against the index.
pub(crate) struct Matcher<'a> {
    pub(crate) index: &'a mut RequestIndex,
    pub(crate) batch: &'a mut Batch,
    pub(crate) names: &'a Names,
    pub(crate) file: u64,
}

impl Matcher<'_> {
    /// Adds whatever `call` makes necessary to the batch. True if the request is new.
    pub(crate) fn observe(&mut self, call: Call) -> io::Result<bool> {
        let key = self.key(&call);
        let Some(summary) = self.index.summary(key) else {
            self.send(key, call, None)?;
            return Ok(true);
        };
        let is_unsent = self.index.is_unsent(key);
        if is_unsent || summary.may_gain_from(&call) {
            let before = self.index.load(key)?;
            let mut merged = before.call.clone();
            merged.absorb(call);
            if is_unsent || merged != before.call {
                self.send(key, merged, Some(before))?;
                return Ok(false);
            }
        }
        self.index.seen_in(key, self.file)?;
        Ok(false)
    }

    fn key(&self, call: &Call) -> u64 {
        let request_id = call.reply.fingerprint.as_ref().unwrap_or(&call.candidate.request_id);
        let by_message = call.key().request;
        if call.message_id.is_empty() {
            return by_message;
        }
        // Two main lines with request ids of their own are two requests, whatever else they share.
        let is_another_request = call.candidate.priority == IdPriority::Main
            && self.index.summary(by_message).is_some_and(|known| {
                known.priority == IdPriority::Main && !known.has_id(&call.candidate.request_id)
            });
        if is_another_request {
            xxh3_64_with_seed(request_id.as_bytes(), by_message)
        } else {
            by_message
        }
    }

    fn send(&mut self, key: u64, mut call: Call, before: Option<Sent>) -> io::Result<()> {
        call.apply_privacy(self.names);
        let id = self.id_for(&call);
        let mut iterations = call.reply.iterations.len();
        match before {
            Some(before) if before.id == id => iterations = iterations.max(before.iterations),
            Some(before) => self.withdraw(key, &before)?,
            None => {}
        }
        let sent = Sent { call, id, iterations };
        self.index.store(key, self.file, &sent)?;
        add_request(self.batch, sent);
        Ok(())
    }

    fn id_for(&self, call: &Call) -> SentAs {
        let mut id = if call.candidate.request_id.is_empty() {
            let request_id = call.reply.fingerprint.clone().unwrap_or_else(|| fingerprint(call));
            SentAs { request_id, message_id: call.message_id.clone() }
        } else {
            SentAs { request_id: call.candidate.request_id.clone(), message_id: String::new() }
        };
        // A retraction is for good, so a request that needs a retracted id takes a variant of it.
        while self.index.is_retracted(&id) {
            if id.message_id.is_empty() { &mut id.request_id } else { &mut id.message_id }
                .push('~');
        }
        id
    }

    /// Takes back what was sent under an id that the request `key` no longer has.
    fn withdraw(&mut self, key: u64, wrong: &Sent) -> io::Result<()> {
        // A replay can carry the request id of the side question that replayed it.
        let mut sharers = self.index.with_id(&wrong.call.candidate.request_id)?;
        sharers.retain(|(other, sent)| *other != key && sent.id == wrong.id);
        let is_hidden_by =
            |sent: &Sent| sent.call.reply.tokens.output > wrong.call.reply.tokens.output;
        if wrong.iterations == 0 && sharers.iter().any(|(_, sent)| is_hidden_by(sent)) {
            return Ok(());
        }
        let iterations = sharers.iter().map(|(_, sent)| sent.iterations);
        let iterations = iterations.fold(wrong.iterations, usize::max);
        let retracted = Retracted { id: wrong.id.clone(), time_ms: wrong.call.time_ms, iterations };
        self.index.retract(&retracted, self.file)?;
        add_retraction(self.batch, retracted);
        sharers.into_iter().try_for_each(|(other, sent)| self.send(other, sent.call, None))
    }
}

/// For a request with no id whose best reply came from a replay that had one.
fn fingerprint(call: &Call) -> String {
    let (session, model, tokens) =
        (&call.attribution.session_id, &call.reply.model, call.reply.tokens);
    prompt_fingerprint(session, model, tokens.input, tokens.cache_read, tokens.cache_write())
}

pub(crate) fn add_retraction(batch: &mut Batch, Retracted { id, time_ms, iterations }: Retracted) {
    batch.add(&Retraction {
        time: Timestamp::from_millisecond(time_ms).unwrap_or_default(),
        request_id: id.request_id,
        message_id: id.message_id,
        iterations: iterations as u64,
    });
}

pub(crate) fn add_request(batch: &mut Batch, Sent { mut call, id, iterations }: Sent) {
    let billed = std::mem::take(&mut call.reply.iterations);
    let sender = std::mem::take(&mut call.route.sender);
    let request = call.into_request(id.request_id, id.message_id);
    batch.add_from(&sender, &request);
    for position in 0..iterations {
        let mut record = Request {
            iteration: Some(position as u64 + 1),
            request_output_tokens: Some(request.output_tokens),
            thinking_tokens: None,
            web_searches: None,
            web_fetches: None,
            ..Tokens::default().set_on(request.clone())
        };
        // Past the end of the list, a record with no tokens withdraws what an earlier line listed.
        if let Some(iteration) = billed.get(position) {
            if iteration.model != record.model {
                record.model = iteration.model.to_string();
                record.speed.clear();
            }
            record.iteration_kind = iteration.kind.to_string();
            record = iteration.tokens.set_on(record);
        }
        batch.add(&record);
    }
}
