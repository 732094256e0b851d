//! Names and figures as they appear in a message.

use jiff::Timestamp;
use jiff::tz::TimeZone;

const LONGEST_NAME: usize = 80;

/// Someone's text on one line of at most `limit` characters, unable to drive a terminal or to
/// reorder what is around it.
pub(super) fn line(text: &str, limit: usize) -> String {
    let is_unsafe = |character: char| {
        character.is_control()
            || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    match text.char_indices().nth(limit) {
        Some((end, _)) => text[..end].replace(is_unsafe, " ") + "…",
        None => text.replace(is_unsafe, " "),
    }
}

pub(super) fn name(text: &str) -> String {
    line(text, LONGEST_NAME)
}

/// As in ` in shop on laptop`, with whichever of the two is known.
pub(super) fn place(project: &str, machine: &str) -> String {
    let known = [("in", project), ("on", machine)].into_iter().filter(|(_, text)| !text.is_empty());
    known.map(|(word, text)| format!(" {word} {}", name(text))).collect()
}

pub(super) fn count(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

pub(super) fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

pub(super) fn dollars(amount: f64) -> String {
    let cents = (amount * 100.0).round() as u64;
    format!("${}.{:02}", count(cents / 100), cents % 100)
}

/// The time of day in `zone`, with the date unless that is today's.
pub(super) fn clock(time: Timestamp, now: Timestamp, zone: &TimeZone) -> String {
    let local = time.to_zoned(zone.clone());
    let is_today = local.date() == zone.to_datetime(now).date();
    local.strftime(if is_today { "%R %Z" } else { "%a %-d %b %R %Z" }).to_string()
}

pub(super) fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

pub(super) fn duration(hours: f64) -> String {
    match hours {
        ..2.0 => counted((hours * 60.0).round() as u64, "minute"),
        ..48.0 => counted(hours as u64, "hour"),
        _ => counted((hours / 24.0) as u64, "day"),
    }
}
