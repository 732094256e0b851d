//! Alerts and the weekly digest.
//!
//! `watch` evaluates the `rules` and writes what is new to the `log`, which is in the ledger.
//! `delivery` takes it from there to the `channels`. Ingest only tells them that data arrived.

mod calendar;
mod channels;
mod delivery;
mod digest;
mod earlier;
mod ingest_signal;
mod leases;
mod log;
mod message;
mod own_limits;
mod rules;
mod settings;
mod watch;
mod wording;

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use tokenledger_access::Access;
use tokenledger_query::Views;
use tokenledger_store::Store;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::channels::Channel;
pub use self::digest::{Digest, Week};
pub use self::ingest_signal::{IngestSignal, Rise};
use self::log::Log;
pub use self::message::{Finding, Message};
pub use self::own_limits::{OwnAccount, Raised};
pub use self::rules::{Pass, Rule};
pub use self::settings::{AlertSettings, DigestSettings};

/// The settings, checked.
pub struct Alerts {
    pub channels: Vec<Channel>,
    pub rules: Vec<Rule>,
    pub digest: Digest,
}

/// Which workspaces a rule or the digest is about, and which channels it goes to. An empty list
/// means all.
#[derive(Clone)]
pub struct Audience {
    pub workspaces: Vec<String>,
    pub channels: Vec<String>,
}

impl Audience {
    pub fn covers(&self, workspace: &str) -> bool {
        self.workspaces.is_empty() || self.workspaces.iter().any(|name| name == workspace)
    }

    pub fn allows(&self, channel: &Channel) -> bool {
        self.channels.is_empty() || self.channels.contains(&channel.name)
    }

    /// An unknown name is not repeated, since it may be a URL in the wrong place.
    pub fn check_channels(&self, channels: &[Channel]) -> Result<()> {
        let known: Vec<&str> = channels.iter().map(|channel| channel.name.as_str()).collect();
        if self.channels.iter().any(|name| !known.contains(&name.as_str())) {
            ensure!(!known.is_empty(), "there are no channels to choose from");
            bail!("there is no such channel; choose from {}", known.join(", "));
        }
        Ok(())
    }

    pub fn check_workspaces(&self, pass: &Pass<impl Views>) -> Result<()> {
        pass.check_workspaces(&self.workspaces)
    }
}

impl Alerts {
    pub fn new(settings: &AlertSettings, digest: &DigestSettings) -> Result<Self> {
        let channels = channels::configured(settings)?;
        let rules = rules::configured(&settings.rules)?;
        for rule in &rules {
            rule.audience
                .check_channels(&channels)
                .with_context(|| format!("alerts.rules.{}", rule.name))?;
        }
        let digest = Digest::new(digest).context("digest")?;
        digest.audience.check_channels(&channels).context("digest")?;
        Ok(Self { channels, rules, digest })
    }

    /// Where news of `workspace` goes. News of no one workspace may be of any, so it reaches a
    /// channel that is kept to some only if that channel is asked for by name. A desktop also
    /// hears of the workspaces that a rule names together with it.
    pub fn route(&self, audience: &Audience, workspace: &str) -> Vec<&Channel> {
        let takes = |channel: &&Channel| {
            let is_named = audience.channels.contains(&channel.name);
            let kept_to = channel.hears_of();
            let is_asked_for = channel.workspaces.is_empty() && !audience.workspaces.is_empty();
            let is_its_own = kept_to.is_empty()
                || kept_to.iter().any(|name| name == workspace)
                || (is_named && (workspace.is_empty() || is_asked_for));
            is_its_own && audience.allows(channel)
        };
        self.channels.iter().filter(takes).collect()
    }

    /// Starts evaluating and delivering. With no channel it starts nothing.
    pub fn start(
        self,
        store: &Store,
        access: &Arc<Access>,
        ingest_signal: &IngestSignal,
        tasks: &TaskTracker,
        stop: &CancellationToken,
    ) {
        if self.channels.is_empty() {
            if self.digest.is_scheduled || self.rules.iter().any(|rule| !rule.is_built_in) {
                tracing::warn!("no alert or digest can be sent, since no channel is configured");
            }
            return;
        }
        let log = Arc::new(Log::new(store.clone()));
        for channel in &self.channels {
            tasks.spawn(delivery::run(channel.clone(), Arc::clone(&log), stop.clone()));
        }
        let watch = watch::Watch {
            alerts: self,
            store: store.clone(),
            access: Arc::clone(access),
            ingest_signal: ingest_signal.clone(),
            log,
        };
        watch.start(tasks, stop);
    }
}

#[cfg(test)]
mod tests;
