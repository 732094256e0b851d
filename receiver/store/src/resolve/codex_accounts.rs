//! Names a workspace's Codex accounts, which most of Codex's files do not tell apart.
//!
//! An account has a holder: the workspace, or in a team the machine's person, else the machine. A
//! company's seats can all have one account id, so in a team an id alone does not make an account.
//!
//! A holder's usual account has the holder's key, and a named one also `HOLDER/ID`. Owners' choices
//! go by those. Rows find their account by `/ID/MACHINE`.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use tokenledger_proto::account::{CODEX, CODEX_ID as UNNAMED};

use super::digest;

pub(super) const USES: &str = include_str!("../../../schema/resolve/codex_uses.sql");

/// A row of [`USES`].
#[derive(Default, Deserialize)]
pub(super) struct Use {
    id: String,
    machine: String,
    is_team: bool,
    person: String,
    person_name: String,
}

impl Use {
    /// Its holder's key, and the name of that one's usual account. A person's key is their id, so
    /// that what was chosen for it is deleted with them.
    fn holder(&self, salt: &str) -> (String, String) {
        let Self { machine, person, person_name, .. } = self;
        match () {
            () if !self.is_team => (CODEX.into(), CODEX.into()),
            () if !person_name.is_empty() => (person.clone(), format!("{person_name} (Codex)")),
            () if !person.is_empty() => (person.clone(), numbered(CODEX, salt, person)),
            () => (format!("{CODEX}/{machine}"), format!("{machine} (Codex)").trim_start().into()),
        }
    }
}

fn numbered(name: &str, salt: &str, key: &str) -> String {
    format!("{name}-{}", &digest(&format!("{salt}{key}"))[..8])
}

/// Each key with its account's name, which is none of `claudes`. `uses` are oldest first.
pub(super) fn names(
    uses: &[Use],
    chosen: &BTreeMap<&str, &str>,
    claudes: &BTreeSet<&str>,
    salt: &str,
) -> BTreeMap<String, String> {
    let mut holders = BTreeMap::<_, Vec<&Use>>::new();
    uses.iter().for_each(|it| holders.entry(it.holder(salt)).or_default().push(it));
    let mut names = BTreeMap::new();
    for ((holder, plain), uses) in holders {
        let key = |id: &str| if id == UNNAMED { holder.clone() } else { format!("{holder}/{id}") };
        let choice = |id: &str| chosen.get(&*key(id)).map(|name| name.to_string());
        let named = || uses.iter().filter(|it| it.id != UNNAMED);
        let usual = named().next().map_or(UNNAMED, |it| &it.id);
        // Older history can bring another first account, and a choice stays with the one it was for.
        let handed_on =
            choice(UNNAMED).filter(|name| named().all(|it| choice(&it.id).as_ref() != Some(name)));
        let name = |id: &str| {
            let name = choice(id).unwrap_or_else(|| match id == usual {
                true => handed_on.clone().unwrap_or_else(|| plain.clone()),
                false => numbered(&plain, salt, id),
            });
            if claudes.contains(&*name) { numbered(&name, salt, &key(id)) } else { name }
        };
        let ids = BTreeMap::from_iter(named().map(|it| (&it.id, name(&it.id))));
        for machine in BTreeSet::from_iter(uses.iter().map(|it| &it.machine)) {
            let first = named().find(|it| it.machine == *machine && !machine.is_empty());
            let first = first.map_or(usual, |it| &it.id);
            names.insert(format!("/{UNNAMED}/{machine}"), name(first));
            names.extend(ids.iter().map(|(id, name)| (format!("/{id}/{machine}"), name.clone())));
        }
        names.extend(ids.into_iter().map(|(id, name)| (key(id), name)));
        names.insert(key(UNNAMED), name(usual));
    }
    names
}

/// The machine of a key by which rows find their Codex account.
pub(super) fn machine_of(key: &str) -> Option<&str> {
    let (hash, machine) = key.strip_prefix('/')?.strip_prefix(UNNAMED)?.split_once('/')?;
    hash.bytes().all(|byte| byte.is_ascii_hexdigit()).then_some(machine)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on(machine: &str, id: &str) -> Use {
        Use { id: id.into(), machine: machine.into(), ..Use::default() }
    }

    fn named(uses: &[Use], chosen: &[(&str, &str)], claudes: &[&str]) -> BTreeMap<String, String> {
        names(uses, &chosen.iter().copied().collect(), &claudes.iter().copied().collect(), "")
    }

    #[test]
    fn what_names_no_account_goes_to_its_machines_first_and_else_to_the_usual_one() {
        let uses = [on("a", "c-"), on("b", "c-1"), on("c", "c-2"), on("c", "c-1")];
        let (names, second) = (named(&uses, &[], &[]), numbered(CODEX, "", "c-2"));
        let found = ["/c-/a", "/c-/b", "/c-/c", "/c-1/c", "/c-2/a"].map(|key| &names[key]);
        assert_eq!(found, ["codex", "codex", &second, "codex", &second]);
        assert!(named(&uses, &[], &["codex"]).values().all(|name| name != "codex"));
    }

    #[test]
    fn a_chosen_name_passes_to_the_first_account_that_is_named_and_to_no_other() {
        assert_eq!(named(&[on("a", "c-1")], &[("codex", "gpt")], &[])["/c-1/a"], "gpt");
        let chosen = [("codex", "gpt"), ("codex/c-1", "gpt")];
        let names = named(&[on("b", "c-2"), on("a", "c-1")], &chosen, &[]);
        assert_eq!([&names["/c-1/a"], &names["/c-2/b"]], ["gpt", "codex"]);
    }
}
