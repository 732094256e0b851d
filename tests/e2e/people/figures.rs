//! The roster, seats, chargeback and merges, on figures that can be checked by hand.

use serde_json::{Value, json};
use tokenledger_proto::Record;
use tokenledger_proto::otlp::to_log_record;
use tokenledger_proto::records::Request;

use crate::support::access::words;
use crate::support::otlp::{claude_event, logs_request, time};
use crate::support::{Sandbox, fail, on_both_back_ends};

const ROSTER: &str = "email,name,team,seat,from,until
a@CANARY.example,Person A,Web,premium,,
a@CANARY.example,Person A,Data,premium,2026-06-11,
b@CANARY.example,Person B,Web,premium,,
c@CANARY.example,Person C,Data,,,
d@CANARY.example,Person D,=Ops,standard,2026-06-21,
";

/// The rows' `columns`, a row to a line.
fn table(rows: &Value, columns: &str) -> String {
    let cell = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let line =
        |row: &Value| Vec::from_iter(columns.split(' ').map(|key| cell(&row[key]))).join("|");
    Vec::from_iter(rows.as_array().unwrap().iter().map(line)).join("\n")
}

on_both_back_ends!(a_roster_names_the_past_and_seats_are_charged_by_the_day);
fn a_roster_names_the_past_and_seats_are_charged_by_the_day(owner: Sandbox) {
    let server = owner.serve_with_tokens();
    owner.write("roster.csv", ROSTER);
    assert!(fail(&mut owner.command(&words("roster import roster.csv"))).contains("--kind team"));
    owner.say("workspace create crew --kind team --timezone Europe/Berlin");
    let relay = owner.say("token create collector --relay --workspace crew");
    for (id, (who, has_seat, when, cents)) in [
        ("A", true, "2026-06-10T21:59:59Z", 30_000),
        ("a", true, "2026-06-10T22:00:00Z", 10_000),
        ("c", false, "2026-05-31T22:00:00Z", 20_000),
        ("c", false, "2026-06-30T22:00:00Z", 700),
        ("d", true, "2026-06-25T09:00:00Z", 100),
        ("e", false, "2026-06-25T09:00:00Z", 50),
    ]
    .into_iter()
    .enumerate()
    {
        let values = json!({
            "request_id": format!("r{id}"), "session.id": format!("s{id}"), "model": "claude-opus-5", "output_tokens": cents * 400,
            "user.email": format!("{who}@CANARY.example"), "user.account_uuid": has_seat.then(|| format!("CANARY-{}", who.to_lowercase())),
        });
        let resource = json!({"service.name": "claude-code", "host.name": format!("host{id}")});
        assert_eq!(
            server.send_as(
                &relay,
                &logs_request(resource, &[claude_event("api_request", time(when), values)])
            ),
            200
        );
    }
    let whose = "SELECT replaceRegexpOne(owner, '^p-[0-9a-f]{16}$', 'hash'), team FROM usage ORDER BY request_id";
    assert_eq!(owner.json("roster import roster.csv --dry-run")["added"], 4);
    owner.write("twice.csv", format!("{ROSTER}B@canary.example,Person B,Data,,,\n"));
    assert!(fail(&mut owner.command(&words("roster import twice.csv"))).contains("line 7"));
    assert_eq!(server.text(whose), ["hash "; 6].join("\n"));
    assert_eq!(
        owner.json("roster import roster.csv")["unpriced_seats"],
        json!(["premium", "standard"])
    );
    assert_eq!(
        server.text(whose),
        "Person A Web\nPerson A Data\nPerson C Data\nPerson C Data\nPerson D =Ops\nhash "
    );
    assert_eq!(owner.json("report chargeback --month 2026-06")["totals"]["unpriced_seats"], 4);

    owner.say("roster seat Premium --price 100");
    owner.say("roster seat premium --price 999 --since 2026-07-01");
    owner.say("roster seat standard --price 25");
    // 133.33⅓, 66.66⅔ and 8.33⅓ are 208.33⅓.
    let charges = "name seat_usd metered_usd total_usd";
    let by_team = owner.json("report chargeback --month 2026-06");
    assert_eq!(
        table(&by_team["rows"], charges),
        "Data|66.67|200|266.67\nWeb|133.33|0|133.33\n=Ops|8.33|0|8.33\n|0|0.5|0.5"
    );
    let by_machine = owner.json("report chargeback --month 2026-06 --by machine");
    assert_eq!(by_machine["totals"], by_team["totals"]);
    assert_eq!(
        table(&by_machine["rows"], "name total_usd"),
        "host2|200\n(idle seats)|100\nhost1|66.67\nhost0|33.33\nhost4|8.33\nhost5|0.5"
    );
    assert!(owner.say("report chargeback --month 2026-06 --csv").contains("\ncrew,'=Ops,8.33,"));
    assert!(owner.say("report chargeback --month 2026-06").contains("$408.83"));

    let people = owner.json("report people --since 2026-06 --until 2026-06");
    assert_eq!(people["totals"]["spend_usd"], 408.83);
    let rows = json!(people["rows"].as_array().unwrap()[..4]);
    assert_eq!(
        table(&rows, "owner team state advice advised_seat savings_usd"),
        "Person C|Data|stopped|cheaper_on_seat|premium|100\nPerson A|Data|stopped|||null\n\
         Person B|Web|never_reported|idle_seat||100\nPerson D|=Ops|stopped|cheaper_on_key||7.333333333"
    );
    assert_eq!(owner.json("report daily --team web")["totals"]["value_usd"], 300);
    assert!(owner.say("report people --workspace default").contains("Only a team's workspace"));

    // A file without a column leaves that as it was.
    for (name, text) in [
        ("names.csv", "email,name\na@CANARY.example,Person A"),
        ("seats.csv", "email,seat\nb@CANARY.example,premium"),
    ] {
        owner.write(name, text);
        assert_eq!(owner.json(&format!("roster import {name}"))["unchanged"], 1, "{name}");
    }

    owner.write("less.csv", "email,name\nc@CANARY.example,Person C\ne@CANARY.example,person c\n");
    assert_eq!(owner.json("roster import less.csv --replace")["removed"], 3);
    let names = server.text(
        "SELECT replaceRegexpOne(owner, '[0-9a-f]{6,}', ''), team FROM usage ORDER BY request_id",
    );
    assert_eq!(names, "p- \np- \nPerson C \nPerson C \np- \nperson c~ ");
    assert!(!(server.dump() + &server.log()).to_lowercase().contains("canary"));
}

#[test]
fn a_call_belongs_to_the_next_merge_of_its_branch() {
    let owner = Sandbox::new();
    let server = owner.serve();
    let calls = [
        ("shop", "fix", "09:00", 1),
        ("shop", "fix", "10:06", 2),
        ("shop", "fix", "10:08", 4),
        ("shop", "fix", "13:00", 8),
        ("blog", "fix", "09:00", 16),
    ];
    let records = calls.map(|(project, branch, clock, usd)| {
        to_log_record(&Request {
            request_id: format!("r{usd}"),
            session_id: format!("s{usd}"),
            project: project.into(),
            branch: branch.into(),
            model: "claude-opus-5".into(),
            output_tokens: usd * 40_000,
            ..Request::at(time(&format!("2026-08-12T{clock}:00Z")))
        })
    });
    server.send_records("laptop", records.into());
    let merges = [(1, "fix", "10:07"), (2, "fix", "12:00"), (3, "docs", "12:00")].map(|(number, branch, clock)| {
        json!({
            "number": number, "headRefName": branch, "mergedAt": format!("2026-08-12T{clock}:00Z"), "title": "CANARY",
            "url": format!("https://CANARY.example/CANARY/Shop/pull/{number}"), "author": {"login": "CANARY"},
        })
    });
    owner.write("merges.json", json!(merges).to_string());
    let added = [(); 2].map(|()| owner.json("merges import merges.json")["added"].take());
    assert_eq!(added, [3, 0]);
    let report = owner.json("report pull-requests");
    assert_eq!(table(&report["rows"], "number requests value_usd"), "2|1|4\n1|2|3\n3|0|0");
    assert_eq!(report["usd_per_merge"], 3.5);
    let requests =
        |thread| owner.json(&format!("report prs --thread {thread}"))["totals"]["requests"].take();
    assert_eq!(["main", "subagent"].map(requests), [3, 0]);
    assert!(!server.dump().to_lowercase().contains("canary"));
}
