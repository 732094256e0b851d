//! The real client's sessions, against the API's ledger and the log of its hooks.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use serde_json::Value;

use super::{canaries, export, fields, hook, report, says, text};
use crate::support::{Sandbox, fail, fixtures, read_json};

const CAPTURES: [&str; 5] = ["subagents", "hooks", "tools", "branch", "interactive"];
const NESTED: &str = "74a9b394-7eca-46fb-97b8-25f416e6ffc8";
const PARALLEL: &str = "f5459709-955e-4ec9-9abf-00cdda53a3af";

/// What the API served, by session.
fn served() -> BTreeMap<String, Vec<Value>> {
    let mut sessions = BTreeMap::<_, Vec<_>>::new();
    for name in CAPTURES {
        let truth = read_json(fixtures().join("captures").join(name).join("truth.json"));
        for request in truth["requests"].as_array().unwrap() {
            if request["usage"].is_object() {
                let session = request["session_id"].as_str().unwrap().to_owned();
                sessions.entry(session).or_default().push(request.clone());
            }
        }
    }
    sessions
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is no count"))
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

#[track_caller]
fn agrees(report: &Value, served: &[&Value]) {
    let mut tools = BTreeMap::new();
    for call in served.iter().flat_map(|request| list(&request["tool_calls"])) {
        *tools.entry(call["name"].as_str()).or_insert(0) += 1;
    }
    let counted =
        list(&report["tools"]).map(|tool| (tool["name"].as_str(), number(&tool["calls"])));
    assert_eq!(BTreeMap::from_iter(counted), tools);

    let (mut agents, mut by_main) = (BTreeSet::new(), 0);
    for request in served {
        match request["agent_id"].as_str().filter(|_| request["otel"]["query_source"] != "compact")
        {
            Some(agent) => drop(agents.insert(agent)),
            None => by_main += number(&request["usage"]["input_tokens"]),
        }
    }
    let mut hops = Vec::from_iter(list(&report["hops"]).flat_map(|hop| hop["agent_id"].as_str()));
    hops.sort_unstable();
    assert_eq!(hops, Vec::from_iter(agents));
    let main = list(&report["by_role"]).find(|role| role["name"] == "orchestrator").unwrap();
    assert_eq!(main["input_tokens"], by_main);
    assert_eq!(fields(&report["totals"], "requests partial"), format!("{} false", served.len()));

    let time = |key: &str| number(&report["time"][format!("{key}_ms")]);
    assert_eq!(time("model") + time("tool") + time("waiting") + time("other"), time("wall"));
}

#[test]
fn counts_and_spans_agree_with_the_truth_from_every_source() {
    let machine = Sandbox::new();
    let folders = CAPTURES.map(|name| fixtures().join("captures").join(name));
    let settings = format!("claude_dirs = {folders:?}\nprograms = ['ls', 'chmod']");
    machine.write("tokenledger/config.toml", settings);
    let server = machine.serve();
    assert!(
        fail(&mut machine.command(&["report", "run", "--no-catch-up"]))
            .contains("The ledger is empty")
    );
    export(&machine, &server);

    for (session, served) in served() {
        let transcribed = served.iter().filter(|request| request["in_transcript"] == true);
        agrees(&report(&machine, &[&session]), &Vec::from_iter(transcribed));
    }
    assert_eq!(report(&machine, &[])["subject"]["id"], "81c754d9-c6a4-4afa-aed8-f232971e0020");
    assert!(fail(&mut machine.command(&["report", "run", "7"])).contains("several ids"));

    // Each figure below is a difference of the transcripts' own timestamps.
    let parallel = report(&machine, &[PARALLEL]);
    assert_eq!(
        fields(&parallel["hops"], "hop phase shape duration_ms finished"),
        "general-purpose other background 1912 true; Explore plan background 630 true"
    );
    assert_eq!(fields(&parallel["time"], "wall_ms subagent_ms glue_ms"), "2504 1912 592");
    let interactive = report(&machine, &["917FA"]);
    assert_eq!(interactive["time"]["waiting_ms"], 2548 + 3362 + 12_757, "two prompts, /compact");
    let nested = report(&machine, &[NESTED]);
    assert_eq!(
        fields(&nested["hops"], "hop depth parent_hop shape duration_ms"),
        "canary-reviewer 1  foreground 579; general-purpose 2 canary-reviewer foreground 118"
    );
    assert_eq!(fields(&nested["files"], "path reads bytes tokens"), "CANARY_notes.md 3 400 300");
    assert_eq!(fields(&nested["programs"], "name calls failures"), "ls 1 1; chmod 1 1");
    assert_eq!(fields(&nested["test_runs"], "calls failures"), "1 0");
    assert_eq!(report(&machine, &[NESTED, "--no-names"])["files"][0]["path"], Value::Null);
    says(
        &text(&machine, NESTED),
        &["Total time 2.8s", "in canary-reviewer", "━", "CANARY_notes.md 3"],
    );

    folders.iter().for_each(|capture| server.send_capture(capture));
    for (session, served) in served() {
        agrees(&report(&machine, &[&session]), &Vec::from_iter(&served));
    }

    // The same log once more as a session of its own, which only the hooks saw.
    let log = fs::read_to_string(folders[1].join("hooks.jsonl")).unwrap();
    for line in log.lines() {
        hook(&machine, "claude-code", line);
        hook(&machine, "claude-code", line.replace(NESTED, "hooked"));
    }
    export(&machine, &server);
    let calls = format!(
        "SELECT count(), countIf(in_transcript AND in_otel AND in_hook) FROM tool_calls
         WHERE session_id = '{NESTED}'"
    );
    assert_eq!(server.text(&calls), "9 9");
    let (thrice, hooked) = (report(&machine, &[NESTED]), report(&machine, &["hooked"]));
    agrees(&thrice, &Vec::from_iter(&served()[NESTED]));
    assert_eq!(thrice["hops"], nested["hops"]);
    assert_eq!(thrice["files"], nested["files"]);

    let sorted =
        |rows: &Value, keys| BTreeSet::from_iter(fields(rows, keys).split("; ").map(str::to_owned));
    for (part, keys) in [
        ("hops", "agent_id agent_type parent_agent_id shape finished"),
        ("tools", "name calls"),
        ("files", "file_id reads bytes"),
        ("test_runs", "calls failures"),
    ] {
        assert_eq!(sorted(&hooked[part], keys), sorted(&nested[part], keys));
    }
    assert_eq!(hooked["time"]["missing_transcripts"], 3);

    // A transcript's span is the client's own measure, give or take the hooks that it ran.
    let events = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let mut measured = BTreeMap::new();
    for event in events.filter(|event| event["duration_ms"].is_u64()) {
        *measured.entry(event["tool_name"].to_string()).or_insert(0) +=
            number(&event["duration_ms"]);
        let agent = &event["tool_response"];
        if let Some(hop) = list(&nested["hops"]).find(|hop| hop["agent_id"] == agent["agentId"]) {
            assert!(number(&agent["totalDurationMs"]).abs_diff(number(&hop["duration_ms"])) < 150);
        }
    }
    for tool in list(&hooked["tools"]) {
        assert_eq!(tool["duration_ms"], measured[&tool["name"].to_string()]);
    }
    for tool in list(&nested["tools"]) {
        let slack = number(&tool["duration_ms"]) - measured[&tool["name"].to_string()];
        assert!(slack < 150 * number(&tool["calls"]), "{tool}");
    }
    assert_eq!(canaries(&server.dump()), ["CANARY_BRANCH", "CANARY_demo", "canary-reviewer"]);
}

#[test]
fn a_missing_transcript_makes_the_totals_partial_and_a_cut_one_is_unfinished() {
    let machine = Sandbox::new();
    let capture = fixtures().join("captures/subagents");
    for file in walkdir::WalkDir::new(capture.join("projects")) {
        let path = file.unwrap().into_path();
        let Ok(mut lines) = fs::read_to_string(&path) else { continue };
        if path.ends_with("agent-a4e827a4f72de0fda.jsonl") {
            let result = lines.rfind(r#""type":"tool_result""#).unwrap();
            lines.truncate(lines[..result].rfind('\n').unwrap() + 1);
        }
        if !path.ends_with("agent-a265e4f475d9207c9.jsonl") {
            machine.write(machine.path("claude").join(path.strip_prefix(&capture).unwrap()), lines);
        }
    }
    let server = machine.serve();
    export(&machine, &server);
    assert_eq!(
        fields(&report(&machine, &[])["hops"], "hop duration_ms finished in_transcript"),
        "general-purpose 1543 false true; Explore null null false"
    );
    says(
        &text(&machine, "latest"),
        &["UNFINISHED", "━?", "Unfinished", "Total (partial)", "partial: 1 missing transcript."],
    );
}
