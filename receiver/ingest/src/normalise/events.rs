//! What each column of an event, a tool call or a metric point may hold, whether a record or another
//! ledger brings it.

use tokenledger_proto::Names;
use tokenledger_proto::attribution::Dimension;
use tokenledger_proto::ledger::UPGRADE_THE_RECEIVER;
use tokenledger_proto::records::Note;
use tokenledger_rows::{
    Batch, ErrorRow, LimitRow, MachineRow, MetricRow, NoteRow, RunRow, SessionEventRow,
    TimelineRow, ToolRow,
};

use super::attribution::kept;
use super::checks::{self, Checked, MAX_ENTRIES, ids, labels};
use super::{Context, Handled, Outcome, Rejection, accounts};

/// A key joins a few ids.
const MAX_KEY_BYTES: usize = 1024;

impl Context<'_> {
    /// Stores as much of `row` as may be kept.
    pub(super) fn keep(self, mut row: impl Checked, batch: &mut Batch) -> Outcome {
        let handled = row.check(self)?;
        if let Handled::Stored = handled {
            batch.push(&row);
        }
        Ok(handled)
    }

    fn dimension(self, dimension: Dimension, text: &mut String) {
        *text = kept(self, text, dimension.is_chosen(text));
    }
}

fn identity(key: &str, session_id: &str) -> Result<(), Rejection> {
    if key.len() > MAX_KEY_BYTES {
        return Err("an event's key is too long".into());
    }
    checks::id("session.id", session_id).map(drop)
}

fn kind_among(kind: &str, known: &[&str]) -> Result<(), Rejection> {
    let cause = "an event of a kind that this receiver does not know";
    known
        .contains(&kind)
        .then_some(())
        .ok_or_else(|| format!("{cause}; {UPGRADE_THE_RECEIVER}").into())
}

impl Checked for LimitRow {
    fn check(&mut self, _: Context<'_>) -> Outcome {
        kind_among(&self.kind, &["limit_hit", "meter_reading"])?;
        identity(&self.key, &self.origin.2)?;
        labels([&mut self.limit_name]);
        self.account = accounts::checked(&self.account);
        Ok(Handled::Stored)
    }
}

impl Checked for ErrorRow {
    fn check(&mut self, _: Context<'_>) -> Outcome {
        identity(&self.key, &self.origin.2)?;
        ids([&self.request_id])?;
        self.model = checks::model(&self.model).to_owned();
        labels([&mut self.t_category, &mut self.o_category]);
        Ok(Handled::Stored)
    }
}

impl Checked for SessionEventRow {
    fn check(&mut self, context: Context<'_>) -> Outcome {
        kind_among(&self.kind, &["turn", "compaction", "cost_summary", "session_title"])?;
        identity(&self.key, &self.origin.2)?;
        labels([&mut self.agent_id, &mut self.trigger]);
        self.title = checks::short(&self.title).to_owned();
        let has_title = self.kind == "session_title" || !self.title.is_empty();
        Ok(if has_title && context.policy.names.is_strict() {
            Handled::Ignored
        } else {
            Handled::Stored
        })
    }
}

impl Checked for TimelineRow {
    fn check(&mut self, context: Context<'_>) -> Outcome {
        kind_among(&self.kind, &["session_mark", "subagent"])?;
        identity(&self.key, &self.session_id)?;
        labels([&mut self.mark, &mut self.harness, &mut self.seen_in, &mut self.shape]);
        labels([&mut self.agent_id, &mut self.parent, &mut self.call_id]);
        context.names([&mut self.agent_type]);
        context.dimension(Dimension::RunId, &mut self.run_id);
        Ok(Handled::Stored)
    }
}

impl Checked for NoteRow {
    fn check(&mut self, context: Context<'_>) -> Outcome {
        identity(&self.key, &self.session_id)?;
        context.dimension(Dimension::RunId, &mut self.run_id);
        let Self { note_type, action, size, status, phase, issues, overlap, .. } = self;
        labels([note_type, action, size, status, phase]);
        context.names([size, status, phase].into_iter().filter(|word| !Note::is_common_word(word)));
        issues.truncate(MAX_ENTRIES);
        issues.iter_mut().for_each(|issue| *issue = kept(context, issue, true));
        overlap.truncate(MAX_ENTRIES);
        // Anything else could be a path.
        overlap.retain(|id| Names::is_hash(id));
        Ok(Handled::Stored)
    }
}

impl Checked for RunRow {
    fn check(&mut self, context: Context<'_>) -> Outcome {
        context.dimension(Dimension::RunId, &mut self.key);
        context.dimension(Dimension::ParentRunId, &mut self.parent_run_id);
        self.dimensions().into_iter().for_each(|(name, (_, text))| context.dimension(name, text));
        Ok(Handled::Stored)
    }
}

impl Checked for MachineRow {
    fn check(&mut self, _: Context<'_>) -> Outcome {
        identity(&self.key, "")?;
        labels([&mut self.reason, &mut self.file_id, &mut self.record_type]);
        // The other kinds are a ledger's own affairs, which only its receiver writes.
        let is_senders = ["skipped_lines", super::dropped::KIND].contains(&&*self.kind);
        Ok(if is_senders { Handled::Stored } else { Handled::Ignored })
    }
}

impl Checked for ToolRow {
    fn check(&mut self, context: Context<'_>) -> Outcome {
        ids([&self.session_id])?;
        self.tool = context.tool(&self.tool).into_owned();
        labels([&mut self.agent_id, &mut self.decision, &mut self.decided_by]);
        self.programs.truncate(MAX_ENTRIES);
        labels(&mut self.programs);
        context.names(&mut self.programs);
        Ok(Handled::Stored)
    }
}

impl Checked for MetricRow {
    fn check(&mut self, context: Context<'_>) -> Outcome {
        ids([&self.session_id])?;
        self.tool = context.tool(&self.tool).into_owned();
        labels([&mut self.metric, &mut self.r#type, &mut self.language]);
        Ok(Handled::Stored)
    }
}
