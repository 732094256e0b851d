//! Claude Code's activity counters. Its token and cost counters only restate its requests.

use tokenledger_proto::Value;
use tokenledger_rows::{Batch, MetricRow};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{Context, Handled, Outcome};
use crate::otlp::{Attributes, Point};

const MAX_VALUE: f64 = 1e9;
/// A point that waited on its sender's disk has lost attributes, so it names its series.
pub(super) const SERIES: &str = "tokenledger.series";

/// Our name for the metric, and the attribute that splits it.
pub(super) fn meaning(metric: &str) -> Option<(&'static str, &'static str)> {
    Some(match metric {
        "claude_code.session.count" => ("sessions", "start_type"),
        "claude_code.active_time.total" => ("active_seconds", "type"),
        "claude_code.lines_of_code.count" => ("lines", "type"),
        "claude_code.commit.count" => ("commits", "type"),
        "claude_code.pull_request.count" => ("pull_requests", "type"),
        "claude_code.code_edit_tool.decision" => ("edit_decisions", "decision"),
        _ => return None,
    })
}

pub(super) fn store(context: Context<'_>, point: &Point<'_>, batch: &mut Batch) -> Outcome {
    let Some((metric, split_by)) = meaning(&point.metric) else { return Ok(Handled::Ignored) };
    if !point.is_sum {
        return Err("an activity metric is not a sum".into());
    }
    let value = point
        .value
        .filter(|value| (0.0..=MAX_VALUE).contains(value))
        .ok_or("a point's value is missing or out of range")?;
    let (attributes, time) = (&point.attributes, context.time(point.time)?);
    let row = MetricRow {
        cumulative: point.cumulative,
        metric: metric.into(),
        ts: time.as_millisecond(),
        series: series(attributes),
        start_ms: point.start_time / 1_000_000,
        workspace: context.owner.workspace.into(),
        value,
        host: context.owner.claim_on(context.owner.machine),
        session_id: context.id("session.id", attributes.text("session.id"), time)?.into(),
        r#type: attributes.text(split_by).into(),
        tool: attributes.text("tool_name").into(),
        language: attributes.text("language").into(),
    };
    context.keep(row, batch)
}

/// The same whatever order the attributes come in.
pub(super) fn series(attributes: &Attributes<'_>) -> u64 {
    if let Ok(series) = attributes.text(SERIES).parse() {
        return series;
    }
    attributes.iter().fold(0, |sum: u64, (key, value)| {
        let hash = |bytes: &[u8]| xxh3_64_with_seed(bytes, xxh3_64(key.as_bytes()));
        sum.wrapping_add(match value {
            Value::Text(text) => hash(text.as_bytes()),
            Value::Bool(flag) => hash(&[u8::from(*flag)]),
            number => hash(&number.as_number().unwrap_or(0.0).to_le_bytes()),
        })
    })
}
