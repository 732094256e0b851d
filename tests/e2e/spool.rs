//! A receiver whose ClickHouse server is away.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use prost::Message;
use serde_json::json;
use tokenledger_proto::Record;
use tokenledger_proto::otlp::{export_request, resource_attributes, to_log_record};
use tokenledger_proto::records::Request;

use crate::support::clickhouse::ClickHouse;
use crate::support::otlp::{PROTOBUF, claude_event, time};
use crate::support::relay::{Link, Relay};
use crate::support::{Sandbox, Server, eventually, http_client};

const WAITING: &str = r#"tokenledger_spool_files{state="waiting"}"#;
const SET_ASIDE: &str = r#"tokenledger_spool_files{state="set_aside"}"#;

fn behind_relay(link: Link) -> (Sandbox, Relay) {
    let clickhouse = Arc::new(ClickHouse::front());
    (Sandbox::on(&clickhouse), Relay::to(&clickhouse.url, link))
}

fn serve(sandbox: &Sandbox, relay: &Relay) -> Command {
    let mut command = sandbox.command(&["serve"]);
    command.env("TOKENLEDGER_CLICKHOUSE_URL", &relay.url).env_remove("TOKENLEDGER_SPOOL_AFTER_MS");
    command
}

/// `size` requests in the session `name`, with ids that do not compress.
fn batch(name: &str, size: usize) -> Vec<u8> {
    let request = |_| {
        to_log_record(&Request {
            request_id: format!("req_{:032x}", fastrand::u128(..)),
            session_id: name.into(),
            input_tokens: 7,
            ..Request::at(time("2026-08-12T09:00:00Z"))
        })
    };
    export_request(resource_attributes("laptop"), (0..size).map(request).collect()).encode_to_vec()
}

fn send(server: &Server, name: &str, size: usize) -> reqwest::blocking::Response {
    server.post("logs", PROTOBUF).body(batch(name, size)).send().unwrap()
}

fn await_drained(server: &Server) {
    eventually("the spool to drain", || {
        (server.metric(WAITING) == 0.0 && server.metric("tokenledger_store_up") == 1.0)
            .then_some(())
    });
}

fn spool_files(sandbox: &Sandbox) -> Vec<PathBuf> {
    let entries = fs::read_dir(sandbox.path("tokenledger/data/spool")).unwrap();
    let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    files.retain(|path| path.is_file());
    files.sort();
    files
}

/// `TOKENLEDGER_TEST_OUTAGE_SECONDS` makes the outage longer.
#[test]
fn nothing_acknowledged_is_lost_to_an_outage_and_a_kill() {
    const BATCH: usize = 20;
    let seconds =
        std::env::var("TOKENLEDGER_TEST_OUTAGE_SECONDS").map_or(3, |text| text.parse().unwrap());
    let (sandbox, relay) = behind_relay(Link::Open);
    let mut server = sandbox.start(&mut serve(&sandbox, &relay));
    let endpoint = Mutex::new(server.url("http"));
    let acknowledged = Mutex::new(Vec::new());
    let (next, refused, is_over) = (AtomicU64::new(0), AtomicU64::new(0), AtomicBool::new(false));

    // Like Claude Code, a sender never tries a batch again.
    let sender = || {
        let client = http_client().build().unwrap();
        while !is_over.load(SeqCst) {
            let name = next.fetch_add(1, SeqCst).to_string();
            let url = format!("{}/v1/logs", endpoint.lock().unwrap());
            match client.post(url).header("content-type", PROTOBUF).body(batch(&name, BATCH)).send()
            {
                Ok(reply) if reply.status() == 200 => acknowledged.lock().unwrap().push(name),
                Ok(_) => drop(refused.fetch_add(1, SeqCst)),
                // The receiver has been killed.
                Err(_) => {}
            }
            std::thread::sleep(Duration::from_millis(20));
        }
    };
    let under_load = |at_least: Duration| {
        let before = acknowledged.lock().unwrap().len();
        std::thread::sleep(at_least);
        eventually("acknowledgements", || {
            (acknowledged.lock().unwrap().len() > before + 20).then_some(())
        });
    };
    let server = std::thread::scope(|scope| {
        /// Ends the senders even after a panic.
        struct Finish<'a>(&'a AtomicBool);
        impl Drop for Finish<'_> {
            fn drop(&mut self) {
                self.0.store(true, SeqCst);
            }
        }
        let _finish = Finish(&is_over);
        (0..4).for_each(|_| drop(scope.spawn(sender)));

        let third = Duration::from_secs(seconds) / 3;
        under_load(Duration::ZERO);
        relay.set(Link::Stalled);
        under_load(third);
        relay.set(Link::Cut);
        under_load(third);
        for link in [Link::Cut, Link::Open] {
            // The second kill may fall in the middle of the drain.
            assert!(server.metric(WAITING) > 0.0);
            relay.set(link);
            std::thread::sleep(Duration::from_millis(fastrand::u64(..300)));
            drop(server);
            server = sandbox.start(&mut serve(&sandbox, &relay));
            *endpoint.lock().unwrap() = server.url("http");
            under_load(if link == Link::Cut { third } else { Duration::ZERO });
        }
        server
    });

    await_drained(&server);
    assert_eq!(refused.load(SeqCst), 0);
    assert_eq!(server.metric(SET_ASIDE), 0.0);
    let whole = server.text(&format!(
        "SELECT session_id FROM usage GROUP BY 1 HAVING count() = {BATCH} AND sum(input_tokens) = 7 * {BATCH}"
    ));
    let whole: std::collections::HashSet<&str> = whole.lines().collect();
    let acknowledged = acknowledged.into_inner().unwrap();
    let lost: Vec<_> = acknowledged.iter().filter(|name| !whole.contains(name.as_str())).collect();
    assert!(lost.is_empty(), "{lost:?}");
    println!("{} acknowledged batches of {BATCH} requests, none lost", acknowledged.len());
}

#[test]
fn only_a_full_spool_refuses_and_a_bad_batch_blocks_nothing() {
    // The receiver starts before its server has ever answered.
    let (sandbox, relay) = behind_relay(Link::Cut);
    let server = sandbox.start(serve(&sandbox, &relay).env("TOKENLEDGER_SPOOL_MAX_MIB", "1"));
    let readiness = || server.client.get(server.url("http") + "/readyz").send().unwrap().status();
    let values = json!({"request_id": "private", "input_tokens": 7, "prompt": "CANARY", "user.email": "CANARY"});
    server.send_events(&[claude_event("api_request", time("2026-08-12T09:00:00Z"), values)]);
    let mut spooled = Vec::new();
    let file = fs::File::open(&spool_files(&sandbox)[0]).unwrap();
    std::io::copy(&mut flate2::read::GzDecoder::new(file), &mut spooled).unwrap();
    let spooled = String::from_utf8_lossy(&spooled);
    assert!(spooled.contains("private") && !spooled.contains("CANARY"));
    assert_eq!(readiness(), 200);

    let mut taken = 1;
    let refusal = loop {
        match send(&server, "filler", 50) {
            reply if reply.status() == 200 => taken += 50,
            refusal => break refusal,
        }
    };
    assert_eq!(refusal.status(), 503);
    assert!(refusal.headers().contains_key("retry-after"));
    assert!(refusal.text().unwrap().contains("the spool is full"));
    assert_eq!(readiness(), 503);
    let on_disk: u64 =
        spool_files(&sandbox).iter().map(|file| file.metadata().unwrap().len()).sum();
    assert!((200_000..=1 << 20).contains(&on_disk), "{on_disk}");

    relay.set(Link::Open);
    await_drained(&server);
    assert_eq!(server.text("SELECT count() FROM usage"), taken.to_string());
    assert_eq!((readiness().as_u16(), spool_files(&sandbox).len()), (200, 0));

    server.text("ALTER TABLE request_facts ADD CONSTRAINT wanted CHECK t_origin.3 != 'unwanted'");
    relay.set(Link::Cut);
    for name in ["damaged", "before", "unwanted", "after"] {
        assert_eq!(send(&server, name, 1).status(), 200);
    }
    let damaged = &spool_files(&sandbox)[0];
    fs::write(damaged, &fs::read(damaged).unwrap()[..30]).unwrap();
    relay.set(Link::Open);
    await_drained(&server);
    let sessions = "SELECT session_id FROM usage WHERE session_id NOT IN ('', 'filler') ORDER BY 1";
    assert_eq!(server.text(sessions), "after\nbefore");
    assert_eq!(server.metric(SET_ASIDE), 2.0);
    assert!(server.log().contains("VIOLATED_CONSTRAINT"), "{}", server.log());

    // Once the cause is gone, a batch that was set aside can be restored.
    server.text("ALTER TABLE request_facts DROP CONSTRAINT wanted");
    let set_aside = fs::read_dir(sandbox.path("tokenledger/data/spool/set-aside")).unwrap();
    let unwanted = set_aside.map(|entry| entry.unwrap().path()).max().unwrap();
    sandbox.run(&["restore", unwanted.to_str().unwrap()]);
    assert_eq!(server.text(sessions), "after\nbefore\nunwanted");

    // A server that comes back empty is set up again.
    server.text(&format!("DROP DATABASE {} SYNC", sandbox.clickhouse.as_ref().unwrap().database));
    assert_eq!(send(&server, "afresh", 1).status(), 200);
    await_drained(&server);
    assert_eq!(server.text(sessions), "afresh");
}

#[test]
fn a_deletion_reaches_what_every_receiver_has_set_aside() {
    let one = Sandbox::on_server();
    let other = Sandbox::on(one.clickhouse.as_ref().unwrap());
    let (server, _other_server) = (one.serve(), other.serve());
    assert_eq!(send(&server, "unwanted", 1).status(), 200);
    let marks = || server.text("SELECT count() FROM ledger_marks");
    let before = marks();
    let time = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.6f");
    let [own, others] = [&one, &other].map(|sandbox| {
        sandbox.write(format!("tokenledger/data/spool/set-aside/{time}-00000000.rows"), "unwanted")
    });

    one.say("delete --session unwanted --yes");
    assert!(!own.exists());
    assert_ne!(marks(), before, "exporters send the batch's other rows again");
    eventually("the other receiver", || (!others.exists()).then_some(()));
}

#[test]
fn a_spool_that_is_taken_away_refuses_rows_and_has_lost_ones_sent_again() {
    let (sandbox, relay) = behind_relay(Link::Open);
    let server = sandbox.start(&mut serve(&sandbox, &relay));
    let readiness = || server.client.get(server.url("http") + "/readyz").send().unwrap().status();
    let marks = || server.text("SELECT count() FROM ledger_marks").parse::<u64>().unwrap();
    let sessions = || server.text("SELECT session_id FROM usage ORDER BY 1").replace('\n', " ");
    let (data, away, before) = (sandbox.path("tokenledger/data"), sandbox.path("away"), marks());

    relay.set(Link::Cut);
    assert_eq!(send(&server, "kept", 1).status(), 200);
    fs::rename(&data, &away).unwrap();
    assert_eq!((send(&server, "refused", 1).status().as_u16(), readiness().as_u16()), (503, 503));
    fs::rename(&away, &data).unwrap();
    assert_eq!(send(&server, "back", 1).status(), 200);
    relay.set(Link::Open);
    await_drained(&server);
    assert_eq!((sessions().as_str(), marks()), ("back kept", before));

    relay.set(Link::Cut);
    assert_eq!(send(&server, "lost", 1).status(), 200);
    fs::remove_dir_all(&data).unwrap();
    eventually("a new spool", || (readiness() == 200).then_some(()));
    assert_eq!(send(&server, "new", 1).status(), 200);
    assert!(server.log().contains("with 1 batches"), "{}", server.log());
    relay.set(Link::Open);
    await_drained(&server);
    assert_eq!((sessions().as_str(), marks()), ("back kept new", before + 1));
}
