//! The attributes by which any sender says whose work a call was.

use crate::Names;

/// Starts the name of a custom attribute: `tokenledger.attr.customer`.
pub const CUSTOM_PREFIX: &str = "tokenledger.attr.";
/// The OTLP request header that carries a run's context, as `key=value,key=value` with
/// percent-encoding. Claude Code's settings can replace its resource attributes but leave this.
pub const CONTEXT_HEADER: &str = "tokenledger-context";

/// Custom attributes on one call.
pub const MAX_ATTRIBUTES: usize = 32;
pub const MAX_KEY_BYTES: usize = 64;
/// OpenTelemetry's JavaScript SDK takes no longer resource attribute.
pub const MAX_VALUE_BYTES: usize = 255;

/// Matches a whole branch name. Groups 1 and 2 together hold its ticket id, if it has one: in
/// capitals anywhere, or in lower case at the start of a component unless it is an ordinary word.
pub const TICKET_IN_BRANCH: &str = concat!(
    r"^(?:(?:.*?[^A-Za-z0-9])??([A-Z][A-Z0-9]{1,9}-\d{1,7})(?:[^A-Za-z0-9.].*)?",
    r"|(?:.*/)?(?:bug|bugfix|build|chore|dev|feat|fix|hotfix|issue|node|part|patch|phase|pr|python",
    r"|rc|revert|sprint|step|test|tmp|try|week|wip)-\d.*",
    r"|(?:.*?/)??([a-z]{2,6}-\d{1,7})(?:[-_/].*)?",
    r"|.*)$",
);

/// A fixed dimension of attribution.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Dimension {
    Agent,
    TaskType,
    RunType,
    Ticket,
    PullRequest,
    Owner,
    Outcome,
    RunId,
    ParentRunId,
    QuerySource,
    /// `metered` or `subscription`.
    Billing,
}

impl Dimension {
    pub const ALL: &[Self] = &[
        Self::Agent,
        Self::TaskType,
        Self::RunType,
        Self::Ticket,
        Self::PullRequest,
        Self::Owner,
        Self::Outcome,
        Self::RunId,
        Self::ParentRunId,
        Self::QuerySource,
        Self::Billing,
    ];

    /// The OTLP attribute.
    pub fn attribute(self) -> &'static str {
        match self {
            Self::Agent => "tokenledger.agent",
            Self::TaskType => "tokenledger.task_type",
            Self::RunType => "tokenledger.run_type",
            Self::Ticket => "tokenledger.ticket",
            Self::PullRequest => "tokenledger.pr",
            Self::Owner => "tokenledger.owner",
            Self::Outcome => "tokenledger.outcome",
            Self::RunId => "tokenledger.run_id",
            Self::ParentRunId => "tokenledger.parent_run_id",
            Self::QuerySource => "tokenledger.query_source",
            Self::Billing => "tokenledger.billing",
        }
    }

    /// The attribute without its prefix, which is also its column in the views.
    pub fn name(self) -> &'static str {
        &self.attribute()["tokenledger.".len()..]
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|dimension| dimension.name() == name)
    }

    /// Whether `value` is a name that someone chose, which strict privacy hashes. The others are
    /// random ids and the words that tokenledger itself uses.
    pub fn is_chosen(self, value: &str) -> bool {
        match self {
            Self::RunId | Self::ParentRunId => {
                !value.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
            }
            Self::RunType => !matches!(value, "ci" | "interactive" | "headless" | "scheduled"),
            Self::Outcome => !matches!(value, "success" | "failure" | "cancelled"),
            Self::Billing => false,
            _ => true,
        }
    }
}

/// Whether `key` can name a custom attribute.
pub fn is_valid_key(key: &str) -> bool {
    (1..=MAX_KEY_BYTES).contains(&key.len())
        && key.chars().all(|letter| letter.is_alphanumeric() || "_-.:".contains(letter))
}

/// The form in which a value is passed on and stored: never an e-mail address or a full path, and
/// under strict privacy not a chosen name either. Taking it twice changes nothing.
pub fn private_form(names: &Names, text: &str, is_chosen: bool) -> String {
    let text = without_path(text);
    let text = &text[..text.floor_char_boundary(MAX_VALUE_BYTES)];
    if has_address(text) {
        names.hash(&text.to_lowercase())
    } else if is_chosen && !Names::is_hash(text) {
        names.name(text)
    } else {
        text.to_owned()
    }
}

/// A full path's last part, or any other text whole.
pub fn without_path(text: &str) -> &str {
    let is_path = ["/", "\\", "~/", "~\\", "file:"].iter().any(|start| text.starts_with(start))
        || matches!(text.get(1..3), Some(":\\" | ":/"));
    if is_path { crate::last_component(text) } else { text }
}

fn has_address(text: &str) -> bool {
    text.match_indices('@').any(|(at, _)| {
        let domain = text[at + 1..].split(char::is_whitespace).next().unwrap_or_default();
        // A version, as in bot@1.2, has no letters after its dots.
        at > 0 && domain.split('.').skip(1).any(|part| part.starts_with(char::is_alphabetic))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_and_paths_lose_what_is_private() {
        let form = |text| private_form(&Names::new(b"salt", false), text, true);
        for address in ["CANARY@example.com", "ask CANARY@example.co.uk.", "A <CANARY@b.org>"] {
            assert!(form(address).starts_with("h-"), "{address}");
        }
        assert_eq!(form("Ada@Example.com"), form("ada@example.com"));
        for path in
            ["/home/CANARY/shop/", r"C:\CANARY\shop", "~/CANARY/shop", "file:///CANARY/shop"]
        {
            assert_eq!(form(path), "shop");
        }
        for plain in ["@octo", "bot@1.2.0", "acme/shop#12"] {
            assert_eq!(form(plain), plain);
        }
    }

    #[test]
    fn a_hash_is_not_hashed_again() {
        let names = Names::new(b"salt", true);
        let hashed = private_form(&names, "CANARY", true);
        assert!(hashed.starts_with("h-"));
        assert_eq!(private_form(&names, &hashed, true), hashed);
    }
}
