//! OTLP over HTTP and gRPC. One router serves both, so either works on either port.

mod admin;
mod body;
mod grpc;
mod http;
mod ledger;
pub(crate) mod listener;
mod origin;
pub(crate) mod tls;

use std::collections::HashMap;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Query, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get, post};
use axum::{Json, Router};
use tokenledger_access::api::ARRIVALS;
use tokenledger_access::{Access, AccountCheck, Authenticated, Denied, Intent, header_text};
use tokenledger_ingest::otlp::Signal;
use tokenledger_proto::attribution::CONTEXT_HEADER;
use tokenledger_proto::ledger::{LEDGER_HEADER, PRIVACY_HEADER, RECEIPT_HEADER, STRICT};
use tokenledger_rows::Sender;

pub(crate) use self::admin::read_json;
use self::body::Bodies;
pub(crate) use self::origin::{FromThisMachine, refuse_foreign_origin};
use crate::forecast::Forecasts;
use crate::ingest::{ExportHeaders, Ingest, Refusal};
use crate::monitor::{Monitor, RequestStats};

const RETRY_AFTER_SECONDS: u64 = 1;

pub(crate) struct Transport {
    ingest: Arc<Ingest>,
    bodies: Bodies,
    monitor: Arc<Monitor>,
    access: Arc<Access>,
    forecasts: Forecasts,
    require_token: bool,
}

type Shared = State<Arc<Transport>>;

impl Transport {
    pub(crate) fn router(
        ingest: Ingest,
        monitor: Arc<Monitor>,
        access: Arc<Access>,
        forecasts: Forecasts,
        require_token: bool,
    ) -> Router {
        let bodies = Bodies::new(ingest.max_request_bytes);
        let mut router = Router::new()
            .route("/healthz", get("ok\n"))
            .route("/readyz", get(ready))
            .route(ARRIVALS, post(last_seen))
            .route("/metrics", get(metrics))
            .route(tokenledger_proto::forecast::ROUTE, post(forecasts_of_sender))
            .route(tokenledger_proto::forecast::VALUES_ROUTE, post(values_of_sender))
            .merge(ledger::routes());
        for (signal, path, service) in [
            (Signal::Logs, "/v1/logs", "logs.v1.LogsService"),
            (Signal::Metrics, "/v1/metrics", "metrics.v1.MetricsService"),
            (Signal::Traces, "/v1/traces", "trace.v1.TraceService"),
        ] {
            let method = format!("/opentelemetry.proto.collector.{service}/Export");
            router = router
                .route(
                    path,
                    any(move |State(transport): Shared, request| {
                        http::export(transport, signal, request)
                    }),
                )
                .route(
                    &method,
                    any(move |State(transport): Shared, request| {
                        grpc::export(transport, signal, request)
                    }),
                );
        }
        let access_routes = admin::router(Arc::clone(&access));
        let transport =
            Self { ingest: Arc::new(ingest), bodies, monitor, access, forecasts, require_token };
        router.fallback(not_found).with_state(Arc::new(transport)).merge(access_routes)
    }

    fn needs_token(&self, head: &Parts) -> bool {
        let is_excused = head.extensions.get::<FromThisMachine>().is_some();
        (self.require_token && !is_excused) || origin::is_from_elsewhere(head)
    }

    fn ledger_header(&self) -> [(&'static str, String); 1] {
        [(LEDGER_HEADER, self.ingest.maintenance.ledger_id())]
    }

    /// Decides who is sending, before any of the body is read.
    async fn admit(
        &self,
        head: &Parts,
        body: &mut Body,
        stats: &mut RequestStats,
    ) -> Result<(Sender, Option<AccountCheck>), Refusal> {
        refuse_foreign_origin(&head.headers)?;
        if head.method != Method::POST {
            return Err(Refusal::WrongMethod);
        }
        let admitted =
            self.access.authenticate(&head.headers, self.needs_token(head), Intent::Upload).await;
        let Authenticated { sender, accounts, .. } =
            admitted.inspect_err(|_| body::discard(std::mem::take(body)))?;
        stats.sender = Some(sender.clone());
        Ok((sender, accounts))
    }
}

fn export_headers(headers: &HeaderMap) -> ExportHeaders {
    ExportHeaders {
        run_context: header_text(headers, CONTEXT_HEADER).to_owned(),
        wants_strict: header_text(headers, PRIVACY_HEADER).eq_ignore_ascii_case(STRICT),
        receipt: header_text(headers, RECEIPT_HEADER).parse().ok(),
    }
}

pub(crate) fn refuse_in_json(refusal: &Refusal) -> Response {
    http::refuse(&HeaderMap::new(), refusal)
}

fn is_gzip(encoding: &str) -> Result<bool, Refusal> {
    match encoding.to_ascii_lowercase().as_str() {
        "" | "identity" => Ok(false),
        "gzip" | "x-gzip" => Ok(true),
        _ => Err(Refusal::Unsupported("the only compression accepted is gzip")),
    }
}

async fn ready(State(transport): Shared) -> (StatusCode, &'static str) {
    match transport.monitor.is_ready().await {
        true => (StatusCode::OK, "ready\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "the store is not answering\n"),
    }
}

async fn metrics(State(transport): Shared, head: Parts) -> Response {
    if let Err(refusal) = refuse_foreign_origin(&head.headers) {
        return refuse_in_json(&refusal);
    }
    if transport.needs_token(&head)
        && let Err(denied) = transport.access.recognise(&head.headers).await
    {
        return refuse_in_json(&denied.into());
    }
    let prometheus = "text/plain; version=0.0.4; charset=utf-8";
    ([(header::CONTENT_TYPE, prometheus)], transport.monitor.prometheus_text()).into_response()
}

/// It takes POST because only then does a browser always name the page's origin.
async fn forecasts_of_sender(
    State(transport): Shared,
    Query(query): Query<HashMap<String, String>>,
    head: Parts,
) -> Response {
    let answer = async {
        refuse_foreign_origin(&head.headers)?;
        let asker = transport.access.asker(&head.headers, transport.needs_token(&head)).await?;
        let account = query.get(tokenledger_proto::forecast::ACCOUNT).map_or("", String::as_str);
        let forecasts = transport.forecasts.of(&asker, account).await;
        forecasts.map_err(|error| unreadable("forecast the limits", &error))
    };
    answer.await.map_or_else(|refusal| refuse_in_json(&refusal), |list| Json(list).into_response())
}

/// Unlike the limits, these are usage, so they take the right to read.
async fn values_of_sender(
    State(transport): Shared,
    head: Parts,
    body: axum::body::Body,
) -> Response {
    const MAX_QUESTION_BYTES: usize = 32 << 10;
    let answer = async {
        refuse_foreign_origin(&head.headers)?;
        let sight = transport.access.sight(&head.headers, true).await?;
        let question = read_json(body, MAX_QUESTION_BYTES).await?;
        let values = transport.forecasts.values.answer(&sight, question).await;
        values.map_err(|error| unreadable("add up the sessions' and the day's value", &error))
    };
    answer.await.map_or_else(|refusal| refuse_in_json(&refusal), |it| Json(it).into_response())
}

/// The store's own messages can quote other people's rows, so they stay in the log.
fn unreadable(task: &str, error: &anyhow::Error) -> Refusal {
    tracing::warn!("cannot {task}: {error:#}");
    Denied::Failed(anyhow::anyhow!("the ledger cannot be read; try again")).into()
}

async fn last_seen(
    State(transport): Shared,
    Query(query): Query<HashMap<String, String>>,
    head: Parts,
) -> Response {
    let find = async {
        refuse_foreign_origin(&head.headers)?;
        let claimed = query.get("machine").map_or("", String::as_str);
        Ok(transport.access.last_seen(&head.headers, transport.needs_token(&head), claimed).await?)
    };
    find.await.map_or_else(|refusal| refuse_in_json(&refusal), |found| Json(found).into_response())
}

async fn not_found(request: Request) -> Response {
    if grpc::is_grpc(request.headers()) {
        grpc::refuse(&Refusal::NotFound)
    } else {
        http::refuse(request.headers(), &Refusal::NotFound)
    }
}
