//! The certificate that a receiver beyond loopback makes for itself. Machines trust exactly that
//! one, so nothing but its owner ever replaces it.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Context as _, Result, ensure};
use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair};
use serde::{Deserialize, Serialize};
use tokenledger_exporter::ReceiverCertificate;
use tokenledger_exporter::client::Home;
use tokenledger_files::{create_once, read_text, versioned};
use tokenledger_proto::random_hex;
use tokenledger_receiver::{Addresses, TlsFiles, is_beyond_loopback};

use crate::config::{Context, Settings};
use crate::ledger::store_lock;
use crate::serving;

const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "::1"];
/// How the names of interfaces start that lead only to this machine's containers and guests.
const INNER_INTERFACES: [&str; 7] = ["docker", "br-", "veth", "virbr", "podman", "cni", "bridge"];
const OFFER_VERSION: u32 = 1;

pub struct OwnCertificate {
    pub files: TlsFiles,
    pub certificate: ReceiverCertificate,
    offer: Offer,
}

/// Where a receiver offers its certificate. It is kept for invitations that are made while the
/// receiver is stopped, since flags are in no file.
#[derive(Serialize, Deserialize)]
struct Offer {
    listener: SocketAddr,
    names: Vec<String>,
}

impl Offer {
    fn new(settings: &Settings, Addresses { http, grpc, .. }: Addresses) -> Self {
        // Either port takes either protocol.
        let listener = [http, grpc].into_iter().find(is_beyond_loopback).unwrap_or(http);
        let names = settings.tls_names.iter().map(|name| name.trim_matches(['[', ']']).into());
        Self { listener, names: names.collect() }
    }

    fn path(home: &Home) -> std::path::PathBuf {
        home.state.join("tls/offer.json")
    }

    /// What other machines may call this one now, the likeliest to work first.
    fn hosts(&self) -> Vec<String> {
        let mut hosts = self.names.clone();
        match self.listener.ip() {
            ip if ip.is_unspecified() => {
                let is_heard = |address: &IpAddr| ip.is_ipv6() || address.is_ipv4();
                hosts.extend(own_addresses().into_iter().filter(is_heard).map(|it| it.to_string()));
            }
            ip => hosts.push(ip.to_canonical().to_string()),
        }
        hosts.extend(
            host_names()
                .into_iter()
                .take(1)
                .filter(|name| !hosts.contains(name))
                .collect::<Vec<_>>(),
        );
        hosts
    }
}

impl OwnCertificate {
    /// Whether a receiver with these settings serves it.
    pub fn is_wanted(settings: &Settings) -> bool {
        let is_exposed =
            |Addresses { http, grpc, sql }| [http, grpc].iter().chain(&sql).any(is_beyond_loopback);
        !is_declined(settings)
            && (!settings.tls_names.is_empty()
                || serving::addresses(settings).is_ok_and(is_exposed))
    }

    /// For a receiver that listens at `addresses`. It is made on first use.
    pub fn of(context: &Context, addresses: Addresses) -> Result<Option<Self>> {
        let open = || Self::open(&context.home, Offer::new(&context.settings, addresses));
        Self::is_wanted(&context.settings).then(open).transpose()
    }

    /// Notes how a receiver has just started, with `own` or without it.
    pub fn remember(context: &Context, own: Option<&Self>) -> Result<()> {
        let path = Offer::path(&context.home);
        match own {
            Some(own) => versioned::write(&path, OFFER_VERSION, &own.offer),
            None if is_declined(&context.settings) && path.exists() => {
                Ok(std::fs::remove_file(path)?)
            }
            // A spell on loopback, as for one command, says nothing of how machines will reach it.
            None => Ok(()),
        }
    }

    /// The one that this home's receiver serves, or will serve when it is started.
    pub fn for_invitation(context: &Context) -> Result<Option<Self>> {
        let Context { home, settings } = context;
        match store_lock::running(home) {
            Some(running) if running.has_own_certificate => {}
            Some(_) => return Ok(None),
            None if is_declined(settings) => return Ok(None),
            None if Self::is_wanted(settings) => {
                return Self::of(context, serving::addresses(settings)?);
            }
            None => {}
        }
        let offer = versioned::read(&Offer::path(home), OFFER_VERSION, "restart the receiver")?;
        offer.map(|offer| Self::open(home, offer)).transpose()
    }

    fn open(home: &Home, offer: Offer) -> Result<Self> {
        let folder = home.state.join("tls");
        let files =
            TlsFiles { certificate: folder.join("certificate.pem"), key: folder.join("key.pem") };
        if !files.certificate.exists() {
            make(&files, &offer)?;
        }
        let read = || {
            files.check()?;
            anyhow::Ok(read_text(&files.certificate)?.unwrap_or_default().try_into()?)
        };
        let certificate = read().with_context(|| {
            format!(
                "the receiver's own certificate is damaged; restore {}, or delete that directory and \
                 log each machine in again",
                folder.display()
            )
        })?;
        Ok(Self { files, certificate, offer })
    }

    /// Where other machines can log in, the likeliest first.
    pub fn urls(&self) -> Vec<String> {
        let port = self.offer.listener.port();
        let hosts = self.offer.hosts().into_iter().filter(|host| self.certificate.names(host));
        let url = |host: String| match host.contains(':') {
            true => format!("https://[{host}]:{port}"),
            false => format!("https://{host}:{port}"),
        };
        hosts.map(url).collect()
    }

    /// Says so if the settings or the network have changed since it was made.
    pub fn warning(&self) -> Option<String> {
        let mut lacking = self.offer.hosts();
        // Other addresses come and go.
        lacking.truncate(self.offer.names.len().max(1));
        lacking.retain(|host| !self.certificate.names(host));
        (!lacking.is_empty()).then(|| {
            format!(
                "the certificate is not valid for {}, so no machine can use that. For a new one, \
                 delete {} and restart the receiver; each machine must then log in again",
                lacking.join(" or "),
                self.files.certificate.display()
            )
        })
    }
}

fn is_declined(settings: &Settings) -> bool {
    settings.plain_http || settings.tls_cert.is_some() || settings.tls_key.is_some()
}

/// Of two processes that race, both end with the first one's files.
fn make(files: &TlsFiles, offer: &Offer) -> Result<()> {
    for name in &offer.names {
        ensure!(is_host(name), "tls_names: {name:?} is not a host name or an IP address");
    }
    create_once(&files.key, KeyPair::generate()?.serialize_pem().as_bytes())?;
    let key = KeyPair::from_pem(&read_text(&files.key)?.unwrap_or_default())
        .with_context(|| format!("{} is damaged; delete it", files.key.display()))?;
    let mut names = [offer.hosts(), host_names(), LOOPBACK.map(String::from).into()].concat();
    names.extend(own_addresses().iter().map(IpAddr::to_string));
    names.sort();
    names.dedup();
    // rcgen's dates span centuries, which suits a certificate that is trusted by its fingerprint.
    let mut params = CertificateParams::new(names)?;
    // Claude Code trusts it for all its traffic, so it must not be able to vouch for another.
    params.is_ca = IsCa::ExplicitNoCa;
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    // Programs look a trusted certificate up by its subject, so no two may share one.
    let subject = format!("{} {}", ReceiverCertificate::SUBJECT, &random_hex()[..8]);
    params.distinguished_name.push(DnType::CommonName, subject);
    create_once(&files.certificate, params.self_signed(&key)?.pem().as_bytes())
}

fn is_host(name: &str) -> bool {
    rustls::pki_types::ServerName::try_from(name).is_ok()
}

/// The host name, and the forms of it that a local network resolves.
fn host_names() -> Vec<String> {
    let full = gethostname::gethostname().to_string_lossy().to_lowercase();
    let short = full.split('.').next().unwrap_or_default().to_owned();
    let local = format!("{short}.local");
    [full, short, local].into_iter().filter(|name| is_host(name)).collect()
}

/// Those that another machine could reach, IPv4 first.
fn own_addresses() -> Vec<IpAddr> {
    let mut interfaces = if_addrs::get_if_addrs().unwrap_or_default();
    interfaces.retain(|it| !it.ip().is_loopback() && !it.is_link_local());
    interfaces.sort_by_key(|it| {
        (INNER_INTERFACES.iter().any(|start| it.name.starts_with(start)), it.ip().is_ipv6())
    });
    interfaces.iter().map(if_addrs::Interface::ip).collect()
}
