//! Fits text to a width.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// `text` in at most `width` columns, with an ellipsis if it was cut.
pub fn clip(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    // A character's width can depend on the one before, so whole prefixes are measured.
    let ends = text.char_indices().filter(|(_, next)| next.width() != Some(0)).map(|(end, _)| end);
    let end = ends.take_while(|end| text[..*end].width() < width).last().unwrap_or(0);
    format!("{}…", &text[..end])
}

/// Breaks at spaces. A word longer than `width`, such as a path, stays whole.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if line.width() + 1 + word.width() <= width => line.extend([" ", word]),
            _ => lines.push(word.to_owned()),
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_measured_in_columns() {
        assert_eq!(clip("日本語のプロジェクト", 8), "日本語…");
        assert_eq!(clip("cafe\u{301}s and bars", 5), "cafe\u{301}…");
        assert_eq!(clip("short", 5), "short");
        assert_eq!(wrap("one 日本 three", 8), ["one 日本", "three"]);
    }
}
