//! A ClickHouse server for a test: the real one at `TOKENLEDGER_TEST_CLICKHOUSE_URL`, or else a
//! front over the engine. Either way the test has a database of its own, with a random name.

use std::process::{Child, Command, Stdio};

use percent_encoding::percent_decode_str;
use reqwest::Url;

use super::{ENGINE, eventually, front, http_client};

pub struct ClickHouse {
    pub url: String,
    pub user: String,
    pub password: String,
    pub database: String,
    pub cluster: Option<String>,
    front: Option<(Child, tempfile::TempDir)>,
    client: reqwest::blocking::Client,
}

impl ClickHouse {
    pub fn start() -> Self {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let Some(url) = variable("TOKENLEDGER_TEST_CLICKHOUSE_URL") else { return Self::front() };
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
            cluster: variable("TOKENLEDGER_TEST_CLICKHOUSE_CLUSTER"),
            front: None,
            // Unlike `http_client`, this trusts the system's certificates.
            client: reqwest::blocking::Client::builder().no_proxy().build().unwrap(),
        }
    }

    /// Always the front, for tests that need its users or clusters, or that cut it off.
    pub fn front() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut child = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", front::TEST_NAME, "--ignored", "--nocapture"])
            .env_clear()
            .env("HOME", folder.path())
            .env("TOKENLEDGER_ENGINE", &*ENGINE)
            .env(front::FOLDER_VARIABLE, folder.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        let address = eventually("the ClickHouse front", || {
            assert!(child.try_wait().unwrap().is_none(), "the ClickHouse front exited");
            std::fs::read_to_string(folder.path().join("address")).ok()
        });
        Self {
            url: format!("http://{address}"),
            user: front::USER.into(),
            password: front::PASSWORD.into(),
            database: new_database(),
            cluster: None,
            front: Some((child, folder)),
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

    /// Runs any statement in the test's database.
    pub fn query(&self, sql: &str, format: &str) -> Result<String, String> {
        let response = self
            .client
            .post(&self.url)
            .header("x-clickhouse-user", &self.user)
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
        if let Some((child, _)) = &mut self.front {
            let _ = (child.kill(), child.wait());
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
