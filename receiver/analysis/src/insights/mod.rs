//! What stands out in a workspace's last seven days. docs/reduce-cost.md lists the rules.

mod context;
mod data;
mod plan;
mod usage;

use serde::{Deserialize, Serialize};

pub use self::context::{ContextShare, sessions_to_divide};
use crate::Millis;
use crate::forecast::Forecast;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Insight {
    /// The view `TOPIC_insights` has it.
    pub topic: String,
    pub rule: String,
    pub subject: String,
    /// `warning` where something is wrong or about to be, and `notice` where it could be better.
    pub severity: String,
    pub evidence: String,
    pub value_usd: Option<f64>,
    pub action: String,
    /// Of an insight about limits or a plan.
    pub account: String,
}

/// What the rules know of one workspace.
#[derive(Debug, Default)]
pub struct Evidence {
    pub usage: Vec<Usage>,
    pub cache_misses: Vec<CacheMiss>,
    /// Of the sessions that [`sessions_to_divide`] chooses.
    pub context: Vec<ContextShare>,
    pub sources: Vec<MachineSources>,
    pub accounts: Vec<Account>,
    pub background: Background,
}

/// Calls that were alike, added up.
#[derive(Debug, Clone, Default, Deserialize)]
pub struct Usage {
    /// 0 for the last seven days, 1 for the seven before, and 2 for the rest of 30.
    pub week: u8,
    pub account: String,
    pub session_id: String,
    pub model: String,
    pub machine: String,
    /// The sender, unless that is Claude Code or a program.
    pub other_agent: String,
    pub is_anthropic: bool,
    pub is_on_plan: bool,
    pub project: String,
    pub first: Millis,
    pub calls: u64,
    pub unpriced_calls: u64,
    pub usd: f64,
    pub subagent_usd: f64,
    pub write_usd: f64,
    /// Input, output, cache reads, and five-minute and one-hour cache writes.
    pub tokens: [f64; 5],
    pub compared_calls: u64,
    pub compared_usd: f64,
    pub client_usd: f64,
}

/// A call that read back under half of the prompt before it in its thread.
#[derive(Debug, Clone, Default, Deserialize)]
pub struct CacheMiss {
    pub session_id: String,
    pub model: String,
    pub is_switch: bool,
    pub pause_seconds: i64,
    pub unread_tokens: f64,
    pub written_tokens: f64,
}

#[derive(Debug, Clone, Default, Deserialize)]
pub struct MachineSources {
    pub machine: String,
    pub last_telemetry: Option<Millis>,
    /// The times of the last 20 requests that only a transcript has, newest first.
    pub newest_alone: Vec<Millis>,
}

/// One account's plan and limits.
#[derive(Debug, Default, Deserialize)]
pub struct Account {
    pub account: String,
    pub is_codex: bool,
    pub plan_price_usd: Option<f64>,
    /// In the last 30 days, but for those of extra usage.
    pub hits: Vec<Millis>,
    /// This week's, as (time, value tracked, ceiling).
    pub early_hits: Vec<(Millis, f64, f64)>,
    /// The weekly ones last.
    pub forecasts: Vec<Forecast>,
}

/// All else that does not come from the calls.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Background {
    pub is_team: bool,
    /// Of Claude Code.
    pub oldest_session: Option<Millis>,
    /// As (machine, hours of silence, whether it has missed its heartbeats).
    pub quiet_machines: Vec<(String, f64, bool)>,
    /// This week's, as (project, times).
    pub long_prompts: Vec<(String, u64)>,
}

/// A Claude model's rates today, in dollars a token and in the order of [`Usage::tokens`].
#[derive(Debug, Clone, Deserialize)]
pub struct Rates {
    pub model: String,
    pub rates: [f64; 5],
}

pub fn find(now: Millis, evidence: &Evidence, rates: &[Rates]) -> Vec<Insight> {
    let mut found = Found::default();
    usage::find(&mut found, evidence, rates);
    context::find(&mut found, evidence);
    data::find(&mut found, evidence);
    plan::find(&mut found, evidence, now);
    found.insights
}

const WARNING: &str = "warning";
const NOTICE: &str = "notice";

#[derive(Default)]
struct Found {
    topic: &'static str,
    insights: Vec<Insight>,
}

impl Found {
    fn add(
        &mut self,
        (rule, subject, severity): (&str, &str, &str),
        evidence: String,
        usd: f64,
        action: &str,
    ) {
        let [topic, rule, subject, severity, action] =
            [self.topic, rule, subject, severity, action].map(String::from);
        let value_usd = (usd != 0.0).then_some(usd);
        let account = String::new();
        #[rustfmt::skip]
        self.insights.push(Insight { topic, rule, subject, severity, evidence, value_usd, action, account });
    }
}

fn sum<'a>(usage: impl IntoIterator<Item = &'a Usage>, of: impl Fn(&Usage) -> f64) -> f64 {
    usage.into_iter().map(of).fold(0.0, |sum, part| sum + part)
}

fn in_project(project: &str) -> String {
    if project.is_empty() { String::new() } else { format!(" in {project}") }
}

fn utc(time: Millis, format: &str) -> String {
    jiff::Timestamp::from_millisecond(time).unwrap_or_default().strftime(format).to_string()
}

#[cfg(test)]
mod tests;
