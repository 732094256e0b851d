//! The SQL port: ClickHouse's HTTP interface, and what a reader cannot do through it.

use std::fs;
use std::net::TcpListener;

use reqwest::blocking::RequestBuilder;
use reqwest::header::HeaderMap;
use serde_json::json;

use crate::support::otlp::{claude_event, gzip, time};
use crate::support::{SQL_PASSWORD, Sandbox, Server, fail, on_both_back_ends};

struct Reply {
    status: u16,
    headers: HeaderMap,
    body: Vec<u8>,
}

impl Reply {
    fn to(request: RequestBuilder) -> Self {
        let response = request.send().unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Self { status, headers, body: response.bytes().unwrap().into() }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).trim_end().to_owned()
    }

    #[track_caller]
    fn ok(&self) -> String {
        assert_eq!(self.status, 200, "{}", self.text());
        self.text()
    }

    #[track_caller]
    fn assert_fails(&self, status: u16, code: u32, saying: &str) {
        let text = self.text();
        assert!(text.starts_with(&format!("Code: {code}. ")) && text.contains(saying), "{text}");
        assert_eq!(self.status, status, "{text}");
        assert_eq!(self.headers["x-clickhouse-exception-code"], code.to_string());
    }
}

fn post(server: &Server) -> RequestBuilder {
    server.client.post(server.url("sql")).basic_auth("reader", Some(SQL_PASSWORD))
}

fn ask(server: &Server, arguments: &[(&str, &str)], sql: &str) -> Reply {
    Reply::to(post(server).query(arguments).body(sql.to_owned()))
}

fn form(server: &Server, fields: &[(&str, &str)]) -> Reply {
    let field = |(name, value): &(&str, &str)| {
        format!("--cut\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n{value}\r\n")
    };
    let body = fields.iter().map(field).collect::<String>() + "--cut--\r\n";
    Reply::to(post(server).header("content-type", "multipart/form-data; boundary=cut").body(body))
}

#[test]
fn it_speaks_clickhouse_http_within_limits() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    authenticates(&server);
    takes_a_statement_in_every_way(&server);
    answers_in_any_format(&server);
    keeps_its_limits(&server);
}

fn authenticates(server: &Server) {
    for path in ["/", "/ping"] {
        assert_eq!(Reply::to(server.client.get(server.url("sql") + path)).ok(), "Ok.");
    }
    let bare = || server.client.get(server.url("sql")).query(&[("query", "SELECT 1")]);
    let ways = |user: &str, password: &str| {
        [
            bare().basic_auth(user, Some(password)),
            bare().header("X-ClickHouse-User", user).header("X-ClickHouse-Key", password),
            bare().query(&[("user", user), ("password", password)]),
        ]
    };
    for request in ways("reader", SQL_PASSWORD) {
        assert_eq!(Reply::to(request).ok(), "1");
    }
    let wrong = [ways("reader", "wrong"), ways("reader", ""), ways("default", SQL_PASSWORD)];
    for request in wrong.into_iter().flatten().chain([bare(), bare().bearer_auth(SQL_PASSWORD)]) {
        Reply::to(request).assert_fails(401, 516, "`reader`");
    }
    Reply::to(post(server).header("origin", "https://example.com").body("SELECT 1")).assert_fails(
        403,
        497,
        "web pages",
    );
}

fn takes_a_statement_in_every_way(server: &Server) {
    assert_eq!(ask(server, &[("query", "SELECT")], "2;").ok(), "2");
    assert_eq!(ask(server, &[], "\u{feff}-- note\r\nselect 3\r\n").ok(), "3");
    assert_eq!(ask(server, &[("param_n", "é'")], "SELECT length({n:String})").ok(), "3");
    let fields = [("query", "SELECT {n:Array(UInt8)}"), ("param_n", "[4,5]")];
    assert_eq!(form(server, &fields).ok(), "[4,5]");
    form(server, &[("query", "SELECT 1"), ("ids", "1")]).assert_fails(501, 48, "external data");

    let encoded =
        |encoding, body| Reply::to(post(server).header("content-encoding", encoding).body(body));
    assert_eq!(encoded("gzip", gzip(b"SELECT 6")).ok(), "6");
    encoded("gzip", b"SELECT 6".into()).assert_fails(400, 36, "not valid gzip");
    encoded("gzip", gzip(&vec![b' '; 5 << 20])).assert_fails(413, 229, "at most");
    encoded("identity", vec![b' '; (4 << 20) + 1]).assert_fails(413, 229, "at most");
    encoded("zstd", b"x".into()).assert_fails(501, 48, "not with zstd");
    encoded("identity", b"\xff\xfeS\0".into()).assert_fails(400, 36, "UTF-8");

    for database in ["ledger", "default", ""] {
        assert_eq!(ask(server, &[("database", database)], "SELECT count() FROM usage").ok(), "0");
    }
    ask(server, &[("database", "other")], "SELECT 1").assert_fails(404, 81, "`ledger`");
    ask(server, &[], "SELECT * FROM nowhere").assert_fails(404, 60, "nowhere");
    ask(server, &[], "SELECT FROM WHERE (").assert_fails(400, 62, "Syntax error");
    ask(server, &[], "").assert_fails(400, 62, "Empty query");
}

fn answers_in_any_format(server: &Server) {
    let reply = ask(server, &[("default_format", "CSV"), ("query_id", "q1")], "SELECT 'a', 1");
    assert_eq!(reply.ok(), "\"a\",1");
    assert_eq!(reply.headers["content-type"], "text/csv; charset=UTF-8");
    assert_eq!(reply.headers["x-clickhouse-query-id"], "q1");

    let native = [("default_format", "Native"), ("client_protocol_version", "54460")];
    let reply = ask(server, &native, "SELECT 1 AS n FORMAT JSONEachRow");
    assert_eq!(reply.ok(), r#"{"n":1}"#);
    assert_eq!(reply.headers["x-clickhouse-format"], "JSONEachRow");

    assert_eq!(ask(server, &native[..1], "SELECT 7 AS n").body, b"\x01\x01\x01n\x05UInt8\x07");
    assert_eq!(
        ask(server, &native, "SELECT 7 AS n").body,
        b"\x01\0\x02\xff\xff\xff\xff\0\x01\x01\x01n\x05UInt8\0\x07"
    );
    ask(server, &native, "SELECT sumState(1)").assert_fails(501, 48, "AggregateFunction");

    // The walker must end exactly where the engine's output does, whatever the type.
    for value in [
        "map(toLowCardinality(toString(number)), [toNullable(number), NULL])",
        "CAST((number, 'x', []) AS Tuple(`a, b` Int128, c Enum8('x' = 1, ')' = 2), d Array(LowCardinality(String))))",
        "toLowCardinality(if(number % 3 = 0, NULL, toString(number)))",
        "if(number % 2 = 0, CAST(number AS Variant(UInt64, String)), NULL)",
        "(NULL, (), toDecimal256(1, 2), toDecimal32(1, 2), generateUUIDv4(), toIPv6('::1'), toIPv4(1))",
        "(now('Asia/Tokyo'), now64(), today(), toDate32(1), INTERVAL 1 DAY, true, toBFloat16(1))",
        "(CAST([[(1, 2)]] AS Polygon), toFixedString('ab', 5), CAST('01:02:03' AS Time))",
    ] {
        let sql = format!("SELECT {value} AS v FROM numbers(300)");
        let (plain, framed) = (ask(server, &native[..1], &sql), ask(server, &native, &sql));
        assert_eq!(framed.status, 200, "{sql}: {}", framed.text());
        assert_eq!(framed.body.len(), plain.body.len() + 9, "{sql}");
    }
}

fn keeps_its_limits(server: &Server) {
    let limits = "SELECT getSetting('readonly'), getSetting('max_execution_time'), \
                  getSetting('max_memory_usage'), getSetting('max_result_bytes')";
    for more in ["0", "-1", "1e15", "inf", "NaN"] {
        let names = ["readonly", "max_execution_time", "max_memory_usage", "max_result_bytes"];
        let reply = ask(server, &names.map(|name| (name, more)), limits);
        assert_eq!(reply.ok(), "1\t60\t2000000000\t268435456", "{more}");
    }
    ask(server, &[("max_execution_time", "0.2")], "SELECT sum(number) FROM system.numbers")
        .assert_fails(408, 159, "Timeout");
    ask(server, &[("max_memory_usage", "20000000")], "SELECT uniqExact(number) FROM numbers(1e8)")
        .assert_fails(500, 241, "memory limit");
    ask(server, &[("max_result_bytes", "1000")], "SELECT * FROM numbers(100000)").assert_fails(
        400,
        396,
        "Limit for result",
    );
    ask(server, &[], &format!("SELECT '{}'", "x".repeat(300_000))).assert_fails(
        400,
        62,
        "Max query size",
    );
    ask(server, &[("max_execution_time", "soon")], "SELECT 1").assert_fails(400, 36, "number");

    let choices = [("limit", "1"), ("offset", "2"), ("session_timezone", "Asia/Tokyo"), ("x", "y")];
    let reply = ask(server, &choices, "SELECT toDateTime(number) FROM numbers(9)");
    assert_eq!(reply.ok(), "1970-01-01 09:00:02");
    assert_ne!(ask(server, &[("limit", "1', readonly = '0")], "SELECT 1").status, 200);
}

#[test]
fn a_result_is_limited_by_the_bytes_that_are_sent() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    let within = |bytes: &str, sql: &str| ask(&server, &[("max_result_bytes", bytes)], sql);
    let thousand = "SELECT repeat('x', 99) FROM numbers(10)";
    assert_eq!(within("1000", thousand).body.len(), 1000);
    within("999", thousand).assert_fails(400, 396, "over 999 bytes");

    let long = "x".repeat(1000);
    for sql in [
        format!("SELECT '{long}' FROM numbers(1000) FORMAT Native"),
        format!("SELECT '{long}' FROM numbers(1000) FORMAT JSONColumns"),
        format!("SELECT toLowCardinality(materialize('{long}')) FROM numbers(1000)"),
        format!("SELECT number AS {long} FROM numbers(1000) FORMAT JSONEachRow"),
        format!("SELECT CAST(arrayMap(n -> 1, range(1000)) AS Array(Enum8('{long}' = 1)))"),
    ] {
        within("100000", &sql).assert_fails(400, 396, "Limit for result");
    }
    within("300", "EXPLAIN AST SELECT 1 FORMAT XML").assert_fails(400, 396, "over 300 bytes");

    // The statement is stopped, and not left to make the rest of its 50 GB.
    let huge = format!("SELECT '{long}' FROM numbers(5e7)");
    ask(&server, &[], &huge).assert_fails(400, 396, "over 268435456 bytes");
    let rows_read = server.text("SELECT value FROM system.events WHERE event = 'SelectedRows'");
    assert!((268_000..50_000_000).contains(&rows_read.parse::<u64>().unwrap()), "{rows_read}");

    let quoting = ask(&server, &[], "SELECT toInt8(materialize(repeat('é', 1000000)))");
    quoting.assert_fails(400, 6, "(CANNOT_PARSE_TEXT)");
    assert!(quoting.body.len() < 70_000, "{}", quoting.body.len());

    let many_blocks = server.query("SELECT number FROM numbers(200000)", "JSONCompact");
    assert_eq!(serde_json::from_str::<serde_json::Value>(&many_blocks).unwrap()["rows"], 200_000);
    assert_eq!(server.text(r"SELECT hex('\\\xFF\0é') -- note"), "5CFF00C3A9");
    assert!(!server.text("EXPLAIN AST SELECT 1").contains("/dev/fd"));
}

fn the_query_command_has_the_same_limit(sandbox: Sandbox) {
    sandbox.serve().stop();
    let sql = "SELECT repeat('x', 1000) FROM numbers(300000)";
    let refusal = fail(&mut sandbox.command(&["query", sql]));
    assert!(refusal.contains("over 268435456 bytes"), "{refusal}");
}

on_both_back_ends!(the_query_command_has_the_same_limit);

#[test]
fn a_reader_changes_nothing_and_reaches_nothing_outside() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    let request = json!({"request_id": "kept", "input_tokens": 1});
    server.send_events(&[claude_event("api_request", time("2026-08-12T09:00:00Z"), request)]);
    let ledger = || server.text("SHOW TABLES") + &server.text("SELECT * FROM usage");
    let before = ledger();

    let canary = sandbox.write("canary.csv", "CANARY\n").display().to_string();
    let output = sandbox.path("output.csv").display().to_string();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let mock = listener.local_addr().unwrap();

    for sql in [
        "INSERT INTO request_facts (request_id) VALUES ('new')".into(),
        "TRUNCATE TABLE request_facts".into(),
        "DELETE FROM request_facts WHERE 1".into(),
        "ALTER TABLE request_facts DELETE WHERE 1".into(),
        "DROP VIEW usage".into(),
        "CREATE TEMPORARY TABLE scratch (n UInt8)".into(),
        "CREATE USER someone".into(),
        "OPTIMIZE TABLE request_facts FINAL".into(),
        "SYSTEM STOP MERGES".into(),
        "USE system".into(),
        "SET readonly = 0".into(),
        "SELECT 1 SETTINGS readonly = DEFAULT".into(),
        "SELECT * FROM (SELECT 1 settings max_execution_time = 0)".into(),
        "SELECT 1 FORMAT CSV SETTINGS max_result_bytes = 0".into(),
        "SHOW TABLES SETTINGS readonly = DEFAULT".into(),
        "SHOW PROCESSLIST".into(),
        "SELECT query FROM \"system\" . `processes`".into(),
        "SELECT getServerSetting('path')".into(),
        "SELECT aiGenerate('hello')".into(),
        "SELECT {name:Identifier} FROM usage".into(),
        format!("SELECT file('{canary}')"),
        format!("SELECT \"file\" /* it */ ('{canary}')"),
        format!("SELECT `\\x66ile`('{canary}')"),
        format!("SELECT * APPLY file FROM (SELECT '{canary}')"),
        format!("SELECT * FROM file('{canary}')"),
        format!("SELECT * FROM default.`{canary}`"),
        format!("DESCRIBE file('{canary}')"),
        format!("EXPLAIN SYNTAX SELECT file('{canary}')"),
        format!("SHOW TABLES WHERE name = file('{canary}')"),
        format!("SELECT 1 INTO OUTFILE '{output}'"),
        format!("SHOW TABLES INTO OUTFILE '{output}'"),
        format!("INSERT INTO FUNCTION file('{output}') SELECT 1"),
        format!("BACKUP TABLE request_facts TO File('{output}')"),
        format!("SELECT * FROM url('http://{mock}/', CSV, 'a String')"),
        format!("SELECT 1 FROM usage WHERE model IN (SELECT * FROM url('http://{mock}/'))"),
        format!("SHOW TABLES WHERE name IN (SELECT * FROM url('http://{mock}/'))"),
        format!("DESCRIBE url('http://{mock}/a.csv')"),
        format!("SELECT * FROM s3('http://{mock}/bucket/a.csv', NOSIGN)"),
        format!("SELECT * FROM remote('{mock}', system.one)"),
        format!("SELECT * FROM mysql('{mock}', 'a', 'b', 'c', 'd')"),
    ] {
        // Settings that shorten an answer must not shorten what the gate sees.
        let reply = ask(&server, &[("param_name", "model"), ("limit", "1")], &sql);
        assert_eq!(reply.status, 403, "{sql}: {}", reply.text());
        assert!(!reply.text().contains("CANARY"), "{sql}");
    }
    ask(&server, &[], "SELECT 1; DROP VIEW usage").assert_fails(400, 62, "Multi-statements");
    assert_eq!(ledger(), before);
    assert!(!fs::exists(output).unwrap());
    assert!(listener.accept().is_err(), "something connected to the mock");

    for sql in [
        "SELECT 'file(x) SETTINGS' AS profile",
        "WITH a AS (SELECT 1) SELECT * FROM a EXCEPT SELECT 2",
        "SELECT * FROM (VALUES (1, 2)) AS a, generate_series(1, 2) AS b",
        "SELECT name FROM system.columns WHERE table = 'usage'",
        "SELECT table_name FROM information_schema.tables",
        "SHOW DATABASES",
        "SHOW TABLES FROM \"ledger\"",
        "SHOW SETTINGS LIKE 'readonly'",
        "DESC TABLE \"ledger\".\"usage\"",
        "EXISTS usage",
        "EXPLAIN indexes = 1 SELECT count() FROM usage",
    ] {
        assert_ne!(server.text(sql), "", "{sql}");
    }
}

#[test]
fn the_rust_driver_reads_typed_rows() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    let client = clickhouse::Client::default()
        .with_url(server.url("sql"))
        .with_user("reader")
        .with_password(SQL_PASSWORD);
    let name = "it's \\ 项目";
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let query = client.query("SELECT count(), {name:String} FROM usage").param("name", name);
        assert_eq!(query.fetch_one::<(u64, String)>().await.unwrap(), (0, name.to_owned()));
        let refusal = client.query("DROP VIEW usage").execute().await.unwrap_err();
        assert!(refusal.to_string().contains("read-only"), "{refusal}");
    });
}

#[test]
fn every_function_of_the_engine_is_on_the_list_or_refused() {
    let allowed = include_str!("../../receiver/store/engine-config/reader-functions.txt");
    let allowed = std::collections::HashSet::<_>::from_iter(allowed.split_whitespace());
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    let names = server.text("SELECT DISTINCT lower(name) FROM system.functions");
    let others = Vec::from_iter(names.lines().filter(|name| !allowed.contains(name)));
    assert!(others.contains(&"file") && others.contains(&"filesystemavailable"), "{others:?}");
    assert!(others.len() < 30, "review the new engine's functions: {others:?}");
    for name in others {
        let reply = Reply::to(post(&server).body(format!("SELECT {name}('x')")));
        assert!(reply.text().contains("is not allowed"), "{name}: {}", reply.text());
    }
}
