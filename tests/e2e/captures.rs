//! The real client's transcripts and telemetry, against the ledger of the API that served it.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{Sandbox, Server, fixture_folders, read_json};

/// What the API served, as rows of `usage`.
fn served() -> Vec<Value> {
    let truths = fixture_folders("captures")
        .into_iter()
        .map(|capture| read_json(capture.join("truth.json")));
    let requests = truths.flat_map(|truth| truth["requests"].as_array().unwrap().clone());
    let mut rows: Vec<Value> = requests
        .filter(|request| {
            request["usage"].is_object()
                && (request["in_transcript"] == true || request["in_otel"] == true)
        })
        .map(|request| {
            let usage = &request["usage"];
            let hour = usage["cache_creation"]["ephemeral_1h_input_tokens"].as_u64().unwrap_or(0);
            // For a broken stream the client's estimate can exceed the one token that was sent.
            let output =
                usage["output_tokens"].as_u64().max(request["otel"]["output_tokens"].as_u64());
            json!([
                request["session_id"],
                request["model"],
                usage["input_tokens"],
                output,
                usage["cache_read_input_tokens"],
                usage["cache_creation_input_tokens"].as_u64().unwrap() - hour,
                hour,
                request["in_transcript"],
                request["in_otel"],
            ])
        })
        .collect();
    rows.sort_by_key(Value::to_string);
    rows
}

fn stored(server: &Server) -> Vec<Value> {
    let sql = "SELECT session_id, model, input_tokens, output_tokens, cache_read_tokens, cache_write_5m_tokens, \
               cache_write_1h_tokens, in_transcript, in_otel FROM usage WHERE requests = 1";
    let mut rows: Vec<Value> = server
        .query(sql, "JSONCompactEachRow")
        .lines()
        .map(|row| serde_json::from_str(row).unwrap())
        .collect();
    rows.sort_by_key(Value::to_string);
    rows
}

fn send_telemetry(server: &Server) {
    fixture_folders("captures").iter().for_each(|capture| server.send_capture(capture));
}

/// From a fresh home each time, so that everything is sent.
fn send_transcripts(server: &Server, privacy: &str) {
    let sandbox = Sandbox::new();
    // The same machine each time, so that it hashes paths alike.
    sandbox.write("tokenledger/state/salt", "salt");
    sandbox.write("tokenledger/state/machine.json", r#"{"version":1,"id":"id","name":"laptop"}"#);
    let mut export = sandbox.command(&[
        "export",
        "--machine",
        "laptop",
        "--privacy",
        privacy,
        "--endpoint",
        &server.url("http"),
    ]);
    for capture in fixture_folders("captures") {
        export.arg("--claude-dir").arg(capture);
    }
    crate::support::succeed(&mut export);
}

fn every_view(server: &Server) -> Vec<String> {
    let views = [
        "usage",
        "errors",
        "limit_hits",
        "compactions",
        "turns",
        "client_totals",
        "tool_calls",
        "activity",
    ];
    views
        .iter()
        .map(|view| server.text(&format!("SELECT * FROM {view} ORDER BY toString(tuple(*))")))
        .collect()
}

#[test]
fn either_order_and_any_resend_give_the_true_ledger() {
    let (one, other) = (Sandbox::new(), Sandbox::new());
    let (transcripts_first, telemetry_first) = (one.serve(), other.serve());
    send_transcripts(&transcripts_first, "standard");
    send_telemetry(&transcripts_first);
    send_telemetry(&telemetry_first);
    send_transcripts(&telemetry_first, "standard");

    assert_eq!(stored(&transcripts_first), served());
    assert_eq!(transcripts_first.text("SELECT * FROM skipped_lines"), "");
    let ledger = every_view(&transcripts_first);
    assert_eq!(every_view(&telemetry_first), ledger);
    let server = telemetry_first;
    send_telemetry(&server);
    send_transcripts(&server, "standard");
    assert_eq!(every_view(&server), ledger);

    assert_eq!(server.text("SELECT DISTINCT machine, project FROM usage"), "laptop CANARY_demo");
    let words = regex::Regex::new(r"(?i)[\w/-]*canary[\w/-]*").unwrap();
    // A project's key is its directory's hash and its name.
    let dump = regex::Regex::new("[0-9a-f]{8}-[0-9a-f]{12}/")
        .unwrap()
        .replace_all(&server.dump(), "")
        .into_owned();
    let found: BTreeSet<&str> = words.find_iter(&dump).map(|word| word.as_str()).collect();
    let names = server.text(
        "SELECT DISTINCT arrayJoin([project, branch, subagent_type, skill, plugin, 'canary_repo']) FROM usage",
    );
    assert!(found.iter().all(|word| names.lines().any(|name| name == *word)), "{found:?}");

    // We part from the client only where our facts differ: it prices the model that it asked
    // for, guesses at an unknown one, and alone knows how many searches a side request made.
    let disagreements = "SELECT any(model), any(query_source) FROM usage GROUP BY request_id \
        HAVING max(in_otel) AND ifNull(abs(sum(value_usd) - sum(reported_usd)) > 1e-6, 1) ORDER BY ALL";
    assert_eq!(
        server.text(disagreements),
        "claude-opus-5-6 web_search_tool\ngateway-model-name sdk\nsome-new-model sdk"
    );
}

#[test]
fn strict_privacy_stores_nothing_private_from_either_source() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    send_transcripts(&server, "strict");
    send_telemetry(&server);
    assert_eq!(stored(&server), served());
    assert!(!server.dump().to_lowercase().contains("canary"));
}
