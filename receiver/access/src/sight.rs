//! How much of the ledger a token may read.

use http::HeaderMap;
use tokenledger_store::{DEFAULT_WORKSPACE, Sight};

use super::api::{Role, TokenInfo};
use super::secrets::token_hash;
use super::state::{Guest, State};
use super::{
    Access, Caller, Denied, Intent, NO_TOKEN, NOT_A_MACHINE, ONLY_METRICS, UNKNOWN_TOKEN, bearer,
};

const NO_TOKEN_TO_READ: Denied = Denied::Unauthenticated(
    "reading the ledger needs a token even where sending does not; run `tokenledger login`",
);

/// A caller who has been found to have some sight of the ledger.
pub struct Reader {
    sight: Sight,
    /// The host has neither this nor the next: its token ends with its process.
    pub(super) owner_token_hash: Option<String>,
    pub(super) guest: Option<Guest>,
}

/// A machine that asks how its limits stand.
pub struct Asker {
    pub workspace: String,
    /// Empty where there are no tokens.
    pub machine: String,
    /// Empty if it is bound to nobody.
    pub person: String,
}

impl Access {
    /// What the caller may read. That always takes a token, so `require_token` only chooses the advice.
    pub async fn sight(&self, headers: &HeaderMap, require_token: bool) -> Result<Sight, Denied> {
        if require_token && bearer(headers).is_none() {
            return Err(NO_TOKEN);
        }
        Ok(self.require_reader(headers).await?.sight)
    }

    pub async fn require_reader(&self, headers: &HeaderMap) -> Result<Reader, Denied> {
        let token = bearer(headers).ok_or(NO_TOKEN_TO_READ)?;
        let Caller::Token(holder, state) = self.identify(token, Intent::Other).await? else {
            return Ok(Reader { sight: Sight::Ledger, owner_token_hash: None, guest: None });
        };
        let (sight, hash) = (sight_of_token(&state, &holder)?, token_hash(token));
        Ok(match holder.role {
            Role::Owner => Reader { sight, owner_token_hash: Some(hash), guest: None },
            _ => Reader { sight, owner_token_hash: None, guest: Some(Guest::Machine(hash)) },
        })
    }

    /// Whose limits the caller may see. A service token only ever writes.
    pub async fn asker(&self, headers: &HeaderMap, require_token: bool) -> Result<Asker, Denied> {
        match self.caller(headers, require_token, Intent::Other).await? {
            Caller::Host => {
                let (machine, person) = Default::default();
                Ok(Asker { workspace: DEFAULT_WORKSPACE.to_owned(), machine, person })
            }
            Caller::Token(
                TokenInfo { role: Role::Machine, workspace, name, created, person, .. },
                _,
            ) => {
                let rules = self.maintenance.rules();
                let machine = rules.current_name(&workspace, &name, created).to_owned();
                Ok(Asker { workspace, machine, person })
            }
            Caller::Token(..) => Err(NOT_A_MACHINE),
        }
    }
}

/// `holder` has not been revoked.
pub(super) fn sight_of_token(state: &State, holder: &TokenInfo) -> Result<Sight, Denied> {
    let TokenInfo { role, name, workspace, person, may_read, .. } = holder;
    match role {
        Role::Owner => return Ok(Sight::Ledger),
        Role::Machine => {}
        Role::Scraper => return Err(ONLY_METRICS),
        Role::Service | Role::Relay => {
            return Err(Denied::Forbidden(
                "this token only sends; reading needs one from `tokenledger login`",
            ));
        }
    }
    let is_team = state.workspaces.get(workspace).ok_or(UNKNOWN_TOKEN)?.is_team();
    // A name has no character that is special between double quotes.
    let is_word = name.chars().all(|letter| letter.is_alphanumeric() || "-_.".contains(letter));
    let name = if is_word { name.clone() } else { format!("\"{name}\"") };
    let bind = format!("`tokenledger machine bind {name} ADDRESS --workspace {workspace}`");
    let grant = format!("`tokenledger machine grant {name} --workspace {workspace}`");
    let advice = match (is_team && person.is_empty(), may_read) {
        (false, true) if is_team => {
            return Ok(Sight::Person { workspace: workspace.clone(), person: person.clone() });
        }
        (false, true) => return Ok(Sight::Workspace(workspace.clone())),
        (false, false) => format!("this machine may send but not read; an owner can run {grant}"),
        (true, true) => format!(
            "in a team a machine reads only its person's usage, and this one is nobody's yet; an \
             owner can run {bind}"
        ),
        (true, false) => format!(
            "this machine may send but not read, and is nobody's yet; an owner can run {grant} and {bind}"
        ),
    };
    Err(Denied::Withheld(advice))
}
