//! The list of commands, and lines that name none.

use crate::support::Sandbox;

#[test]
fn help_is_grouped_and_a_reports_name_is_enough() {
    let home = Sandbox::new();
    let help = home.run(&["--help"]);
    let at = |text: &str| help.find(text).unwrap_or_else(|| panic!("{text} in {help}"));
    assert!(at("Every day") < at("tokenledger top") && at("tokenledger top") < at("Setting up"));
    assert!(at("tokenledger serve") < at("Plumbing") && at("Plumbing") < at("otel-headers"));
    assert!(help.lines().all(|line| line.len() <= 100 && !line.contains('\x1b')), "{help}");
    assert_eq!(home.run(&["help"]), help);
    assert!(home.run(&["config", "--help"]).contains("Example:\n  tokenledger config set"));

    home.make_request("a");
    let short = home.command(&["daily", "--json"]).output().unwrap();
    assert!(String::from_utf8_lossy(&short.stderr).contains("`tokenledger report daily`"));
    assert_eq!(String::from_utf8_lossy(&short.stdout), home.run(&["report", "daily", "--json"]));
    assert!(home.run(&["--json"]).contains(r#""report": "summary""#));
    assert!(home.run(&["help", "daily"]).contains("--breakdown"));
    for (typed, meant) in [("dialy", "'daily'"), ("stup", "'setup'")] {
        let refusal = home.command(&[typed]).output().unwrap();
        assert_eq!(refusal.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&refusal.stderr).contains(meant), "{refusal:?}");
    }
}
