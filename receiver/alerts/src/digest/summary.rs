//! Has Claude write a few sentences about a week, through the Messages API.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use tokenledger_proto::wording::line;

use super::Week;
use crate::channels::http::Endpoint;
use crate::settings::DigestSettings;

const PATH: &str = "/v1/messages";
const API_VERSION: &str = "2023-06-01";
/// Far more than the summary needs, since a model's thinking counts too.
const MAX_TOKENS: u32 = 4096;
const TIMEOUT: Duration = Duration::from_secs(90);
const ATTEMPTS: u32 = 3;
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_SUMMARY: usize = 1200;

const INSTRUCTIONS: &str = "You write the opening of a weekly digest of model usage, from the \
    JSON figures that you are given. Write at most four sentences of plain text, without Markdown. \
    Say what changed from the week before and what, if anything, deserves attention. Dollar \
    figures are what the tokens would cost at API prices; only metered_usd and beyond_plan_usd are billed. Use no figure \
    that is not given or plainly derived, and do not guess at causes.";

pub(super) struct Writer {
    endpoint: Endpoint,
    model: String,
    pub(super) has_key: bool,
}

#[derive(Deserialize)]
struct Answer {
    content: Vec<Block>,
    stop_reason: String,
}

/// Only a block of text has any.
#[derive(Deserialize)]
struct Block {
    text: Option<String>,
}

impl Writer {
    pub(super) fn new(settings: &DigestSettings) -> Result<Self> {
        let endpoint = Endpoint::new(settings.api_url.reveal().unwrap_or_default());
        let mut endpoint =
            endpoint.context("api_url")?.with_header("anthropic-version", API_VERSION)?;
        let base = endpoint.url.path().trim_end_matches('/').trim_end_matches(PATH);
        let path = format!("{}{PATH}", base.trim_end_matches("/v1"));
        endpoint.url.set_path(&path);
        if let Some(key) = settings.api_key.reveal() {
            endpoint = endpoint.with_header("x-api-key", key)?;
        }
        let has_key = settings.api_key.reveal().is_some();
        Ok(Self { endpoint, model: settings.model.trim().into(), has_key })
    }

    pub(super) fn payload(&self, week: &Week) -> Value {
        json!({
            "model": self.model,
            "max_tokens": MAX_TOKENS,
            "system": INSTRUCTIONS,
            "messages": [{"role": "user", "content": json!(week).to_string()}],
        })
    }

    pub(super) async fn write(&self, week: &Week) -> Result<String> {
        let (payload, mut attempt) = (self.payload(week), 1);
        let answer = loop {
            match self.endpoint.post(&payload, TIMEOUT).await {
                Err(failure) if attempt < ATTEMPTS => {
                    let pause = failure.retry_after.unwrap_or(Duration::from_secs(attempt.into()));
                    tokio::time::sleep(pause.min(LONGEST_PAUSE)).await;
                    attempt += 1;
                }
                outcome => break outcome.context("the Messages API failed")?,
            }
        };
        let answer = serde_json::from_slice(&answer).ok();
        let Answer { content, stop_reason } = answer.context("the API's answer is no message")?;
        ensure!(stop_reason == "end_turn", "the model stopped early: {}", line(&stop_reason, 40));
        let text: String = content.into_iter().filter_map(|block| block.text).collect();
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        ensure!(!text.is_empty(), "the model wrote nothing");
        Ok(line(&text, LONGEST_SUMMARY))
    }
}
