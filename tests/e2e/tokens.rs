//! A token decides the workspace and the machine, and without a good one nothing gets in or out.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use prost::Message;
use reqwest::Method;
use reqwest::blocking::RequestBuilder;
use serde_json::json;
use tokenledger_proto::Record;
use tokenledger_proto::forecast;
use tokenledger_proto::otlp::{export_request, resource_attributes, to_log_record};
use tokenledger_proto::records::Request;

use crate::support::access::{status, telemetry, words};
use crate::support::otlp::{JSON, PROTOBUF, time};
use crate::support::{Sandbox, Server, fail, http_client, on_both_back_ends, succeed};

on_both_back_ends!(only_a_good_token_writes_and_only_to_its_own_workspace);

fn protobuf(request_id: &str) -> Vec<u8> {
    let request = Request {
        request_id: request_id.into(),
        input_tokens: 1,
        ..Request::at(time("2026-08-12T09:00:00Z"))
    };
    export_request(resource_attributes("forged"), vec![to_log_record(&request)]).encode_to_vec()
}

fn authorised(request: RequestBuilder, header: Option<&str>) -> RequestBuilder {
    header.into_iter().fold(request, |request, header| request.header("authorization", header))
}

/// The gRPC status of a call, which for a refusal comes in the headers.
fn grpc(url: &str, service: &str, header: Option<&str>, message: &[u8]) -> String {
    let client = http_client().http2_prior_knowledge().build().unwrap();
    let framed = [&[0][..], &(message.len() as u32).to_be_bytes(), message].concat();
    let request = client.post(format!("{url}/opentelemetry.proto.collector.{service}/Export"));
    let request = request.header("content-type", "application/grpc").body(framed);
    let response = authorised(request, header).send().unwrap();
    response.headers().get("grpc-status").map_or("0", |code| code.to_str().unwrap()).to_owned()
}

#[track_caller]
fn assert_shut_out(server: &Server, header: Option<&str>) {
    let (json, protobuf) = (telemetry("intruder", json!({})).to_string(), protobuf("intruder"));
    for url in [server.url("http"), server.url("grpc")] {
        let to = |method, path: &str| {
            authorised(server.client.request(method, format!("{url}{path}")), header)
        };
        for signal in ["logs", "metrics", "traces"] {
            for (kind, body) in [(JSON, json.as_bytes()), (PROTOBUF, &protobuf)] {
                let post = to(Method::POST, &format!("/v1/{signal}")).header("content-type", kind);
                let response = post.body(body.to_vec()).send().unwrap();
                assert_eq!(response.status(), 401, "{signal} {header:?}");
                assert_eq!(response.headers()["www-authenticate"], "Bearer");
            }
        }
        for service in ["logs.v1.LogsService", "metrics.v1.MetricsService", "trace.v1.TraceService"]
        {
            assert_eq!(grpc(&url, service, header, &protobuf), "16", "{service} {header:?}");
        }
        for method in [Method::GET, Method::DELETE] {
            assert_eq!(status(to(method, "/access/v1/membership")), 401);
        }
        assert_eq!(status(to(Method::GET, "/metrics")), 401);
        assert_eq!(status(to(Method::POST, forecast::ROUTE)), 401);
        let order = to(Method::POST, "/access/v1/owner").json(&json!({"order": "list_workspaces"}));
        assert_eq!(status(order), 401);
    }
}

fn only_a_good_token_writes_and_only_to_its_own_workspace(owner: Sandbox) {
    let server = owner.serve_with_tokens();
    owner.say("workspace create red --plan-name Max --plan-price 200 --timezone asia/tokyo");
    owner.say("workspace create blue --kind team");
    owner.say("workspace set red --renewal-day 17");
    assert!(fail(&mut owner.command(&words("workspace create RED"))).contains("\"red\" already"));
    assert_eq!(
        server.text("SELECT * FROM workspaces WHERE workspace = 'red'"),
        "red subscription Max 200 17 Asia/Tokyo"
    );
    let [laptop, desktop] = ["laptop", "desktop"].map(|name| owner.enrol(&server, "red", name));
    let blue = owner.say("token create ci --workspace blue");

    // Two machines and both sources report one request.
    for machine in [&laptop, &desktop] {
        machine.make_request("shared");
        machine.say("export --machine forged");
    }
    assert_eq!(laptop.json("report daily")["totals"]["requests"], 1);
    assert!(!laptop.path("tokenledger/data").exists());
    assert!(fail(&mut laptop.command(&["machine", "invite"])).contains("TOKENLEDGER_OWNER_TOKEN"));
    let red = desktop.credential("token");
    assert_eq!(server.send_as(&red, &telemetry("shared", json!({}))), 200);
    let usage = "SELECT workspace, machine, request_id, output_tokens FROM usage ORDER BY ALL";
    assert_eq!(server.text(usage), "red laptop shared 1");

    // Another workspace's token cannot touch that request, or learn anything about it.
    assert_eq!(server.send_as(&blue, &telemetry("shared", json!({"output_tokens": 9}))), 200);
    let bearer = format!("bearer {blue}");
    assert_eq!(
        grpc(&server.url("grpc"), "logs.v1.LogsService", Some(&bearer), &protobuf("by-grpc")),
        "0"
    );
    assert_eq!(server.text(usage), "blue ci by-grpc 0\nblue ci shared 9\nred laptop shared 1");
    let route = |path| format!("{}/access/v1/{path}", server.url("http"));
    let own = server.client.get(route("membership")).bearer_auth(&blue).send().unwrap();
    assert_eq!(own.text().unwrap(), r#"{"workspace":"blue","machine":"ci","salt":""}"#);
    for token in [&blue, &red] {
        let order = json!({"order": "delete_workspace", "workspace": "red", "dry_run": false});
        assert_eq!(status(server.client.post(route("owner")).bearer_auth(token).json(&order)), 403);
    }

    let metrics = server.client.get(server.url("http") + "/metrics").bearer_auth(&blue);
    let metrics = metrics.send().unwrap().text().unwrap();
    assert!(metrics.contains("tokenledger_exports_total") && !metrics.contains("laptop"));

    // An owner's token gives orders from anywhere, and sends nothing.
    let (owners, remote) = (owner.say("token create admin --owner"), Sandbox::new());
    let revoke = format!("machine revoke desktop --endpoint {}", server.url("http"));
    assert!(fail(&mut remote.command(&words(&revoke))).contains("TOKENLEDGER_OWNER_TOKEN"));
    succeed(remote.command(&words(&revoke)).env("TOKENLEDGER_OWNER_TOKEN", &owners));
    assert_eq!(server.send_as(&owners, &telemetry("intruder", json!({}))), 403);
    owner.say("token revoke admin");

    let (unknown, cut) =
        (format!("Bearer tl_{}", "0".repeat(64)), format!("Bearer {}", &blue[..66]));
    let (revoked, once_owners) = (format!("Bearer {red}"), format!("Bearer {owners}"));
    let basic = format!("Basic {blue}");
    assert_shut_out(&server, None);
    for header in ["Bearer", "Bearer wrong", &unknown, &cut, &basic, &revoked, &once_owners] {
        assert_shut_out(&server, Some(header));
    }
    let large = server.post("logs", PROTOBUF).body(vec![0; 8 << 20]);
    assert_eq!(status(large), 401, "the refusal outruns a large body");
    for (path, text) in [("healthz", "ok\n"), ("readyz", "ready\n")] {
        let response = server.client.get(format!("{}/{path}", server.url("http"))).send().unwrap();
        assert_eq!(response.text().unwrap(), text);
    }
    if owner.clickhouse.is_none() {
        for token in [&blue, &red] {
            let select = || server.client.post(server.url("sql")).body("SELECT * FROM usage");
            assert!(matches!(status(select().bearer_auth(token)), 401 | 403));
            assert!(matches!(status(select().basic_auth("reader", Some(token))), 401 | 403));
        }
    }

    // The revoked exporter keeps its queue until it has a new login.
    desktop.make_request("later");
    for protocol in ["http/protobuf", "grpc"] {
        let message = fail(&mut desktop.command(&["export", "--protocol", protocol]));
        assert!(message.contains("revoked") && message.contains("tokenledger login"), "{message}");
    }
    let dump = server.dump();
    for absent in ["intruder", "later", "forged", "tl_", &laptop.credential("salt")] {
        assert!(!dump.contains(absent), "{absent}");
    }
    desktop.say(&format!("login --code {}", owner.say("machine invite --workspace red")));
    desktop.say("export");
    assert_eq!(server.text("SELECT machine FROM usage WHERE request_id = 'later'"), "desktop");

    // A rename reaches history, and a deleted workspace takes everything with it.
    owner.say("machine rename laptop travel");
    assert_eq!(server.send_as(&laptop.credential("token"), &telemetry("new", json!({}))), 200);
    assert_eq!(
        server.text("SELECT request_id FROM usage WHERE machine = 'travel' ORDER BY 1"),
        "new\nshared"
    );
    assert!(fail(&mut owner.command(&words("workspace delete red"))).contains("3 requests"));
    owner.say("workspace delete red --yes");
    assert_eq!(server.send_as(&laptop.credential("token"), &telemetry("intruder", json!({}))), 401);
    assert_eq!(server.text(usage), "blue ci by-grpc 0\nblue ci shared 9");
    assert!(!server.dump().contains("travel"));
    assert_eq!(server.text("SELECT workspace FROM workspaces ORDER BY 1"), "blue\ndefault");

    // Tokens outlast the receiver, which keeps only their hashes, privately.
    assert!(!server.log().contains("tl_"));
    server.stop();
    let name = if owner.clickhouse.is_some() { "access-copy.json" } else { "access.json" };
    let kept = owner.path("tokenledger/data").join(name);
    assert!(!fs::read_to_string(&kept).unwrap().contains(&blue[3..]));
    for private in [kept, laptop.path("tokenledger/state/credentials.json")] {
        assert_eq!(private.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
    let server = owner.serve();
    remote.make_request("by-service");
    let export = ["export", "--endpoint", &server.url("http")];
    succeed(remote.command(&export).env("TOKENLEDGER_TOKEN", format!("{blue}\n")));
    // With no requirement, a header meant for someone else is ignored, but ours still count.
    assert_eq!(server.send_as("for-another-collector", &telemetry("by-anyone", json!({}))), 200);
    assert_eq!(server.send_as(&red, &telemetry("by-revoked", json!({}))), 401);
    assert_eq!(
        server.text(
            "SELECT request_id, workspace FROM usage WHERE request_id LIKE 'by-%' ORDER BY 1"
        ),
        "by-anyone default\nby-grpc blue\nby-service blue"
    );
}

#[test]
fn a_token_goes_only_to_the_receiver_that_issued_it() {
    let (runtime, machine) = (tokio::runtime::Runtime::new().unwrap(), Sandbox::new());
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (seen, headers) = std::sync::mpsc::channel();
    let collector = axum::Router::new().fallback(async move |headers: axum::http::HeaderMap| {
        seen.send(headers).unwrap();
        [("content-type", PROTOBUF)]
    });
    runtime.spawn(async { axum::serve(listener, collector).await });
    machine.write("claude/.claude.json", r#"{"oauthAccount": {"accountUuid": "CANARY"}}"#);

    for (issuer, is_sent) in [(format!("{url}/elsewhere"), false), (url.clone(), true)] {
        let login = json!({
            "version": 1, "endpoint": issuer, "token": "secret", "workspace": "w", "machine": "m", "salt": "s",
        });
        machine.write("tokenledger/state/credentials.json", login.to_string());
        machine.make_request(&format!("sent-{is_sent}"));
        machine.say(&format!("export --endpoint {url}"));
        let headers = headers.try_iter().last().unwrap();
        assert_eq!(headers.contains_key("authorization"), is_sent);
        assert_eq!(headers.contains_key("tokenledger-account"), is_sent);
        assert!(
            !headers.values().any(|value| value
                .to_str()
                .unwrap()
                .to_uppercase()
                .contains("CANARY"))
        );
    }
}
