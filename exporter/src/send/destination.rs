//! Where and how to send, from our own settings and OpenTelemetry's standard variables.

use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use percent_encoding::percent_decode_str;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use reqwest::{RequestBuilder, Url};
use tokenledger_proto::undelivered::{Address, token_id, variable_past_relay};
use xxhash_rust::xxh3::xxh3_64;

use super::{Certificates, ReceiverCertificate, split};
use crate::Agent;
use crate::sources::claude_code::Accounts;

/// Longer than OpenTelemetry's 10 s: our batches are large, and the reply waits for the disk.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const GRPC_METHOD: &str = "/opentelemetry.proto.collector.logs.v1.LogsService/Export";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    HttpProtobuf,
    HttpJson,
    Grpc,
}

impl Protocol {
    /// As `OTEL_EXPORTER_OTLP_PROTOCOL` spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::HttpProtobuf => "http/protobuf",
            Self::HttpJson => "http/json",
            Self::Grpc => "grpc",
        }
    }
}

impl FromStr for Protocol {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        match text.trim().to_ascii_lowercase().as_str() {
            "http/protobuf" | "http" => Ok(Self::HttpProtobuf),
            "http/json" => Ok(Self::HttpJson),
            "grpc" => Ok(Self::Grpc),
            _ => bail!("{text:?} is not a protocol; use http/protobuf, http/json or grpc"),
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Destination {
    pub(super) url: Url,
    pub(super) protocol: Protocol,
    pub(super) headers: HeaderMap,
    pub(super) gzip: bool,
    pub(super) timeout: Duration,
    pub(super) accounts: Option<Accounts>,
    /// Where it is known, no other agent's records are sent.
    pub(super) agents: Option<Vec<Agent>>,
    pub(super) certificates: Certificates,
    /// It is trusted in place of every authority.
    pub(super) pinned: Option<ReceiverCertificate>,
    pub(super) trust: Trust,
    /// If it is this home's ledger, the addresses by which programs know that.
    pub(super) own_addresses: Vec<String>,
}

/// Why whatever listens at a destination's address may be sent anything.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Trust {
    /// Somebody named the address.
    Named,
    /// This home's receiver listens there.
    Own,
    /// This home's receiver is not running, so whatever listens there is sent nothing.
    OwnStopped,
    /// It is only the usual address, so what listens there must first show that it is a ledger.
    Unnamed,
}

impl Destination {
    pub(crate) const OWN_ADDRESS: &str = "own";

    /// A receiver at the base URL `endpoint`, whatever the environment says.
    pub fn new(endpoint: &str, protocol: Protocol) -> anyhow::Result<Self> {
        Self::resolve(Some(endpoint), Some(protocol), |_| None)
    }

    /// What is given, and `OTEL_EXPORTER_OTLP_*` for the rest. Their headers go only to the
    /// endpoint that they name.
    pub fn from_env(endpoint: Option<&str>, protocol: Option<Protocol>) -> anyhow::Result<Self> {
        Self::resolve(endpoint, protocol, variable_past_relay)
    }

    pub fn with_trust(self, trust: Trust) -> Self {
        Self { trust, ..self }
    }

    pub fn trust(&self) -> Trust {
        self.trust
    }

    pub(crate) fn admit_agents(&mut self, agents: Vec<Agent>) {
        self.agents = Some(agents);
    }

    /// The coding agents besides Claude Code whose files are read for it.
    pub fn agents(&self) -> &[Agent] {
        self.agents.as_deref().unwrap_or_default()
    }

    /// The encoded `request` and its number of records, less those that were queued for a
    /// destination that takes more agents. `None` if there are no such.
    pub(crate) fn without_other_agents(&self, request: &[u8]) -> Option<(usize, Vec<u8>)> {
        split::without_other_agents(request, self.agents.as_ref()?)
    }

    /// Stands for the address in the exporter's state. This home's receiver can change its port.
    pub(crate) fn address(&self) -> String {
        match self.trust {
            Trust::Own | Trust::OwnStopped => Self::OWN_ADDRESS.into(),
            _ => {
                let url = self.endpoint().replacen("//localhost", "//127.0.0.1", 1);
                format!("address-{:016x}", xxh3_64(url.as_bytes()))
            }
        }
    }

    pub(crate) fn mark_as_own(&mut self, addresses: Vec<String>) {
        self.own_addresses = addresses;
    }

    /// The address of what a program that has `token` leaves on disk for it.
    pub fn address_with(&self, token: Option<String>) -> Address {
        Address {
            endpoint: Address::plain(self.endpoint()),
            // With no ledger yet, the usual address is that of the one to come.
            is_own: self.trust == Trust::Unnamed || !self.own_addresses.is_empty(),
            token_id: token_id(&token.unwrap_or_default()),
        }
    }

    /// Whether what waits under `address` may be sent here.
    pub(super) fn is_meant_by(&self, address: &Address) -> bool {
        let is_it = |endpoint: &str| {
            let plain = Self::new(&Address::plain(endpoint), Protocol::default());
            plain.is_ok_and(|it| it.is_at(&address.endpoint))
        };
        let is_place = is_it(self.endpoint())
            || self.own_addresses.iter().any(|own| address.is_own || is_it(own));
        let login = self.headers.get(AUTHORIZATION).and_then(|login| login.to_str().ok());
        is_place
            && (address.token_id.is_empty()
                || login.map(token_id).as_ref() == Some(&address.token_id))
    }

    /// For passing on uploads that bring their own.
    pub fn without_headers(&self) -> Self {
        Self { headers: HeaderMap::new(), ..self.clone() }
    }

    /// Where `logs`, `metrics` or `traces` go.
    pub(super) fn url_for(&self, signal: &str) -> Url {
        let base = self.url.path().trim_end_matches("/v1/logs").trim_end_matches('/');
        let method = "/opentelemetry.proto.collector";
        let mut url = self.url.clone();
        url.set_path(&match (signal, self.protocol) {
            ("logs", _) => return url,
            ("traces", Protocol::Grpc) => format!("{method}.trace.v1.TraceService/Export"),
            (_, Protocol::Grpc) => format!("{method}.metrics.v1.MetricsService/Export"),
            _ => format!("{base}/v1/{signal}"),
        });
        url
    }

    /// Sends this header with every request, in place of any other of its name.
    fn set_header(&mut self, name: &str, value: &[u8]) -> anyhow::Result<()> {
        let name = HeaderName::from_str(name).context("a header's name is not valid")?;
        let mut value = HeaderValue::from_bytes(value)
            .with_context(|| format!("the value of the header {name} is not valid"))?;
        value.set_sensitive(true);
        self.headers.insert(name, value);
        Ok(())
    }

    pub fn set_token(&mut self, token: &str) -> anyhow::Result<()> {
        self.set_header("authorization", format!("Bearer {token}").as_bytes())
    }

    /// Sends, hashed under a workspace's salt, the accounts that these folders are signed in to.
    pub(crate) fn declare_accounts(&mut self, salt: &str, claude_dirs: Vec<PathBuf>) {
        self.accounts = Some(Accounts { salt: salt.to_owned(), claude_dirs, only: None });
    }

    /// Adds the headers that [`Self::declare_accounts`] asked for.
    pub fn with_account(&self, request: RequestBuilder) -> RequestBuilder {
        self.accounts.iter().fold(request, |request, accounts| accounts.declare_one(request))
    }

    /// The accounts that it can declare, in the order of their folders.
    pub fn signed_in(&self) -> Vec<String> {
        self.accounts.iter().flat_map(Accounts::signed_in).collect()
    }

    /// For sending one account's usage.
    pub fn for_account(&self, account: &str) -> Self {
        let mut destination = self.clone();
        destination.accounts.iter_mut().for_each(|it| it.only = Some(account.to_owned()));
        destination
    }

    pub fn certificates(&self) -> &Certificates {
        &self.certificates
    }

    pub fn pinned(&self) -> Option<&ReceiverCertificate> {
        self.pinned.as_ref()
    }

    /// Trusts exactly `certificate`, or with `None` the usual authorities.
    pub fn pin(&mut self, certificate: Option<ReceiverCertificate>) {
        self.pinned = certificate;
    }

    /// Uses the files that `chosen` names in place of those in the standard variables.
    pub fn prefer_certificates(&mut self, chosen: Certificates) {
        let kept = &mut self.certificates;
        kept.ca = chosen.ca.or(kept.ca.take());
        if chosen.client.is_some() || chosen.client_key.is_some() {
            (kept.client, kept.client_key) = (chosen.client, chosen.client_key);
        }
    }

    /// Whether the standard variables name a receiver.
    pub(crate) fn is_in_env() -> bool {
        ["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT"]
            .iter()
            .any(|name| crate::env_var(name).is_some())
    }

    /// The receiver's base URL. It can hold credentials.
    pub fn endpoint(&self) -> &str {
        let url = self.url.as_str();
        url.trim_end_matches(GRPC_METHOD).trim_end_matches("/v1/logs").trim_end_matches('/')
    }

    pub fn protocol(&self) -> Protocol {
        self.protocol
    }

    /// Whether `endpoint`, a base URL or that of a signal, is this receiver. `localhost` is
    /// 127.0.0.1, and a login in a URL makes no difference.
    pub fn is_at(&self, endpoint: &str) -> bool {
        let parts = |url: &Url| {
            let signals = [GRPC_METHOD, "/v1/logs", "/v1/metrics", "/v1/traces", "/"];
            let base = signals.into_iter().fold(url.path(), str::trim_end_matches);
            let host =
                url.host_str().map(|host| if host == "localhost" { "127.0.0.1" } else { host });
            [Some(url.scheme()), host, Some(base), url.query()].map(|part| part.map(str::to_owned))
        };
        logs_url(endpoint, Protocol::default(), true)
            .is_ok_and(|url| parts(&url) == parts(&self.url) && url.port() == self.url.port())
    }

    /// What may be shown of `endpoint`.
    pub fn origin_of(endpoint: &str) -> String {
        Self::new(endpoint, Protocol::default())
            .map_or_else(|_| "an invalid URL".into(), |destination| destination.to_string())
    }

    /// A client that reaches the receiver as the exporter does, for its other routes.
    pub fn http_client(&self) -> anyhow::Result<reqwest::Client> {
        super::transport::client(self)
    }

    /// As [`Self::from_env`], in another environment.
    pub fn resolve(
        endpoint: Option<&str>,
        protocol: Option<Protocol>,
        environment: impl Fn(&str) -> Option<String>,
    ) -> anyhow::Result<Self> {
        let variable = |suffix: &str| {
            let name = format!("OTEL_EXPORTER_OTLP_{suffix}");
            let value = environment(&name)?.trim().to_owned();
            (!value.is_empty()).then_some((name, value))
        };
        let setting =
            |suffix: &str| variable(&format!("LOGS_{suffix}")).or_else(|| variable(suffix));

        // Whether the variable `suffix` names the endpoint that was given, if both are set.
        let names_it = |suffix: &str| {
            let (given, (_, named)) = (endpoint?, variable(suffix)?);
            Some(Self::new(given, Protocol::default()).is_ok_and(|given| given.is_at(&named)))
        };
        let (for_logs, for_all) = (names_it("LOGS_ENDPOINT"), names_it("ENDPOINT"));
        let is_for_another = for_logs.or(for_all) == Some(false) && for_all != Some(true);
        let wire_setting = |suffix: &str| setting(suffix).filter(|_| !is_for_another);
        let headers = match (endpoint, for_logs.or(for_all), for_all) {
            (None, ..) | (_, Some(true), _) => setting("HEADERS"),
            (.., Some(true)) => variable("HEADERS"),
            _ => None,
        };

        let protocol = match (protocol, wire_setting("PROTOCOL")) {
            (None, Some((name, value))) => value.parse::<Protocol>().context(name)?,
            (given, _) => given.unwrap_or_default(),
        };
        let url = match (endpoint, setting("ENDPOINT")) {
            (Some(endpoint), _) => logs_url(endpoint, protocol, true)?,
            (None, Some((name, value))) => {
                logs_url(&value, protocol, !name.contains("_LOGS_")).context(name)?
            }
            (None, None) if protocol == Protocol::Grpc => {
                logs_url("127.0.0.1:4317", protocol, true)?
            }
            (None, None) => logs_url("127.0.0.1:4318", protocol, true)?,
        };
        let file = |suffix| setting(suffix).map(|(_, path)| PathBuf::from(path));
        let certificates = Certificates {
            ca: file("CERTIFICATE"),
            client: file("CLIENT_CERTIFICATE"),
            client_key: file("CLIENT_KEY"),
        };
        let mut destination = Self {
            url,
            protocol,
            headers: HeaderMap::new(),
            trust: Trust::Named,
            gzip: false,
            timeout: DEFAULT_TIMEOUT,
            accounts: None,
            agents: None,
            certificates,
            pinned: None,
            own_addresses: Vec::new(),
        };
        destination.gzip = match wire_setting("COMPRESSION") {
            None => !destination.is_loopback(),
            Some((_, value)) if value.eq_ignore_ascii_case("gzip") => true,
            Some((_, value)) if value.eq_ignore_ascii_case("none") => false,
            Some((name, value)) => bail!("{name} is {value:?}; use gzip or none"),
        };
        if let Some((name, value)) = setting("TIMEOUT") {
            let milliseconds = value.parse().map_err(|_| anyhow!("{name} must be milliseconds"))?;
            if milliseconds > 0 {
                destination.timeout = Duration::from_millis(milliseconds);
            }
        }
        if let Some((name, list)) = headers {
            destination.set_headers(&list).context(name)?;
        }
        Ok(destination)
    }

    /// Errors do not quote the list, since it holds credentials.
    fn set_headers(&mut self, list: &str) -> anyhow::Result<()> {
        for pair in list.split(',').filter(|pair| !pair.trim().is_empty()) {
            let (name, value) = pair.split_once('=').context("expected name=value,name=value")?;
            self.set_header(name.trim(), &percent_decode_str(value.trim()).collect::<Vec<_>>())?;
        }
        Ok(())
    }

    pub fn has_tls(&self) -> bool {
        self.url.scheme() == "https"
    }

    pub fn host(&self) -> &str {
        self.url.host_str().unwrap_or_default().trim_matches(['[', ']'])
    }

    pub fn is_loopback(&self) -> bool {
        let host = self.host();
        host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
    }
}

/// Only the scheme, host and port: the rest of a URL can hold credentials.
impl fmt::Display for Destination {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.url.origin().ascii_serialization())
    }
}

fn logs_url(endpoint: &str, protocol: Protocol, is_base: bool) -> anyhow::Result<Url> {
    let endpoint = endpoint.trim();
    let scheme = if endpoint.contains("://") { "" } else { "http://" };
    let mut url = Url::parse(&format!("{scheme}{endpoint}"))
        .context("the endpoint is not a URL such as http://127.0.0.1:4318")?;
    ensure!(matches!(url.scheme(), "http" | "https"), "the endpoint must be an http or https URL");
    let path = url.path().trim_end_matches('/').to_owned();
    if protocol == Protocol::Grpc {
        url.set_path(GRPC_METHOD);
    } else if is_base {
        url.set_path(&format!("{}/v1/logs", path.trim_end_matches("/v1/logs")));
    }
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(endpoint: Option<&str>, variables: &[(&str, &str)]) -> anyhow::Result<Destination> {
        Destination::resolve(endpoint, None, |name| {
            let suffix = name.strip_prefix("OTEL_EXPORTER_OTLP_")?;
            variables.iter().find(|(key, _)| *key == suffix).map(|(_, value)| value.to_string())
        })
    }

    #[test]
    fn endpoints_follow_the_specification() {
        let url = |endpoint, variables| resolve(endpoint, variables).unwrap().url.to_string();
        let base = ("ENDPOINT", "https://a.test/otlp/");
        let both = [base, ("LOGS_ENDPOINT", "http://b.test")];
        assert_eq!(url(None, &[]), "http://127.0.0.1:4318/v1/logs");
        assert_eq!(url(None, &both[..1]), "https://a.test/otlp/v1/logs");
        assert_eq!(url(None, &both), "http://b.test/");
        assert_eq!(url(Some("c.test:1/v1/logs"), &both), "http://c.test:1/v1/logs");
        assert_eq!(
            url(None, &[("PROTOCOL", "grpc")]),
            format!("http://127.0.0.1:4317{GRPC_METHOD}")
        );
    }

    #[test]
    fn headers_go_only_to_the_endpoint_that_the_variables_name() {
        let keys = |variables: &[(&str, &str)]| {
            let found = resolve(Some("http://localhost:1"), variables).unwrap();
            Vec::from_iter(found.headers.keys().map(ToString::to_string)).join(",")
        };
        let (ours, theirs) = ("http://127.0.0.1:1/", "https://vendor.test");
        let (all, logs) = (("HEADERS", "all=1"), ("LOGS_HEADERS", "logs=1"));
        assert_eq!(keys(&[all, logs]), "");
        assert_eq!(keys(&[all, logs, ("ENDPOINT", theirs)]), "");
        assert_eq!(keys(&[all, ("ENDPOINT", "http://127.0.0.1:1/tenant")]), "");
        assert_eq!(keys(&[all, logs, ("ENDPOINT", ours)]), "logs");
        assert_eq!(keys(&[all, logs, ("ENDPOINT", ours), ("LOGS_ENDPOINT", theirs)]), "all");
        assert_eq!(keys(&[all, ("LOGS_ENDPOINT", "http://127.0.0.1:1/v1/logs")]), "all");
    }

    #[test]
    fn what_waits_goes_only_to_its_own_receiver_and_workspace() {
        let to = |endpoint: &str, is_own, token| Address {
            endpoint: endpoint.into(),
            is_own,
            token_id: token_id(token),
        };
        let mut here = resolve(Some("http://me:secret@localhost:1/a"), &[]).unwrap();
        here.set_token("ours").unwrap();
        assert!(here.is_meant_by(&to("http://127.0.0.1:1/a/v1/traces", false, "")));
        assert!(here.is_meant_by(&to("http://localhost:1/a", false, "ours")));
        assert!(!here.is_meant_by(&to("http://localhost:1/a", false, "theirs")));
        let elsewhere = ["http://localhost:1/b", "https://localhost:1/a", "http://localhost:2/a"];
        assert!(!elsewhere.iter().any(|endpoint| here.is_meant_by(&to(endpoint, true, ""))));

        here.mark_as_own(vec!["127.0.0.1:4318".into()]);
        assert!(here.is_meant_by(&to("http://localhost:2", true, "")));
        assert!(here.is_meant_by(&to("http://localhost:4318/v1/logs", false, "")));
        assert!(!here.is_meant_by(&to("http://localhost:2", false, "")));
    }

    #[test]
    fn headers_are_decoded_and_never_quoted() {
        let found =
            resolve(None, &[("HEADERS", "Authorization=Bearer%20a=, x-team = b,")]).unwrap();
        assert_eq!(found.headers["authorization"], "Bearer a=");
        assert_eq!(found.headers["x-team"], "b");
        let error = resolve(None, &[("LOGS_HEADERS", "Bearer CANARY")]).unwrap_err();
        assert_eq!(
            format!("{error:#}"),
            "OTEL_EXPORTER_OTLP_LOGS_HEADERS: expected name=value,name=value"
        );
    }
}
