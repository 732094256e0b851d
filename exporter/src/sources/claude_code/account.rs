//! Tells the receiver which Claude accounts this machine is signed in to, as hashes.
//!
//! Only two fields of `.claude.json` are read. Claude's login token is in another file.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use reqwest::RequestBuilder;
use serde::Deserialize;
use tokenledger_proto::account::{
    ACCOUNT_HEADER, EMAIL_HEADER, account_hash, email_hash, stored_id,
};

const FILE: &str = ".claude.json";

#[derive(Clone, PartialEq)]
pub(crate) struct Accounts {
    pub(crate) salt: String,
    pub(crate) claude_dirs: Vec<PathBuf>,
    /// The account whose queue is being sent.
    pub(crate) only: Option<String>,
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

impl Account {
    fn stored_id(&self) -> String {
        stored_id(self.account_uuid.as_deref().unwrap_or_default())
    }
}

impl Accounts {
    /// In the order of their folders. Read afresh each time, since the user can change account
    /// while the exporter runs.
    fn all(&self) -> Vec<Account> {
        let mut seen = BTreeSet::new();
        let all = self.claude_dirs.iter().filter_map(|dir| signed_in(dir));
        all.filter(|account| seen.insert(account.stored_id())).collect()
    }

    pub(crate) fn signed_in(&self) -> Vec<String> {
        self.all().iter().map(Account::stored_id).filter(|id| !id.is_empty()).collect()
    }

    /// For one account's queue, or else for what is the sole account's or holds no usage.
    pub(crate) fn declare_one(&self, request: RequestBuilder) -> RequestBuilder {
        let mut accounts = self.all();
        accounts.retain(|it| self.only.as_ref().is_none_or(|only| *only == it.stored_id()));
        match (&accounts[..], self.only.as_deref()) {
            ([_], _) => self.declare(&accounts, request),
            (_, None | Some("")) => request,
            // The id of one that has signed out is not known, so it cannot pass a pin or a list of
            // addresses. Two accounts at once pass neither, and pin nothing.
            (_, Some(_)) => {
                let unknown = |text: &str| Account {
                    account_uuid: Some(text.into()),
                    email_address: Some(text.into()),
                };
                self.declare(&[unknown("signed"), unknown("out")], request)
            }
        }
    }

    fn declare(&self, accounts: &[Account], mut request: RequestBuilder) -> RequestBuilder {
        let (mut ids, mut emails) = (BTreeSet::new(), BTreeSet::new());
        let given = |text: &Option<String>| text.clone().filter(|text| !text.trim().is_empty());
        for account in accounts {
            ids.extend(given(&account.account_uuid).map(|id| account_hash(&self.salt, &id)));
            emails
                .extend(given(&account.email_address).map(|email| email_hash(&self.salt, &email)));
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

/// What stands for the account that `claude_dir` is signed in to. Empty if there is none.
pub fn signed_in_account(claude_dir: &Path) -> String {
    signed_in(claude_dir).map(|account| account.stored_id()).unwrap_or_default()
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
