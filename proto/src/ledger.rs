//! How an exporter learns which ledger it has reached, and whether that still holds what it took.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// GET gives the [`Identity`]. POST a [`CheckIn`], with an upload's headers, and get [`Holdings`].
pub const ROUTE: &str = "/access/v1/ledger";
/// On the reply to an upload: the ledger's id, or nothing while its store is away.
pub const LEDGER_HEADER: &str = "tokenledger-ledger";
/// On an exporter's upload: its [`Receipt`].
pub const RECEIPT_HEADER: &str = "tokenledger-receipt";
/// On any upload, with the value [`STRICT`]: names in it are to be hashed.
pub const PRIVACY_HEADER: &str = "tokenledger-privacy";
pub const STRICT: &str = "strict";

/// How the reason for a rejection ends if the record may be accepted later. OTLP has no field for
/// that, and receivers of every version use these words.
pub const UPGRADE_THE_RECEIVER: &str = "upgrade the receiver";
pub const CHECK_THE_CLOCK: &str = "check the sender's clock";

pub fn is_temporary_rejection(reason: &str) -> bool {
    reason.contains(UPGRADE_THE_RECEIVER) || reason.contains(CHECK_THE_CLOCK)
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    /// Random, and the same for as long as the ledger exists.
    pub ledger: String,
    /// Changes when the ledger wants everything again.
    pub epoch: String,
    /// Changes each time that the receiver starts.
    pub start: String,
    /// Rows were deleted from it before it kept their keys, so a resend would bring them back.
    pub has_unrecorded_deletions: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CheckIn {
    /// See [`crate::MachineId::key_for`].
    pub machine_key: String,
    pub machine: String,
    pub is_strict: bool,
    /// The [`crate::account::stored_id`] of each account that is signed in.
    #[serde(default)]
    pub accounts: Vec<String>,
    /// The exporter saw this stream's uploads acknowledged, up to but not including `uploads`.
    pub stream: u64,
    pub uploads: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Holdings {
    /// It lacks an upload that it acknowledged, or wants everything again in a new workspace.
    pub lacks_uploads: bool,
}

/// The numbers that an upload stands for. No number is used twice, so an upload also covers those
/// of the unanswered attempts that it repeats.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Receipt {
    pub stream: u64,
    pub first: u64,
    pub last: u64,
}

impl fmt::Display for Receipt {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{},{},{}", self.stream, self.first, self.last)
    }
}

impl FromStr for Receipt {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let mut numbers = text.split(',').map(|number| number.parse().map_err(drop));
        let mut next = || numbers.next().ok_or(())?;
        Ok(Self { stream: next()?, first: next()?, last: next()? })
    }
}
