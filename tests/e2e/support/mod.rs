//! Runs the built binary in a throwaway home, with a cleared environment.

pub mod access;
pub mod browser;
pub mod clickhouse;
pub mod clock;
pub mod collector;
pub mod everyday;
pub mod floods;
pub mod front;
pub mod grafana;
pub mod inbox;
pub mod managers;
pub mod otlp;
pub mod plans;
pub mod relay;
pub mod sessions;
pub mod spans;
pub mod views;
pub mod watcher;

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use serde_json::Value;
use tokenledger_store::engine;

use self::clickhouse::ClickHouse;
pub(crate) use self::clickhouse::on_both_back_ends;

pub const SQL_PASSWORD: &str = "test-password";

/// `TOKENLEDGER_ENGINE`, or else the engine in the user's cache, fetched once.
pub static ENGINE: LazyLock<PathBuf> = LazyLock::new(|| {
    struct Notices;

    impl engine::Progress for Notices {
        fn step(&self, name: &str, _: Option<u64>) {
            eprintln!("{name}...");
        }

        fn advance(&self, _: u64) {}
    }

    std::env::var_os("TOKENLEDGER_ENGINE").map(PathBuf::from).unwrap_or_else(|| {
        let folders = directories::ProjectDirs::from("", "", "tokenledger").unwrap();
        engine::fetch_once(folders.cache_dir(), &Notices).unwrap()
    })
});

pub fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")
}

/// The folders in `fixtures/NAME`, in order.
pub fn fixture_folders(name: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(fixtures().join(name)).unwrap().map(|entry| entry.unwrap().path());
    let mut folders: Vec<_> = entries.filter(|path| path.is_dir()).collect();
    folders.sort();
    assert!(!folders.is_empty());
    folders
}

pub fn read_json(path: impl AsRef<Path>) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

/// Polls until `check` gives something. The deadline only keeps a failure from hanging.
#[track_caller]
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(started.elapsed() < Duration::from_secs(120), "timed out waiting for {what}");
        std::thread::sleep(Duration::from_millis(25));
    }
}

/// The test harness hides what a passing test prints, but not this.
pub fn say_skipped(reason: &str) {
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    std::io::Write::write_all(
        &mut std::io::stderr(),
        format!("SKIPPED in {test}: {reason}\n").as_bytes(),
    )
    .unwrap();
}

pub fn http_client() -> reqwest::blocking::ClientBuilder {
    reqwest::blocking::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .timeout(Duration::from_secs(120))
}

/// The environment variables that `command` sets, for another that wraps it.
pub fn variables(command: &Command) -> impl Iterator<Item = (&OsStr, &OsStr)> {
    command.get_envs().filter_map(|(name, value)| Some((name, value?)))
}

/// The output of a command that must succeed.
#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{status} from {command:?}\n{}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

/// What a command that must fail with exit code 1 says.
#[track_caller]
pub fn fail(command: &mut Command) -> String {
    let Output { status, stderr, .. } = command.output().unwrap();
    let message = String::from_utf8(stderr).unwrap();
    assert_eq!(status.code(), Some(1), "{command:?}\n{message}");
    message
}

/// One machine's files.
pub struct Sandbox {
    folder: tempfile::TempDir,
    /// Where its ledger is, unless that is embedded.
    pub clickhouse: Option<Arc<ClickHouse>>,
}

impl Sandbox {
    pub fn new() -> Self {
        let sandbox = Self { folder: tempfile::tempdir().unwrap(), clickhouse: None };
        for folder in ["home", "claude", "tokenledger"] {
            fs::create_dir(sandbox.path(folder)).unwrap();
        }
        sandbox
    }

    /// With its ledger on a ClickHouse server of its own.
    pub fn on_server() -> Self {
        Self::on(&Arc::new(ClickHouse::start()))
    }

    pub fn on(clickhouse: &Arc<ClickHouse>) -> Self {
        Self { clickhouse: Some(Arc::clone(clickhouse)), ..Self::new() }
    }

    /// `home` is `HOME`, `claude` is `CLAUDE_CONFIG_DIR` and `tokenledger` is `TOKENLEDGER_HOME`.
    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(relative)
    }

    pub fn write(&self, relative: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tokenledger"));
        command
            .args(arguments)
            .current_dir(self.folder.path())
            .stdin(Stdio::null())
            .env_clear()
            .env("HOME", self.path("home"))
            .env("CLAUDE_CONFIG_DIR", self.path("claude"))
            .env("TOKENLEDGER_HOME", self.path("tokenledger"))
            .env("TOKENLEDGER_ENGINE", &*ENGINE)
            .env("TOKENLEDGER_SQL_PASSWORD", SQL_PASSWORD)
            .envs(
                ["HTTP", "GRPC", "SQL"].map(|port| (format!("TOKENLEDGER_{port}"), "127.0.0.1:0")),
            );
        if let Some(clickhouse) = &self.clickhouse {
            clickhouse.configure(&mut command);
        }
        command
    }

    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> String {
        succeed(&mut self.command(arguments))
    }

    pub fn serve(&self) -> Server {
        self.start(&mut self.command(&["serve"]))
    }

    /// Starts a command that runs a receiver, and waits until it listens.
    pub fn start(&self, command: &mut Command) -> Server {
        let log = self.path("receiver.log");
        let output = fs::File::create(&log).unwrap();
        let child = command.stdout(output.try_clone().unwrap()).stderr(output).spawn().unwrap();
        let mut server = Server {
            child,
            log,
            addresses: Value::Null,
            client: http_client().build().unwrap(),
            clickhouse: self.clickhouse.clone(),
        };
        server.addresses = eventually("the receiver", || {
            assert!(
                server.child.try_wait().unwrap().is_none(),
                "the receiver exited: {}",
                server.log()
            );
            let text = fs::read(self.path("tokenledger/state/receiver.json")).ok()?;
            let running: Value = serde_json::from_slice(&text).ok()?;
            (running["pid"] == server.child.id()).then(|| running["addresses"].clone())
        });
        server
    }
}

/// A running receiver, killed when dropped.
pub struct Server {
    child: Child,
    log: PathBuf,
    addresses: Value,
    clickhouse: Option<Arc<ClickHouse>>,
    pub client: reqwest::blocking::Client,
}

impl Server {
    /// The base URL of the `http`, `grpc` or `sql` port.
    pub fn url(&self, port: &str) -> String {
        format!("http://{}", self.addresses[port].as_str().unwrap())
    }

    /// What it has printed.
    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    #[track_caller]
    pub fn query(&self, sql: &str, format: &str) -> String {
        if let Some(clickhouse) = &self.clickhouse {
            clickhouse.wait_for_receivers(sql);
            return clickhouse.query(sql, format).unwrap_or_else(|error| panic!("{sql}\n{error}"));
        }
        let request = self.client.post(self.url("sql")).basic_auth("reader", Some(SQL_PASSWORD));
        let response =
            request.query(&[("default_format", format)]).body(sql.to_owned()).send().unwrap();
        let (status, body) = (response.status(), response.text().unwrap());
        assert!(status.is_success(), "{sql}\n{body}");
        body
    }

    /// The result with spaces between values, and without the last newline.
    #[track_caller]
    pub fn text(&self, sql: &str) -> String {
        self.query(sql, "TabSeparated").trim_end_matches('\n').replace('\t', " ")
    }

    #[track_caller]
    pub fn rows(&self, sql: &str) -> Vec<Value> {
        tokenledger_store::json_rows(self.query(sql, "JSONEachRow").as_bytes()).unwrap()
    }

    /// Every row of every table, for looking for what must not be there.
    pub fn dump(&self) -> String {
        let tables = self.text(
            "SELECT name FROM system.tables WHERE database = currentDatabase() AND engine LIKE '%MergeTree'",
        );
        assert!(tables.contains("request_facts"));
        tables.lines().map(|table| self.text(&format!("SELECT * FROM {table}")) + "\n").collect()
    }

    pub fn signal(&self, signal: nix::sys::signal::Signal) {
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    /// Asks it to stop, as a service manager would, and checks that it does so cleanly.
    #[track_caller]
    pub fn stop(mut self) {
        self.signal(nix::sys::signal::SIGTERM);
        let status = eventually("the receiver to stop", || self.child.try_wait().unwrap());
        assert!(status.success(), "{status}: {}", self.log());
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The receiver's log:\n{}", fs::read_to_string(&self.log).unwrap_or_default());
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
