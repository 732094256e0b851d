//! Who is sending, and what follows when a machine turns up under another name or workspace.

use std::sync::Arc;

use http::HeaderMap;
use jiff::Timestamp;
use tokenledger_proto::ledger::CheckIn;
use tokenledger_rows::Sender;
use tokenledger_store::DEFAULT_WORKSPACE;
use tokenledger_store::decisions::check_ins::{Place, Token};
use tokenledger_store::decisions::moves::Move;

use super::api::Role;
use super::{
    Access, AccountCheck, Caller, Denied, Intent, NOT_A_MACHINE, ONLY_METRICS, bearer, secrets,
};

/// A sender that has been let in.
pub struct Authenticated {
    pub sender: Sender,
    /// Present when it has a workspace's token.
    pub accounts: Option<AccountCheck>,
    token: Token,
    /// It is a command of the receiver's own home.
    is_host: bool,
}

impl Authenticated {
    pub fn into_machine(self) -> Result<(Sender, AccountCheck), Denied> {
        let accounts = self.accounts.filter(|_| self.token == Token::Machine);
        Ok((self.sender, accounts.ok_or(NOT_A_MACHINE)?))
    }
}

/// Readers can see the check-ins, so these hold only a hash of the key.
pub fn key_hash(machine_key: &str) -> String {
    secrets::token_hash(machine_key)
}

impl Access {
    /// Decides whose usage a request holds.
    pub async fn authenticate(
        self: &Arc<Self>,
        headers: &HeaderMap,
        require_token: bool,
        intent: Intent,
    ) -> Result<Authenticated, Denied> {
        let Caller::Token(holder, state) = self.caller(headers, require_token, intent).await?
        else {
            let sender = Sender { workspace: DEFAULT_WORKSPACE.to_owned(), machine: None };
            let is_host = bearer(headers).is_some_and(secrets::has_our_shape);
            return Ok(Authenticated { sender, accounts: None, token: Token::None, is_host });
        };
        let token = match holder.role {
            Role::Machine => Token::Machine,
            Role::Service | Role::Relay => Token::Service,
            Role::Scraper => return Err(ONLY_METRICS),
            Role::Owner => {
                return Err(Denied::Forbidden(
                    "an owner's token cannot send usage; use `tokenledger login` or a service token",
                ));
            }
        };
        let rules = self.maintenance.rules();
        let name = rules.current_name(&holder.workspace, &holder.name, holder.created);
        let sender = Sender { workspace: holder.workspace.clone(), machine: Some(name.to_owned()) };
        let accounts = Some(AccountCheck::new(Arc::clone(self), &state, holder, headers)?);
        Ok(Authenticated { sender, accounts, token, is_host: false })
    }

    /// Notes where the machine sends now, and brings its history there if `may_move`. True if it
    /// should send everything again. While rows wait in the spool, so may its receipts.
    pub async fn check_in(
        &self,
        authenticated: &Authenticated,
        check_in: &CheckIn,
        may_move: impl Future<Output = Result<(), Denied>>,
        is_spooling: bool,
    ) -> Result<bool, Denied> {
        let (key, rules) = (key_hash(&check_in.machine_key), self.maintenance.rules());
        let Sender { workspace, machine } = &authenticated.sender;
        let claimed = &check_in.machine[..check_in.machine.floor_char_boundary(256)];
        let claimed = rules.current_name(workspace, claimed, Timestamp::UNIX_EPOCH);
        let here = Place {
            workspace: workspace.clone(),
            machine: machine.as_deref().unwrap_or(claimed).to_owned(),
            token: authenticated.token,
            is_strict: check_in.is_strict,
        };
        let known = self.store.places(&key).await?;
        let is_here =
            |place: &&Place| (&place.workspace, &place.machine) == (&here.workspace, &here.machine);
        let (mut has_changed, mut needs_resend) = (false, false);
        let mut may_move = Some(may_move);
        for there in known.iter().filter(|place| !is_here(place)) {
            if there.workspace != here.workspace {
                has_changed |=
                    self.store.inherit_deletions(&there.workspace, &here.workspace).await?;
            }
            if self.follows(there, &here).await? {
                if let Some(may_move) = may_move.take() {
                    may_move.await?;
                }
                // Only the sessions that it sends again tell its history from a namesake's, or from
                // that of an account which the workspace does not take.
                let is_choosy = there.workspace != here.workspace
                    && authenticated
                        .accounts
                        .as_ref()
                        .is_some_and(|it| it.needs_ids() || it.needs_emails());
                let is_mixed =
                    is_choosy && self.store.has_several_accounts(there, &check_in.accounts).await?;
                match is_mixed || self.store.is_shared(&key, there).await? {
                    true => needs_resend = true,
                    false => self.move_history(there, &here).await?,
                }
                self.store.note_place(&key, there, true).await?;
                has_changed = true;
            } else if there.is_strict != here.is_strict {
                let updated = Place { is_strict: here.is_strict, ..there.clone() };
                self.store.note_place(&key, &updated, false).await?;
                has_changed = true;
            }
        }
        // What names no machine and has no token came from the receiver's own.
        let unnamed =
            authenticated.is_host.then(|| Place { machine: String::new(), ..here.clone() });
        // Each job of a service may be a new exporter, and none has a history of its own.
        let is_worth_noting = here.token != Token::Service
            || here.is_strict
            || known.iter().any(|place| is_here(&place));
        for place in [Some(here.clone()).filter(|_| is_worth_noting), unnamed].into_iter().flatten()
        {
            if !known.contains(&place) {
                self.store.note_place(&key, &place, false).await?;
                has_changed = true;
            }
        }
        if here.token == Token::None {
            has_changed |= self.store.extend_deletions_to_default().await?;
        }
        if has_changed {
            self.maintenance.refresh().await?;
        }
        Ok(needs_resend
            || !(is_spooling
                || self.store.holds_uploads(check_in.stream, check_in.uploads).await?))
    }

    /// Whether what a machine sent `there` belongs `here`. History stays where a machine logs out
    /// of, and so does that of a name that has a live token, which may be another machine's.
    async fn follows(&self, there: &Place, here: &Place) -> Result<bool, Denied> {
        let may_follow = here.token == Token::Machine && there.token != Token::Service;
        Ok(may_follow
            && !self.registry.latest().await?.is_name_taken(&there.workspace, &there.machine))
    }

    async fn move_history(&self, there: &Place, here: &Place) -> Result<(), Denied> {
        let rules = self.maintenance.rules();
        let name = rules.current_name(&there.workspace, &there.machine, Timestamp::UNIX_EPOCH);
        // An owner has merged it with another machine, or renamed it, and that stands.
        if name != there.machine
            && (there.workspace == here.workspace
                || self.registry.state().is_name_taken(&there.workspace, name))
        {
            return Ok(());
        }
        // Within a workspace, what names no machine takes its name from its session.
        if name.is_empty() && there.workspace == here.workspace {
            return Ok(());
        }
        let to = Move::new((&there.workspace, name), (&here.workspace, &here.machine));
        tracing::info!(
            from = to.workspace,
            to = to.to_workspace,
            machine = to.to_machine,
            "moving a machine's history"
        );
        self.store.record_move(&to).await?;
        Ok(self.store.carry_out_move(&to).await?)
    }
}
