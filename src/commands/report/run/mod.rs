//! `report run`: where the time of one session or run went.

mod drawing;
mod file_names;
mod issues;
mod subject;
mod time;
mod work;

use anyhow::{Result, ensure};
use jiff::{SignedDuration, Span, SpanRelativeTo};
use serde_json::{Value, json};

use self::subject::Subject;
use super::output::{Report, merged};
use super::source::{Fields, Rows, Source};
use crate::terminal::page::Page;

const NOT_AVAILABLE: &str = "not available";
const FILES_LISTED: usize = 10;

#[derive(clap::Args)]
#[group(id = "one-run")]
pub struct Args {
    /// A session's or run's id, its first characters, or `latest`
    #[arg(value_name = "SESSION|RUN", default_value = "latest")]
    subject: String,
    /// Flag a wall clock longer than this, such as 45m or 2h [default: 30m]
    #[arg(long, value_name = "TIME", value_parser = budget)]
    budget: Option<SignedDuration>,
    /// List every subagent and file, not only the longest and the most read
    #[arg(long)]
    all: bool,
    /// Show files' hashes even where this machine knows their names
    #[arg(long)]
    no_names: bool,
}

/// A bare number is minutes.
fn budget(text: &str) -> Result<SignedDuration> {
    let budget = match text.trim().parse::<f64>() {
        Ok(minutes) => SignedDuration::try_from_secs_f64(minutes * 60.0)?,
        Err(_) => (text.trim().to_lowercase().parse::<Span>()?)
            .to_duration(SpanRelativeTo::days_are_24_hours())?,
    };
    ensure!(budget.is_positive() && budget.as_hours() < 1 << 20, "that is no budget");
    Ok(budget)
}

/// What the views say about the subject. Rows are JSON objects.
struct Run {
    /// The whole wall clock. Null if nothing but notes was recorded.
    time: Value,
    slices: Vec<Value>,
    hops: Vec<Value>,
    tools: Vec<Value>,
    files: Vec<Value>,
    costs: Rows,
    notes: issues::Notes,
}

impl Args {
    pub async fn run(self, source: &Source<'_>) -> Result<Report> {
        let mut settings = source.context.settings.changed_run_settings();
        if let Some(budget) = self.budget {
            settings.retain(|(name, _)| *name != "budget_ms");
            settings.push(("budget_ms", vec![budget.as_millis().to_string()]));
        }
        let subject = Subject::find(source, &self.subject, settings).await?;
        let mut run = Run::read(source, &subject, self.all).await?;
        if !self.no_names {
            file_names::add(source.context, &subject, &mut run.files, &mut run.notes.fences)?;
        }

        let mut page = Page::new(source.screen);
        page.heading(format!("{}{}", subject.title(), source.scope.describe()));
        let hops = time::shown_hops(&run.hops, self.all);
        time::describe(&mut page, &subject, &run, &hops, source.screen)?;
        work::describe(&mut page, &run, &source.context.settings.programs);
        run.notes.describe(&mut page);
        work::describe_costs(&mut page, &run);
        let extra = run.json(subject);
        Ok(Report { name: "run", page, rows: run.costs, extra })
    }
}

impl Run {
    async fn read(source: &Source<'_>, subject: &Subject, all_files: bool) -> Result<Self> {
        let limit = if all_files { String::new() } else { format!(" LIMIT {FILES_LISTED}") };
        let files = format!("reads DESC, tokens DESC, file_id{limit}");
        let (time, hops, tools, files, costs, notes) = tokio::try_join!(
            subject.rows(source, "timeline", "slice"),
            subject.rows(source, "timeline_hops", "started_at, agent_id, resumed"),
            subject.rows(source, "timeline_tools", "duration_ms DESC, calls DESC, name"),
            subject.rows(source, "timeline_files", &files),
            subject.rows(source, "timeline_costs", "dimension, value_usd DESC, name"),
            issues::Notes::read(source, subject),
        )?;
        let mut slices = time.list.into_iter();
        Ok(Self {
            time: slices.next().unwrap_or_default(),
            slices: slices.collect(),
            hops: time::with_depths(hops.list),
            tools: tools.list,
            files: files.list,
            notes: notes.with_costs(&costs.list),
            costs,
        })
    }

    fn tools_of(&self, kind: &str) -> Vec<Value> {
        self.tools.iter().filter(|row| row["kind"] == kind).cloned().collect()
    }

    fn costs_by(&self, dimension: &str) -> Vec<Value> {
        self.costs.list.iter().filter(|row| row["dimension"] == dimension).cloned().collect()
    }

    fn has_tools(&self) -> bool {
        !self.time["tool_ms"].is_null() || !self.tools.is_empty()
    }

    /// Null if no request was recorded.
    fn totals(&self) -> Value {
        let Some(totals) = self.costs_by("total").pop() else { return Value::Null };
        let missing = self.time["missing_transcripts"].as_u64().unwrap_or(0);
        let partial = missing > 0 || totals.number("unpriced_calls") > 0.0;
        let more = json!({"missing_transcripts": missing, "partial": partial});
        merged(without(&totals, &["dimension", "name"]), more)
    }

    /// What the harness cannot report is null, and never an empty list.
    fn json(&self, subject: Subject) -> Value {
        let known = |is_known: bool, value: Value| if is_known { value } else { Value::Null };
        let plain = |rows: Vec<Value>| -> Value {
            rows.iter().map(|row| without(row, &["kind", "dimension"])).collect()
        };
        let (has_commands, has_files) =
            (self.time["has_commands"] == true, self.time["has_files"] == true);
        let no_tests = json!({"calls": 0, "failures": 0, "unfinished": 0, "duration_ms": 0});
        let tests = self.tools_of("test").pop().unwrap_or(no_tests);
        let slice = |slice: &Value| -> Value {
            ["model_ms", "tool_ms", "waiting_ms", "other_ms"]
                .map(|key| (key, known(!self.time[key].is_null(), slice[key].clone())))
                .into_iter()
                .chain([("started_at", slice["started_at"].clone())])
                .collect()
        };
        let totals = self.totals();
        let by = |dimension| known(!totals.is_null(), plain(self.costs_by(dimension)));
        let report = json!({
            "subject": subject.row,
            "time": without(&self.time, &["slice", "has_commands", "has_files"]),
            "hops": known(self.has_tools(), self.hops.clone().into()),
            "phases": known(self.has_tools(), time::phases(&self.hops).into()),
            "tools": known(self.has_tools(), plain(self.tools_of("tool"))),
            "test_runs": known(has_commands, without(&tests, &["kind", "name"])),
            "programs": known(has_commands, plain(self.tools_of("program"))),
            "files": known(has_files, self.files.clone().into()),
            "totals": totals,
            "by_role": by("role"),
            "by_model": by("model"),
            "by_issue": by("issue"),
            "by_size": by("size"),
        });
        let timeline = json!({"timeline": Vec::from_iter(self.slices.iter().map(slice))});
        merged(merged(report, self.notes.json()), timeline)
    }
}

fn without(row: &Value, keys: &[&str]) -> Value {
    let mut row = row.clone();
    if let Some(fields) = row.as_object_mut() {
        fields.retain(|key, _| !keys.contains(&key.as_str()));
    }
    row
}
