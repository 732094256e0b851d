//! Splits an encoded request, so that the records at fault do not hold up the others.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::{Duration, SystemTime};

use opentelemetry_proto::tonic::common::v1::any_value::Value::StringValue;
use prost::Message;
use tokenledger_proto::EARLIEST_TIME;
use tokenledger_proto::otlp::{ExportLogsServiceRequest, LogRecord, SENDER};

use super::session_accounts::SessionAccounts;
use crate::{Agent, Batch};

/// How far ahead of its clock a receiver is sure to take a time.
const MAX_AHEAD: Duration = Duration::from_secs(30 * 24 * 3600);

/// An encoded request, after its number of records.
type Part = (usize, Vec<u8>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum TimeValidity {
    /// No receiver will ever take it.
    TooEarly,
    Plausible,
    Ahead,
}

/// `None` if it cannot be split.
pub(super) fn halves(request: &[u8]) -> Option<[Part; 2]> {
    let whole = ExportLogsServiceRequest::decode(request).ok()?;
    let total = records(&whole).count();
    let half = |is_first| {
        let mut positions = 0..;
        part(&whole, |_| positions.next().is_some_and(|at| (at < total / 2) == is_first))
    };
    (total > 1).then(|| [half(true), half(false)])
}

/// OTLP says how many records were rejected, but not which. Those of one kind, and on one side of
/// what the receiver's clock allows, are likely to share their fate. Repeats are left out.
pub(super) fn by_likely_outcome(
    request: &[u8],
    receivers_time: SystemTime,
) -> Result<Vec<(TimeValidity, Part)>, prost::DecodeError> {
    let whole = ExportLogsServiceRequest::decode(request)?;
    let now = receivers_time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    let class = |record: &LogRecord| {
        let time = Duration::from_nanos(record.time_unix_nano);
        let validity = match time {
            _ if time < EARLIEST_TIME.as_duration().unsigned_abs() => TimeValidity::TooEarly,
            _ if time < now + MAX_AHEAD => TimeValidity::Plausible,
            _ => TimeValidity::Ahead,
        };
        (record.event_name.clone(), validity)
    };
    let mut classes =
        BTreeMap::from_iter(records(&whole).map(|record| (class(record), HashSet::new())));
    let parts = classes.iter_mut().map(|(wanted, seen)| {
        (
            wanted.1,
            part(&whole, |record| class(record) == *wanted && seen.insert(record.encode_to_vec())),
        )
    });
    Ok(parts.collect())
}

/// A part for each account, and one under the empty name for what is no account's.
pub(super) fn by_account(
    request: &[u8],
    sessions: &SessionAccounts,
) -> Result<Vec<(String, Part)>, prost::DecodeError> {
    let whole = ExportLogsServiceRequest::decode(request)?;
    let accounts = BTreeSet::from_iter(records(&whole).map(|record| sessions.of(record)));
    let its =
        |account: &str| (account.to_owned(), part(&whole, |record| sessions.of(record) == account));
    Ok(accounts.into_iter().map(its).collect())
}

/// `None` if all of it is Claude Code's or of the `admitted`.
pub(super) fn without_other_agents(request: &[u8], admitted: &[Agent]) -> Option<Part> {
    let is_admitted = |name: &str| name.is_empty() || admitted.iter().any(|it| it.name() == name);
    // Decoding costs more than all else that the exporter does with a record.
    let mut others = Agent::names().filter(|name| !is_admitted(name));
    let holds = |bytes: &[u8]| memchr::memmem::find(request, bytes).is_some();
    if !(holds(SENDER.as_bytes()) && others.any(|name| holds(&Batch::mark_of(name)))) {
        return None;
    }
    let whole = ExportLogsServiceRequest::decode(request).ok()?;
    Some(part(&whole, |record| is_admitted(text(record, SENDER).unwrap_or_default())))
}

pub(crate) fn text<'a>(record: &'a LogRecord, key: &str) -> Option<&'a str> {
    let attribute = record.attributes.iter().find(|attribute| attribute.key == key)?;
    match attribute.value.as_ref()?.value.as_ref()? {
        StringValue(text) => Some(text),
        _ => None,
    }
}

fn records(request: &ExportLogsServiceRequest) -> impl Iterator<Item = &LogRecord> {
    let scopes = request.resource_logs.iter().flat_map(|logs| &logs.scope_logs);
    scopes.flat_map(|scope| &scope.log_records)
}

fn part(whole: &ExportLogsServiceRequest, mut keeps: impl FnMut(&LogRecord) -> bool) -> Part {
    let mut part = whole.clone();
    part.resource_logs.retain_mut(|logs| {
        logs.scope_logs.iter_mut().for_each(|scope| scope.log_records.retain(&mut keeps));
        logs.scope_logs.iter().any(|scope| !scope.log_records.is_empty())
    });
    (records(&part).count(), part.encode_to_vec())
}
