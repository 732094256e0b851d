//! Rows are kept until an owner sets a retention, and no clock can shorten that.

use jiff::{SignedDuration, Timestamp};

use crate::support::access::words;
use crate::support::clock::{self, TWO_YEARS};
use crate::support::everyday::{DATA, REQUESTS, remarks};
use crate::support::watcher::request_line;
use crate::support::{Sandbox, eventually, fail, on_both_back_ends};

/// Requests that are named after their age in days.
fn make_requests(home: &Sandbox, ages: &[i64]) {
    for days in ages {
        let time = Timestamp::now() - SignedDuration::from_hours(24 * days);
        let line =
            request_line(&days.to_string()).replace("2026-08-12T09:00:00Z", &time.to_string());
        home.append("claude/projects/p/s.jsonl", &line);
    }
}

on_both_back_ends!(an_owner_sets_the_retention_and_the_ledger_keeps_it);

fn an_owner_sets_the_retention_and_the_ledger_keeps_it(home: Sandbox) {
    make_requests(&home, &[1, 40, 900]);
    let server = home.serve();
    home.say("export");
    assert_eq!(server.text(REQUESTS), "1 40 900");
    assert_eq!(home.say("retention"), "Rows are kept for ever.");
    let unconfirmed = fail(&mut home.command(&words("retention 100")));
    assert!(
        unconfirmed.contains("would delete 1 request") && unconfirmed.contains("--yes"),
        "{unconfirmed}"
    );
    assert_eq!(server.text(REQUESTS), "1 40 900");
    home.say("retention 100 --yes");
    assert_eq!(server.text(REQUESTS), "1 40");
    server.stop();

    // The setting is an owner's word too, and stands after it is taken away.
    let server = home.start(home.command(&["serve"]).env("TOKENLEDGER_RETENTION_DAYS", "30"));
    server.wait_for(REQUESTS, "1");
    eventually("the log", || {
        server.log().contains("1 rows of request_facts older than 30 days").then_some(())
    });
    server.stop();
    let server = home.serve();
    make_requests(&home, &[2, 50]);
    let said = home.remarks("export");
    assert!(
        said.contains("did not keep 2 of them") && said.contains("retention of 30 days"),
        "{said}"
    );
    assert_eq!(server.text(REQUESTS), "1 2");

    home.say("retention 0");
    home.say("export");
    assert_eq!(server.text(REQUESTS), "1 2 40 50 900");
}

#[test]
fn a_clock_that_jumps_ahead_deletes_nothing() {
    if !clock::can_shift() {
        return;
    }
    let home = Sandbox::new();
    make_requests(&home, &[1, 20]);
    home.say("up --once");
    home.say("retention 30");
    home.remove("claude/projects");
    let in_two_years = |line: &str| clock::shifted(home.command(&words(line)), TWO_YEARS);
    let logged = || home.ask("SELECT count() FROM ingest_facts").parse::<u64>().unwrap();
    let (before, confirmations) = (logged(), "SELECT max(revision) FROM confirmed_time");

    // Also with rows from the future, and with a setting that is new.
    make_requests(&home, &[-TWO_YEARS]);
    remarks(&mut in_two_years("export"));
    for days in [30, 25] {
        let last = home.ask(confirmations);
        let server =
            home.start(in_two_years("serve").env("TOKENLEDGER_RETENTION_DAYS", days.to_string()));
        eventually("its upkeep", || (server.text(confirmations) != last).then_some(()));
        let shown = home.json("retention");
        let cutoff: Timestamp = shown["cutoff"].as_str().unwrap().parse().unwrap();
        assert!(
            shown["days"] == days
                && cutoff < Timestamp::now() - SignedDuration::from_hours(24 * 24),
            "{shown}"
        );
        server.stop();
    }
    remarks(&mut in_two_years("retention 22 --yes"));
    assert_eq!(home.ask(REQUESTS), "-730 1 20");
    assert!(before > 0 && logged() >= before);
}

#[test]
fn an_older_copy_does_not_bring_back_a_shorter_retention() {
    let home = Sandbox::new();
    make_requests(&home, &[1, 40]);
    home.say("retention 30");
    home.copy_over(DATA, "before");
    home.say("retention 0");
    home.copy_over("before", DATA);
    home.say("up --once");
    assert_eq!(home.ask(REQUESTS), "1 40");
}

#[test]
fn a_ledger_that_is_begun_under_a_wrong_clock_takes_the_history() {
    if !clock::can_shift() {
        return;
    }
    let home = Sandbox::new();
    make_requests(&home, &[1]);
    home.say("up --once");
    home.say("retention 30");
    home.remove(DATA);
    remarks(&mut clock::shifted(home.command(&["export"]), TWO_YEARS));
    assert_eq!(home.ask(REQUESTS), "1");
}
