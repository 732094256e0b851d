//! Why a session or run was slow or dear.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{Reader, Time, Views};

#[derive(Default, Serialize, Deserialize)]
pub struct Causes {
    /// All of them, the longest first.
    pub retries: Vec<Retried>,
    /// All of them, the dearest first.
    pub loops: Vec<Loop>,
    /// The slowest of each kind, the slowest first.
    pub steps: Vec<Step>,
    pub turns: Vec<Turn>,
}

/// A request that had failed attempts.
#[derive(Default, Serialize, Deserialize)]
pub struct Retried {
    pub session_id: String,
    pub started_at: Time,
    pub failures: u64,
    pub retries: u64,
    pub causes: Vec<String>,
    /// `answered`, `failed` or `abandoned`.
    pub outcome: String,
    pub duration_ms: f64,
    pub is_upper_bound: bool,
}

/// One tool call, or a short cycle of them, made again and again.
#[derive(Default, Serialize, Deserialize)]
pub struct Loop {
    pub session_id: String,
    pub agent_id: String,
    /// The subagent's type, or empty for the main thread.
    pub thread: String,
    /// These three have an entry for each call of the cycle.
    pub tools: Vec<String>,
    pub programs: Vec<String>,
    pub file_ids: Vec<String>,
    pub rounds: u64,
    pub calls: u64,
    pub failures: u64,
    pub requests: u64,
    /// `failing`, `same_target`, `same_length` or `long`.
    pub sign: String,
    pub started_at: Time,
    pub ended_at: Time,
    pub duration_ms: f64,
    pub value_usd: Option<f64>,
    pub unpriced_calls: u64,
    /// As [`super::File::path`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paths: Option<Vec<Option<String>>>,
}

/// A request or a tool call.
#[derive(Default, Serialize, Deserialize)]
pub struct Step {
    pub session_id: String,
    pub agent_id: String,
    pub thread: String,
    pub kind: String,
    /// The model or the tool.
    pub name: String,
    pub is_test: bool,
    pub programs: String,
    pub started_at: Time,
    pub duration_ms: f64,
    pub failed: bool,
    pub output_tokens: u64,
    pub value_usd: Option<f64>,
}

/// The work that followed a prompt.
#[derive(Default, Serialize, Deserialize)]
pub struct Turn {
    pub session_id: String,
    pub turn: u64,
    pub started_at: Time,
    pub ended_at: Time,
    pub duration_ms: f64,
    pub requests: u64,
    pub tool_calls: u64,
    pub value_usd: Option<f64>,
    pub unpriced_calls: u64,
}

impl Causes {
    /// `kind` is `request` or `tool`.
    pub fn slowest(&self, kind: &str) -> Vec<&Step> {
        self.steps.iter().filter(|step| step.kind == kind).collect()
    }
}

impl<V: Views> Reader<'_, V> {
    /// `sorted` gives a timeline view in an order.
    pub(super) async fn causes(
        &self,
        sorted: &impl Fn(&str, &str) -> String,
        most: usize,
    ) -> Result<Causes> {
        let longest = "duration_ms DESC, started_at, session_id";
        let (retries, loops, steps, turns) = tokio::try_join!(
            self.select(sorted("_retries", longest)),
            self.select(sorted("_loops", &format!("value_usd DESC, {longest}"))),
            self.select(sorted("_durations", &format!("{longest}, name LIMIT {most} BY kind"))),
            self.select(sorted("_turns", &format!("{longest} LIMIT {most}"))),
        )?;
        Ok(Causes { retries, loops, steps, turns })
    }
}
