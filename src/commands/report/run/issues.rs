//! What notes add to the report: issues, their sizes, waves and fences.

use anyhow::Result;
use serde_json::{Value, json};

use super::subject::{Subject, texts};
use super::without;
use crate::commands::report::listing::{TOKENS, VALUE};
use crate::commands::report::output::merged;
use crate::commands::report::source::{Fields, Source};
use crate::terminal::figures::{counted, elapsed};
use crate::terminal::page::Page;
use crate::terminal::table::{Column, Format, Table};

const INSUFFICIENT: &str = "insufficient samples";

#[derive(Default)]
pub struct Notes {
    issues: Vec<Value>,
    sizes: Vec<Value>,
    waves: Vec<Value>,
    pub fences: Vec<Value>,
}

impl Notes {
    pub async fn read(source: &Source<'_>, subject: &Subject) -> Result<Self> {
        if subject.row["notes"] == 0 {
            return Ok(Self::default());
        }
        let (issues, sizes, waves, fences) = tokio::try_join!(
            subject.rows(source, "timeline_issues", "started_at, issue"),
            subject.rows(source, "timeline_sizes", "median_ms, size"),
            subject.rows(source, "timeline_waves", "wave"),
            subject.rows(source, "timeline_fences", "time, issue"),
        )?;
        Ok(Self { issues: issues.list, sizes: sizes.list, waves: waves.list, fences: fences.list })
    }

    /// Gives each issue its tokens, and pairs its phases with their times.
    pub fn with_costs(mut self, costs: &[Value]) -> Self {
        let none = (!costs.is_empty()).then_some(0);
        for issue in &mut self.issues {
            let is_own =
                |row: &&Value| row["dimension"] == "issue" && row["name"] == issue["issue"];
            let own = costs.iter().find(is_own).map_or_else(
                || json!({"requests": none, "total_tokens": none, "value_usd": none}),
                |row| without(row, &["dimension", "name"]),
            );
            let phase = |(nth, name)| json!({"phase": name, "duration_ms": issue["phase_ms"][nth]});
            let phases: Value =
                texts(&issue["phases"]).into_iter().enumerate().map(phase).collect();
            *issue = merged(without(issue, &["phase_ms"]), merged(json!({"phases": phases}), own));
        }
        self
    }

    pub fn has_issues(&self) -> bool {
        !self.issues.is_empty()
    }

    fn scores(&self) -> Vec<(&str, u64)> {
        let scored = self.sizes.iter();
        scored.filter_map(|size| Some((size.text("size"), size["score"].as_u64()?))).collect()
    }

    fn deferred(&self) -> Vec<&str> {
        let mut issues = Vec::new();
        for fence in self.fences.iter().filter(|fence| fence["action"] == "deferred") {
            if !issues.contains(&fence.text("issue")) {
                issues.push(fence.text("issue"));
            }
        }
        issues
    }

    pub fn json(&self) -> Value {
        let scores = self.scores();
        json!({
            "issues": self.issues,
            "sizes": self.sizes,
            "size_scores": if scores.is_empty() { json!(INSUFFICIENT) } else { Value::from_iter(scores) },
            "waves": self.waves,
            "fences": self.fences,
            "deferred": self.deferred(),
        })
    }

    pub fn describe(&self, page: &mut Page) {
        if self.has_issues() {
            self.describe_issues(page);
            let columns = [
                Column::new("Size", "size", Format::Name),
                Column::new("Samples", "samples", Format::Count),
                Column::new("Median", "median_ms", Format::Elapsed),
            ];
            page.table(&Table::new(&columns, &self.sizes));
            let scores = self.scores().into_iter().map(|(size, score)| format!("{size} = {score}"));
            let scores = Some(Vec::from_iter(scores).join(", ")).filter(|text| !text.is_empty());
            page.facts(&[("Suggested size scores", scores.unwrap_or(INSUFFICIENT.into()))]);
        }
        if !self.waves.is_empty() {
            self.describe_waves(page);
        }
        if !self.fences.is_empty() {
            self.describe_fences(page);
        }
    }

    fn describe_issues(&self, page: &mut Page) {
        let dressed = |issue: &Value| {
            let state = match (issue["finished_at"].is_null(), issue.text("status")) {
                (true, "") => "open".to_owned(),
                (true, status) => format!("{status} (open)"),
                (false, "") => "finished".to_owned(),
                (false, status) => status.to_owned(),
            };
            merged(issue.clone(), json!({"state": state}))
        };
        let columns = [
            Column::new("Issue", "issue", Format::Name),
            Column::new("Size", "size", Format::Name).optional(2),
            Column::new("Status", "state", Format::Name),
            Column::new("Took", "duration_ms", Format::Elapsed),
            TOKENS.optional(1),
            VALUE,
        ];
        page.table(&Table::new(&columns, &Vec::from_iter(self.issues.iter().map(dressed))));

        let step = |step: &Value| {
            let took = step["duration_ms"].as_f64().map_or("(open)".into(), elapsed);
            format!("{} {took}", step.text("phase"))
        };
        let mut facts = Vec::new();
        for issue in &self.issues {
            let steps = Vec::from_iter(issue["phases"].as_array().into_iter().flatten().map(step));
            if !steps.is_empty() {
                let label = if facts.is_empty() { "Phases" } else { "" };
                facts.push((label, format!("{}: {}", issue.text("issue"), steps.join(", "))));
            }
        }
        page.facts(&facts);
    }

    fn describe_waves(&self, page: &mut Page) {
        let dressed = |wave: &Value| {
            let slowest = (wave["slowest_ms"].as_f64())
                .map(|ms| format!("{} ({})", wave.text("slowest_issue"), elapsed(ms)));
            merged(wave.clone(), json!({"slowest": slowest}))
        };
        let columns = [
            Column::new("Wave", "wave", Format::Count),
            Column::new("Issues", "issues", Format::Name).optional(1),
            Column::new("Wall clock", "wall_ms", Format::Elapsed),
            Column::new("Slowest", "slowest", Format::Name),
            Column::new("Barrier idle", "idle_ms", Format::Elapsed),
        ];
        page.table(&Table::new(&columns, &Vec::from_iter(self.waves.iter().map(dressed))));
    }

    fn describe_fences(&self, page: &mut Page) {
        let dressed = |fence: &Value| {
            let hashes = texts(&fence["overlap"]).into_iter().enumerate();
            let name = |(nth, hash)| fence["paths"][nth].as_str().map_or(hash, str::to_owned);
            merged(fence.clone(), json!({"shared": Vec::from_iter(hashes.map(name))}))
        };
        let columns = [
            Column::new("Fenced issue", "issue", Format::Name),
            Column::new("Action", "action", Format::Text),
            Column::new("Overlap", "shared", Format::Name),
        ];
        page.table(&Table::new(&columns, &Vec::from_iter(self.fences.iter().map(dressed))));
        let deferred = Some(self.deferred().join(", ")).filter(|text| !text.is_empty());
        let hits = counted(self.fences.len() as f64, "fence hit");
        page.text(format!("{hits}. Deferred: {}.", deferred.unwrap_or("none".into())));
    }
}
