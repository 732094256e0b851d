//! Every record that the exporter sends. Event and attribute names are public and never change.

mod machine;
mod meter;
mod request;
mod run;
mod session;
mod timeline;

pub use machine::{Heartbeat, SkippedLines};
pub use meter::MeterReading;
pub use request::{ApiError, LimitHit, Request, Retraction};
pub use run::{Run, SessionTicket};
pub use session::{Compaction, CostSummary, Session, SessionTitle, Turn};
pub use timeline::{Note, SessionMark, Subagent, ToolCall};
