//! How an account's limits stand, as a receiver tells a machine for its status line.

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

/// POST here with a machine's token and no body, and get a list of [`Forecast`]s in JSON.
pub const ROUTE: &str = "/limits/v1/forecast";
/// The query parameter that says whose, by [`crate::account::stored_id`].
pub const ACCOUNT: &str = "account";
/// Resets that are this close are one.
pub const SAME_RESET: SignedDuration = SignedDuration::from_mins(2);

/// An open window, as the `limit_status` view has it. Times are Unix seconds.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Forecast {
    pub workspace: String,
    pub window: String,
    pub used_percent: f64,
    pub limit_usd: Option<f64>,
    pub limit_basis: String,
    pub resets_second: i64,
    pub limit_second: Option<i64>,
    pub runs_out_second: Option<i64>,
}
