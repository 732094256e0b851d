//! Turns what an agent's file says into records, so that its module need only know the format.
//!
//! All text is cleaned here, and names are hashed under strict privacy. Times are Unix milliseconds.

mod files;
mod threads;
mod tools;

use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokenledger_proto::Record;
use tokenledger_proto::account::stored_id;
use tokenledger_proto::records::{ApiError, Compaction, Session, Subagent, Turn};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::json::Raw;
use super::place::Place;
use super::skipped::Skipped;
use super::{Commands, Found, Surroundings, clean, status};
use crate::Options;
use crate::call::{Attribution, Call, IdCandidate, IdPriority, Reply, Route, Timing, Tokens, Word};
use crate::discover::Transcript;
use crate::readers::Reading;
pub(super) use files::{Format, read_document, read_lines, read_unknown};
pub(super) use threads::Threads;
pub(super) use tools::Input;

/// Counted as an unknown type: the model answered, but no line says what that used.
pub(super) const TURN_WITHOUT_USAGE: &str = "turn_without_usage";
const DAY_MS: i64 = 86_400_000;

/// A session's main thread or one of its subagents, as far as it has been read.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Thread {
    session_id: String,
    /// Empty for the main thread.
    agent_id: String,
    agent_type: Name,
    parent_agent_id: String,
    place: Option<Place>,
    branch: Name,
    client_version: Word,
    entry_point: Word,
    account: String,
    billing: Word,
    /// When it began, or else when `billing` last changed.
    since_ms: i64,
    /// A hash of what was last announced.
    announced: u64,
    /// The latest prompt or tool result, which the next request follows from.
    cause_ms: Option<i64>,
    /// A prompt that no request has answered yet.
    prompt_ms: Option<i64>,
    stretch: Option<Stretch>,
    open_calls: Vec<tools::OpenCall>,
    awaiting_results: Vec<tools::OpenCall>,
}

/// One that somebody chose. Under strict privacy the saved state holds only its hash.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Name {
    text: Word,
    is_hashed: bool,
}

/// A subagent's work, from a prompt to its answer.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Stretch {
    resumed: u64,
    first_ms: i64,
    last_ms: i64,
    is_finished: bool,
    is_sent: bool,
}

/// One request, as a file tells of it.
#[derive(Default)]
pub(super) struct Usage<'a> {
    /// The same in every file that holds the request, and on every machine.
    pub(super) id: &'a str,
    pub(super) time_ms: i64,
    /// By default it began with the latest prompt or tool result, and ended at `time_ms`.
    pub(super) started_ms: Option<i64>,
    pub(super) ended_ms: Option<i64>,
    pub(super) model: &'a str,
    pub(super) provider: &'a str,
    /// Each token in one class, with reasoning in the output.
    pub(super) tokens: Tokens,
    pub(super) reasoning: Option<u64>,
    pub(super) stop_reason: &'a str,
    pub(super) service_tier: &'a str,
    pub(super) effort: &'a str,
    /// Another thread made it. It counts only for as long as that thread's file is not found.
    pub(super) is_copy: bool,
    /// For a copy, the session that made it, if the file says.
    pub(super) made_by: &'a str,
}

pub(super) struct Recorder<'a> {
    pub(super) options: &'a Options,
    pub(super) transcript: &'a Transcript,
    pub(super) surroundings: &'a Surroundings,
    /// The one that all calls are about. A file that holds several [`Self::switch`]es between them.
    thread: Thread,
    sender: &'static str,
    /// A copy, since threads that share one take turns at it.
    commands: Commands,
    skipped: Skipped,
    /// A hash that stands for the file in what is reported as skipped.
    file: u64,
    found: Found,
}

/// What a [`Recorder`] needs to go on in a later pass.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Saved(Thread, Skipped);

pub(super) fn at(time_ms: i64) -> Timestamp {
    Timestamp::from_millisecond(time_ms).unwrap_or_default()
}

/// The id of a request that has none. `facts` must be the same in each of its copies.
pub(super) fn made_up_id(sender: &str, facts: std::fmt::Arguments<'_>) -> String {
    format!("{sender}-f{:032x}", xxh3_128(facts.to_string().as_bytes()))
}

impl Tokens {
    /// From an input that includes the cache. One that is smaller than its cache cannot have.
    pub(super) fn with_cache_inside(input: u64, output: u64, read: u64, written: u64) -> Self {
        let input = input.checked_sub(read.saturating_add(written)).unwrap_or(input);
        Self::with_cache_apart(input, output, read, written)
    }

    pub(super) fn with_cache_apart(input: u64, output: u64, read: u64, written: u64) -> Self {
        Self { input, output, cache_read: read, cache_write_5m: written, cache_write_1h: 0 }
    }
}

impl<'a> Recorder<'a> {
    pub(super) fn new(sender: &'static str, reading: &Reading<'a>, saved: Saved) -> Self {
        let Reading { options, transcript, surroundings, .. } = *reading;
        let Saved(thread, skipped) = saved;
        let (commands, file, found) = (options.commands.clone(), transcript.key, Found::default());
        let mut recorder = Self {
            options,
            transcript,
            surroundings,
            thread,
            sender,
            commands,
            skipped,
            file,
            found,
        };
        recorder.apply_privacy();
        recorder
    }

    /// For an agent that moves its files: `name` is the same wherever this one is.
    pub(super) fn know_file_as(&mut self, name: &str) {
        self.file = xxh3_64(name.as_bytes());
    }

    /// Turns to another thread, and gives back the present one.
    pub(super) fn switch(&mut self, thread: Thread) -> Thread {
        self.report_unfinished();
        let left = std::mem::replace(&mut self.thread, thread);
        self.apply_privacy();
        left
    }

    pub(super) fn session_id(&self) -> &str {
        &self.thread.session_id
    }

    /// A line that gives no `time` has that of the `latest` before it, or else its file's.
    pub(super) fn time_of(&self, time: Raw<'_>, latest: Option<i64>) -> i64 {
        let time = time.time_ms().or(latest);
        time.unwrap_or_else(|| self.transcript.stamp.modified().as_millisecond())
    }

    /// Makes the thread the main one of a session.
    pub(super) fn begin(&mut self, session_id: &str, time_ms: i64) {
        (self.thread.session_id, self.thread.since_ms) = (clean::id(session_id), time_ms);
    }

    /// Makes it a subagent's. `parent` is the session, or another subagent.
    pub(super) fn begin_subagent(&mut self, agent_id: &str, parent: &str, agent_type: &str) {
        let (thread, parent) = (&mut self.thread, clean::id(parent));
        thread.agent_id = clean::id(agent_id);
        thread.parent_agent_id = if parent == thread.session_id { String::new() } else { parent };
        thread.agent_type = Name { text: clean::name(agent_type), is_hashed: false };
        let (first_ms, last_ms) = (thread.since_ms, thread.since_ms);
        thread.stretch = Some(Stretch { first_ms, last_ms, ..Stretch::default() });
        self.apply_privacy();
    }

    /// The first directory that is given stands.
    pub(super) fn set_directory(&mut self, dir: &str) {
        let Options { names, machine_id, .. } = self.options;
        if self.thread.place.is_none() && !dir.is_empty() {
            let checkout = self.surroundings.checkout(Path::new(dir), machine_id);
            self.thread.place = Some(Place::of(checkout, names));
        }
    }

    pub(super) fn set_branch(&mut self, branch: &str) {
        self.thread.branch = Name { text: clean::name(branch), is_hashed: false };
        self.apply_privacy();
    }

    pub(super) fn set_client(&mut self, version: &str, entry_point: &str) {
        self.thread.client_version = clean::keyword(version);
        self.thread.entry_point = clean::keyword(&entry_point.to_lowercase().replace(' ', "_"));
    }

    pub(super) fn set_account(&mut self, account_id: &str) {
        self.thread.account = stored_id(account_id);
    }

    pub(super) fn account(&self) -> &str {
        &self.thread.account
    }

    /// Says whether a plan pays for the session's requests from `since_ms` on.
    pub(super) fn set_on_plan(&mut self, is_on_plan: bool, since_ms: i64) {
        let thread = &mut self.thread;
        if is_on_plan != (thread.billing == "subscription") {
            thread.billing = if is_on_plan { "subscription" } else { "metered" }.into();
            // The ledger keeps only the first word on any one moment.
            let was_announced = i64::from(thread.announced != 0);
            thread.since_ms = since_ms.max(thread.since_ms + was_announced);
            self.announce(self.thread.since_ms);
        }
    }

    /// The user, or a subagent's parent, has given a prompt.
    pub(super) fn prompt(&mut self, time_ms: i64) {
        self.note_cause(time_ms);
        self.thread.prompt_ms = self.thread.agent_id.is_empty().then_some(time_ms);
        if self.thread.stretch.as_ref().is_some_and(|it| it.is_finished && time_ms > it.last_ms) {
            self.report_unfinished();
            let resumed = self.thread.stretch.as_ref().map_or(0, |it| it.resumed + 1);
            let (first_ms, last_ms) = (time_ms, time_ms);
            self.thread.stretch =
                Some(Stretch { resumed, first_ms, last_ms, ..Stretch::default() });
        }
    }

    /// Something has happened that a request can follow from.
    pub(super) fn note_cause(&mut self, time_ms: i64) {
        self.thread.cause_ms = self.thread.cause_ms.max(Some(time_ms));
    }

    pub(super) fn cause_ms(&self) -> Option<i64> {
        self.thread.cause_ms
    }

    pub(super) fn request(&mut self, usage: Usage<'_>) {
        let Usage { time_ms, tokens, is_copy, .. } = usage;
        if tokens.total() == 0 {
            return;
        }
        let ended_ms = usage.ended_ms.unwrap_or(time_ms).max(time_ms);
        let mut timing = Timing { ended_ms, started_ms: None, prompted_ms: None };
        if !is_copy {
            timing.started_ms =
                usage.started_ms.or(self.thread.cause_ms).filter(|it| *it <= time_ms);
            timing.prompted_ms = self.thread.prompt_ms.take_if(|it| *it <= time_ms);
            self.announce(time_ms);
            self.note_cause(ended_ms);
            self.extend_stretch(ended_ms, false);
        }
        let (thread, is_subagent) = (&self.thread, !self.thread.agent_id.is_empty());
        let attribution = Attribution {
            session_id: match usage.made_by {
                "" => thread.session_id.clone(),
                other => clean::id(other),
            },
            is_copy,
            entry_point: thread.entry_point.clone(),
            client_version: thread.client_version.clone(),
            is_subagent: is_subagent && !is_copy,
            agent_id: if is_copy { String::new() } else { thread.agent_id.clone() },
            names_are_hashed: self.options.names.is_strict(),
            subagent_type: if is_copy { Word::default() } else { thread.agent_type.text.clone() },
            project: thread.place.as_ref().map(|place| place.name.clone()).unwrap_or_default(),
            branch: thread.branch.text.clone(),
            skill: Word::default(),
            plugin: Word::default(),
            mcp_server: Word::default(),
        };
        let reply = Reply {
            fingerprint: None,
            is_main: !is_subagent,
            model: clean::model(usage.model),
            tokens,
            thinking_tokens: usage.reasoning.map(|reasoning| reasoning.min(tokens.output)),
            web_searches: None,
            web_fetches: None,
            stop_reason: clean::keyword(&usage.stop_reason.to_ascii_lowercase()),
            speed: Word::default(),
            region: Word::default(),
            service_tier: clean::keyword(usage.service_tier),
            effort: clean::keyword(usage.effort),
            iterations: Vec::new(),
        };
        self.found.calls.add(Call {
            time_ms,
            timing,
            candidate: IdCandidate { priority: IdPriority::Main, request_id: clean::id(usage.id) },
            message_id: String::new(),
            reply,
            attribution,
            route: Route { sender: self.sender.into(), provider: clean::provider(usage.provider) },
        });
    }

    /// The thread has given its answer, `duration_ms` after its prompt if that is known.
    pub(super) fn answered(&mut self, time_ms: i64, duration_ms: Option<u64>) {
        self.extend_stretch(time_ms, true);
        if let Some(duration_ms) = duration_ms.filter(|_| self.thread.agent_id.is_empty()) {
            let session_id = self.thread.session_id.clone();
            self.add(&Turn { session_id, duration_ms, ..Turn::at(at(time_ms)) });
        }
    }

    /// `trigger` is the file's word for it, if it has one. Any but `manual` is automatic.
    pub(super) fn compaction(&mut self, time_ms: i64, trigger: &str, tokens: [Option<u64>; 2]) {
        let trigger = match trigger {
            "" | "manual" => trigger,
            _ => "auto",
        };
        self.add(&Compaction {
            session_id: self.thread.session_id.clone(),
            agent_id: self.thread.agent_id.clone(),
            trigger: trigger.into(),
            tokens_before: tokens[0],
            tokens_after: tokens[1],
            ..Compaction::at(at(time_ms))
        });
    }

    /// A request failed for good. Without a `category` of [`ApiError`]'s, its status gives one.
    pub(super) fn failure(
        &mut self,
        time_ms: i64,
        category: Option<&'static str>,
        status: Option<u64>,
    ) {
        let category = category.or(status.and_then(status::category)).unwrap_or("other");
        self.announce(time_ms);
        self.add(&ApiError {
            session_id: self.thread.session_id.clone(),
            category: category.to_owned(),
            status,
            ..ApiError::at(at(time_ms))
        });
    }

    /// Any other record. Its text must have been cleaned.
    pub(super) fn add(&mut self, record: &impl Record) {
        self.found.records.add_from(self.sender, record);
    }

    pub(super) fn unknown_type(&mut self, kind: &str) {
        self.skipped.unknown_type(kind, &self.options.names, &mut self.found);
    }

    pub(super) fn unknown_format(&mut self) {
        self.skipped.unknown_format(&mut self.found);
    }

    pub(super) fn damaged(&mut self) {
        self.skipped.damaged_line(&mut self.found);
    }

    pub(super) fn found(&self) -> &Found {
        &self.found
    }

    /// What was recorded since the last call, and what [`Self::new`] takes to go on from here.
    pub(super) fn take(&mut self) -> (Found, Saved) {
        self.report_unfinished();
        let file = (self.file, self.transcript.stamp.modified().min(Timestamp::now()));
        self.skipped.report(self.sender, file, self.options, &mut self.found);
        (std::mem::take(&mut self.found), Saved(self.thread.clone(), self.skipped.clone()))
    }

    fn apply_privacy(&mut self) {
        let (names, thread) = (&self.options.names, &mut self.thread);
        thread.place.iter_mut().for_each(|place| place.apply_privacy(names));
        for name in [&mut thread.branch, &mut thread.agent_type] {
            if names.is_strict() && !std::mem::replace(&mut name.is_hashed, true) {
                name.text = names.name(&name.text).into();
            }
        }
    }

    /// Says whose the session is. Again each day, since a ledger's retention may refuse what is
    /// older, and always under a time that a later pass would choose too.
    fn announce(&mut self, time_ms: i64) {
        let thread = &mut self.thread;
        let since_ms = thread.since_ms.max(time_ms - time_ms % DAY_MS).min(time_ms);
        let digest = xxh3_64(thread.billing.as_bytes()) ^ since_ms as u64;
        if !thread.agent_id.is_empty()
            || thread.session_id.is_empty()
            || std::mem::replace(&mut thread.announced, digest) == digest
        {
            return;
        }
        let mut record = Session {
            session_id: thread.session_id.clone(),
            account: thread.account.clone(),
            billing: thread.billing.to_string(),
            ..Session::at(at(since_ms))
        };
        thread.place.iter().for_each(|place| place.set_on(&mut record, &self.options.names));
        self.add(&record);
    }

    fn extend_stretch(&mut self, time_ms: i64, is_finished: bool) {
        if let Some(stretch) = self.thread.stretch.as_mut().filter(|it| time_ms >= it.last_ms) {
            (stretch.last_ms, stretch.is_finished, stretch.is_sent) = (time_ms, is_finished, false);
        }
    }

    /// Reports what is still under way, each state of it once.
    fn report_unfinished(&mut self) {
        self.report_open_calls();
        let thread = &mut self.thread;
        let Some(stretch) = thread.stretch.as_mut().filter(|it| !it.is_sent) else { return };
        stretch.is_sent = true;
        let record = Subagent {
            session_id: thread.session_id.clone(),
            seen_in: "transcript".to_owned(),
            agent_id: thread.agent_id.clone(),
            resumed: stretch.resumed,
            agent_type: thread.agent_type.text.to_string(),
            parent_agent_id: thread.parent_agent_id.clone(),
            last_seen_at: Some(at(stretch.last_ms)),
            lines: stretch.last_ms.abs_diff(stretch.first_ms).min(u32::MAX.into()),
            is_finished: stretch.is_finished,
            ..Subagent::at(at(stretch.first_ms))
        };
        self.add(&record);
    }
}
