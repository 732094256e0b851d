//! Desktop notifications where there is no desktop. tests/interop/desktop has one.

use jiff::{SignedDuration, Timestamp};

use crate::support::{Sandbox, eventually, fail};

#[test]
fn with_no_desktop_the_failure_is_explained_and_is_not_repeated_at_once() {
    let sandbox = Sandbox::new();
    sandbox.write("tokenledger/config.toml", "[alerts]\ndesktop = true");
    let command = |arguments: &[&str]| {
        let (mut command, bus) = (sandbox.command(arguments), sandbox.path("CANARY/bus"));
        command.env("DBUS_SESSION_BUS_ADDRESS", format!("unix:path={}", bus.display()));
        command
    };
    let said = fail(&mut command(&["alerts", "test", "desktop"]));
    assert!(said.contains("log in to a graphical session"), "{said}");

    let now = Timestamp::now();
    let session = sandbox.begin("claude", "s", "/work/shop");
    session.request("a", now, 1).hit("five_hour", now, now + SignedDuration::from_hours(1));
    let server = sandbox.start(&mut command(&["up"]));
    let failed = "SELECT DISTINCT attempts, due_ms - toUnixTimestamp64Milli(time) >= 60000, error \
                  FROM alert_log WHERE error != ''";
    let row = eventually("a failure", || Some(server.text(failed)).filter(|row| !row.is_empty()));
    assert!(row.starts_with("1 1 no desktop takes") && !row.contains("CANARY"), "{row}");
}
