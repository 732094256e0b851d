//! Measures what a tool gave the model, without decoding or keeping any of it.

use tokenledger_proto::records::ToolCall;

use super::escapes::unescaped_len;
use super::json::Raw;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct ResultSize {
    /// Of its text. 0 also where the text was left out of a long line.
    bytes: u64,
    /// Documents too. Their bytes say nothing of their tokens.
    images: u64,
}

impl ResultSize {
    pub(super) fn of_text(bytes: usize) -> Self {
        Self { bytes: bytes as u64, images: 0 }
    }

    /// `content` is a string, or a list of blocks.
    pub(super) fn of(content: Raw<'_>) -> Self {
        let mut size = Self::of_text(text_bytes(content));
        if content.bytes().starts_with(b"[") {
            for block in content.items() {
                let [kind, text] = block.pick(["type", "text"]);
                size.bytes += text_bytes(text) as u64;
                size.images +=
                    u64::from(matches!(&*kind.text(), "image" | "input_image" | "document"));
            }
        }
        size
    }

    pub(super) fn note_in(self, call: &mut ToolCall) {
        let known = |number| Some(number).filter(|number| *number > 0);
        (call.result_bytes, call.result_images) = (known(self.bytes), known(self.images));
    }
}

/// An escape counts as one byte.
fn text_bytes(text: Raw<'_>) -> usize {
    let [b'"', escaped @ .., b'"'] = text.bytes() else { return 0 };
    unescaped_len(escaped)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sources::json::Scanner;

    #[test]
    fn text_is_measured_and_images_are_counted() {
        for (json, bytes, images) in [
            (r#""1\tsay \"é\"\\\n\u001b""#, 13, 0),
            (r#"[{"type":"text","text":"abc"},{"type":"input_text","text":"de"}]"#, 5, 0),
            (r#"[{"source":{"data":"AAAAAAAA"},"type":"image"},{"type":"text","text":"a"}]"#, 1, 1),
            (r#"[{"type":"document"},{"type":"tool_reference"},7]"#, 0, 1),
            ("null", 0, 0),
        ] {
            let content = Scanner::new(json.as_bytes(), 0).value().unwrap();
            assert_eq!(ResultSize::of(content), ResultSize { bytes, images }, "{json}");
        }
    }
}
