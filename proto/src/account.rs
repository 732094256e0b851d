//! How a sender says whose usage it reports, without saying who that is.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

/// The request header that lists [`account_hash`]es, separated by commas.
pub const ACCOUNT_HEADER: &str = "tokenledger-account";
/// The request header that lists [`email_hash`]es, separated by commas.
pub const EMAIL_HEADER: &str = "tokenledger-email";

/// The `sender` of Codex's calls, and of its accounts.
pub const CODEX: &str = "codex";
/// How the stored id of a Codex account starts. By itself, it stands for one that is not named.
pub const CODEX_ID: &str = "c-";

/// A Claude account id under a workspace's salt.
pub fn account_hash(salt: &str, account_id: &str) -> String {
    hash("tokenledger account", salt, account_id)
}

/// What stands for an account in records and in the ledger. Its salt is the product's, not a
/// workspace's: one account must stay one across machines that share no secret, and through a login
/// or a restore. An account id is 122 random bits, so the hash cannot be found by guessing.
pub fn stored_id(account_id: &str) -> String {
    match account_id.trim() {
        id if id.is_empty() || is_stored_id(id) => id.to_owned(),
        id => format!("a-{}", &hash("tokenledger account", "of a request", id)[..16]),
    }
}

pub fn is_stored_id(text: &str) -> bool {
    text.strip_prefix("a-").is_some_and(|hex| const_hex::decode_to_array::<_, 8>(hex).is_ok())
}

/// An e-mail address under a workspace's salt.
pub fn email_hash(salt: &str, address: &str) -> String {
    hash("tokenledger email", salt, address)
}

/// What stands for a person in a team's ledger: the start of their [`email_hash`].
pub fn person_id(email_hash: &str) -> String {
    format!("p-{}", email_hash.get(..16).unwrap_or(email_hash))
}

/// Whether `text` is one e-mail address and nothing else.
pub fn is_address(text: &str) -> bool {
    !text.contains(|letter: char| letter.is_whitespace() || "<>,;*".contains(letter))
        && text
            .split_once('@')
            .is_some_and(|(user, host)| !user.is_empty() && !host.is_empty() && !host.contains('@'))
}

/// Each purpose has a key of its own, so a hash made for one says nothing about another.
pub(crate) fn hash(purpose: &str, salt: &str, text: &str) -> String {
    let mac = |key: &[u8], text: &str| {
        let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
        mac.chain_update(text).finalize().into_bytes()
    };
    const_hex::encode(mac(&mac(purpose.as_bytes(), salt), &text.trim().to_lowercase()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hash_depends_on_its_purpose_and_salt_but_not_on_spelling() {
        assert_eq!(email_hash("salt", " A@Example.org\r\n"), email_hash("salt", "a@example.org"));
        assert_ne!(email_hash("salt", "a"), email_hash("pepper", "a"));
        assert_ne!(email_hash("salt", "a"), account_hash("salt", "a"));
    }

    /// Stored pins and allowlists hold these hashes, so they can never change.
    #[test]
    fn hashes_are_stable() {
        assert_eq!(stored_id(" A\n"), "a-7b3c1041b35f8dd3");
        assert_eq!(stored_id(&stored_id("a")), stored_id("a"));
        assert_eq!(
            account_hash("salt", "a"),
            "ffc8f2d57c71ddc5235e1379f717d353a8605628b76f260099500a7898047922"
        );
        assert_eq!(
            email_hash("salt", "a"),
            "f53a4d427ecd126b1110f22a0b9578bd4d14567034e6ddb58ab770af8d7f00fe"
        );
    }
}
