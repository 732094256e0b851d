//! Posts JSON to a URL that must not be shown.

use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::header::{HeaderMap, HeaderValue, RETRY_AFTER};
use reqwest::{Client, Response, Url, redirect};
use serde_json::Value;

use super::{Failure, is_loopback};

const LONGEST_ANSWER: usize = 1 << 20;

#[derive(Clone)]
pub(crate) struct Endpoint {
    pub url: Url,
    headers: HeaderMap,
}

impl Endpoint {
    pub fn new(url: &str) -> Result<Self> {
        let url =
            Url::parse(url.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.context("the address must be a URL that starts with https:// or http://")?;
        Ok(Self { url, headers: HeaderMap::new() })
    }

    pub(crate) fn with_header(mut self, name: &'static str, text: &str) -> Result<Self> {
        let value = HeaderValue::from_str(text.trim()).ok();
        let mut value = value.context("the token or key has a character that a header cannot")?;
        value.set_sensitive(true);
        self.headers.insert(name, value);
        Ok(self)
    }

    /// Returns the start of the answer.
    pub async fn post(&self, body: &Value, timeout: Duration) -> Result<Vec<u8>, Failure> {
        let host = self.url.host_str().unwrap_or_default();
        let failure = |error: reqwest::Error| match error.is_timeout() {
            true => Failure::new(format!("no answer within {} s", timeout.as_secs()), &[]),
            false => Failure::new(anyhow::Error::new(error.without_url()).root_cause(), &[host]),
        };
        // A redirect would take the key elsewhere, or turn the POST into a GET that seems to work.
        let mut client = Client::builder().redirect(redirect::Policy::none()).timeout(timeout);
        if self.url.scheme() == "http" {
            client = client.tls_certs_only([]);
        }
        if is_loopback(host) {
            client = client.no_proxy();
        }
        let client = client.user_agent(concat!("tokenledger/", env!("CARGO_PKG_VERSION")));
        let request = client.build().map_err(failure)?.post(self.url.clone());
        let response = request.headers(self.headers.clone()).json(body).send().await;
        let response = response.map_err(failure)?;
        let status = response.status();
        let retry_after = response.headers().get(RETRY_AFTER);
        let retry_after = retry_after.and_then(|seconds| seconds.to_str().ok()?.parse().ok());
        let answer = read(response).await;
        if status.is_success() {
            return Ok(answer);
        }
        let code = self.error_code(&answer).map(|code| format!(" ({code})")).unwrap_or_default();
        let cause = format!("the answer was {status}{code}");
        Err(Failure { cause, retry_after: retry_after.map(Duration::from_secs) })
    }

    /// A word such as Slack's `no_service`. Anything longer may quote the request.
    fn error_code(&self, answer: &[u8]) -> Option<String> {
        let json: Value = serde_json::from_slice(answer).unwrap_or_default();
        let code = json["error"]["type"].as_str().or(str::from_utf8(answer).ok())?.trim();
        let is_word = (1..=40).contains(&code.len())
            && code.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
        let headers = self.headers.values().filter_map(|value| value.to_str().ok());
        let is_ours = headers.chain([self.url.as_str()]).any(|secret| secret.contains(code));
        (is_word && !is_ours).then(|| code.to_owned())
    }
}

/// A message that was accepted stays so even if the answer then breaks off.
async fn read(mut response: Response) -> Vec<u8> {
    let mut answer = Vec::new();
    while answer.len() < LONGEST_ANSWER
        && let Ok(Some(chunk)) = response.chunk().await
    {
        answer.extend_from_slice(&chunk);
    }
    answer
}
