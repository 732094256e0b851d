//! An OTLP receiver that merges model usage into one ClickHouse ledger.
//!
//! Data moves one way: `transport` takes a request off the wire, `otlp` decodes it, `normalise`
//! keeps what is allowed as `rows`, and `store` makes them durable before the reply goes out.

pub mod access;
pub mod alerts;
mod claims;
mod column_type;
pub mod engine;
pub mod forecast;
pub mod history;
mod ingest;
mod monitor;
mod normalise;
mod otlp;
pub mod prices;
mod rows;
mod server;
mod sockets;
mod sql_port;
pub mod store;
mod transport;
mod upkeep;

pub use ingest::Privacy;
pub use server::{Addresses, Local, Options, Receiver};
pub use sockets::Sockets;
pub use sql_port::READER;
pub use transport::tls::TlsFiles;
