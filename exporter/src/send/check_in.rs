//! Finds out which ledger a destination is, and whether it still holds what it acknowledged.

use std::time::Duration;

use reqwest::Method;
use tokenledger_proto::ledger::{CheckIn, Holdings, Identity, ROUTE};

use super::{Outgoing, SendError, Sender, Trust, transport};
use crate::{Options, resend};

const IDENTITY_TIMEOUT: Duration = Duration::from_secs(5);
/// A check-in can move a machine's history to another workspace.
const CHECK_IN_TIMEOUT: Duration = Duration::from_secs(10 * 60);

impl Sender {
    /// The ledger at the destination, or `None` for any other OTLP back end.
    pub async fn identify(&self) -> Result<Option<Identity>, SendError> {
        let trust = self.destination.trust;
        let away =
            |reason: &str| SendError::Unavailable { reason: reason.into(), retry_after: None };
        if trust == Trust::OwnStopped {
            return Err(away("this home's receiver is not running"));
        }
        let timeout = IDENTITY_TIMEOUT.min(self.destination.timeout);
        match transport::ask(self.to_ledger(Method::GET).timeout(timeout), &self.destination).await
        {
            // A ledger tells anyone who it is, so this is a back end that guards every path.
            Ok(None) | Err(SendError::Unauthenticated(_)) if trust == Trust::Unnamed => Err(away(
                "what listens there is not a tokenledger receiver, and nobody named that address",
            )),
            Err(SendError::Unauthenticated(_)) => Ok(None),
            identity => identity,
        }
    }

    /// Tells the ledger about this machine, whose history then follows it to its workspace.
    pub async fn introduce(&self, identity: &Identity, options: &Options) -> Result<(), SendError> {
        if self.ask_after(identity, options, (0, 0)).await? {
            resend::request_all(&options.dir)?;
        }
        Ok(())
    }

    /// Asks for a resend if the destination is not the last one, or has lost anything.
    pub(crate) async fn check_in(
        &self,
        identity: Option<&Identity>,
        outgoing: &Outgoing,
        options: &Options,
    ) -> Result<(), SendError> {
        outgoing.deliveries().note_salt(&options.names)?;
        let Some(identity) = identity else {
            // At the same address it may be a ledger behind a proxy that passes only uploads.
            let mut deliveries = outgoing.deliveries();
            if deliveries.is_elsewhere(&self.destination) {
                deliveries.reach(None, &self.destination)?;
            }
            return Ok(());
        };
        let stream = outgoing.deliveries().reach_ledger(identity, &self.destination)?;
        if self.ask_after(identity, options, (stream.id, stream.acknowledged)).await? {
            tracing::debug!("{} has gone back in time", self.destination);
            outgoing.deliveries().start_again()?;
        }
        Ok(())
    }

    /// Whether the ledger lacks any of the first `uploads` of `stream`.
    async fn ask_after(
        &self,
        identity: &Identity,
        options: &Options,
        (stream, uploads): (u64, u64),
    ) -> Result<bool, SendError> {
        let check_in = CheckIn {
            machine_key: options.machine_id.key_for(&identity.ledger),
            machine: options.machine.clone(),
            is_strict: options.names.is_strict(),
            accounts: self.destination.signed_in(),
            stream,
            uploads,
        };
        let request = self.destination.with_account(self.to_ledger(Method::POST)).json(&check_in);
        let request = request.timeout(CHECK_IN_TIMEOUT.min(10 * self.destination.timeout));
        let holdings: Option<Holdings> = transport::ask(request, &self.destination).await?;
        Ok(holdings.is_some_and(|holdings| holdings.lacks_uploads))
    }

    fn to_ledger(&self, method: Method) -> reqwest::RequestBuilder {
        self.client.request(method, format!("{}{ROUTE}", self.destination.endpoint()))
    }
}
