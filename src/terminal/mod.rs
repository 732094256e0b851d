//! What people see in a terminal.

pub mod listing;
pub mod progress;
