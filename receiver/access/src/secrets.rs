//! Tokens and codes: how they are made, spelled and hashed.

use sha2::{Digest, Sha256};
use tokenledger_proto::random_hex;

const TOKEN_PREFIX: &str = "tl_";
/// Crockford's base 32, which has no letters that look like digits.
const CODE_ALPHABET: &[u8; 32] = b"0123456789ABCDEFGHJKMNPQRSTVWXYZ";
/// 50 bits.
const CODE_LENGTH: usize = 10;
const ID_LENGTH: usize = 8;

fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system has random numbers");
    bytes
}

pub(super) fn new_token() -> String {
    format!("{TOKEN_PREFIX}{}", random_hex())
}

/// Whether some receiver of ours could have issued `token`.
pub(super) fn has_our_shape(token: &str) -> bool {
    token.strip_prefix(TOKEN_PREFIX).is_some_and(|hex| hex.len() == 64)
}

/// Tokens are looked up by hash, so the time that a look-up takes says nothing about them.
pub(super) fn token_hash(token: &str) -> String {
    const_hex::encode(Sha256::digest(token))
}

/// What an owner's list calls the record that is kept under `hash`.
pub(super) fn listed_id(hash: &str) -> &str {
    hash.get(..ID_LENGTH).unwrap_or(hash)
}

pub(super) fn new_code() -> String {
    let letters = random::<CODE_LENGTH>().map(|byte| CODE_ALPHABET[usize::from(byte % 32)].into());
    let (first, second): (&[char], _) = letters.split_at(CODE_LENGTH / 2);
    first.iter().chain(&['-']).chain(second).collect()
}

/// The same however a person typed the code.
pub(super) fn code_hash(code: &str) -> String {
    let letters = code.chars().filter(char::is_ascii_alphanumeric);
    let code: String = letters
        .map(|letter| match letter.to_ascii_uppercase() {
            'O' => '0',
            'I' | 'L' => '1',
            letter => letter,
        })
        .collect();
    token_hash(&code)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_may_be_typed_loosely() {
        assert_eq!(code_hash(" ab0cd\u{2013}1efg1\r\n"), code_hash("ABOCD IEFGL"));
        assert_ne!(code_hash("AB0CD-1EFG1"), code_hash("AB0CD-1EFG2"));
        assert_eq!(new_code().len(), CODE_LENGTH + 1);
    }

    #[test]
    fn only_our_tokens_have_our_shape() {
        assert!(has_our_shape(&new_token()));
        assert!(!has_our_shape("tl_from_another_collector"));
    }
}
