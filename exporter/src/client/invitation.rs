//! The one code that `machine invite` prints and `login` takes.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result};

use crate::Fingerprint;

/// Comes between the receiver's code and what follows it, which starts with its version.
const MARK: &str = ".tls";
const VERSION: &str = "1.";

#[derive(Clone)]
pub struct InvitationCode {
    /// As the receiver issued it.
    pub code: String,
    /// Of the certificate that the receiver made for itself.
    pub fingerprint: Option<Fingerprint>,
}

impl FromStr for InvitationCode {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let Some(at) = text.to_ascii_lowercase().find(MARK) else {
            return Ok(Self { code: text.to_owned(), fingerprint: None });
        };
        let fingerprint = text[at + MARK.len()..].strip_prefix(VERSION);
        let fingerprint = fingerprint.and_then(|text| text.parse().ok()).context(
            "the code is cut short, mistyped or from a newer tokenledger; copy all of it again",
        )?;
        Ok(Self { code: text[..at].to_owned(), fingerprint: Some(fingerprint) })
    }
}

impl fmt::Display for InvitationCode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.fingerprint {
            Some(fingerprint) => write!(formatter, "{}{MARK}{VERSION}{fingerprint}", self.code),
            None => formatter.write_str(&self.code),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_code_is_not_taken_for_a_plain_one() {
        let long = "ABCDE-FGHJK.tls1.000102030405060708090a0b0c0d0e0f";
        for (text, has_fingerprint) in [("ABCDE-FGHJK", false), (long, true)] {
            let read: InvitationCode = text.parse().unwrap();
            assert_eq!((&*read.code, read.fingerprint.is_some()), ("ABCDE-FGHJK", has_fingerprint));
            assert_eq!(read.to_string(), text);
        }
        for damaged in [&long[..long.len() - 2], &long[..15], &long.replace("tls1", "tls2")] {
            assert!(damaged.parse::<InvitationCode>().is_err(), "{damaged}");
        }
    }
}
