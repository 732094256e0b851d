//! Where the time of one session or run went.

pub mod causes;
pub mod notes;

use std::collections::HashMap;

use anyhow::Result;
use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use self::causes::Causes;
use self::notes::Notes;
use crate::scope::{Scope, map};
use crate::sessions::{keep_exact, starting_with};
use crate::{Amounts, Reader, Time, Views};

/// A session's tool calls and subagents can outlast its requests.
const SESSION_MARGIN: SignedDuration = SignedDuration::from_hours(24);
/// Parents could be claimed in a circle.
const MAX_DEPTH: usize = 32;

/// A session, or a run with all below it.
#[derive(Default, Serialize, Deserialize)]
pub struct Subject {
    pub workspace: String,
    pub kind: String,
    pub id: String,
    pub first_seen: Time,
    pub last_seen: Time,
    pub machine: String,
    pub project: String,
    pub session_ids: Vec<String>,
    pub notes: u64,
    pub ids: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Timeline {
    /// `None` if nothing but notes was recorded.
    pub whole: Option<Slice>,
    /// Its equal parts.
    pub slices: Vec<Slice>,
    /// Whether any source tells which commands were run, and which files were read.
    pub has_commands: bool,
    pub has_files: bool,
    pub hops: Vec<Hop>,
    tools: Vec<ToolRow>,
    /// The most read first.
    pub files: Vec<File>,
    pub costs: Vec<CostRow>,
    pub notes: Notes,
    /// An older receiver gives none.
    #[serde(default)]
    pub causes: Causes,
}

/// A stretch of the wall clock. A part that no source tells is `None`.
#[derive(Default, Serialize, Deserialize)]
pub struct Slice {
    pub started_at: Time,
    pub ended_at: Time,
    pub wall_ms: f64,
    pub budget_ms: Option<f64>,
    pub over_budget: bool,
    pub model_ms: Option<f64>,
    pub tool_ms: Option<f64>,
    pub waiting_ms: Option<f64>,
    pub other_ms: Option<f64>,
    pub subagent_ms: Option<f64>,
    pub glue_ms: Option<f64>,
    pub harnesses: Vec<String>,
    pub missing_transcripts: u64,
    #[serde(default, skip_serializing)]
    has_commands: bool,
    #[serde(default, skip_serializing)]
    has_files: bool,
}

/// A stretch of a subagent's work.
#[derive(Default, Serialize, Deserialize)]
pub struct Hop {
    pub session_id: String,
    pub agent_id: String,
    pub resumed: u64,
    pub hop: String,
    pub agent_type: String,
    pub phase: String,
    pub phase_ms: f64,
    pub parent_agent_id: String,
    pub parent_hop: String,
    pub shape: String,
    pub started_at: Time,
    pub ended_at: Time,
    pub duration_ms: Option<f64>,
    pub finished: Option<bool>,
    pub in_transcript: bool,
    /// 1 where the orchestrator started it.
    pub depth: usize,
}

#[derive(Serialize)]
pub struct Phase {
    pub phase: &'static str,
    pub hops: u64,
    pub duration_ms: f64,
}

#[derive(Default, Serialize, Deserialize)]
struct ToolRow {
    kind: String,
    #[serde(flatten)]
    tool: Tool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Tool {
    pub name: String,
    #[serde(flatten)]
    pub calls: Calls,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Calls {
    pub calls: u64,
    pub failures: Option<u64>,
    pub unfinished: u64,
    pub duration_ms: Option<f64>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct File {
    pub file_id: String,
    pub reads: u64,
    pub bytes: Option<u64>,
    pub tokens: Option<u64>,
    /// The ledger has no paths. This is for a caller that looks for them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<Option<String>>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct CostRow {
    dimension: String,
    #[serde(flatten)]
    cost: Cost,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Cost {
    pub name: String,
    #[serde(flatten)]
    pub amounts: Amounts,
}

#[derive(Serialize)]
pub struct Totals {
    #[serde(flatten)]
    pub amounts: Amounts,
    pub missing_transcripts: u64,
    pub partial: bool,
}

impl<V: Views> Reader<'_, V> {
    /// The one that was active last. A run comes before its own sessions and the runs below it.
    pub async fn latest_subject(&self) -> Result<Option<Subject>> {
        let order = "last_seen DESC, length(ids) DESC, kind DESC, id";
        let from = format!("{} ORDER BY {order} LIMIT 1", self.scope.view("timelines"));
        Ok(self.select(from).await?.pop())
    }

    /// Those with this id, or else the first few whose ids start with it.
    pub async fn find_subjects(&self, id: &str) -> Result<Vec<Subject>> {
        let from = starting_with(&self.scope.view("timelines"), "id", id, "workspace, kind");
        let mut found: Vec<Subject> = self.select(from).await?;
        keep_exact(&mut found, |subject| subject.id == id);
        Ok(found)
    }

    /// `settings` replace the receiver's, as the views' filters do.
    pub async fn timeline(
        &self,
        subject: &Subject,
        settings: &[(&str, Vec<String>)],
        (most_files, most_slow): (Option<usize>, usize),
    ) -> Result<Timeline> {
        let arguments = subject.arguments(&self.scope, settings);
        let view = |name: &str| format!("timeline{name}_between({arguments})");
        let sorted = |name: &str, order: &str| format!("{} ORDER BY {order}", view(name));
        let limit = most_files.map(|most| format!(" LIMIT {most}")).unwrap_or_default();
        let mut slice_columns = crate::columns(&Slice::default())?;
        slice_columns.extend(["has_commands".into(), "has_files".into()]);
        let (slices, hops, tools, files, costs, notes, causes) = tokio::try_join!(
            self.select_columns::<Slice>(slice_columns, sorted("", "slice")),
            self.select(format!(
                "(SELECT *, 0 AS depth FROM {}) ORDER BY started_at, agent_id, resumed",
                view("_hops")
            )),
            self.select(sorted("_tools", "duration_ms DESC, calls DESC, name")),
            self.select(sorted("_files", "reads DESC, tokens DESC, file_id") + &limit),
            self.select(sorted("_costs", "dimension, value_usd DESC, name")),
            self.notes(subject, &sorted),
            self.causes(&sorted, most_slow),
        )?;
        let mut slices = slices.into_iter();
        let whole = slices.next();
        Ok(Timeline {
            has_commands: whole.as_ref().is_some_and(|whole| whole.has_commands),
            has_files: !Vec::is_empty(&files)
                || whole.as_ref().is_some_and(|whole| whole.has_files),
            whole,
            slices: slices.collect(),
            hops: with_depths(hops),
            tools,
            files,
            notes: notes.with_costs(&costs),
            costs,
            causes,
        })
    }
}

impl Subject {
    pub fn is_run(&self) -> bool {
        self.kind == "run"
    }

    fn arguments(&self, scope: &Scope, settings: &[(&str, Vec<String>)]) -> String {
        // The narrower the range, the less of the ledger's history is read.
        let margin = if self.is_run() { SignedDuration::ZERO } else { SESSION_MARGIN };
        let until = self.last_seen.utc + margin + SignedDuration::from_millis(1);
        let scope = Scope {
            since: scope.since.max(Some(self.first_seen.utc - margin)),
            until: Some(scope.until.map_or(until, |end| end.min(until))),
            ..Scope::default()
        };
        let own = [("workspace", vec![self.workspace.clone()]), ("id", self.ids.clone())];
        let filters = own.iter().chain(settings).map(|(name, values)| (*name, values));
        format!("{}, filters = {}", scope.range(), map(filters))
    }
}

fn with_depths(mut hops: Vec<Hop>) -> Vec<Hop> {
    let nested = hops.iter().filter(|hop| !hop.parent_agent_id.is_empty());
    let parents: HashMap<_, _> =
        nested.map(|hop| (hop.agent_id.clone(), hop.parent_agent_id.clone())).collect();
    for hop in &mut hops {
        let ancestry = std::iter::successors(Some(&hop.agent_id), |id| parents.get(*id));
        hop.depth = ancestry.take(MAX_DEPTH).count();
    }
    hops
}

impl Timeline {
    /// Whether any source tells of tool calls.
    pub fn has_tools(&self) -> bool {
        !self.tools.is_empty() || self.whole.as_ref().is_some_and(|whole| whole.tool_ms.is_some())
    }

    /// `kind` is `tool`, `test` or `program`.
    pub fn tools(&self, kind: &str) -> Vec<&Tool> {
        self.tools.iter().filter(|row| row.kind == kind).map(|row| &row.tool).collect()
    }

    /// `dimension` is `role`, `model`, `issue` or `size`.
    pub fn costs_by(&self, dimension: &str) -> Vec<&Cost> {
        self.costs.iter().filter(|row| row.dimension == dimension).map(|row| &row.cost).collect()
    }

    pub fn phases(&self) -> Vec<Phase> {
        let phase = |phase: &'static str| {
            let own = Vec::from_iter(self.hops.iter().filter(|hop| hop.phase == phase));
            Some(Phase { phase, hops: own.len() as u64, duration_ms: own.first()?.phase_ms })
        };
        ["plan", "build", "review", "other"].into_iter().filter_map(phase).collect()
    }

    pub fn missing_transcripts(&self) -> u64 {
        self.whole.as_ref().map_or(0, |whole| whole.missing_transcripts)
    }

    /// `None` if no request was recorded.
    pub fn totals(&self) -> Option<Totals> {
        let (amounts, missing) =
            (self.costs_by("total").pop()?.amounts, self.missing_transcripts());
        let partial = missing > 0 || amounts.unpriced_calls > 0;
        Some(Totals { amounts, missing_transcripts: missing, partial })
    }
}
