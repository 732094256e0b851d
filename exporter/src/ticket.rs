//! Finds the ticket that a branch or a prompt names.

use std::sync::LazyLock;

use regex::Regex;
use tokenledger_proto::attribution::TICKET_IN_BRANCH;

/// Standards, algorithms and models whose names have the shape of a ticket id.
const NOT_PROJECTS: [&str; 20] = [
    "AES", "ASCII", "BASE", "COVID", "CRC", "CVE", "CWE", "ECMA", "ES", "GPT", "HTTP", "IEEE",
    "ISO", "MD", "PEP", "RFC", "RSA", "SHA", "TLS", "UTF",
];

/// The ticket id in a branch's name, as the `usage` view finds it.
pub fn ticket_in_branch(branch: &str) -> Option<String> {
    let pattern = Regex::new(TICKET_IN_BRANCH).expect("a valid pattern");
    Some(pattern.replace(branch, "$1$2").to_uppercase()).filter(|ticket| !ticket.is_empty())
}

/// The first id in `prompt` that stands alone, and so is not a piece of a key or a serial number.
pub(crate) fn ticket_in_prompt(prompt: &str) -> Option<&str> {
    static ID: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^([A-Z][A-Z0-9]{1,9})-[0-9]{1,7}$").expect("a valid pattern")
    });
    let mut words =
        prompt.split(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter));
    words.find(|word| ID.captures(word).is_some_and(|id| !NOT_PROJECTS.contains(&&id[1])))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_branch_names_a_ticket_only_in_the_usual_ways() {
        for branch in
            ["PRX-42", "feature/PRX-42-retry", "fix-PRX-42", "ada/prx-42-add-retry-3", "prx-42"]
        {
            assert_eq!(ticket_in_branch(branch).as_deref(), Some("PRX-42"), "{branch}");
        }
        for branch in [
            "main",
            "fix-12",
            "release-2",
            "add-retry-3",
            "deps/lodash-4.17.1",
            "h-1234567890123456",
        ] {
            assert_eq!(ticket_in_branch(branch), None, "{branch}");
        }
    }

    #[test]
    fn a_prompt_gives_only_an_id_that_stands_alone() {
        assert_eq!(
            ticket_in_prompt("UTF-8 breaks, see https://x.test/browse/PRX-42."),
            Some("PRX-42")
        );
        assert_eq!(ticket_in_prompt("my key is CANARY-1234-ABCD, or sk_CANARY-1"), None);
    }
}
