//! Which price a call gets: spellings, tiers, overrides, discounts and catalogues.

use std::fs;
use std::sync::{Arc, Mutex};

use axum::http::StatusCode;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokenledger_proto::Record;
use tokenledger_proto::otlp::to_log_record;
use tokenledger_proto::records::Request;
use tokenledger_store::prices::canonical_model;

use crate::support::otlp::{claude_event, logs_request, time};
use crate::support::spans::{chat, span};
use crate::support::{Sandbox, Server, eventually, fail, on_both_back_ends};

const NOON: &str = "2026-11-10T12:00:00Z";
const PRICES: &str = "tokenledger/prices.toml";
const CATALOGUE: &str = "tokenledger/state/catalogue-prices.json";
const VALUES: &str = "SELECT request_id, round(value_usd, 6) FROM usage ORDER BY request_id";

/// Each model, what a million of its output tokens are worth, and its spellings.
const SPELLINGS: &[(&str, &str, &[&str])] = &[
    (
        "claude-sonnet-4-5",
        "15",
        &[
            "anthropic/claude-sonnet-4.5",
            "claude-4.5-sonnet",
            "claude-4-5-sonnet-20250929",
            "Claude Sonnet 4.5",
            "claude-sonnet-4-5@20250929",
            "claude-sonnet-4-5-latest",
            "claude-sonnet-4.5:thinking",
            "sonnet-4.5",
            "claude-4.5-sonnet-thinking",
            "CLAUDE_SONNET_4_5_20250929_V1_0",
            "databricks-claude-sonnet-4-5",
            "global.anthropic.claude-sonnet-4-5-20250929-v1:0[1m]",
            "anthropic--claude-4.5-sonnet",
            "openrouter,anthropic/claude-sonnet-4.5",
            "anthropic:claude-sonnet-4-5",
            "gemini-claude-sonnet-4-5",
            "system.ai.claude-sonnet-4-5",
            "claude-sonnet-4.5-1m",
            "claude-sonnet-4.5-1m-internal",
            "publishers/anthropic/models/claude-sonnet-4-5@default",
        ],
    ),
    (
        "claude-sonnet-4-5",
        "16.5",
        &[
            "bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0",
            "in.anthropic.claude-sonnet-4-5",
            "arn:aws:bedrock:eu-west-1:123456789012:inference-profile/eu.anthropic.claude-sonnet-4-5-20250929-v1:0",
        ],
    ),
    (
        "claude-sonnet-4-5",
        "18",
        &["bedrock/us-gov-west-1/anthropic.claude-sonnet-4-5-20250929-v1:0"],
    ),
    (
        "claude-sonnet-4",
        "15",
        &["claude-sonnet-4-20250514", "claude-4-sonnet", "claude-sonnet-4-0", "claude-sonnet-4.0"],
    ),
    (
        "claude-3-5-sonnet",
        "15",
        &[
            "claude-3.5-sonnet",
            "claude-sonnet-3.5",
            "claude-3-5-sonnet-v2@20241022",
            "claude-3.5-sonnet:beta",
        ],
    ),
    ("claude-3-haiku", "1.25", &["anthropic.claude-3-haiku-20240307-v1:0:200k", "claude-haiku-3"]),
    ("claude-opus-4-1", "75", &["claude-opus-4.1", "claude-4.1-opus"]),
    (
        "claude-opus-5-5",
        "20",
        &["Claude-Opus-5.5[1m]", "claude-opus-5-5-v1", "claude-5.5-opus-high"],
    ),
    ("claude-opus-5-5", "40", &["claude-opus-5-5-fast", "azure_ai/claude-opus-5.5-fast[1m]"]),
    (
        "claude-mythos-preview",
        "125",
        &["claude-mythos-preview", "global.anthropic.claude-mythos-preview-v1"],
    ),
    (
        "gpt-5.5",
        "30",
        &[
            "openai/GPT-5.5",
            "gpt-5-5",
            "gpt-5.5-2026-04-23",
            "gpt-5.5-high",
            "gpt-5.5(xhigh)",
            "us.openai.gpt-5.5",
            "gpt5.5",
        ],
    ),
    ("gpt-5.1-codex-max", "10", &["gpt-5.1-codex-max", "databricks-gpt-5-1-codex-max"]),
    ("gpt-5-pro", "120", &["gpt-5-pro-2025-10-06"]),
    ("gpt-4o", "10", &["gpt-4o-2024-08-06"]),
    ("gpt-4o-2024-05-13", "15", &["azure/gpt-4o-2024-05-13"]),
    ("gpt-3.5-turbo", "1.5", &["gpt-35-turbo"]),
    ("o1", "60", &["o1-2024-12-17"]),
    ("o3-mini", "4.4", &["o3-mini-high"]),
    ("gemini-3-flash", "3", &["models/gemini-3-flash", "databricks-gemini-3-flash"]),
    ("gemini-3.1-pro-preview-customtools", "12", &["gemini-3.1-pro-preview-customtools"]),
    (
        "glm-4.7",
        "2.2",
        &[
            "z-ai/glm-4.7:nitro",
            "zai.glm-4.7",
            "accounts/fireworks/models/glm-4p7",
            "zai-org/GLM-4.7-maas",
            "glm-4-7-251222",
        ],
    ),
    (
        "kimi-k2.5",
        "3",
        &["moonshotai/Kimi-K2.5", "moonshotai.kimi-k2.5", "kimi-k2p5", "kimi-k2.5:cloud"],
    ),
    ("kimi-k2-thinking", "2.5", &["moonshot.kimi-k2-thinking"]),
    ("minimax-m2.5", "1.2", &["MiniMax-M2.5"]),
    ("qwen3.7-max", "7.5", &["qwen/qwen3.7-max-2026-06-08", "qwen-3-7-max"]),
    ("grok-4.3", "2.5", &["x-ai/grok-4.3-latest", "grok-4-3"]),
    ("grok-4-fast", "0.5", &["xai.grok-4-fast"]),
    ("deepseek-v3.2", "0.4", &["deepseek.v3.2", "deepseek-ai/DeepSeek-V3.2"]),
    ("deepseek-r1", "2.19", &["us.deepseek.r1-v1:0"]),
    // None of these may take a neighbour's price.
    ("claude-opus-4-99", r"\N", &["claude-opus-4.99"]),
    ("claude-opus", r"\N", &["opus", "claude-opus-latest"]),
    ("claude-opus-5-mini", r"\N", &["claude-opus-5-mini"]),
    ("qwen3-14b-claude-4.5-opus", r"\N", &["Qwen3-14B-Claude-4.5-Opus"]),
    ("glm-4.7:free", r"\N", &["z-ai/glm-4.7:free"]),
    ("glm-5.3-fast", r"\N", &["glm-5p3-fast"]),
    ("deepseek-r1:latest", r"\N", &["deepseek-r1:latest"]),
    ("ft:gpt-4o:crew::a1", r"\N", &["ft:gpt-4o:crew::a1"]),
    ("opus-mt-en-de", r"\N", &["opus-mt-en-de"]),
];

fn call(id: &str, model: &str, at: Timestamp) -> Request {
    Request {
        request_id: id.into(),
        model: model.into(),
        output_tokens: 1_000_000,
        ..Request::at(at)
    }
}

fn send(server: &Server, requests: &[Request]) {
    server.send_records("laptop", requests.iter().map(to_log_record).collect());
}

#[test]
fn every_spelling_and_tier_finds_its_price() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    let all =
        SPELLINGS.iter().flat_map(|(model, usd, ids)| ids.iter().map(move |id| (id, model, usd)));
    let requests = (100..)
        .zip(all.clone())
        .map(|(number, (id, ..))| call(&format!("r{number}"), id, time(NOON)));
    send(&server, &Vec::from_iter(requests));
    let found =
        server.text("SELECT canonical_model, round(value_usd, 6) FROM usage ORDER BY request_id");
    assert_eq!(found.lines().count(), all.clone().count());
    for ((id, model, usd), found) in all.zip(found.lines()) {
        assert_eq!(found, format!("{model} {usd}"), "{id}");
        assert_eq!(canonical_model(id), *model, "{id} in a price file");
    }
    assert_eq!(
        server.text("SELECT DISTINCT speed, value_usd FROM usage WHERE model LIKE 'claude%-fast'"),
        "fast 40"
    );

    let prompt =
        |id, input_tokens| Request { input_tokens, ..call(id, "qwen3-coder-plus", time(NOON)) };
    let tier = |id, model, tier: &str| Request {
        service_tier: tier.into(),
        ..call(id, model, time(NOON))
    };
    send(
        &server,
        &[
            prompt("t-qwen-1", 32_000),
            prompt("t-qwen-2", 100_000),
            prompt("t-qwen-3", 200_000),
            prompt("t-qwen-4", 300_000),
            tier("t-claude-priority", "claude-opus-5", "priority"),
            tier("t-gateway-flex", "gpt-5.5", "flex"),
        ],
    );
    let sdk = |number, id, model: &str, mut more: Value| {
        (more["gen_ai.request.model"], more["gen_ai.usage.output_tokens"]) =
            (model.into(), 1_000_000.into());
        span(number, 0, time(NOON), chat(id, 0, more))
    };
    let host = |host: &str| json!({"server.address": host});
    server.send_spans(json!({}), &[
        sdk(1, "t-sdk-asked", "gpt-5.5", json!({"openai.request.service_tier": "Flex"})),
        sdk(2, "t-sdk-served", "gpt-5.5", json!({"openai.request.service_tier": "priority", "openai.response.service_tier": "default"})),
        sdk(3, "t-vertex-global", "claude-opus-5", host("aiplatform.googleapis.com")),
        sdk(4, "t-vertex-region", "claude-opus-5", host("us-east5-aiplatform.googleapis.com")),
        sdk(5, "t-vertex-regions", "claude-opus-5", host("aiplatform.eu.rep.googleapis.com")),
        sdk(6, "t-vertex-gemini", "gemini-2.5-pro", host("us-east5-aiplatform.googleapis.com")),
    ]);
    assert_eq!(
        server.text("SELECT request_id, round(value_usd, 6) FROM usage WHERE request_id LIKE 't-%' ORDER BY 1"),
        "t-claude-priority 25\nt-gateway-flex 15\nt-qwen-1 5.032\nt-qwen-2 9.18\nt-qwen-3 15.6\nt-qwen-4 61.8\n\
         t-sdk-asked 15\nt-sdk-served 30\nt-vertex-gemini 10\nt-vertex-global 25\nt-vertex-region 27.5\nt-vertex-regions 27.5"
    );

    let codex = |tier: &str| {
        let mut event = claude_event(
            "codex.sse_event",
            time(NOON),
            json!({
                "event.kind": "response.completed", "model": "gpt-5.5", "conversation.id": format!("c{tier}"),
                "input_token_count": "100000", "output_token_count": "1000",
                "service_tier": tier, "ttft_ms": 420, "model_reasoning_effort": "xhigh",
            }),
        );
        event["body"] = Value::Null;
        event
    };
    let events = ["", "fast", "flex", "priority"].map(codex);
    server.send_json("logs", &logs_request(json!({"service.name": "codex_cli_rs"}), &events));
    assert_eq!(
        server.text("SELECT service_tier, round(value_usd, 6), ttft_ms, effort FROM usage WHERE sender = 'codex' ORDER BY 1"),
        " 0.53 420 xhigh\nfast 1.325 420 xhigh\nflex 0.265 420 xhigh\npriority 1.325 420 xhigh"
    );
}

on_both_back_ends!(a_receiver_follows_the_price_file_and_its_discounts);

fn a_receiver_follows_the_price_file_and_its_discounts(owner: Sandbox) {
    let server = owner.serve();
    let opus = |id, at| call(id, "claude-opus-5", time(at));
    let bedrock = |id, at| call(id, "global.anthropic.claude-opus-5", time(at));
    send(
        &server,
        &[
            bedrock("before", "2026-10-31T23:59:59.999Z"),
            bedrock("first", "2026-11-01T00:00:00Z"),
            bedrock("last", "2026-11-30T23:59:59.999Z"),
            bedrock("later", "2026-12-01T00:00:00Z"),
            opus("plan", NOON),
            Request { speed: "fast".into(), cache_read_tokens: 1_000_000, ..opus("quick", NOON) },
            call("vertex", "claude-opus-5@default", time(NOON)),
        ],
    );
    let becomes = |expected: &str| {
        eventually(expected, || {
            (server.text(VALUES).replace('\n', ", ") == expected).then_some(())
        });
    };
    becomes("before 25, first 25, last 25, later 25, plan 25, quick 51, vertex 25");

    owner.write(
        PRICES,
        "[[model]]\nids = ['Claude-5-Opus']\nfrom = 2026-11-01\nrates = { input = 4, output = 20 }",
    );
    let overridden = "before 25, first 20, last 20, later 20, plan 20, quick 41, vertex 20";
    becomes(overridden);
    let shown = owner.say("prices show claude-opus-5-fast");
    assert!(
        ["as claude-opus-5 in fast mode", "From 2026-11-01", "prices.toml", "fast_factor = 2"]
            .iter()
            .all(|it| shown.contains(it)),
        "{shown}"
    );

    owner.write(PRICES, "[[model]]\nids = ['claude-opus-5']\nrates = { input = ");
    eventually("the complaint", || {
        server.log().contains("the earlier prices still apply").then_some(())
    });
    becomes(overridden);

    owner.write(
        PRICES,
        "[[discount]]\npercent = 4\n\
         [[discount]]\nprovider = 'Bedrock'\npercent = '20%'\nfrom = 2026-11-01\nuntil = '2026/11/30'\n\
         [[discount]]\nprovider = 'vertex'\npercent = -10\n\
         [[discount]]\nworkspace = 'crew'\npercent = 50\n\
         [[discount]]\nmodels = ['gpt-5.5']\npercent = 100",
    );
    becomes("before 24, first 20, last 20, later 24, plan 25, quick 51, vertex 27.5");
    assert_eq!(
        server.text("SELECT day, round(sum(value_usd), 6) FROM days_between(since = '2026-10-01', until = '2027-01-01', timezone = 'Asia/Kolkata', filters = map()) GROUP BY day ORDER BY day"),
        "2026-11-01 44\n2026-11-10 103.5\n2026-12-01 44"
    );
    assert_eq!(server.text("SELECT sum(value_usd) FROM blocks"), "76");

    // The client may give the list price or the negotiated one. Anything else is still drift.
    owner.say("workspace create crew --kind team");
    let token = owner.say("token create ci --workspace crew");
    let report = |model: &str, cost_usd: f64| {
        let events = (0..10).map(|number| claude_event("api_request", Timestamp::now(), json!({
            "request_id": format!("{model}-{number}"), "session.id": model, "model": format!("global.anthropic.{model}"),
            "input_tokens": 0, "output_tokens": 1_000_000, "cost_usd": cost_usd,
        })));
        let request = logs_request(json!({"service.name": "claude-code"}), &Vec::from_iter(events));
        let post = server.post("logs", "application/json").bearer_auth(token.trim());
        assert_eq!(post.body(request.to_string()).send().unwrap().status(), 200);
    };
    report("claude-haiku-4-5", 5.0);
    report("claude-opus-5", 12.5);
    report("claude-sonnet-5", 8.0);
    assert_eq!(
        server.text("SELECT model, disagreeing_calls, compared_value_usd, compared_reported_usd FROM quality WHERE workspace = 'crew' ORDER BY 1"),
        "claude-haiku-4-5 0 50 50\nclaude-opus-5 0 125 125\nclaude-sonnet-5 10 100 80"
    );
    assert_eq!(server.text("SELECT sum(value_usd), sum(list_value_usd), any(discount) FROM usage WHERE workspace = 'crew'"), "200 400 0.5");
    assert_eq!(
        server.text("SELECT subject FROM insights WHERE rule = 'price_drift'"),
        "claude-sonnet-5"
    );
}

/// Serves one answer on loopback, at any path.
struct Site {
    url: String,
    answer: Arc<Mutex<(StatusCode, String)>>,
    _runtime: tokio::runtime::Runtime,
}

impl Site {
    fn start() -> Self {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url =
            format!("http://me:CANARY@{}/list.json?key=CANARY", listener.local_addr().unwrap());
        let answer = Arc::new(Mutex::new((StatusCode::NOT_FOUND, String::new())));
        let shared = Arc::clone(&answer);
        let router = axum::Router::new()
            .fallback(move || std::future::ready(shared.lock().unwrap().clone()));
        runtime.spawn(async { axum::serve(listener, router).await });
        Self { url, answer, _runtime: runtime }
    }

    fn answer(&self, status: StatusCode, body: impl ToString) {
        *self.answer.lock().unwrap() = (status, body.to_string());
    }
}

fn catalogue(new_output: f64) -> Value {
    let listed = |provider: &str, output: f64| {
        json!({
            "litellm_provider": provider, "mode": "chat", "source": "https://example.com/prices",
            "input_cost_per_token": 5e-6, "output_cost_per_token": output / 1e6,
        })
    };
    let mut with_tier = listed("openai", new_output);
    with_tier["input_cost_per_token_above_200k_tokens"] = 9e-6.into();
    json!({
        "sample_spec": {"mode": "one of: chat, embedding", "litellm_provider": "any"},
        "gpt-9": listed("openai", new_output), "azure/gpt-9": listed("azure", 99.0),
        "gpt-9-own": with_tier, "claude-opus-5": listed("anthropic", 30.0),
        "cheap/claude-sonnet-5": listed("cheap", 1.0),
        "one/open-7b": listed("one", 1.0), "other/open-7b": listed("other", 2.0),
        "gpt-9-wrong": listed("openai", -1.0),
    })
}

#[test]
fn a_catalogue_adds_dated_prices_beneath_the_users_own() {
    let (sandbox, site) = (Sandbox::new(), Site::start());
    sandbox.write("tokenledger/config.toml", format!("price_catalogue = '{}'", site.url));
    sandbox.write(PRICES, "[[model]]\nids = ['gpt-9-own']\nrates = { input = 1, output = 2 }");
    site.answer(StatusCode::OK, catalogue(7.0));
    let server = sandbox.serve();
    let (past, ahead) =
        (time("2026-01-10T12:00:00Z"), Timestamp::now() + jiff::SignedDuration::from_mins(10));
    send(
        &server,
        &[
            call("new-now", "gpt-9", ahead),
            call("new-past", "openai/GPT-9", past),
            call("opus-now", "claude-opus-5", ahead),
            call("opus-past", "claude-opus-5", past),
            Request { input_tokens: 1_000_000, ..call("own", "gpt-9-own", ahead) },
            call("sonnet", "claude-sonnet-5", ahead),
            call("weights", "open-7b", ahead),
        ],
    );
    let values = || sandbox.ask(VALUES).replace('\n', ", ");
    assert!(sandbox.say("prices update --dry-run").contains("1 new model and 1 changed price"));
    assert_eq!(
        values(),
        r"new-now \N, new-past \N, opus-now 25, opus-past 25, own 3, sonnet 10, weights \N"
    );

    sandbox.say("prices update");
    assert_eq!(
        values(),
        r"new-now 7, new-past 7, opus-now 30, opus-past 25, own 3, sonnet 10, weights \N"
    );
    assert_eq!(server.text("SELECT fast_factor, cache_read FROM prices WHERE model = 'claude-opus-5' AND origin = 'catalogue'"), "2 0.5");
    let source = server.text("SELECT source FROM prices WHERE model = 'gpt-9'");
    assert!(
        source.contains("/list.json, read on 20") && source.ends_with("https://example.com/prices"),
        "{source}"
    );

    let stored = fs::read_to_string(sandbox.path(CATALOGUE)).unwrap();
    assert!(!(server.dump() + &stored).contains("CANARY"));
    let cut = &catalogue(1.0).to_string()[..300];
    for (status, body, cause) in [
        (500, "", "500"),
        (200, "<html>", "not a JSON"),
        (200, cut, "EOF"),
        (200, "{}", "no model"),
    ] {
        site.answer(StatusCode::from_u16(status).unwrap(), body);
        let message = fail(&mut sandbox.command(&["prices", "update"]));
        assert!(message.contains(cause) && !message.contains("CANARY"), "{message}");
    }
    assert_eq!(fs::read_to_string(sandbox.path(CATALOGUE)).unwrap(), stored);
    server.stop();

    // With no receiver, and from a file that lacks the other models.
    let file = json!({"gpt-9": catalogue(8.0)["gpt-9"], "gpt-9-own": catalogue(8.0)["gpt-9-own"]});
    let file = sandbox.write("CANARY/list.json", format!("\u{feff}{file}"));
    assert!(
        sandbox
            .run(&["prices", "update", "--from", file.to_str().unwrap()])
            .contains("prices.toml")
    );
    let updated = r"new-now 8, new-past 7, opus-now 30, opus-past 25, own 3, sonnet 10, weights \N";
    assert_eq!(values(), updated);
    assert!(!sandbox.say("prices --json").contains("CANARY"));

    let own = fs::read(sandbox.path(PRICES)).unwrap();
    sandbox.write(PRICES, "[[model");
    assert_eq!(values(), updated);
    assert!(sandbox.remarks("report models").contains("the earlier prices still apply"));
    sandbox.write(PRICES, own);

    let mut stored: Value = serde_json::from_str(&stored).unwrap();
    stored["updated"] = "2026-01-01T00:00:00Z".into();
    sandbox.write(CATALOGUE, stored.to_string());
    site.answer(StatusCode::OK, catalogue(9.0));
    let server =
        sandbox.start(sandbox.command(&["serve"]).env("TOKENLEDGER_UPDATE_PRICES", "true"));
    eventually("the daily update", || {
        server.text(VALUES).starts_with("new-now 9\nnew-past 7").then_some(())
    });

    stored["version"] = 2.into();
    sandbox.write(CATALOGUE, stored.to_string());
    assert!(fail(&mut sandbox.command(&["prices", "update"])).contains("newer tokenledger"));
    assert!(server.text(VALUES).starts_with("new-now 9"));
}
