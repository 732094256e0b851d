//! This home's receiver, running in this process.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use tokenledger_access::Access;
use tokenledger_exporter::client::Home;
use tokenledger_exporter::{Destination, Trust};
use tokenledger_files::write_private;
use tokenledger_receiver::{
    Addresses, Options, Privacy, READER, Receiver, Sockets, TlsFiles, is_beyond_loopback,
};
use tokenledger_store::Store;
use tokenledger_web::Oidc;
use tokio_util::sync::CancellationToken;

use crate::commands::follow_move;
use crate::config::{Context, LogFormat, Role, Settings};
use crate::ledger::store_lock::{self, LockState, Running, StoreLock};
use crate::ledger::{Ledger, open};
use crate::own_certificate::OwnCertificate;
use crate::runtime::Hangups;
use crate::{catalogue, history, ports};

const SQL_PASSWORD_FILE: &str = "sql-password";
const NOT_RELOADED: &str = "cannot reload the configuration, so the earlier one still applies";
const RELOAD_POLL: Duration = Duration::from_secs(1);
const BIND_TRIES: u32 = 3;
/// How long a command waits for its rows to get from the spool to a server.
pub const CATCH_UP: Duration = Duration::from_secs(30);

pub struct Serving {
    pub receiver: Receiver,
    pub running: Running,
    pub store: Store,
    context: Context,
    sockets: Sockets,
    own_certificate: Option<OwnCertificate>,
    access: Arc<Access>,
    lock: StoreLock,
}

impl Serving {
    pub async fn start(context: &Context, lock: StoreLock, store: Store) -> Result<Self> {
        let mut context = context.clone();
        let (options, sockets) = (options(&context)?, bind(&mut context).await?);
        let context = &context;
        let access = Arc::new(open::access(context, store.clone()).await?);
        let sql_password = options.sql_password.clone();
        let receiver =
            Receiver::start(options, &sockets, store.clone(), Arc::clone(&access)).await?;
        let own_certificate = OwnCertificate::of(context, receiver.addresses())?;
        OwnCertificate::remember(context, own_certificate.as_ref())?;
        let mut running = Running::of(&receiver, sql_password, own_certificate.is_some());
        running.is_brief = context.settings.role == Role::Brief;
        lock.announce(&running)?;
        history::expect_more(&context.home, false)?;
        context.client().note_if_own_login();
        Ok(Self {
            receiver,
            running,
            store,
            context: context.clone(),
            sockets,
            own_certificate,
            access,
            lock,
        })
    }

    /// Gives `send` this machine's destination. If that is this home's ledger and no receiver runs,
    /// one does for as long as `send` takes.
    pub async fn while_sending<T>(
        context: &Context,
        send: impl AsyncFnOnce(Destination) -> Result<T>,
    ) -> Result<T> {
        let mut serving = None;
        if context.client().destination()?.trust() == Trust::OwnStopped
            && let LockState::Acquired(lock) = store_lock::find_or_lock(&context.home).await?
        {
            let mut brief = context.clone();
            brief.settings.serve_briefly();
            serving = Some(Self::start(&brief, lock, open::store(&brief).await?).await?);
        }
        let outcome = async {
            let destination = context.client().destination()?;
            let is_anothers = |running: &Running| {
                destination.trust() == Trust::Own && running.pid != std::process::id()
            };
            match store_lock::running(&context.home).filter(is_anothers) {
                Some(running) => running.while_alive(send(destination)).await,
                None => send(destination).await,
            }
        };
        let outcome = outcome.await;
        if let Some(serving) = serving {
            serving.receiver.catch_up(CATCH_UP).await;
            serving.stop().await;
        }
        outcome
    }

    /// Until `stop`, reloading the configuration at each SIGHUP or [`ask_to_reload`]. `flags` go on top of it.
    pub async fn keep_serving(
        &mut self,
        stop: &CancellationToken,
        mut hangups: Hangups,
        flags: impl Fn(&mut Settings),
    ) -> Result<()> {
        loop {
            tokio::select! {
                () = stop.cancelled() => return Ok(()),
                () = asked_to_reload(&mut hangups, &self.context.home) => match self.prepare_reload(&flags).await {
                    Ok((context, sockets)) => self.reload(context, sockets).await?,
                    Err(error) => tracing::error!("{NOT_RELOADED}: {error:#}"),
                },
                () = catalogue::keep_updating(&self.context) => {}
                () = self.store.replaced() => {
                    self.receiver.stop().await;
                    self.access = Arc::new(open::access(&self.context, self.store.clone()).await?);
                    self.restart(self.context.clone(), self.sockets.clone()).await?;
                }
            }
        }
    }

    /// All that can be tried while the receiver still runs.
    async fn prepare_reload(&self, flags: impl Fn(&mut Settings)) -> Result<(Context, Sockets)> {
        let mut context = Context::load()?;
        flags(&mut context.settings);
        ports::stay(&mut context.settings, self.context.settings.clone());
        if context.settings.clickhouse != self.context.settings.clickhouse {
            bail!("a change under [clickhouse] needs a restart");
        }
        options(&context)?.tls.as_ref().map(TlsFiles::check).transpose()?;
        let sockets = Sockets::bind(addresses(&context.settings)?, Some(&self.sockets)).await?;
        self.store.prepare(&open::definitions(&context)?).await?;
        Ok((context, sockets))
    }

    /// It fails only if the receiver starts with neither configuration.
    async fn reload(&mut self, context: Context, sockets: Sockets) -> Result<()> {
        self.receiver.stop().await;
        match self.restart(context, sockets).await {
            Ok(()) => {
                tracing::info!("reloaded the configuration");
                self.describe();
                Ok(())
            }
            Err(error) => {
                tracing::error!("{NOT_RELOADED}: {error:#}");
                self.restart(self.context.clone(), self.sockets.clone()).await
            }
        }
    }

    async fn restart(&mut self, context: Context, sockets: Sockets) -> Result<()> {
        let (options, access) = (options(&context)?, Arc::clone(&self.access));
        let sql_password = options.sql_password.clone();
        self.receiver = Receiver::start(options, &sockets, self.store.clone(), access).await?;
        (self.context, self.sockets) = (context, sockets);
        if let Err(error) = self.announce(sql_password) {
            tracing::warn!("{error:#}");
        }
        Ok(())
    }

    fn announce(&mut self, sql_password: String) -> Result<()> {
        let has_own_certificate = OwnCertificate::is_wanted(&self.context.settings);
        self.running = Running::of(&self.receiver, sql_password, has_own_certificate);
        self.lock.announce(&self.running)?;
        self.own_certificate = OwnCertificate::of(&self.context, self.receiver.addresses())?;
        OwnCertificate::remember(&self.context, self.own_certificate.as_ref())
    }

    pub fn describe(&self) {
        let context = &self.context;
        let Addresses { http, grpc, sql } = self.receiver.addresses();
        let password = match context.settings.sql_password {
            Some(_) => "as configured".into(),
            None => format!("in {}", context.home.state.join(SQL_PASSWORD_FILE).display()),
        };
        let has_tls = context.settings.tls_cert.is_some() || self.own_certificate.is_some();
        let scheme = if has_tls { "https" } else { "http" };
        // Whatever reads JSON logs must be able to read every line.
        let say = |line: &str| match context.settings.log_format {
            LogFormat::Text => eprintln!("{line}"),
            LogFormat::Json => tracing::info!("{line}"),
        };
        say(&format!("Receiving OTLP on {scheme}://{http} and, for gRPC, {grpc}."));
        if let Some(own) = &self.own_certificate {
            let (file, fingerprint) =
                (own.files.certificate.display(), own.certificate.fingerprint());
            say(&format!("Its own certificate is {file}, with the fingerprint {fingerprint}."));
            own.warning().inspect(|warning| say(&format!("Warning: {warning}.")));
        }
        if self.receiver.requires_token() {
            say("Senders need a token; `tokenledger machine invite` lets a machine log in.");
        } else if self.own_certificate.is_some() {
            say(&format!(
                "This machine sends to http://{}. Others need a token; `tokenledger machine invite` lets one log in.",
                self.receiver.local().http
            ));
        }
        if !has_tls && [http, grpc].iter().chain(&sql).any(is_beyond_loopback) {
            say("Warning: unless a proxy adds TLS, the network can see tokens and passwords.");
        }
        if let Some(sql) = sql {
            say(&format!("SQL on {scheme}://{sql} as `{READER}`; the password is {password}."));
        }
        if let Ok(Some(server)) = open::server(&context.settings) {
            say(&format!("The ledger is in ClickHouse at {}.", server.address()));
        }
    }

    pub async fn stop(self) {
        drop(self.into_ledger().await);
    }

    /// Stops receiving, and leaves the ledger open.
    pub async fn into_ledger(self) -> Ledger {
        self.lock.withdraw();
        drop(self.sockets);
        self.receiver.stop().await;
        drop((self.receiver, self.access));
        // The engine is closed first, so before the next process may open it.
        Ledger::Opened { store: self.store, _lock: Some(self.lock) }
    }
}

/// Another program can take a port between our look at it and our taking it.
async fn bind(context: &mut Context) -> Result<Sockets> {
    if context.settings.role != Role::Up {
        return Sockets::bind(addresses(&context.settings)?, None).await;
    }
    let mut tries = 0;
    loop {
        let mut settings = context.settings.clone();
        let moves = ports::avoid_busy(&mut settings);
        tries += 1;
        match Sockets::bind(addresses(&settings)?, None).await {
            Ok(sockets) => {
                context.settings = settings;
                moves.iter().for_each(|moved| follow_move(context, moved));
                return Ok(sockets);
            }
            Err(error) if tries == BIND_TRIES => return Err(error),
            Err(_) => {}
        }
    }
}

fn reload_file(home: &Home) -> PathBuf {
    home.state.join("reload")
}

/// Has this home's running receiver read its settings again. Unlike a signal, it cannot reach
/// another process.
pub fn ask_to_reload(home: &Home) -> Result<()> {
    write_private(&reload_file(home), b"")
}

async fn asked_to_reload(hangups: &mut Hangups, home: &Home) {
    while std::fs::remove_file(reload_file(home)).is_err() {
        if tokio::time::timeout(RELOAD_POLL, hangups.next()).await.is_ok() {
            return;
        }
    }
}

/// It holds the SQL port's password, unless the settings do.
pub fn sql_password_file(context: &Context) -> Result<PathBuf> {
    context.home.secret(SQL_PASSWORD_FILE)?;
    Ok(context.home.state.join(SQL_PASSWORD_FILE))
}

fn options(context: &Context) -> Result<Options> {
    let Context { home, settings } = context;
    let own_certificate = OwnCertificate::of(context, addresses(settings)?)?;
    Ok(Options {
        require_token: settings.require_token,
        reporting: crate::commands::answer_machine,
        // Whoever brings a certificate or asks for plain HTTP may have a proxy on this machine.
        spares_own_machine: own_certificate.is_some(),
        tls: tls_files(settings)?.or(own_certificate.map(|own| own.files)),
        sql_password: settings
            .sql_password
            .clone()
            .map_or_else(|| home.secret(SQL_PASSWORD_FILE), Ok)?,
        retention_days: settings.retention_days,
        max_request_bytes: usize::from(settings.max_request_mib) << 20,
        privacy: Privacy {
            salt: home.salt()?,
            is_strict: Arc::new(context.follow_privacy()),
            use_host_name: settings.use_host_name,
        },
        spool: open::spool(context)?,
        metrics_endpoint: settings.metrics_endpoint.clone(),
        alerts: settings.checked_alerts()?,
        timezone: settings.named_timezone()?,
        oidc: Oidc::new(&settings.oidc)?,
    })
}

/// Where this machine reaches `listener`, one of the addresses in `settings`.
pub fn on_this_machine(settings: &Settings, listener: &str) -> String {
    match address(listener) {
        Ok(address) if is_beyond_loopback(&address) && OwnCertificate::is_wanted(settings) => {
            format!("127.0.0.1:{}", address.port())
        }
        _ => listener.to_owned(),
    }
}

pub fn addresses(settings: &Settings) -> Result<Addresses> {
    Ok(Addresses {
        http: address(&settings.http)?,
        grpc: address(&settings.grpc)?,
        sql: (!open::is_on_server(settings)).then(|| address(&settings.sql)).transpose()?,
    })
}

pub fn tls_files(settings: &Settings) -> Result<Option<TlsFiles>> {
    match (settings.tls_cert.clone(), settings.tls_key.clone()) {
        (Some(certificate), Some(key)) => Ok(Some(TlsFiles { certificate, key })),
        (None, None) => Ok(None),
        _ => bail!("TLS needs both --tls-cert and --tls-key"),
    }
}

fn address(text: &str) -> Result<SocketAddr> {
    let addresses =
        text.to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    addresses.with_context(|| {
        format!("{text:?} is not an address to listen on; write it as 127.0.0.1:4318")
    })
}
