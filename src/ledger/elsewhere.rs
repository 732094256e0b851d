//! Another machine's receiver, where that has the ledger that this machine's usage goes to.

use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use reqwest::{Method, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokenledger_exporter::client::{Refused, Remote};

use super::open;
use crate::admin;
use crate::config::Context;

/// A report is several queries, which wait for their turns.
const TIMEOUT: Duration = Duration::from_secs(5 * 60);

pub struct Elsewhere {
    pub remote: Remote,
    pub token: String,
    has_own_ledger: bool,
}

impl Elsewhere {
    /// With an owner's token if one is set, or else with this machine's login.
    pub fn of(context: &Context) -> Result<Option<Self>> {
        Self::at(context, None)
    }

    pub fn at(context: &Context, endpoint: Option<String>) -> Result<Option<Self>> {
        let has_own_ledger = open::embedded_folder(&context.home).exists();
        if let Some((remote, token)) = admin::other_receiver(context, endpoint)? {
            return Ok(Some(Self { remote, token, has_own_ledger }));
        }
        // The ledger on a server is the one that its receivers have.
        let login = context.client().login()?.filter(|_| !open::is_on_server(&context.settings));
        let Some(login) = login.filter(|login| !login.is_own) else { return Ok(None) };
        let remote = context.client().remote_at(&login.endpoint)?;
        Ok(Some(Self { remote, token: login.token, has_own_ledger }))
    }

    pub async fn ask<T: DeserializeOwned>(
        &self,
        route: &str,
        question: &impl Serialize,
    ) -> Result<T> {
        let request = self.remote.request(Method::POST, route).timeout(TIMEOUT);
        let answer = self.remote.send(request.bearer_auth(&self.token).json(question)).await;
        let answer = answer.map_err(|error| match Refused::status_of(&error) {
            Some(StatusCode::NOT_FOUND) => {
                anyhow!("{} is too old to answer; upgrade it", self.remote)
            }
            _ => error,
        });
        match self.has_own_ledger {
            true => answer.with_context(|| {
                format!(
                    "cannot read the ledger at {} (--local reads this machine's earlier one)",
                    self.remote
                )
            }),
            false => answer,
        }
    }
}
