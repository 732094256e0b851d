//! What the exporter and the receiver must work out in the same way.

use sha2::{Digest, Sha256};

/// A Bedrock ARN holds the caller's AWS account id, so only its last component is kept.
fn model_without_account(model: &str) -> &str {
    match model.rsplit('/').next() {
        Some(last) if model.starts_with("arn:") && last.len() < model.len() => last,
        _ if model.starts_with("arn:") => "unnamed-arn",
        _ => model,
    }
}

/// A model's name with nothing private in it. Local servers answer with the path of their weights.
pub fn public_model(model: &str) -> &str {
    let model = model_without_account(model);
    // A Vertex AI resource begins with the caller's project.
    let is_resource = model.starts_with("projects/");
    if is_resource && let Some(start) = model.find("/publishers/") {
        return &model[start + 1..];
    }
    let is_path = is_resource
        || model.starts_with(['/', '~', '.'])
        || model.contains('\\')
        || model.contains(":/");
    if is_path { last_component(model) } else { model }
}

/// The last component of a Unix or Windows path.
pub fn last_component(path: &str) -> &str {
    path.rsplit(['/', '\\']).find(|part| !part.is_empty()).unwrap_or_default()
}

/// The cloud that Claude Code calls `provider`, under the name that the GenAI conventions give it.
pub fn cloud_provider(provider: &str) -> Option<&'static str> {
    match provider {
        "bedrock" | "mantle" => Some("aws.bedrock"),
        "vertex" => Some("gcp.vertex_ai"),
        "foundry" => Some("azure.ai.inference"),
        _ => None,
    }
}

/// Whether a provider is a company that anyone can use. Any other name is one that a user chose.
pub fn is_public_provider(provider: &str) -> bool {
    const PUBLIC: &str = "alibaba anthropic aws.bedrock azure.ai.inference azure.ai.openai cerebras \
        deepseek gcp.gemini gcp.vertex_ai github-copilot groq lmstudio mistral_ai moonshot_ai ollama \
        openai opencode openrouter x_ai zai";
    PUBLIC.split(' ').any(|known| known == provider)
}

/// Stands in for a missing request id: a transcript and a telemetry event that describe one call
/// agree on all of these. Fingerprints start with `~`, which no API id does.
pub fn prompt_fingerprint(
    session_id: &str,
    model: &str,
    input_tokens: u64,
    cache_read_tokens: u64,
    cache_write_tokens: u64,
) -> String {
    let model = model_without_account(model);
    let text =
        format!("{session_id}\n{model}\n{input_tokens}\n{cache_read_tokens}\n{cache_write_tokens}");
    format!("~{}", const_hex::encode(&Sha256::digest(text)[..12]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_arn_loses_its_account() {
        let arn =
            "arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.anthropic.claude-opus-5";
        assert_eq!(model_without_account(arn), "us.anthropic.claude-opus-5");
        assert_eq!(
            model_without_account("arn:aws:bedrock:us-east-1:123456789012:x"),
            "unnamed-arn"
        );
        assert_eq!(model_without_account("vendor/model"), "vendor/model");
    }

    #[test]
    fn a_path_loses_its_folders() {
        for folder in ["/home/CANARY/", "~/CANARY/", "../CANARY/", r"C:\CANARY\", "file:///CANARY/"]
        {
            assert_eq!(public_model(&format!("{folder}qwen.gguf")), "qwen.gguf");
        }
        assert_eq!(public_model("vendor/model"), "vendor/model");
        assert_eq!(
            public_model("projects/CANARY/locations/eu/publishers/a/models/m"),
            "publishers/a/models/m"
        );
        assert_eq!(public_model("projects/CANARY/locations/eu/endpoints/7"), "7");
    }

    /// Stored rows are keyed by it, so it must never change.
    #[test]
    fn the_fingerprint_is_stable() {
        assert_eq!(prompt_fingerprint("s", "m", 1, 2, 3), "~a71d7628dda1c7d1cba47d9c");
    }
}
