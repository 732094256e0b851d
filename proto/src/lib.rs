//! The contract between the exporter and the receiver: typed records, their event and attribute
//! names, and their mapping to and from OTLP log records.
//!
//! A record holds only the fields declared for it, so these declarations are the allowlist of
//! what can leave a machine.

pub mod account;
pub mod attribution;
pub mod context;
pub mod forecast;
mod id;
pub mod ledger;
mod machine;
mod model;
pub mod otlp;
mod privacy;
mod record;
pub mod records;
pub mod repository;
pub mod resource;
pub mod undelivered;
mod value;
pub mod wording;

pub use id::{ID_PATTERN, safe_id};
pub use machine::MachineId;
pub use model::{
    cloud_provider, is_public_provider, last_component, prompt_fingerprint, public_model,
};
pub use privacy::Names;
pub use record::{Field, InvalidField, Record};
pub use value::Value;

/// 2023-01-01. No receiver takes a record that is dated before it.
pub const EARLIEST_TIME: jiff::Timestamp = jiff::Timestamp::constant(1_672_531_200, 0);

/// 256 random bits, for ids, salts and tokens.
pub fn random_hex() -> String {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).expect("the system has random numbers");
    const_hex::encode(bytes)
}
