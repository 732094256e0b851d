//! `delete --owner`

use prost::Message;
use serde_json::{Value, json};
use tokenledger_proto::account::stored_id;
use tokenledger_proto::otlp::export_request;

use super::company::{Company, address, telemetry};
use crate::support::access::{status, words};
use crate::support::inbox::Inbox;
use crate::support::otlp::{PROTOBUF, claude_event, logs_request};
use crate::support::plans::Plan;
use crate::support::{Sandbox, eventually, fail, on_both_back_ends};

#[test]
fn a_deleted_person_is_nowhere_and_stays_out() {
    let (owner, inbox) = (Sandbox::new(), Inbox::start());
    inbox.configure(&owner, "[alerts]\nwebhook = 'URL/hook'\n[alerts.rules.limit_near]\nteams = 'YYweb'\n[alerts.rules.teams]\nusd = 15\nperiod = 'month'\neach = 'team'");
    let Company { owner, server, relay, laptops } = Company::start(owner);

    // Alerts say whose they are, and so have to go too.
    let found = owner.json("alerts list").to_string();
    assert!(
        found.contains("zzb-name: 85%")
            && !found.contains("zzc-name: 85%")
            && found.contains("for team yydata"),
        "{found}"
    );
    let values = json!({"request_id": "zzb-big", "session.id": "zzb-side", "model": "claude-opus-5", "output_tokens": 4_000_000});
    let event = claude_event("api_request", jiff::Timestamp::now(), values);
    assert_eq!(
        server.send_as(&relay, &logs_request(json!({"service.name": "claude-code"}), &[event])),
        200
    );
    let is_runaway = |body: &Value| body["subject"] == "zzb-side";
    let alert = eventually("the alert", || {
        inbox.received("/hook").into_iter().map(|it| it.body).find(is_runaway)
    });
    assert_eq!([&alert["details"]["owner"], &alert["details"]["team"]], ["zzb-name", "yyweb"]);
    assert!(alert["text"].as_str().unwrap().ends_with("Owner: zzb-name, yyweb."), "{alert}");

    let person = server.text("SELECT person FROM roster WHERE owner = 'zzb-name'");
    let others = "SELECT owner, team, count(), sum(value_usd) FROM usage WHERE owner != 'zzb-name' GROUP BY ALL ORDER BY ALL";
    let before = server.text(others);
    let is_anywhere = |dump: String| {
        assert!(!dump.to_lowercase().contains("canary"));
        let line =
            dump.lines().find(|line| line.to_lowercase().contains("zzb") || line.contains(&person));
        line.map(str::to_owned)
    };
    owner.say("backup before.backup");
    assert_eq!(
        owner.json("delete --owner ZZB-name --dry-run")["usage"].as_array().unwrap().len(),
        3
    );
    assert!(is_anywhere(server.dump()).is_some());
    assert!(
        fail(&mut owner.command(&words("delete --owner nobody --yes")))
            .contains("nothing of that person")
    );

    let deletion =
        owner.json(&format!("delete --yes --owner {}", address("ZZB")))["deletion"].clone();
    assert_eq!(is_anywhere(server.dump()), None);
    assert_eq!(server.text(others), before);
    assert!(fail(&mut laptops[1].command(&["report"])).contains("tokenledger login"));

    assert_eq!(server.send_as(&relay, &telemetry("zzb", "later")), 200);
    assert_eq!(owner.json("roster import roster.csv")["deleted"], 1);
    assert_eq!(owner.json("merges import merges.json --workspace crew")["added"], 0);
    assert_eq!(is_anywhere(server.dump()), None);
    // This names only their account.
    let values = json!({"request_id": "zzb-quiet", "session.id": "zzb-quiet", "model": "claude-opus-5", "output_tokens": 1, "user.account_uuid": "CANARY-zzb"});
    let event = claude_event("api_request", jiff::Timestamp::now(), values);
    assert_eq!(
        server.send_as(&relay, &logs_request(json!({"service.name": "claude-code"}), &[event])),
        200
    );
    assert_eq!(server.text(others), before);
    // An exporter's requests name nobody, and are found by their session's account.
    let mut history = Plan::new();
    history.sign_in(5.0, "s1", &stored_id("CANARY-zzb"));
    history.spend(4.0, 1.0);
    let body = export_request(Vec::new(), history.records).encode_to_vec();
    assert_eq!(status(server.post("logs", PROTOBUF).bearer_auth(&relay).body(body)), 200);
    assert_ne!(server.text(others), before);
    let log = server.log();
    server.stop();
    owner.say("restore before.backup");
    let server = owner.serve_with_tokens();
    eventually("the sweep", || server.log().contains("deleted what had come since").then_some(()));
    assert_eq!(server.text(others), before);
    assert_eq!(is_anywhere(server.dump()), None);
    assert!(!(log + &server.log()).to_lowercase().contains("canary"));

    owner.say(&format!("delete --lift {}", deletion.as_str().unwrap()));
    assert_eq!(server.send_as(&relay, &telemetry("zzb", "later")), 200);
    assert_eq!(server.text(&format!("SELECT count() FROM usage WHERE owner = '{person}'")), "1");
}

on_both_back_ends!(a_deleted_persons_machines_leave_no_name_and_stay_barred);
fn a_deleted_persons_machines_leave_no_name_and_stay_barred(owner: Sandbox) {
    let server = owner.serve_with_tokens();
    owner.say("workspace create crew --kind team");
    let fleet = owner.say("machine invite --workspace crew --uses 9");
    let _colleague = owner.enrol(&server, "crew", "other");
    // One is bound to them, and the rest are theirs only by having been signed in to.
    let [bound, ..] = ["bound", "left", "later"].map(|name| {
        let laptop = owner.enrol(&server, "crew", &format!("CANARY-{name}"));
        laptop.sign_in("claude", "a");
        laptop.begin("claude", name, "/shop").request(name, jiff::Timestamp::now(), 1);
        laptop.say("export");
        laptop
    });
    owner.say("machine bind CANARY-bound a@CANARY.example");
    owner.say("machine revoke CANARY-left");
    let names = || {
        let list = owner.json("machine list");
        Vec::from_iter(list.as_array().unwrap().iter().map(|it| it["name"].to_string())).join(" ")
    };

    owner.say("delete --yes --owner a@CANARY.example");
    assert_eq!(names(), r#""CANARY-later" "other""#);
    owner.say("machine revoke CANARY-later");
    assert_eq!(names(), r#""other""#);
    let kept = match &owner.clickhouse {
        Some(it) => server.text(&format!("SELECT patch FROM {}_access.changes", it.database)),
        None => std::fs::read_to_string(owner.path("tokenledger/data/access.json")).unwrap(),
    };
    assert!(kept.contains("other") && !kept.contains("CANARY"), "{kept}");
    let login = format!("login {} --code {fleet} --machine fresh", server.url("http"));
    assert!(fail(&mut bound.command(&words(&login))).contains("revoked this machine"));
}
