//! Whether the receiver takes this machine's uploads, and what it has had from it.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use reqwest::header::DATE;
use reqwest::{Method, StatusCode};
use tokenledger_access::api::{self, LastSeen};
use tokenledger_exporter::{Destination, SendError, Sender, Trust};
use tokenledger_proto::wording::duration;

use super::finding::Finding;

const TIMEOUT: Duration = Duration::from_secs(15);
/// Beyond this, requests near the edge of a five-hour block land in the wrong one.
const TOLERATED_SKEW: SignedDuration = SignedDuration::from_mins(1);

#[derive(Default)]
pub(super) struct Contact {
    pub(super) findings: Vec<Finding>,
    pub(super) is_reached: bool,
    /// Only our own receiver can tell; a Collector cannot.
    pub(super) last_seen: Option<LastSeen>,
}

pub(super) async fn examine(destination: &Destination, machine: &str) -> Contact {
    if let Err(error) = probe(destination).await {
        let remedy = match error {
            SendError::Unavailable { .. }
                if cfg!(windows) && destination.trust() != Trust::Named =>
            {
                "Run `tokenledger up` in WSL or on another machine, and join it with `tokenledger login URL`"
            }
            SendError::Unavailable { .. } if destination.trust() != Trust::Named => {
                "Start it with `tokenledger up`, or join another with `tokenledger login URL`"
            }
            SendError::Unavailable { .. } => {
                "Check that it runs, and the endpoint, the network, HTTPS_PROXY and NO_PROXY"
            }
            _ => error.remedy(),
        };
        let finding = Finding::new("Receiver", format!("{destination}: {error}")).fail(remedy);
        return Contact { findings: vec![finding], ..Contact::default() };
    }
    let mut contact = Contact { is_reached: true, ..Contact::default() };
    contact.findings.push(Finding::new("Receiver", format!("{destination} takes uploads")));
    let Ok(client) = destination.http_client() else { return contact };
    let ask = |method, route: &str| {
        client.request(method, format!("{}{route}", destination.endpoint())).timeout(TIMEOUT)
    };
    if let Ok(reply) = ask(Method::GET, "/readyz").send().await {
        let date = reply.headers().get(DATE).and_then(|date| date.to_str().ok());
        let parser = jiff::fmt::rfc2822::DateTimeParser::new();
        contact.findings.extend(date.and_then(|date| parser.parse_timestamp(date).ok()).map(clock));
        if reply.status() == StatusCode::SERVICE_UNAVAILABLE {
            let finding = Finding::new("Receiver", "its store is not answering");
            contact.findings.push(finding.fail("Have its owner read the receiver's log"));
        }
    }
    if let Ok(reply) = ask(Method::POST, api::ARRIVALS).query(&[("machine", machine)]).send().await
        && reply.status().is_success()
    {
        contact.last_seen = reply.json().await.ok();
    }
    contact
}

pub(super) async fn probe(destination: &Destination) -> Result<(), SendError> {
    let sender = Sender::new(destination.clone())
        .map_err(|error| SendError::Refused(format!("{error:#}")))?;
    tokio::time::timeout(TIMEOUT, sender.probe()).await.unwrap_or_else(|_| {
        Err(SendError::Unavailable {
            reason: format!("no answer in {TIMEOUT:?}"),
            retry_after: None,
        })
    })
}

fn clock(receivers: Timestamp) -> Finding {
    let ahead = Timestamp::now().duration_since(receivers);
    if ahead.abs() <= TOLERATED_SKEW {
        return Finding::new("Clock", "within a minute of the receiver's");
    }
    let side = if ahead.is_positive() { "ahead of" } else { "behind" };
    let by = duration(ahead.abs().as_secs_f64());
    Finding::new("Clock", format!("{by} {side} the receiver's")).fail(
        "Turn on automatic time on whichever machine is wrong: requests carry this one's time",
    )
}
