//! Turns decoded records into rows, field by field. What is not named here is not stored.

mod accounts;
mod allowlist;
mod attribution;
mod calls;
mod checks;
mod claude_events;
mod claude_metrics;
mod dropped;
mod events;
mod exporter_records;
mod gen_ai;
mod ids;
mod limits;
mod nesting;
mod other_clients;
mod people;
mod runs;
mod sessions;
pub mod stored_rows;
mod timeline;
mod whose;

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use tokenledger_proto::ledger::{STRICT, is_temporary_rejection};
use tokenledger_proto::otlp::{MACHINE, PRIVACY, SENDER};
use tokenledger_proto::records::{LimitHit, Note, Run, Session};
use tokenledger_proto::{Names, Record, Value};
use tokenledger_rows::{Batch, RowOrigin, Rules, Sender, Source};

pub use self::allowlist::allowlisted;
pub use self::ids::EarlierIds;
use self::ids::Ids;
pub use self::limits::LimitExceeded;
use self::limits::RequestLimits;
use self::people::People;
pub use self::people::Team;
use self::runs::Runs;
use self::sessions::Sessions;
use crate::otlp::{Attributes, Item, Log, Malformed};

const HOST_NAME: &str = "host.name";

/// The settings and decisions that say what is kept.
#[derive(Clone)]
pub struct Policy {
    pub rules: Arc<Rules>,
    pub names: Names,
    /// Lets Claude Code's `host.name` name its machine.
    pub use_host_name: bool,
    /// The sender passes on what other machines send, so its own name is only the last resort.
    pub is_relay: bool,
    /// Present in a team workspace.
    pub team: Option<Team>,
}

/// Why a record can never be stored. It never quotes the sender's text.
#[derive(Debug)]
struct Rejection(Cow<'static, str>);

impl<E: ToString> From<E> for Rejection {
    fn from(error: E) -> Self {
        Self(error.to_string().into())
    }
}

enum Handled {
    Stored,
    /// It holds nothing that the ledger keeps.
    Ignored,
}

type Outcome = Result<Handled, Rejection>;

/// What became of a request's records.
#[derive(Debug, Default)]
pub struct Tally {
    pub stored: u64,
    pub ignored: u64,
    pub rejected: u64,
    reasons: BTreeMap<Cow<'static, str>, u64>,
}

impl Tally {
    fn count(&mut self, outcome: Outcome) {
        const REASONS_SHOWN: usize = 5;
        match outcome {
            Ok(Handled::Stored) => self.stored += 1,
            Ok(Handled::Ignored) => self.ignored += 1,
            Err(Rejection(reason)) => {
                self.rejected += 1;
                // The exporter goes by these reasons to keep its records.
                let has_room =
                    self.reasons.len() < REASONS_SHOWN || is_temporary_rejection(&reason);
                if has_room || self.reasons.contains_key(&reason) {
                    *self.reasons.entry(reason).or_default() += 1;
                }
            }
        }
    }

    /// The causes of rejection, temporary and common ones first, and then any warning.
    pub fn message(&self) -> String {
        let mut reasons: Vec<_> = self.reasons.iter().collect();
        reasons.sort_by_key(|(reason, count)| {
            (!is_temporary_rejection(reason), std::cmp::Reverse(**count))
        });
        reasons.iter().map(|(reason, _)| reason.as_ref()).collect::<Vec<_>>().join("; ")
    }
}

pub struct Normalised {
    pub batch: Batch,
    pub tally: Tally,
    /// The named machines that were heard from, and through which source.
    pub uploads: HashSet<(String, Source)>,
    /// Noted only where there are workspaces for a session to be in two of.
    pub sessions: HashSet<String>,
    /// Likewise, whether there was a note, a run or a hit, which need not have a session.
    pub has_events: bool,
    /// Some id did not look like one: see [`Normaliser::knowing`].
    pub has_hashed_ids: bool,
}

/// What every handler knows about the record in hand.
#[derive(Clone, Copy)]
struct Context<'a> {
    policy: &'a Policy,
    owner: RowOrigin<'a>,
    resource: &'a Attributes<'a>,
    ids: &'a Ids,
    now: Timestamp,
}

/// Normalises the records of one request.
pub struct Normaliser<'a> {
    policy: &'a Policy,
    /// For the telemetry of machines that want strict privacy.
    strict_policy: Policy,
    sender: &'a Sender,
    now: Timestamp,
    limits: RequestLimits,
    sessions: Sessions,
    runs: Runs,
    ids: Ids,
    people: Option<People<'a>>,
    output: Normalised,
}

impl<'a> Normaliser<'a> {
    pub fn new(policy: &'a Policy, sender: &'a Sender, now: Timestamp) -> Self {
        let output = Normalised {
            batch: Batch::without(policy.rules.deleted(&sender.workspace)),
            sessions: HashSet::new(),
            has_events: false,
            has_hashed_ids: false,
            tally: Tally::default(),
            uploads: HashSet::new(),
        };
        let (limits, sessions, runs, ids) = Default::default();
        let strict_policy = Policy { names: policy.names.strict(), ..policy.clone() };
        let deleted = policy.rules.deleted(&sender.workspace);
        let people = policy.team.as_ref().map(|team| People::new(team, deleted));
        Self { policy, strict_policy, sender, now, limits, sessions, runs, ids, people, output }
    }

    /// Takes the run's context that came in the request's header.
    pub fn within(self, run_context: &str) -> Self {
        Self { runs: Runs::new(run_context), ..self }
    }

    /// Leaves these ids as they are sent.
    pub fn knowing(self, earlier: Option<EarlierIds>) -> Self {
        Self { ids: Ids { earlier, ..Ids::default() }, ..self }
    }

    pub fn take(&mut self, resource: &Attributes<'_>, item: Result<Item<'_>, Malformed>) {
        if self.limits.check(self.output.batch.bytes()).is_err() {
            return;
        }
        let machine = [MACHINE, HOST_NAME].map(|key| resource.text(key));
        self.limits.spend(
            machine.into_iter().find(|it| !it.is_empty()).unwrap_or_default(),
            item.as_ref().ok(),
        );
        let outcome =
            item.map_err(|fault| Rejection(fault.0)).and_then(|item| self.handle(resource, &item));
        self.output.tally.count(outcome);
    }

    pub fn finish(mut self) -> Result<Normalised, LimitExceeded> {
        self.limits.check(self.output.batch.bytes())?;
        self.sessions.write(&self.sender.workspace, self.now, &mut self.output.batch);
        let (workspace, received_micros) =
            (&*self.sender.workspace, self.now.as_microsecond().unsigned_abs());
        let owner = RowOrigin { workspace, machine: "", received_micros, is_copy: false };
        std::mem::take(&mut self.runs.whose).write(owner, &mut self.output.batch);
        if let Some(warning) = self.runs.attributor.warning() {
            self.output.tally.reasons.insert(warning.into(), 0);
        }
        self.runs.write(&self.sender.workspace, &mut self.output.batch);
        Ok(Normalised { has_hashed_ids: self.ids.has_hashed.get(), ..self.output })
    }

    fn handle(&mut self, resource: &Attributes<'_>, item: &Item<'_>) -> Outcome {
        let person = self.people.as_mut().and_then(|people| people.of(resource, item));
        if self.people.as_mut().is_some_and(|it| it.is_deleted(person.as_deref(), resource, item)) {
            return Ok(Handled::Ignored);
        }
        let (Policy { rules, use_host_name, is_relay, .. }, workspace) =
            (self.policy, &self.sender.workspace);
        let claimed =
            |name| rules.current_name(workspace, checks::short(name), Timestamp::UNIX_EPOCH);
        let named = match resource.text(MACHINE) {
            "" if *use_host_name || *is_relay => resource.text(HOST_NAME),
            name => name,
        };
        let machine = match &self.sender.machine {
            Some(own) if !is_relay || named.is_empty() || named.contains('@') => own,
            _ => claimed(named),
        };
        let received_micros = self.now.as_microsecond().unsigned_abs();
        let owner = RowOrigin {
            workspace: &self.sender.workspace,
            machine,
            received_micros,
            is_copy: false,
        };
        // An exporter applies its own privacy.
        let exporters =
            Context { policy: self.policy, owner, resource, ids: &self.ids, now: self.now };
        let is_strict = rules.is_strict(workspace, machine)
            || resource.text(PRIVACY).trim().eq_ignore_ascii_case(STRICT);
        let context = Context {
            policy: if is_strict { &self.strict_policy } else { self.policy },
            owner: owner.relayed(),
            ..exporters
        };
        let (batch, runs) = (&mut self.output.batch, &mut self.runs);

        let (source, outcome) = match item {
            Item::Log(log) => match event_name(log) {
                name if name.starts_with("tokenledger.") && name != Run::EVENT => (
                    Source::Transcript,
                    exporter_records::store(
                        exporters,
                        name,
                        log,
                        batch,
                        (&mut self.sessions, &mut runs.whose),
                    ),
                ),
                name => (Source::Telemetry, telemetry_event(context, name, log, batch, runs)),
            },
            Item::Point(point) => (Source::Telemetry, claude_metrics::store(context, point, batch)),
            Item::Span(span) if span.name == Run::EVENT => {
                let times = (context.time(span.start_time).ok(), context.time(span.end_time)?);
                (Source::Telemetry, runs.end(context, times, &span.attributes, batch))
            }
            Item::Span(span) => (Source::Telemetry, gen_ai::span(context, span, batch, runs)),
        };
        let losses = std::mem::take(&mut runs.attributor.losses);
        if matches!(outcome, Ok(Handled::Stored)) {
            dropped::store(context, item, losses, batch);
        }
        let is_session = matches!(item, Item::Log(log) if event_name(log) == Session::EVENT);
        // The person that an exporter declares is Claude's login, and not another agent's.
        let [account, agent] = ["account.id", SENDER].map(|key| item.attributes().text(key));
        let has_account = source == Source::Telemetry || !account.is_empty() && agent.is_empty();
        let claim = match person {
            // An exporter declares who is signed in now, which says nothing of work without a login.
            _ if !has_account => {
                (is_session && !is_relay && self.people.is_some()).then(String::new)
            }
            named => named,
        };
        let time = || match item {
            Item::Log(log) => context.log_time(log),
            Item::Point(point) => context.time(point.time),
            Item::Span(span) => context.time(span.end_time),
        };
        let session = |time| {
            let sent = checks::short(item.attributes().text("session.id"));
            match source {
                Source::Telemetry => context.id("session.id", sent, time).unwrap_or_default(),
                _ => sent.into(),
            }
        };
        if let (Some(person), Ok(Handled::Stored)) = (&claim, &outcome) {
            // A copied line's session may be another person's. No session is announced from one.
            let is_copy = item.attributes().get("is_copy").and_then(Value::as_bool) == Some(true)
                && !is_session;
            if let (Ok(time), false) = (time(), is_copy) {
                let record = (&*session(time), time, item.attributes());
                self.runs.whose.note_person(context, record, person);
            }
        }
        if !machine.is_empty() && matches!(outcome, Ok(Handled::Stored)) {
            self.output.uploads.insert((machine.to_owned(), source));
        }
        if rules.has_other_workspaces && matches!(outcome, Ok(Handled::Stored)) {
            let events = [Note::EVENT, Run::EVENT, LimitHit::EVENT];
            self.output.has_events |=
                matches!(item, Item::Log(log) if events.contains(&event_name(log)));
            let session = session(self.now);
            if !session.is_empty() && !self.output.sessions.contains(&*session) {
                self.output.sessions.insert(session.into_owned());
            }
        }
        outcome
    }
}

fn telemetry_event(
    context: Context<'_>,
    name: &str,
    log: &Log<'_>,
    batch: &mut Batch,
    runs: &mut Runs,
) -> Outcome {
    match name {
        Run::EVENT => runs.end(context, (None, context.log_time(log)?), &log.attributes, batch),
        gen_ai::EVENT => gen_ai::event(context, log, batch, runs),
        other_clients::CODEX_EVENT => other_clients::codex(context, log, batch, runs),
        other_clients::GEMINI_EVENT => other_clients::gemini(context, log, batch, runs),
        _ => claude_events::store(context, name, log, batch, runs),
    }
}

/// Whether Claude Code sent `item`, and so whether its `user.email` is a Claude account's.
pub fn is_claude_codes(resource: &Attributes<'_>, item: &Item<'_>) -> bool {
    match item {
        Item::Log(log) => claude_events::is_own(resource, log),
        Item::Span(span) => span.name.starts_with(claude_events::PREFIX),
        Item::Point(point) => point.metric.starts_with(claude_events::PREFIX),
    }
}

/// Senders put an event's name in its own field, in an attribute or in the body.
fn event_name<'a>(log: &'a Log<'_>) -> &'a str {
    [log.attributes.text("event.name"), &log.event_name, &log.body]
        .into_iter()
        .find(|name| !name.is_empty())
        .unwrap_or_default()
}
