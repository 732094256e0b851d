//! Which checkouts are one project, and what each project is called.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Deserialize;

use crate::Millis;

/// A directory on one machine, or a repository that only telemetry named.
#[derive(Debug, Clone, Default, Deserialize)]
pub struct Checkout {
    /// The machine's hash, a hyphen and the path's. Telemetry has its remote's hash, if any.
    pub id: String,
    pub name: String,
    pub is_directory: bool,
    /// The first is `origin`.
    pub remotes: Vec<String>,
    pub is_named_as_remote: bool,
    pub first: Millis,
}

#[derive(Default)]
struct Project<'a> {
    checkouts: Vec<&'a Checkout>,
    machines: BTreeSet<&'a str>,
    has_remote: bool,
}

impl Checkout {
    fn machine(&self) -> Option<&str> {
        self.id.split('-').next().filter(|_| self.is_directory)
    }
}

/// The project of each checkout, by its id and name. The oldest of one name, in any letter case,
/// keeps it plain.
pub fn names(mut checkouts: Vec<Checkout>) -> BTreeMap<(String, String), String> {
    checkouts.sort_by(|a, b| {
        (a.first, &a.id, &a.name, &a.remotes).cmp(&(b.first, &b.id, &b.name, &b.remotes))
    });
    let mut projects = Vec::<Project<'_>>::new();
    let mut by_name = HashMap::<String, Vec<usize>>::new();
    for group in sharing_remotes(&checkouts) {
        let has_remote = group.iter().any(|it| !it.remotes.is_empty());
        let machines = BTreeSet::from_iter(group.iter().filter_map(|it| it.machine()));
        // One name on two machines is one project, unless their remotes differ.
        let namesakes =
            group.iter().flat_map(|it| by_name.get(&it.name.to_lowercase())).flatten().copied();
        let fits = |at: &usize| {
            !(has_remote && projects[*at].has_remote)
                && projects[*at].machines.is_disjoint(&machines)
        };
        let at = namesakes.filter(fits).min().unwrap_or_else(|| {
            projects.push(Project::default());
            projects.len() - 1
        });
        for checkout in &group {
            let known = by_name.entry(checkout.name.to_lowercase()).or_default();
            known.extend((!known.contains(&at)).then_some(at));
        }
        let project = &mut projects[at];
        project.checkouts.extend(group);
        project.machines.extend(machines);
        project.has_remote |= has_remote;
    }

    let (mut taken, mut names) = (BTreeSet::new(), BTreeMap::new());
    for Project { checkouts, .. } in projects {
        // A directory's name beats telemetry's, and one that is also the remote's beats a copy's.
        let best = checkouts.iter().min_by_key(|it| (!it.is_directory, !it.is_named_as_remote));
        let Some(Checkout { name, .. }) = best else { continue };
        let hash = checkouts[0].id.rsplit('-').next().unwrap_or_default();
        let suffixed =
            (4..=hash.len()).filter_map(|length| Some(format!("{name}~{}", hash.get(..length)?)));
        let name = [name.clone()]
            .into_iter()
            .chain(suffixed)
            .find(|name| taken.insert(name.to_lowercase()))
            .unwrap_or_else(|| name.clone());
        names.extend(checkouts.iter().map(|it| ((it.id.clone(), it.name.clone()), name.clone())));
    }
    names
}

/// In the order of their oldest. Checkouts of different names must have the same `origin`, since
/// unrelated work can begin from one template.
fn sharing_remotes(checkouts: &[Checkout]) -> Vec<Vec<&Checkout>> {
    fn root(parents: &mut [usize], mut at: usize) -> usize {
        while parents[at] != at {
            parents[at] = parents[parents[at]];
            at = parents[at];
        }
        at
    }
    let (mut parents, mut first_with) = (Vec::from_iter(0..checkouts.len()), HashMap::new());
    for (at, Checkout { id, name, remotes, .. }) in checkouts.iter().enumerate() {
        let any = remotes.iter().chain([id]).map(|hash| (hash, Some(name.to_lowercase())));
        for key in any.chain(remotes.first().map(|origin| (origin, None))) {
            let roots = [at, *first_with.entry(key).or_insert(at)].map(|at| root(&mut parents, at));
            parents[roots[0].max(roots[1])] = roots[0].min(roots[1]);
        }
    }
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (at, checkout) in checkouts.iter().enumerate() {
        groups.entry(root(&mut parents, at)).or_default().push(checkout);
    }
    groups.into_values().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each is `id name remote...`, oldest first.
    fn projects(lines: &[&str]) -> Vec<String> {
        let checkout = |(first, line): (Millis, &&str)| {
            let words = Vec::from_iter(line.split(' ').map(String::from));
            let (id, name, remotes) = (words[0].clone(), words[1].clone(), words[2..].to_vec());
            let (is_directory, is_named_as_remote) =
                (!id.starts_with('r'), remotes.first() == Some(&name));
            Checkout { id, name, is_directory, remotes, is_named_as_remote, first }
        };
        let checkouts = Vec::from_iter((0..).zip(lines).map(checkout));
        let names = names(checkouts.iter().rev().cloned().collect());
        checkouts.into_iter().map(|it| names[&(it.id, it.name)].clone()).collect()
    }

    #[test]
    fn one_remote_is_one_project_whatever_the_folders_are_called() {
        let found = projects(&[
            "a-1111 copy shop",
            "b-2222 shop shop",
            "b-3333 shop fork shop",
            "r-4444 store shop",
        ]);
        assert_eq!(found, ["shop"; 4]);
        assert_eq!(projects(&["a-1111 one x template", "a-2222 two y template"]), ["one", "two"]);
    }

    #[test]
    fn one_name_is_two_projects_on_one_machine_or_with_other_remotes() {
        let found = projects(&["a-1111 api", "a-2222 api", "b-3333 api x", "c-4444 api", "r api"]);
        assert_eq!(found, ["api", "api~2222", "api", "api", "api"]);
        assert_eq!(projects(&["a-1111 api x", "b-2222 api y"]), ["api", "api~2222"]);
        assert_eq!(projects(&["a-1111 api", "a-1111 api x", "b-2222 api x"]), ["api"; 3]);
    }
}
