//! What people see in a terminal.

pub mod progress;
