//! How a machine gets its token: with an owner's code, or with its own that someone approves.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Instant;

use jiff::{SignedDuration, Timestamp};
use tokio::sync::Mutex;

use super::api::{Admission, Application, IssuedCode, Membership, Role, TokenInfo};
use super::recognition::Past;
use super::secrets::{code_hash, new_code, new_token, token_hash};
use super::state::{Candidate, Code, Purpose, State, checked_name};
use super::throttle::{Throttle, network};
use super::{Access, Caller, Denied, Intent, Member, ONLY_METRICS, UNKNOWN_TOKEN, key_hash};

const WRONG_CODES_PER_ADDRESS: usize = 10;
const WRONG_CODES_PER_VIEWER: usize = 10;
const APPLICATIONS_PER_ADDRESS: usize = 20;
const MAX_WAITING: usize = 200;
const APPROVAL_TIME: SignedDuration = SignedDuration::from_mins(15);

/// It is the same for each cause, so that a guess learns nothing.
const WRONG_CODE: Denied =
    Denied::Forbidden("the code is wrong, has expired or is used up; ask an owner for a new one");
const BARRED: Denied = Denied::Forbidden(
    "an owner revoked this machine, or one of its name, after the code was made; ask for a new \
     code, or log in without one to be approved",
);

pub(super) struct Throttles {
    wrong_codes: Mutex<Throttle<IpAddr>>,
    applications: Mutex<Throttle<IpAddr>>,
    pub(super) wrong_approvals: Mutex<Throttle<Member>>,
}

impl Default for Throttles {
    fn default() -> Self {
        Self {
            wrong_codes: Throttle::new(WRONG_CODES_PER_ADDRESS).into(),
            applications: Throttle::new(APPLICATIONS_PER_ADDRESS).into(),
            wrong_approvals: Throttle::new(WRONG_CODES_PER_VIEWER).into(),
        }
    }
}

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
            key_hash: application.machine_key.as_deref().map(key_hash).unwrap_or_default(),
        };
        let address = network(address);
        let approval = match &application.code {
            Some(code) => self.redeem(code, &candidate, address).await.map(|()| None),
            None => self.wait_in_line(candidate, address).await.map(Some),
        };
        Ok(Admission { token, approval: approval? })
    }

    async fn redeem(&self, code: &str, candidate: &Candidate, from: IpAddr) -> Result<(), Denied> {
        // Held throughout, so that guesses made all at once are counted one by one.
        let mut throttle = self.throttles.wrong_codes.lock().await;
        throttle.check(&from, Instant::now())?;
        let (hash, state) = (code_hash(code), self.registry.latest().await?);
        let open = state.codes.get(&hash).filter(|code| code.expires > Timestamp::now());
        let Some(offer) = open.and_then(Code::offer).filter(|offer| offer.uses_left > 0) else {
            throttle.count(from, Instant::now());
            return Err(WRONG_CODE);
        };
        drop(throttle);
        let past = self.past(candidate, &offer.workspace).await?;
        let reserved = self.reserved_names(&past, &offer.person).await?;
        let redeem = self.registry.change(|state| {
            let is_member = past.live_token(state).is_some();
            let offer = state.codes.get_mut(&hash).and_then(Code::offer_mut);
            let offer = offer.filter(|offer| offer.uses_left > 0).ok_or(WRONG_CODE)?;
            if !is_member && past.is_barred(offer) {
                return Err(BARRED);
            }
            offer.uses_left -= 1;
            let person = offer.person.clone();
            Ok(enrol(state, &past, person, &reserved))
        });
        let TokenInfo { name, workspace, address, .. } = redeem.await?;
        tracing::info!(machine = name, workspace, address, "a machine logged in with a code");
        self.note_enrolments().await;
        Ok(())
    }

    async fn wait_in_line(&self, candidate: Candidate, from: IpAddr) -> Result<IssuedCode, Denied> {
        {
            let mut throttle = self.throttles.applications.lock().await;
            throttle.check(&from, Instant::now())?;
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
            Caller::Token(TokenInfo { role: Role::Scraper, .. }, _) => return Err(ONLY_METRICS),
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
        let caller = self.identify(token, Intent::Other).await?;
        if matches!(caller, Caller::Token(TokenInfo { role: Role::Scraper, .. }, _)) {
            return Err(ONLY_METRICS);
        }
        let hash = token_hash(token);
        let revoke = self.registry.change(|state| {
            state.tokens.get_mut(&hash).ok_or(UNKNOWN_TOKEN)?.revoked = Some(Timestamp::now());
            Ok(())
        });
        revoke.await?;
        self.note_enrolments().await;
        Ok(())
    }
}

/// Gives a machine its token, bound to `person` unless that is empty. Host names repeat, so a name
/// that is in use or `reserved` gets a number.
pub(super) fn enrol(
    state: &mut State,
    past: &Past,
    person: String,
    reserved: &BTreeSet<String>,
) -> TokenInfo {
    let Past { candidate, workspace, .. } = past;
    // A key or a name can be copied, so they only ever keep a right from a machine.
    let may_read = past.last_token(state).is_none_or(|last| last.may_read);
    let person = match past.live_token(state) {
        Some(live) if person.is_empty() => live.person.clone(),
        _ => person,
    };
    let previous = candidate.previous_token_hash.as_ref();
    if let Some(previous) = previous.and_then(|hash| state.tokens.get_mut(hash)) {
        previous.revoked.get_or_insert_with(Timestamp::now);
    }
    let (mut name, mut number) = (candidate.name.clone(), 1);
    while state.is_name_taken(workspace, &name) || reserved.contains(&name) {
        number += 1;
        name = format!("{}-{number}", candidate.name);
    }
    let holder = TokenInfo {
        os: candidate.os.clone(),
        address: candidate.address.clone(),
        key_hash: candidate.key_hash.clone(),
        may_read,
        person,
        ..TokenInfo::new(name, Role::Machine, workspace.clone())
    };
    state.add_token(candidate.token_hash.clone(), holder.clone());
    holder
}
