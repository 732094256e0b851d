//! Rows of sessions, tool calls and metric points.

use jiff::Timestamp;
use xxhash_rust::xxh3::xxh3_64;

use super::{Attribution, Claimed, Key, RowOrigin, Whose, columns};

#[derive(Debug)]
pub struct SessionRow<'a> {
    pub owner: RowOrigin<'a>,
    pub session_id: &'a str,
    pub first_request: Timestamp,
    pub last_request: Timestamp,
    /// Those of the first request.
    pub project: &'a str,
    pub branch: &'a str,
    pub attribution: Attribution,
    pub ticket: &'a str,
    pub whose: Whose,
}

impl<'a> SessionRow<'a> {
    pub fn new(owner: RowOrigin<'a>, id: &'a str, first: Timestamp, last: Timestamp) -> Self {
        Self {
            owner,
            session_id: id,
            first_request: first,
            last_request: last,
            project: "",
            branch: "",
            attribution: Attribution::default(),
            ticket: "",
            whose: Whose::default(),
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
    checkout: row.whose.checkout,
    payers: row.whose.payers,
    accounts: row.whose.accounts,
    signs: row.whose.signs,
    people: row.whose.people,
    sender: row.whose.sender,
} key: Key::session(row.session_id, row.last_request.as_millisecond()));

crate::owned_row!(ToolRow in Tools {
    session_id: String,
    call_hash: u64,
    workspace: String,
    ts: i64,
    sources: u8,
    host: Claimed,
    tool: String,
    agent_id: String,
    decision: String,
    decided_by: String,
    outcome: u8,
    is_test: u8,
    programs: Vec<String>,
    file_hash: u64,
    o_ended: i64,
    o_duration_ms: i32,
    t_span_ms: i32,
    t_held_ms: i32,
    file_bytes: i32,
    #[serde(default)]
    t_result_bytes: u32,
    #[serde(default)]
    t_result_images: u16,
    #[serde(default)]
    o_result_bytes: u32,
} |row| Key::tool_call(&row.session_id, row.call_hash));

impl ToolRow {
    /// The bit of `sources` for a hook's report.
    pub const HOOK: u8 = 4;
    /// For a duration or a size.
    pub const UNKNOWN: i32 = -1;

    pub fn new(owner: RowOrigin<'_>, session_id: &str, call_id: &str, time_ms: i64) -> Self {
        Self {
            session_id: session_id.into(),
            call_hash: xxh3_64(call_id.as_bytes()),
            workspace: owner.workspace.into(),
            ts: time_ms,
            host: owner.claim_on(owner.machine),
            o_duration_ms: Self::UNKNOWN,
            t_span_ms: Self::UNKNOWN,
            t_held_ms: Self::UNKNOWN,
            file_bytes: Self::UNKNOWN,
            ..Self::default()
        }
    }

    pub fn outcome(success: Option<bool>) -> u8 {
        success.map_or(0, |success| if success { 1 } else { 2 })
    }
}

crate::owned_row!(MetricRow in Metrics {
    cumulative: bool,
    metric: String,
    ts: i64,
    series: u64,
    start_ms: u64,
    workspace: String,
    value: f64,
    host: Claimed,
    session_id: String,
    r#type: String,
    tool: String,
    language: String,
} |row| Key::metric(&row.metric, row.series, row.start_ms, row.ts));
