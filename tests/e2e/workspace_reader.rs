//! What the shipped read-only users can see on a ClickHouse server.

use std::sync::Arc;

use regex::Regex;
use tokenledger_store::quote;

use crate::support::clickhouse::ClickHouse;
use crate::support::front::{self, Front};
use crate::support::views::view_calls;
use crate::support::{Sandbox, fixtures, succeed};

/// What deploy/clickhouse/workspace-reader.sql prints.
pub fn statements(clickhouse: &ClickHouse, user: &str, workspace: &str) -> Result<String, String> {
    let sql = include_str!("../../deploy/clickhouse/workspace-reader.sql")
        .replace("{user:String}", &quote(user))
        .replace("{workspace:String}", &quote(workspace))
        .replace("{password_sha256:String}", &quote(&"0".repeat(64)));
    clickhouse.query(&sql, "TSVRaw")
}

/// The front cannot make users by SQL, so it gets the same grants and policies in a file.
fn as_xml(statements: &str, database: &str) -> String {
    let each = |pattern: &str, element: &str| {
        let mut xml = String::new();
        Regex::new(pattern)
            .unwrap()
            .captures_iter(statements)
            .for_each(|found| found.expand(element, &mut xml));
        xml
    };
    let grants = each(r"(GRANT .*) TO `viewer`;", "<query>$1</query>");
    let filters = each(
        r"ON \w+\.(\w+) USING (.*) AS RESTRICTIVE TO `viewer`;",
        "<$1><filter>$2</filter></$1>",
    );
    format!(
        "<viewer><password>{}</password><profile>ledger_reader</profile><grants>{grants}</grants>
         <databases><{database}>{filters}</{database}></databases></viewer>",
        front::PASSWORD
    )
}

#[test]
fn a_viewer_sees_one_workspace_and_no_reader_sees_a_secret() {
    let first = Arc::new(ClickHouse::front());
    Sandbox::on(&first).say("workspace create home");
    assert!(statements(&first, "a` TO b", "home").is_err());
    assert!(statements(&first, "viewer", "hom").is_err());
    let statements = statements(&first, "viewer", "home").unwrap();
    let lines: Vec<_> = statements.lines().map(quote).collect();
    first.query(&format!("SELECT formatQuery(arrayJoin([{}]))", lines.join(",")), "Null").unwrap();
    assert!(statements.rfind("ROW POLICY") < statements.find("GRANT"));

    let database = &first.database;
    let front = Front::server(database, &as_xml(&statements, database));
    let clickhouse = Arc::new(ClickHouse::behind(front, database.clone(), None));
    let owner = Sandbox::on(&clickhouse);
    let server = owner.serve_with_tokens();
    let history = fixtures().join("captures/subagents").display().to_string();
    for workspace in ["hidden", "home"] {
        owner.say(&format!("workspace create {workspace}"));
        let machine = owner.enrol(&server, workspace, &format!("{workspace}-laptop"));
        succeed(&mut machine.command(&["export", "--claude-dir", &history]));
    }
    let views = view_calls(&server);
    server.stop();

    let read =
        |user, from: &str| clickhouse.query_as(user, &format!("SELECT * FROM {from}"), "TSV");
    assert!(read("viewer", "usage").unwrap().contains("home-laptop"));
    assert!(read("viewer", "sessions").unwrap().contains("home-laptop"));
    assert!(read(front::READ_ONLY_USER, "usage").unwrap().contains("hidden-laptop"));
    let tables = "SELECT name FROM system.tables WHERE database = currentDatabase() \
        AND engine != 'View' AND name IN (SELECT table FROM system.columns \
        WHERE database = currentDatabase() AND name = 'workspace')";
    let tables = clickhouse.query(tables, "TSV").unwrap();
    for source in views.iter().map(String::as_str).chain(tables.lines()) {
        let rows = read("viewer", source).unwrap_or_else(|error| panic!("{source}: {error}"));
        assert!(!rows.contains("hidden"), "{source}");
    }

    assert!(read("viewer", "upload_receipts").unwrap_err().contains("ACCESS_DENIED"));
    let secrets = format!("{database}_access.changes");
    assert!(read(front::USER, &secrets).unwrap().contains("salt"));
    for user in ["viewer", front::READ_ONLY_USER] {
        assert!(read(user, &secrets).unwrap_err().contains("ACCESS_DENIED"));
        assert!(clickhouse.query_as(user, "DROP VIEW usage", "Null").is_err());
        // As Grafana's driver asks.
        read(user, "usage SETTINGS max_execution_time = 60").unwrap();
        assert!(read(user, "usage SETTINGS readonly = 0").unwrap_err().contains("READONLY"));
    }
}
