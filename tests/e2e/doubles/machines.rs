//! Whose machine a call is, when its telemetry came under another token than its transcript.

use serde_json::json;

use crate::support::access::telemetry;
use crate::support::{Sandbox, eventually};

#[test]
fn a_transcripts_machine_beats_a_relays_token() {
    let owner = Sandbox::new();
    let server = owner.serve_with_tokens();
    let [relay, laptop] = ["relay", "laptop"].map(|name| owner.enrol(&server, "default", name));
    let through_relay = |id: &str, session: &str| {
        let request = telemetry(id, json!({"session.id": session}));
        assert_eq!(server.send_as(&relay.credential("token"), &request), 200);
    };
    through_relay("early", "of-early");
    through_relay("side", "of-early");
    through_relay("unseen", "no-transcript");
    assert_eq!(server.text("SELECT DISTINCT machine FROM usage"), "relay");

    ["early", "late"].into_iter().for_each(|id| laptop.make_request(id));
    laptop.say("export");
    through_relay("late", "of-late");
    assert_eq!(
        server.text("SELECT request_id, machine FROM usage ORDER BY 1"),
        "early laptop\nlate laptop\nside laptop\nunseen relay"
    );
}

#[test]
fn a_resumed_session_that_has_no_token_joins_its_transcripts_workspace() {
    let owner = Sandbox::new();
    let server = owner.serve();
    owner.say("workspace create crew --kind subscription");
    let laptop = owner.enrol(&server, "crew", "laptop");
    for (id, session) in [("r1", "new"), ("side", "new"), ("apart", "other")] {
        server.send_json("logs", &telemetry(id, json!({"session.id": session})));
    }
    laptop.make_request("r1");
    laptop.say("export");
    // It is looked for at a start, and every ten minutes.
    server.stop();
    let server = owner.serve();
    eventually("the session to move", || {
        let found = server.text("SELECT request_id, workspace, session_id FROM usage ORDER BY ALL");
        (found == "apart default other\nr1 crew of-r1\nside crew of-r1").then_some(())
    });
}
