//! Says what nobody must miss, whether or not the command keeps a log.

use std::io::Write;

pub fn notice(message: &str) {
    if tracing::enabled!(tracing::Level::WARN) {
        tracing::warn!("{message}");
    } else if tracing::enabled!(tracing::Level::ERROR) {
        tracing::error!("{message}");
    } else {
        let _ = writeln!(std::io::stderr(), "tokenledger: {message}");
    }
}
