//! The engine is loaded only if it is the pinned build.
