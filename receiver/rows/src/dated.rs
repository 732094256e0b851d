//! Files calls whose ids hold no time under the day they ended, so that time filters prune.
//!
//! Two reports of one call can fall on either side of midnight, and would then never meet. So a
//! report from the hour after midnight is echoed into the day before, where it shows only if a
//! report of that day is there too; and a report from the hour before midnight hides its id on
//! the day after. Reports up to an hour apart thus count once, in any order, with no read.

use jiff::Timestamp;

use super::{Batch, RequestRow, RowOrigin, TelemetrySide};

/// Bits of `sources`: the call was reported as ending on the row's day.
const PLACED: u8 = 8;
/// Some report of it, of whichever day, had token counts.
const COUNTED: u8 = 16;
/// It is counted under another day or id.
const SUPERSEDED: u8 = 32;

const DAY: i64 = 86_400;
const SLACK: i64 = 3_600;

/// The days of an hour before `time`, of `time`, and of an hour after it.
fn days_around(time: Timestamp) -> [u16; 3] {
    [-SLACK, 0, SLACK].map(|offset| ((time.as_second() + offset) / DAY) as u16)
}

impl Batch {
    /// Adds a report from a sender other than Claude Code.
    pub fn push_call(&mut self, mut row: RequestRow<'_>, has_counts: bool) {
        let counted = if has_counts { COUNTED } else { 0 };
        row.sources = PLACED | counted;
        if row.day != 0 {
            return self.push(&row);
        }
        let [before, day, after] = days_around(row.time);
        row.day = day;
        self.push(&row);
        if before != day {
            (row.day, row.sources) = (before, counted);
            self.push(&row);
        }
        if after != day {
            self.supersede_on(after, row.owner, row.request_id, row.time);
        }
    }

    /// Hides the call `id`, whether or not it has come yet, if it ends on a day near `time`.
    pub fn supersede(&mut self, owner: RowOrigin<'_>, id: &str, time: Timestamp) {
        let [before, _, after] = days_around(time);
        for day in before..=after {
            self.supersede_on(day, owner, id, time);
        }
    }

    fn supersede_on(&mut self, day: u16, owner: RowOrigin<'_>, id: &str, time: Timestamp) {
        let owner = RowOrigin { machine: "", ..owner };
        let mut row = RequestRow::from_telemetry(owner, id, time, TelemetrySide::default());
        (row.day, row.sources) = (day, SUPERSEDED);
        self.push(&row);
    }
}
