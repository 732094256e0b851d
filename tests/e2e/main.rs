//! End-to-end tests of the built binary. They share one test binary, so that it links once.

mod captures;
mod clickhouse_server;
mod export_cases;
mod export_delivery;
mod export_privacy;
mod merging;
mod otlp;
mod sql_port;
mod store;
mod support;
mod telemetry;
