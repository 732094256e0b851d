//! One name for each model, however a cloud, a gateway or a person spells its id.
//!
//! Only what is known not to change the price is removed. An id with anything else in it, such as
//! `-mini`, `:free` or a fine-tune's name, stays another model.

use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

use crate::quote;

/// Each pattern's first match is replaced, in this order, in the lower-case id. The patterns mean
/// the same here and in ClickHouse.
const REWRITES: [(&str, &str); 16] = [
    // Routes and paths, then regions, vendors and platforms.
    (
        concat!(
            r"^(?:.*[/,])?\s*(?:(?:[a-z-]+\.)?(?:anthropic|openai|google|xai|zai|moonshot(?:ai)?|minimax|qwen|mistral|meta|amazon|cohere|ai)\.",
            r"|(?:anthropic|openai|google(?:-gla|-vertex)?|xai|zai|aws|bedrock|vertex(?:[-_]?ai)?|azure|foundry|databricks|snowflake|copilot|kiro|antigravity|openrouter)[-_: ]+)*",
        ),
        "",
    ),
    (r"^(?:(?:[a-z-]+\.)?(deepseek)\.|gemini-(claude)-)", r"\1\2-"),
    // Context sizes, routing options and the clouds' own versions.
    (
        r"(?:\s|\[\w+\]|\((?:[\w ]+ context|thinking|none|minimal|low|medium|x?high|\d+k?|1m)\)|:(?:thinking|nitro|floor|online|exacto|beta|cloud)|@(?:\d{8}|default|latest)|-maas|-v?\d+:\d+(?::\d+k)?)+$",
        "",
    ),
    // Claude's family and version come in either order, with any punctuation.
    (r"^claude[-._ ]*(\d)(?:[-._](\d))?[-._ ]+FAMILY(?:CLAUDE_SUFFIX)*$", r"claude-\3-\1-\2"),
    (
        r"^(?:claude[-._ ]*)?FAMILY[-._ ]*(\d\d?)(?:[-._ ](\d\d?)?)?(?:CLAUDE_SUFFIX)*$",
        r"claude-\1-\2-\3",
    ),
    (r"^(claude-[a-z]+-\d+)-0?$", r"\1"),
    (r"^claude-FAMILY-(3(?:-\d)?)$", r"claude-\2-\1"),
    (r"^FAMILY(-latest|-preview)?$", r"claude-\1\2"),
    (r"^(claude-.*?)(?:-v\d+|-\d{8}|-latest|-fast|@\w+)+$", r"\1"),
    // This one snapshot has its own price.
    (r"^(gpt-4o-2024-05-13|.*?)(?:-\d{8}|-\d{4}-\d\d-\d\d|-2\d[01]\d[0-3]\d)?$", r"\1"),
    // With no version in it, such a name is an alias that moves from one model to the next.
    (r"^(.*\d.*)-latest$", r"\1"),
    (r"^(gpt|glm|grok|gemini)[_ ]?(\d)", r"\1-\2"),
    (r"^qwen-(\d)", r"qwen\1"),
    (r"^(gpt-3)(5-turbo)", r"\1.\2"),
    // These vendors write a version with a dot.
    (
        r"^((?:gpt-|gemini-|glm-|grok-|kimi-k|minimax-m|qwen|deepseek-v|mimo-v|mistral-[a-z]+-)\d)[-_p](\d\d?v?)(-|$)",
        r"\1.\2\3",
    ),
    (r"^((?:gpt-[5-9]|o\d|gemini-\d).*?)-(?:none|minimal|low|medium|x?high)$", r"\1"),
];
const FAMILY: &str = "(opus|sonnet|haiku|fable|mythos)";
const CLAUDE_SUFFIX: &str = concat!(
    r"[-._: ]+(?:\d{8}|\d{4}-\d\d-\d\d|latest|v\d+(?:_\d)?|1m(?:-internal)?|200k|fast",
    r"|(?:no-?)?think(?:ing)?|low|medium|x?high|max)|@\w+",
);
/// Foundry and Copilot sell a Claude model's fast mode under an id of its own.
const FAST: &str = r"[-._: ]fast\b";

fn rewrites() -> impl Iterator<Item = (String, &'static str)> {
    let whole =
        |pattern: &str| pattern.replace("FAMILY", FAMILY).replace("CLAUDE_SUFFIX", CLAUDE_SUFFIX);
    REWRITES.into_iter().map(move |(pattern, replacement)| (whole(pattern), replacement))
}

/// As in ClickHouse, digits, letters and spaces are those of ASCII.
fn compile(pattern: &str) -> Regex {
    RegexBuilder::new(pattern).unicode(false).build().expect("the patterns are tested")
}

/// The name under which the book has the price of `id`, and totals have its calls.
pub fn canonical_model(id: &str) -> String {
    static RULES: LazyLock<Vec<(Regex, String)>> = LazyLock::new(|| {
        let braced = |text: &str| {
            (1..=3).fold(text.to_owned(), |text, group| {
                text.replace(&format!("\\{group}"), &format!("${{{group}}}"))
            })
        };
        rewrites().map(|(pattern, replacement)| (compile(&pattern), braced(replacement))).collect()
    });
    let rewrite = |id: Vec<u8>, (pattern, replacement): &(Regex, String)| {
        pattern.replace(&id, replacement.as_bytes()).into_owned()
    };
    String::from_utf8_lossy(&RULES.iter().fold(id.to_ascii_lowercase().into_bytes(), rewrite))
        .into_owned()
}

/// Whether `id` names the fast mode of its [`canonical_model`].
pub fn is_fast_id(id: &str) -> bool {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| compile(FAST));
    PATTERN.is_match(id.to_ascii_lowercase().as_bytes()) && is_claude(&canonical_model(id))
}

pub(super) fn is_claude(canonical_model: &str) -> bool {
    canonical_model.starts_with("claude-")
}

/// `sql` with those two functions of its column `model` in the place of `CANONICAL_MODEL` and
/// `IS_FAST_ID`.
pub(crate) fn with_spelling(sql: &str) -> String {
    let canonical = rewrites().fold("lower(model)".to_owned(), |id, (pattern, replacement)| {
        format!("replaceRegexpOne({id}, {}, {})", quote(&pattern), quote(replacement))
    });
    let is_fast = format!(
        "(match(lower(model), {}) AND startsWith(canonical_model, 'claude-'))",
        quote(FAST)
    );
    sql.replace("CANONICAL_MODEL", &canonical).replace("IS_FAST_ID", &is_fast)
}
