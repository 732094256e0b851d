//! Reads Claude Code transcripts and sends their usage as OTLP log records.
//!
//! An [`Exporter`] moves what is new in the transcripts into an [`Outbox`] on disk, and a
//! [`Sender`] moves the outbox to a receiver. Neither knows the other; [`export_once`] runs the
//! two side by side.

mod batch;
mod call;
mod discover;
mod durable;
mod exporter;
mod identity;
mod json;
mod meter;
mod once;
mod outbox;
mod readers;
mod send;
mod state;
mod tail;
#[cfg(test)]
mod tests;
mod ticket;
mod transcript;

pub use batch::Batch;
pub use discover::{claude_dirs, projects_dir};
pub use exporter::{AlreadyRunning, Exporter, Options, Pass, Progress, Scope, dry_run};
pub use meter::StatusInput;
pub use once::{Export, export_once};
pub use outbox::Outbox;
pub use send::{Delivery, Destination, Protocol, SendError, Sender};
pub use ticket::ticket_in_branch;
pub use transcript::Commands;

/// The machine's name when the user has not chosen one.
pub fn host_name() -> String {
    gethostname::gethostname().to_string_lossy().into_owned()
}
