//! End-to-end tests of the built binary. They share one test binary, so that it links once.

mod backup;
mod blocks;
mod boards;
mod captures;
mod clickhouse_server;
mod deleting;
mod demo;
mod enrolment;
mod export_cases;
mod export_delivery;
mod export_privacy;
mod merging;
mod monitoring;
mod otlp;
mod pinning;
mod receiver_tls;
mod reports;
mod spool;
mod sql_port;
mod statusline;
mod store;
mod support;
mod telemetry;
mod tokens;
mod workspace_reader;
