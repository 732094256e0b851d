//! What a machine may read and whose it is, neither of which it can choose.

use std::fs;

use reqwest::Method;
use serde_json::{Value, json};
use tokenledger_proto::account::stored_id;
use tokenledger_proto::otlp::export_request;
use tokenledger_proto::records::{MeterReading, Request};
use tokenledger_proto::{Record, forecast};

use crate::support::access::{status, telemetry, words};
use crate::support::browser::Browser;
use crate::support::plans::{HOUR, Plan};
use crate::support::{Sandbox, Server, eventually, fail, on_both_back_ends, read_json};

on_both_back_ends!(a_revoked_machine_needs_a_new_code);

const CREDENTIALS: &str = "tokenledger/state/credentials.json";

/// Whether the live machine of that name may read, and its person.
fn rights(owner: &Sandbox, name: &str) -> (bool, String) {
    let listed = owner.json("machine list");
    let mut live = listed.as_array().unwrap().iter().filter(|it| it["revoked"].is_null());
    let found = live.find(|it| it["name"] == name).unwrap_or_else(|| panic!("{name}: {listed}"));
    (found["may_read"] == true, found["person"].as_str().unwrap().to_owned())
}

/// A session with the machine's sight, or the refusal.
fn look(server: &Server, machine: &Sandbox) -> Result<Browser, String> {
    let url = server.url("http");
    let ask = server.client.post(format!("{url}/access/v1/dashboard-link"));
    let ask = ask.bearer_auth(machine.credential("token")).json(&json!({"address": url}));
    let reply: Value = ask.send().unwrap().json().unwrap();
    let code = reply["code"].as_str().ok_or_else(|| reply.to_string())?;
    Ok(Browser::sign_in(&format!("{url}/dashboards/sign-in?code={code}")))
}

fn is_open(browser: &Browser) -> bool {
    status(browser.request(Method::GET, "overview")) == 200
}

fn login(server: &Server, code: &str, name: &str) -> String {
    format!("login {} --code {code} --machine {name}", server.url("http"))
}

#[test]
fn rights_and_people_are_the_owners_to_give() {
    let owner = Sandbox::new();
    let server = owner.serve_with_tokens();
    owner.say("workspace create crew --kind team");
    let fleet = owner.say("machine invite --uses 20");
    let machine = Sandbox::new();
    machine.say(&login(&server, &fleet, "laptop"));
    machine.make_request("first");
    machine.say("export");
    assert_eq!(rights(&owner, "laptop"), (true, String::new()));
    let advice = look(&server, &machine).err().unwrap();
    assert!(advice.contains("tokenledger machine bind laptop ADDRESS"), "{advice}");

    // A first binding covers the past, and a later one only with --always.
    let usage_owner = || server.text("SELECT owner FROM usage");
    assert!(
        fail(&mut owner.command(&words("machine bind laptop nobody"))).contains("not one e-mail")
    );
    owner.say("machine bind laptop CANARY-a@example.com");
    let first = rights(&owner, "laptop").1;
    assert!(first.starts_with("p-") && usage_owner() == first);
    owner.say("machine bind laptop CANARY-b@example.com");
    let second = rights(&owner, "laptop").1;
    assert!(second != first && usage_owner() == first);
    owner.say("machine bind laptop canary-B@example.com --always");
    assert_eq!(usage_owner(), second);
    assert!(owner.say("machine list").contains(&second));

    // A session has the token's rights of the moment.
    let browser = look(&server, &machine).unwrap();
    assert!(is_open(&browser));
    owner.say("machine withhold laptop");
    assert!(!is_open(&browser));
    assert!(look(&server, &machine).err().unwrap().contains("tokenledger machine grant laptop"));

    // Its token carries its person to a new login. Nothing brings the right back.
    machine.say(&login(&server, &fleet, "renamed"));
    assert_eq!(rights(&owner, "renamed"), (false, second.clone()));
    machine.say("logout");
    machine.say(&login(&server, &fleet, "again"));
    assert_eq!(rights(&owner, "again"), (false, String::new()));
    assert_eq!(owner.say("machine grant --all"), "1 machine may now read.");
    owner.say("machine bind again CANARY-a@example.com");
    let browser = look(&server, &machine).unwrap();
    owner.say("machine unbind again");
    assert!(!is_open(&browser));
    owner.say("machine bind again CANARY-a@example.com");
    machine.say("logout");
    assert!(!is_open(&browser));
    assert_eq!(status(server.apply(Some(&fleet), "again")), 200);
    assert_eq!(rights(&owner, "again-2").1, "", "a namesake inherits neither person nor usage");

    // An invitation or an approval can name the person, who cannot have another's usage by its name.
    let service = owner.say("token create builder");
    let request = telemetry("built", json!({}));
    assert_eq!(server.send_as(&service, &request), 200);
    owner.say("token revoke builder");
    let personal = owner.say("machine invite --uses 2 --person CANARY-a@example.com");
    assert_eq!(status(server.apply(Some(&personal), "builder")), 200);
    assert_eq!(rights(&owner, "builder-2"), (true, first.clone()));
    assert_eq!(server.text("SELECT count() FROM usage WHERE owner = ''"), "1");
    let waiting: Value = server.apply(None, "asker").send().unwrap().json().unwrap();
    let code = waiting["approval"]["code"].as_str().unwrap();
    owner.say(&format!("machine approve {code} --yes --person CANARY-b@example.com"));
    owner.say("machine rename asker desk");
    assert_eq!(rights(&owner, "desk"), (true, second));
    assert_eq!(
        server
            .text("SELECT machine FROM machine_enrolments FINAL WHERE enrolled_ms > 0 ORDER BY 1"),
        "again-2\nbuilder-2\ndesk"
    );

    let open = owner.json("machine invitations");
    let listed = [0, 1].map(|at| json!([open[at]["uses_left"], open[at]["owner"]]));
    assert_eq!(listed, [json!([16, ""]), json!([1, first])]);
    owner.say(&format!("machine deny {}", open[1]["id"].as_str().unwrap()));
    assert_eq!(status(server.apply(Some(&personal), "late")), 403);

    // The right to one person's usage does not become the right to everyone's.
    owner.say("workspace set crew --kind subscription");
    assert!(!rights(&owner, "desk").0);
    let refusal = fail(&mut owner.command(&words("machine bind desk CANARY-a@example.com")));
    assert!(refusal.contains("no view by person"), "{refusal}");
    owner.assert_keeps_no_canary(&server);
}

fn a_revoked_machine_needs_a_new_code(owner: Sandbox) {
    let server = owner.serve_with_tokens();
    let (fleet, machine) = (owner.say("machine invite --uses 9"), Sandbox::new());
    machine.say(&login(&server, &fleet, "lost"));
    let old_token = machine.credential("token");
    owner.say("machine revoke lost");

    let is_barred = |machine: &Sandbox, name| {
        fail(&mut machine.command(&words(&login(&server, &fleet, name)))).contains("revoked this")
    };
    let by_token = json!({"code": fleet, "name": "x", "os": "linux", "previous_token": old_token});
    assert_eq!(status(server.apply(None, "").json(&by_token)), 403);
    fs::remove_file(machine.path(CREDENTIALS)).unwrap();
    assert!(is_barred(&machine, "disguised"), "by its key");
    assert!(is_barred(&Sandbox::new(), "Lost"), "by its name");
    assert_eq!(owner.json("machine invitations")[0]["uses_left"], 8);
    assert_eq!(status(server.apply(Some(&fleet), "colleague")), 200);

    machine.say(&login(&server, &owner.say("machine invite"), "lost"));
    machine.say(&login(&server, &fleet, "lost"));
    assert!(is_open(&look(&server, &machine).unwrap()));
}

#[test]
fn machines_from_before_the_right_to_read_lack_it_and_are_still_recognised() {
    let owner = Sandbox::new();
    let server = owner.serve_with_tokens();
    owner.say("workspace create crew --kind team");
    let [kept, lost] = ["kept", "lost"].map(|name| owner.enrol(&server, "crew", name));
    let fleet = owner.say("machine invite --uses 9");
    server.stop();
    let mut file = read_json(owner.path("tokenledger/data/access.json"));
    for holder in file["state"]["tokens"].as_object_mut().unwrap().values_mut() {
        let newer = ["may_read", "person", "is_for_all_time", "key_hash"];
        holder.as_object_mut().unwrap().retain(|field, _| !newer.contains(&field.as_str()));
        holder["created"] = "2026-01-01T00:00:00Z".into();
    }
    owner.write("tokenledger/data/access.json", file.to_string());

    let server = owner.serve_with_tokens();
    let noted = "SELECT count() FROM machine_enrolments FINAL WHERE enrolled_ms = 1767225600000";
    eventually("the ledger to be told at the start", || (server.text(noted) == "2").then_some(()));
    assert!(!rights(&owner, "kept").0);
    owner.say("machine revoke lost");
    for machine in [&kept, &lost] {
        fs::remove_file(machine.path(CREDENTIALS)).unwrap();
    }
    assert!(fail(&mut lost.command(&words(&login(&server, &fleet, "found")))).contains("revoked"));
    kept.say(&login(&server, &fleet, "fresh"));
    assert!(!rights(&owner, "fresh").0);
    owner.say("machine grant fresh");
    assert!(rights(&owner, "fresh").0);
}

#[test]
fn a_teams_machine_is_not_told_the_limits_of_anothers_account() {
    let owner = Sandbox::new();
    let server = owner.serve_with_tokens();
    owner.say("workspace create crew --kind team");
    let [laptop, desk, nosy] = ["laptop", "desk", "nosy"]
        .map(|name| owner.enrol(&server, "crew", name).credential("token"));
    let use_the_account = |token: &str, session: &str| {
        let mut plan = Plan::new();
        plan.sign_in(20.0, session, "seat");
        let (request_id, session_id) = (session.to_owned(), session.to_owned());
        plan.add(&Request { request_id, session_id, ..plan.request(10.0, 1.0) });
        plan.add(&MeterReading {
            session_id: session.into(),
            account: "seat".into(),
            window: "five_hour".into(),
            used_percentage: 40.0,
            resets_at: Some(plan.ago(-3.0 * HOUR)),
            ..MeterReading::at(plan.ago(5.0))
        });
        assert_eq!(server.send_as(token, &json!(export_request(Vec::new(), plan.records))), 200);
    };
    let told = || {
        [&laptop, &desk, &nosy].map(|token| {
            let ask = server.client.post(server.url("http") + forecast::ROUTE).bearer_auth(token);
            let reply = ask.query(&[("account", stored_id("seat"))]).send().unwrap();
            !reply.json::<Vec<Value>>().unwrap().is_empty()
        })
    };
    use_the_account(&laptop, "own");
    assert_eq!(told(), [true, false, false]);

    // Reporting usage of an account does not make it one's own.
    let seat = json!({
        "session.id": "own", "user.email": "a@example.com", "user.account_uuid": "seat",
    });
    let mut request = telemetry("side", seat);
    request["resourceLogs"][0]["resource"] = json!({});
    assert_eq!(server.send_as(&laptop, &request), 200);
    use_the_account(&nosy, "claimed");
    owner.say("machine bind laptop a@example.com");
    owner.say("machine bind desk a@example.com");
    eventually("its person's machines", || (told() == [true, true, false]).then_some(()));
    owner.say("machine bind nosy b@example.com");
    owner.say("machine unbind desk");
    eventually("only the bound one", || (told() == [true, false, false]).then_some(()));
}
