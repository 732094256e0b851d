//! What a rule found, and the message that says so.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokenledger_store::DEFAULT_WORKSPACE;

use super::wording;

/// A rule's condition, holding now.
#[derive(Debug, Clone, Default)]
pub struct Finding {
    /// Empty for a SQL rule's rows that name none.
    pub workspace: String,
    /// Tells apart the things that one rule watches in one workspace.
    pub subject: String,
    /// The start of its block or period. An alert sent since then covers it, unless that was at
    /// a lower `level`. So a reset time that is later corrected does not bring a second alert.
    pub(super) since: Timestamp,
    pub(super) level: f64,
    pub title: String,
    pub text: String,
    pub(super) details: Value,
    /// Those that it names, so that deleting their rows deletes it too.
    pub(super) machine: String,
    pub(super) session_id: String,
    /// If it is about a limit. Its subject then depends on how many accounts there are, and on
    /// their names, so this says which earlier alerts were about the same.
    pub(super) limit: Option<Limit>,
}

/// One account's window.
#[derive(Debug, Clone)]
pub(super) struct Limit {
    pub(super) account: String,
    pub(super) is_codex: bool,
    pub(super) kind: String,
    pub(super) resets_at: Option<Timestamp>,
}

/// What a channel is given. Its fields are also the webhook's.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Message {
    /// The same in every attempt and channel.
    pub id: String,
    pub time: Timestamp,
    pub rule: String,
    pub kind: String,
    pub workspace: String,
    pub subject: String,
    pub title: String,
    pub text: String,
    pub details: Value,
}

impl Message {
    /// With a random id, as one that is sent by hand has.
    pub(super) fn new(rule: &str, kind: &str, finding: Finding, time: Timestamp) -> Self {
        let Finding { workspace, subject, mut title, text, details, .. } = finding;
        if !matches!(workspace.as_str(), "" | DEFAULT_WORKSPACE) {
            title = format!("[{}] {title}", wording::name(&workspace));
        }
        let (id, rule, kind) = (format!("{:032x}", fastrand::u128(..)), rule.into(), kind.into());
        let time = Timestamp::from_second(time.as_second()).unwrap_or(time);
        Self { id, time, rule, kind, workspace, subject, title, text, details }
    }

    pub fn test(channel: &str) -> Self {
        let finding = Finding {
            title: "A test from tokenledger".into(),
            text: format!("The channel {channel} works. Nothing is wrong."),
            details: json!({}),
            ..Finding::default()
        };
        Self::new("test", "test", finding, Timestamp::now())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_test_message_has_whole_seconds_as_an_alert_has() {
        assert_eq!(super::Message::test("webhook").time.subsec_nanosecond(), 0);
    }
}
