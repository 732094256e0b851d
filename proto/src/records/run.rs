//! Records that tie sessions and calls to a piece of work.

use jiff::Timestamp;

use crate::record::record;

record! {
    /// A run, sent when it ends. Its dimensions have the names of [`crate::attribution`].
    Run = "tokenledger.run" {
        started_at: Option<Timestamp> = "started_at_ms",
        exit_code: Option<u64> = "exit_code",
        run_id: String = "tokenledger.run_id",
        parent_run_id: String = "tokenledger.parent_run_id",
        outcome: String = "tokenledger.outcome",
        agent: String = "tokenledger.agent",
        task_type: String = "tokenledger.task_type",
        run_type: String = "tokenledger.run_type",
        ticket: String = "tokenledger.ticket",
        pr: String = "tokenledger.pr",
        owner: String = "tokenledger.owner",
    }
}

record! {
    /// The ticket id that a session's first prompt names. Sent only when switched on.
    SessionTicket = "tokenledger.session_ticket" {
        session_id: String = "session.id",
        ticket: String = "ticket",
    }
}
