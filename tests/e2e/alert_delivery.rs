//! How alerts and the digest reach their channels.

use jiff::Timestamp;
use jiff::tz::{self, TimeZone};
use serde_json::{Value, json};
use tokenledger_proto::Record;
use tokenledger_proto::otlp::to_log_record;
use tokenledger_proto::records::Request;

use crate::alert_rules::{minutes_ago, request};
use crate::support::inbox::{Inbox, hours_to_noon};
use crate::support::spans::{chat, span, traces_request};
use crate::support::{Sandbox, eventually, fail, succeed};

const MAIL: &str = "email = 'Ops <ops@example.test>'
    smtp = { host = '127.0.0.1', port = SMTP_PORT, security = 'none', from = 'ledger@example.test' }";

#[test]
fn names_stay_text_in_every_channel() {
    let (sandbox, inbox) = (Sandbox::new(), Inbox::start());
    let settings = format!(
        "[alerts]\nslack = 'URL/slack'\nwebhook = 'URL/hook'\n{MAIL}
        rules.lines.sql = \"SELECT 'a\\\\r\\\\nBcc: x@example.test' AS subject FROM usage\""
    );
    inbox.configure(&sandbox, &settings);
    let mut serve = sandbox.command(&["serve"]);
    let server = sandbox.start(serve.env("TOKENLEDGER_ALERTS_WEBHOOK_TOKEN", "secret\n"));
    server
        .send_records("=?utf-8?q?x?=", vec![request("<!here> *a* & \"b\"", 60, Timestamp::now())]);

    let runaway = "Runaway session in <!here> *a* & \"b\" on =?utf-8?q?x?=";
    assert_eq!(inbox.titles("/hook", 2), [runaway, "lines: a  Bcc: x@example.test"]);
    assert_eq!(inbox.received("/hook")[0].headers["authorization"], "Bearer secret");

    let slack = inbox.accepted("/slack", 2);
    assert!(json!(slack).to_string().contains("in &lt;!here&gt; *a* &amp; "), "{slack:?}");
    for body in slack {
        assert!(!body.to_string().contains(['<', '>']) && body["mrkdwn"] == false, "{body}");
        assert!(
            body["blocks"].as_array().unwrap().iter().all(|it| it["text"]["type"] == "plain_text")
        );
    }
    for letter in inbox.letters(2) {
        let (headers, _) = letter.split_once("\n\n").unwrap();
        assert!(headers.contains("Content-Type: text/plain"), "{letter}");
        assert!(!letter.contains("\nBcc") && !headers.contains("=?utf-8?q?"), "{letter}");
    }
}

#[test]
fn a_failing_channel_is_retried_holds_up_nothing_and_keeps_its_secrets() {
    let (sandbox, inbox) = (Sandbox::new(), Inbox::start());
    let settings = "[alerts]
        slack = 'URL/CANARY?key=CANARY'
        webhook = 'URL/hook'
        channels.stuck.webhook = 'URL/hang'
        rules.each = { usd = 1, period = 'day', each = 'project' }";
    inbox.configure(&sandbox, settings);
    inbox.answer("/CANARY", 500, "Cannot POST /CANARY");
    let server = sandbox.serve();
    server.send_records("laptop", vec![request("a", 1, Timestamp::now())]);
    eventually("the stuck channel", || inbox.received("/hang").pop());
    server.send_records("laptop", vec![request("b", 1, Timestamp::now())]);
    inbox.accepted("/hook", 2);

    let retried =
        "SELECT DISTINCT state, error FROM alerts WHERE channel = 'slack' AND attempts > 1";
    let failure =
        eventually("a retry", || Some(server.text(retried)).filter(|row| !row.is_empty()));
    assert_eq!(failure, "waiting the answer was 500 Internal Server Error");
    let test = fail(&mut sandbox.command(&["alerts", "test", "slack", "webhook"]));
    assert!(test.contains("cannot deliver to slack: the answer was 500"), "{test}");
    assert_eq!(inbox.accepted("/hook", 3)[2]["kind"], "test");
    let everything = [test, server.log(), server.dump(), sandbox.say("alerts list")].concat();
    assert!(!everything.contains("CANARY"), "{everything}");
    server.stop();

    inbox.answer("/CANARY", 200, "ok");
    let server = sandbox.serve();
    let delivered = "SELECT count() FROM alerts WHERE channel = 'slack' AND state = 'delivered'";
    eventually("the deliveries", || (server.text(delivered) == "2").then_some(()));
    assert_eq!((inbox.accepted("/CANARY", 2).len(), inbox.received("/hook").len()), (2, 3));
}

#[test]
fn a_setting_in_the_wrong_shape_is_refused_without_its_secret() {
    let sandbox = Sandbox::new();
    for (settings, expected) in [
        ("alerts.channels.ops = 'http://127.0.0.1/CANARY'", "alerts.channels.ops: "),
        ("alerts.smtp = 'smtp://me:CANARY@127.0.0.1'", "alerts.smtp: "),
        ("alerts.slack = 'CANARY'", "alerts.slack: the address must be a URL"),
        ("alerts.slak = 'CANARY'", "slak"),
        ("digest.api_key = ['CANARY']", "digest.api_key: write one value"),
    ] {
        sandbox.write("tokenledger/config.toml", settings);
        let message = fail(&mut sandbox.command(&["serve"]));
        assert!(message.contains(expected) && !message.contains("CANARY"), "{message}");
    }
}

#[test]
fn receivers_side_by_side_send_each_alert_once_to_its_workspaces_channels() {
    let (first, inbox) = (Sandbox::on_server(), Inbox::start());
    let second = Sandbox::on(first.clickhouse.as_ref().unwrap());
    let settings = "[alerts]
        webhook = 'URL/all'
        channels.acme = { webhook = 'URL/acme', workspaces = 'acme' }
        rules.each = { usd = 2, period = 'day', each = 'agent' }";
    let servers = [&first, &second].map(|sandbox| {
        inbox.configure(sandbox, settings);
        sandbox.serve()
    });
    first.say(&format!("workspace create acme --timezone={:+03}:00", hours_to_noon()));
    let token = first.say("token create ci --workspace acme");
    let spans = |agents: std::ops::Range<u64>| -> Vec<Value> {
        let call = |id: u64| {
            chat(&id.to_string(), 2_000_000, json!({"tokenledger.agent": format!("bot{id}")}))
        };
        agents.map(|id| span(id, 0, Timestamp::now(), call(id))).collect()
    };
    // Both are woken at once by the same rows, and again by the next.
    for agents in [1..5, 5..9] {
        let (request, count) = (traces_request(json!({}), &spans(agents.clone())), agents.end - 1);
        std::thread::scope(|scope| {
            for server in &servers {
                let post = server.post("traces", "application/json").bearer_auth(&token);
                scope.spawn(|| {
                    post.body(request.to_string()).send().unwrap().error_for_status().unwrap()
                });
            }
        });
        inbox.accepted("/acme", count as usize);
    }
    servers[1].send_spans(json!({}), &spans(9..10));
    inbox.accepted("/all", 9);
    servers.into_iter().for_each(|server| server.stop());

    let title = |id| format!("[acme] Daily budget for agent bot{id} reached");
    let mut expected: Vec<_> = (1..9).map(title).collect();
    assert_eq!(inbox.titles("/acme", 8), expected);
    expected.insert(0, "Daily budget for agent bot9 reached".into());
    assert_eq!(inbox.titles("/all", 9), expected);
}

#[test]
fn the_digest_is_weekly_and_only_aggregates_go_out() {
    let (sandbox, inbox) = (Sandbox::new(), Inbox::start());
    let today = Timestamp::now().to_zoned(TimeZone::fixed(tz::offset(hours_to_noon())));
    let configure = |more: &str| {
        let digest = format!("api_url = 'URL'\nday = '{}'\n{more}", today.strftime("%a"));
        inbox.configure(&sandbox, &format!("alerts.webhook = 'URL/hook'\n[digest]\n{digest}"));
    };
    configure("");
    let server = sandbox.serve();
    let days_ago = |days: i64| minutes_ago(days * 24 * 60);
    let mut records = [(10, 8), (5, 7), (25, 1), (9, 0)]
        .map(|(usd, days)| request("CANARY", usd, days_ago(days)))
        .to_vec();
    let (request_id, model) = ("req_own".into(), "CANARY-tuned".into());
    records.push(to_log_record(&Request {
        request_id,
        model,
        input_tokens: 5,
        ..Request::at(days_ago(2))
    }));
    server.send_records("CANARY", records);

    // A key that is there for another purpose is not used.
    succeed(sandbox.command(&["digest"]).env("ANTHROPIC_API_KEY", "other"));
    let plain = inbox.accepted("/hook", 1)[0]["text"].as_str().unwrap().to_owned();
    for line in [
        "Value at API prices: $30.00, up 200% from $10.00\n",
        "Activity: 3 requests, 30,000,005 tokens, 1 session, 1 project, 1 machine\n",
        "Models: claude-haiku-4-5 $30.00\n",
        "With no price: 1 call\n",
        "unpriced model",
    ] {
        assert!(plain.contains(line), "{plain}");
    }
    configure("enabled = true\napi_key = 'the-key'");
    let dry_run = sandbox.json("digest --dry-run");
    assert!(sandbox.say("digest --dry-run").contains(&plain));
    assert_eq!((inbox.received("/v1/messages").len(), inbox.received("/hook").len()), (0, 1));
    server.stop();

    let content =
        json!([{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "Use\ntripled."}]);
    inbox.answer("/v1/messages", 200, json!({"content": content, "stop_reason": "end_turn"}));
    let server = sandbox.serve();
    let scheduled = &inbox.accepted("/hook", 2)[1];
    assert_eq!(scheduled["text"], format!("Claude's summary: Use tripled.\n\n{plain}"));
    let call = &inbox.received("/v1/messages")[0];
    assert_eq!(call.body, dry_run[0]["payload"]);
    assert_eq!(
        [&call.headers["x-api-key"], &call.headers["anthropic-version"]],
        ["the-key", "2023-06-01"]
    );
    assert!(!format!("{} {scheduled}", call.body).contains("CANARY"));
    assert_eq!(server.text("SELECT rule, kind FROM alerts"), "digest digest");

    inbox.answer("/v1/messages", 401, json!({"error": {"type": "authentication_error"}}));
    let refused = fail(&mut sandbox.command(&["digest"]));
    assert!(refused.contains("401 Unauthorized (authentication_error)"), "{refused}");
    assert_eq!(inbox.accepted("/hook", 3)[2]["text"], plain);
}
