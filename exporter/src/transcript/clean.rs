//! Every text that leaves a transcript passes through here, so that a field which should hold an
//! id or a keyword cannot carry prose or a path.

use tokenledger_proto::model_without_account;
use xxhash_rust::xxh3::xxh3_128;

const MAX_ID: usize = 128;
const MAX_KEYWORD: usize = 40;
const MAX_NAME: usize = 200;

/// An id as it is or, if it does not look like one, a hash that identifies just as well.
pub(super) fn id(text: &str) -> String {
    let allowed = |byte: u8| {
        byte.is_ascii_alphanumeric() | matches!(byte, b'-' | b'_' | b'.' | b':' | b'=' | b'+')
    };
    // Not `all`: its branch on each character of a random id is mispredicted.
    if text.len() <= MAX_ID && text.bytes().fold(true, |plain, byte| plain & allowed(byte)) {
        text.to_owned()
    } else {
        format!("x-{:032x}", xxh3_128(text.as_bytes()))
    }
}

/// A lower-case word of the client's or the API's own, such as a stop reason or a version.
pub(super) fn keyword(text: &str) -> String {
    let allowed = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' | b'.' | b'+');
    if text.len() <= MAX_KEYWORD && text.bytes().all(allowed) { text } else { "other" }.to_owned()
}

/// The name of a tool, which the model can get wrong.
pub(super) fn tool(text: &str) -> String {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte);
    if text.len() <= MAX_ID && text.bytes().all(allowed) { text } else { "other" }.to_owned()
}

pub(super) fn model(text: &str) -> String {
    let mut model = model_without_account(text);
    // Local model servers answer with the path of their weights.
    if model.starts_with(['/', '~', '.']) || model.contains('\\') || model.contains(":/") {
        model = last_component(model);
    }
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:/@[]+".contains(&byte);
    let is_plain = (1..=MAX_ID).contains(&model.len()) && model.bytes().all(allowed);
    if is_plain { model } else { "unknown" }.to_owned()
}

/// A name that a person chose, on one line and of bounded length.
pub(super) fn name(text: &str) -> String {
    let kept = &text[..text.floor_char_boundary(MAX_NAME)];
    if kept.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
        return kept.to_owned();
    }
    kept.replace(char::is_control, " ")
}

/// The last component of a Unix or Windows path.
pub(super) fn last_component(path: &str) -> &str {
    path.rsplit(['/', '\\']).find(|part| !part.is_empty()).unwrap_or("")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prose_and_paths_do_not_pass() {
        assert_eq!(id("req_011C-x"), "req_011C-x");
        assert!(id("CANARY said so").starts_with("x-"));
        assert_eq!(keyword("end_turn"), "end_turn");
        assert_eq!(keyword("CANARY"), "other");
        assert_eq!(model("claude-opus-4-8@20260101[1m]"), "claude-opus-4-8@20260101[1m]");
        assert_eq!(model("/home/CANARY/qwen.gguf"), "qwen.gguf");
        assert_eq!(model("CANARY wrote this"), "unknown");
        assert_eq!(last_component(r"C:\Users\CANARY\shop\"), "shop");
        assert_eq!(name(&"é\n".repeat(500)).len(), MAX_NAME);
    }
}
