//! Each role sees its own part of the ledger and nothing else, in every report, panel and drop-down.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use regex::Regex;
use reqwest::Method;
use serde_json::{Value, json};

use super::company::{Company, address, work};
use crate::support::access::words;
use crate::support::browser::Browser;
use crate::support::clickhouse::ClickHouse;
use crate::support::{Sandbox, fail};
use crate::viewers::Peer;

fn marks(text: &str) -> String {
    let text = text.to_lowercase();
    let found = Regex::new("zz[a-d]|yyweb|yydata").unwrap();
    Vec::from_iter(BTreeSet::from_iter(found.find_iter(&text).map(|it| it.as_str()))).join(" ")
}

/// Every report that `--help` lists, with what it says on either stream.
fn reports(machine: &Sandbox, mark: &str) -> String {
    let help = machine.say("report --help");
    let listed =
        help.split("Reports:\n").nth(1).unwrap().lines().take_while(|line| !line.is_empty());
    let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let names = Vec::from_iter(names.filter(|name| !["", "help"].contains(name)));
    assert!(names.contains(&"chargeback"), "{help}");
    let report = |name: &&str| {
        let subject = if *name == "session" { format!(" {mark}-session") } else { String::new() };
        let output =
            machine.command(&words(&format!("report {name}{subject} --json"))).output().unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(output.status.success(), "{name}: {said}");
        said
    };
    names.iter().map(report).collect()
}

fn panel_ids(parent: &Value) -> Vec<u64> {
    let panels = parent["panels"].as_array().into_iter().flatten();
    let own = |panel: &Value| {
        panel["id"].as_u64().filter(|_| !matches!(panel["type"].as_str(), Some("row" | "text")))
    };
    panels.flat_map(|panel| own(panel).into_iter().chain(panel_ids(panel))).collect()
}

/// The rows of every drop-down and panel. Where `owner` can choose a session or the like that is
/// not on offer, the viewer asks for that too.
fn dashboards(viewer: &Browser, owner: &Browser) -> String {
    let get = |path: &str| viewer.request(Method::GET, path).send().unwrap().text().unwrap();
    let page = get("overview");
    let definitions = get(&page
        .split('"')
        .find(|part| part.ends_with("/main.js"))
        .unwrap()
        .replace("main.js", "dashboards.json"));
    let mut seen = format!("{page}{}", get("api/ledger"));
    let ask = |who: &Browser, path: String, choices: &Value| {
        let reply = who.request(Method::POST, &format!("api/{path}")).json(choices).send().unwrap();
        let (status, mut answer) = (reply.status(), reply.json::<Value>().unwrap());
        assert_eq!(status, 200, "{path}: {answer}");
        answer["data"].take()
    };
    let now = Timestamp::now().as_second();
    for (name, dashboard) in
        serde_json::from_str::<Value>(&definitions).unwrap().as_object().unwrap()
    {
        let mut own =
            json!({"from": now - 86_400, "to": now + 60, "timezone": "UTC", "variables": {}});
        let mut foreign = None;
        for variable in dashboard["templating"]["list"].as_array().unwrap() {
            let key = variable["name"].as_str().unwrap();
            let options = ask(viewer, format!("{name}/options/{key}"), &own);
            seen += &options.to_string();
            if variable["allValue"].is_null() {
                let all = ask(owner, format!("{name}/options/{key}"), &own);
                let is_others = |option: &&Value| option.to_string().contains("zzc");
                foreign = foreign.or(all
                    .as_array()
                    .unwrap()
                    .iter()
                    .find(is_others)
                    .map(|it| (key, it[0].clone())));
                own["variables"][key] = json!(Vec::from_iter(options[0][0].as_str()));
            }
        }
        for id in panel_ids(dashboard) {
            seen += &ask(viewer, format!("{name}/panels/{id}"), &own).to_string();
            if let Some((key, value)) = &foreign {
                let mut choices = own.clone();
                choices["variables"][key] = json!([value]);
                seen += &ask(viewer, format!("{name}/panels/{id}"), &choices).to_string();
            }
        }
    }
    seen
}

fn browser(machine: &Sandbox) -> Browser {
    Browser::sign_in(&machine.say("dashboard --print-url"))
}

fn value(machine: &Sandbox) -> Value {
    machine.json("report daily")["totals"]["value_usd"].take()
}

#[test]
fn a_machine_sees_its_person_in_a_team_and_the_workspace_in_a_subscription() {
    let Company { owner, server, laptops, .. } = &Company::start(Sandbox::new());
    owner.say("workspace create solo");
    let (own, desktop) = (&laptops[0], Sandbox::new());
    // Its earlier ledger must not answer for it.
    desktop.make_request("stale");
    desktop.say("up --once");
    let code = owner.say("machine invite --workspace solo");
    desktop.say(&format!("login {} --code {code} --machine zzd-desktop", server.url("http")));
    work(&desktop, "zzd", 4000);
    assert_eq!(desktop.json("report daily --local")["totals"]["requests"], 1);

    assert_eq!(
        [value(own), value(owner).as_f64().unwrap().round().into()],
        [json!(1), json!(4321.0)]
    );
    assert_eq!(desktop.json("report projects")["rows"][0]["value_usd"], 4000);
    assert_eq!(marks(&reports(owner, "zza")), "yydata yyweb zza zzb zzc zzd");
    assert_eq!(marks(&reports(own, "zza")), "yyweb zza");
    assert_eq!(marks(&reports(&desktop, "zzd")), "zzd");
    assert_eq!(own.json("report chargeback")["totals"]["seat_usd"], 150);
    assert_eq!(
        own.json("report limits")["rows"],
        owner.json("report limits --owner ZZA-name")["rows"]
    );
    let run = |machine: &Sandbox| machine.json("report run zza-session --no-names");
    assert_eq!(run(own), run(owner));

    // Naming another's gives neither their rows nor, as a suggestion, anyone else's name.
    for flag in [
        "--owner zzb-name",
        "--team yydata",
        "--workspace solo",
        "--project zzb-repo",
        "--account zzb-name",
    ] {
        let line = format!("report daily --json {flag}");
        assert_eq!(own.json(line.replace(" --json", "").as_str())["rows"], json!([]), "{flag}");
        let notice = own.remarks(&line);
        assert!(
            !marks(notice.split("Some has").nth(1).unwrap_or_default()).contains("zzb"),
            "{notice}"
        );
    }
    assert!(fail(&mut own.command(&words("report run zzb"))).contains("no session's or run's id"));
    assert!(fail(&mut own.command(&["query", "SELECT 1"])).contains("no ledger of its own"));

    let whole = browser(owner);
    assert_eq!(marks(&dashboards(&browser(own), &whole)), "yyweb zza");
    assert_eq!(marks(&dashboards(&browser(&desktop), &whole)), "zzd");
}

#[test]
fn a_team_viewer_sees_the_team_on_a_server() {
    let Company { owner, server, laptops, .. } = &Company::start(Sandbox::on_server());
    owner.say(&format!("viewer add {} --role team --workspace crew", address("zza")));
    let lead = Peer::of(owner).browser(server, &address("zza"));
    assert_eq!(marks(&dashboards(&lead, &browser(owner))), "yyweb zza zzb");
    assert_eq!(value(&laptops[1]), 20);
}

#[test]
fn a_person_sees_only_their_own_on_two_shards() {
    let Company { laptops, .. } = &Company::start(Sandbox::on(&Arc::new(ClickHouse::cluster())));
    assert_eq!(value(&laptops[2]), 300);
    assert_eq!(marks(&reports(&laptops[2], "zzc")), "yydata zzc");
}
