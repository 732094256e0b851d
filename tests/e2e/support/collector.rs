//! Another vendor's OTLP back end, which notes what it is sent.

use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::http::HeaderMap;
use opentelemetry_proto::tonic::collector::logs::v1::{
    ExportLogsPartialSuccess, ExportLogsServiceResponse,
};
use prost::Message;
use tokenledger_proto::otlp::ExportLogsServiceRequest;

use super::otlp::PROTOBUF;

#[derive(Default)]
pub struct Seen {
    /// The headers of every request, whatever its path.
    pub headers: Vec<HeaderMap>,
    /// The event name of each record that it accepted.
    pub events: Vec<String>,
    pub bodies: Vec<u8>,
    /// An event that it rejects, and why.
    pub rejects: Option<(&'static str, &'static str)>,
}

pub struct Collector {
    pub address: String,
    pub url: String,
    pub seen: Arc<Mutex<Seen>>,
    _runtime: tokio::runtime::Runtime,
}

impl Collector {
    pub fn start() -> Self {
        let (runtime, seen) =
            (tokio::runtime::Runtime::new().unwrap(), Arc::<Mutex<Seen>>::default());
        let shared = Arc::clone(&seen);
        let answer = async move |headers: HeaderMap, body: Bytes| {
            let mut seen = shared.lock().unwrap();
            seen.headers.push(headers);
            seen.bodies.extend_from_slice(&body);
            let request = ExportLogsServiceRequest::decode(body).unwrap_or_default();
            let scopes = request.resource_logs.into_iter().flat_map(|logs| logs.scope_logs);
            let events = scopes.flat_map(|scope| scope.log_records).map(|record| record.event_name);
            let (unwanted, reason) = seen.rejects.unwrap_or_default();
            let (rejected, accepted): (Vec<_>, Vec<_>) =
                events.partition(|event| event == unwanted);
            seen.events.extend(accepted);
            let partial_success = (!rejected.is_empty()).then(|| ExportLogsPartialSuccess {
                rejected_log_records: rejected.len() as i64,
                error_message: reason.into(),
            });
            (
                [("content-type", PROTOBUF)],
                ExportLogsServiceResponse { partial_success }.encode_to_vec(),
            )
        };
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap().to_string();
        runtime.spawn(async { axum::serve(listener, axum::Router::new().fallback(answer)).await });
        Self { url: format!("http://{address}"), address, seen, _runtime: runtime }
    }

    /// The events that it has accepted since the last call, without their prefix.
    pub fn take_events(&self) -> Vec<String> {
        let events = std::mem::take(&mut self.seen.lock().unwrap().events);
        events.iter().map(|event| event.replace("tokenledger.", "")).collect()
    }

    pub fn was_sent_header(&self, name: &str) -> bool {
        self.seen.lock().unwrap().headers.iter().any(|headers| headers.contains_key(name))
    }
}
