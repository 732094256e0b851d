//! Where messages go. A channel's address is a secret, so everything else knows it by its name.

mod desktop;
pub(super) mod http;
mod mail;
mod slack;

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use tokenledger_store::DEFAULT_WORKSPACE;

use self::http::Endpoint;
use self::mail::Mail;
use super::Message;
use super::settings::{AlertSettings, ChannelSettings, SmtpSettings};

const TIMEOUT: Duration = Duration::from_secs(20);
/// Of the webhook's body.
const WEBHOOK_VERSION: u32 = 1;

#[derive(Clone)]
pub struct Channel {
    pub name: String,
    /// Those that its settings keep it to.
    pub workspaces: Vec<String>,
    transport: Transport,
}

#[derive(Clone)]
enum Transport {
    Desktop,
    Slack(Endpoint),
    Webhook(Endpoint),
    Mail(Box<Mail>),
}

/// Why a message was not taken. It holds no address or password, so it may be logged and stored.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Failure {
    pub(super) cause: String,
    /// How long the other side asked to be left alone.
    pub(super) retry_after: Option<Duration>,
}

impl Failure {
    fn new(cause: impl std::fmt::Display, secrets: &[&str]) -> Self {
        let hide = |text: String, secret: &&str| text.replace(secret, "(hidden)");
        let cause =
            secrets.iter().filter(|secret| !secret.is_empty()).fold(cause.to_string(), hide);
        Self { cause: tokenledger_proto::wording::line(&cause, 300), retry_after: None }
    }
}

impl Channel {
    pub fn kind(&self) -> &'static str {
        match self.transport {
            Transport::Desktop => "desktop",
            Transport::Slack(_) => "slack",
            Transport::Webhook(_) => "webhook",
            Transport::Mail(_) => "email",
        }
    }

    pub(super) fn is_desktop(&self) -> bool {
        matches!(self.transport, Transport::Desktop)
    }

    /// The workspaces that it is kept to, if any. A desktop is one person's, and the default
    /// workspace is that of whoever runs the receiver.
    pub fn hears_of(&self) -> Vec<String> {
        match self.workspaces.is_empty() && self.is_desktop() {
            true => vec![DEFAULT_WORKSPACE.into()],
            false => self.workspaces.clone(),
        }
    }

    pub async fn send(&self, message: &Message) -> Result<(), Failure> {
        match &self.transport {
            Transport::Desktop => desktop::send(message, TIMEOUT).await,
            Transport::Slack(endpoint) => {
                endpoint.post(&slack::body(message), TIMEOUT).await.map(drop)
            }
            Transport::Webhook(endpoint) => {
                let mut body = json!(message);
                body["version"] = WEBHOOK_VERSION.into();
                endpoint.post(&body, TIMEOUT).await.map(drop)
            }
            Transport::Mail(mail) => mail.send(message, TIMEOUT).await,
        }
    }

    fn new(name: &str, settings: &ChannelSettings, smtp: &SmtpSettings) -> Result<Self> {
        let ChannelSettings { desktop, slack, webhook, email, webhook_token, workspaces } =
            settings;
        let token = webhook_token.reveal().map(|token| format!("Bearer {}", token.trim()));
        ensure!(token.is_none() || webhook.reveal().is_some(), "only a webhook takes a token");
        let transport = match (desktop, slack.reveal(), webhook.reveal(), email.0.is_empty()) {
            (true, None, None, true) => Transport::Desktop,
            (false, Some(url), None, true) => Transport::Slack(Endpoint::new(url)?),
            (false, None, Some(url), true) => Transport::Webhook(match token {
                Some(token) => Endpoint::new(url)?.with_header("authorization", &token)?,
                None => Endpoint::new(url)?,
            }),
            (false, None, None, false) => Transport::Mail(Mail::new(&email.0, smtp)?.into()),
            _ => bail!("a channel needs exactly one of `desktop`, `slack`, `webhook` and `email`"),
        };
        Ok(Self { name: name.into(), workspaces: workspaces.0.clone(), transport })
    }
}

pub(super) fn configured(settings: &AlertSettings) -> Result<Vec<Channel>> {
    let AlertSettings {
        desktop, slack, webhook, email, webhook_token, smtp, channels: named, ..
    } = settings.clone();
    let blank = ChannelSettings::default;
    let plain = [
        ("desktop", desktop, ChannelSettings { desktop, ..blank() }),
        ("slack", slack.reveal().is_some(), ChannelSettings { slack, ..blank() }),
        (
            "webhook",
            webhook.reveal().is_some(),
            ChannelSettings { webhook, webhook_token, ..blank() },
        ),
        ("email", !email.0.is_empty(), ChannelSettings { email, ..blank() }),
    ];
    let mut channels = Vec::new();
    for (name, _, settings) in plain.iter().filter(|(_, is_set, _)| *is_set) {
        ensure!(
            !named.contains_key(*name),
            "alerts.{name} and alerts.channels.{name} share a name"
        );
        channels
            .push(Channel::new(name, settings, &smtp).with_context(|| format!("alerts.{name}"))?);
    }
    for (name, settings) in &named {
        ensure!(!name.is_empty(), "alerts.channels: a channel needs a name");
        let channel = Channel::new(name, settings, &smtp);
        channels.push(channel.with_context(|| format!("alerts.channels.{name}"))?);
    }
    Ok(channels)
}

fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback())
}
