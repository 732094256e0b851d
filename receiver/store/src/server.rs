//! The store on a ClickHouse server, a cluster or ClickHouse Cloud, over HTTP.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use backon::{ConstantBuilder, Retryable};
use bytes::Bytes;
use clickhouse::{Client, Compression};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use percent_encoding::percent_decode_str;
use reqwest::Url;
use tokio::sync::OnceCell;
use tokio::time::timeout;

use super::cluster::Cluster;
use super::error::code_in;
use super::reader_settings::{self, ResultLimit, engine_error};
use super::{Answer, Backend, Query, Store, StoreError, notice};

/// The first long-term release on which every view runs.
const OLDEST_VERSION: (u32, u32) = (26, 3);
const GREETING_TIMEOUT: Duration = Duration::from_secs(5);
/// An idle ClickHouse Cloud service takes up to this long to answer its first query.
pub const WAKE_TIMEOUT: Duration = Duration::from_secs(120);
const INSERT_TIMEOUT: Duration = Duration::from_secs(60);
/// Above the 180 s for which a cluster waits for its nodes to run a definition.
const QUERY_TIMEOUT: Duration = Duration::from_secs(300);

/// What our statements rely on, whatever the server's profile says.
const SETTINGS: [(&str, &str); 6] = [
    ("async_insert", "0"),
    ("distributed_foreground_insert", "1"),
    // Or each shard runs an INSERT SELECT for itself, and keeps the rows whatever their key.
    ("parallel_distributed_insert_select", "0"),
    ("max_partitions_per_insert_block", "0"),
    UTC,
    WHOLE_NUMBERS,
];
/// Planning is most of what our statements take. engine-config/users.xml gives the reason for each.
/// A server refuses a setting that it does not know, so none is newer than [`OLDEST_VERSION`].
const QUICK_PLANNING: [(&str, &str); 6] = [
    ("join_algorithm", "hash"),
    ("optimize_and_compare_chain", "0"),
    ("query_plan_remove_unused_columns", "0"),
    ("compile_expressions", "0"),
    ("compile_aggregate_expressions", "0"),
    ("compile_sort_description", "0"),
];
const UTC: (&str, &str) = ("session_timezone", "UTC");
const WHOLE_NUMBERS: (&str, &str) = ("output_format_json_quote_64bit_integers", "0");

/// Errors of a server that is overloaded or has lost its peers: timeouts, too many queries or
/// parts, network, memory, a read-only replica, disk space, quorum and Keeper.
const TRANSIENT_ERROR_CODES: [u32; 14] =
    [159, 202, 209, 210, 225, 241, 242, 243, 252, 279, 285, 286, 319, 999];

/// Where the server is. It holds a password, so it is not `Debug`.
pub struct ServerOptions<'a> {
    pub url: &'a str,
    /// These two win over any in `url`.
    pub user: Option<&'a str>,
    pub password: Option<&'a str>,
    pub database: &'a str,
    pub cluster: Option<&'a str>,
}

pub struct Server {
    /// Has no database and no settings, so that any server can answer it.
    client: Client,
    /// The URL without credentials, for messages.
    address: String,
    database: String,
    cluster: Option<Cluster>,
    /// A user that the server keeps read-only may change no setting, not even `readonly`.
    is_read_only_user: OnceCell<bool>,
}

impl Server {
    /// Checks the options, and does not connect yet.
    pub fn new(options: &ServerOptions) -> Result<Self> {
        let mut url = Url::parse(options.url.trim())
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https") && url.query().is_none())
            .context(
                "clickhouse.url must name ClickHouse's HTTP port and have no query, \
                 as in http://HOST:8123 or https://HOST:8443",
            )?;
        let database = options.database;
        ensure!(
            database.starts_with(|first: char| first.is_ascii_alphabetic())
                && database.chars().all(|next| next.is_ascii_alphanumeric() || next == '_'),
            "clickhouse.database must be a letter followed by letters, digits or underscores"
        );

        let credential = |given: Option<&str>, in_url: &str| match given {
            // A secret that came from a file often ends with a line break.
            Some(given) => given.trim_end_matches(['\r', '\n']).to_owned(),
            None => percent_decode_str(in_url).decode_utf8_lossy().into_owned(),
        };
        let user = credential(options.user, url.username());
        let password = credential(options.password, url.password().unwrap_or_default());
        // Neither can fail on an HTTP URL.
        let _ = (url.set_username(""), url.set_password(None));

        let client = http_client(&url)?
            .with_url(url.as_str())
            .with_user(if user.is_empty() { "default" } else { &user })
            .with_password(password)
            .with_compression(Compression::None)
            .with_product_info("tokenledger", env!("CARGO_PKG_VERSION"));
        Ok(Self {
            client,
            address: url.as_str().trim_end_matches('/').to_owned(),
            database: database.to_owned(),
            cluster: options.cluster.map(|name| Cluster::new(name, database)).transpose()?,
            is_read_only_user: OnceCell::new(),
        })
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    fn in_database(&self, settings: &[(&str, &str)]) -> Client {
        let client = self.client.clone().with_database(&self.database);
        settings.iter().fold(client, |client, (name, value)| client.with_setting(*name, *value))
    }

    async fn ask(&self, sql: &str) -> Result<String, StoreError> {
        let answer = self.within(GREETING_TIMEOUT, fetch(&self.client, &sql.into())).await?;
        Ok(String::from_utf8_lossy(&answer).trim().to_owned())
    }

    async fn run(&self, client: &Client, query: Query) -> Result<Vec<u8>, StoreError> {
        self.within(QUERY_TIMEOUT, fetch(client, &query)).await
    }

    async fn within<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = clickhouse::error::Result<T>>,
    ) -> Result<T, StoreError> {
        use clickhouse::error::Error;

        let cause = match timeout(limit, work).await {
            Ok(Ok(output)) => return Ok(output),
            Ok(Err(Error::BadResponse(message))) => match code_in(&message) {
                Some(code) if !TRANSIENT_ERROR_CODES.contains(&code) => {
                    return Err(engine_error(message));
                }
                // Without a code it is a proxy's page, of any length.
                _ => message.chars().filter(|next| !next.is_control()).take(400).collect(),
            },
            Ok(Err(error @ Error::InvalidParams(_))) => {
                return Err(StoreError::Refused(error.to_string()));
            }
            Ok(Err(error)) => anyhow::Error::new(error).root_cause().to_string(),
            Err(_) => format!("no answer within {} s", limit.as_secs()),
        };
        Err(StoreError::Unavailable(format!("{}: {cause}", self.address)))
    }
}

/// The crate's default client panics on a machine without root certificates, even for plain HTTP.
fn http_client(url: &Url) -> Result<Client> {
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    connector.set_connect_timeout(Some(GREETING_TIMEOUT));
    connector.set_keepalive(Some(Duration::from_secs(60)));
    let mut builder = hyper_util::client::legacy::Client::builder(TokioExecutor::new());
    // Sooner than a server closes an idle connection.
    builder.pool_idle_timeout(Duration::from_secs(2));
    if url.scheme() == "http" {
        return Ok(Client::with_http_client(builder.build(connector)));
    }
    connector.enforce_http(false);
    let tls = hyper_rustls::HttpsConnectorBuilder::new()
        .with_provider_and_native_roots(rustls::crypto::aws_lc_rs::default_provider())
        .context("no root certificates; install ca-certificates, or name some in SSL_CERT_FILE")?;
    Ok(Client::with_http_client(
        builder.build(tls.https_only().enable_http1().wrap_connector(connector)),
    ))
}

async fn fetch(client: &Client, query: &Query) -> clickhouse::error::Result<Vec<u8>> {
    fetch_until(usize::MAX, client, query).await
}

/// Hangs up once it has over `limit` bytes, which ends the statement on the server.
async fn fetch_until(
    limit: usize,
    client: &Client,
    query: &Query,
) -> clickhouse::error::Result<Vec<u8>> {
    let mut request = client.query_raw(&query.sql);
    for (name, value) in &query.parameters {
        request = request.with_setting(format!("param_{name}"), value);
    }
    let (mut chunks, mut body) = (request.fetch_bytes(&query.format)?, Vec::new());
    while body.len() <= limit
        && let Some(chunk) = chunks.next().await?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

#[async_trait]
impl Backend for Server {
    async fn query(&self, query: Query) -> Result<Vec<u8>, StoreError> {
        self.run(&self.in_database(&[SETTINGS, QUICK_PLANNING].concat()), query).await
    }

    async fn read(&self, query: Query) -> Result<Answer, StoreError> {
        let greet = || async {
            self.wake().await?;
            Ok::<_, StoreError>(self.ask("SELECT getSetting('readonly')").await? != "0")
        };
        let client = match self.is_read_only_user.get_or_try_init(greet).await? {
            true => self.in_database(&[]),
            false => {
                let asked = Vec::from_iter(reader_settings::choices(&query.settings));
                let ours = [UTC, WHOLE_NUMBERS, ("readonly", "1")];
                self.in_database(&[&QUICK_PLANNING[..], &asked, &ours].concat())
            }
        };
        // The server refuses this from a user who may change no setting.
        let client = query.table_filters.iter().fold(client, |client, filters| {
            client.with_setting(reader_settings::TABLE_FILTERS, &**filters)
        });
        let limit = ResultLimit::new(&query.settings)?;
        let body = self.within(QUERY_TIMEOUT, fetch_until(limit.bytes(), &client, &query)).await?;
        limit.check(body.len())?;
        Ok(Answer { format: query.format, body, is_stale: false })
    }

    async fn insert(
        &self,
        statement: String,
        format: &'static str,
        rows: Bytes,
    ) -> Result<(), StoreError> {
        // A replicated table drops a block that it has seen, even one whose rows were deleted since.
        let token = format!("{:032x}", fastrand::u128(..));
        let client = self.in_database(&SETTINGS).with_setting("insert_deduplication_token", token);
        self.within(INSERT_TIMEOUT, async {
            let mut insert = client.insert_formatted_with(format!("{statement} FORMAT {format}"));
            insert.send(rows).await?;
            insert.end().await
        })
        .await
    }

    async fn check(&self) -> Result<(), StoreError> {
        let version = self.ask("SELECT version()").await?;
        let mut numbers = version.split('.').map(str::parse::<u32>);
        let (Some(Ok(year)), Some(Ok(month))) = (numbers.next(), numbers.next()) else {
            return Err(StoreError::Refused(format!("{} is not ClickHouse", self.address)));
        };
        if (year, month) < OLDEST_VERSION {
            return Err(StoreError::Refused(format!(
                "{} runs ClickHouse {version}, which is too old; tokenledger needs {}.{} or later",
                self.address, OLDEST_VERSION.0, OLDEST_VERSION.1
            )));
        }
        Ok(())
    }

    async fn wake(&self) -> Result<(), StoreError> {
        let (started, first) = (Instant::now(), self.check().await);
        let is_away = |error: &StoreError| matches!(error, StoreError::Unavailable(_));
        // One that is asleep lets the request time out. One that is down mostly refuses at once.
        if !first.as_ref().is_err_and(is_away) || started.elapsed() < GREETING_TIMEOUT {
            return first;
        }
        notice(&format!("waiting up to two minutes for {} to wake", self.address));
        let check = (|| self.check()).retry(ConstantBuilder::new().without_max_times());
        timeout(WAKE_TIMEOUT, check.when(is_away)).await.unwrap_or(first)
    }

    async fn create_database(&self) -> Result<(), StoreError> {
        self.wake().await?;
        let name = format!("`{}`", self.database);
        let name = self.cluster.as_ref().map_or(name.clone(), |cluster| cluster.everywhere(&name));
        let create = format!("CREATE DATABASE IF NOT EXISTS {name}");
        self.run(&self.client, create.into()).await.map(drop)
    }

    fn database(&self) -> &str {
        &self.database
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn cluster(&self) -> Option<&Cluster> {
        self.cluster.as_ref()
    }

    fn sibling_database(&self, suffix: &str) -> Option<Store> {
        let (database, mut cluster) = (format!("{}_{suffix}", self.database), self.cluster.clone());
        cluster.iter_mut().for_each(|cluster| cluster.database.clone_from(&database));
        Some(Store::new(Self {
            client: self.client.clone(),
            address: self.address.clone(),
            database,
            cluster,
            is_read_only_user: OnceCell::new(),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn server(url: &str) -> Result<Server> {
        let options =
            ServerOptions { url, user: None, password: None, database: "ledger", cluster: None };
        Server::new(&options)
    }

    #[test]
    fn a_password_in_the_url_stays_out_of_messages() {
        let accepted = server(" HTTP://me:CANARY%40@Example.test:8123/\n").unwrap();
        assert_eq!(accepted.address(), "http://example.test:8123");
        for url in ["me:CANARY@host:8123", "tcp://me:CANARY@host", "http://host/?password=CANARY"] {
            let message = format!("{:#}", server(url).err().unwrap());
            assert!(message.contains("http://HOST:8123") && !message.contains("CANARY"));
        }
    }
}
