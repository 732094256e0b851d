//! Stands in on loopback for Slack, a webhook, the Messages API and a mail server.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use jiff::Timestamp;
use serde_json::Value;

use super::{Sandbox, eventually};

/// Takes JSON at any path, except that `/hang` never answers.
pub struct Inbox {
    pub url: String,
    pub smtp_port: u16,
    state: Arc<Mutex<Post>>,
    _runtime: tokio::runtime::Runtime,
}

#[derive(Default)]
struct Post {
    requests: Vec<Received>,
    answers: HashMap<String, (u16, String)>,
    letters: Vec<String>,
}

#[derive(Clone)]
pub struct Received {
    path: String,
    pub headers: HeaderMap,
    pub body: Value,
    pub status: u16,
}

impl Inbox {
    pub fn start() -> Self {
        let (runtime, state) = (tokio::runtime::Runtime::new().unwrap(), Arc::default());
        let http = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", http.local_addr().unwrap());
        let router = Router::new().fallback(receive).with_state(Arc::clone(&state));
        runtime.spawn(async { axum::serve(http, router).await });

        let smtp = TcpListener::bind("127.0.0.1:0").unwrap();
        let (smtp_port, post) = (smtp.local_addr().unwrap().port(), Arc::clone(&state));
        std::thread::spawn(move || smtp.incoming().for_each(|peer| _ = take_mail(peer, &post)));
        Self { url, smtp_port, state, _runtime: runtime }
    }

    /// What `path` answers from now on.
    pub fn answer(&self, path: &str, status: u16, body: impl ToString) {
        self.state.lock().unwrap().answers.insert(path.into(), (status, body.to_string()));
    }

    pub fn received(&self, path: &str) -> Vec<Received> {
        let post = self.state.lock().unwrap();
        post.requests.iter().filter(|request| request.path == path).cloned().collect()
    }

    /// The bodies that `path` accepted, once there are at least `count`.
    #[track_caller]
    pub fn accepted(&self, path: &str, count: usize) -> Vec<Value> {
        eventually(&format!("{count} messages at {path}"), || {
            let accepted = self.received(path).into_iter().filter(|request| request.status == 200);
            Some(accepted.map(|request| request.body).collect::<Vec<_>>())
                .filter(|all| all.len() >= count)
        })
    }

    /// The same as sorted titles.
    #[track_caller]
    pub fn titles(&self, path: &str, count: usize) -> Vec<String> {
        let title = |body: Value| body["title"].as_str().unwrap().to_owned();
        let mut titles: Vec<_> = self.accepted(path, count).into_iter().map(title).collect();
        titles.sort();
        titles
    }

    #[track_caller]
    pub fn letters(&self, count: usize) -> Vec<String> {
        eventually("mail", || {
            Some(self.state.lock().unwrap().letters.clone()).filter(|all| all.len() >= count)
        })
    }

    /// Writes config.toml, with this inbox for `URL` and `SMTP_PORT`. It is about noon in the zone
    /// that it sets, so that no day ends during a test.
    pub fn configure(&self, sandbox: &Sandbox, settings: &str) {
        let settings =
            settings.replace("URL", &self.url).replace("SMTP_PORT", &self.smtp_port.to_string());
        let zone = format!("timezone = '{:+03}:00'", hours_to_noon());
        sandbox.write("tokenledger/config.toml", format!("{zone}\n{settings}"));
    }
}

/// The same throughout a run of the tests.
pub fn hours_to_noon() -> i8 {
    static HOURS: std::sync::LazyLock<i8> =
        std::sync::LazyLock::new(|| 12 - Timestamp::now().to_zoned(jiff::tz::TimeZone::UTC).hour());
    *HOURS
}

async fn receive(
    State(post): State<Arc<Mutex<Post>>>,
    uri: Uri,
    headers: HeaderMap,
    axum::Json(body): axum::Json<Value>,
) -> (StatusCode, String) {
    let path = uri.path().to_owned();
    let (status, answer) = {
        let mut post = post.lock().unwrap();
        let (status, answer) = post.answers.get(&path).cloned().unwrap_or((200, "ok".into()));
        post.requests.push(Received { path, headers, body, status });
        (status, answer)
    };
    if uri.path() == "/hang" {
        std::future::pending::<()>().await;
    }
    (StatusCode::from_u16(status).unwrap(), answer)
}

fn take_mail(
    peer: std::io::Result<std::net::TcpStream>,
    post: &Mutex<Post>,
) -> std::io::Result<()> {
    let peer = peer?;
    let mut lines = BufReader::new(&peer).lines().map_while(Result::ok);
    let reply = |text: &str| (&peer).write_all(format!("{text}\r\n").as_bytes());
    reply("220 ready")?;
    while let Some(command) = lines.next() {
        if command == "DATA" {
            reply("354 go on")?;
            let letter: Vec<_> = lines.by_ref().take_while(|line| line != ".").collect();
            post.lock().unwrap().letters.push(letter.join("\n"));
        }
        reply(if command == "QUIT" { "221 bye" } else { "250 ok" })?;
    }
    Ok(())
}
