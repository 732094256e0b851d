//! The account's official usage meter.

use jiff::Timestamp;

use crate::record::record;

record! {
    /// How much of one limit was used, as Claude Code told a session's status line or Codex wrote
    /// in its files.
    MeterReading = "tokenledger.meter_reading" {
        session_id: String = "session.id",
        /// The [`crate::account::stored_id`] of the account that was signed in.
        account: String = "account.id",
        /// One of [`MeterReading::WINDOWS`].
        window: String = "meter.window",
        used_percentage: f64 = "meter.used_percentage",
        resets_at: Option<Timestamp> = "meter.resets_at_ms",
        /// Names a limit that some models have to themselves. Empty for the plan's own.
        limit: String = "meter.limit",
    }
}

impl MeterReading {
    pub const WINDOWS: [&str; 2] = ["five_hour", "seven_day"];

    /// A meter can pass 100, but not by much: a larger figure is no percentage.
    pub fn is_plausible(&self) -> bool {
        Self::WINDOWS.contains(&self.window.as_str())
            && (0.0..=200.0).contains(&self.used_percentage)
    }
}
