//! Tokens for a relay, which sends for everyone, and for a scraper, which reads only metrics.

use reqwest::Method;
use serde_json::{Value, json};
use tokenledger_proto::forecast;

use crate::support::access::{status, words};
use crate::support::otlp::{JSON, claude_event, logs_request, time};
use crate::support::{Sandbox, Server, fail};

/// One batch of requests, each with its id, host and one attribute that says whose it is.
fn relay(server: &Server, token: &str, key: &str, requests: &[[&str; 3]]) -> Value {
    let resources = requests.iter().map(|[id, host, whose]| {
        let values = json!({
            "request_id": id, "session.id": id, "model": "claude-opus-5", "output_tokens": 1, key: whose,
        });
        let event = claude_event("api_request", time("2026-08-12T09:00:00Z"), values);
        let resource = json!({"service.name": "claude-code", "host.name": host});
        logs_request(resource, &[event])["resourceLogs"][0].take()
    });
    let batch = json!({"resourceLogs": Vec::from_iter(resources)});
    let reply =
        server.post("logs", JSON).bearer_auth(token).body(batch.to_string()).send().unwrap();
    assert_eq!(reply.status(), 200);
    reply.json().unwrap()
}

#[test]
fn a_relay_only_sends_and_a_scraper_only_reads_metrics() {
    let owner = Sandbox::new();
    let server = owner.serve_with_tokens();
    owner.say("workspace create crew --kind team");
    owner.say("workspace create solo");
    owner.say("workspace allow crew CANARY-a@example.com CANARY-b@example.com");
    let [crew, solo] = ["crew", "solo"]
        .map(|name| owner.say(&format!("token create collector --relay --workspace {name}")));
    let scraper = owner.say("token create prometheus --scraper");
    let wrong = words("token create wrong --scraper --workspace crew");
    assert!(fail(&mut owner.command(&wrong)).contains("has no workspace"));
    let listed = owner.say("token list");
    assert!(listed.contains("relay") && listed.contains("scraper"), "{listed}");

    // A stranger's record costs only itself.
    let requests = [
        ["a", "one", "CANARY-a@example.com"],
        ["stray", "two", "CANARY-c@example.com"],
        ["b", "", "canary-B@example.com"],
    ];
    let reply = relay(&server, &crew, "user.email", &requests).to_string();
    assert!(reply.contains("does not list") && !reply.contains("CANARY"), "{reply}");
    let account = "user.account_uuid";
    assert_eq!(relay(&server, &solo, account, &[["c", "three", "pinned"]]), json!({}));
    let reply = relay(&server, &solo, account, &[["other", "x", "other"], ["d", "four", "pinned"]]);
    assert!(reply.to_string().contains("another Claude account"), "{reply}");
    assert_eq!(
        server.text("SELECT request_id, machine FROM usage ORDER BY 1"),
        "a one\nb collector\nc three\nd four"
    );
    assert_eq!(server.text("SELECT uniqExact(owner) FROM usage WHERE owner != ''"), "2");
    assert_eq!(
        server.text("SELECT DISTINCT workspace, reason FROM refusals ORDER BY 1"),
        "crew email_not_listed\nsolo other_account"
    );
    owner.assert_keeps_no_canary(&server);

    let ask = |token: &str, method: Method, path: &str| {
        let request = server.client.request(method, server.url("http") + path);
        status(request.bearer_auth(token).json(&json!({})))
    };
    assert_eq!([&scraper, &crew].map(|token| ask(token, Method::GET, "/metrics")), [200, 403]);
    let access = |path| format!("/access/v1/{path}");
    let reads = ["owner", "arrivals", "dashboard-link", "history/request_facts"].map(access);
    for path in reads.iter().map(String::as_str).chain([forecast::ROUTE]) {
        assert_eq!([&scraper, &crew].map(|it| ask(it, Method::POST, path)), [403; 2], "{path}");
    }
    for path in ["/v1/logs", "/v1/metrics", "/v1/traces", &access("ledger")] {
        assert_eq!(ask(&scraper, Method::POST, path), 403, "{path}");
    }
    for method in [Method::GET, Method::DELETE] {
        assert_eq!(ask(&scraper, method, &access("membership")), 403);
    }
    assert_eq!(ask(&scraper, Method::GET, "/dashboards/api/ledger"), 401);
    let select = server.client.post(server.url("sql")).bearer_auth(&scraper).body("SELECT 1");
    assert!(matches!(status(select), 401 | 403));
    owner.say("token revoke prometheus");
    assert_eq!(ask(&scraper, Method::GET, "/metrics"), 401);
}
