//! `tokenledger run`, around shell commands.

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Output, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokenledger_proto::context::decode;
use tokio::signal::unix::{SignalKind, signal};

use crate::support::{Sandbox, eventually, succeed};

const PROGRAM: &str = env!("CARGO_BIN_EXE_tokenledger");

/// A receiver that takes connections and never answers.
fn silent_receiver() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (listener, url)
}

fn wrapped(sandbox: &Sandbox, endpoint: &str, flags: &[&str], script: &str) -> Command {
    let mut command =
        sandbox.command(&[&["run"], flags, &["--", "sh", "-c", script, PROGRAM]].concat());
    command.env("PATH", "/usr/bin:/bin").env("TOKENLEDGER_ENDPOINT", endpoint);
    command
}

fn environment(command: &mut Command) -> BTreeMap<String, String> {
    let text = succeed(command);
    text.lines()
        .filter_map(|line| line.split_once('='))
        .map(|(k, v)| (k.into(), v.into()))
        .collect()
}

/// Tests that a script starts in the background ignore SIGINT, and their children could then not
/// trap it. A handler, unlike that, is not inherited.
fn stop_ignoring_interrupts() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
    let mut interrupts = runtime.block_on(async { signal(SignalKind::interrupt()).unwrap() });
    std::thread::spawn(move || {
        runtime.block_on(interrupts.recv());
        std::process::exit(130);
    });
}

#[test]
fn the_program_behaves_as_it_would_alone() {
    let sandbox = Sandbox::new();
    let (_listener, url) = silent_receiver();
    let run = |script| wrapped(&sandbox, &url, &[], script);
    let input = std::fs::File::open(sandbox.write("input", "typed")).unwrap();
    let Output { status, stdout, stderr } =
        run("cat; echo own >&2; exit 7").stdin(input).output().unwrap();
    let stderr = String::from_utf8(stderr).unwrap();
    assert_eq!((status.code(), &*stdout), (Some(7), &b"typed"[..]));
    assert!(stderr.ends_with(&format!("is active: usage goes to {url}\nown\n")), "{stderr}");
    assert_eq!(stderr.lines().count(), 2);

    assert_eq!(run("kill -TERM $$").output().unwrap().status.signal(), Some(15));
    assert_eq!(run("kill -PIPE $$").output().unwrap().status.code(), Some(141));
    let ignoring = "trap '' HUP; exec \"$0\" run sh -c 'kill -HUP $$; echo alive'";
    assert_eq!(succeed(&mut run(ignoring)), "alive\n");
    assert_eq!(run("exec \"$0\" run ./missing").output().unwrap().status.code(), Some(127));
    assert_eq!(
        succeed(&mut run("echo 'echo $1' > bare; chmod +x bare; \"$0\" run ./bare --agent")),
        "--agent\n"
    );

    stop_ignoring_interrupts();
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGUSR1] {
        let script = "trap 'exit 42' INT TERM USR1; : > ready; while :; do sleep 0.05; done";
        let mut child = run(script).stderr(Stdio::null()).spawn().unwrap();
        eventually("the program", || std::fs::remove_file(sandbox.path("ready")).ok());
        kill(Pid::from_raw(child.id() as i32), signal).unwrap();
        let status = eventually("the program to end", || child.try_wait().unwrap());
        assert_eq!(status.code(), Some(42), "{signal}");
    }

    let stays_out = |command: &mut Command, reason: &str| {
        let Output { status, stdout, stderr } = command.output().unwrap();
        let (stdout, stderr) =
            (String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap());
        assert!(
            status.success() && stdout.contains("PATH=") && !stdout.contains("OTEL_"),
            "{stdout}"
        );
        assert!(stderr.contains("not active") && stderr.contains(reason), "{stderr}");
        assert_eq!(stderr.lines().count(), 1);
    };
    stays_out(run("env").env("TOKENLEDGER_DISABLED", "1"), "TOKENLEDGER_DISABLED");
    sandbox.write("tokenledger/config.toml", "[broken\n");
    stays_out(&mut run("env"), "config.toml");
}

#[test]
fn the_users_own_telemetry_settings_stand_and_the_token_goes_only_to_us() {
    let sandbox = Sandbox::new();
    let ((_ours, url), (_theirs, other)) = (silent_receiver(), silent_receiver());
    let run = |script| {
        let mut command = wrapped(&sandbox, &url, &["--agent", "a b"], script);
        command.env("TOKENLEDGER_TOKEN", "secret");
        command
    };
    let has_token = |found: &BTreeMap<String, String>| {
        found.iter().any(|(name, value)| name.starts_with("OTEL_") && value.contains("secret"))
    };
    let found = environment(&mut run("env"));
    assert_eq!(found["OTEL_EXPORTER_OTLP_ENDPOINT"], found["TOKENLEDGER_RELAY"]);
    assert_eq!(found["TOKENLEDGER_RELAYED_ENDPOINT"], url);
    assert_eq!(found["OTEL_EXPORTER_OTLP_HEADERS"], "Authorization=Bearer secret");
    assert!(found["OTEL_EXPORTER_OTLP_LOGS_HEADERS"].contains("secret,tokenledger-context="));

    let found = environment(&mut run("\"$0\" run --direct env"));
    assert_eq!(found["OTEL_EXPORTER_OTLP_ENDPOINT"], url);
    let found = environment(run("env").env("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"));
    assert_eq!(found["OTEL_EXPORTER_OTLP_ENDPOINT"], url);

    // As in Claude Code's Bash tool, where the user has a script of their own.
    let hidden =
        "unset OTEL_EXPORTER_OTLP_ENDPOINT OTEL_RESOURCE_ATTRIBUTES; . \"$CLAUDE_ENV_FILE\"; env";
    let found =
        environment(run(hidden).env("CLAUDE_ENV_FILE", sandbox.write("own.sh", "export OWN=1")));
    assert_eq!(
        [&found["OTEL_EXPORTER_OTLP_ENDPOINT"], &found["OWN"]],
        [&found["TOKENLEDGER_RELAY"], "1"]
    );
    assert!(found["OTEL_RESOURCE_ATTRIBUTES"].contains("tokenledger.agent=a%20b"));

    let found = environment(
        run("env").env("OTEL_EXPORTER_OTLP_ENDPOINT", &other).env("OTEL_LOGS_EXPORTER", "none"),
    );
    assert_eq!(
        [&found["OTEL_EXPORTER_OTLP_ENDPOINT"], &found["OTEL_LOGS_EXPORTER"]],
        [&other, "none"]
    );
    assert!(!has_token(&found));

    // Only traces go elsewhere.
    let found = environment(
        run("env")
            .env("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", &other)
            .env("OTEL_EXPORTER_OTLP_HEADERS", "authorization=theirs"),
    );
    let holders = |found: &BTreeMap<String, String>| {
        let holders = found.iter().filter(|(_, value)| value.contains("secret"));
        let names = holders.filter_map(|(name, _)| name.strip_prefix("OTEL_EXPORTER_OTLP_"));
        names.collect::<Vec<_>>().join(" ")
    };
    assert_eq!(holders(&found), "LOGS_HEADERS METRICS_HEADERS");
    assert!(!found.contains_key("OTEL_EXPORTER_OTLP_PROTOCOL"));
    // A signal's own headers replace the general ones.
    let found = environment(run("env").env("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "team=a"));
    assert_eq!(holders(&found), "HEADERS LOGS_HEADERS TRACES_HEADERS");

    let settings = serde_json::json!({"env": {"OTEL_EXPORTER_OTLP_ENDPOINT": other}});
    sandbox.write("claude/settings.json", format!("\u{feff}{settings}\r\n"));
    assert!(!has_token(&environment(&mut run("env"))));
}

#[test]
fn behind_a_proxy_programs_still_reach_the_relay() {
    let sandbox = Sandbox::new();
    let (_listener, proxy) = silent_receiver();
    let given = |variables: &[(&str, &str)]| {
        let mut run = wrapped(&sandbox, "http://ledger.invalid:4318", &[], "env");
        let given = environment(run.env("HTTP_PROXY", &proxy).envs(variables.iter().copied()));
        let is_relayed = given["OTEL_EXPORTER_OTLP_ENDPOINT"].starts_with("http://127.0.0.1:");
        let hosts =
            ["NO_PROXY", "no_proxy"].map(|name| given.get(name).cloned().unwrap_or_default());
        (is_relayed, hosts.join(" "))
    };
    assert_eq!(given(&[]), (true, "127.0.0.1 127.0.0.1".into()));
    assert_eq!(given(&[("no_proxy", "a,127.0.0.10")]).1, ["a,127.0.0.10,127.0.0.1"; 2].join(" "));
    assert_eq!(given(&[("NO_PROXY", "a"), ("no_proxy", "127.0.0.1")]).1, "a,127.0.0.1 127.0.0.1");

    sandbox.write("claude/settings.json", r#"{"env": {"NO_PROXY": "a"}}"#);
    assert_eq!(given(&[]), (false, " ".into()));
}

#[test]
fn context_rises_from_the_branch_to_the_flags() {
    let sandbox = Sandbox::new();
    let (_listener, url) = silent_receiver();
    sandbox.write(".git", "gitdir: real\n");
    sandbox.write("real/HEAD", "ref: refs/heads/feature/prx-42-retry\n");
    let mut variables = Vec::new();
    let mut resource = |more: &[(&'static str, &'static str)], flags: &[&str]| -> BTreeMap<_, _> {
        variables.extend(more.iter().copied());
        let found = environment(wrapped(&sandbox, &url, flags, "env").envs(variables.clone()));
        decode(&found["OTEL_RESOURCE_ATTRIBUTES"]).collect()
    };
    let ci = [
        ("GITHUB_ACTIONS", "true"),
        ("GITHUB_ACTOR", "ambient"),
        ("GITHUB_REF", "refs/pull/7/merge"),
    ];
    let found = resource(&ci, &["--ticket", ""]);
    let of = |name: &str| &found[&format!("tokenledger.{name}")];
    assert_eq!(
        ["ticket", "owner", "pr", "run_type", "attr.ci"].map(of),
        ["PRX-42", "ambient", "7", "ci", "github-actions"]
    );
    let found = resource(&[("OTEL_RESOURCE_ATTRIBUTES", "owner=default")], &[]);
    assert_eq!((found.get("tokenledger.owner"), &*found["owner"]), (None, "default"));
    let found = resource(&[("BAGGAGE", "cookie=CANARY, enduser.id=baggage;p=1")], &[]);
    assert_eq!((found.get("cookie"), &*found["tokenledger.owner"]), (None, "baggage"));
    assert_eq!(resource(&[], &["--owner", "flag"])["tokenledger.owner"], "flag");
    let found = resource(
        &[("TOKENLEDGER_PRIVACY", "strict")],
        &["--agent", "CANARY", "--attr", "k=CANARY"],
    );
    assert!(
        found["tokenledger.ticket"].starts_with("h-") && !format!("{found:?}").contains("CANARY")
    );

    let refusal = wrapped(&sandbox, &url, &["--attr", "customer"], "echo ran").output().unwrap();
    assert!(
        refusal.stdout.is_empty() && String::from_utf8_lossy(&refusal.stderr).contains("KEY=VALUE")
    );
}

#[test]
fn nested_runs_inherit_all_but_the_outcome_even_when_the_receiver_was_away() {
    let sandbox = Sandbox::new();
    let (listener, away) = silent_receiver();
    let flags = ["--agent", "lead", "--ticket", "PRX-1", "--owner", "CANARY@example.com"];
    let script = "\"$0\" run --agent builder sh -c 'exit 3 # CANARY'; \"$0\" run sh -c 'kill -TERM $$'; true";
    succeed(&mut wrapped(&sandbox, &away, &flags, script));

    drop(listener);
    let server =
        sandbox.start(&mut sandbox.command(&["serve", "--http", &away["http://".len()..]]));
    sandbox.run(&["export"]);
    assert_eq!(
        server.text("SELECT depth, agent, ticket, outcome, exit_code, finished >= started FROM runs ORDER BY started"),
        "0 lead PRX-1 success 0 1\n1 builder PRX-1 failure 3 1\n1 lead PRX-1 cancelled 143 1"
    );
    assert!(!server.dump().to_lowercase().contains("canary"));
    server.stop();

    // With no endpoint set, the receiver of this home is found, and shown its own token.
    let server = sandbox.serve_with_tokens();
    // On a busy computer a run may stop waiting for the answer.
    eventually("a run", || {
        let id = sandbox.run(&["run", "/bin/sh", "-c", "echo $TOKENLEDGER_RUN_ID"]);
        let count = format!("SELECT count() FROM runs WHERE run_id = '{}'", id.trim());
        (server.text(&count) == "1").then_some(())
    });
}
