//! Counts for the versions that write no usage records, only totals when a run of the program ends.
//!
//! What the totals have gained is divided among as many requests as they count. The database tells
//! how, if its rows add up to the gain. Otherwise the shares are even: as one request, the sum
//! would be priced as a very long prompt. The ids are the same either way.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};

use jiff::{SignedDuration, Timestamp};
use memchr::memmem;
use serde::{Deserialize, Serialize};
use tokenledger_proto::records::Request;

use super::counts::Counts;
use super::events::Line;
use super::store::{self, Stored};
use super::{GITHUB, NAME};
use crate::call::Word;
use crate::discover::Transcript;
use crate::sources::clean;
use crate::sources::json::Raw;
use crate::sources::recorder::{Recorder, Threads, Usage, made_up_id};

pub(super) const WITHOUT_USAGE: &str = "run_without_usage";
/// More than any run makes.
const MAX_REQUESTS: u64 = 100_000;
const ABANDONED_AFTER: SignedDuration = SignedDuration::from_hours(24);
const TAIL: u64 = 256 << 10;

/// The requests and tokens of each model.
type Totals = BTreeMap<Word, (u64, Counts)>;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Runs {
    /// From the first usage record on, totals only repeat the records.
    has_records: bool,
    totals: Totals,
    began_ms: i64,
    prompt_ms: Option<i64>,
    /// The time of each reply in this run, and of the prompt if it is the first to answer one.
    replies: Vec<(i64, Option<i64>)>,
}

impl Runs {
    pub(super) fn has_records(&self) -> bool {
        self.has_records
    }

    pub(super) fn note_record(&mut self) {
        self.has_records = true;
        self.replies.clear();
    }

    pub(super) fn note_prompt(&mut self, time_ms: i64) {
        self.prompt_ms = Some(time_ms);
    }

    pub(super) fn note_reply(&mut self, time_ms: i64) {
        if !self.has_records && (self.replies.len() as u64) < MAX_REQUESTS {
            self.replies.push((time_ms, self.prompt_ms.take()));
        }
    }

    pub(super) fn begin(&mut self, line: &Line<'_>, recorder: &mut Recorder<'_>) {
        if !self.replies.is_empty() && !line.is_copy {
            recorder.unknown_type(WITHOUT_USAGE);
        }
        self.replies.clear();
        self.began_ms = line.time_ms;
    }

    pub(super) fn end(
        &mut self,
        line: &Line<'_>,
        threads: &mut Threads,
        recorder: &mut Recorder<'_>,
    ) {
        let [models, watermarks, size] =
            line.data.pick(["modelMetrics", "usageAccountingWatermarks", "eventsFileSizeBytes"]);
        if !self.has_records && !watermarks.is_set() {
            let gain = totals(models).and_then(|totals| {
                let earlier = std::mem::replace(&mut self.totals, totals.clone());
                gain(totals, &earlier, self.replies.len() as u64, size.is_set())
            });
            match gain {
                Some(gain) if requests(&gain) > 0 => {
                    self.divide(&gain, line, threads, recorder);
                    self.replies.clear();
                }
                None if self.replies.is_empty() => recorder.unknown_type("session.shutdown"),
                _ => {}
            }
        }
        self.begin(line, recorder);
    }

    fn divide(
        &self,
        gain: &Totals,
        line: &Line<'_>,
        threads: &mut Threads,
        recorder: &mut Recorder<'_>,
    ) {
        let run = [self.began_ms, line.time_ms];
        let stored = store::requests(&recorder.transcript.path, run, line.is_copy);
        let mut found = Vec::new();
        for (model, &(parts, counts)) in gain {
            let rows = rows_adding_up(&stored, model, (parts, counts)).unwrap_or_default();
            for part in 0..parts {
                let row = rows.get(part as usize);
                let reply = self.replies.get(part as usize * self.replies.len() / parts as usize);
                let time_ms = row.map(|row| row.time_ms).or(reply.map(|reply| reply.0));
                let counts = row.map_or(counts.share(part, parts), |row| row.counts);
                found.push((time_ms.unwrap_or(line.time_ms), model, part, counts, row.copied()));
            }
        }
        found.sort_by_key(|(time_ms, ..)| *time_ms);
        let mut prompts = self.replies.iter().filter_map(|reply| reply.1).peekable();
        for (time_ms, model, part, counts, row) in found {
            let agent_id = row.filter(|_| !line.is_copy).map_or("", |row| &row.agent_id);
            threads.turn_to(agent_id, ("", ""), time_ms, recorder);
            while let Some(prompt) = prompts.next_if(|it| agent_id.is_empty() && *it <= time_ms) {
                recorder.prompt(prompt);
            }
            recorder.request(Usage {
                id: &made_up_id(NAME, format_args!("{}/{model}/{part}", line.id)),
                time_ms,
                // One that is after its end stands for unknown.
                started_ms: row.and_then(|it| Some(time_ms - it.duration_ms?)).or(Some(i64::MAX)),
                model,
                provider: GITHUB,
                tokens: counts.tokens(),
                reasoning: counts.reasoning(),
                stop_reason: if row.is_some() { "" } else { Request::SHARE },
                is_copy: line.is_copy,
                ..Usage::default()
            });
        }
    }
}

/// One session's requests to `model`, if they make up just this `total`.
fn rows_adding_up<'a>(
    stored: &'a [Stored],
    model: &str,
    total: (u64, Counts),
) -> Option<Vec<&'a Stored>> {
    stored.chunk_by(|one, next| one.session_id == next.session_id).find_map(|session| {
        let rows = Vec::from_iter(session.iter().filter(|row| clean::model(&row.model) == model));
        let sum = rows.iter().fold(Counts::default(), |sum, row| sum.plus(row.counts));
        ((rows.len() as u64, sum) == total).then_some(rows)
    })
}

fn requests(totals: &Totals) -> u64 {
    totals.values().fold(0, |sum, (requests, _)| sum.saturating_add(*requests))
}

fn totals(models: Raw<'_>) -> Option<Totals> {
    let mut totals = Totals::new();
    for (model, metrics) in models.fields() {
        let [requests, usage] = metrics.pick(["requests", "usage"]);
        let total = totals.entry(clean::model(&String::from_utf8_lossy(&model))).or_default();
        let requests = total.0.saturating_add(requests.get("count").count()?);
        *total = (requests, total.1.plus(Counts::of(usage)?));
    }
    (requests(&totals) <= MAX_REQUESTS).then_some(totals)
}

/// What a run with so many `replies` used. Its totals began afresh in early versions, and go on
/// from the `earlier` ones in those that are `known_to_run_on`. In doubt, the lesser counts.
fn gain(totals: Totals, earlier: &Totals, replies: u64, known_to_run_on: bool) -> Option<Totals> {
    let growth = earlier.iter().try_fold(totals.clone(), |mut growth, (model, before)| {
        let now = growth.get_mut(model)?;
        *now = (now.0.checked_sub(before.0)?, now.1.minus(before.1)?);
        Some(growth)
    });
    match growth {
        // There is no room in them for an earlier request.
        _ if requests(&totals) <= replies => Some(totals),
        Some(growth) if known_to_run_on || requests(&growth) >= replies => Some(growth),
        _ => (!known_to_run_on).then_some(totals),
    }
}

/// Whether the file's last run has replies but will have no totals, as after a crash. No line says.
pub(super) fn is_abandoned(transcript: &Transcript) -> bool {
    let mut tail = Vec::new();
    let mut read = || {
        let mut file = File::open(&transcript.path)?;
        file.seek(SeekFrom::Start(transcript.stamp.len.saturating_sub(TAIL)))?;
        file.take(TAIL).read_to_end(&mut tail)
    };
    if Timestamp::now().duration_since(transcript.stamp.modified()) < ABANDONED_AFTER
        || read().is_err()
    {
        return false;
    }
    let last = |kind: &str| memmem::rfind(&tail, format!("\"type\":\"{kind}\"").as_bytes());
    last("session.usage_record").is_none() && last("assistant.message") > last("session.shutdown")
}
