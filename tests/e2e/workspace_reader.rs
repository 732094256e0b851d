//! The shipped SQL for a user who sees one workspace. The engine cannot make users, so this checks
//! the statements and does not run them.

use tokenledger_receiver::store::quote;

use crate::support::Sandbox;

#[test]
fn every_table_that_is_granted_is_limited_to_the_workspace() {
    let owner = Sandbox::on_server();
    owner.say("workspace create home");
    let clickhouse = owner.clickhouse.as_ref().unwrap();
    let statements = |user: &str, workspace: &str| {
        let sql = include_str!("../../deploy/clickhouse/workspace-reader.sql")
            .replace("{user:String}", &quote(user))
            .replace("{workspace:String}", &quote(workspace))
            .replace("{password_sha256:String}", &quote(&"0".repeat(64)));
        clickhouse.query(&sql, "TSVRaw")
    };
    if clickhouse.cluster.is_some() {
        return assert!(statements("viewer", "home").unwrap_err().contains("Distributed"));
    }
    assert!(statements("a` TO b", "home").is_err() && statements("viewer", "hom").is_err());

    let statements = statements("viewer", "home").unwrap();
    let lines: Vec<_> = statements.lines().map(quote).collect();
    clickhouse
        .query(&format!("SELECT formatQuery(arrayJoin([{}]))", lines.join(",")), "Null")
        .unwrap();
    let at = |part: String| statements.find(&part);
    let database = &clickhouse.database;
    let grant = |name: &str| at(format!("GRANT SELECT ON {database}.{name} TO `viewer`;"));
    assert!(grant("usage").is_some() && grant("request_facts").is_some());
    assert!(!statements.contains("_access") && !statements.contains('*'));

    let tables =
        "SELECT name FROM system.tables WHERE database = currentDatabase() AND engine != 'View'";
    for table in clickhouse.query(tables, "TSVRaw").unwrap().lines() {
        let policy = at(format!(
            "ON {database}.{table} USING workspace IN ['home'] AS RESTRICTIVE TO `viewer`;"
        ));
        assert!(
            grant(table).is_none_or(|grant| policy.is_some_and(|policy| policy < grant)),
            "{table}"
        );
    }
}
