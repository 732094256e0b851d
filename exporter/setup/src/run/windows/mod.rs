//! What a run needs of Windows.

pub(super) mod child;
pub(super) mod stragglers;
