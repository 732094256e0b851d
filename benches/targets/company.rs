//! A made-up company: a roster with seats and teams, machines, merges, and a month of relayed work.

use std::sync::mpsc;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tokenledger_access::Access;
use tokenledger_store::{Embedded, Store};

use crate::support::browser::Browser;
use crate::support::otlp::{JSON, PROTOBUF};
use crate::support::{ENGINE, Sandbox, Server};
use crate::workload::{BRANCHES, CapturedEvents, PROJECTS, Person, Upload};

const TEAM_SIZE: usize = 20;
const SESSIONS_EACH: usize = 8;
/// With one person in twenty silent, this makes 200 requests a head.
const REQUESTS_EACH: usize = 211;
const PEOPLE_IN_AN_UPLOAD: usize = 25;
/// The roles of Person 1, Person 2 and Person 3, who all have seats.
pub const ROLES: [&str; 3] = ["owner", "team", "self"];

#[derive(Clone, Copy)]
pub struct Company {
    pub people: usize,
}

fn address(nth: usize) -> String {
    format!("person-{nth}@example.com")
}

fn seat(nth: usize) -> &'static str {
    ["none", "premium", "standard", "standard", "none"][nth % 5]
}

impl Company {
    /// A receiver with its workspace, and a browser for each of [`ROLES`].
    pub fn open(sandbox: &Sandbox) -> (Server, [Browser; 3]) {
        let server = sandbox.serve();
        sandbox.say("workspace create acme --kind team --timezone UTC");
        for (nth, role) in (1..).zip(ROLES) {
            sandbox.say(&format!("viewer add {} --role {role}", address(nth)));
        }
        server.stop();
        let secrets = sign_in(sandbox);
        let server = sandbox.serve();
        let address = server.url("http");
        let port = address.rsplit(':').next().unwrap();
        let browsers = secrets.map(|secret| Browser {
            address: address.clone(),
            cookie: format!("tokenledger-{port}={secret}"),
        });
        (server, browsers)
    }

    fn reporting(self) -> impl Iterator<Item = usize> {
        (1..=self.people).filter(|nth| nth % 20 != 11)
    }

    pub fn requests(self) -> usize {
        self.reporting().count() * REQUESTS_EACH
    }

    pub fn roster(self) -> String {
        let row = |nth| {
            format!("{},Person {nth},Team {},{}\n", address(nth), nth / TEAM_SIZE + 1, seat(nth))
        };
        format!("email,name,team,seat\n{}", String::from_iter((1..=self.people).map(row)))
    }

    /// Two for each person, as `gh` lists them.
    pub fn merges(self) -> String {
        let (mut random, now) = (fastrand::Rng::with_seed(3), Timestamp::now());
        let merge = |number| {
            json!({
                "number": number,
                "headRefName": format!("feature/{}", random.u16(..BRANCHES)),
                "mergedAt": now - SignedDuration::from_secs(random.i64(0..28 * 86_400)),
                "url": format!("https://example.com/acme/project-{}/pull/{number}", random.u8(..PROJECTS)),
            })
        };
        Value::from_iter((1..=2 * self.people).map(merge)).to_string()
    }

    /// One person in five logs a laptop in, with the fleet's code.
    pub fn enrol(self, sandbox: &Sandbox, server: &Server) {
        let code =
            sandbox.say(&format!("machine invite --workspace acme --uses {}", self.people / 5));
        for nth in (1..=self.people).step_by(5) {
            let reply = server.apply(Some(&code), &format!("laptop-{nth}")).send().unwrap();
            assert!(reply.status().is_success(), "{}", reply.text().unwrap());
        }
    }

    /// Each person's last session has just ended, so that most seats have an open limit.
    pub fn work(self, sandbox: &Sandbox, server: &Server) {
        let token = sandbox.say("token create collector --relay --workspace acme");
        let (uploads, queue) = mpsc::sync_channel(2);
        std::thread::scope(|scope| {
            scope.spawn(move || {
                let (mut captured, now) = (CapturedEvents::new(), Timestamp::now());
                let mut random = fastrand::Rng::with_seed(2);
                for people in Vec::from_iter(self.reporting()).chunks(PEOPLE_IN_AN_UPLOAD) {
                    let (mut logs, mut metrics) = (Vec::new(), Vec::new());
                    for &nth in people {
                        captured.person = Some(Person {
                            address: address(nth),
                            account: (seat(nth) != "none").then(|| format!("account-{nth}")),
                        });
                        let mut upload = Upload::default();
                        for _ in 1..SESSIONS_EACH {
                            let ago = SignedDuration::from_secs(random.i64(3600..28 * 86_400));
                            upload.add_session(&mut captured, now - ago, random.usize(10..28));
                        }
                        let start = now - SignedDuration::from_mins(60);
                        upload.add_session(&mut captured, start, REQUESTS_EACH - upload.requests);
                        let (own, mut counters) =
                            upload.bodies(&captured, &format!("laptop-{nth}"));
                        // Protobuf messages that follow one another are read as one.
                        logs.extend(own.concat());
                        metrics.push(counters["resourceMetrics"][0].take());
                    }
                    let metrics = json!({"resourceMetrics": metrics}).to_string().into_bytes();
                    uploads.send([("logs", PROTOBUF, logs), ("metrics", JSON, metrics)]).unwrap();
                }
            });
            for (signal, format, body) in queue.into_iter().flatten() {
                let post = server.post(signal, format).bearer_auth(&token).body(body);
                let reply = post.send().unwrap().text().unwrap();
                assert!(matches!(&*reply, "" | "{}"), "{reply}");
            }
        });
    }
}

/// What a provider's word would do, done to the tokens of a receiver that is not running.
fn sign_in(sandbox: &Sandbox) -> [String; 3] {
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let unused = Store::new(Embedded::open(&ENGINE, &sandbox.path("unused")).unwrap());
        let (tokens, decisions) = (sandbox.path("tokenledger/data"), sandbox.path("decisions"));
        let access = Access::open(unused, &tokens, decisions, String::new()).await.unwrap();
        let mut secrets = [const { String::new() }; 3];
        for (nth, secret) in (1..).zip(&mut secrets) {
            *secret = access.sign_in_person("http://127.0.0.1:1", &address(nth)).await.unwrap();
        }
        secrets
    })
}
