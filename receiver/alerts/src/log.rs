//! What was raised and what became of it: a row of `alert_facts` for each alert and channel.
//!
//! Its columns only ever rise, so rows merge like any others, and receivers that write the same
//! alert write one. The view `alerts` reads them.

use std::collections::HashMap;

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;
use tokenledger_query::Accounts;
use tokenledger_rows::{AlertRow, Batch, RowOrigin};
use tokenledger_store::{Query, Store};
use tokio::sync::watch;
use xxhash_rust::xxh3::xxh3_128;

use super::earlier::Earlier;
use super::leases::Leases;
use super::message::{Finding, Message};

pub(super) struct Log {
    store: Store,
    pub(super) leases: Leases,
    /// Changes when this receiver has raised something.
    pub(super) raised: watch::Sender<()>,
}

/// A finding that no earlier alert covers.
pub(super) struct NewAlert {
    pub(super) finding: Finding,
    /// Every receiver that has read the same earlier alerts comes to the same id.
    pub(super) id: String,
    /// Counts the alerts of its rule and subject.
    number: u32,
}

/// An alert that a channel has not taken yet.
#[derive(Deserialize)]
pub(super) struct Waiting {
    #[serde(flatten)]
    pub(super) message: Message,
    pub(super) attempts: u32,
    pub(super) due_ms: i64,
}

pub(super) enum Progress<'a> {
    /// If nothing more is heard, the next attempt is due at this time.
    Started(Timestamp),
    Failed(&'a str, Timestamp),
    Delivered,
}

impl Log {
    pub(super) fn new(store: Store) -> Self {
        Self { leases: Leases::of(&store), store, raised: watch::Sender::default() }
    }

    pub(super) async fn new_alerts(
        &self,
        rule: &str,
        findings: Vec<Finding>,
        accounts: &Accounts,
    ) -> Result<Vec<NewAlert>> {
        if findings.is_empty() {
            return Ok(Vec::new());
        }
        let select = Query::new(
            "SELECT workspace, subject, \
               if(startsWith(kind, 'limit_'), JSONExtractString(details, 'account'), '') AS account, \
               toBool(startsWith(kind, 'limit_') AND JSONExtractString(details, 'sender') = 'codex') AS is_codex, \
               max((number, level, toUnixTimestamp64Milli(time), \
                 JSONExtractString(details, 'resets_at'))) AS last \
             FROM alert_log WHERE rule = {rule:String} GROUP BY workspace, subject, account, is_codex",
        );
        let mut earlier = HashMap::<String, Vec<Earlier>>::new();
        for row in self.store.rows::<Earlier>(select.bind("rule", rule)).await? {
            earlier.entry(row.workspace.clone()).or_default().push(row);
        }
        let mut new_alerts = Vec::new();
        for finding in findings {
            let Finding { workspace, subject, level, .. } = &finding;
            let earlier = earlier.entry(workspace.clone()).or_default();
            if earlier.iter().any(|alert| alert.covers(&finding, accounts)) {
                continue;
            }
            let same = earlier.iter().filter(|alert| alert.subject == *subject);
            let number = same.map(Earlier::number).max().unwrap_or(0) + 1;
            earlier.push(Earlier::raised(&finding, number));
            let identity = serde_json::to_vec(&(rule, workspace, subject, number, level))?;
            new_alerts.push(NewAlert {
                id: format!("{:032x}", xxh3_128(&identity)),
                number,
                finding,
            });
        }
        Ok(new_alerts)
    }

    /// `time` is when the evaluation began, which is within the period that it looked at.
    pub(super) async fn raise(
        &self,
        (rule, kind): (&str, &str),
        time: Timestamp,
        new_alerts: Vec<(NewAlert, Vec<&str>)>,
    ) -> Result<()> {
        if new_alerts.is_empty() {
            return Ok(());
        }
        let mut batch = Batch::default();
        for (NewAlert { finding, id, number }, channels) in new_alerts {
            // A machine whose clock is ahead can report a period that has not begun here.
            let time = time.max(finding.since);
            let message = Message { id, ..Message::new(rule, kind, finding.clone(), time) };
            tracing::info!(rule, workspace = message.workspace, "alert: {}", message.title);
            for channel in channels {
                batch.push(&AlertRow {
                    id: message.id.clone(),
                    channel: channel.into(),
                    rule: rule.into(),
                    rule_kind: kind.into(),
                    subject: message.subject.clone(),
                    number,
                    level: Some(finding.level),
                    title: message.title.clone(),
                    text: message.text.clone(),
                    details: message.details.to_string(),
                    ..row(&message, channel, &finding.machine, &finding.session_id)
                });
            }
        }
        self.write(batch).await?;
        self.raised.send_replace(());
        Ok(())
    }

    /// Oldest first.
    pub(super) async fn waiting(&self, channel: &str) -> Result<Vec<Waiting>> {
        let select = Query::new(
            "SELECT id, formatDateTime(a.time, '%FT%TZ', 'UTC') AS time, rule, kind, workspace, \
               subject, title, text, details, attempts, due_ms \
             FROM alert_log AS a WHERE channel = {channel:String} AND state = 'waiting' \
             ORDER BY a.time, id",
        );
        let mut waiting: Vec<Waiting> = self.store.rows(select.bind("channel", channel)).await?;
        for Waiting { message, .. } in &mut waiting {
            let details = message.details.as_str().unwrap_or_default();
            message.details = serde_json::from_str(details).unwrap_or_default();
        }
        Ok(waiting)
    }

    pub(super) async fn note(
        &self,
        message: &Message,
        channel: &str,
        attempt: u32,
        progress: &Progress<'_>,
    ) -> Result<()> {
        let mut row = AlertRow { attempts: attempt, ..row(message, channel, "", "") };
        // The earliest time stands, and the message's was cut to the second.
        row.ts += 1000;
        match *progress {
            Progress::Started(lease) => row.lease_ends_at = lease.as_millisecond(),
            Progress::Failed(error, retry) => {
                row.failure = (attempt, retry.as_millisecond(), error.into())
            }
            Progress::Delivered => row.delivered_at = Some(Timestamp::now().as_millisecond()),
        }
        let mut batch = Batch::default();
        batch.push(&row);
        self.write(batch).await
    }

    /// Not through the receiver's writer: a row that waited in the spool could not be read back.
    async fn write(&self, batch: Batch) -> Result<()> {
        for (table, rows) in batch.into_inserts() {
            self.store.insert(table.insert_statement(), rows.into()).await?;
        }
        Ok(())
    }
}

fn row(message: &Message, channel: &str, machine: &str, session_id: &str) -> AlertRow {
    let owner =
        RowOrigin { workspace: &message.workspace, machine, received_micros: 0, is_copy: false };
    let row = AlertRow::new(owner, format!("{}/{channel}", message.id), message.time);
    AlertRow { origin: owner.claim_on(session_id), ..row }
}
