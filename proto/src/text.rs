//! Makes text from elsewhere safe to show.

/// Whether a character could drive a terminal, or reorder or break the line around it.
pub fn is_unsafe(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn printable(text: &str) -> String {
    text.replace(is_unsafe, "\u{fffd}")
}
