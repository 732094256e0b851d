//! Records about a session as a whole.

use crate::record::record;

record! {
    /// Where a session began, and who pays for its requests from this time on. It comes with the
    /// session's first request of each day, and with the first after any change.
    Session = "tokenledger.session" {
        session_id: String = "session.id",
        /// Its line is older than its file, so any other report of the moment knows better.
        is_copy: bool = "is_copy",
        /// The last name of its repository's main work tree, or else of its first directory.
        project: String = "project",
        /// A [`crate::MachineId::checkout_id`] of that directory.
        checkout: String = "project.id",
        is_repository: bool = "project.is_repository",
        /// Each [`crate::repository::remote_id`], with commas between and `origin` first.
        remotes: String = "project.remotes",
        is_named_as_remote: bool = "project.is_named_as_remote",
        /// The [`crate::account::stored_id`] of the account that was signed in.
        account: String = "account.id",
        /// `subscription` for a login and `metered` for a key, where the transcript says which.
        billing: String = "billing",
        /// The cloud that served it, if any.
        provider: String = "provider",
    }
}

record! {
    /// The conversation was summarised to free its context.
    Compaction = "tokenledger.compaction" {
        /// The line's `uuid`, which its copies in forked sessions share.
        line_id: String = "message.uuid",
        session_id: String = "session.id",
        is_copy: bool = "is_copy",
        agent_id: String = "agent_id",
        trigger: String = "trigger",
        tokens_before: Option<u64> = "pre_tokens",
        tokens_after: Option<u64> = "post_tokens",
        duration_ms: Option<u64> = "duration_ms",
    }
}

record! {
    /// The time from a prompt to the end of its answer. Its time is that end.
    Turn = "tokenledger.turn" {
        line_id: String = "message.uuid",
        session_id: String = "session.id",
        is_copy: bool = "is_copy",
        duration_ms: u64 = "duration_ms",
    }
}

record! {
    /// The client's own running total for a session. The largest figures stand.
    CostSummary = "tokenledger.cost_summary" {
        session_id: String = "session.id",
        cost_usd: f64 = "cost_usd",
        has_unknown_model: bool = "has_unknown_model",
        input_tokens: Option<u64> = "input_tokens",
        output_tokens: Option<u64> = "output_tokens",
        cache_read_tokens: Option<u64> = "cache_read_tokens",
        cache_write_tokens: Option<u64> = "cache_creation_tokens",
        api_duration_ms: Option<u64> = "api_duration_ms",
        lines_added: Option<u64> = "lines_added",
        lines_removed: Option<u64> = "lines_removed",
    }
}

record! {
    /// Sent only when titles are switched on, since a title can be prompt text. The user's own
    /// title beats a generated one, and otherwise the latest stands.
    SessionTitle = "tokenledger.session_title" {
        session_id: String = "session.id",
        title: String = "title",
        is_custom: bool = "is_custom",
    }
}
