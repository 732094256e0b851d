//! A ClickHouse server for a test: the real one at `TOKENLEDGER_TEST_CLICKHOUSE_URL`, or else a
//! front over the engine. Either way the test has a database of its own, with a random name.
//! `TOKENLEDGER_TEST_CLICKHOUSE_CLUSTER` names the real one's cluster, or asks for the front's.

use std::process::Command;
use std::time::{Duration, Instant};

use percent_encoding::percent_decode_str;
use reqwest::Url;

use super::front::{self, Front};
use super::http_client;

pub struct ClickHouse {
    pub url: String,
    pub user: String,
    pub password: String,
    pub database: String,
    pub cluster: Option<String>,
    front: Option<Front>,
    client: reqwest::blocking::Client,
}

impl ClickHouse {
    pub fn start() -> Self {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let cluster = variable("TOKENLEDGER_TEST_CLICKHOUSE_CLUSTER");
        let Some(url) = variable("TOKENLEDGER_TEST_CLICKHOUSE_URL") else {
            return if cluster.is_some() { Self::cluster() } else { Self::front() };
        };
        let mut url = Url::parse(&url).unwrap();
        let decode = |text| percent_decode_str(text).decode_utf8().unwrap().into_owned();
        let user = decode(if url.username().is_empty() { "default" } else { url.username() });
        let password = decode(url.password().unwrap_or_default());
        url.set_username("").and(url.set_password(None)).unwrap();
        Self {
            url: url.into(),
            user,
            password,
            database: new_database(),
            cluster,
            front: None,
            // Unlike `http_client`, this trusts the system's certificates.
            client: reqwest::blocking::Client::builder().no_proxy().build().unwrap(),
        }
    }

    /// Always the front, for tests that need its users or that cut it off.
    pub fn front() -> Self {
        let database = new_database();
        Self::behind(Front::server(&database, ""), database, None)
    }

    /// The front's two shards.
    pub fn cluster() -> Self {
        let database = new_database();
        Self::behind(Front::cluster(&database), database, Some(front::CLUSTER.into()))
    }

    pub fn behind(front: Front, database: String, cluster: Option<String>) -> Self {
        Self {
            url: front.url.clone(),
            user: front::USER.into(),
            password: front::PASSWORD.into(),
            database,
            cluster,
            front: Some(front),
            client: http_client().build().unwrap(),
        }
    }

    /// Points a tokenledger command here.
    pub fn configure<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command
            .env("TOKENLEDGER_CLICKHOUSE_URL", &self.url)
            .env("TOKENLEDGER_CLICKHOUSE_USER", &self.user)
            .env("TOKENLEDGER_CLICKHOUSE_PASSWORD", &self.password)
            .env("TOKENLEDGER_CLICKHOUSE_DATABASE", &self.database)
            .env("TOKENLEDGER_CLICKHOUSE_CLUSTER", self.cluster.as_deref().unwrap_or_default())
            // However loaded the machine is, what was acknowledged can then be queried.
            .env("TOKENLEDGER_SPOOL_AFTER_MS", "100000")
    }

    /// Gives the receivers their few seconds to resolve what `sql` may read, as the manual says to.
    pub fn wait_for_receivers(&self, sql: &str) {
        let stage = if sql.contains("insights") { "insights" } else { "usage" };
        let is_behind =
            format!("SELECT resolved_until < last_write FROM resolve_lag WHERE stage = '{stage}'");
        let started = Instant::now();
        // A receiver that a test has cut off never will.
        while self.query(&is_behind, "TSV").as_deref() == Ok("1\n")
            && started.elapsed() < Duration::from_secs(if stage == "usage" { 30 } else { 90 })
        {
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    /// Runs any statement in the test's database.
    pub fn query(&self, sql: &str, format: &str) -> Result<String, String> {
        self.query_as(if self.front.is_some() { front::ADMIN } else { &self.user }, sql, format)
    }

    pub fn query_as(&self, user: &str, sql: &str, format: &str) -> Result<String, String> {
        let response = self
            .client
            .post(&self.url)
            .header("x-clickhouse-user", user)
            .header("x-clickhouse-key", &self.password)
            .query(&[("database", self.database.as_str()), ("default_format", format)])
            .body(sql.to_owned())
            .send()
            .map_err(|error| error.to_string())?;
        let succeeded = response.status().is_success();
        let body = response.text().map_err(|error| error.to_string())?;
        if succeeded { Ok(body) } else { Err(body) }
    }
}

fn new_database() -> String {
    format!("tokenledger_test_{:016x}", getrandom::u64().unwrap())
}

impl Drop for ClickHouse {
    fn drop(&mut self) {
        if self.front.is_some() {
            return;
        }
        // Only this test can have made a database that starts with its random name.
        let ours = format!(
            "SELECT name FROM system.databases WHERE startsWith(name, '{}') ORDER BY name DESC",
            self.database
        );
        let on =
            self.cluster.as_ref().map(|name| format!("ON CLUSTER '{name}'")).unwrap_or_default();
        for database in self.query(&ours, "TabSeparated").unwrap_or_default().lines() {
            let _ = self.query(&format!("DROP DATABASE {database} {on} SYNC"), "Null");
        }
    }
}

/// Makes two tests of each `fn(Sandbox)`: `NAME::embedded` and `NAME::server`.
macro_rules! on_both_back_ends {
    ($($scenario:ident),* $(,)?) => {$(
        mod $scenario {
            use $crate::support::Sandbox;

            #[test]
            fn embedded() {
                super::$scenario(Sandbox::new());
            }

            #[test]
            fn server() {
                super::$scenario(Sandbox::on_server());
            }
        }
    )*};
}
pub(crate) use on_both_back_ends;
