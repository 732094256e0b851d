//! Finds the requests. Newer versions write a record for each; older ones only a running total,
//! which they repeat with each reading of the limits.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::NAME;
use super::line::Line;
use super::rollout::Rollout;
use crate::call::Tokens;
use crate::sources::clean;
use crate::sources::json::{Scan, Scanner};
use crate::sources::recorder::{Recorder, Usage, made_up_id};

/// A server-side compaction's record never gets its `token_count`.
const MAX_UNPAIRED: usize = 16;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Counts {
    /// With both kinds of cache.
    input: u64,
    cache_read: u64,
    cache_write: u64,
    /// With reasoning.
    output: u64,
    reasoning: u64,
}

impl Counts {
    pub(super) fn scan(scanner: &mut Scanner<'_>) -> Scan<Option<Self>> {
        let (mut counts, mut is_known) = (Self::default(), false);
        scanner.object(|scanner, key| {
            let count = scanner.value()?.count();
            let slot = match key {
                b"input_tokens" => &mut counts.input,
                b"cached_input_tokens" => &mut counts.cache_read,
                b"cache_write_input_tokens" => &mut counts.cache_write,
                b"output_tokens" => &mut counts.output,
                b"reasoning_output_tokens" => &mut counts.reasoning,
                _ => return Ok(()),
            };
            (*slot, is_known) = (count.unwrap_or(0), is_known || count.is_some());
            Ok(())
        })?;
        Ok(is_known.then_some(counts))
    }

    /// The same in a `token_count` and in its copies, whichever version wrote them.
    pub(super) fn signature(total: Self, last: Self) -> u64 {
        let counts = [total, last].map(|it| [it.input, it.cache_read, it.output, it.reasoning]);
        xxh3_64(counts.map(|counts| counts.map(u64::to_le_bytes)).as_flattened().as_flattened())
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Totals {
    previous: Option<Counts>,
    /// How often the total has fallen. It can then pass through the same values again.
    restarts: u32,
    /// The records whose `token_count` is still to come: it waits for their tools.
    unpaired: Vec<Counts>,
    /// Of the thread's latest request.
    pub(super) last_prompt: Option<u64>,
    last_request_ms: Option<i64>,
}

impl Rollout {
    pub(super) fn record(&mut self, line: &Line<'_>, recorder: &mut Recorder<'_>) {
        let Some(counts) = line.usage else {
            return recorder.unknown_type("token_usage_record");
        };
        let unpaired = &mut self.totals.unpaired;
        if unpaired.len() == MAX_UNPAIRED {
            unpaired.remove(0);
        }
        unpaired.push(counts);
        let (thread, session) = (line.thread_id.text(), line.session_id.text());
        let is_copy = match &*thread {
            "" => self.copies.is_copy(),
            thread => thread != self.thread_id && clean::id(thread) != self.thread_id,
        };
        let id = match line.response_id.text() {
            id if id.is_empty() => {
                let (turn, total) = (line.turn_id.text(), line.payload.get("thread_token_usage"));
                let total = Counts::scan(&mut Scanner::new(total.bytes(), 0)).ok().flatten();
                let signature = Counts::signature(total.unwrap_or_default(), counts);
                made_up_id(NAME, format_args!("{thread}/{turn}/{signature}")).into()
            }
            id => id,
        };
        let made_by = [&*session, &*thread].into_iter().find(|it| is_copy && !it.is_empty());
        let (model, made_by) = (&line.model.text(), made_by.unwrap_or_default());
        self.request(
            counts,
            Usage { id: &id, model, is_copy, made_by, ..Usage::default() },
            recorder,
        );
    }

    pub(super) fn token_count(&mut self, line: &Line<'_>, recorder: &mut Recorder<'_>) {
        let mut is_new = false;
        match [line.total, line.last] {
            [Some(total), Some(last)] => {
                let previous = self.totals.previous.replace(total);
                is_new = previous != Some(total) && (last.input, last.output) != (0, 0);
                self.totals.restarts +=
                    u32::from(previous.is_some_and(|it| it.input > total.input));
                let unpaired = &mut self.totals.unpaired;
                let paired = unpaired.iter().position(|record| is_new && *record == last);
                if let Some(position) = paired {
                    unpaired.remove(position);
                } else if is_new {
                    // A new fork can open by repeating its parent's last line.
                    let may_repeat = previous.is_none() && total != last;
                    let has_answer = self.answering_since_ms.is_some();
                    let signature = Counts::signature(total, last);
                    is_new =
                        !self.copies.is_inherited(signature, may_repeat && !has_answer, recorder);
                    if is_new {
                        self.without_record(signature, last, &line.model.text(), recorder);
                    }
                }
            }
            _ if line.has_info => recorder.unknown_type("token_count"),
            _ => {}
        }
        if !self.copies.is_copy() {
            // The limits come with the response, though this line may have waited for its tools.
            let time = self.totals.last_request_ms.filter(|_| is_new).unwrap_or(self.latest_ms);
            // Only a plan has windows.
            let has_windows = self.limits.read(line, time, recorder);
            if has_windows || (is_new && recorder.account().is_empty()) {
                recorder.set_on_plan(has_windows, time);
            }
        }
    }

    fn without_record(
        &mut self,
        signature: u64,
        counts: Counts,
        model: &str,
        recorder: &mut Recorder<'_>,
    ) {
        let (thread, restarts) = (&self.thread_id, self.totals.restarts);
        let id = &made_up_id(NAME, format_args!("{thread}/{restarts}/{signature}"));
        self.request(counts, Usage { id, model, ..Usage::default() }, recorder);
    }

    fn request(&mut self, counts: Counts, known: Usage<'_>, recorder: &mut Recorder<'_>) {
        let Counts { input, cache_read, cache_write, output, reasoning } = counts;
        if !known.is_copy {
            self.copies.end();
            self.lacks_usage = Some(false);
            (self.totals.last_prompt, self.totals.last_request_ms) =
                (Some(input), Some(self.latest_ms));
        }
        recorder.request(Usage {
            time_ms: self.latest_ms,
            started_ms: self.answering_since_ms.take(),
            model: if known.model.is_empty() { &self.model } else { known.model },
            provider: &self.provider,
            tokens: Tokens::with_cache_inside(input, output, cache_read, cache_write),
            reasoning: Some(reasoning),
            service_tier: &self.service_tier,
            effort: &self.effort,
            ..known
        });
    }
}
