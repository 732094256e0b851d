//! What a run needs of Linux and macOS.

pub(super) mod child;
pub(super) mod stragglers;
