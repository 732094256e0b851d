//! The benchmarks behind docs/performance.md: `cargo measure NAME`. Each prints a table. They
//! check that the work was done right, never how long it took. Linux only.

#![cfg(unix)]

mod accounts;
mod build;
mod chromium;
mod codex;
mod company;
mod dashboards;
mod floods;
mod history;
mod idle;
mod ingest;
mod measure;
mod peers;
mod scale;
mod sidecar;
#[path = "../../tests/e2e/support/mod.rs"]
#[allow(dead_code, unused_imports, unused_macros)]
mod support;
mod top;
mod workload;
