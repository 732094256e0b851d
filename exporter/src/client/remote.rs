//! Calls a receiver's access routes.

use std::time::Duration;

use anyhow::{Context as _, Result};
use reqwest::{Method, RequestBuilder, StatusCode};
use serde::de::DeserializeOwned;
use tokenledger_proto::wording::printable;

use crate::{Destination, with_tls_remedy};

const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Remote {
    destination: Destination,
    client: reqwest::Client,
}

/// The receiver said no.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Refused {
    pub status: StatusCode,
    message: String,
}

impl Refused {
    pub fn status_of(error: &anyhow::Error) -> Option<StatusCode> {
        error.downcast_ref::<Self>().map(|refused| refused.status)
    }
}

impl Remote {
    pub fn new(destination: Destination) -> Result<Self> {
        Ok(Self { client: destination.http_client()?, destination })
    }

    pub fn destination(&self) -> &Destination {
        &self.destination
    }

    pub fn endpoint(&self) -> &str {
        self.destination.endpoint()
    }

    pub fn warning(&self) -> Option<String> {
        let is_exposed = self.endpoint().starts_with("http:") && !self.destination.is_loopback();
        is_exposed.then(|| format!("{self} is not https, so the network can see the token"))
    }

    pub fn request(&self, method: Method, route: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{route}", self.endpoint())).timeout(TIMEOUT)
    }

    pub async fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let response =
            request.send().await.map_err(|error| with_tls_remedy(error, &self.destination));
        let response = response.with_context(|| format!("cannot reach {self}"))?;
        let status = response.status();
        let foreign =
            || format!("{self} does not answer as a tokenledger receiver (HTTP {status})");
        if status.is_success() {
            return response.json().await.ok().with_context(foreign);
        }
        let reply: serde_json::Value = response.json().await.unwrap_or_default();
        let message = reply["message"].as_str().map_or_else(foreign, printable);
        Err(Refused { status, message }.into())
    }
}

impl std::fmt::Display for Remote {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.destination.fmt(formatter)
    }
}
