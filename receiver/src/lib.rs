//! An OTLP receiver that merges model usage into one ClickHouse ledger.
//!
//! This crate is the listeners, routes and background tasks. `transport` takes a request off the
//! wire, and `ingest` has it authenticated, turned into rows and made durable before the reply.

mod accounts;
mod earlier_ids;
mod forecast;
pub mod history;
mod ingest;
mod monitor;
mod reports;
mod server;
mod sockets;
mod sql_port;
mod transport;

pub use ingest::Privacy;
pub use reports::{REPORTS, Reporting};
pub use server::{Addresses, Local, Options, Receiver, is_beyond_loopback};
pub use sockets::Sockets;
pub use sql_port::{READER, STALE_HEADER};
pub use tokenledger_ingest::normalise::allowlisted;
pub use transport::tls::TlsFiles;
