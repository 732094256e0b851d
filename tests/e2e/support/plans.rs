//! Subscription accounts, each in a workspace of its own, whose histories end now.

use jiff::{SignedDuration, Timestamp};
use prost::Message;
use tokenledger_proto::Record;
use tokenledger_proto::otlp::{self, LogRecord};
use tokenledger_proto::records::{LimitHit, MeterReading, Request, Session};

use super::otlp::PROTOBUF;
use super::{Sandbox, Server};

/// Times are minutes before the plan's `now`.
pub const HOUR: f64 = 60.0;
pub const DAY: f64 = 24.0 * HOUR;
/// On claude-opus-5.
pub const INPUT_TOKENS_PER_USD: f64 = 200_000.0;

pub struct Plan {
    pub now: Timestamp,
    pub records: Vec<LogRecord>,
}

impl Plan {
    pub fn new() -> Self {
        Self { now: Timestamp::constant(Timestamp::now().as_second(), 0), records: Vec::new() }
    }

    pub fn ago(&self, minutes: f64) -> Timestamp {
        self.now - SignedDuration::from_millis((minutes * 60_000.0).round() as i64)
    }

    pub fn add(&mut self, record: &impl Record) {
        self.records.push(otlp::to_log_record(record));
    }

    /// A request worth `usd`, to be changed and then added.
    pub fn request(&self, ago: f64, usd: f64) -> Request {
        Request {
            request_id: format!("r{}", self.records.len()),
            session_id: "s1".into(),
            project: "shop".into(),
            model: "claude-opus-5".into(),
            input_tokens: (usd * INPUT_TOKENS_PER_USD).round() as u64,
            ..Request::at(self.ago(ago))
        }
    }

    /// The session is one of a subscriber's from then on.
    pub fn sign_in(&mut self, ago: f64, session: &str, account: &str) {
        self.add(&Session {
            session_id: session.into(),
            account: account.into(),
            billing: "subscription".into(),
            ..Session::at(self.ago(ago))
        });
    }

    pub fn spend(&mut self, ago: f64, usd: f64) {
        self.add(&self.request(ago, usd));
    }

    pub fn read(&mut self, ago: f64, session: &str, window: &str, percent: f64, reset_ago: f64) {
        self.add(&MeterReading {
            session_id: session.into(),
            window: window.into(),
            used_percentage: percent,
            resets_at: Some(self.ago(reset_ago)),
            ..MeterReading::at(self.ago(ago))
        });
    }

    /// A five-hour window that starts `ago`, and is hit an hour later with `usd` tracked.
    pub fn hit(&mut self, ago: f64, usd: f64) {
        self.spend(ago - 1.0, usd);
        let resets_at = Some(self.ago(ago - 5.0 * HOUR));
        self.add(&LimitHit {
            kind: "five_hour".into(),
            resets_at,
            ..LimitHit::at(self.ago(ago - HOUR))
        });
    }

    /// A five-hour window of a $100 limit that starts `ago`. After `unseen` points that nothing
    /// explains, it has a dollar's call each minute, and a reading after each.
    pub fn metered(&mut self, ago: f64, unseen: u32, calls: u32) {
        for call in 1..=calls {
            let at = ago - f64::from(call);
            self.spend(at, 1.0);
            self.read(at, "s1", "five_hour", f64::from(unseen + call), ago - 5.0 * HOUR);
        }
    }

    /// Creates the workspace, with a $100 plan, and sends the history there from `laptop`.
    #[track_caller]
    pub fn send_to(self, workspace: &str, owner: &Sandbox, server: &Server) {
        owner.say(&format!("workspace create {workspace} --plan-price 100 --timezone UTC"));
        let token = owner.say(&format!("token create laptop --workspace {workspace}"));
        let body = otlp::export_request(Vec::new(), self.records).encode_to_vec();
        let reply = server.post("logs", PROTOBUF).bearer_auth(token).body(body).send().unwrap();
        assert_eq!((reply.status().as_u16(), reply.text().unwrap().as_str()), (200, ""));
    }
}
