//! Records about the exporter's own work.

use crate::record::record;

record! {
    /// How many lines of one transcript were not understood, as a running total.
    SkippedLines = "tokenledger.skipped_lines" {
        /// A hash that stands for the file.
        file_id: String = "file.id",
        /// `unknown_type`, `damaged`, or `unknown_format` for a whole file.
        reason: String = "reason",
        /// The unknown `type`.
        record_type: String = "record_type",
        lines: u64 = "lines",
    }
}

impl SkippedLines {
    /// Claude Code's record types that hold no usage. Older exporters report some as unknown.
    pub const ROUTINE_TYPES: &[&str] = &[
        "agent-color",
        "agent-name",
        "agent-setting",
        "api-request-blob",
        "api-request-shape",
        "artifact-autoreact-ledger",
        "artifact-comment-monitor",
        "atis-latch",
        "attribution-snapshot",
        "bridge-session",
        "content-replacement",
        "continued-in",
        "dev-mods",
        "ended-by-model",
        "file-history-delta",
        "file-history-snapshot",
        "frame-link",
        "history-suppression",
        "isolation-latch",
        "last-prompt",
        "launched",
        "marble-origami-commit",
        "marble-origami-reset",
        "marble-origami-snapshot",
        "mode",
        "observer-ref",
        "permission-mode",
        "pr-link",
        "queue-operation",
        "relocated",
        "result",
        "session-name",
        "session-owner",
        "speculation-accept",
        "started",
        "summary",
        "tag",
        "teleport-skipped-branch",
        "teleported-from",
        "tools-used",
        "worktree-state",
    ];
}

record! {
    /// Lets the receiver tell an idle machine from a silent one.
    Heartbeat = "tokenledger.heartbeat" {
        /// When the next one is due.
        interval_ms: u64 = "interval_ms",
        files: u64 = "files",
        queued_batches: u64 = "queued_batches",
        set_aside_batches: u64 = "set_aside_batches",
    }
}
