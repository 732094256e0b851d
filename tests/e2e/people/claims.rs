//! What a machine sends, or what it is called, cannot make another person's usage its own.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::company::{address, telemetry};
use crate::support::Sandbox;
use crate::support::otlp::{claude_event, logs_request};

#[test]
fn work_on_a_key_stays_with_whoever_had_the_machine() {
    let owner = Sandbox::new();
    let server = owner.serve_with_tokens();
    owner.say("workspace create crew --kind team");
    let rows = ["a", "b", "c"].map(|mark| format!("{},Person {mark}\n", address(mark)));
    owner.write("roster.csv", format!("email,name\n{}", rows.concat()));
    owner.say("roster import roster.csv");
    let laptop = |mark: &str, name: &str| {
        let code =
            owner.say(&format!("machine invite --workspace crew --person {}", address(mark)));
        let laptop = Sandbox::new();
        laptop.say(&format!("login {} --code {code} --machine {name}", server.url("http")));
        laptop
    };
    let ago = |minutes| Timestamp::now() - SignedDuration::from_mins(minutes);
    let whose =
        || server.text("SELECT request_id, owner FROM usage WHERE value_usd > 0 ORDER BY ALL");
    let value = |machine: &Sandbox| machine.json("report daily")["totals"]["value_usd"].take();

    let first = laptop("a", "one");
    first.begin("claude", "shared", "/work/shop").request("on-key", ago(60), 300);
    first.say("export");
    // Its transcript is resumed by someone who is signed in, on a host that a relay has named too.
    let relay = owner.say("token create collector --relay --workspace crew");
    assert_eq!(server.send_as(&relay, &telemetry("c", "side")), 200);
    let second = laptop("b", "c-box");
    second.sign_in("claude", "b");
    second.begin("claude", "shared", "/work/shop").request("resumed", ago(30), 1);
    second.say("export");
    assert_eq!(whose(), "on-key Person a\nresumed Person b");
    assert_eq!(server.text("SELECT machine FROM usage WHERE request_id = 'resumed'"), "c-box-2");
    assert_eq!([value(&first), value(&second)], [300, 1]);

    // The laptop is handed on, and its new holder sends all of it again.
    owner.say(&format!("machine bind one {}", address("c")));
    first.sign_in("claude", "c");
    first.say("resync");
    assert_eq!(whose(), "on-key Person a\nresumed Person b");
    let deletion = owner.json(&format!("delete --yes --owner {}", address("a")))["deletion"].take();
    owner.say(&format!("delete --lift {}", deletion.as_str().unwrap()));
    assert_eq!(
        server.text("SELECT owner FROM enrolled_machines WHERE machine = 'one'"),
        "Person c"
    );
    assert_eq!(
        server.text("SELECT length(people) FROM machine_enrolments FINAL WHERE machine = 'one'"),
        "2"
    );

    // A call in their name is on their bill, and so in their sight.
    let values = json!({"request_id": "for-b", "session.id": "other", "model": "claude-opus-5", "output_tokens": 280_000, "user.email": address("c")});
    let resource = json!({"service.name": "claude-code", "tokenledger.owner": address("b")});
    assert_eq!(
        server.send_as(
            &relay,
            &logs_request(resource, &[claude_event("api_request", ago(5), values)])
        ),
        200
    );
    assert_eq!(value(&second), 8);

    // Someone who only looks can be deleted too.
    owner.say(&format!("viewer add {} --role self", address("d")));
    owner.say(&format!("delete --yes --owner {}", address("d")));
    assert_eq!(owner.json("viewer list"), json!([]));
}

#[test]
fn a_code_that_names_nobody_gives_no_name_that_a_relay_has_reported() {
    let owner = Sandbox::new();
    let server = owner.serve_with_tokens();
    owner.say("workspace create crew --kind team");
    let relay = owner.say("token create collector --relay --workspace crew");
    let call = json!({"request_id": "on-key", "model": "claude-opus-5", "output_tokens": 280_000});
    let resource = json!({"service.name": "claude-code", "host.name": "build"});
    let request = logs_request(resource, &[claude_event("api_request", Timestamp::now(), call)]);
    assert_eq!(server.send_as(&relay, &request), 200);

    let laptop = owner.enrol(&server, "crew", "build");
    assert_eq!(laptop.credential("machine"), "build-2");
    laptop.begin("claude", "own", "/work/shop").request("own", Timestamp::now(), 1);
    laptop.say("export");
    // What it has sent itself does not cost it its name.
    laptop.say("logout");
    let code = owner.say("machine invite --workspace crew");
    laptop.say(&format!("login {} --code {code} --machine build-2", server.url("http")));
    assert_eq!(laptop.credential("machine"), "build-2");
    owner.say(&format!("machine bind build-2 {}", address("a")));
    assert_eq!(laptop.json("report daily")["totals"]["value_usd"], 1);
}
