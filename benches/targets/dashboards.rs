//! Every dashboard as a viewer waits for it, on a ledger as it was received.

use std::sync::{Mutex, mpsc};
use std::time::Duration;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::chromium::Chromium;
use crate::company::{Company, ROLES};
use crate::measure::{Host, Process, print_header, quantile, seconds};
use crate::support::browser::Browser;
use crate::support::grafana::{Dashboard, dashboard_names};
use crate::support::otlp::{JSON, PROTOBUF};
use crate::support::{SQL_PASSWORD, Sandbox, Server};
use crate::workload::{CapturedEvents, Upload};

const DAYS: usize = 30;
const MACHINES: usize = 20;
const UPLOAD_REQUESTS: usize = 5000;
/// As many as a browser opens to one host.
const CONNECTIONS: usize = 6;

#[derive(Clone, Copy)]
struct Ledger {
    requests: usize,
    /// As gateways and clouds give them.
    has_random_ids: bool,
    /// The dashboards show the first.
    workspaces: usize,
}

const SMALL: Ledger = Ledger { requests: 20_000, has_random_ids: false, workspaces: 1 };
const MILLION: Ledger = Ledger { requests: 1_000_000, ..SMALL };

#[test]
fn dashboards_1_million() {
    compare(&[
        SMALL,
        MILLION,
        Ledger { has_random_ids: true, ..MILLION },
        Ledger { workspaces: 1000, ..MILLION },
    ]);
}

#[test]
fn dashboards_10_million_ordered() {
    compare(&[Ledger { requests: 10_000_000, ..SMALL }]);
}

#[test]
fn dashboards_10_million_random() {
    compare(&[Ledger { requests: 10_000_000, has_random_ids: true, ..SMALL }]);
}

/// The built-in pages' requests, as each role makes them, in a small company and a large one.
#[test]
fn dashboards_5000_people() {
    let host = Host::now();
    for people in [100, 5000] {
        let sandbox = Sandbox::new();
        let (server, browsers) = Company::open(&sandbox);
        fill_company(Company { people }, &sandbox, &server);
        print_header(&[&["Dashboard: ms (times the floor)"], &ROLES[..]].concat());
        for name in dashboard_names() {
            let cells = browsers.each_ref().map(|browser| time_page(&server, browser, &name));
            println!("| {name} | {} |", cells.map(cell).join(" | "));
        }
        println!(
            "The receiver's peak was {:.0} MiB.",
            Process::receiver_of(&sandbox).memory_mib("VmHWM")
        );
    }
    host.print_stolen();
}

/// The roster comes after the usage, so that it has the whole month resolved again.
fn fill_company(company: Company, sandbox: &Sandbox, server: &Server) {
    let (people, requests) = (company.people, company.requests());
    print_header(&[&format!("{people} people, {requests} requests"), "Seconds"]);
    let step = |what: &str, work: &dyn Fn()| println!("| {what} | {:.2} |", seconds(work));
    let resolved = |condition: &str| {
        let usage = "rollups_between(since = '2020-01-01', until = '2100-01-01', filters = map())";
        let count = server.text(&format!("SELECT sum(requests) FROM {usage} WHERE {condition}"));
        assert_eq!(count, requests.to_string());
    };
    let settle = || {
        server.text("SELECT count() FROM insights");
        Process::receiver_of(sandbox).settled_cpu();
    };
    sandbox.write("roster.csv", company.roster());
    sandbox.write("merges.json", company.merges());
    sandbox.say("roster seat premium --price 125");
    sandbox.say("roster seat standard --price 25");
    step("Logging in a fifth of the machines", &|| company.enrol(sandbox, server));
    step("Sending", &|| company.work(sandbox, server));
    step("The first query after it", &|| resolved("owner != ''"));
    settle();
    step("`roster import`", &|| drop(sandbox.say("roster import roster.csv")));
    step("The first query after it", &|| resolved("team != ''"));
    let bind = "machine bind laptop-1 person-1@example.com --workspace acme";
    step("`machine bind`", &|| drop(sandbox.say(bind)));
    step("`merges import`", &|| drop(sandbox.say("merges import merges.json --workspace acme")));
    settle();
    step("`report people`", &|| {
        let report = sandbox.json("report people");
        assert_eq!(report["rows"].as_array().unwrap().len(), people);
        assert!(report["limits"].as_array().unwrap().len() > people / 4);
    });
    step("`report chargeback`", &|| drop(sandbox.say("report chargeback")));
    step("`report pull-requests`", &|| drop(sandbox.say("report pull-requests")));
}

/// The seconds that a page's drop-downs and panels take, and that as many `SELECT 1` do: medians of three.
fn time_page(server: &Server, browser: &Browser, name: &str) -> (f64, f64) {
    let (now, days) = (Timestamp::now(), SignedDuration::from_hours(24 * DAYS as i64));
    let mut choices = json!({
        "from": (now - days).as_second(), "to": now.as_second(), "timezone": "UTC", "variables": {},
    });
    let (_, definition) = tokenledger_web::DASHBOARDS.iter().find(|it| it.0 == name).unwrap();
    let definition: Value = serde_json::from_str(definition).unwrap();
    let mut paths = Vec::new();
    for variable in definition["templating"]["list"].as_array().unwrap() {
        let key = variable["name"].as_str().unwrap();
        let path = format!("{name}/options/{key}");
        if variable["multi"] == false {
            // The month with most of the thirty days.
            let month = (now - days / 2).strftime("%Y-%m").to_string();
            let first = browser.rows(&path, &choices)[0][0].take();
            choices["variables"][key] = json!([if key == "month" { month.into() } else { first }]);
        }
        paths.push(path);
    }
    let rows = definition["panels"].as_array().unwrap().iter();
    let panels =
        rows.flat_map(|it| it["panels"].as_array().map_or(std::slice::from_ref(it), |all| all));
    paths.extend(panels.map(|panel| format!("{name}/panels/{}", panel["id"])));

    let load = |path: &String| {
        let post = server.client.post(format!("{}/dashboards/api/{path}", browser.address));
        let reply = post.header("cookie", &browser.cookie).json(&choices).send().unwrap();
        let (status, answer) = (reply.status(), reply.text().unwrap());
        assert!(status.is_success(), "{path}: {answer}");
    };
    let floor = vec!["SELECT 1".into(); paths.len()];
    medians(
        [(); 3].map(|()| {
            (seconds(|| as_a_browser(&paths, load)), seconds(|| run_all(server, &floor)))
        }),
    )
}

fn medians<const ROUNDS: usize>(rounds: [(f64, f64); ROUNDS]) -> (f64, f64) {
    (quantile(rounds.map(|round| round.0), 0.5), quantile(rounds.map(|round| round.1), 0.5))
}

fn cell((seconds, floor): (f64, f64)) -> String {
    format!("{:.0} ({:.1})", 1000.0 * seconds, seconds / floor)
}

/// The built-in Overview in Chromium, beside its queries alone and an empty page.
#[test]
fn overview_in_a_browser() {
    const ROUNDS: usize = 15;
    let host = Host::now();
    let (sandbox, server, _) = MILLION.start();
    let mut browser = Chromium::start();
    let first_visit = browser.load(&sandbox.say("dashboard --print-url"));

    let today = Timestamp::now().to_zoned(TimeZone::UTC).start_of_day().unwrap().timestamp();
    let days = |count: i64| today + SignedDuration::from_hours(24 * count);
    let queries =
        Dashboard::open(&server, "overview", (days(1 - DAYS as i64), days(1))).statements();
    let [overview, empty] =
        ["dashboards/overview", "healthz"].map(|path| format!("{}/{path}", server.url("http")));
    let rounds = [(); ROUNDS].map(|()| {
        [
            browser.load(&overview),
            browser.load(&empty),
            1000.0 * seconds(|| run_all(&server, &queries)),
        ]
    });
    let [drawn, empty, queries] =
        [0, 1, 2].map(|nth| quantile(rounds.map(|round| round[nth]), 0.5));
    let allowed = 2.0 * queries + empty;
    print_header(&[
        "Fully drawn, ms",
        "Queries alone",
        "Empty page",
        "Of the target",
        "First visit",
    ]);
    println!(
        "| {drawn:.0} | {queries:.0} | {empty:.0} | {:.2} | {first_visit:.0} |",
        drawn / allowed
    );
    host.print_stolen();
}

fn compare(ledgers: &[Ledger]) {
    let host = Host::now();
    let columns = Vec::from_iter(ledgers.iter().map(|ledger| ledger.time_dashboards()));
    let names = Vec::from_iter(ledgers.iter().map(Ledger::describe));
    print_header(
        &[&["Dashboard: ms (times the floor)"], &*Vec::from_iter(names.iter().map(String::as_str))]
            .concat(),
    );
    for (row, name) in dashboard_names().iter().enumerate() {
        let cells = Vec::from_iter(columns.iter().map(|times| cell(times[row])));
        println!("| {name} | {} |", cells.join(" | "));
    }
    host.print_stolen();
}

impl Ledger {
    fn describe(&self) -> String {
        let ids = if self.has_random_ids { ", random ids" } else { "" };
        let workspaces = if self.workspaces > 1 {
            format!(", 1 workspace of {}", self.workspaces)
        } else {
            String::new()
        };
        format!("{} requests{ids}{workspaces}", self.requests)
    }

    /// A receiver that holds it and has come to rest, and the tokens of its workspaces.
    fn start(self) -> (Sandbox, Server, Vec<String>) {
        let sandbox = Sandbox::new();
        let server =
            sandbox.start(sandbox.command(&["serve"]).env("TOKENLEDGER_PLAN_PRICE", "200"));
        let tokens = Vec::from_iter(
            (0..self.workspaces)
                .filter(|_| self.workspaces > 1)
                .map(|nth| sandbox.new_workspace(nth)),
        );
        let sending = seconds(|| self.fill(&server, &tokens));
        let resolving = seconds(|| {
            assert_eq!(server.text("SELECT sum(requests) FROM models"), self.requests.to_string());
        });
        println!(
            "\n{}: sent in {sending:.0} s, and resolved {resolving:.1} s later.",
            self.describe()
        );
        server.text("SELECT count() FROM insights");
        Process::receiver_of(&sandbox).settled_cpu();
        print_sizes(&server, self.requests);
        (sandbox, server, tokens)
    }

    /// For each, the seconds that its queries take, and that as many `SELECT 1` do: medians of five.
    fn time_dashboards(self) -> Vec<(f64, f64)> {
        let (_sandbox, server, tokens) = self.start();
        let (now, mut captured) = (Timestamp::now(), CapturedEvents::new());
        let time = |name: &String| {
            let mut dashboard = Dashboard::open(
                &server,
                name,
                (now - SignedDuration::from_hours(24 * DAYS as i64), now),
            );
            if !tokens.is_empty() {
                dashboard = dashboard.choose("workspace", &["w0"]).with_first_options();
            }
            // A ledger in use always has some fresh parts.
            server.post("logs", PROTOBUF).body(captured.one_turn()).send().unwrap();
            server.text("SELECT count() FROM insights");
            std::thread::sleep(Duration::from_millis(500));
            let (queries, floor) =
                (dashboard.statements(), vec!["SELECT 1".into(); dashboard.statements().len()]);
            medians([(); 5].map(|()| {
                (seconds(|| run_all(&server, &queries)), seconds(|| run_all(&server, &floor)))
            }))
        };
        dashboard_names().iter().map(time).collect()
    }

    /// Thirty days up to now, of sessions that start between 07:00 and 19:00.
    fn fill(self, server: &Server, tokens: &[String]) {
        let (uploads, queue) = mpsc::sync_channel(2);
        std::thread::scope(|scope| {
            scope.spawn(move || {
                let (mut captured, mut random) =
                    (CapturedEvents::new(), fastrand::Rng::with_seed(2));
                captured.has_random_ids = self.has_random_ids;
                let (today, latest) = (
                    Timestamp::now().as_second() / 86_400,
                    Timestamp::now() - SignedDuration::from_mins(30),
                );
                for workspace in 0..self.workspaces {
                    let (mut upload, mut made, requests) =
                        (Upload::default(), 0, self.requests / self.workspaces);
                    for day in 1..=DAYS {
                        let morning = Timestamp::from_second(
                            (today + day as i64 - DAYS as i64) * 86_400 + 7 * 3600,
                        )
                        .unwrap();
                        while let left @ 1.. = requests * day / DAYS - made {
                            let start =
                                morning + SignedDuration::from_secs(random.i64(0..12 * 3600));
                            let start = start
                                .min(latest - SignedDuration::from_secs(random.i64(0..4 * 3600)));
                            let length = random.usize(1..100).min(left);
                            upload.add_session(&mut captured, start, length);
                            made += length;
                            if day % 7 == 0 && length == left {
                                upload.add_limit_hit(start);
                            }
                            if upload.requests >= UPLOAD_REQUESTS || made == requests {
                                let machine = format!("machine-{}", random.usize(..MACHINES));
                                uploads
                                    .send((
                                        workspace,
                                        std::mem::take(&mut upload).bodies(&captured, &machine),
                                    ))
                                    .unwrap();
                            }
                        }
                    }
                }
            });
            for (workspace, (logs, metrics)) in queue {
                let logs = logs.map(|body| ("logs", PROTOBUF, body));
                for (signal, format, body) in
                    logs.into_iter().chain([("metrics", JSON, metrics.to_string().into())])
                {
                    let post = server.post(signal, format).body(body);
                    let reply = tokens
                        .get(workspace)
                        .into_iter()
                        .fold(post, |post, token| post.bearer_auth(token))
                        .send()
                        .unwrap();
                    assert!(matches!(&*reply.text().unwrap(), "" | "{}"));
                }
            }
        });
    }
}

fn as_a_browser(requests: &[String], send: impl Fn(&String) + Sync) {
    let queue = Mutex::new(requests.iter());
    let next = || queue.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..CONNECTIONS {
            scope.spawn(|| std::iter::from_fn(&next).for_each(&send));
        }
    });
}

fn run_all(server: &Server, statements: &[String]) {
    as_a_browser(statements, |sql| {
        let post = server.client.post(server.url("sql") + "?default_format=Native");
        let post = post.header("user-agent", "grafana").basic_auth("reader", Some(SQL_PASSWORD));
        let reply = post.body(sql.clone()).send().unwrap();
        assert!(reply.status().is_success() && reply.bytes().is_ok(), "{sql}");
    });
}

pub fn print_sizes(server: &Server, requests: usize) {
    let sizes = format!(
        "SELECT if(table = '', 'all', table), round(sum(bytes_on_disk) / {requests}, 1) AS bytes FROM system.parts \
         WHERE active AND database = currentDatabase() GROUP BY table WITH ROLLUP HAVING bytes > 0 ORDER BY bytes"
    );
    println!("Bytes on disk for each request: {}.", server.text(&sizes).replace('\n', ", "));
}
