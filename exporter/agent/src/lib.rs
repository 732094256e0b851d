//! Records an agent's model calls in a tokenledger ledger.
//!
//! ```
//! use tokenledger_agent::{Call, Context, Outcome, Run};
//!
//! # async fn triage() {
//! let run = Run::start(Context::current().agent("triage").attr("customer", "acme"));
//! run.context()
//!     .scope(async {
//!         // ... call the model, and then:
//!         Call::new("anthropic", "claude-sonnet-5-6").input(1200).output(340).record();
//!     })
//!     .await;
//! run.finish(Outcome::Success);
//! tokenledger_agent::flush();
//! # }
//! ```
//!
//! Calls go to `TOKENLEDGER_ENDPOINT`, else `OTEL_EXPORTER_OTLP_ENDPOINT`, which `tokenledger run`
//! sets. With neither, or with `TOKENLEDGER_DISABLED=1`, nothing is sent and no thread is started.
//! Each call is also appended to a private file until it is delivered, and the next `tokenledger`
//! export sends what is left there. Only [`flush`] waits for the network, and nothing here panics.

#![warn(missing_docs)]

mod call;
mod context;
mod pipeline;
mod run;
mod undelivered;

pub use call::Call;
pub use context::Context;
pub use pipeline::flush;
pub use run::{Outcome, Run};
