//! An owner, or the person whose machine it is, approves the code that `login` printed.

use std::collections::BTreeSet;
use std::time::Instant;

use jiff::Timestamp;

use super::api::{Applicant, TokenInfo};
use super::enrolment::enrol;
use super::secrets::code_hash;
use super::state::{Candidate, Code, Purpose, State, checked_name};
use super::{Access, Denied, Member, Viewer, undisclosed};

const NOT_A_MEMBER: Denied = Denied::Forbidden(
    "only someone who has signed in as a member of one team workspace can add a machine here; an \
     owner can run `tokenledger machine approve CODE --person ADDRESS`",
);

/// What an owner does.
impl Access {
    pub(super) async fn inspect(
        &self,
        code: &str,
        workspace: Option<&str>,
    ) -> Result<Applicant, Denied> {
        let (candidate, workspace) = self.waiting_for(code, workspace).await?;
        Ok(applicant(candidate, workspace))
    }

    pub(super) async fn approve(
        &self,
        code: &str,
        workspace: Option<&str>,
        name: Option<&str>,
        address: Option<&str>,
    ) -> Result<TokenInfo, Denied> {
        let name = name.map(checked_name).transpose()?;
        let (mut candidate, workspace) = self.waiting_for(code, workspace).await?;
        candidate.name = name.unwrap_or(candidate.name);
        let past = self.past(&candidate, &workspace).await?;
        let approve = self.registry.change(|state| {
            take_candidate(state, code)?;
            self.chosen_workspace(state, Some(&workspace))?;
            let person = address.map(|address| state.person(&workspace, address)).transpose()?;
            // The owner has seen the name, so none is reserved.
            Ok(enrol(state, &past, person.unwrap_or_default(), &BTreeSet::new()))
        });
        approve.await
    }

    async fn waiting_for(
        &self,
        code: &str,
        workspace: Option<&str>,
    ) -> Result<(Candidate, String), Denied> {
        let mut trial = State::clone(&*self.registry.latest().await?);
        Ok((take_candidate(&mut trial, code)?, self.chosen_workspace(&mut trial, workspace)?))
    }
}

/// What a person who has signed in does.
impl Access {
    /// The machine that printed `code`, for them to say whether it is theirs.
    pub async fn inspect_as_viewer(
        &self,
        viewer: &Viewer,
        code: &str,
    ) -> Result<Applicant, Denied> {
        let member = viewer.member.as_ref().ok_or(NOT_A_MEMBER)?;
        let candidate = self.guessed_by(member, code).await.map_err(undisclosed)?;
        Ok(applicant(candidate, member.workspace.clone()))
    }

    /// Enrols the machine that printed `code` in their team's workspace, bound to them.
    pub async fn approve_as_viewer(
        &self,
        viewer: &Viewer,
        code: &str,
    ) -> Result<TokenInfo, Denied> {
        let member = viewer.member.as_ref().ok_or(NOT_A_MEMBER)?;
        let approve = async {
            let candidate = self.guessed_by(member, code).await?;
            let past = self.past(&candidate, &member.workspace).await?;
            let reserved = self.reserved_names(&past, &member.person).await?;
            let approve = self.registry.change(|state| {
                take_candidate(state, code)?;
                state.team(&member.workspace)?;
                Ok(enrol(state, &past, member.person.clone(), &reserved))
            });
            approve.await
        };
        let holder = approve.await.map_err(undisclosed)?;
        let TokenInfo { name, workspace, address, .. } = &holder;
        tracing::info!(machine = name, workspace, address, "a viewer approved their machine");
        self.note_enrolments().await;
        Ok(holder)
    }

    async fn guessed_by(&self, member: &Member, code: &str) -> Result<Candidate, Denied> {
        // Held throughout, so that guesses made all at once are counted one by one.
        let mut throttle = self.throttles.wrong_approvals.lock().await;
        throttle.check(member, Instant::now())?;
        let state = self.registry.latest().await?;
        candidate(&state, code).inspect_err(|_| throttle.count(member.clone(), Instant::now()))
    }
}

fn applicant(Candidate { name, os, address, .. }: Candidate, workspace: String) -> Applicant {
    Applicant { name, os, address, workspace }
}

fn candidate(state: &State, code: &str) -> Result<Candidate, Denied> {
    match state.codes.get(&code_hash(code)) {
        Some(Code { expires, purpose: Purpose::Approval(candidate) })
            if *expires > Timestamp::now() =>
        {
            Ok(candidate.clone())
        }
        _ => Err(Denied::NotFound(
            "no machine is waiting with that code; run `tokenledger login` on it again".into(),
        )),
    }
}

fn take_candidate(state: &mut State, code: &str) -> Result<Candidate, Denied> {
    candidate(state, code).inspect(|_| drop(state.codes.remove(&code_hash(code))))
}
