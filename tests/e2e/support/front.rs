//! ClickHouse's HTTP interface over the real engine, writable, to stand in for a server. The test
//! binary runs itself again for it, since a process can have only one engine.
//!
//! The engine has no Keeper. So `ON CLUSTER` and `Replicated` are parsed and then left out, while
//! `Distributed` tables are real, over clusters whose every shard is this engine.

use std::path::Path;
use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, FromRequest, Multipart, Query, Request, State};
use axum::http::StatusCode;
use regex::Regex;

use self::binding::Library;
use super::ENGINE;

#[path = "../../../receiver/src/engine/binding.rs"]
#[allow(dead_code)]
mod binding;
use tokenledger_receiver::engine::VERSION;

pub const TEST_NAME: &str = "support::front::serve";
/// Holds the data, and the file `address` once the front listens.
pub const FOLDER_VARIABLE: &str = "TOKENLEDGER_TEST_FRONT_FOLDER";
pub const USER: &str = "writer";
/// Has the same password, and is held to `readonly = 1`.
pub const READ_ONLY_USER: &str = "viewer";
pub const PASSWORD: &str = "CANARY p@ss/word";

const SHARD: &str = "<shard><replica><host>127.0.0.1</host><port>9000</port></replica></shard>";

struct Engine {
    library: &'static Library,
    arguments: Vec<String>,
}

#[test]
#[ignore = "not a test: other tests run it as their ClickHouse server"]
fn serve() {
    let Ok(folder) = std::env::var(FOLDER_VARIABLE) else { return };
    let config = format!(
        "<clickhouse><tcp_port>9000</tcp_port><background_schedule_pool_size>4</background_schedule_pool_size>\
         <remote_servers><one_shard>{SHARD}</one_shard><two_shards>{SHARD}{SHARD}</two_shards></remote_servers></clickhouse>"
    );
    std::fs::write(format!("{folder}/config.xml"), config).unwrap();
    let engine = Engine {
        library: Library::load(&ENGINE).unwrap(),
        arguments: vec![
            format!("--path={folder}/data"),
            format!("--config-file={folder}/config.xml"),
        ],
    };
    let _keeps_the_engine_running = engine.library.connect(&engine.arguments).unwrap();

    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let (staged, address) = (Path::new(&folder).join("staged"), Path::new(&folder).join("address"));
    std::fs::write(&staged, listener.local_addr().unwrap().to_string()).unwrap();
    std::fs::rename(staged, address).unwrap();
    let router = Router::new()
        .fallback(answer)
        .layer(DefaultBodyLimit::disable())
        .with_state(Arc::new(engine));
    runtime.spawn(async { axum::serve(listener, router).await });

    // Standard input closes when the test that started this has gone, however it went.
    let _ = std::io::read_to_string(std::io::stdin());
    nix::sys::signal::raise(nix::sys::signal::SIGKILL).unwrap();
}

async fn answer(
    State(engine): State<Arc<Engine>>,
    Query(mut arguments): Query<Vec<(String, String)>>,
    request: Request,
) -> Result<Vec<u8>, (StatusCode, String)> {
    let headers = request.headers().clone();
    let header = |name| headers.get(name).map_or("", |value| value.to_str().unwrap());
    let user = header("x-clickhouse-user").to_owned();
    if ![USER, READ_ONLY_USER].contains(&user.as_str()) || header("x-clickhouse-key") != PASSWORD {
        let message = format!("Code: 516. DB::Exception: {user}: Authentication failed");
        return Err((StatusCode::FORBIDDEN, message));
    }
    let mut body = Vec::new();
    if header("content-type").starts_with("multipart/") {
        let mut form = Multipart::from_request(request, &()).await.unwrap();
        while let Some(field) = form.next_field().await.unwrap() {
            arguments.push((field.name().unwrap().to_owned(), field.text().await.unwrap()));
        }
    } else {
        let bytes = axum::body::to_bytes(request.into_body(), usize::MAX).await;
        body = bytes.map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))?.into();
    }
    let run = move || engine.run(&user, arguments, &body);
    let outcome = tokio::task::spawn_blocking(run).await.unwrap();
    outcome.map_err(|message| (StatusCode::INTERNAL_SERVER_ERROR, message))
}

impl Engine {
    fn run(
        &self,
        user: &str,
        arguments: Vec<(String, String)>,
        body: &[u8],
    ) -> Result<Vec<u8>, String> {
        let mut connection = self.library.connect(&self.arguments).unwrap();
        if user == READ_ONLY_USER {
            connection.query("SET readonly = 1", "Null", &[])?;
        }
        let (mut sql, mut format) = (None, "TabSeparated".to_owned());
        let (mut parameters, mut settings) = (Vec::new(), Vec::new());
        for (name, value) in arguments {
            match (name.as_str(), name.strip_prefix("param_")) {
                (_, Some(name)) => parameters.push((name.to_owned(), value)),
                ("query", _) => sql = Some(value),
                ("default_format", _) => format = value,
                ("database", _) => drop(connection.query(&format!("USE {value}"), "Null", &[])?),
                _ => settings.push(format!("{name} = '{value}'")),
            }
        }
        if !settings.is_empty() {
            connection.query(&format!("SET {}", settings.join(", ")), "Null", &[])?;
        }

        let mut sql = sql.unwrap_or_else(|| String::from_utf8(body.to_vec()).unwrap());
        if let Some(insert) =
            sql.strip_suffix(" FORMAT RowBinary").filter(|_| sql.starts_with("INSERT"))
        {
            return connection.insert_row_binary(insert, body).map(|()| Vec::new());
        }
        if sql.contains(" ON CLUSTER ") {
            connection.query(&format!("EXPLAIN AST {sql}"), "Null", &parameters)?;
            let replication =
                r" ON CLUSTER '\w+'|Replicated(\w*MergeTree\()'[^']+', '\{replica\}'(?:, )?";
            sql = Regex::new(replication).unwrap().replace_all(&sql, "$1").into_owned();
        }
        connection.query(&sql, &format, &parameters)
    }
}
