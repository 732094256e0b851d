//! Plans have dates.

use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use crate::support::plans::{DAY, HOUR, Plan};
use crate::support::{Sandbox, fail, on_both_back_ends};

const CYCLES: &str =
    "SELECT plan_name, plan_price_usd FROM plan_cycles WHERE requests > 0 ORDER BY cycle_start";

#[test]
fn a_new_price_in_the_settings_leaves_past_cycles_alone() {
    let (sandbox, now) = (Sandbox::new(), Timestamp::now());
    let session = sandbox.begin("claude", "s", "/nowhere/shop");
    session.request("old", now - (70 * 24).hours(), 150).request("new", now, 50);
    let configure = |settings: &str| {
        sandbox.write("tokenledger/config.toml", settings);
        sandbox.say("up --once");
        sandbox.ask(CYCLES)
    };
    configure("");
    assert_eq!(configure("plan_name = 'Max'\nplan_price = 100"), "Max 100\nMax 100");
    assert_eq!(configure("plan_name = 'Big'\nplan_price = 200"), "Max 100\nBig 200");
    assert_eq!(configure("plan_name = 'Huge'\nplan_price = 200"), "Max 100\nHuge 200");
    let cycles = sandbox.json("report plan");
    assert_eq!([&cycles["rows"][0]["multiple"], &cycles["rows"][1]["multiple"]], [1.5, 0.25]);

    sandbox.say("backup saved.tar.gz");
    let other = Sandbox::new();
    other.run(&["restore", sandbox.path("saved.tar.gz").to_str().unwrap()]);
    assert_eq!(other.ask(CYCLES), "Max 100\nHuge 200");

    sandbox.say("plan reset");
    assert_eq!(sandbox.ask(CYCLES), "Huge 200\nHuge 200");
    // The settings speak only when they change.
    sandbox.say("plan set --price 20 --name Pro");
    assert_eq!(configure("plan_name = 'Huge'\nplan_price = 200"), "Huge 200\nPro 20");
    let (server, price) = (sandbox.serve(), "SELECT plan_price_usd FROM workspaces");
    assert_eq!(server.text(price), "20");
    sandbox.write("tokenledger/config.toml", "plan_price = 50");
    assert_eq!(server.text(price), "50");
}

on_both_back_ends!(an_owner_dates_the_plans_of_a_workspace_and_of_one_account);

fn an_owner_dates_the_plans_of_a_workspace_and_of_one_account(sandbox: Sandbox) {
    sandbox.write("tokenledger/config.toml", "timezone = 'Asia/Tokyo'\nplan_price = 200");
    for (dir, days) in [("claude", &["02-10", "04-10", "04-20", "05-20"][..]), ("work", &["04-10"])]
    {
        sandbox.sign_in(dir, dir);
        let session = sandbox.begin(dir, dir, "/nowhere/shop");
        for day in days {
            let time = format!("2026-{day}T00:00:00Z").parse().unwrap();
            session.request(&format!("{dir}{day}"), time, 10);
        }
    }
    sandbox.say("up --once --claude-dir claude --claude-dir work");
    for (account, name) in
        sandbox.json("account list").as_array().unwrap().iter().zip(["own", "work"])
    {
        sandbox.say(&format!("account rename {} {name}", account["account"].as_str().unwrap()));
    }
    let cycles = |account: &str| {
        sandbox.ask(&format!(
            "SELECT cycle_start, cycle_end, plan_price_usd, value_usd FROM plan_cycles \
             WHERE requests > 0 AND account = '{account}' ORDER BY 1"
        ))
    };

    // An upgrade in the middle of April began a new cycle, and half of that month was paid for.
    sandbox.say("plan set --price 100 --until 2026-04-15");
    let listing = sandbox.say("plan set --price 200 --since 2026-04-16 --renewal-day 16");
    assert!(listing.contains("2026-04-16"), "{listing}");
    let own = "2026-02-01 2026-03-01 100 10\n2026-04-01 2026-04-16 50 10\n\
        2026-04-16 2026-05-16 200 10\n2026-05-16 2026-06-16 200 10";
    assert_eq!(cycles("own"), own);

    sandbox.say("plan set --account WORK --price 30 --renewal-day 5");
    sandbox.say("account rename work seat");
    assert_eq!([cycles("own"), cycles("seat")], [own, "2026-04-05 2026-05-05 30 10"]);
    let plans = "SELECT account, since, until, plan_price_usd FROM plans ORDER BY 1, 4";
    assert_eq!(sandbox.ask(plans).matches("2026-04-15 15:00:00").count(), 2);
    sandbox.say("plan reset --account seat");
    assert_eq!(cycles("seat"), "2026-04-01 2026-04-16 50 10");

    let refused = |line: &str| fail(&mut sandbox.command(&Vec::from_iter(line.split(' '))));
    assert!(refused("plan set --price 5 --account nobody").contains("account list"));
    assert!(refused("plan set --price=-5").contains("above zero"));
    assert!(
        refused("plan set --price 5 --since 2026-05-01 --until 2026-04-01")
            .contains("before it ends")
    );
}

#[test]
fn a_plan_is_judged_by_its_monthly_price_when_a_cycle_is_cut_short() {
    let sandbox = Sandbox::new();
    let (server, mut plan) = (sandbox.serve_with_tokens(), Plan::new());
    plan.spend(29.0 * DAY, 30.0);
    plan.send_to("home", &sandbox, &server);
    let today = Timestamp::now().to_zoned(TimeZone::UTC).date();
    for date in [today - 1.day(), today + 2.days()] {
        sandbox.say(&format!("plan set --price 100 --since {date} --renewal-day {}", date.day()));
    }
    let is_short =
        "SELECT plan_price_usd < 11 FROM plan_cycles WHERE is_current AND workspace = 'home'";
    assert_eq!(server.text(is_short), "1");
    assert_eq!(server.text("SELECT value_usd FROM insights WHERE rule = 'plan_fit'"), "70");
}

#[test]
fn a_new_plan_does_not_keep_the_old_limit() {
    let sandbox = Sandbox::new();
    let (server, mut plan) = (sandbox.serve_with_tokens(), Plan::new());
    plan.hit(9.0 * DAY, 100.0);
    plan.metered(2.0 * DAY, 0, 60);
    plan.metered(DAY, 0, 60);
    plan.spend(HOUR, 5.0);
    plan.send_to("home", &sandbox, &server);
    let limit = || server.text("SELECT limit_basis, round(ifNull(limit_usd, 0)) FROM limit_status");
    assert_eq!(limit(), "calibrated 100");

    sandbox.say("workspace set home --plan-price 200");
    assert_eq!(limit(), "none 0");
    assert_eq!(server.text("SELECT count() FROM learned_limits"), "0");
    // It had been the bigger plan for longer than that.
    sandbox.say("plan set --price 200 --since 5d");
    assert_eq!(limit(), "calibrated 100");
}
