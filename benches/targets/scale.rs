//! The history of 10,000 machines in one team's workspace, through one receiver on the embedded engine.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use tokenledger_exporter::Batch;
use tokenledger_proto::records::Request;

use crate::measure::{Host, Process, print_header, quantile, seconds};
use crate::support::otlp::PROTOBUF;
use crate::support::{SQL_PASSWORD, Sandbox, Server, http_client};
use crate::workload::{BRANCHES, MODELS, PROJECTS, request, uuid};

const MACHINES: u64 = 10_000;
/// Each machine has one an hour, for ten hours a day.
const SESSION_REQUESTS: u64 = 50;
const SESSIONS_A_DAY: u64 = 10;
const MACHINES_IN_AN_UPLOAD: u64 = 250;
const CONNECTIONS: usize = 4;
const ALL: &str = "rollups_between(since = '2020-01-01', until = '2100-01-01', filters = map())";

#[test]
fn scale_5_million() {
    measure(1);
}

#[test]
fn scale_100_million() {
    measure(20);
}

struct Fleet {
    server: Server,
    token: String,
    /// A reader waits for the resolve step, which a backlog makes long.
    client: reqwest::blocking::Client,
    requests: AtomicU64,
    output_tokens: AtomicU64,
}

fn measure(days: u64) {
    let (sandbox, host) = (Sandbox::new(), Host::now());
    let server = sandbox.serve();
    sandbox.say("workspace create acme --kind team --timezone UTC");
    let token = sandbox.say("token create collector --relay --workspace acme");
    let client = http_client().timeout(Duration::from_secs(3600)).build().unwrap();
    let fleet = Fleet { server, token, client, requests: 0.into(), output_tokens: 0.into() };
    let receiver = Process::receiver_of(&sandbox);

    print_header(&[
        "Day",
        "Requests",
        "Sending, s",
        "Until shown, s",
        "CPU µs a request",
        "Peak MiB",
    ]);
    let today = Timestamp::now().as_second() / 86_400;
    for day in 1..=days {
        let morning = (today + day as i64 - days as i64 - 1) * 86_400 + 8 * 3600;
        let (cpu, before) = (receiver.cpu(), fleet.requests.load(Relaxed));
        let sending = seconds(|| fleet.work(Timestamp::from_second(morning).unwrap()));
        let showing = seconds(|| drop(fleet.ask("SELECT count() FROM workspaces")));
        let requests = fleet.requests.load(Relaxed);
        let each = (receiver.cpu() - cpu) * 1e6 / (requests - before) as f64;
        let peak = receiver.memory_mib("VmHWM");
        println!("| {day} | {requests} | {sending:.0} | {showing:.0} | {each:.1} | {peak:.0} |");
    }
    fleet.assert_totals();
    let (cpu, requests) = (receiver.settled_cpu(), fleet.requests.load(Relaxed));
    println!(
        "\nCPU in all, until it came to rest: {:.1} µs a request.",
        cpu * 1e6 / requests as f64
    );
    crate::dashboards::print_sizes(&fleet.server, requests as usize);

    print_header(&["Then, the median of three", "Seconds"]);
    let row = |what: &str, work: &dyn Fn()| {
        println!("| {what} | {:.2} |", quantile([(); 3].map(|()| seconds(work)), 0.5));
    };
    for report in ["daily", "projects", "daily --machine machine-7"] {
        let report = format!("report {report} --no-catch-up");
        row(&format!("`{report}`"), &|| drop(sandbox.say(&report)));
    }
    row("One more session, until it is shown", &|| {
        let start = Timestamp::now() - SignedDuration::from_hours(1);
        fleet.send(fleet.session(&mut Rng::new(), 7, start));
        fleet.ask("SELECT count() FROM workspaces");
    });
    fleet.assert_totals();
    println!("\nThe receiver's peak was {:.0} MiB.", receiver.memory_mib("VmHWM"));
    host.print_stolen();
}

impl Fleet {
    fn work(&self, morning: Timestamp) {
        let (uploads_an_hour, next) = (MACHINES / MACHINES_IN_AN_UPLOAD, AtomicU64::new(0));
        let send_all = || {
            loop {
                let nth = next.fetch_add(1, Relaxed);
                let (hour, first) =
                    (nth / uploads_an_hour, nth % uploads_an_hour * MACHINES_IN_AN_UPLOAD);
                if hour >= SESSIONS_A_DAY {
                    return;
                }
                let start = morning + SignedDuration::from_hours(hour as i64);
                let random = &mut Rng::with_seed(morning.as_second() as u64 + nth);
                let machines = first..first + MACHINES_IN_AN_UPLOAD;
                self.send(
                    Vec::from_iter(machines.map(|it| self.session(random, it, start))).concat(),
                );
            }
        };
        std::thread::scope(|scope| (0..CONNECTIONS).for_each(|_| drop(scope.spawn(send_all))));
    }

    /// The exporter's record of each request, and nothing else.
    fn session(&self, random: &mut Rng, machine: u64, hour: Timestamp) -> Vec<u8> {
        let (session_id, model) = (uuid(random), MODELS[random.usize(..MODELS.len())]);
        let (project, branch) = (random.u8(..PROJECTS), random.u16(..BRANCHES));
        let (project, branch) = (format!("project-{project}"), format!("feature/{branch}"));
        let mut time = hour + SignedDuration::from_secs(random.i64(0..2400));
        let (mut batch, mut context, mut output) = (Batch::default(), 15_000, 0);
        for _ in 0..SESSION_REQUESTS {
            time += SignedDuration::from_millis(random.i64(900..20_000));
            let request = Request {
                model: model.into(),
                project: project.clone(),
                branch: branch.clone(),
                ..request(random, &session_id, time, context)
            };
            (context, output) =
                (context + request.cache_write_1h_tokens, output + request.output_tokens);
            batch.add(&request);
        }
        self.requests.fetch_add(SESSION_REQUESTS, Relaxed);
        self.output_tokens.fetch_add(output, Relaxed);
        batch.to_request(&format!("machine-{machine}"))
    }

    fn send(&self, body: Vec<u8>) {
        let post = self.client.post(self.server.url("http") + "/v1/logs").bearer_auth(&self.token);
        let reply = post.header("content-type", PROTOBUF).body(body).send().unwrap();
        assert_eq!((reply.status().as_u16(), &*reply.text().unwrap()), (200, ""));
    }

    fn ask(&self, sql: &str) -> String {
        let post =
            self.client.post(self.server.url("sql")).basic_auth("reader", Some(SQL_PASSWORD));
        let reply = post.body(sql.to_owned()).send().unwrap();
        let (status, answer) = (reply.status(), reply.text().unwrap());
        assert!(status.is_success(), "{sql}: {answer}");
        answer
    }

    fn assert_totals(&self) {
        let sent = [&self.requests, &self.output_tokens].map(|total| total.load(Relaxed));
        let stored = self.ask(&format!("SELECT sum(requests), sum(output_tokens) FROM {ALL}"));
        assert_eq!(stored, format!("{}\t{}\n", sent[0], sent[1]));
    }
}
