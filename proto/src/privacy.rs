//! Replaces names that people chose with salted hashes.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

/// How project, branch, agent, skill, plugin and MCP names are passed on.
#[derive(Clone)]
pub struct Names {
    key: Hmac<Sha256>,
    strict: bool,
}

impl Names {
    pub fn new(salt: &[u8], strict: bool) -> Self {
        let key = Hmac::new_from_slice(salt).expect("HMAC takes a key of any length");
        Self { key, strict }
    }

    /// With the same salt.
    pub fn strict(&self) -> Self {
        Self { strict: true, ..self.clone() }
    }

    pub fn is_strict(&self) -> bool {
        self.strict
    }

    /// The name itself, or its hash under strict privacy.
    pub fn name(&self, name: &str) -> String {
        if self.strict && !name.is_empty() { self.hash(name) } else { name.to_owned() }
    }

    /// As [`Self::name`], but only for an MCP tool: the client's own tool names say nothing.
    pub fn tool(&self, tool: &str) -> String {
        match tool.strip_prefix("mcp__") {
            Some(rest) if self.strict => format!("mcp__{}", self.hash(rest)),
            _ => tool.to_owned(),
        }
    }

    /// Whether `text` has the form that [`Self::hash`] gives.
    pub fn is_hash(text: &str) -> bool {
        text.strip_prefix("h-")
            .is_some_and(|hex| hex.len() == 16 && hex.bytes().all(|byte| byte.is_ascii_hexdigit()))
    }

    /// A salted hash whatever the privacy level, for what is never sent as it is.
    pub fn hash(&self, text: &str) -> String {
        let digest = self.key.clone().chain_update(text).finalize().into_bytes();
        format!("h-{}", const_hex::encode(&digest[..8]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strict_names_depend_on_the_salt_and_hide_the_text() {
        let (one, other) = (Names::new(b"one", true), Names::new(b"other", true));
        assert_eq!(one.name("CANARY"), one.name("CANARY"));
        assert_ne!(one.name("CANARY"), other.name("CANARY"));
        assert!(!one.tool("mcp__CANARY__search").contains("CANARY"));
        assert_eq!(one.tool("Read"), "Read");
        assert_eq!(one.name(""), "");
        assert_eq!(Names::new(b"one", false).name("shop"), "shop");
    }
}
