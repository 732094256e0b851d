//! Shortens a long JSON text as it streams by, so that reading it takes little memory.
//!
//! What the ledger needs of a record is short and near its top. So long strings are emptied, and
//! once the rest is large too, deep lists and objects are closed early.

use std::io::{self, Read};

/// A text is abridged from this length on.
pub(crate) const LONG: usize = 1 << 20;
/// Longer than any path.
const LONGEST_STRING: usize = 4096;
/// Past this size, only strings as short as ids and names are kept, and nothing deep.
const LARGE: usize = 2 << 20;
const LONGEST_STRING_IF_LARGE: usize = 128;
/// A Gemini CLI session of a hundred thousand messages is within this.
const MAX_KEPT: usize = 64 << 20;

/// All of `text`, abridged if it is long. `None` as for [`Abridged::bytes`].
pub(crate) fn read(mut text: impl Read, kept_depth: usize) -> io::Result<Option<Vec<u8>>> {
    let mut start = Vec::new();
    if text.by_ref().take(LONG as u64).read_to_end(&mut start)? < LONG {
        return Ok(Some(start));
    }
    let mut short = Abridged::new(kept_depth);
    io::copy(&mut start.chain(text), &mut short)?;
    Ok(short.bytes().is_some().then_some(short.kept))
}

pub(crate) struct Abridged {
    kept: Vec<u8>,
    kept_depth: usize,
    depth: usize,
    /// Nothing is kept until the list or object at this depth closes.
    skipping: Option<usize>,
    /// Within a string: where its text begins in `kept`, or `None` once it has proved too long.
    string: Option<Option<usize>>,
    is_escaped: bool,
}

impl Abridged {
    /// Lists and objects keep all their members down to `kept_depth`, where the outermost is 1.
    pub(crate) fn new(kept_depth: usize) -> Self {
        let kept = Vec::new();
        Self { kept, kept_depth, depth: 0, skipping: None, string: None, is_escaped: false }
    }

    /// `None` if even what was kept is too large.
    pub(crate) fn bytes(&self) -> Option<&[u8]> {
        (self.kept.len() <= MAX_KEPT).then_some(&self.kept)
    }

    pub(crate) fn extend(&mut self, mut more: &[u8]) {
        while let Some((&byte, rest)) = more.split_first().filter(|_| self.kept.len() <= MAX_KEPT) {
            more = match self.string {
                Some(_) => self.string_text(more),
                None => {
                    self.structure(byte);
                    rest
                }
            };
        }
    }

    fn structure(&mut self, byte: u8) {
        match byte {
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => {
                self.skipping.take_if(|depth| *depth == self.depth);
                self.depth = self.depth.saturating_sub(1);
            }
            b',' if self.depth > self.kept_depth && self.kept.len() > LARGE => {
                self.skipping.get_or_insert(self.depth);
            }
            b'"' => self.string = Some(self.skipping.is_none().then_some(self.kept.len() + 1)),
            _ if byte.is_ascii_whitespace() => return,
            _ => {}
        }
        if self.skipping.is_none() {
            self.kept.push(byte);
        }
    }

    /// Takes some of a string from `more`, and returns the rest.
    fn string_text<'a>(&mut self, more: &'a [u8]) -> &'a [u8] {
        let stop = match std::mem::take(&mut self.is_escaped) {
            true => {
                self.keep_text(&more[..1]);
                return &more[1..];
            }
            false => memchr::memchr2(b'"', b'\\', more),
        };
        let (text, rest) = more.split_at(stop.unwrap_or(more.len()));
        self.keep_text(text);
        match rest.first() {
            Some(b'"') => {
                self.string = None;
                self.kept.extend(self.skipping.is_none().then_some(b'"'));
            }
            Some(_) => {
                self.keep_text(b"\\");
                self.is_escaped = true;
            }
            None => return rest,
        }
        &rest[1..]
    }

    fn keep_text(&mut self, text: &[u8]) {
        let Some(Some(start)) = self.string else { return };
        let longest = if start > LARGE { LONGEST_STRING_IF_LARGE } else { LONGEST_STRING };
        if self.kept.len() - start + text.len() > longest {
            self.kept.truncate(start);
            self.string = Some(None);
        } else {
            self.kept.extend_from_slice(text);
        }
    }
}

impl io::Write for Abridged {
    fn write(&mut self, more: &[u8]) -> io::Result<usize> {
        self.extend(more);
        Ok(more.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn abridged(value: &Value, kept_depth: usize, piece: usize) -> (Value, usize) {
        let mut short = Abridged::new(kept_depth);
        serde_json::to_vec_pretty(value).unwrap().chunks(piece).for_each(|it| short.extend(it));
        (serde_json::from_slice(short.bytes().unwrap()).unwrap(), short.kept.len())
    }

    #[test]
    fn only_long_strings_go_however_the_text_is_cut() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut text = |pieces: usize| {
                let letters = ["\"", "\\", "\n", "é", "{", "],", " "];
                String::from_iter((0..pieces).map(|_| random.choice(letters).unwrap()))
            };
            let (short, long) = (text(30), text(5000));
            let whole = json!({"a": [short, long, {"b": long}], "c": -1.5, &short: null});
            let expected = json!({"a": [short, "", {"b": ""}], "c": -1.5, &short: null});
            assert_eq!(abridged(&whole, 1, random.usize(1..50)).0, expected);
        }
    }

    #[test]
    fn a_deep_list_of_small_things_is_closed_early() {
        let history = vec![json!({"text": "a \"]}\" b", "list": [1, 2]}); 200_000];
        let whole = json!({"payload": {"history": history, "id": "after"}, "last": true});
        let (short, len) = abridged(&whole, 2, 4096);
        assert_eq!((&short["payload"]["id"], &short["last"]), (&json!("after"), &json!(true)));
        assert!(len < LARGE + 100, "{len}");
    }
}
