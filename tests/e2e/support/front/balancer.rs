//! Sends requests to each shard in turn, and does what `clickhouse local` cannot: it runs an
//! `ON CLUSTER` statement on every shard. A replicated table can be made there but takes no rows,
//! so each is made, dropped, and made again without replication.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use regex::Regex;
use tokio::runtime::Runtime;

use super::CLUSTER;

struct Balancer {
    shards: Vec<String>,
    client: reqwest::Client,
    requests: AtomicUsize,
    /// A cluster runs its definitions one at a time.
    queue: tokio::sync::Mutex<()>,
}

/// Its URL, for as long as `runtime` lasts.
pub fn start(runtime: &Runtime, shards: Vec<String>) -> String {
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).pool_max_idle_per_host(0);
    let client = client.build().unwrap();
    let balancer = Balancer { shards, client, requests: 0.into(), queue: Default::default() };
    let router = Router::new().fallback(answer).layer(DefaultBodyLimit::disable());
    runtime.spawn(async { axum::serve(listener, router.with_state(Arc::new(balancer))).await });
    url
}

type Answer = Result<Bytes, (StatusCode, Bytes)>;

async fn answer(State(balancer): State<Arc<Balancer>>, head: Parts, body: Bytes) -> Answer {
    let turn = balancer.requests.fetch_add(1, Ordering::Relaxed) % balancer.shards.len();
    let (shard, on_cluster) = (&balancer.shards[turn], format!(" ON CLUSTER '{CLUSTER}'"));
    let Some(sql) = std::str::from_utf8(&body).ok().filter(|sql| sql.contains(&on_cluster)) else {
        return balancer.pass_on(shard, &head, body).await;
    };
    let _turn = balancer.queue.lock().await;
    let parse = format!("SELECT formatQuery($sql${sql}$sql$)");
    balancer.pass_on(shard, &head, parse.into()).await?;
    for statement in on_one_node(&sql.replace(&on_cluster, "")) {
        for shard in &balancer.shards {
            balancer.pass_on(shard, &head, statement.clone().into()).await?;
        }
    }
    Ok(Bytes::new())
}

fn on_one_node(sql: &str) -> Vec<String> {
    static REPLICATED: LazyLock<Regex> = LazyLock::new(|| {
        let table = r"^CREATE TABLE IF NOT EXISTS (\w+)(.*)";
        let engine = r"Replicated(\w*MergeTree\()'[^']+', '\{replica\}'(?:, )?";
        Regex::new(&format!("(?s){table}{engine}")).unwrap()
    });
    let Some(parts) = REPLICATED.captures(sql) else { return vec![sql.to_owned()] };
    vec![
        sql.replacen(&parts[1], "trial", 1),
        "DROP TABLE trial SYNC".to_owned(),
        REPLICATED.replace(sql, "CREATE TABLE IF NOT EXISTS $1$2$3").into_owned(),
    ]
}

impl Balancer {
    async fn pass_on(&self, shard: &str, head: &Parts, body: Bytes) -> Answer {
        let mut headers = head.headers.clone();
        headers.remove(header::TRANSFER_ENCODING);
        headers.insert(header::CONTENT_LENGTH, body.len().into());
        let request = self.client.request(head.method.clone(), format!("{shard}{}", head.uri));
        let broken = |error: reqwest::Error| (StatusCode::BAD_GATEWAY, error.to_string().into());
        let response = request.headers(headers).body(body).send().await.map_err(broken)?;
        let (status, body) = (response.status(), response.bytes().await.map_err(broken)?);
        if status.is_success() { Ok(body) } else { Err((status, body)) }
    }
}
