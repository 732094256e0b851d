//! Records about one call to the model's API.

use jiff::Timestamp;

use crate::record::record;

record! {
    /// A request as the transcript line with the most output describes it. It is sent again
    /// when it grows.
    Request = "tokenledger.request" {
        /// The API's request id, or [`crate::prompt_fingerprint`] where the API gave none.
        request_id: String = "request_id",
        /// With a fingerprint as `request_id`, the distinctive message id, if there is one. It
        /// tells apart requests whose prompts were the same size.
        message_id: String = "message.id",
        /// The session that made the request, which for a copy is not the one holding the line.
        session_id: String = "session.id",
        /// The line is known to be a copy, so it yields to the original.
        is_copy: bool = "is_copy",
        started_at: Option<Timestamp> = "started_at_ms",
        /// The time of its latest line, if that is not the record's own: that of its earliest.
        ended_at: Option<Timestamp> = "ended_at_ms",
        /// When the user gave the prompt that it is the first answer to.
        prompted_at: Option<Timestamp> = "prompted_at_ms",
        model: String = "model",
        /// Who served it, where an agent's files say so for each request.
        provider: String = "provider",
        /// Without cache reads and writes.
        input_tokens: u64 = "input_tokens",
        /// With thinking.
        output_tokens: u64 = "output_tokens",
        cache_read_tokens: u64 = "cache_read_tokens",
        cache_write_5m_tokens: u64 = "cache_creation_5m_tokens",
        cache_write_1h_tokens: u64 = "cache_creation_1h_tokens",
        thinking_tokens: Option<u64> = "thinking_tokens",
        web_searches: Option<u64> = "web_search_requests",
        web_fetches: Option<u64> = "web_fetch_requests",
        stop_reason: String = "stop_reason",
        speed: String = "speed",
        region: String = "inference_geo",
        service_tier: String = "service_tier",
        effort: String = "effort",
        entry_point: String = "entrypoint",
        client_version: String = "app.version",
        is_subagent: bool = "is_subagent",
        agent_id: String = "agent_id",
        subagent_type: String = "agent.name",
        skill: String = "skill.name",
        plugin: String = "plugin.name",
        mcp_server: String = "mcp_server.name",
        /// As in [`super::Session`], which stands where there is one.
        project: String = "project",
        branch: String = "branch",
        /// Set, from 1, on a record that holds a billed entry of `usage.iterations` in place of
        /// the request's own model and counts. An entry with no tokens withdraws an earlier one.
        iteration: Option<u64> = "iteration",
        /// `advisor`, `compaction` or `declined`.
        iteration_kind: String = "iteration.kind",
        /// On an iteration, the output of the line that listed it, so that one line wins whole.
        request_output_tokens: Option<u64> = "iteration.request_output_tokens",
    }
}

impl Request {
    /// The `stop_reason` of a request whose counts are an even share of a total.
    pub const SHARE: &str = "share_of_total";
}

record! {
    /// Withdraws, for good, a [`Request`] that a later line showed to belong under another id.
    /// What telemetry reported under that id stays. Its time is the withdrawn request's.
    Retraction = "tokenledger.request_retraction" {
        request_id: String = "request_id",
        message_id: String = "message.id",
        /// How many iteration records were sent under the withdrawn id.
        iterations: u64 = "iterations",
    }
}

record! {
    /// A failed attempt, by category only: error text can quote the prompt.
    ApiError = "tokenledger.api_error" {
        request_id: String = "request_id",
        /// The line's `uuid`, which identifies an error that has no request id.
        line_id: String = "message.uuid",
        session_id: String = "session.id",
        is_copy: bool = "is_copy",
        model: String = "model",
        /// `rate_limit`, `overloaded`, `prompt_too_long`, `invalid_request`,
        /// `authentication_failed`, `billing`, `server_error`, `connection` or `other`.
        category: String = "error.category",
        status: Option<u64> = "status_code",
        /// The client tried again afterwards.
        retried: bool = "retried",
    }
}

record! {
    /// A notice that a plan's limit was reached.
    LimitHit = "tokenledger.limit_hit" {
        session_id: String = "session.id",
        /// The [`crate::account::stored_id`] of the account that was signed in.
        account: String = "account.id",
        /// `five_hour`, `seven_day`, `seven_day_opus`, `seven_day_sonnet`, `overage`, or
        /// `unknown` where the notice does not say.
        kind: String = "limit.kind",
        resets_at: Option<Timestamp> = "limit.resets_at_ms",
        /// As [`super::MeterReading::limit`].
        limit: String = "limit.id",
        /// The user recorded the hit by hand.
        manual: bool = "limit.manual",
    }
}
