//! Made-up usage. Telemetry is the real client's captured events, with fresh ids, times and counts.

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use prost::Message;
use serde_json::{Value as Json, json};
use tokenledger_proto::otlp::{self, ExportLogsServiceRequest, KeyValue, LogRecord, to_log_record};
use tokenledger_proto::records::{
    Compaction, CostSummary, LimitHit, MeterReading, Request, ToolCall, Turn,
};
use tokenledger_proto::{Record, Value};

use crate::support::otlp::attributes;
use crate::support::plans::INPUT_TOKENS_PER_USD;
use crate::support::{Sandbox, fixtures, read_json};

pub const MODELS: [&str; 5] = [
    "claude-opus-5-6",
    "claude-opus-5-6",
    "claude-sonnet-5-6",
    "claude-haiku-5-5",
    "claude-fable-5-2",
];
const TOOLS: [&str; 5] = ["Bash", "Read", "Read", "Edit", "Grep"];
pub const PROJECTS: u8 = 40;
pub const BRANCHES: u16 = 300;

pub fn uuid(random: &mut Rng) -> String {
    let hex = format!("{:032x}", random.u128(..));
    format!("{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..])
}

fn tool_id(random: &mut Rng) -> String {
    format!("toolu_01{}", bs58::encode(random.u128(..).to_be_bytes()).into_string())
}

/// The next request of a session whose context has reached `context` tokens.
pub fn request(random: &mut Rng, session_id: &str, time: Timestamp, context: u64) -> Request {
    // As the API's own: a UUIDv7 in base 58.
    let id = (time.as_millisecond() as u128) << 80
        | 7 << 76
        | u128::from(random.u16(..4096)) << 64
        | 0b10 << 62
        | u128::from(random.u64(..) >> 2);
    Request {
        request_id: format!("req_011{}", bs58::encode(id.to_be_bytes()).into_string()),
        session_id: session_id.into(),
        model: MODELS[0].into(),
        input_tokens: random.u64(1..12),
        output_tokens: random.u64(20..1500),
        cache_read_tokens: context,
        cache_write_1h_tokens: random.u64(100..4000),
        stop_reason: "tool_use".into(),
        service_tier: "standard".into(),
        effort: "medium".into(),
        entry_point: "cli".into(),
        client_version: "2.1.358".into(),
        ..Request::at(time)
    }
}

pub struct Person {
    pub address: String,
    /// Without one they use a key, and have no meter.
    pub account: Option<String>,
}

pub struct CapturedEvents {
    resource: Vec<KeyValue>,
    events: Vec<LogRecord>,
    random: Rng,
    pub has_random_ids: bool,
    /// Who is signed in. Every session of theirs has telemetry.
    pub person: Option<Person>,
}

impl CapturedEvents {
    pub fn new() -> Self {
        let capture = read_json(fixtures().join("captures/tools/otlp/001-logs.json")).to_string();
        // The generated decoder cannot read an empty list that the capture holds.
        let capture: ExportLogsServiceRequest =
            serde_json::from_str(&capture.replace(r#"{"arrayValue":{}}"#, "{}")).unwrap();
        let mut group = capture.resource_logs.into_iter().next().unwrap();
        Self {
            resource: group.resource.unwrap().attributes,
            events: group.scope_logs.remove(0).log_records,
            random: Rng::with_seed(1),
            has_random_ids: false,
            person: None,
        }
    }

    fn event(&self, name: &str, request: &Request, changes: &[(&str, Value<'_>)]) -> LogRecord {
        let name = otlp::attribute("event.name", name.into());
        let mut event =
            self.events.iter().find(|event| event.attributes.contains(&name)).unwrap().clone();
        event.time_unix_nano = request.time.as_nanosecond() as u64;
        let ids = [
            ("session.id", request.session_id.as_str().into()),
            ("request_id", request.request_id.as_str().into()),
        ];
        for attribute in &mut event.attributes {
            if let Some((key, value)) =
                ids.iter().chain(changes).find(|(key, _)| *key == attribute.key)
            {
                *attribute = otlp::attribute(key, value.clone());
            }
        }
        if let Some(Person { address, account }) = &self.person {
            event.attributes.retain(|it| !it.key.starts_with("user."));
            event.attributes.push(otlp::attribute("user.email", address.as_str().into()));
            let account =
                account.as_deref().map(|id| otlp::attribute("user.account_uuid", id.into()));
            event.attributes.extend(account);
        }
        event
    }

    fn api_request(&mut self, request: &Request) -> LogRecord {
        let count = |count: u64| Value::Int(count as i64);
        let cost = (request.input_tokens * 40
            + request.output_tokens * 200
            + request.cache_read_tokens * 2
            + request.cache_write_1h_tokens * 80) as f64
            / 1e7;
        let changes = [
            ("model", request.model.as_str().into()),
            ("input_tokens", count(request.input_tokens)),
            ("output_tokens", count(request.output_tokens)),
            ("cache_read_tokens", count(request.cache_read_tokens)),
            ("cache_creation_tokens", count(request.cache_write_1h_tokens)),
            ("cache_creation_1h_tokens", count(request.cache_write_1h_tokens)),
            ("cache_creation_5m_tokens", count(0)),
            ("cost_usd", Value::Double(cost)),
            ("duration_ms", count(self.random.u64(900..20_000))),
            ("ttft_ms", count(self.random.u64(200..900))),
        ];
        self.event("api_request", request, &changes)
    }

    fn body(&self, events: Vec<LogRecord>) -> Vec<u8> {
        otlp::export_request(self.resource.clone(), events).encode_to_vec()
    }

    fn fresh_request(&mut self, session_id: &str) -> Request {
        let context = self.random.u64(10_000..200_000);
        request(&mut self.random, session_id, Timestamp::now(), context)
    }

    /// One session's export of `count` requests.
    pub fn api_requests(&mut self, count: usize) -> Vec<u8> {
        let session_id = uuid(&mut self.random);
        let requests: Vec<_> = (0..count).map(|_| self.fresh_request(&session_id)).collect();
        let events = requests.iter().map(|request| self.api_request(request)).collect();
        self.body(events)
    }

    /// What a busy client sends in five seconds: a request, its reply and its tool call.
    pub fn one_turn(&mut self) -> Vec<u8> {
        let (session_id, call_id) = (uuid(&mut self.random), tool_id(&mut self.random));
        let request = self.fresh_request(&session_id);
        let call = [("tool_use_id", call_id.as_str().into())];
        let mut events = vec![self.api_request(&request)];
        events.extend(
            ["assistant_response", "tool_decision", "tool_result"]
                .map(|name| self.event(name, &request, &call)),
        );
        self.body(events)
    }
}

/// What one machine sends about some sessions.
#[derive(Default)]
pub struct Upload {
    records: Vec<LogRecord>,
    events: Vec<LogRecord>,
    points: Vec<Json>,
    pub requests: usize,
}

impl Upload {
    /// Adds a session with a tool call for each request, a turn and a meter reading for every
    /// eighth, and telemetry for five sessions in six.
    pub fn add_session(
        &mut self,
        captured: &mut CapturedEvents,
        start: Timestamp,
        requests: usize,
    ) -> String {
        let random = &mut captured.random.fork();
        let (session_id, model, has_telemetry) =
            (uuid(random), MODELS[random.usize(..MODELS.len())], random.u8(..6) > 0);
        let has_telemetry = has_telemetry || captured.person.is_some();
        let has_meter = captured.person.as_ref().is_none_or(|it| it.account.is_some());
        let (project, branch) = (
            format!("project-{}", random.u8(..PROJECTS)),
            format!("feature/{}", random.u16(..BRANCHES)),
        );
        let (mut time, mut context) = (start, 15_000);
        for index in 0..requests {
            let started_at = time;
            time += SignedDuration::from_millis(random.i64(900..20_000));
            let mut request = Request {
                model: model.into(),
                project: project.clone(),
                branch: branch.clone(),
                started_at: Some(started_at),
                prompted_at: (index % 8 == 0).then_some(started_at),
                ..request(random, &session_id, time, context)
            };
            if captured.has_random_ids {
                request.request_id = uuid(random);
            }
            context += request.cache_write_1h_tokens;
            let ended_at = time + SignedDuration::from_millis(random.i64(5..3000));
            self.records.push(to_log_record(&request));
            self.records.push(to_log_record(&ToolCall {
                session_id: session_id.clone(),
                call_id: tool_id(random),
                tool: TOOLS[random.usize(..TOOLS.len())].into(),
                ended_at: Some(ended_at),
                outcome: if random.u8(..20) == 0 { "failure" } else { "success" }.into(),
                ..ToolCall::at(time)
            }));
            self.events.extend(has_telemetry.then(|| captured.api_request(&request)));
            time = ended_at;
            if index % 8 == 7 {
                self.end_turn(random, &session_id, time, has_telemetry, has_meter);
            }
            if context > 300_000 {
                let (line_id, session_id) = (uuid(random), session_id.clone());
                self.records.push(to_log_record(&Compaction {
                    line_id,
                    session_id,
                    tokens_before: Some(context),
                    ..Compaction::at(time)
                }));
                context = 30_000;
            }
        }
        let cost_usd = requests as f64 * 0.05;
        self.records.push(to_log_record(&CostSummary {
            session_id: session_id.clone(),
            cost_usd,
            ..CostSummary::at(time)
        }));
        self.requests += requests;
        session_id
    }

    fn end_turn(
        &mut self,
        random: &mut Rng,
        session_id: &str,
        time: Timestamp,
        has_telemetry: bool,
        has_meter: bool,
    ) {
        let turn = Turn {
            line_id: uuid(random),
            session_id: session_id.into(),
            duration_ms: random.u64(9000..200_000),
            ..Turn::at(time)
        };
        self.records.push(to_log_record(&turn));
        let (window, hours) =
            [("five_hour", 5), ("five_hour", 5), ("seven_day", 168)][random.usize(..3)];
        let (resets_at, share_gone) = window_at(time, hours);
        let reading = MeterReading {
            session_id: session_id.into(),
            window: window.into(),
            used_percentage: (share_gone * 90.0).floor(),
            resets_at: Some(resets_at),
            ..MeterReading::at(time)
        };
        self.records.extend(has_meter.then(|| to_log_record(&reading)));
        if has_telemetry {
            let attributes = attributes(&json!({"session.id": session_id, "type": "added"}));
            self.points.push(json!({"timeUnixNano": time.as_nanosecond().to_string(), "asInt": random.u8(1..), "attributes": attributes}));
        }
    }

    /// A five-hour window of a $100 limit: a dollar's call each minute, and a reading after each.
    pub fn add_metered_window(
        &mut self,
        captured: &mut CapturedEvents,
        start: Timestamp,
        calls: u8,
    ) {
        let session_id = uuid(&mut captured.random);
        for call in 1..=calls {
            let time = start + SignedDuration::from_mins(call.into());
            self.records.push(to_log_record(&Request {
                request_id: request(&mut captured.random, &session_id, time, 0).request_id,
                session_id: session_id.clone(),
                model: "claude-opus-5".into(),
                input_tokens: INPUT_TOKENS_PER_USD as u64,
                ..Request::at(time)
            }));
            self.records.push(to_log_record(&MeterReading {
                session_id: session_id.clone(),
                window: "five_hour".into(),
                used_percentage: call.into(),
                resets_at: Some(start + SignedDuration::from_hours(5)),
                ..MeterReading::at(time)
            }));
        }
        self.requests += usize::from(calls);
    }

    pub fn add_limit_hit(&mut self, time: Timestamp) {
        let hit = LimitHit {
            kind: "five_hour".into(),
            resets_at: Some(window_at(time, 5).0),
            ..LimitHit::at(time)
        };
        self.records.push(to_log_record(&hit));
    }

    /// The exporter's and the client's logs as protobuf, and the client's metrics as JSON.
    pub fn bodies(self, captured: &CapturedEvents, machine: &str) -> ([Vec<u8>; 2], Json) {
        let records =
            otlp::export_request(otlp::resource_attributes(machine), self.records).encode_to_vec();
        let metric = json!({"name": "claude_code.lines_of_code.count", "sum": {"aggregationTemporality": 1, "dataPoints": self.points}});
        (
            [records, captured.body(self.events)],
            json!({"resourceMetrics": [{"scopeMetrics": [{"metrics": [metric]}]}]}),
        )
    }
}

/// The end of the limit window that holds `time`, and how much of it has gone.
fn window_at(time: Timestamp, hours: i64) -> (Timestamp, f64) {
    // Five-hour windows start anew each morning at seven, as they do for people who sleep.
    let (length, second) = (hours * 3600, time.as_second());
    let gone = if hours == 5 { (second - 7 * 3600) % 86_400 % length } else { second % length };
    (Timestamp::from_second(second - gone + length).unwrap(), gone as f64 / length as f64)
}

impl Sandbox {
    /// Creates the workspace `wNTH`, and gives a token for it.
    pub fn new_workspace(&self, nth: usize) -> String {
        self.say(&format!("workspace create w{nth} --plan-price 200"));
        self.say(&format!("token create laptop --workspace w{nth}"))
    }
}
