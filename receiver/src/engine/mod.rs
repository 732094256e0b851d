//! The embedded ClickHouse engine (libchdb): getting it, and calling it.

mod binding;
mod fetch;

pub(crate) use binding::{Connection, Library};
pub use fetch::{Progress, VERSION, fetch_once};
