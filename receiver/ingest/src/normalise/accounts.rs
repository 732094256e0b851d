//! The ids under which accounts are stored. Their start says whose they are, `a-` Claude's and `c-`
//! Codex's, so that no row can be taken for the other's.

use tokenledger_proto::account::{CODEX, CODEX_ID, stored_id};

/// The account that a record names, if any. `sender` is empty for Claude Code.
pub(super) fn named_by(sender: &str, account: &str) -> String {
    match sender {
        "" => stored_id(account),
        CODEX => stored_id(account).replacen("a-", CODEX_ID, 1),
        _ => String::new(),
    }
}

/// The account of a hit or a reading, or `None` if no limits are kept for `sender`.
pub(super) fn of_limit(sender: &str, account: &str) -> Option<String> {
    match (sender, named_by(sender, account)) {
        (CODEX, id) if id.is_empty() => Some(CODEX_ID.into()),
        ("" | CODEX, id) => Some(id),
        _ => None,
    }
}

/// Holds an id that another ledger stored to the same rules.
pub(super) fn checked(id: &str) -> String {
    match id.strip_prefix(CODEX_ID) {
        Some("") => id.into(),
        Some(hash) => named_by(CODEX, &format!("a-{hash}")),
        None => stored_id(id),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_a_hash_that_says_whose_it_is() {
        let ids = ["", CODEX, "opencode"].map(|sender| named_by(sender, "a"));
        assert_eq!(ids, ["a-7b3c1041b35f8dd3", "c-7b3c1041b35f8dd3", ""]);
        assert_eq!(named_by(CODEX, &ids[0]), ids[1]);
        assert!(ids.iter().all(|id| checked(id) == *id));
        assert_eq!(checked(&of_limit(CODEX, "").unwrap()), "c-");
        assert!(!checked("c-CANARY").contains("CANARY"));
    }
}
