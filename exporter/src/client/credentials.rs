//! What `login` leaves on a machine, and which receiver may be shown it.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tokenledger_files::versioned;

use super::{Client, Home};
use crate::{Destination, Protocol, ReceiverCertificate, claude_dirs, env_var};

const VERSION: u32 = 1;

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
    /// The one that the receiver made for itself. No other is trusted at `endpoint`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub certificate: Option<ReceiverCertificate>,
}

fn path(home: &Home) -> PathBuf {
    home.state.join("credentials.json")
}

fn read(home: &Home) -> Result<Option<Credentials>> {
    versioned::read(&path(home), VERSION, "run `tokenledger login` again")
}

impl Client<'_> {
    /// `None` if this machine is not logged in.
    pub fn login(&self) -> Result<Option<Credentials>> {
        let Some(mut login) = read(self.home)? else { return Ok(None) };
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

    /// The certificate that a login at `endpoint` saved.
    pub fn certificate_for(&self, endpoint: &str) -> Option<ReceiverCertificate> {
        // A damaged file must not stop the login that repairs it, and it gives no token either.
        read(self.home).ok()?.filter(|login| login.is_for(endpoint))?.certificate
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
    env_var("TOKENLEDGER_TOKEN").map(|token| token.trim().to_owned())
}

impl Credentials {
    pub fn save(&self, home: &Home) -> Result<()> {
        versioned::write(&path(home), VERSION, self)
    }

    /// Whether `endpoint`, a base URL or a signal's, is the receiver that issued the token.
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
            certificate: None,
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
        assert!(read(&home).unwrap().is_none());
        login().save(&home).unwrap();
        assert_eq!(read(&home).unwrap().unwrap().machine, "laptop");
        fs::write(path(&home), r#"{"version": 2}"#).unwrap();
        assert!(read(&home).err().unwrap().to_string().contains("newer tokenledger"));
    }
}
