//! Owners' corrections of whose the usage is: the names of projects and accounts, and who paid.

use std::collections::BTreeSet;

use jiff::Timestamp;
use tokenledger_proto::wording::is_unsafe;

use super::api::{Corrected, Correction, NameKind, Renaming};
use super::history::only_one;
use super::{Access, Denied};

const MAX_NAME_CHARS: usize = 100;

impl Access {
    /// Gives the names that went, as the ledger spelt them.
    pub(super) async fn choose_name(&self, renaming: Renaming) -> Result<Vec<String>, Denied> {
        let Renaming { kind, workspace: wanted, names, new_name, may_merge } = renaming;
        let (mut workspaces, mut old, word) = (BTreeSet::new(), Vec::new(), kind.word());
        for name in &names {
            let found = self.spellings(kind, name, wanted.as_deref()).await?;
            if found.is_empty() {
                let list =
                    if kind == NameKind::Project { "report projects" } else { "account list" };
                return Err(Denied::NotFound(format!(
                    "no {word} is named {name:?}; see `tokenledger {list}`"
                )));
            }
            for (workspace, spelling) in found {
                workspaces.insert(workspace);
                old.push(spelling);
            }
        }
        let workspace = only_one(workspaces)?.unwrap_or_default();
        let Some(mut new) = new_name.map(|name| name.trim().to_owned()) else {
            self.store.choose_name(&workspace, kind, &old, "").await?;
            return Ok(old);
        };
        if !(1..=MAX_NAME_CHARS).contains(&new.chars().count())
            || new.contains(|it| is_unsafe(it) || "/\\".contains(it))
        {
            return Err(Denied::Invalid(format!(
                "a name is 1 to {MAX_NAME_CHARS} printable characters, with no slash"
            )));
        }
        let taken = self.spellings(kind, &new, Some(&workspace)).await?.pop();
        let taken_name = taken.as_ref().map_or(&new, |(_, spelling)| spelling);
        let all = [old.as_slice(), std::slice::from_ref(taken_name)].concat();
        if kind == NameKind::Account && self.store.are_of_several_agents(&workspace, &all).await? {
            return Err(Denied::Conflict(
                "a Claude account and a Codex account cannot have one name".into(),
            ));
        }
        match taken.filter(|(_, spelling)| !old.contains(spelling)) {
            Some((_, spelling)) if may_merge => new = spelling,
            Some((_, spelling)) => {
                return Err(Denied::Conflict(format!(
                    "there is already one named {spelling:?}; `tokenledger {word} merge` makes the two one"
                )));
            }
            None => {}
        }
        self.store.choose_name(&workspace, kind, &old, &new).await?;
        Ok(old)
    }

    /// Where `name` is known as it is spelt, or else in another letter case.
    async fn spellings(
        &self,
        kind: NameKind,
        name: &str,
        workspace: Option<&str>,
    ) -> Result<Vec<(String, String)>, Denied> {
        let mut found = self.store.find_name(kind, name.trim()).await?;
        found.retain(|(its, spelling)| {
            !spelling.is_empty() && workspace.is_none_or(|wanted| wanted == its)
        });
        if found.iter().any(|(_, spelling)| spelling == name.trim()) {
            found.retain(|(_, spelling)| spelling == name.trim());
        }
        Ok(found)
    }

    pub(super) async fn correct_billing(
        &self,
        mut correction: Correction,
    ) -> Result<Corrected, Denied> {
        correction.until = correction.until.min(Timestamp::now());
        if !matches!(&*correction.billing, "subscription" | "metered") {
            return Err(Denied::Invalid("billing is subscription or metered".into()));
        }
        if correction.since >= correction.until {
            return Err(Denied::Invalid(
                "the range must begin before it ends, and in the past".into(),
            ));
        }
        let covered = self.store.covered_by(&correction).await?;
        let Some(workspace) = only_one(covered.iter().map(|(name, _)| name.clone()).collect())?
        else {
            return Err(Denied::NotFound("no request is in that range".into()));
        };
        let id = self.store.next_correction_id(&workspace).await?;
        let correction = Correction { workspace, id, ..correction };
        self.store.correct(&correction).await?;
        Ok(Corrected { correction, requests: covered[0].1 })
    }

    pub(super) async fn undo_correction(
        &self,
        id: u32,
        workspace: Option<&str>,
    ) -> Result<Correction, Denied> {
        let mut found = self.store.corrections().await?;
        found.retain(|it| it.id == id && workspace.is_none_or(|wanted| wanted == it.workspace));
        only_one(found.iter().map(|it| it.workspace.clone()).collect())?;
        let missing = || {
            Denied::NotFound(format!("there is no correction {id}; see `tokenledger billing list`"))
        };
        let correction = found.pop().ok_or_else(missing)?;
        self.store.correct(&Correction { billing: String::new(), ..correction.clone() }).await?;
        Ok(correction)
    }
}
