//! Finds the intact records on a line, even beside zero bytes or a torn record.

use super::json::Scanner;

const BOM: &[u8] = b"\xef\xbb\xbf";

pub(super) fn trim(line: &[u8]) -> &[u8] {
    line.strip_prefix(BOM).unwrap_or(line).trim_ascii()
}

/// Visits the objects of a damaged line that may be records. A scan resumes where the last one broke off, so the
/// time is linear in the line's length.
pub(super) fn intact_records<'a>(line: &'a [u8], mut visit: impl FnMut(&'a [u8])) {
    let mut from = 0;
    while let Some(start) = memchr::memchr(b'{', &line[from..]).map(|found| from + found) {
        let mut scanner = Scanner::new(line, start);
        let is_whole = scanner.skip().is_ok();
        let end = scanner.position();
        // A record that follows a tear after `:` or `[` scans as the torn record's last value.
        let closed = scanner.last_closed();
        let is_last_value = !closed.is_empty() && line[closed.end..end].trim_ascii().is_empty();
        // An object inside a record, such as a tool's input, has more of that record after it.
        let stands_alone = !matches!(line[end..].trim_ascii_start(), [b',' | b'}' | b']', ..]);
        if is_last_value && stands_alone && line[closed.start] == b'{' {
            visit(&line[closed]);
        }
        from = if is_whole { end } else { resume_point(line, end).max(start + 1) };
    }
}

/// Whether a line ends within a value, or within a record that follows a torn one.
pub(super) fn is_cut_short(line: &[u8]) -> bool {
    let mut next = Some(0);
    while let Some(start) = next {
        let mut scanner = Scanner::new(line, start);
        let (is_whole, end) = (scanner.skip().is_ok(), scanner.position());
        if !is_whole && line.len() - end < "false".len() {
            return true;
        }
        let from = if is_whole { end } else { resume_point(line, end).max(start + 1) };
        next = memchr::memchr(b'{', &line[from..]).map(|found| from + found);
    }
    false
}

/// After a tear inside a string, the next record's first quote ends that string, so the scan
/// breaks off just past the record's `{"`.
fn resume_point(line: &[u8], broke_at: usize) -> usize {
    line[..broke_at]
        .trim_ascii_end()
        .strip_suffix(b"\"")
        .and_then(|before| before.trim_ascii_end().strip_suffix(b"{"))
        .map_or(broke_at, <[u8]>::len)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sources::json::Raw;

    const TORN: &str = r#"{"type":"user","sessionId":"s","uuid":"torn","n":[12,true,{"a":"x{\"y\\"}],"input":{"type":"assistant","uuid":"lookalike"},"z":"{"}"#;
    const INTACT: &str =
        r#"{ "uuid":"intact","type":"user","sessionId":"s","m":{"type":"x","sessionId":"s"}}"#;

    fn found(line: &str) -> Vec<String> {
        let mut ids = Vec::new();
        intact_records(line.as_bytes(), |record| {
            let [session, id] = Raw::whole(record).unwrap().pick(["sessionId", "uuid"]);
            ids.extend(session.is_set().then(|| id.text().into_owned()));
        });
        ids
    }

    #[test]
    fn a_record_survives_a_tear_at_any_byte_of_its_neighbours() {
        for cut in 1..TORN.len() {
            let (head, tail) = TORN.split_at(cut);
            for line in [
                format!("{head}{INTACT}"),
                format!("{head}\0\0\0{INTACT}\0"),
                format!("{tail}{INTACT}"),
                format!("{INTACT}{head}"),
                format!("{head}{INTACT}{head}"),
            ] {
                assert_eq!(found(&line), ["intact"], "{line}");
            }
        }
        assert_eq!(found(&INTACT.repeat(2)), ["intact", "intact"]);
    }

    #[test]
    fn a_record_that_is_still_being_written_after_a_torn_one_is_waited_for() {
        for (tear, cut) in
            (0..=TORN.len()).flat_map(|it| (1..INTACT.len()).map(move |cut| (it, cut)))
        {
            let line = [&TORN[..tear], &INTACT[..cut]].concat();
            assert!(is_cut_short(line.as_bytes()), "{line}");
        }
        for line in [INTACT, "no JSON at all", &format!("{}{INTACT}", &TORN[..12])] {
            assert!(!is_cut_short(line.as_bytes()), "{line}");
        }
    }

    /// Quadratic recovery would not finish.
    #[test]
    fn long_runs_of_openings_are_passed_over() {
        for opening in ["{", "{\"", "{\"a\":", "{\"a\":["] {
            assert_eq!(found(&format!("{}\0{INTACT}", opening.repeat(150_000))), ["intact"]);
        }
    }
}
