//! `backup`, `restore` and `migrate-store`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use crate::support::clickhouse::ClickHouse;
use crate::support::otlp::JSON;
use crate::support::{Sandbox, Server, eventually, fail, fixtures, succeed};

/// The number and a hash of each table's merged rows. The ingest log grows by itself.
fn digest(server: &Server) -> String {
    let tables = server.text(
        "SELECT name FROM system.tables WHERE database = currentDatabase() \
         AND name LIKE '%\\_facts' AND name != 'ingest_facts' ORDER BY name",
    );
    let of = |table| {
        let hash = "sum(cityHash64(formatRow('RowBinary', *)))";
        server.text(&format!("SELECT '{table}', count(), {hash} FROM {table} FINAL")) + "\n"
    };
    tables.lines().map(of).collect()
}

#[test]
fn a_ledger_goes_from_a_server_to_a_file_to_the_engine_and_back_unchanged() {
    let first = Sandbox::on_server();
    let server = first.serve();
    server.send_capture(&fixtures().join("captures/tools"));
    // Enough rows for several pieces, with keys that tie in their first parts and need quoting.
    server.text(
        r"INSERT INTO metric_facts (cumulative, metric, ts, series, workspace, value)
          SELECT number % 2, concat('it''s\\ {a:b}\n', toString(number % 3)),
            fromUnixTimestamp64Milli(toInt64(1780000000123 + number % 7)), cityHash64(number), 'w', number
          FROM numbers(110000)",
    );
    first.say("workspace create crew --kind team");
    let token = first.say("token create ci --workspace crew");
    let is_admitted = |server: &Server| {
        let request = server.post("logs", JSON).bearer_auth(&token).body("{}");
        request.send().unwrap().status() == 200
    };
    let original = digest(&server);
    assert!(!original.contains("request_facts 0 ") && !original.contains("tool_facts 0 "));
    let file = first.path("first.backup");
    first.run(&["backup", "first.backup"]);
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let embedded = Sandbox::new();
    let restore = ["restore", file.to_str().unwrap()];
    for _ in 0..2 {
        embedded.run(&restore);
    }
    let server = embedded.serve();
    assert_eq!(digest(&server), original);
    assert!(is_admitted(&server));
    assert!(fail(&mut embedded.command(&restore)).contains("stop the receiver"));
    let piped = embedded.command(&["backup", "-"]).output().unwrap();
    assert!(piped.status.success(), "{}", String::from_utf8_lossy(&piped.stderr));
    server.stop();

    // A restore adds to what is there, under a running receiver.
    let second = Sandbox::on_server();
    let server = second.serve();
    let stream = fs::File::open(second.write("piped", piped.stdout)).unwrap();
    succeed(second.command(&["restore", "-"]).stdin(stream));
    assert_eq!(digest(&server), original);
    server.text("INSERT INTO session_facts (session_id) SELECT 'only-here'");
    let with_own_row = digest(&server);
    eventually("the restored token", || is_admitted(&server).then_some(()));
    second.say("token revoke ci --workspace crew");
    second.run(&restore);
    assert_eq!(digest(&server), with_own_row);
    assert!(!is_admitted(&server));

    let third = Arc::new(ClickHouse::start());
    assert!(fail(&mut embedded.command(&["migrate-store"])).contains("--to"));
    succeed(third.configure(&mut embedded.command(&["migrate-store"])));
    let moved = Sandbox::on(&third);
    let server = moved.serve();
    assert_eq!(digest(&server), original);
    assert!(is_admitted(&server));
    assert!(fail(&mut moved.command(&["migrate-store"])).contains("no embedded ledger"));
}

#[test]
fn the_wrong_file_is_neither_replaced_nor_restored() {
    let sandbox = Sandbox::new();
    let notes = sandbox.write("notes.txt", "mine");
    assert!(fail(&mut sandbox.command(&["backup", "notes.txt"])).contains("not an earlier backup"));
    assert_eq!(fs::read_to_string(notes).unwrap(), "mine");
    assert!(
        fail(&mut sandbox.command(&["restore", "notes.txt"])).contains("not a tokenledger backup")
    );
    assert!(fail(&mut sandbox.command(&["restore", "absent"])).contains("absent"));

    assert!(fail(&mut sandbox.command(&["backup", "daily"])).contains("there is no ledger"));
    sandbox.run(&["query", "SELECT 1"]);
    for _ in 0..2 {
        sandbox.run(&["backup", "daily"]);
    }
    let whole = fs::read(sandbox.path("daily")).unwrap();
    sandbox.write("short", &whole[..whole.len() - 5]);
    assert!(fail(&mut sandbox.command(&["restore", "short"])).contains("cut short"));
}
