//! Every text that leaves a transcript passes through here, so that a field which should hold an
//! id or a keyword cannot carry prose or a path.

use tokenledger_proto::{public_model, safe_id};

use crate::call::Word;

const MAX_ID: usize = 128;
const MAX_KEYWORD: usize = 40;
const MAX_NAME: usize = 200;

/// Which bytes a kind of text may hold.
struct Alphabet([bool; 256]);

impl Alphabet {
    /// Digits, small letters and `more`.
    const fn with(more: &[u8], has_capitals: bool) -> Self {
        let (mut allowed, mut index) = ([false; 256], 0);
        while index < allowed.len() {
            let byte = index as u8;
            allowed[index] =
                byte.is_ascii_alphanumeric() && (has_capitals || !byte.is_ascii_uppercase());
            index += 1;
        }
        index = 0;
        while index < more.len() {
            allowed[more[index] as usize] = true;
            index += 1;
        }
        Self(allowed)
    }

    fn spells(&self, text: &str, longest: usize) -> bool {
        text.len() <= longest
            && text.bytes().fold(true, |plain, byte| plain & self.0[usize::from(byte)])
    }
}

pub(super) fn id(text: &str) -> String {
    safe_id(text).into_owned()
}

/// A lower-case word of the client's or the API's own, such as a stop reason or a version.
pub(super) fn keyword(text: &str) -> Word {
    static KEYWORD: Alphabet = Alphabet::with(b"-_.+", false);
    if KEYWORD.spells(text, MAX_KEYWORD) { text } else { "other" }.into()
}

/// The name of a tool, which the model can get wrong.
pub(super) fn tool(text: &str) -> String {
    static TOOL: Alphabet = Alphabet::with(b"-_.:", true);
    if TOOL.spells(text, MAX_ID) { text } else { "other" }.to_owned()
}

pub(super) fn model(text: &str) -> Word {
    static MODEL: Alphabet = Alphabet::with(b"-_.:/@[]+,()", true);
    let model = public_model(text);
    // Some gateways answer with a display name, such as `Claude Sonnet 4.5`.
    let most_words = if model.starts_with("Claude ") { 3 } else { 1 };
    if model.splitn(most_words, ' ').all(|word| !word.is_empty() && MODEL.spells(word, MAX_ID)) {
        model
    } else {
        "unknown"
    }
    .into()
}

/// Who served a request, under the name that the GenAI conventions give it if they have one.
pub(super) fn provider(text: &str) -> Word {
    match text {
        "amazon-bedrock" | "bedrock" => "aws.bedrock".into(),
        "azure" | "azure-openai-responses" => "azure.ai.openai".into(),
        "google" | "gemini" => "gcp.gemini".into(),
        "google-vertex" | "google-vertex-anthropic" => "gcp.vertex_ai".into(),
        "mistral" => "mistral_ai".into(),
        "moonshotai" => "moonshot_ai".into(),
        "openai-codex" => "openai".into(),
        "xai" => "x_ai".into(),
        _ => keyword(&text.to_ascii_lowercase()),
    }
}

/// A name that a person chose, on one line and of bounded length.
pub(super) fn name(text: &str) -> Word {
    let kept = &text[..text.floor_char_boundary(MAX_NAME)];
    if kept.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
        return kept.into();
    }
    kept.replace(char::is_control, " ").into()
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
        assert_eq!(name(&"é\n".repeat(500)).len(), MAX_NAME);
    }
}
