//! A piece of work that has an outcome.

use std::time::{SystemTime, UNIX_EPOCH};

use opentelemetry::logs::AnyValue;
use tokenledger_proto::attribution::Dimension;
use tokenledger_proto::{Record, context, records};

use crate::{Context, pipeline};

/// How a run ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// It did what it was for.
    Success,
    /// It did not.
    Failure,
    /// It was stopped. A run that is dropped unfinished ends so.
    Cancelled,
}

/// A piece of work, such as one task. Its cost rolls up to the run above it.
#[derive(Debug)]
#[must_use = "a run that is dropped ends as cancelled"]
pub struct Run {
    context: Context,
    started: SystemTime,
    outcome: Outcome,
}

impl Run {
    /// Starts a run. If `context` is that of another run, this is its child.
    pub fn start(mut context: Context) -> Self {
        context::begin_run(&mut context.0, pipeline::random_id());
        Self { context, started: SystemTime::now(), outcome: Outcome::Cancelled }
    }

    /// The context that puts calls and child processes under this run.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Ends the run.
    pub fn finish(mut self, outcome: Outcome) {
        self.outcome = outcome;
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        let outcome = match self.outcome {
            Outcome::Success => "success",
            Outcome::Cancelled if !std::thread::panicking() => "cancelled",
            _ => "failure",
        };
        let context = self.context.clone().with(Dimension::Outcome.attribute().into(), outcome);
        let started = self.started.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
        let started = ("started_at_ms", AnyValue::Int(started as i64));
        pipeline::emit(records::Run::EVENT, context, [started]);
    }
}
