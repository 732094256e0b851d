//! OTLP bytes to typed rows: `otlp` decodes a request, and `normalise` keeps what is allowed.

pub mod normalise;
pub mod otlp;
