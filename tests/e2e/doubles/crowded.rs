//! Where many reports could be paired with many others, the order of arrival still changes nothing.

use fastrand::Rng;
use tokenledger_proto::otlp::LogRecord;

use super::reports::{Call, World};
use crate::support::Sandbox;

/// Calls of a few sizes and sessions, close in time, each reported in one of the ways that can be.
fn reports(world: &World, random: &mut Rng) -> Vec<LogRecord> {
    let mut reports = Vec::new();
    for nth in 0..random.u8(2..14) {
        let second = random.i64(0..12) + 900 * random.choice([0, 0, 0, 1, 3]).unwrap();
        let call = Call(second, random.u64(1..4), 0, random.u64(5..7));
        let session = random.choice(["a", "a", "b"]).unwrap();
        let (request_id, message_id) = (format!("r{nth}"), format!("msg{nth}"));
        let id = if random.bool() { &request_id } else { &message_id };
        match random.u8(..6) {
            0 => {}
            1 => reports.push(world.unfinished(session, id, Call(second, 0, 0, 0))),
            2 => reports.push(world.unfinished(session, id, Call(second, call.1, 0, 1))),
            3 => reports.extend([session, "fork"].map(|it| world.line(it, &message_id, call))),
            _ => reports.push(world.line(session, id, call)),
        }
        let session = random.choice([session, session, "new"]).unwrap();
        match random.u8(..5) {
            0 => {}
            1 => reports.push(world.event(session, &request_id, call)),
            _ => reports.push(world.event(session, "", call)),
        }
    }
    reports
}

#[test]
fn links_made_a_few_at_a_time_equal_a_rebuild() {
    let seed = std::env::var("RESOLVE_SEED").map_or(1, |seed| seed.parse().unwrap());
    let (sandbox, mut random) = (Sandbox::new(), Rng::with_seed(seed));
    let server = sandbox.serve();
    let mut all = Vec::from_iter((0..400).flat_map(|nth| reports(&World::new(nth), &mut random)));
    random.shuffle(&mut all);
    // In the last uploads most sessions get nothing, or one report.
    while !all.is_empty() {
        server
            .send_records("laptop", all.split_off(if all.len() > 200 { all.len() / 3 } else { 0 }));
        server.text("SELECT count() FROM usage");
    }

    let (fresh, backup) = (Sandbox::new(), sandbox.path("ledger.backup").display().to_string());
    sandbox.run(&["backup", &backup]);
    fresh.run(&["restore", &backup]);
    let rebuilt = fresh.serve();
    for sql in [
        "SELECT session_id, time, request_id, total_tokens, in_transcript, duration_ms FROM usage ORDER BY ALL",
        "SELECT * FROM resumed_sessions ORDER BY ALL",
    ] {
        let (ours, theirs) = (server.text(sql), rebuilt.text(sql));
        assert!(ours.lines().count() > 50);
        assert_eq!(ours.lines().zip(theirs.lines()).find(|(one, other)| one != other), None);
        assert_eq!(ours.len(), theirs.len());
    }
}
