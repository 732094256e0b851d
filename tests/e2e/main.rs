//! End-to-end tests of the built binary. They share one test binary, so that it links once.

mod merging;
mod otlp;
mod store;
mod support;
mod telemetry;
