use serde::Deserialize;

use super::*;

fn read(text: &str) -> Result<Alerts> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct File {
        alerts: AlertSettings,
        digest: DigestSettings,
    }
    let file: File = toml::from_str(text).unwrap();
    assert!(!format!("{:?} {:?}", file.alerts, file.digest).contains("CANARY"));
    Alerts::new(&file.alerts, &file.digest)
}

#[test]
fn built_in_rules_stay_until_they_are_changed_or_turned_off() {
    let alerts = read(
        "[alerts.rules]
         limit_near.percent = ['95%', 70]
         silent_machine.enabled = false
         runaway_session = { usd = 20, minutes = 15 }
         bots = { usd = 1500, period = 'Monthly', where = { PR = 12 }, each = 'attr:customer' }",
    );
    let rules: Vec<_> = alerts.unwrap().rules.iter().map(Rule::describe).collect();
    assert_eq!(
        rules,
        [
            "a limit is past 50% and set to run out",
            "a limit is hit",
            "$1,500.00 per month for pr 12, each customer",
            "a limit is at 70%, 95%",
            "a session uses $20.00 in 15 minutes",
        ]
    );
}

#[test]
fn a_mistake_is_named_and_no_secret_is() {
    let budget = |more| format!("alerts.rules.a = {{ usd = 1, period = 'day', {more} }}");
    let mail = |smtp| format!("alerts = {{ email = 'a@example.test', smtp = {{ {smtp} }} }}");
    for (settings, expected) in [
        ("alerts.slack = 'hooks.slack.com/CANARY'".into(), "alerts.slack: the address must be"),
        (
            "alerts.channels.a = { slack = 'http://a/CANARY', email = 'a@b.c' }".into(),
            "exactly one",
        ),
        ("alerts = { webhook = 'http://a', webhook_token = \"CANARY\\u0001\" }".into(), "a header"),
        ("alerts.rules.a.hours = 2".into(), "alerts.rules.a: `kind` must be one of"),
        ("alerts.rules.limit_hit.usd = 2".into(), "a limit_hit rule has no option `usd`"),
        ("alerts.rules.limit_near.percent = 0.8".into(), "from 1 to 100"),
        ("alerts.rules.a = { kind = 'budget', usd = nan }".into(), "above zero"),
        ("alerts.rules.a.sql = ' ; '".into(), "must be a SELECT"),
        (budget("channels = 'ops'"), "there are no channels"),
        (budget("where.customer = 'x'"), "write \"attr:customer\""),
        (budget("where.owner = 'ada@example.test'"), "as reports show it"),
        (mail("password = 'CANARY'"), "needs alerts.smtp.host"),
        (mail("host = 'a:25'"), "name alone"),
        (mail("host = 'a', password = 'CANARY'"), "set both"),
        (mail("host = 'a', user = 'u', password = 'CANARY', security = 'none'"), "would see"),
        (mail("host = 'a'"), "from must be"),
        ("digest.day = 't'".into(), "digest: `day` must be"),
    ] {
        let message = format!("{:#}", read(&settings).err().expect(&settings));
        assert!(message.contains(expected) && !message.contains("CANARY"), "{message}");
    }
}

#[test]
fn a_workspaces_channel_hears_of_no_other() {
    let alerts = read(
        "alerts.slack = 'http://a'
         alerts.channels.acme = { webhook = 'http://b', workspaces = 'acme' }",
    );
    let alerts = alerts.unwrap();
    let route = |channels: &[&str], workspace| {
        let channels = channels.iter().map(|name| name.to_string()).collect();
        let route = alerts.route(&Audience { workspaces: Vec::new(), channels }, workspace);
        route.iter().map(|channel| channel.name.as_str()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(
        [route(&[], "acme"), route(&[], "other"), route(&[], "")],
        ["slack acme", "slack", "slack"]
    );
    assert_eq!(["acme", "other", ""].map(|name| route(&["acme"], name)), ["acme", "", "acme"]);
}

#[test]
fn a_desktop_hears_of_other_peoples_workspaces_only_if_they_are_named() {
    let hears = |settings, (workspaces, channels): (&[&str], &[&str])| {
        let names = |names: &[&str]| names.iter().map(|name| name.to_string()).collect();
        let audience = Audience { workspaces: names(workspaces), channels: names(channels) };
        let alerts = read(settings).unwrap();
        ["default", "acme"].map(|workspace| !alerts.route(&audience, workspace).is_empty())
    };
    let plain = "alerts.desktop = true";
    assert_eq!(hears(plain, (&[], &[])), [true, false]);
    assert_eq!(hears(plain, (&[], &["desktop"])), [true, false]);
    assert!(!hears(plain, (&["acme"], &[]))[1]);
    assert!(hears(plain, (&["acme"], &["desktop"]))[1]);
    let named = "alerts.channels.mine = { desktop = true, workspaces = 'acme' }";
    assert_eq!(hears(named, (&[], &[])), [false, true]);
    assert_eq!(hears(named, (&["default"], &["mine"])), [false, true]);
}

#[test]
fn a_sender_tells_its_desktop_once_for_each_window_and_level() {
    const HOUR: i64 = 3600;
    let alerts = read(
        "[alerts]
         desktop = true
         slack = 'http://a'
         rules.limit_near.percent = [80, 95]
         rules.to_slack = { kind = 'limit_near', percent = 10, channels = 'slack' }
         rules.weekly = { kind = 'limit_near', percent = 10, window = 'weekly' }",
    );
    let (alerts, mut raised) = (alerts.unwrap(), Raised::default());
    let mut news = |id: &str, now, used_percent, runs_out_second, resets_second| {
        let forecast = serde_json::from_value(serde_json::json!({
            "workspace": "acme", "window": "five_hour", "used_percent": used_percent,
            "limit_usd": 200.0, "limit_basis": "calibrated", "resets_second": resets_second,
            "runs_out_second": runs_out_second,
        }));
        let label = (id == "other").then(|| ".claude-work".into());
        let account = OwnAccount { id: id.into(), label, forecasts: vec![forecast.unwrap()] };
        let time = (jiff::Timestamp::constant(now, 0), &jiff::tz::TimeZone::UTC);
        let news = alerts.own_news(&account, &mut raised, time).into_iter();
        Vec::from_iter(news.map(|(_, it)| format!("{} | {}", it.title, it.text))).join("\n")
    };
    assert_eq!(news("a", 0, 49.0, Some(HOUR), 5 * HOUR), "");
    assert_eq!(
        news("a", 0, 84.0, None, 5 * HOUR),
        "84% of the five-hour limit is used | 16% left, about $32.00. It resets at 05:00 UTC."
    );
    assert_eq!(news("a", 0, 90.0, None, 5 * HOUR + 600), "");
    assert!(news("other", 0, 90.0, None, 5 * HOUR).starts_with(".claude-work: 90%"));
    assert!(news("a", 0, 90.0, Some(HOUR), 5 * HOUR).contains("set to run out at 01:00 UTC"));
    assert!(news("a", 0, 96.0, Some(HOUR), 5 * HOUR).starts_with("96%"));
    let used_up = "The five-hour limit is used up | It resets at 05:00 UTC.";
    assert_eq!(["a", "new"].map(|id| news(id, 0, 100.0, None, 5 * HOUR)), [used_up; 2]);
    assert_eq!(news("a", 6 * HOUR, 100.0, None, 5 * HOUR), "");
    assert!(news("a", 6 * HOUR, 81.0, None, 10 * HOUR).starts_with("81%"));
}
