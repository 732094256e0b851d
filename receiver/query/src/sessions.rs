//! Sessions, and what happened in one.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokenledger_store::quote;

use crate::context::Share;
use crate::{Amounts, Filter, Order, Reader, Time, Views};

#[derive(Clone, Copy)]
pub enum SortKey {
    Value,
    LastRequest,
    Tokens,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Session {
    pub workspace: String,
    pub session_id: String,
    pub first_request: Time,
    pub last_request: Time,
    pub machine: String,
    pub project: String,
    pub branch: String,
    pub models: Vec<String>,
    #[serde(flatten)]
    pub amounts: Amounts,
    pub cache_hit_rate: Option<f64>,
    pub subagent_usd: Option<f64>,
    pub peak_context_tokens: u64,
    pub title: String,
    pub sender: String,
}

#[derive(Serialize, Deserialize)]
pub struct SessionDetail {
    pub calls: Vec<Call>,
    pub parts: Vec<Part>,
    /// The main thread's.
    pub compactions: Vec<Compaction>,
    pub client_totals: Option<ClientTotals>,
    pub shares: Vec<Share>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Call {
    pub time: Time,
    pub request_id: String,
    pub requests: u64,
    pub model: String,
    pub agent: String,
    pub is_subagent: bool,
    pub prompt_tokens: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    pub value_usd: Option<f64>,
    pub reported_usd: Option<f64>,
    pub duration_ms: Option<f64>,
    pub sender: String,
}

/// One kind of agent's calls to one model.
#[derive(Default, Serialize, Deserialize)]
pub struct Part {
    pub agent: String,
    pub model: String,
    pub requests: u64,
    pub total_tokens: u64,
    pub value_usd: Option<f64>,
    pub unpriced_calls: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Compaction {
    pub time: Time,
    pub trigger: String,
    pub tokens_before: Option<u64>,
    pub tokens_after: Option<u64>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct ClientTotals {
    pub time: Time,
    pub cost_usd: Option<f64>,
    pub has_unknown_model: bool,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub cache_read_tokens: Option<u64>,
    pub cache_write_tokens: Option<u64>,
    pub api_duration_ms: Option<u64>,
    pub lines_added: Option<u64>,
    pub lines_removed: Option<u64>,
}

impl<V: Views> Reader<'_, V> {
    pub async fn sessions(&self, key: SortKey, order: Order) -> Result<Vec<Session>> {
        let key = ["value_usd", "last_request", "total_tokens"][key as usize];
        let view = self.scope.view("sessions");
        self.select(format!("{view} ORDER BY {key} {order:?}, session_id, workspace")).await
    }

    /// The calls that name no session, if there are any.
    pub async fn outside_sessions(&self) -> Result<Option<Amounts>> {
        let chosen = self.scope.filters.get(&Filter::Session);
        if chosen.is_some_and(|ids| !ids.contains(&String::new())) {
            return Ok(None);
        }
        let view = self.only(Filter::Session, [""]).scope.view("projects");
        let rows: Vec<Amounts> = self.select(view).await?;
        Ok((!rows.is_empty()).then(|| rows.into_iter().sum()))
    }

    /// Those with this id, or else the first few whose ids start with it.
    pub async fn find_sessions(&self, id: &str) -> Result<Vec<Session>> {
        let from = starting_with(&self.scope.view("sessions"), "session_id", id, "workspace");
        let mut found: Vec<Session> = self.select(from).await?;
        keep_exact(&mut found, |session| session.session_id == id);
        Ok(found)
    }

    pub async fn session_detail(&self, session: &Session) -> Result<SessionDetail> {
        const OWN: [Filter; 2] = [Filter::Workspace, Filter::Session];
        let reader = self.only(OWN[0], [&session.workspace]).only(OWN[1], [&session.session_id]);
        let scope = &reader.scope;
        let calls = format!(
            "(SELECT * EXCEPT (model, agent), canonical_model AS model,
                multiIf(subagent_type != '', subagent_type, is_subagent, '(subagent)', '(main)') AS agent,
                cache_write_5m_tokens + cache_write_1h_tokens AS cache_write_tokens
              FROM {})",
            scope.view("usage")
        );
        let (calls, parts, compactions, mut client_totals, shares) = tokio::try_join!(
            self.select(format!("{calls} ORDER BY time, request_id, requests DESC")),
            self.select(format!(
                "(SELECT agent, model, sum(u.requests) AS requests,
                    sum(u.total_tokens) AS total_tokens, sum(u.value_usd) AS value_usd,
                    countIf(u.value_usd IS NULL) AS unpriced_calls
                  FROM {calls} AS u GROUP BY agent, model)
                 ORDER BY value_usd DESC, agent, model"
            )),
            self.select(format!(
                "compactions WHERE {} AND agent_id = '' ORDER BY time",
                scope.events(&OWN)
            )),
            self.select(format!("client_totals WHERE {}", scope.matching(&OWN))),
            reader.context_shares(),
        )?;
        Ok(SessionDetail { calls, parts, compactions, client_totals: client_totals.pop(), shares })
    }
}

/// The first few rows whose `column` starts with `id`, in any case. An exact match comes first.
pub(crate) fn starting_with(view: &str, column: &str, id: &str, then_by: &str) -> String {
    let id = quote(id);
    format!(
        "{view} WHERE startsWith(lower({column}), lower({id}))
         ORDER BY {column} != {id}, {column}, {then_by} LIMIT 6"
    )
}

pub(crate) fn keep_exact<T>(found: &mut Vec<T>, is_exact: impl Fn(&T) -> bool) {
    if found.iter().any(&is_exact) {
        found.retain(is_exact);
    }
}
