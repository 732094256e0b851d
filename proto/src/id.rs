//! The rule that keeps a field which should hold an id from carrying prose or a path.

use std::borrow::Cow;

use xxhash_rust::xxh3::xxh3_128;

const MAX_BYTES: usize = 128;
/// The same rule, for SQL.
pub const ID_PATTERN: &str = "^[-_.:=+A-Za-z0-9]{0,128}$";

/// An id as it is or, if it does not look like one, a hash that identifies just as well. Both
/// sources' reports meet under the result, so it can never change.
pub fn safe_id(text: &str) -> Cow<'_, str> {
    let is_plain = |byte: u8| {
        byte.is_ascii_alphanumeric() | matches!(byte, b'-' | b'_' | b'.' | b':' | b'=' | b'+')
    };
    if text.len() <= MAX_BYTES && text.bytes().fold(true, |all, byte| all & is_plain(byte)) {
        text.into()
    } else {
        format!("x-{:032x}", xxh3_128(text.as_bytes())).into()
    }
}
