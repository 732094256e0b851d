//! Why a statement failed.

/// The code of a ClickHouse error that states none.
const UNKNOWN_EXCEPTION: u32 = 1002;

#[derive(Debug, Clone, thiserror::Error)]
pub enum StoreError {
    /// ClickHouse's own error. The message is whole, with the code and its name in it.
    #[error("{message}")]
    ClickHouse { code: u32, message: String },
    /// A statement that may not be run, or a server that cannot be used.
    #[error("{0}")]
    Refused(String),
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
}

impl StoreError {
    pub(crate) fn from_message(message: String) -> Self {
        Self::ClickHouse { code: code_in(&message).unwrap_or(UNKNOWN_EXCEPTION), message }
    }

    /// Whether it is ClickHouse's own error, with one of `codes`.
    pub fn has_code(&self, codes: &[u32]) -> bool {
        matches!(self, Self::ClickHouse { code, .. } if codes.contains(code))
    }
}

/// The number in ClickHouse's `Code: N`.
pub(crate) fn code_in(message: &str) -> Option<u32> {
    let (_, rest) = message.split_once("Code: ")?;
    rest.split(|next: char| !next.is_ascii_digit()).next()?.parse().ok()
}
