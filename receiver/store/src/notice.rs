//! Says what nobody must miss, whether or not the command keeps a log.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

static HAS_NOTICED: AtomicBool = AtomicBool::new(false);

/// Whether this process has given any notice.
pub fn has_noticed() -> bool {
    HAS_NOTICED.load(Ordering::Relaxed)
}

pub fn notice(message: &str) {
    HAS_NOTICED.store(true, Ordering::Relaxed);
    if tracing::enabled!(tracing::Level::WARN) {
        tracing::warn!("{message}");
    } else if tracing::enabled!(tracing::Level::ERROR) {
        tracing::error!("{message}");
    } else {
        let _ = writeln!(std::io::stderr(), "tokenledger: {message}");
    }
}
