//! Records that tie sessions and calls to a piece of work.

use jiff::Timestamp;

use crate::record::record;

record! {
    /// A run, sent when it ends. Its ids, outcome and the rest of its context go beside these
    /// fields as the attributes of [`crate::attribution`].
    Run = "tokenledger.run" {
        started_at: Option<Timestamp> = "started_at_ms",
        exit_code: Option<u64> = "exit_code",
    }
}

record! {
    /// The ticket id that a session's first prompt names. Sent only when switched on.
    SessionTicket = "tokenledger.session_ticket" {
        session_id: String = "session.id",
        ticket: String = "ticket",
    }
}
