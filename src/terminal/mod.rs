//! What people see in a terminal.

pub mod cell;
pub mod chart;
pub mod data;
pub mod listing;
pub mod page;
pub mod progress;
pub mod question;
pub mod screen;
pub mod table;
pub mod text;
