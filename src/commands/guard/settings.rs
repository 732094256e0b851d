//! The `[guard]` table of config.toml.

use serde::{Deserialize, Serialize};

use crate::commands::statusline::Percent;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub session_budget_usd: Option<Budget>,
    /// It asks once this much of a limit is used. 0 is never.
    pub limit_percent: Percent,
    /// It asks once a limit would run out this soon. 0 is never.
    pub runs_out_minutes: u32,
    pub only_subagents: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            session_budget_usd: None,
            limit_percent: Percent(95),
            runs_out_minutes: 10,
            only_subagents: false,
        }
    }
}

/// US dollars.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct Budget(pub f64);

impl TryFrom<f64> for Budget {
    type Error = String;

    fn try_from(usd: f64) -> Result<Self, String> {
        match usd.is_finite() && usd > 0.0 {
            true => Ok(Self(usd)),
            false => Err(format!("{usd} is not an amount above 0; for no budget, leave it out")),
        }
    }
}
