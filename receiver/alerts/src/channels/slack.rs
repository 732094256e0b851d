//! The body for a Slack incoming webhook. Nothing in it is formatted, linked or mentioned.

use serde_json::{Value, json};

use crate::Message;

// Slack refuses a message that passes either.
const LONGEST_HEADER: usize = 150;
const LONGEST_SECTION: usize = 3000;

pub(super) fn body(message: &Message) -> Value {
    let block = |kind, text, limit| {
        let text = json!({"type": "plain_text", "text": escape(text, limit), "emoji": false});
        json!({"type": kind, "text": text})
    };
    json!({
        // What a notification shows.
        "text": escape(&message.title, LONGEST_SECTION),
        "mrkdwn": false,
        "unfurl_links": false,
        "unfurl_media": false,
        "blocks": [
            block("header", &message.title, LONGEST_HEADER),
            block("section", &message.text, LONGEST_SECTION),
        ],
    })
}

/// Cuts between escapes, and counts in UTF-16, the stricter way.
fn escape(text: &str, limit: usize) -> String {
    let (mut escaped, mut length) = (String::new(), 0);
    for character in text.chars() {
        let piece = match character {
            '&' => "&amp;".into(),
            '<' => "&lt;".into(),
            '>' => "&gt;".into(),
            other => other.to_string(),
        };
        length += piece.encode_utf16().count();
        if length >= limit {
            return escaped + "…";
        }
        escaped += &piece;
    }
    escaped
}

#[cfg(test)]
mod tests {
    #[test]
    fn long_text_is_cut_between_escapes() {
        assert_eq!(super::escape("<!here> & co", 150), "&lt;!here&gt; &amp; co");
        assert_eq!(super::escape("a&&&", 12), "a&amp;&amp;…");
        assert_eq!(super::escape("😀😀😀", 5), "😀😀…");
    }
}
