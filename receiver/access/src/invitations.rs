//! The codes with which an owner lets machines in ahead of time.

use jiff::{SignedDuration, Timestamp};

use super::api::{Invitation, IssuedCode, Named, OpenInvitation};
use super::secrets::{code_hash, listed_id, new_code};
use super::state::{Code, Offer, Purpose};
use super::{Access, Denied};

const LONGEST_INVITATION: SignedDuration = SignedDuration::from_hours(30 * 24);

impl Access {
    pub(super) async fn invite(
        &self,
        workspace: Option<&str>,
        uses: u32,
        valid_seconds: u32,
        address: Option<&str>,
    ) -> Result<Invitation, Denied> {
        let valid = SignedDuration::from_secs(valid_seconds.into());
        if uses == 0 || valid.is_zero() || valid > LONGEST_INVITATION {
            let limits = "a code has at least one use, and lasts from a second to 30 days";
            return Err(Denied::Invalid(limits.into()));
        }
        let code = IssuedCode { code: new_code(), expires: Timestamp::now() + valid };
        let invite = self.registry.change(|state| {
            let workspace = self.chosen_workspace(state, workspace)?;
            let person = address.map(|address| state.person(&workspace, address)).transpose()?;
            let purpose = Purpose::Invitation(Offer {
                workspace: workspace.clone(),
                uses_left: uses,
                person: person.unwrap_or_default(),
                ..Offer::default()
            });
            state.codes.insert(code_hash(&code.code), Code { expires: code.expires, purpose });
            Ok(workspace)
        });
        Ok(Invitation { workspace: invite.await?, uses, code })
    }

    pub(super) async fn invitations(
        &self,
        wanted: Option<&str>,
    ) -> Result<Vec<Named<OpenInvitation>>, Denied> {
        let (state, now) = (self.registry.latest().await?, Timestamp::now());
        state.ensure_known(wanted)?;
        let listed = state.codes.iter().filter_map(|(hash, code)| {
            let Offer { workspace, uses_left, person, .. } = code.offer()?.clone();
            let (id, expires) = (listed_id(hash).to_owned(), code.expires);
            Some(OpenInvitation { id, workspace, uses_left, expires, person })
        });
        let mut open = Vec::from_iter(listed.filter(|it| {
            it.uses_left > 0 && it.expires > now && wanted.is_none_or(|name| name == it.workspace)
        }));
        open.sort_by(|a, b| (&a.workspace, a.expires).cmp(&(&b.workspace, b.expires)));
        Ok(self.with_names(open, |it| &it.person).await)
    }

    /// Takes any code, or an invitation's id.
    pub(super) async fn cancel_code(&self, code: &str) -> Result<(), Denied> {
        let (hash, id) = (code_hash(code), code.trim().to_ascii_lowercase());
        let cancel = self.registry.change(|state| {
            let before = state.codes.len();
            state.codes.retain(|its, code| {
                *its != hash && (code.offer().is_none() || listed_id(its) != id)
            });
            match state.codes.len() < before {
                true => Ok(()),
                false => Err(Denied::NotFound("that code is wrong or has expired".into())),
            }
        });
        cancel.await
    }
}
