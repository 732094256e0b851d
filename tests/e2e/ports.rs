//! Ports that nobody chose.

use std::fs;
use std::net::TcpListener;
use std::process::Command;

use nix::sys::signal::Signal;

use crate::support::access::words;
use crate::support::{Sandbox, eventually, fail, managers, read_json, succeed};

fn by_default(home: &Sandbox, line: &str) -> Command {
    let mut command = home.command(&words(line));
    command.env("PATH", home.path("bin"));
    for port in ["HTTP", "GRPC", "SQL"] {
        command.env_remove(format!("TOKENLEDGER_{port}"));
    }
    command
}

#[test]
fn up_leaves_a_busy_port_and_the_agents_and_the_service_follow() {
    // One that cannot be taken is busy already.
    let _usual = [4318, 4317, 8123].map(|port| TcpListener::bind(("127.0.0.1", port)));
    let home = managers::machine(0);
    let codex = home.write("home/.codex/config.toml", "");
    let told = || {
        let settings = read_json(home.path("claude/settings.json"));
        let url = settings["env"]["OTEL_EXPORTER_OTLP_ENDPOINT"].as_str().unwrap().to_owned();
        assert!(fs::read_to_string(&codex).unwrap().contains(&format!("\"{url}/v1/logs\"")));
        url
    };
    assert!(fail(&mut by_default(&home, "up --http 127.0.0.1:4318")).contains("cannot listen"));
    assert!(fail(&mut by_default(&home, "serve")).contains("cannot listen"));

    succeed(&mut by_default(&home, "setup"));
    let up = home.start(&mut by_default(&home, "up"));
    let first = up.url("http");
    assert!(first == told() && !first.ends_with(":4318") && !up.url("sql").ends_with(":8123"));
    eventually("the start", || up.log().contains("Dashboards").then_some(()));
    up.signal(Signal::SIGHUP);
    eventually("the reload", || up.log().contains("reloaded").then_some(()));
    assert_eq!(up.text("SELECT 1"), "1");
    up.stop();

    let _intruder = TcpListener::bind(first.trim_start_matches("http://")).unwrap();
    let up = home.start(&mut by_default(&home, "up"));
    assert!(up.url("http") != first && up.url("http") == told());
    up.stop();
    let kept = told();
    succeed(&mut by_default(&home, "config set http 14998"));
    assert_eq!(told(), "http://127.0.0.1:14998");
    succeed(&mut by_default(&home, "config unset http"));
    assert_eq!(told(), kept);
    succeed(&mut by_default(&home, "setup --remove"));
    assert!(!home.path("claude/settings.json").exists());

    // The service runs a plain `up`.
    let up = home.start(&mut by_default(&home, "up --http 127.0.0.1:14999 --sql 127.0.0.1:18999"));
    succeed(&mut by_default(&home, "service install"));
    up.stop();
    let up = home.start(&mut by_default(&home, "up"));
    assert!(up.url("http").ends_with(":14999") && up.url("sql").ends_with(":18999"));
}
