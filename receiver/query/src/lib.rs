//! Named, typed queries over the views that `docs/sql-views.md` documents.
//!
//! A [`Reader`] joins a way to the ledger ([`Views`]) with a [`Scope`], and each module gives it
//! the queries on one subject. A row's fields are its view's columns, in the order in which reports
//! print them. Whatever can be NULL is an `Option`.

pub mod accounts;
pub mod active;
pub mod agents;
mod amounts;
pub mod beyond_plan;
pub mod blocks;
pub mod context;
mod dimension;
pub mod insights;
pub mod limits;
pub mod names;
pub mod people;
pub mod plan;
pub mod quality;
mod reader;
mod scope;
pub mod sessions;
pub mod spending;
pub mod summary;
mod time;
pub mod timeline;
pub mod totals;
pub mod usage;

pub use accounts::{Account, Accounts};
pub use amounts::{Amounts, sum_of_known};
pub use dimension::{Dimension, Filter};
pub use reader::{Order, Reader, Views, columns};
pub use scope::Scope;
pub use time::{Time, midnight, zone};
