//! What `login` leaves on a machine, and which receiver may be shown it.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tokenledger_files::{read_text, write_private};

use super::{Client, Home};
use crate::{Destination, Protocol, claude_dirs};

const VERSION: u32 = 1;
const TOKEN_VARIABLE: &str = "TOKENLEDGER_TOKEN";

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

fn path(home: &Home) -> PathBuf {
    home.state.join("credentials.json")
}

impl Client<'_> {
    /// `None` if this machine is not logged in.
    pub fn login(&self) -> Result<Option<Credentials>> {
        let path = path(self.home);
        let Some(text) = read_text(&path)? else { return Ok(None) };
        let damaged = || format!("{} is damaged; run `tokenledger login` again", path.display());
        let file: Versioned<serde_json::Value> =
            serde_json::from_str(&text).with_context(damaged)?;
        ensure!(file.version <= VERSION, "{} was written by a newer tokenledger", path.display());
        let mut login: Credentials = serde_json::from_value(file.contents).with_context(damaged)?;
        let was_own = login.is_own;
        login.is_own = self.is_from_own_ledger(&login.token);
        // A login to this home's ledger ends with that ledger.
        Ok(Some(login).filter(|login| login.is_own || !was_own))
    }

    /// Saves what [`Self::login`] finds out, for a login that was made before its receiver could
    /// tell.
    pub fn note_if_own_login(&self) {
        if let Ok(Some(login)) = self.login()
            && login.is_own
        {
            let _ = login.save(self.home);
        }
    }

    pub fn is_from_own_ledger(&self, token: &str) -> bool {
        (self.own_ledger.has_issued)(self.home, token)
    }

    pub fn forget_login(&self) -> Result<()> {
        let path = path(self.home);
        fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))
    }

    /// The bearer token to send to `endpoint`: the service token, else that of a login there.
    pub fn token_for(&self, endpoint: &str) -> Result<Option<String>> {
        if let Some(token) = service_token() {
            return Ok(Some(token));
        }
        Ok(self.login()?.filter(|login| login.is_for(endpoint)).map(|login| login.token))
    }

    /// The salt to hash names with: the workspace's, so that its machines agree, else the home's.
    pub fn salt(&self, own: impl FnOnce(&Home) -> Result<String>) -> Result<String> {
        self.login()?.map_or_else(|| own(self.home), |login| Ok(login.salt))
    }

    /// Makes exports to `destination` carry the token and the hash of the Claude account.
    pub fn authenticate(&self, login: &Credentials, destination: &mut Destination) -> Result<()> {
        destination.declare_accounts(&login.salt, claude_dirs(self.claude_dirs));
        destination.set_token(&login.token)
    }
}

/// The service token in `TOKENLEDGER_TOKEN`. It is meant for whichever endpoint is configured.
pub fn service_token() -> Option<String> {
    let token = std::env::var(TOKEN_VARIABLE).ok()?;
    Some(token.trim().to_owned()).filter(|token| !token.is_empty())
}

impl Credentials {
    pub fn save(&self, home: &Home) -> Result<()> {
        let file = Versioned { version: VERSION, contents: self };
        write_private(&path(home), &serde_json::to_vec_pretty(&file)?)
    }

    /// Whether `endpoint`, a base URL or that of its logs, is the receiver that issued the token.
    pub fn is_for(&self, endpoint: &str) -> bool {
        Destination::new(&self.endpoint, Protocol::default()).is_ok_and(|own| own.is_at(endpoint))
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
        for same in [
            "https://Ledger.example:443/",
            "https://ledger.example/v1/traces",
            "https://ledger.example/v1/logs",
        ] {
            assert!(login().is_for(same), "{same}");
        }
        for other in [
            "http://ledger.example",
            "https://ledger.example:4318",
            "https://ledger.example/other",
            "https://ledger.example.org",
            "https://ledger.example@other.example",
            "ledger.example",
        ] {
            assert!(!login().is_for(other), "{other}");
        }
    }

    #[test]
    fn the_file_is_read_back_unless_it_is_newer() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::in_folder(folder.path(), folder.path().into());
        let client = Client {
            home: &home,
            endpoint: None,
            protocol: None,
            certificates: Default::default(),
            claude_dirs: &[],
            machine: None,
            is_strict: false,
            titles: false,
            ticket_from_prompt: false,
            programs: &[],
            own_ledger: crate::client::OwnLedger {
                http: "",
                grpc: "",
                has_tls: false,
                requires_token: false,
                is_on_server: false,
                embedded_dir: |home| home.data.clone(),
                was_ever_opened: |_| false,
                has_issued: |_, _| false,
                receiver: |_| None,
            },
        };
        assert!(client.login().unwrap().is_none());
        login().save(&home).unwrap();
        assert_eq!(client.login().unwrap().unwrap().machine, "laptop");
        fs::write(path(&home), r#"{"version": 2}"#).unwrap();
        assert!(client.login().err().unwrap().to_string().contains("newer tokenledger"));
    }
}
