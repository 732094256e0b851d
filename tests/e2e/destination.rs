//! History goes to this home's ledger or to an address that somebody named, and keys stay with theirs.

use crate::support::access::words;
use crate::support::collector::Collector;
use crate::support::everyday::{DATA, REQUESTS, remarks};
use crate::support::{Sandbox, fail, succeed};

#[test]
fn a_home_with_a_ledger_sends_there_whatever_the_shell_or_the_port_says() {
    let (home, vendor) = (Sandbox::new(), Collector::start());
    let in_shell = |line: &str| {
        let mut command = home.command(&words(line));
        command
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", &vendor.url)
            .env("TOKENLEDGER_HTTP", &vendor.address);
        command
    };
    home.make_request("a");
    remarks(&mut in_shell("up --once"));
    for (id, line) in [("b", "export"), ("c", "resync")] {
        home.make_request(id);
        remarks(&mut in_shell(line));
    }
    for line in ["limit mark", "run -- /bin/sh -c :", "status"] {
        remarks(&mut in_shell(line));
    }
    assert_eq!(home.ask(REQUESTS), "a b c");

    // A watcher waits for the home's own receiver.
    home.make_request("d");
    let watcher = home.spawn(&mut in_shell("export --watch"));
    watcher.wait_to_say("receiver is not running");
    let server = home.serve();
    server.wait_for_requests("a b c d");
    watcher.stop();
    server.stop();

    home.remove(DATA);
    remarks(&mut in_shell("export"));
    assert_eq!(home.ask("SELECT count(), (SELECT count() FROM runs) FROM usage"), "4 1");
    assert_eq!(vendor.seen.lock().unwrap().headers.len(), 0);
}

#[test]
fn the_usual_port_gets_nothing_unless_a_ledger_listens_there() {
    let (home, other_program, neighbour) = (Sandbox::new(), Collector::start(), Sandbox::new());
    let with_port = |line: &str, address: &str| {
        let mut command = home.command(&words(line));
        command.env("TOKENLEDGER_HTTP", address);
        command
    };
    home.make_request("a");
    let said = fail(&mut with_port("export", &other_program.address));
    assert!(said.contains("not a tokenledger receiver"), "{said}");
    assert!(fail(&mut with_port("setup", &other_program.address)).contains("another program"));
    let mut run = with_port("run -- /bin/sh -c", &other_program.address);
    let said = remarks(run.arg("test -z \"$CLAUDE_CODE_ENABLE_TELEMETRY\""));
    assert!(said.contains("not active: another program"), "{said}");
    assert_eq!(other_program.seen.lock().unwrap().bodies.len(), 0);

    let server = neighbour.serve();
    remarks(&mut with_port("export", &server.url("http").replace("http://", "")));
    assert_eq!(server.text(REQUESTS), "a");
}

#[test]
fn a_vendors_headers_go_only_to_that_vendor() {
    let (machine, vendor, named) = (Sandbox::new(), Collector::start(), Collector::start());
    machine.make_request("a");
    let in_shell = |line: &str, endpoint: &str| {
        let mut command = machine.command(&words(line));
        command
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)
            .env("OTEL_EXPORTER_OTLP_HEADERS", "x-key=CANARY");
        command.output().unwrap();
    };
    for line in ["export --endpoint", "status --endpoint", "login"] {
        in_shell(&format!("{line} {}", named.url), &vendor.url);
        in_shell(&format!("{line} {}", named.url), "");
    }
    assert_eq!(named.take_events(), ["request", "session"]);
    assert!(!named.was_sent_header("x-key"));

    in_shell("export", &vendor.url);
    assert_eq!(vendor.take_events(), ["request", "session"]);
    assert!(vendor.was_sent_header("x-key"));
}

#[test]
fn run_does_not_point_a_vendors_headers_at_the_ledger() {
    let machine = Sandbox::new();
    let mut run = machine.command(&["run", "--", "/usr/bin/env"]);
    run.env("TOKENLEDGER_ENDPOINT", "http://127.0.0.1:1")
        .env("OTEL_EXPORTER_OTLP_HEADERS", "x-key=CANARY")
        .env("OTEL_EXPORTER_OTLP_METRICS_HEADERS", "x-key=CANARY")
        .env("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "https://vendor.test/v1/traces");
    let variables = succeed(&mut run);
    assert!(
        variables.contains("\nTOKENLEDGER_RELAYED_ENDPOINT=http://127.0.0.1:1\n"),
        "{variables}"
    );
    let with_key = Vec::from_iter(variables.lines().filter(|line| line.contains("CANARY")));
    assert!(
        !with_key.is_empty() && with_key.iter().all(|line| line.contains("TRACES_HEADERS")),
        "{with_key:?}"
    );
}
