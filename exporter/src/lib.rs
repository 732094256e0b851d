//! Reads coding agents' transcripts and sends their usage as OTLP log records.
//!
//! An [`Exporter`] moves what is new in the transcripts into an [`Outbox`] on disk, and a
//! [`Sender`] moves the outbox to a receiver. Neither knows the other; [`export_once`] runs the
//! two side by side, and a [`Watch`] keeps them running.

mod abridge;
mod batch;
mod call;
mod checkout;
pub mod client;
mod control;
mod deliveries;
mod discover;
mod exporter;
mod identity;
mod once;
mod outbox;
mod readers;
mod resend;
mod send;
mod sources;
mod state;
mod status;
mod strict;
mod tail;
#[cfg(test)]
mod tests;
mod ticket;
mod watch;

pub use batch::Batch;
pub use checkout::Checkout;
pub use control::Control;
pub use exporter::{
    AlreadyRunning, Exporter, Options, Pass, Progress, Scope, Survey, dry_run, is_up_to_date,
    survey,
};
pub use once::{Export, export_once, read_ahead};
pub use outbox::Outbox;
pub use send::{
    Certificates, Delivery, Destination, Fingerprint, Protocol, ReceiverCertificate, SendError,
    Sender, TlsFailure, Trust, with_tls_remedy,
};
pub use sources::claude_code::{
    Hook, HookEvent, StatusInput, claude_dirs, is_apps_dir, paths_read, projects_dir, reset_time,
    signed_in_account,
};
pub use sources::{Agent, Commands};
pub use status::{Profile, Status};
pub use ticket::ticket_in_branch;
pub use watch::Watch;

/// An environment variable, unless it is blank.
pub fn env_var(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}
