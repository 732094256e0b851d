//! Tells the receiver which Claude accounts this machine is signed in to, as hashes.
//!
//! Only two fields of `.claude.json` are read. Claude's login token is in another file.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use reqwest::RequestBuilder;
use serde::Deserialize;
use tokenledger_proto::account::{ACCOUNT_HEADER, EMAIL_HEADER, account_hash, email_hash};

const FILE: &str = ".claude.json";

#[derive(Clone, PartialEq)]
pub(crate) struct Accounts {
    pub(crate) salt: String,
    pub(crate) claude_dirs: Vec<PathBuf>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClaudeState {
    oauth_account: Option<Account>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Account {
    account_uuid: Option<String>,
    email_address: Option<String>,
}

impl Accounts {
    /// Reads afresh each time, since the user can change account while the exporter runs.
    pub(crate) fn declare(&self, mut request: RequestBuilder) -> RequestBuilder {
        let (mut ids, mut emails) = (BTreeSet::new(), BTreeSet::new());
        let given = |text: Option<String>| text.filter(|text| !text.trim().is_empty());
        for account in self.claude_dirs.iter().filter_map(|dir| signed_in(dir)) {
            ids.extend(given(account.account_uuid).map(|id| account_hash(&self.salt, &id)));
            emails.extend(given(account.email_address).map(|email| email_hash(&self.salt, &email)));
        }
        for (header, hashes) in [(ACCOUNT_HEADER, ids), (EMAIL_HEADER, emails)] {
            if !hashes.is_empty() {
                request = request.header(header, Vec::from_iter(hashes).join(","));
            }
        }
        request
    }
}

/// Leaves out the salt.
impl std::fmt::Debug for Accounts {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.claude_dirs.fmt(formatter)
    }
}

/// The file is inside `CLAUDE_CONFIG_DIR`, but beside `~/.claude`. Of two, the newer is in use.
fn signed_in(claude_dir: &Path) -> Option<Account> {
    let beside = claude_dir.ends_with(".claude").then(|| claude_dir.with_file_name(FILE));
    let (_, path) = [Some(claude_dir.join(FILE)), beside]
        .into_iter()
        .flatten()
        .filter_map(|path| Some((path.metadata().ok()?.modified().ok()?, path)))
        .max()?;
    let text = fs::read_to_string(path).ok()?;
    serde_json::from_str::<ClaudeState>(text.trim_start_matches('\u{feff}')).ok()?.oauth_account
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_account_is_found_inside_or_beside_the_folder() {
        let home = tempfile::tempdir().unwrap();
        let id = |dir: &str| signed_in(&home.path().join(dir))?.account_uuid;
        let state = |id| format!("\u{feff}{{\"oauthAccount\": {{\"accountUuid\": \"{id}\"}}}}\r\n");
        fs::write(home.path().join(FILE), state("personal")).unwrap();
        assert_eq!((id(".claude").as_deref(), id("work")), (Some("personal"), None));

        fs::create_dir(home.path().join("work")).unwrap();
        fs::write(home.path().join("work").join(FILE), state("work")).unwrap();
        assert_eq!(id("work").as_deref(), Some("work"));
        fs::write(home.path().join("work").join(FILE), r#"{"oauthAccount": null}"#).unwrap();
        assert_eq!(id("work"), None);
    }
}
