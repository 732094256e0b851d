//! Attribution, billing, the tree of runs, and the report and dashboard that show them.

use prost::Message;
use serde_json::{Value, json};
use tokenledger_proto::Record;
use tokenledger_proto::otlp::{export_request, to_log_record};
use tokenledger_proto::records::{Request, Run};

use crate::support::grafana::Dashboard;
use crate::support::otlp::{JSON, PROTOBUF, claude_event, logs_request, time};
use crate::support::spans::{chat, span, traces_request};
use crate::support::{Sandbox, Server, fail, succeed};

const NOON: &str = "2026-08-12T12:00:00Z";

fn claude_request(id: &str, session: &str, mut more: Value) -> Value {
    (more["request_id"], more["session.id"], more["input_tokens"]) =
        (id.into(), session.into(), 1.into());
    claude_event("api_request", time(NOON), more)
}

fn transcript(id: &str, session: &str, branch: &str, model: &str) -> Request {
    let (request_id, session_id, project) = (id.into(), session.into(), "shop".into());
    let (branch, model) = (branch.into(), model.into());
    Request { request_id, session_id, project, branch, model, ..Request::at(time(NOON)) }
}

fn write_session(sandbox: &Sandbox, session: &str, branch: &str, prompts: &[&str]) {
    let line = |kind: &str, message: Value| {
        json!({
            "type": kind, "sessionId": session, "timestamp": NOON, "cwd": "/shop", "gitBranch": branch,
            "requestId": format!("req-{session}"), "message": message,
        })
    };
    let prompts = prompts.iter().map(|prompt| line("user", json!({"content": prompt})));
    let reply = json!({"id": session, "model": "claude-opus-5", "usage": {"input_tokens": 1, "output_tokens": 1}});
    let lines: String =
        prompts.chain([line("assistant", reply)]).map(|line| format!("{line}\n")).collect();
    sandbox.write(format!("claude/projects/-shop/{session}.jsonl"), lines);
}

#[test]
fn the_most_specific_source_of_each_dimension_wins() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    let defaults = json!({
        "service.name": "bot", "owner": "default", "tokenledger.task_type": "review", "team": "payments",
        "deployment.environment.name": "prod", "host.name": "CANARY", "process.command_line": "CANARY",
        "api_key": "CANARY", "contact": "CANARY@example.com", "checkout": "/home/CANARY/shop",
    });
    let call = |id, more| span(1, 0, time(NOON), chat(id, 1, more));
    let own = json!({"enduser.id": "baggage", "tokenledger.owner": "own", "tokenledger.pr": 12, "tokenledger.attr.team": "search"});
    let calls = [call("1", json!({})), call("2", json!({"enduser.id": "baggage"})), call("3", own)];
    server.send_spans(defaults.clone(), &calls);
    // A second report that knows less takes nothing away.
    server.send_spans(defaults, &[call("3", json!({}))]);
    assert_eq!(
        server.text("SELECT agent, task_type, owner, pr, attributes['team'], mapKeys(attributes) FROM usage ORDER BY request_id"),
        ["default  payments", "baggage  payments", "own 12 search"]
            .map(|rest| format!("bot review {rest} ['checkout','contact','environment','team']"))
            .join("\n")
    );

    // A run's flags beat a framework's name and baggage, with a recipe and, for the agent, without.
    let run = json!({"tokenledger.agent": "fixer", "tokenledger.owner": "ada"});
    let bare = json!({"gen_ai.agent.name": "Assistant"});
    let recipes = json!({"gen_ai.agent.name": "Assistant", "enduser.id": "baggage", "tokenledger.agent": "fixer", "tokenledger.owner": "ada"});
    let request = traces_request(run, &[call("4", bare), call("5", recipes)]);
    let post = server
        .post("traces", JSON)
        .header("tokenledger-context", "tokenledger.agent=fixer,tokenledger.owner=ada");
    assert_eq!(post.body(request.to_string()).send().unwrap().status(), 200);
    assert_eq!(
        server.text("SELECT agent, owner, count() FROM usage WHERE request_id > '3' GROUP BY ALL"),
        "fixer ada 2"
    );

    let settings = json!({"tokenledger.agent": "settings", "team": "payments"});
    let request = logs_request(settings.clone(), &[claude_request("seen", "s", settings)]);
    let post = server
        .post("logs", JSON)
        .header("tokenledger-context", "tokenledger.agent=two%20words,tokenledger.ticket=OWN-1");
    assert_eq!(post.body(request.to_string()).send().unwrap().status(), 200);
    server.send_events(&[
        claude_request("resumed", "s", json!({})),
        claude_request("vertex", "v", json!({"anthropic.provider": "vertex"})),
        claude_request("stated", "k", json!({"tokenledger.billing": "Metered"})),
    ]);
    let requests = [
        transcript("unseen", "s", "feature/PRX-42", "claude-opus-5"),
        transcript("branch", "t", "ada/prx-42-retry", "claude-opus-5"),
        transcript("bedrock", "u", "release-2", "us.anthropic.claude-opus-5"),
    ];
    server.send_records("laptop", requests.iter().map(to_log_record).collect());
    assert_eq!(
        server.text("SELECT request_id, billing, agent, ticket, attributes FROM usage WHERE sender = 'claude-code' ORDER BY 1"),
        "bedrock metered   {}
branch subscription  PRX-42 {}
resumed subscription  PRX-42 {}
seen subscription two words OWN-1 {'team':'payments'}
stated metered   {}
unseen subscription two words OWN-1 {'team':'payments'}
vertex metered   {}"
    );
    assert_eq!(server.text("SELECT count() FROM subscription_usage"), "4");
    assert_eq!(server.text("SELECT sum(requests) FROM blocks"), "4");

    let endpoint = server.url("http");
    write_session(&sandbox, "off", "main", &["CANARY fix OFF-1"]);
    sandbox.run(&["export", "--endpoint", &endpoint]);
    write_session(
        &sandbox,
        "on",
        "main",
        &["<local-command-stdout>NOT-1", "CANARY fix ONE-1", "TWO-2"],
    );
    write_session(&sandbox, "later", "main", &["CANARY", "TWO-2"]);
    succeed(
        sandbox
            .command(&["export", "--endpoint", &endpoint])
            .env("TOKENLEDGER_TICKET_FROM_PROMPT", "1"),
    );
    assert_eq!(
        server.text("SELECT session_id, ticket FROM usage WHERE branch = 'main' ORDER BY 1"),
        "later \noff \non ONE-1"
    );
    assert!(!server.dump().to_lowercase().contains("canary"));

    server.stop();
    let server = sandbox.start(sandbox.command(&["serve"]).env("TOKENLEDGER_BILLING", "metered"));
    assert_eq!(
        server.text("SELECT count(), (SELECT count() FROM blocks) FROM subscription_usage"),
        "0 0"
    );
}

#[test]
fn limits_count_exactly_the_calls_that_a_subscription_pays_for() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve_with_tokens();
    for (workspace, kind) in [("one", "subscription"), ("many", "team")] {
        sandbox.say(&format!("workspace create {workspace} --kind {kind}"));
        let token = sandbox.say(&format!("token create laptop --workspace {workspace}"));
        let (mut events, mut records) = (Vec::new(), Vec::new());
        for model in ["claude-opus-5", "us.anthropic.claude-opus-5", "claude-opus-5@default"] {
            for billing in ["", "metered", "subscription"] {
                for provider in ["", "firstParty", "bedrock"] {
                    let id = format!("s{}", events.len());
                    let mut values = json!({"tokenledger.billing": billing, "anthropic.provider": provider, "model": model});
                    values.as_object_mut().unwrap().retain(|_, value| value != "");
                    events.push(claude_request(&id, &id, values));
                    // Only a transcript saw this one, so its session speaks for it.
                    records.push(to_log_record(&transcript(&format!("t{id}"), &id, "", model)));
                }
            }
        }
        let records = export_request(Vec::new(), records).encode_to_vec();
        let events = logs_request(json!({}), &events).to_string().into_bytes();
        for (encoding, body) in [(PROTOBUF, records), (JSON, events)] {
            let reply = server.post("logs", encoding).bearer_auth(&token).body(body).send();
            assert_eq!(reply.unwrap().status(), 200);
        }
    }
    let totals = |view| {
        let amounts = "workspace, sum(requests), sum(total_tokens), round(sum(value_usd), 6)";
        server.text(&format!("SELECT {amounts} FROM {view} GROUP BY workspace ORDER BY workspace"))
    };
    assert_eq!(server.text("SELECT count() FROM usage"), "108");
    assert_eq!(
        totals(
            "rollups_between(since = '2000-01-01', until = now(), filters = map('copies', ['all'])) WHERE is_on_plan"
        ),
        totals("subscription_usage")
    );
    assert_eq!(totals("subscription_usage").lines().count(), 2);
}

#[test]
fn a_strict_receiver_hashes_names_and_a_flood_of_attributes_is_cut_short() {
    let sandbox = Sandbox::new();
    let server = sandbox.start(sandbox.command(&["serve"]).env("TOKENLEDGER_PRIVACY", "strict"));
    let names = "agent task_type run_type ticket pr owner outcome run_id parent_run_id query_source attr.customer";
    let mut values: Value =
        names.split(' ').map(|name| (format!("tokenledger.{name}"), "CANARY")).collect();
    let mut ended = span(2, 0, time(NOON), values.clone());
    ended["name"] = Run::EVENT.into();
    values["gen_ai.conversation.id"] = "CANARY@example.com".into();
    let call = |id: &str, more| span(1, 0, time(NOON), chat(id, 1, more));
    server.send_spans(
        json!({"service.name": "CANARY"}),
        &[call("a", values), call("b", json!({})), ended],
    );
    server.send_records("laptop", vec![to_log_record(&transcript("c", "s", "CANARY-42", "m"))]);
    assert_eq!(
        server.text("SELECT left(agent, 2), left(ticket, 2), agent = attributes['customer'] FROM usage ORDER BY request_id"),
        "h- h- 1\nh-  0\n  1"
    );
    assert!(!server.dump().to_lowercase().contains("canary"));

    let keys = |from: usize, count: usize| -> Value {
        (from..from + count).map(|key| (format!("tokenledger.attr.k{key}"), "v")).collect()
    };
    let flood: Vec<_> =
        (0..50).map(|number| call(&format!("flood{number}"), keys(number * 40, 40))).collect();
    let reply = server.send_json("traces", &traces_request(json!({}), &flood));
    assert_eq!(reply["partialSuccess"]["rejectedSpans"], "0");
    assert!(reply.to_string().contains("1744 custom attributes were left out"), "{reply}");
    assert_eq!(
        server.text("SELECT count(), max(length(attributes)), uniqExactArray(mapKeys(attributes)) FROM usage WHERE request_id LIKE 'flood%'"),
        "50 32 256"
    );

    // A resend counts nothing twice, and no name is stored.
    server.send_json("traces", &traces_request(json!({}), &flood));
    let odd = call("odd", json!({"tokenledger.attr.CANARY key": "v"}));
    server.send_json("traces", &traces_request(json!({"canary_key": "v", "host.id": "v"}), &[odd]));
    let quality = sandbox.json("report quality");
    let row = |row: &Value| format!("{} {} {}", row["reason"], row["calls"], row["attributes"]);
    assert_eq!(
        Vec::from_iter(quality["dropped_attributes"].as_array().unwrap().iter().map(row)),
        [
            r#""too_many_in_upload" 42 1344"#,
            r#""too_many_on_call" 50 400"#,
            r#""invalid_key" 1 1"#,
            r#""private_name" 1 1"#
        ]
    );
    assert!(sandbox.say("report quality").contains("without 1,746 custom attributes"));
    assert!(!server.dump().to_lowercase().contains("canary"));
}

#[test]
fn a_wide_resource_cannot_become_gigabytes_of_rows() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    let wide: Value = (0..32).map(|key| (format!("k{key:063}"), "v".repeat(5000))).collect();
    let calls: Vec<_> =
        (1..=4000).map(|id| span(id, 0, time(NOON), chat("", 1, json!({})))).collect();
    let reply = server.send_json("traces", &traces_request(wide, &calls)).to_string();
    assert!(reply.contains("over 32 MiB"), "{reply}");
    assert_eq!(
        server.text("SELECT count() < 4000, max(length(mapValues(attributes)[1])) FROM usage"),
        "1 255"
    );
}

/// `lead` starts two builders, of which one starts a reviewer and the other fails.
fn send_runs(server: &Server) {
    let runs = [
        ("a0", "", "lead", 1, "success"),
        ("b1", "a0", "builder", 2, "success"),
        ("b2", "a0", "builder", 4, "failure"),
        ("c3", "b1", "reviewer", 8, ""),
    ];
    for (minute, (id, parent, agent, usd, outcome)) in runs.into_iter().enumerate() {
        let at = time(&format!("2026-08-12T12:0{minute}:00Z"));
        let resource = json!({
            "tokenledger.run_id": id, "tokenledger.parent_run_id": parent, "tokenledger.agent": agent,
            "tokenledger.ticket": "PRX-42", "tokenledger.pr": "7", "customer": if usd < 4 { "acme" } else { "globex" },
        });
        server.send_spans(resource, &[span(1, 0, at, chat(id, usd * 1_000_000, json!({})))]);
        if !outcome.is_empty() {
            let (run_id, parent_run_id, outcome) = (id.into(), parent.into(), outcome.into());
            server.send_records(
                "ci",
                vec![to_log_record(&Run { run_id, parent_run_id, outcome, ..Run::at(at) })],
            );
        }
    }
}

#[test]
fn costs_roll_up_the_tree_in_the_report_and_on_the_dashboard() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    assert!(sandbox.run(&["report", "agents"]).contains("tokenledger run --agent"));
    send_runs(&server);
    assert_eq!(
        server.text("SELECT run_id, root_run_id, depth, own_value_usd, value_usd, outcome FROM runs ORDER BY 1"),
        "a0 a0 0 1 15 success\nb1 a0 1 2 10 success\nb2 a0 1 4 4 failure\nc3 a0 2 8 8 "
    );

    let text = sandbox.run(&["report", "agents"]);
    let tree =
        ["\nlead PRX-42", "\n├ builder PRX-42", "\n│ └ reviewer PRX-42", "\n└ builder PRX-42"];
    assert!(tree.map(|line| text.find(line).expect(&text)).is_sorted(), "{text}");
    assert!(!sandbox.run(&["report", "agents", "--no-value"]).contains('$'));
    let figures = |rows: &Value| -> Vec<String> {
        let row = |row: &Value| {
            format!("{} {} {}", row["name"], row["value_usd"], row["usd_per_success"])
        };
        rows.as_array().unwrap().iter().map(row).collect()
    };
    let report = sandbox.json("report agents");
    assert_eq!(
        figures(&report["rows"]),
        [r#""reviewer" 8 null"#, r#""builder" 6 6"#, r#""lead" 1 1"#]
    );
    assert_eq!(figures(&report["tickets"]), [r#""PRX-42" 15 7.5"#]);
    assert_eq!(figures(&report["pull_requests"]), [r#""7" 15 7.5"#]);
    let by = |dimension| figures(&sandbox.json(&format!("report agents --by {dimension}"))["rows"]);
    assert_eq!(by("attr:customer"), [r#""globex" 12 null"#, r#""acme" 3 1.5"#]);
    assert_eq!(by("Outcome"), [r#""" 8 null"#, r#""failure" 4 null"#, r#""success" 3 1.5"#]);
    assert!(
        sandbox.run(&["report", "agents", "--by", "attr:it's\\"]).contains("Some have: customer.")
    );
    assert!(
        fail(&mut sandbox.command(&["report", "agents", "--since", "soon"])).contains("--since")
    );

    Dashboard::open(
        &server,
        "agents",
        (time("2026-08-10T00:00:00Z"), time("2026-08-17T00:00:00Z")),
    )
    .choose("breakdown", &["attr:customer"])
    .shows("Agents in the range", &["15 | 0 | 4 | 0.5 | 7.5 | 0"])
    .shows(
        "Breakdown",
        &[
            "globex | default | 2 | 12000000 | 2 | 0 | - | 12 | 12",
            "acme | default | 2 | 3000000 | 2 | 2 | 1.5 | 3 | 3",
        ],
    )
    .shows("Value by ${breakdown:text}", &["* | acme | 3", "* | globex | 12"])
    .shows(
        "Runs",
        &[
            "lead | - | PRX-42 | a0 | * | 0 | success | 4 | 1 | 15 | a0,b1,b2,c3, | ...",
            "└ builder | - | PRX-42 | b1 | * | 0 | success | 2 | 2 | 10 | b1,c3, | ...",
            "· └ reviewer | - | PRX-42 | c3 | * | - | - | 1 | 8 | 8 | c3, | ...",
            "└ builder | - | PRX-42 | b2 | * | 0 | failure | 1 | 4 | 4 | b2, | ...",
        ],
    );

    for (id, parent) in [("e1", "e2"), ("e2", "e1")] {
        let resource = json!({"tokenledger.run_id": id, "tokenledger.parent_run_id": parent});
        server.send_spans(resource, &[span(1, 0, time(NOON), chat(id, 1_000_000, json!({})))]);
    }
    assert_eq!(
        server.text("SELECT sum(value_usd) FROM runs WHERE depth = 0"),
        "17",
        "a cycle loses nothing"
    );
}
