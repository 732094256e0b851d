//! The embedded ClickHouse engine (libchdb): getting it, checking it, and calling it.

mod binding;
mod builds;
mod check;
mod fetch;
mod files;
mod resident;
mod stamp;
#[cfg(test)]
mod tests;

pub(crate) use binding::{Connection, Library};
pub use builds::{VERSION, ensure_supported};
pub use check::check_named;
pub use fetch::{Progress, fetch_once};
pub(crate) use resident::release_code;
