//! A workspace takes only the Claude accounts that it is for, and stores none of them.

use jiff::{Timestamp, ToSpan};
use serde_json::json;

use crate::support::access::{status, telemetry, words};
use crate::support::grafana::Dashboard;
use crate::support::otlp::JSON;
use crate::support::spans::{chat, span, traces_request};
use crate::support::{Sandbox, fail};

#[test]
fn another_account_is_refused_and_its_queue_is_held() {
    let (owner, started) = (Sandbox::new(), Timestamp::now());
    let server = owner
        .start(owner.command(&["serve", "--require-token"]).env("TOKENLEDGER_PRIVACY", "strict"));
    owner.say("workspace create solo");
    owner.say("workspace create crew --kind team");
    let [own, stray] = ["own", "stray"].map(|name| owner.enrol(&server, "solo", name));
    for (machine, name) in [(&own, "own"), (&stray, "stray")] {
        machine.sign_in("claude", name);
        machine.make_request(name);
    }
    own.say("export --privacy strict");
    for protocol in ["http/json", "grpc"] {
        let message =
            fail(&mut stray.command(&["export", "--privacy", "strict", "--protocol", protocol]));
        assert!(message.contains("signed in to another"), "{message}");
        assert!(message.contains("Nothing is lost (batches in the outbox: 1)"), "{message}");
    }

    // Claude Code's own telemetry meets the same pin.
    let report = |token: &str, id: &str, who: &str| {
        let account = json!({
            "user.account_uuid": format!("canary-{who}"),
            "user.email": format!("{who}@canary.example"),
            "skill.name": "shop",
        });
        server.send_as(token, &telemetry(id, account))
    };
    let token = own.credential("token");
    assert_eq!([report(&token, "same", "own"), report(&token, "other", "stray")], [200, 409]);
    let requests = |workspace| {
        server.text(&format!(
            "SELECT request_id FROM usage WHERE workspace = '{workspace}' ORDER BY 1"
        ))
    };
    assert_eq!(requests("solo"), "own\nsame");

    // After an unpin the held queue goes through, and pins the workspace afresh.
    owner.say("workspace unpin solo");
    stray.say("export --privacy strict");
    assert_eq!(requests("solo"), "own\nsame\nstray");
    assert_eq!(report(&token, "other", "own"), 409);
    // Both machines and the receiver hash one name alike.
    assert_eq!(
        server.text(
            "SELECT uniqExact(project || skill), any(project || skill) LIKE 'h-%' FROM usage"
        ),
        "1 1"
    );

    // A team takes any account, until it lists addresses.
    let member = owner.enrol(&server, "crew", "member");
    let token = member.credential("token");
    assert_eq!([report(&token, "a", "ann"), report(&token, "b", "bob")], [200, 200]);
    assert_eq!(
        owner.json("workspace allow crew Ann@Canary.example,cy@canary.example")["allowed_emails"],
        2
    );
    assert_eq!([report(&token, "c", "ann"), report(&token, "d", "bob")], [200, 409]);
    assert_eq!(server.send_as(&token, &telemetry("api-key", json!({}))), 200);
    // Another program's address is not a Claude account's.
    let customer = chat("bot", 1, json!({"user.email": "customer@canary.example"}));
    let call = traces_request(json!({}), &[span(1, 0, started, customer)]);
    let post = server.post("traces", JSON).bearer_auth(&token).body(call.to_string());
    assert_eq!(status(post), 200);
    member.sign_in("claude", "bob");
    member.make_request("e");
    assert!(fail(&mut member.command(&["export"])).contains("does not list the e-mail address"));
    member.sign_in("claude", "cy");
    member.say("export");
    assert_eq!(
        requests("crew"),
        "a\napi-key\nb\nbot\nc",
        "what the other account queued stays out"
    );
    owner.say("workspace disallow crew ann@canary.example");
    assert_eq!(report(&token, "f", "ann"), 409);
    let last = fail(&mut owner.command(&words("workspace disallow crew cy@canary.example")));
    assert!(last.contains("admits every address"), "{last}");

    assert_eq!(
        server.text("SELECT DISTINCT workspace, machine, reason FROM refusals ORDER BY ALL"),
        "crew member email_not_listed\nsolo own other_account\nsolo stray other_account"
    );
    let quality = owner.say("report quality --workspace solo");
    assert!(quality.contains("were refused") && quality.contains("other_account"), "{quality}");
    assert_eq!(
        owner.json("report quality --machine member")["refusals"][0]["reason"],
        "email_not_listed"
    );
    Dashboard::open(&server, "machines", (started, Timestamp::now() + 1.second())).shows(
        "Refused uploads",
        &[
            "member | crew | E-mail address not listed | *",
            "own | solo | Another account | *",
            "stray | solo | Another account | *",
        ],
    );
    let kept = std::fs::read_to_string(owner.path("tokenledger/data/access.json")).unwrap();
    for text in [server.dump(), server.log(), kept] {
        assert!(!text.to_uppercase().contains("CANARY"), "{text}");
    }
}
