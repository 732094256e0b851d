//! SIGHUP reloads the configuration.

use nix::sys::signal::SIGHUP;
use serde_json::json;

use crate::support::access::{status, telemetry};
use crate::support::everyday::REQUESTS;
use crate::support::otlp::JSON;
use crate::support::watcher::request_line;
use crate::support::{Sandbox, eventually, on_both_back_ends};

on_both_back_ends!(a_receiver_reloads_and_refuses_nobody_meanwhile);

fn a_receiver_reloads_and_refuses_nobody_meanwhile(home: Sandbox) {
    let server = home.start(&mut home.command(&["up"]));
    let said = |words: &str, times| {
        eventually(words, || (server.log().matches(words).count() == times).then_some(()))
    };
    said("watching", 1);
    home.write("tokenledger/config.toml", "plan_price = 200");
    home.write(
        "tokenledger/prices.toml",
        "[[model]]\nids = ['in-house']\nrates = { input = 3, output = 1, cache_read = 1, cache_write_5m = 1, cache_write_1h = 1 }",
    );
    server.signal(SIGHUP);
    let upload = |id: &str| {
        let client = crate::support::http_client().build().unwrap();
        let post =
            client.post(format!("{}/v1/logs", server.url("http"))).header("content-type", JSON);
        status(post.body(telemetry(id, json!({})).to_string()))
    };
    while !server.log().contains("reloaded the configuration") {
        assert_eq!(upload("a"), 200);
    }
    assert_eq!(upload("a"), 200);
    assert_eq!(home.ask("SELECT plan_price_usd, (SELECT input FROM prices WHERE model = 'in-house') FROM workspaces"), "200 3");

    home.write("tokenledger/config.toml", "require_token = true\nplan_prize = 1");
    server.signal(SIGHUP);
    said("cannot reload the configuration", 1);
    assert_eq!(upload("b"), 200);

    home.write("tokenledger/config.toml", "require_token = true");
    server.signal(SIGHUP);
    said("reloaded the configuration", 2);
    assert_eq!(upload("refused"), 401);
    home.append("claude/projects/p/s.jsonl", &request_line("c"));
    eventually("the watcher's line", || (home.ask(REQUESTS) == "a b c").then_some(()));
    server.stop();
}

#[test]
fn a_watcher_outlives_it_too() {
    let (receiver, machine) = (Sandbox::new(), Sandbox::new());
    let server = receiver.serve();
    let watcher = machine.watch(&["--endpoint", &server.url("http")]);
    watcher.signal(SIGHUP);
    watcher.wait_to_say("reloading");
    machine.append("claude/projects/p/s.jsonl", &request_line("a"));
    server.wait_for_requests("a");
    watcher.stop();
}
