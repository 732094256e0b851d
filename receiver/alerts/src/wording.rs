//! Names and times as they appear in a message.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use tokenledger_proto::wording::line;

const LONGEST_NAME: usize = 80;

pub(super) fn name(text: &str) -> String {
    line(text, LONGEST_NAME)
}

/// As in ` in shop on laptop`, with whichever of the two is known.
pub(super) fn place(project: &str, machine: &str) -> String {
    let known = [("in", project), ("on", machine)].into_iter().filter(|(_, text)| !text.is_empty());
    known.map(|(word, text)| format!(" {word} {}", name(text))).collect()
}

/// The time of day in `zone`, with the date unless that is today's.
pub(super) fn clock(time: Timestamp, now: Timestamp, zone: &TimeZone) -> String {
    let local = time.to_zoned(zone.clone());
    let is_today = local.date() == zone.to_datetime(now).date();
    local.strftime(if is_today { "%R %Z" } else { "%a %-d %b %R %Z" }).to_string()
}
