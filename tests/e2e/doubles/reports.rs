//! Builds transcripts' lines and telemetry's events of made-up calls.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tokenledger_proto::otlp::{LogRecord, to_log_record};
use tokenledger_proto::records::{Request, Retraction, ToolCall};
use tokenledger_proto::{Record, prompt_fingerprint};

use crate::support::otlp::{claude_event, time};

const MODEL: &str = "claude-opus-5";

/// Ids and a stretch of time that nothing else has.
pub struct World {
    pub name: String,
    start: Timestamp,
}

/// The second at which a call ends, its input, its cache reads and its output.
#[derive(Clone, Copy)]
pub struct Call(pub i64, pub u64, pub u64, pub u64);

impl World {
    pub fn new(number: usize) -> Self {
        // Ten seconds before the end of a quarter-hour.
        let start = time("2026-08-12T09:14:50Z") + SignedDuration::from_hours(4 * number as i64);
        Self { name: format!("w{number}"), start }
    }

    fn id(&self, name: &str) -> String {
        format!("{}.{name}", self.name)
    }

    fn at(&self, second: i64) -> Timestamp {
        self.start + SignedDuration::from_secs(second)
    }

    /// An `id` that starts with `msg` is the message's, and the line then has no request id.
    pub fn request(
        &self,
        session: &str,
        id: &str,
        Call(second, input, read, output): Call,
    ) -> Request {
        let session_id = self.id(session);
        let fingerprint = prompt_fingerprint(&session_id, MODEL, input, read, 0);
        let (request_id, message_id) = match id {
            "" => (fingerprint, String::new()),
            _ if id.starts_with("msg") => (fingerprint, self.id(id)),
            _ => (self.id(id), String::new()),
        };
        Request {
            request_id,
            message_id,
            session_id,
            model: MODEL.into(),
            input_tokens: input,
            cache_read_tokens: read,
            output_tokens: output,
            stop_reason: "end_turn".into(),
            project: "shop".into(),
            ..Request::at(self.at(second))
        }
    }

    pub fn line(&self, session: &str, id: &str, call: Call) -> LogRecord {
        to_log_record(&self.request(session, id, call))
    }

    pub fn unfinished(&self, session: &str, id: &str, call: Call) -> LogRecord {
        to_log_record(&Request { stop_reason: String::new(), ..self.request(session, id, call) })
    }

    pub fn retraction(&self, id: &str) -> LogRecord {
        to_log_record(&Retraction { request_id: self.id(id), ..Retraction::at(self.at(0)) })
    }

    pub fn tool_line(&self, session: &str) -> LogRecord {
        let (session_id, call_id) = (self.id(session), self.id("call"));
        to_log_record(&ToolCall {
            session_id,
            call_id,
            tool: "Read".into(),
            ..ToolCall::at(self.at(0))
        })
    }

    pub fn event(&self, session: &str, id: &str, call: Call) -> LogRecord {
        self.event_from("repl_main_thread", session, id, call)
    }

    pub fn title(&self, session: &str, id: &str, call: Call) -> LogRecord {
        self.event_from("generate_session_title", session, id, call)
    }

    fn event_from(&self, source: &str, session: &str, id: &str, call: Call) -> LogRecord {
        let Call(second, input, read, output) = call;
        let values = json!({
            "request_id": (!id.is_empty()).then(|| self.id(id)), "model": MODEL, "query_source": source,
            "input_tokens": input, "cache_read_tokens": read, "output_tokens": output, "duration_ms": 3000 + output,
        });
        self.telemetry("api_request", session, second, values)
    }

    pub fn tool_event(&self, session: &str) -> LogRecord {
        self.telemetry(
            "tool_result",
            session,
            1,
            json!({"tool_use_id": self.id("call"), "tool_name": "Read"}),
        )
    }

    pub fn error_event(&self, session: &str) -> LogRecord {
        self.telemetry("api_error", session, 1, json!({"status_code": 529}))
    }

    fn telemetry(&self, name: &str, session: &str, second: i64, mut values: Value) -> LogRecord {
        values["session.id"] = self.id(session).into();
        let time = self.at(second) + SignedDuration::from_millis(30);
        serde_json::from_value(claude_event(name, time, values)).unwrap()
    }
}
