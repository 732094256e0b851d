//! E-mail over SMTP, as plain text.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use lettre::message::header::{ContentType, HeaderName, HeaderValue};
use lettre::message::{Mailbox, Mailboxes};
use lettre::transport::smtp::authentication::Credentials;
use lettre::{AsyncSmtpTransport, AsyncTransport, Tokio1Executor};

use super::{Failure, is_loopback};
use crate::Message;
use crate::settings::SmtpSettings;

type Smtp = AsyncSmtpTransport<Tokio1Executor>;

#[derive(Clone)]
pub(super) struct Mail {
    host: String,
    port: u16,
    security: Security,
    login: Option<(String, String)>,
    from: Mailbox,
    to: Vec<Mailbox>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Security {
    /// Required: a server that does not offer it is sent nothing.
    StartTls,
    Tls,
    None,
}

impl Mail {
    pub(super) fn new(recipients: &[String], smtp: &SmtpSettings) -> Result<Self> {
        let host = smtp.host.trim();
        ensure!(!host.is_empty(), "e-mail needs alerts.smtp.host");
        ensure!(
            host.parse::<std::net::IpAddr>().is_ok() || !host.contains([':', '/', '@', ' ']),
            "alerts.smtp.host must be a host's name alone; the port is alerts.smtp.port"
        );
        let security = smtp.security.as_ref().map(|text| text.trim().to_lowercase());
        let (security, usual_port) = match (security.as_deref(), smtp.port) {
            (Some("tls" | "ssl"), _) | (None, Some(465)) => (Security::Tls, 465),
            (Some("starttls") | None, _) => (Security::StartTls, 587),
            (Some("none"), _) => (Security::None, 25),
            _ => bail!("alerts.smtp.security must be starttls, tls or none"),
        };
        let login = match (smtp.user.trim(), smtp.password.reveal()) {
            ("", None) => None,
            ("", _) | (_, None) => bail!("set both alerts.smtp.user and alerts.smtp.password"),
            (user, Some(password)) => Some((user.to_owned(), password.to_owned())),
        };
        ensure!(
            login.is_none() || security != Security::None || is_loopback(host),
            "with alerts.smtp.security = \"none\" the network would see the password"
        );
        let from = if smtp.from.trim().is_empty() { &smtp.user } else { &smtp.from };
        let from =
            from.trim().parse().ok().context("alerts.smtp.from must be an e-mail address")?;
        let mut to = Vec::new();
        for text in recipients.iter().filter(|text| !text.is_empty()) {
            let found = text.parse::<Mailboxes>().ok();
            to.extend(found.context("`email` must be an e-mail address, or a list of them")?);
        }
        ensure!(!to.is_empty(), "`email` names no one");
        let port = smtp.port.unwrap_or(usual_port);
        Ok(Self { host: host.into(), port, security, login, from, to })
    }

    pub(super) async fn send(&self, message: &Message, timeout: Duration) -> Result<(), Failure> {
        let error = match tokio::time::timeout(timeout, self.transmit(message)).await {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("no answer within {} s", timeout.as_secs()),
        };
        // A server's refusal may quote them, and it is stored where readers can see it.
        let mailboxes = self.to.iter().chain([&self.from]);
        let mut secrets: Vec<&str> = mailboxes.map(|mailbox| mailbox.email.as_ref()).collect();
        secrets.extend(self.login.iter().flat_map(|(user, password)| [password.as_str(), user]));
        Err(Failure::new(error, &secrets))
    }

    async fn transmit(&self, message: &Message) -> Result<()> {
        let mut smtp = match self.security {
            Security::StartTls => Smtp::starttls_relay(&self.host)?,
            Security::Tls => Smtp::relay(&self.host)?,
            Security::None => Smtp::builder_dangerous(&self.host),
        };
        if let Some((user, password)) = self.login.clone() {
            smtp = smtp.credentials(Credentials::new(user, password));
        }
        let smtp: Smtp = smtp.port(self.port).build();
        smtp.send(self.letter(message)?).await?;
        Ok(())
    }

    fn letter(&self, message: &Message) -> Result<lettre::Message> {
        let automatic = HeaderName::new_from_ascii_str("Auto-Submitted");
        let (id, second) = (&message.id, message.time.as_second());
        let letter = lettre::Message::builder()
            .from(self.from.clone())
            // A mail reader would decode a name that looks like an encoded word.
            .subject(message.title.replace("=?", "= ?"))
            .message_id(Some(format!("<{id}.{second}@{}>", self.from.email.domain())))
            .raw_header(HeaderValue::new(automatic, "auto-generated".into()))
            .header(ContentType::TEXT_PLAIN);
        let letter = self.to.iter().cloned().fold(letter, |letter, mailbox| letter.to(mailbox));
        Ok(letter.body(format!("{}\n\n{}\n", message.title, message.text))?)
    }
}
