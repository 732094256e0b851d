//! Records about where a session's time went.

use jiff::Timestamp;

use crate::record::record;

record! {
    /// A tool call, or as much of it as is known so far. Its time is when the model asked for it.
    ToolCall = "tokenledger.tool_call" {
        session_id: String = "session.id",
        call_id: String = "tool_use_id",
        tool: String = "tool_name",
        agent_id: String = "agent_id",
        from_hook: bool = "from_hook",
        /// When it began to run, where that is known to be later than it was asked for.
        began_at: Option<Timestamp> = "began_at_ms",
        ended_at: Option<Timestamp> = "ended_at_ms",
        /// The running time as the harness measured it.
        duration_ms: Option<u64> = "duration_ms",
        /// `success` or `failure`.
        outcome: String = "outcome",
        decision: String = "decision",
        decided_by: String = "decision_source",
        /// Its command runs tests.
        is_test: bool = "is_test",
        /// Those of the programs named in the settings that its command runs, with commas between.
        programs: String = "programs",
        /// A salted hash of the path that it read.
        file_id: String = "file.id",
        file_bytes: Option<u64> = "file.bytes",
        /// The size of the text that the model was given back, and how many images and documents.
        result_bytes: Option<u64> = "result.bytes",
        result_images: Option<u64> = "result.images",
    }
}

record! {
    /// One stretch of a subagent's work, or as much of it as is known so far. Its time is the start.
    Subagent = "tokenledger.subagent" {
        session_id: String = "session.id",
        /// `transcript` (its own), `launch` (its parent's) or `hook`.
        seen_in: String = "seen_in",
        agent_id: String = "agent_id",
        /// How many times it had been sent back to work before this stretch.
        resumed: u64 = "resumed",
        agent_type: String = "agent.name",
        parent_agent_id: String = "parent_agent_id",
        /// The tool call that started it.
        call_id: String = "tool_use_id",
        /// `background` or `foreground`.
        shape: String = "shape",
        last_seen_at: Option<Timestamp> = "last_seen_at_ms",
        /// Grows with the stretch, as its lines do: the record with the most says whether it finished.
        lines: u64 = "lines",
        is_finished: bool = "is_finished",
    }
}

record! {
    /// A moment in a session, as a hook saw it.
    SessionMark = "tokenledger.session_mark" {
        session_id: String = "session.id",
        /// `start`, `prompt`, `stop` or `end`.
        mark: String = "mark",
        harness: String = "harness",
        project: String = "project",
        run_id: String = "run_id",
    }
}

record! {
    /// What an orchestrator says about its own work.
    Note = "tokenledger.note" {
        /// Random, so that it is the same note when it is sent again under other privacy.
        id: String = "note.id",
        session_id: String = "session.id",
        run_id: String = "run_id",
        /// `issue`, `phase`, `wave` or `fence`.
        kind: String = "note.type",
        /// Issue ids with commas between. Only a wave has more than one.
        issues: String = "issues",
        size: String = "size",
        status: String = "status",
        phase: String = "phase",
        wave: Option<u64> = "wave",
        started_at: Option<Timestamp> = "started_at_ms",
        finished_at: Option<Timestamp> = "finished_at_ms",
        /// Salted hashes of the paths that overlap, with commas between.
        overlap: String = "overlap",
        /// `deferred` or `proceeded`.
        action: String = "action",
    }
}

impl Note {
    /// Whether a size, status or phase says nothing about the work, and so is never hashed.
    pub fn is_common_word(word: &str) -> bool {
        let sizes = ["xs", "s", "m", "l", "xl", "xxl"];
        let phases = ["plan", "build", "review", "test", "other"];
        let statuses = ["started", "in_progress", "done", "merged", "blocked", "failed", "skipped"];
        sizes.contains(&word) || phases.contains(&word) || statuses.contains(&word)
    }
}
