//! OTLP over HTTP and gRPC. One router serves both, so either works on either port.

mod body;
mod grpc;
mod http;
pub(crate) mod listener;
pub(crate) mod tls;

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Query, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get, post};
use axum::{Json, Router};

use self::body::Bodies;
use crate::access::{self, Access, AccountCheck, Denied};
use crate::forecast::{self, Forecasts};
use crate::ingest::{Ingest, Refusal};
use crate::monitor::{Monitor, Visit};
use crate::normalise::Sender;
use crate::otlp::Signal;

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
            .route(access::api::ARRIVALS, post(arrivals))
            .route("/metrics", get(metrics))
            .route(forecast::ROUTE, post(forecasts_of_sender));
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
        let access_routes = access::router(Arc::clone(&access));
        let transport =
            Self { ingest: Arc::new(ingest), bodies, monitor, access, forecasts, require_token };
        router.fallback(not_found).with_state(Arc::new(transport)).merge(access_routes)
    }

    /// Decides who is sending, before any of the body is read.
    async fn admit(
        &self,
        head: &Parts,
        body: &mut Body,
        visit: &mut Visit,
    ) -> Result<(Sender, Option<AccountCheck>), Refusal> {
        refuse_foreign_origin(&head.headers)?;
        if head.method != Method::POST {
            return Err(Refusal::WrongMethod);
        }
        let admitted = self.access.admit(&head.headers, self.require_token).await;
        let (sender, accounts) = admitted.inspect_err(|_| body::discard(std::mem::take(body)))?;
        visit.sender = Some(sender.clone());
        Ok((sender, accounts))
    }
}

/// Any web page can make a browser send to loopback, but the browser then names the page's
/// origin. A name that merely resolves to loopback is foreign too.
pub(crate) fn refuse_foreign_origin(headers: &HeaderMap) -> Result<(), Refusal> {
    let Some(origin) = headers.get(header::ORIGIN) else { return Ok(()) };
    let is_own = Uri::try_from(origin.as_bytes())
        .ok()
        .and_then(|origin| origin.into_parts().authority)
        .is_some_and(|authority| {
            let host = authority.host().trim_matches(['[', ']']);
            let is_loopback = host == "localhost"
                || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
            is_loopback && authority.as_str() == header_text(headers, "host")
        });
    if is_own { Ok(()) } else { Err(Refusal::Forbidden("requests from web pages are refused")) }
}

pub(crate) fn refuse_in_json(refusal: &Refusal) -> Response {
    http::refuse(&HeaderMap::new(), refusal)
}

/// A header's value, or nothing.
pub(crate) fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default().trim()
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

async fn metrics(State(transport): Shared, headers: HeaderMap) -> Response {
    if transport.require_token
        && let Err(denied) = transport.access.recognise(&headers).await
    {
        return refuse_in_json(&denied.into());
    }
    let prometheus = "text/plain; version=0.0.4; charset=utf-8";
    ([(header::CONTENT_TYPE, prometheus)], transport.monitor.prometheus_text()).into_response()
}

/// It takes POST because only then does a browser always name the page's origin.
async fn forecasts_of_sender(State(transport): Shared, headers: HeaderMap) -> Response {
    let answer = async {
        refuse_foreign_origin(&headers)?;
        let workspace =
            transport.access.machines_workspace(&headers, transport.require_token).await?;
        transport.forecasts.of(&workspace).await.map_err(|error| {
            tracing::warn!("cannot forecast the limits: {error:#}");
            Refusal::from(Denied::Failed(anyhow::anyhow!("the ledger cannot be read; try again")))
        })
    };
    answer.await.map_or_else(|refusal| refuse_in_json(&refusal), |list| Json(list).into_response())
}

async fn arrivals(
    State(transport): Shared,
    Query(query): Query<HashMap<String, String>>,
    headers: HeaderMap,
) -> Response {
    let find = async {
        refuse_foreign_origin(&headers)?;
        let claimed = query.get("machine").map_or("", String::as_str);
        Ok(transport.access.arrivals(&headers, transport.require_token, claimed).await?)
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
