//! Rows of sessions, tool calls and metric points.

use std::borrow::Cow;

use jiff::Timestamp;
use xxhash_rust::xxh3::xxh3_64;

use super::{Attribution, Key, Owner, Source, columns};

#[derive(Debug)]
pub struct SessionRow<'a> {
    pub owner: Owner<'a>,
    pub session_id: &'a str,
    pub first_request: Timestamp,
    pub last_request: Timestamp,
    /// Those of the first request.
    pub project: &'a str,
    pub branch: &'a str,
    pub attribution: Attribution,
    pub ticket: &'a str,
}

impl<'a> SessionRow<'a> {
    pub fn new(owner: Owner<'a>, id: &'a str, first: Timestamp, last: Timestamp) -> Self {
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
pub struct ToolRow<'a> {
    pub owner: Owner<'a>,
    pub sources: u8,
    pub session_id: &'a str,
    pub call_id: &'a str,
    pub time: Timestamp,
    pub tool: Cow<'a, str>,
    pub agent_id: &'a str,
    pub decision: &'a str,
    pub decided_by: &'a str,
    pub success: Option<bool>,
    pub is_test: bool,
    pub programs: Vec<Cow<'a, str>>,
    pub file_hash: u64,
    pub file_bytes: Option<i32>,
    /// As telemetry or a hook has them.
    pub ended: Option<Timestamp>,
    pub duration_ms: Option<i32>,
    /// As the transcript has them: from `time` to the result, and to being allowed to run.
    pub span_ms: Option<i32>,
    pub held_ms: Option<i32>,
}

impl<'a> ToolRow<'a> {
    /// The bit of `sources` for a hook's report.
    pub const HOOK: u8 = 4;

    pub fn new(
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
pub struct MetricRow<'a> {
    pub owner: Owner<'a>,
    pub metric: &'a str,
    pub cumulative: bool,
    pub series: u64,
    pub start_ms: u64,
    pub time: Timestamp,
    pub value: f64,
    pub session_id: &'a str,
    pub kind: &'a str,
    pub tool: Cow<'a, str>,
    pub language: &'a str,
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
