//! Rows of the tables in `0007_events.sql`, which explains their columns. Times are in Unix
//! milliseconds, and a field's default loses every merge.

use jiff::Timestamp;
use tokenledger_proto::attribution::Dimension;

use super::{Amounts, Claimed, Key, RowOrigin};

/// Declares a row with the columns that every event has, and what its [`Key`] needs besides: its
/// kind, and when it was last renewed.
macro_rules! event_row {
    ($type:ident in $table:ident { $($column:ident: $kind:ty,)* } |$row:ident| $name:expr, $renewed:expr $(, amounts: $add:path)?) => {
        crate::owned_row!($type in $table {
            key: String,
            workspace: String,
            ts: i64,
            host: Claimed,
            $($column: $kind,)*
        } |$row| Key::event($name, &$row.key, $row.ts.max($renewed)) $(, amounts: $add)?);

        impl $type {
            /// Reports of one kind with one `key` are one event.
            pub fn new(owner: RowOrigin<'_>, key: String, time: Timestamp) -> Self {
                let (workspace, host) = (owner.workspace.into(), owner.claim_on(owner.machine));
                Self { key, workspace, ts: time.as_millisecond(), host, ..Self::default() }
            }
        }
    };
}

event_row!(LimitRow in Limits {
    kind: String,
    origin: Claimed,
    limit_name: String,
    reset_ms: i64,
    is_manual: bool,
    used_percentage: f64,
    account: String,
} |row| &row.kind, 0, amounts: LimitRow::add_amounts);

impl LimitRow {
    fn add_amounts(&self, amounts: &mut Amounts) {
        let percent = if self.kind == "limit_hit" { 100.0 } else { self.used_percentage };
        amounts.percent = amounts.percent.max(percent);
    }
}

event_row!(ErrorRow in Errors {
    origin: Claimed,
    sources: u8,
    request_id: String,
    model: String,
    t_category: String,
    o_category: String,
    status_code: Option<u16>,
    is_final: bool,
} |row| "api_error", 0);

event_row!(SessionEventRow in SessionEvents {
    kind: String,
    origin: Claimed,
    duration_ms: Option<u64>,
    agent_id: String,
    trigger: String,
    tokens_before: Option<u64>,
    tokens_after: Option<u64>,
    cost_usd: Option<f64>,
    has_unknown_model: bool,
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cache_read_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
    api_duration_ms: Option<u64>,
    lines_added: Option<u64>,
    lines_removed: Option<u64>,
    title: String,
    is_custom: bool,
    last_seen: i64,
} |row| &row.kind, row.last_seen);

event_row!(TimelineRow in Timeline {
    kind: String,
    session_id: String,
    mark: String,
    harness: String,
    run_id: String,
    seen_in: String,
    agent_id: String,
    stretch: u32,
    agent_type: String,
    parent: String,
    call_id: String,
    shape: String,
    progress: (u32, bool),
    last_seen: i64,
} |row| &row.kind, row.last_seen);

event_row!(NoteRow in Notes {
    session_id: String,
    run_id: String,
    note_type: String,
    issues: Vec<String>,
    size: String,
    status: String,
    phase: String,
    wave: Option<u32>,
    started_at: Option<i64>,
    finished_at: Option<i64>,
    overlap: Vec<String>,
    action: String,
} |row| "note", 0);

event_row!(RunRow in Runs {
    last_seen: i64,
    finished_at: Option<i64>,
    exit_code: Option<u8>,
    parent_run_id: String,
    outcome: (bool, String),
    agent: (bool, String),
    task_type: (bool, String),
    run_type: (bool, String),
    ticket: (bool, String),
    pr: (bool, String),
    owner: (bool, String),
} |row| "run", row.last_seen);

impl RunRow {
    /// Those that a run takes from its calls until its own record comes.
    pub fn dimensions(&mut self) -> [(Dimension, &mut (bool, String)); 7] {
        [
            (Dimension::Outcome, &mut self.outcome),
            (Dimension::Agent, &mut self.agent),
            (Dimension::TaskType, &mut self.task_type),
            (Dimension::RunType, &mut self.run_type),
            (Dimension::Ticket, &mut self.ticket),
            (Dimension::PullRequest, &mut self.pr),
            (Dimension::Owner, &mut self.owner),
        ]
    }
}

event_row!(MachineRow in Machines {
    kind: String,
    last_seen: i64,
    sources: u8,
    due_at: i64,
    reason: String,
    file_id: String,
    record_type: String,
    lines: u64,
} |row| &row.kind, row.last_seen);

impl MachineRow {
    /// An event that each report renews in place.
    pub fn seen(owner: RowOrigin<'_>, kind: &str, key: String, time: Timestamp) -> Self {
        Self { kind: kind.into(), last_seen: time.as_millisecond(), ..Self::new(owner, key, time) }
    }
}

event_row!(AlertRow in Alerts {
    origin: Claimed,
    id: String,
    channel: String,
    rule: String,
    rule_kind: String,
    subject: String,
    number: u32,
    level: Option<f64>,
    title: String,
    text: String,
    details: String,
    attempts: u32,
    lease_ends_at: i64,
    failure: (u32, i64, String),
    delivered_at: Option<i64>,
} |row| "alert", 0);
