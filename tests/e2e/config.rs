//! `config`

use std::fs;

use crate::support::access::words;
use crate::support::{Sandbox, eventually, fail, succeed};

const FILE: &str = "tokenledger/config.toml";

#[test]
fn a_setting_is_checked_and_written_and_the_rest_of_the_file_stays() {
    let home = Sandbox::new();
    let original = "\u{feff}# Mine\r\nprivacy = 'Strict' # why\r\n\r\n[spool]\r\nmax_mib = 5\r\n";
    let path = home.write(FILE, original);
    let config = |line: &str| home.command(&words(&format!("config {line}")));
    let get = |key: &str| succeed(&mut config(&format!("get {key}")));

    succeed(&mut config(
        "set Plan-Price 200 agents=codex,pi alerts.slack https://hooks.test/CANARY",
    ));
    assert_eq!(
        [get("plan_price"), get("agents"), get("privacy")],
        ["200\n", "codex,pi\n", "strict\n"]
    );
    assert_eq!([get("renewal_day"), get("alerts.slack")], ["1\n", "https://hooks.test/CANARY\n"]);
    let list = succeed(config("list --changed").env("TOKENLEDGER_CLICKHOUSE_PASSWORD", "CANARY"));
    let rows =
        Vec::from_iter(list.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")));
    for row in [
        "spool.max_mib 5 config.toml",
        "clickhouse.password (hidden) TOKENLEDGER_CLICKHOUSE_PASSWORD",
    ] {
        assert!(rows.contains(&row.to_owned()), "{list}");
    }
    assert!(!list.contains("CANARY") && !list.contains("renewal_day"), "{list}");

    let sound = fs::read(&path).unwrap();
    for (line, cause) in [
        ("set plan_prize 1", "did you mean plan_price"),
        ("set renewal_day 40", "from 1 to 31"),
        ("set timezone Mars/Base", "timezone"),
        ("set http nowhere", "not an address"),
        ("set agents codx", "codx"),
        ("set alerts.email a@b.test", "smtp"),
        ("set titles", "give titles a value"),
    ] {
        let said = fail(&mut config(line));
        assert!(said.contains(cause), "{line}: {said}");
    }
    assert_eq!(fs::read(&path).unwrap(), sound);
    succeed(&mut config("unset plan_price agents alerts.slack"));
    assert_eq!(fs::read_to_string(&path).unwrap(), original);

    home.write(FILE, "retension_days = 1\n");
    succeed(&mut config("unset retension_days"));
    assert_eq!(get("retention_days"), "\n");
}

#[test]
fn a_setting_takes_effect_with_or_without_a_receiver() {
    let home = Sandbox::new();
    home.make_request("a");
    home.run(&[]);
    home.remarks("config set plan_price 100");
    assert_eq!(home.remarks("report plan"), "");
    assert_eq!(home.ask("SELECT plan_price_usd FROM workspaces"), "100");

    assert!(
        fail(&mut home.command(&words("config set retention_days 1"))).contains("would delete")
    );
    assert_eq!(home.say("config get retention_days"), "");

    let server = home.serve();
    home.remarks("config set require_token yes");
    eventually("the reload", || server.log().contains("Senders need a token").then_some(()));
}
