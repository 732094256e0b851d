//! What `login` leaves on a machine, and which receiver may be shown it.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use reqwest::Url;
use serde::{Deserialize, Serialize};
use tokenledger_access::Keeping;
use tokenledger_exporter::{Destination, claude_dirs};
use tokenledger_files::{read_text, write_private};

use crate::config::Settings;
use crate::home::Home;

const VERSION: u32 = 1;
const TOKEN_VARIABLE: &str = "TOKENLEDGER_TOKEN";

/// The remedy when a receiver wants another token.
pub const LOG_IN_AGAIN: &str =
    "Run `tokenledger login URL` with this receiver's URL, or set a valid TOKENLEDGER_TOKEN";
/// The remedy when a workspace refuses this machine's Claude account.
pub const USE_THE_RIGHT_WORKSPACE: &str = "Run `tokenledger login` to join this Claude account's \
    own workspace, or have an owner admit the account";

/// It has no `Debug`, so that the token cannot reach a log.
#[derive(Clone, Serialize, Deserialize)]
pub struct Credentials {
    /// The base URL of the receiver that issued the token. It takes OTLP over HTTP and gRPC.
    pub endpoint: String,
    pub token: String,
    pub workspace: String,
    pub machine: String,
    /// The workspace's, shared by all its machines.
    pub salt: String,
    /// The receiver is this home's own.
    #[serde(default)]
    pub is_own: bool,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    contents: T,
}

pub fn path(home: &Home) -> PathBuf {
    home.state.join("credentials.json")
}

/// `None` if this machine is not logged in.
pub fn load(home: &Home) -> Result<Option<Credentials>> {
    let path = path(home);
    let Some(text) = read_text(&path)? else { return Ok(None) };
    let damaged = || format!("{} is damaged; run `tokenledger login` again", path.display());
    let file: Versioned<serde_json::Value> = serde_json::from_str(&text).with_context(damaged)?;
    ensure!(file.version <= VERSION, "{} was written by a newer tokenledger", path.display());
    let mut login: Credentials = serde_json::from_value(file.contents).with_context(damaged)?;
    let was_own = login.is_own;
    login.is_own = is_from_own_ledger(home, &login.token);
    // A login to this home's ledger ends with that ledger.
    Ok(Some(login).filter(|login| login.is_own || !was_own))
}

/// Saves what [`load`] finds out, for a login that was made before its receiver could tell.
pub fn note_if_own(home: &Home) {
    if let Ok(Some(login)) = load(home)
        && login.is_own
    {
        let _ = login.save(home);
    }
}

pub fn is_from_own_ledger(home: &Home, token: &str) -> bool {
    Keeping::holders(&home.data, token).is_ok_and(|(holder, _)| holder.is_some())
}

pub fn remove(home: &Home) -> Result<()> {
    let path = path(home);
    fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))
}

/// The service token in `TOKENLEDGER_TOKEN`. It is meant for whichever endpoint is configured.
pub fn service_token() -> Option<String> {
    let token = std::env::var(TOKEN_VARIABLE).ok()?;
    Some(token.trim().to_owned()).filter(|token| !token.is_empty())
}

/// The bearer token to send to `endpoint`: the service token, else that of a login there.
pub fn token_for(home: &Home, endpoint: &str) -> Result<Option<String>> {
    if let Some(token) = service_token() {
        return Ok(Some(token));
    }
    Ok(load(home)?.filter(|login| login.is_for(endpoint)).map(|login| login.token))
}

/// The salt to hash names with: the workspace's, so that its machines agree, else the home's own.
pub fn salt(home: &Home, own: impl FnOnce(&Home) -> Result<String>) -> Result<String> {
    load(home)?.map_or_else(|| own(home), |login| Ok(login.salt))
}

impl Credentials {
    /// Makes exports to `destination` carry the token and the hash of the Claude account.
    pub fn present(&self, destination: &mut Destination, settings: &Settings) -> Result<()> {
        destination.declare_accounts(&self.salt, claude_dirs(&settings.claude_dirs));
        destination.set_header("authorization", format!("Bearer {}", self.token).as_bytes())
    }

    pub fn save(&self, home: &Home) -> Result<()> {
        let file = Versioned { version: VERSION, contents: self };
        write_private(&path(home), &serde_json::to_vec_pretty(&file)?)
    }

    /// Whether `endpoint`, a base URL or that of its logs, is the receiver that issued the token.
    pub fn is_for(&self, endpoint: &str) -> bool {
        let place = |text: &str| {
            let url = Url::parse(text.trim()).ok()?;
            let path = url.path().trim_end_matches('/').trim_end_matches("/v1/logs");
            Some((url.origin(), path.to_owned()))
        };
        place(endpoint).is_some_and(|asked| place(&self.endpoint) == Some(asked))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn login() -> Credentials {
        Credentials {
            endpoint: "https://ledger.example".into(),
            token: "token".into(),
            workspace: "home".into(),
            machine: "laptop".into(),
            salt: "salt".into(),
            is_own: false,
        }
    }

    #[test]
    fn a_token_is_only_for_the_receiver_that_issued_it() {
        for same in ["https://Ledger.example:443/", "https://ledger.example/v1/logs"] {
            assert!(login().is_for(same), "{same}");
        }
        for other in [
            "http://ledger.example",
            "https://ledger.example:4318",
            "https://ledger.example/other",
            "https://ledger.example.org",
            "ledger.example",
        ] {
            assert!(!login().is_for(other), "{other}");
        }
    }

    #[test]
    fn the_file_is_read_back_unless_it_is_newer() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::in_folder(folder.path(), folder.path().into());
        assert!(load(&home).unwrap().is_none());
        login().save(&home).unwrap();
        assert_eq!(load(&home).unwrap().unwrap().machine, "laptop");
        fs::write(path(&home), r#"{"version": 2}"#).unwrap();
        assert!(load(&home).err().unwrap().to_string().contains("newer tokenledger"));
    }
}
