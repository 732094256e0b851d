//! Records about the exporter's own work.

use crate::record::record;

record! {
    /// How many lines of one transcript were not understood, as a running total.
    SkippedLines = "tokenledger.skipped_lines" {
        /// A hash that stands for the file.
        file_id: String = "file.id",
        /// `unknown_type` or `damaged`.
        reason: String = "reason",
        /// The unknown `type`.
        record_type: String = "record_type",
        lines: u64 = "lines",
    }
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
