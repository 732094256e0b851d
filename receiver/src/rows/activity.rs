//! Rows of the tables beside `request_facts`.

use std::borrow::Cow;

use jiff::Timestamp;
use xxhash_rust::xxh3::xxh3_64;

use super::{Attribution, Claim, Key, Owner, Source, columns};

#[derive(Debug)]
pub(crate) struct SessionRow<'a> {
    pub(crate) owner: Owner<'a>,
    pub(crate) session_id: &'a str,
    pub(crate) first_request: Timestamp,
    pub(crate) last_request: Timestamp,
    /// Those of the first request.
    pub(crate) project: &'a str,
    pub(crate) branch: &'a str,
    pub(crate) attribution: Attribution,
    pub(crate) ticket: &'a str,
}

impl<'a> SessionRow<'a> {
    pub(crate) fn new(owner: Owner<'a>, id: &'a str, first: Timestamp, last: Timestamp) -> Self {
        Self {
            owner,
            session_id: id,
            first_request: first,
            last_request: last,
            project: "",
            branch: "",
            attribution: Attribution::default(),
            ticket: "",
        }
    }

    fn place_rank(&self) -> u8 {
        2 * u8::from(self.project.is_empty()) + u8::from(self.owner.is_copy)
    }
}

columns!(SessionRow in Sessions, |row| {
    session_id: row.session_id,
    workspace: row.owner.workspace,
    ts: row.last_request,
    host: row.owner.host(),
    place: (row.place_rank(), row.first_request, row.project, row.branch),
    attribution: (row.attribution.rank == 0, row.first_request, &row.attribution),
    ticket: row.ticket,
} key: Key::session(row.session_id, row.last_request.as_millisecond()));

#[derive(Debug)]
pub(crate) struct EventRow<'a> {
    pub(crate) owner: Owner<'a>,
    pub(crate) source: Source,
    pub(crate) kind: &'a str,
    /// Reports of one kind with one key are one event.
    pub(crate) key: String,
    pub(crate) time: Timestamp,
    pub(crate) session_id: &'a str,
    /// Where reports differ, the larger number and the later-sorting label stand.
    pub(crate) numbers: Vec<(&'a str, f64)>,
    pub(crate) labels: Vec<(&'a str, Cow<'a, str>)>,
}

impl<'a> EventRow<'a> {
    pub(crate) fn new(
        owner: Owner<'a>,
        source: Source,
        kind: &'a str,
        key: String,
        time: Timestamp,
    ) -> Self {
        Self {
            owner,
            source,
            kind,
            key,
            time,
            session_id: "",
            numbers: Vec::new(),
            labels: Vec::new(),
        }
    }

    fn renewed_ms(&self) -> Option<f64> {
        self.numbers.iter().find(|(name, _)| *name == "at_ms").map(|(_, time)| *time)
    }

    fn origin(&self) -> Claim {
        if self.session_id.is_empty() { Claim::NONE } else { self.owner.claim() }
    }
}

/// The engine sorts a map's keys when it merges rows, so a lone row must come sorted too.
fn sorted<'a, T>(entries: &'a [(&'a str, T)]) -> Vec<&'a (&'a str, T)> {
    let mut entries: Vec<_> = entries.iter().collect();
    entries.sort_by_key(|(key, _)| *key);
    entries
}

columns!(EventRow in Events, |row| {
    kind: row.kind,
    key: row.key.as_str(),
    workspace: row.owner.workspace,
    ts: row.time,
    sources: row.source as u8,
    host: row.owner.host(),
    origin: (row.origin(), row.session_id),
    numbers: sorted(&row.numbers).as_slice(),
    labels: sorted(&row.labels).as_slice(),
} key: Key::event(row.kind, &row.key, row.time.as_millisecond(), row.renewed_ms()));

#[derive(Debug)]
pub(crate) struct ToolRow<'a> {
    pub(crate) owner: Owner<'a>,
    pub(crate) sources: u8,
    pub(crate) session_id: &'a str,
    pub(crate) call_id: &'a str,
    pub(crate) time: Timestamp,
    pub(crate) tool: Cow<'a, str>,
    pub(crate) agent_id: &'a str,
    pub(crate) decision: &'a str,
    pub(crate) decided_by: &'a str,
    pub(crate) success: Option<bool>,
    pub(crate) is_test: bool,
    pub(crate) programs: Vec<Cow<'a, str>>,
    pub(crate) file_hash: u64,
    pub(crate) file_bytes: Option<i32>,
    /// As telemetry or a hook has them.
    pub(crate) ended: Option<Timestamp>,
    pub(crate) duration_ms: Option<i32>,
    /// As the transcript has them: from `time` to the result, and to being allowed to run.
    pub(crate) span_ms: Option<i32>,
    pub(crate) held_ms: Option<i32>,
}

impl<'a> ToolRow<'a> {
    /// The bit of `sources` for a hook's report.
    pub(crate) const HOOK: u8 = 4;

    pub(crate) fn new(
        owner: Owner<'a>,
        source: Source,
        session_id: &'a str,
        call_id: &'a str,
        time: Timestamp,
    ) -> Self {
        Self {
            owner,
            sources: source as u8,
            session_id,
            call_id,
            time,
            tool: Cow::default(),
            agent_id: "",
            decision: "",
            decided_by: "",
            success: None,
            is_test: false,
            programs: Vec::new(),
            file_hash: 0,
            file_bytes: None,
            ended: None,
            duration_ms: None,
            span_ms: None,
            held_ms: None,
        }
    }
}

columns!(ToolRow in Tools, |row| {
    session_id: row.session_id,
    call_hash: xxh3_64(row.call_id.as_bytes()),
    workspace: row.owner.workspace,
    ts: row.time,
    sources: row.sources,
    host: row.owner.host(),
    tool: row.tool,
    agent_id: row.agent_id,
    decision: row.decision,
    decided_by: row.decided_by,
    outcome: row.success.map_or(0u8, |success| if success { 1 } else { 2 }),
    is_test: row.is_test,
    programs: row.programs.as_slice(),
    file_hash: row.file_hash,
    o_ended: row.ended.unwrap_or_default(),
    o_duration_ms: row.duration_ms.unwrap_or(-1),
    t_span_ms: row.span_ms.unwrap_or(-1),
    t_held_ms: row.held_ms.unwrap_or(-1),
    file_bytes: row.file_bytes.unwrap_or(-1),
} key: Key::tool_call(row.session_id, xxh3_64(row.call_id.as_bytes())));

#[derive(Debug)]
pub(crate) struct MetricRow<'a> {
    pub(crate) owner: Owner<'a>,
    pub(crate) metric: &'a str,
    pub(crate) cumulative: bool,
    pub(crate) series: u64,
    pub(crate) start_ms: u64,
    pub(crate) time: Timestamp,
    pub(crate) value: f64,
    pub(crate) session_id: &'a str,
    pub(crate) kind: &'a str,
    pub(crate) tool: Cow<'a, str>,
    pub(crate) language: &'a str,
}

columns!(MetricRow in Metrics, |row| {
    cumulative: row.cumulative,
    metric: row.metric,
    ts: row.time,
    series: row.series,
    start_ms: row.start_ms,
    workspace: row.owner.workspace,
    value: row.value,
    host: row.owner.host(),
    session_id: row.session_id,
    type: row.kind,
    tool: row.tool,
    language: row.language,
} key: Key::metric(row.metric, row.series, row.start_ms, row.time.as_millisecond()));
