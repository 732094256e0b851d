//! What people see in a terminal.

pub mod data;
pub mod figures;
pub mod listing;
pub mod page;
pub mod progress;
pub mod screen;
pub mod table;
pub mod text;
