//! How limits stand and what work is worth, as a receiver tells a machine for its status line and guard.

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

/// POST here with a machine's token and no body, and get a list of [`Forecast`]s in JSON.
pub const ROUTE: &str = "/limits/v1/forecast";
/// The query parameter that says whose, by [`crate::account::stored_id`].
pub const ACCOUNT: &str = "account";
/// Resets that are this close are one.
pub const SAME_RESET: SignedDuration = SignedDuration::from_mins(2);

/// An open window, as the `limit_status` view has it. Times are Unix seconds.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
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

/// POST a [`Question`] here with a token that may read, and get [`Values`], both in JSON.
pub const VALUES_ROUTE: &str = "/limits/v1/values";
/// In one [`Question`].
pub const MAX_SESSIONS: usize = 200;
/// In one [`Question`].
pub const MAX_DAYS: usize = 4;

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Question {
    pub sessions: Vec<String>,
    /// Today, in each zone that is in use on the machine.
    pub days: Vec<Day>,
}

/// From one local midnight to the next, in Unix seconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Day {
    pub start: i64,
    pub end: i64,
}

/// It leaves out a session with no recent call that the machine may see, and a day that is not today.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Values {
    pub sessions: Vec<(String, SessionValue)>,
    pub days: Vec<(Day, Value)>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Value {
    pub usd: f64,
    /// Some calls have no price, and are not in `usd`.
    pub is_partial: bool,
}

/// With its subagents.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct SessionValue {
    pub value: Value,
    /// Its latest call was paid for by the token, so no plan's limit applies to it.
    pub is_metered: bool,
}
