//! How a machine gets its token: with an owner's code, or with its own that an owner approves.

use std::net::IpAddr;
use std::time::Instant;

use jiff::{SignedDuration, Timestamp};
use tokio::sync::Mutex;

use super::api::{
    Admission, Applicant, Application, Invitation, IssuedCode, Membership, Role, TokenInfo,
};
use super::secrets::{code_hash, new_code, new_token, token_hash};
use super::state::{Candidate, Code, Purpose, State, checked_name};
use super::throttle::Throttle;
use super::{Access, Caller, Denied, Intent, UNKNOWN_TOKEN};

const WRONG_CODES_PER_ADDRESS: usize = 10;
const APPLICATIONS_PER_ADDRESS: usize = 20;
const MAX_WAITING: usize = 200;
const APPROVAL_TIME: SignedDuration = SignedDuration::from_mins(15);
const LONGEST_INVITATION: SignedDuration = SignedDuration::from_hours(30 * 24);

/// It is the same for each cause, so that a guess learns nothing.
const WRONG_CODE: Denied =
    Denied::Forbidden("the code is wrong, has expired or is used up; ask an owner for a new one");

pub(super) struct Throttles {
    wrong_codes: Mutex<Throttle>,
    applications: Mutex<Throttle>,
}

impl Default for Throttles {
    fn default() -> Self {
        Self {
            wrong_codes: Throttle::new(WRONG_CODES_PER_ADDRESS).into(),
            applications: Throttle::new(APPLICATIONS_PER_ADDRESS).into(),
        }
    }
}

/// What a machine does.
impl Access {
    pub async fn log_in(
        &self,
        application: Application,
        address: IpAddr,
    ) -> Result<Admission, Denied> {
        let token = new_token();
        let (previous_token_hash, state) =
            (application.previous_token.as_deref().map(token_hash), self.registry.state());
        let previous = previous_token_hash.as_ref().and_then(|hash| state.tokens.get(hash));
        let kept = previous.filter(|_| application.keeps_name).map(|holder| &holder.name);
        let candidate = Candidate {
            token_hash: token_hash(&token),
            previous_token_hash,
            name: checked_name(kept.unwrap_or(&application.name))?,
            os: checked_name(&application.os)?,
            address: address.to_canonical().to_string(),
        };
        let approval = match &application.code {
            Some(code) => self.redeem(code, &candidate, address).await.map(|()| None),
            None => self.wait_in_line(candidate, address).await.map(Some),
        };
        Ok(Admission { token, approval: approval? })
    }

    async fn redeem(&self, code: &str, candidate: &Candidate, from: IpAddr) -> Result<(), Denied> {
        // Held throughout, so that guesses made all at once are counted one by one.
        let mut throttle = self.throttles.wrong_codes.lock().await;
        throttle.check(from, Instant::now())?;
        let hash = code_hash(code);
        let redeem = self.registry.change(|state| {
            let Some(Code {
                purpose: Purpose::Invitation { workspace, uses_left: uses_left @ 1.. },
                ..
            }) = state.codes.get_mut(&hash)
            else {
                return Err(WRONG_CODE);
            };
            *uses_left -= 1;
            let workspace = workspace.clone();
            Ok(enrol(state, candidate, workspace))
        });
        let outcome = redeem.await;
        if matches!(outcome, Err(Denied::Forbidden(_))) {
            throttle.count(from, Instant::now());
        }
        let TokenInfo { name, workspace, address, .. } = outcome?;
        tracing::info!(machine = name, workspace, address, "a machine logged in with a code");
        Ok(())
    }

    async fn wait_in_line(&self, candidate: Candidate, from: IpAddr) -> Result<IssuedCode, Denied> {
        {
            let mut throttle = self.throttles.applications.lock().await;
            throttle.check(from, Instant::now())?;
            throttle.count(from, Instant::now());
        }
        let issued = IssuedCode { code: new_code(), expires: Timestamp::now() + APPROVAL_TIME };
        let code = Code { expires: issued.expires, purpose: Purpose::Approval(candidate) };
        let wait = self.registry.change(|state| {
            if state.candidates().count() >= MAX_WAITING {
                return Err(Denied::TooManyAttempts);
            }
            Ok(state.codes.insert(code_hash(&issued.code), code.clone()))
        });
        wait.await?;
        Ok(issued)
    }

    /// `None` while the token waits for approval.
    pub async fn membership(&self, token: &str) -> Result<Option<Membership>, Denied> {
        // One reading answers both questions, or an approval could fall between them.
        let (hash, now) = (token_hash(token), Timestamp::now());
        let state = self.registry.latest().await.unwrap_or_else(|_| self.registry.state());
        if state
            .candidates()
            .any(|(code, waiting)| waiting.token_hash == hash && code.expires > now)
        {
            return Ok(None);
        }
        let (holder, state) = match self.identify(token, Intent::Other).await? {
            Caller::Token(holder, state) if holder.role != Role::Owner => (holder, state),
            _ => return Err(Denied::Forbidden("an owner's token belongs to no workspace")),
        };
        let workspace = state.workspaces.get(&holder.workspace).ok_or(UNKNOWN_TOKEN)?;
        // A service token only sends.
        let salt =
            if holder.role == Role::Machine { workspace.salt.clone() } else { String::new() };
        Ok(Some(Membership { workspace: holder.workspace, machine: holder.name, salt }))
    }

    pub async fn log_out(&self, token: &str) -> Result<(), Denied> {
        self.identify(token, Intent::Other).await?;
        let hash = token_hash(token);
        let revoke = self.registry.change(|state| {
            state.tokens.get_mut(&hash).ok_or(UNKNOWN_TOKEN)?.revoked = Some(Timestamp::now());
            Ok(())
        });
        revoke.await
    }
}

/// What an owner does.
impl Access {
    pub(super) async fn invite(
        &self,
        workspace: Option<&str>,
        uses: u32,
        valid_seconds: u32,
    ) -> Result<Invitation, Denied> {
        let valid = SignedDuration::from_secs(valid_seconds.into());
        if uses == 0 || valid.is_zero() || valid > LONGEST_INVITATION {
            let limits = "a code has at least one use, and lasts from a second to 30 days";
            return Err(Denied::Invalid(limits.into()));
        }
        let code = IssuedCode { code: new_code(), expires: Timestamp::now() + valid };
        let invite = self.registry.change(|state| {
            let workspace = self.chosen_workspace(state, workspace)?;
            let purpose = Purpose::Invitation { workspace: workspace.clone(), uses_left: uses };
            state.codes.insert(code_hash(&code.code), Code { expires: code.expires, purpose });
            Ok(workspace)
        });
        Ok(Invitation { workspace: invite.await?, uses, code })
    }

    pub(super) async fn inspect(
        &self,
        code: &str,
        workspace: Option<&str>,
    ) -> Result<Applicant, Denied> {
        let mut trial = State::clone(&*self.registry.latest().await?);
        let Candidate { name, os, address, .. } = take_candidate(&mut trial, code)?;
        Ok(Applicant {
            name,
            os,
            address,
            workspace: self.chosen_workspace(&mut trial, workspace)?,
        })
    }

    pub(super) async fn approve(
        &self,
        code: &str,
        workspace: Option<&str>,
        name: Option<&str>,
    ) -> Result<TokenInfo, Denied> {
        let name = name.map(checked_name).transpose()?;
        let approve = self.registry.change(|state| {
            let mut candidate = take_candidate(state, code)?;
            candidate.name = name.clone().unwrap_or(candidate.name);
            let workspace = self.chosen_workspace(state, workspace)?;
            Ok(enrol(state, &candidate, workspace))
        });
        approve.await
    }

    pub(super) async fn cancel_code(&self, code: &str) -> Result<(), Denied> {
        let unknown = || Denied::NotFound("that code is wrong or has expired".into());
        let cancel = |state: &mut State| state.codes.remove(&code_hash(code)).ok_or_else(unknown);
        self.registry.change(cancel).await.map(drop)
    }
}

fn take_candidate(state: &mut State, code: &str) -> Result<Candidate, Denied> {
    match state.codes.remove(&code_hash(code)) {
        Some(Code { expires, purpose: Purpose::Approval(candidate) })
            if expires > Timestamp::now() =>
        {
            Ok(candidate)
        }
        _ => Err(Denied::NotFound(
            "no machine is waiting with that code; run `tokenledger login` on it again".into(),
        )),
    }
}

/// Host names repeat, so a name that is in use gets a number.
fn enrol(state: &mut State, candidate: &Candidate, workspace: String) -> TokenInfo {
    let now = Timestamp::now();
    let previous = candidate.previous_token_hash.as_ref();
    if let Some(previous) = previous.and_then(|hash| state.tokens.get_mut(hash)) {
        previous.revoked.get_or_insert(now);
    }
    let (mut name, mut number) = (candidate.name.clone(), 1);
    while state.is_name_taken(&workspace, &name) {
        number += 1;
        name = format!("{}-{number}", candidate.name);
    }
    let holder = TokenInfo {
        name,
        role: Role::Machine,
        workspace,
        os: candidate.os.clone(),
        address: candidate.address.clone(),
        created: now,
        revoked: None,
    };
    state.add_token(candidate.token_hash.clone(), holder.clone());
    holder
}
