//! Marks what must never be sent or stored. It is added after mutation, which so cannot move it to
//! a field that is meant to be kept.

use std::sync::LazyLock;

use regex::bytes::Regex;

const CANARY: &str = "zq7xcanary";
const CONTENT: &str = "arguments|cmd|command|content|description|filePath|file_path|\
    last_agent_message|last_assistant_message|message|new_string|old_string|output|prompt|result|\
    stderr|stdout|summary|text|thinking";
const OF_TELEMETRY: [&str; 6] = [
    "prompt",
    "response",
    "tool_parameters",
    "tool_input",
    "gen_ai.input.messages",
    "process.command",
];

/// With the canary after all content, and as a folder high above each working directory.
pub fn in_transcript(json: &[u8]) -> Vec<u8> {
    static TEXT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(&format!(r#"(?-u)([{{,]"(?:{CONTENT})":"(?:[^"\\\n]|\\.)*)"([,}}])"#)).unwrap()
    });
    static DIRECTORY: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"[{,]"(?:cwd|directory)":"/"#).unwrap());
    let json = TEXT.replace_all(json, format!("$1 {CANARY}\"$2").as_bytes());
    DIRECTORY.replace_all(&json, format!("${{0}}{CANARY}/above/").as_bytes()).into_owned()
}

/// With attributes of content in front of each list of them.
pub fn in_telemetry(json: &[u8]) -> Vec<u8> {
    static LIST: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#""attributes":\[\{"#).unwrap());
    let content = OF_TELEMETRY
        .map(|key| format!(r#""key":"{key}","value":{{"stringValue":"{CANARY}"}}}},{{"#));
    LIST.replace_all(json, format!("${{0}}{}", content.concat()).as_bytes()).into_owned()
}

#[track_caller]
pub fn assert_absent(bytes: &[u8]) {
    if let Some(at) = memchr::memmem::find(bytes, CANARY.as_bytes()) {
        panic!("content got through: {}", bytes[at.saturating_sub(200)..at + 10].escape_ascii());
    }
}
