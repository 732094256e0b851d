//! Rows that another ledger stored, which a machine brings along when it logs in.
//!
//! They cannot travel as records, since some ids are stored only as hashes. So they come column by
//! column, and each column is held to the rules of the record that it came from. The machine
//! applies the same rules before it sends them.

use std::collections::BTreeMap;

use jiff::Timestamp;
use tokenledger_proto::attribution::{Dimension, MAX_ATTRIBUTES, is_valid_key};
use tokenledger_proto::is_public_provider;
use tokenledger_rows::{
    Batch, CheckoutClaim, Claimed, ErrorRow, Key, LimitRow, MachineRow, MetricRow, NoteRow,
    Precedence, RowOrigin, RunRow, SessionEventRow, Table, TimelineRow, ToolRow, owned_row,
};

use super::attribution::kept;
use super::checks::{self, Checked, ids, label, labels};
use super::whose::{SIGNED_OUT, checked_payer};
use super::{Context, Handled, Outcome, Policy, Tally, accounts};

// Records make requests and sessions in forms of their own, which borrow their text.

type Labels = BTreeMap<String, String>;
type Attribution = (u16, Labels, Labels);

owned_row!(Request in Requests {
    day: u16,
    request_id: String,
    workspace: String,
    iteration: u8,
    ts: i64,
    sources: u8,
    host: Claimed,
    t_origin: (u8, u64, String, String, String),
    t_counts: (u32, u32, u32, u32, u32, u32, u16, u8),
    t_detail: (u32, u32, u16, String, String, String, String),
    t_agent: (u8, String, String),
    t_model: String,
    t_entry_point: String,
    t_skill: String,
    t_plugin: String,
    t_mcp_server: String,
    t_to_end_ms: i32,
    t_from_start_ms: i32,
    t_from_prompt_ms: i32,
    t_calls: BTreeMap<u64, u32>,
    o_counts: (u32, u32, u32, u32, u32, u8),
    o_token_details: BTreeMap<String, u32>,
    o_attribution: Attribution,
    o_session: String,
    o_model: String,
    o_agent_id: String,
    o_agent_type: String,
    o_skill: String,
    o_plugin: String,
    o_mcp_server: String,
    o_query_source: String,
    o_status: String,
    o_cache_miss_cause: String,
    o_duration_ms: i32,
    o_ttft_ms: i32,
    o_cost_nanos: i64,
    o_calls: Vec<(u32, u64, i32, i64)>,
    call_ends: BTreeMap<u64, i64>,
    o_spans: Vec<u64>,
    o_within: Vec<u64>,
    effort: String,
    client_version: String,
    o_account: String,
    #[serde(default)]
    t_sender: String,
    #[serde(default)]
    t_provider: String,
} |row| Key::request(&row.request_id));

owned_row!(Session in Sessions {
    session_id: String,
    workspace: String,
    ts: i64,
    host: Claimed,
    place: (u8, u64, String, String),
    attribution: (u8, u64, Attribution),
    ticket: String,
    checkout: CheckoutClaim,
    payers: BTreeMap<i64, String>,
    accounts: BTreeMap<String, i64>,
    signs: u8,
    #[serde(default)]
    people: BTreeMap<String, i64>,
    #[serde(default)]
    sender: String,
} |row| Key::session(&row.session_id, row.ts));

impl Checked for Request {
    fn check(&mut self, context: Context<'_>) -> Outcome {
        ids([&self.request_id, &self.t_origin.2, &self.o_session])?;
        let (t, o) = (self.t_counts, self.o_counts);
        let outputs = self.t_calls.values().filter(|output| **output != u32::MAX);
        let more = outputs
            .chain(self.o_calls.iter().map(|call| &call.0))
            .chain(self.o_token_details.values());
        for count in
            [t.1, t.2, t.3, t.4, t.5, o.0, o.1, o.2, o.3, o.4, self.t_detail.1].iter().chain(more)
        {
            checks::tokens("a count", (*count).into())?;
        }
        self.o_token_details.retain(|name, _| label(name) == name);
        self.t_origin.1 = Precedence::YIELDING_MICROS;
        self.t_origin.3 = checks::last_component(&self.t_origin.3).to_owned();
        context.names([
            &mut self.t_origin.3,
            &mut self.t_origin.4,
            &mut self.t_agent.2,
            &mut self.o_agent_type,
        ]);
        context.names([&mut self.t_skill, &mut self.t_plugin, &mut self.t_mcp_server]);
        context.names([&mut self.o_skill, &mut self.o_plugin, &mut self.o_mcp_server]);
        let (_, _, _, stop_reason, region, tier, iteration_kind) = &mut self.t_detail;
        labels([
            stop_reason,
            region,
            tier,
            iteration_kind,
            &mut self.t_agent.1,
            &mut self.o_agent_id,
        ]);
        labels([&mut self.t_entry_point, &mut self.effort, &mut self.client_version]);
        labels([&mut self.o_query_source, &mut self.o_status, &mut self.o_cache_miss_cause]);
        labels([&mut self.t_sender, &mut self.t_provider]);
        if !is_public_provider(&self.t_provider) {
            context.names([&mut self.t_provider]);
        }
        for model in [&mut self.t_model, &mut self.o_model] {
            *model = checks::model(model).to_owned();
        }
        context.attribution(&mut self.o_attribution);
        if self.o_account != SIGNED_OUT {
            self.o_account = accounts::checked(&self.o_account);
        }
        Ok(Handled::Stored)
    }
}

impl Checked for Session {
    fn check(&mut self, context: Context<'_>) -> Outcome {
        ids([&self.session_id])?;
        labels([&mut self.sender]);
        self.place.2 = checks::last_component(&self.place.2).to_owned();
        context.names([&mut self.place.2, &mut self.place.3]);
        context.attribution(&mut self.attribution.2);
        self.ticket = kept(context, label(&self.ticket), true);
        self.checkout = context.checkout(std::mem::take(&mut self.checkout));
        self.checkout.1 = false;
        // They were hashed for another workspace.
        self.people.clear();
        self.payers =
            self.payers.iter().filter_map(|(time, it)| Some((*time, checked_payer(it)?))).collect();
        self.accounts =
            self.accounts.iter().map(|(id, first)| (accounts::checked(id), *first)).collect();
        Ok(Handled::Stored)
    }
}

impl Context<'_> {
    /// Makes a row the sender's, whatever it says, and checks it.
    fn adopt(self, row: &mut impl Checked) -> Outcome {
        let (time_ms, workspace, host) = row.provenance();
        self.time(u64::try_from(time_ms).unwrap_or(0).saturating_mul(1_000_000))?;
        self.owner.workspace.clone_into(workspace);
        *host = (host.0.min(1), self.owner.received_micros, self.owner.machine.to_owned());
        row.check(self)
    }

    fn attribution(self, (_, dimensions, attributes): &mut Attribution) {
        dimensions.retain(|name, _| {
            Dimension::named(name).is_some()
                || ["sender", "provider", "service_tier", "project"].contains(&&**name)
        });
        for (name, text) in dimensions {
            let is_chosen = Dimension::named(name).is_some_and(|found| found.is_chosen(text));
            *text = kept(self, text, is_chosen || name == "project");
        }
        let valid = std::mem::take(attributes).into_iter().filter(|(key, _)| is_valid_key(key));
        attributes
            .extend(valid.take(MAX_ATTRIBUTES).map(|(key, text)| (key, kept(self, &text, true))));
    }
}

/// What becomes of the rows that pass.
pub enum Output<'a> {
    Lines(&'a mut Vec<u8>),
    Batch(&'a mut Batch),
}

/// The columns of `table`, for a query whose `JSONEachRow` output [`take`] reads.
pub fn select_list(table: Table) -> String {
    let column = |name| match name {
        "ts" | "o_ended" | "last_seen" | "started_at" | "finished_at" | "due_at" => {
            format!("toUnixTimestamp64Milli(f.{name}) AS {name}")
        }
        _ => format!("f.{name} AS {name}"),
    };
    Vec::from_iter(table.columns().map(column)).join(", ")
}

/// Checks the rows of `table` in `lines` as `owner`'s.
pub fn take(
    table: Table,
    lines: &[u8],
    (policy, owner): (&Policy, RowOrigin<'_>),
    output: Output<'_>,
) -> serde_json::Result<Tally> {
    let (resource, ids) = &Default::default();
    let context = Context { policy, owner, resource, ids, now: Timestamp::now() };
    match table {
        Table::Requests => take_rows::<Request>(lines, context, output),
        Table::Sessions => take_rows::<Session>(lines, context, output),
        Table::Tools => take_rows::<ToolRow>(lines, context, output),
        Table::Metrics => take_rows::<MetricRow>(lines, context, output),
        Table::Limits => take_rows::<LimitRow>(lines, context, output),
        Table::Errors => take_rows::<ErrorRow>(lines, context, output),
        Table::SessionEvents => take_rows::<SessionEventRow>(lines, context, output),
        Table::Timeline => take_rows::<TimelineRow>(lines, context, output),
        Table::Notes => take_rows::<NoteRow>(lines, context, output),
        Table::Runs => take_rows::<RunRow>(lines, context, output),
        Table::Machines => take_rows::<MachineRow>(lines, context, output),
        Table::Alerts => {
            Err(serde::de::Error::custom("alerts stay in the ledger that raised them"))
        }
    }
}

fn take_rows<R: Checked>(
    lines: &[u8],
    context: Context<'_>,
    mut output: Output<'_>,
) -> serde_json::Result<Tally> {
    let mut tally = Tally::default();
    for row in serde_json::Deserializer::from_slice(lines).into_iter::<R>() {
        let mut row = row?;
        let outcome = context.adopt(&mut row);
        match &mut output {
            _ if !matches!(outcome, Ok(Handled::Stored)) => {}
            Output::Lines(lines) => serde_json::to_writer(&mut **lines, &row)?,
            Output::Batch(batch) => batch.push(&row),
        }
        tally.count(outcome);
    }
    Ok(tally)
}

#[cfg(test)]
mod tests {
    use tokenledger_rows::Row;

    use super::*;

    #[test]
    fn the_columns_are_those_that_a_batch_inserts() {
        assert_eq!(Request::COLUMNS, Vec::from_iter(Table::Requests.columns()));
        assert_eq!(Session::COLUMNS, Vec::from_iter(Table::Sessions.columns()));
    }
}
