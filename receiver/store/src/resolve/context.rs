//! Works out what no one request can tell, before its call is resolved: the names of projects and
//! accounts, whose the accounts are and the rows that name none, and when a plan was used up.
//!
//! Where that changes for calls which are resolved already, an invalidation is noted first.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokenledger_analysis::projects::{self, Checkout};
use tokenledger_analysis::used_up::{self, Mark, Span};
use tokenledger_analysis::{DAY, Millis};
use tokenledger_proto::account::CODEX;

use super::{ALL_TIME, Pass, Replaced, Versioned, codex_accounts, digest};
use crate::{Query, quote};

const WORKSPACES_AT_ONCE: usize = 100;
/// With more changes than this, all of the workspace's calls are resolved again.
const MAX_CONDITIONS: usize = 200;
const EVER: Millis = ALL_TIME.0 * 1000;

const STORED: &str =
    "SELECT * FROM workspace_contexts FINAL WHERE workspace IN {workspaces:Array(String)}";
const CHOICES: &str = "SELECT workspace, kind, key, name FROM chosen_names FINAL \
    WHERE workspace IN {workspaces:Array(String)} AND name != ''";
const SIGN_INS: &str = "SELECT workspace, min(account.2) AS first, account.1 AS id, host.3 AS machine, \
    toBool(max(bitTest(signs, 0))) AS is_in_telemetry, \
    toBool(workspace GLOBAL IN (SELECT workspace FROM workspace_settings FINAL WHERE kind = 'team')) AS is_team \
    FROM session_facts FINAL ARRAY JOIN CAST(accounts AS Array(Tuple(String, Int64))) AS account \
    WHERE workspace IN {workspaces:Array(String)} AND NOT startsWith(id, 'c-') GROUP BY workspace, id, machine ORDER BY first, id";

/// Of the people who were reported with an account, the first to be received.
const LINKS: &str = "SELECT l.workspace AS workspace, id, l.person AS person, r.name AS name FROM ( \
      SELECT toString(workspace) AS workspace, splitByChar('/', pair.1)[2] AS id, \
        argMin(splitByChar('/', pair.1)[1], (pair.2, pair.1)) AS person \
      FROM session_facts ARRAY JOIN CAST(people AS Array(Tuple(String, Int64))) AS pair \
      WHERE workspace IN {workspaces:Array(String)} AND id != '' \
        AND workspace GLOBAL IN (SELECT workspace FROM workspace_settings FINAL WHERE kind = 'team') GROUP BY workspace, id) AS l \
    LEFT ANY JOIN (SELECT * FROM roster_periods FINAL WHERE is_live) AS r ON l.workspace = r.workspace AND l.person = r.person \
    ORDER BY id SETTINGS join_use_nulls = 0";

/// A row of `workspace_contexts`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Context {
    projects: Vec<Named>,
    accounts: Vec<Named>,
    people: Vec<Named>,
    has_signed_in_telemetry: bool,
    used_up: Vec<Span>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Named {
    key: String,
    name: String,
}

#[derive(Deserialize)]
struct Choice {
    kind: String,
    key: String,
    name: String,
}

/// An account's person, and their name on the roster, if they are on it.
#[derive(Deserialize)]
struct Link {
    id: String,
    person: String,
    name: String,
}

#[derive(Deserialize)]
struct SignIn {
    id: String,
    machine: String,
    is_in_telemetry: bool,
    is_team: bool,
}

impl Pass<'_> {
    /// True if it noted an invalidation.
    pub(super) async fn resolve_contexts(&self, replaced: &Replaced) -> Result<bool> {
        #[derive(Deserialize)]
        struct Name {
            workspace: String,
        }
        let mut changed = BTreeMap::from_iter(self.changes.evidence.clone());
        for (name, time) in &self.changes.limits {
            changed
                .entry(name.clone())
                .and_modify(|known| *known = *time.min(known))
                .or_insert(*time);
        }
        let whole = self.replaced_workspaces(replaced);
        if let Some(whole) = &whole {
            let each = ["session_facts", "limit_facts", "chosen_names", "workspace_contexts"].map(
                |table| {
                    format!("SELECT toString(workspace) AS workspace FROM {table} WHERE {whole}")
                },
            );
            let names = self
                .store
                .rows(format!("SELECT DISTINCT workspace FROM ({})", each.join(" UNION ALL ")));
            changed.extend(names.await?.into_iter().map(|Name { workspace }| (workspace, EVER)));
        }
        let mut has_invalidated = false;
        for batch in Vec::from_iter(changed).chunks(WORKSPACES_AT_ONCE) {
            has_invalidated |= self.resolve_batch(batch, replaced).await?;
        }
        if let Some(whole) = whole {
            // Earlier rows may hold the names of what was deleted.
            let is_empty = "empty(projects) AND empty(accounts) AND empty(used_up)";
            let old = format!(
                "{whole} AND (version < {0} OR version = {0} AND {is_empty})",
                self.version
            );
            self.store.delete_any("workspace_contexts", &old).await?;
        }
        Ok(has_invalidated)
    }

    /// `batch` has workspaces, each with the earliest time of which anything new is known.
    async fn resolve_batch(&self, batch: &[(String, Millis)], replaced: &Replaced) -> Result<bool> {
        let store = self.store;
        let of_batch = |sql: &str| {
            Query::new(sql).bind_names("workspaces", batch.iter().map(|(name, _)| name))
        };
        let mut stored = store.by_workspace::<Context>(of_batch(STORED)).await?;
        let mut contexts = HashMap::<_, Context>::from_iter(batch.iter().map(|(name, _)| {
            (name, stored.remove(name).and_then(|mut rows| rows.pop()).unwrap_or_default())
        }));
        let (mut since, mut has_invalidated) =
            (batch.iter().map(|it| it.1).min().unwrap_or(EVER), false);

        // The limits' rows get their accounts from the names, so those are stored first.
        if *replaced != Replaced::None || !self.changes.evidence.is_empty() {
            let mut checkouts = store
                .by_workspace(of_batch(include_str!("../../../schema/resolve/checkouts.sql")))
                .await?;
            let mut sign_ins = store.by_workspace::<SignIn>(of_batch(SIGN_INS)).await?;
            let mut links = match self.changes.has_teams {
                true => store.by_workspace::<Link>(of_batch(LINKS)).await?,
                false => HashMap::new(),
            };
            let mut choices = store.by_workspace(of_batch(CHOICES)).await?;
            let mut codex_uses = store.by_workspace(of_batch(codex_accounts::USES)).await?;
            let has_accounts = !sign_ins.is_empty() || !codex_uses.is_empty();
            let salt = if has_accounts { store.marks().await?.id } else { String::new() };
            let renamed = contexts.iter().map(|(name, known)| {
                let (links, choices, sign_ins) = (
                    links.remove(*name).unwrap_or_default(),
                    choices.remove(*name).unwrap_or_default(),
                    sign_ins.remove(*name).unwrap_or_default(),
                );
                let mut accounts = account_names(&sign_ins, &choices, &links, &salt);
                let codex = codex_accounts::names(
                    &codex_uses.remove(*name).unwrap_or_default(),
                    &chosen(&choices, "account"),
                    &accounts.iter().map(|it| &*it.name).collect(),
                    &salt,
                );
                accounts.extend(codex.into_iter().map(|(key, name)| Named { key, name }));
                let mut context = Context {
                    projects: project_names(checkouts.remove(*name).unwrap_or_default(), &choices),
                    accounts,
                    people: links
                        .into_iter()
                        .map(|Link { id, person, .. }| Named { key: id, name: person })
                        .collect(),
                    has_signed_in_telemetry: sign_ins.iter().any(|it| it.is_in_telemetry),
                    used_up: known.used_up.clone(),
                };
                // This row stays on disk beside the final one, so it must not name a deleted account.
                let [before, after] = [known, &context]
                    .map(|it| BTreeSet::from_iter(it.accounts.iter().map(|it| it.name.clone())));
                context.used_up.retain(|span| {
                    after.contains(&span.account) || !before.contains(&span.account)
                });
                (*name, context)
            });
            let renamed = HashMap::from_iter(renamed);
            if renamed.iter().any(|(name, new)| new.accounts != contexts[name].accounts) {
                since = EVER;
            }
            has_invalidated |= self.replace_contexts(&contexts, &renamed, replaced, false).await?;
            contexts = renamed;
        }

        let marks = |is_full: bool, earliest: Millis| {
            let select = of_batch(include_str!("../../../schema/resolve/used_up.sql"))
                .bind("is_full", is_full);
            store.by_workspace::<Mark>(
                select.bind("since", since).bind("earliest", earliest.max(EVER) / 1000),
            )
        };
        let mut full = marks(true, since - 8 * DAY).await?;
        let mut lower = match full.values().flatten().map(|mark| mark.resets_at).min() {
            Some(reset) => marks(false, reset - 8 * DAY).await?,
            None => HashMap::new(),
        };
        let with_spans = contexts.iter().map(|(name, known)| {
            let mut used_up = used_up::spans(
                &full.remove(*name).unwrap_or_default(),
                &lower.remove(*name).unwrap_or_default(),
            );
            used_up.extend(known.used_up.iter().filter(|span| span.resets_at < since).cloned());
            used_up.sort();
            (*name, Context { used_up, ..known.clone() })
        });
        let with_spans = HashMap::from_iter(with_spans);
        Ok(self.replace_contexts(&contexts, &with_spans, replaced, true).await? || has_invalidated)
    }

    async fn replace_contexts(
        &self,
        old: &HashMap<&String, Context>,
        new: &HashMap<&String, Context>,
        replaced: &Replaced,
        is_last: bool,
    ) -> Result<bool> {
        let changed = Vec::from_iter(new.iter().filter(|(name, context)| old[*name] != **context));
        let mut has_invalidated = false;
        for (name, context) in changed.iter().filter(|_| *replaced != Replaced::All) {
            let (old, workspace) = (&old[*name], quote(name));
            let Some(calls) = old.outdated_calls(context) else { continue };
            // The analysis of limits is redone whole, even with no call to resolve again.
            let limits = u8::from(old.accounts != context.accounts);
            let span = format!(
                "SELECT cityHash64(workspace) AS hash, min(first) AS earliest, max(last) AS latest FROM ( \
                 SELECT toString(workspace) AS workspace, toUInt32(toStartOfFifteenMinutes(time)) AS first, toUInt32(time) AS last \
                 FROM resolved_usage WHERE grain = 'call' AND workspace = {workspace} AND ({calls}) \
                 UNION ALL SELECT toString(workspace), toUInt32({}), toUInt32({}) FROM limit_days WHERE workspace = {workspace} AND {limits} \
                 ) GROUP BY workspace",
                ALL_TIME.1, ALL_TIME.0
            );
            has_invalidated |= self.store.invalidate_in_pass(&span, self.since).await?;
        }
        // Under this pass's version, whatever it does not write is deleted.
        let rows =
            if is_last && *replaced != Replaced::None { Vec::from_iter(new) } else { changed };
        let version = self.version;
        let row =
            |(name, row): (&&String, _)| Versioned { workspace: name.to_string(), version, row };
        self.store
            .insert_json("workspace_contexts", Vec::from_iter(rows.into_iter().map(row)))
            .await?;
        Ok(has_invalidated)
    }
}

impl Context {
    /// A condition that the calls meet which were resolved with this and may differ under `new`.
    fn outdated_calls(&self, new: &Self) -> Option<String> {
        let mut conditions = Vec::new();
        // A call whose key was not known has the name at the end of that key.
        for (key, name) in differences(&self.projects, &new.projects) {
            let plain = key.split_once('/').map_or(key, |(_, name)| name);
            if name.is_some() || !new.projects.iter().any(|it| it.key == key && it.name == plain) {
                conditions.push(format!("project = {}", quote(name.unwrap_or(plain))));
            }
        }
        for (key, name) in differences(&self.accounts, &new.accounts) {
            conditions.push(match key.strip_prefix('/') {
                _ if key == CODEX => "sender = 'codex'".into(),
                Some("") => "is_on_plan OR billing = 'beyond_plan'".into(),
                Some(machine) => match codex_accounts::machine_of(key) {
                    Some(its) => format!("sender = 'codex' AND machine = {}", quote(its)),
                    None => format!("machine = {}", quote(machine)),
                },
                None => format!("account = {}", quote(name.unwrap_or(key))),
            });
        }
        // A metered call has no account, and yet can have its person from one.
        let relinked = differences(&self.people, &new.people).into_iter().map(|(id, _)| quote(id));
        let relinked = Vec::from_iter(relinked);
        if relinked.len() >= MAX_CONDITIONS {
            return Some("1".into());
        } else if !relinked.is_empty() {
            conditions.push(format!(
                "session_id GLOBAL IN (SELECT session_id FROM session_facts WHERE hasAny(mapKeys(accounts), [{}]))",
                relinked.join(", ")
            ));
        }
        let [before, after] = [self, new].map(|it| BTreeSet::from_iter(&it.used_up));
        for Span { since, until, .. } in before.symmetric_difference(&after) {
            let [since, until] =
                [since, until].map(|ms| format!("fromUnixTimestamp64Milli(toInt64({ms}))"));
            conditions.push(format!("time BETWEEN {since} AND {until}"));
        }
        if self.has_signed_in_telemetry != new.has_signed_in_telemetry {
            conditions.push("in_otel".into());
        }
        match conditions.len() {
            0 => None,
            1..MAX_CONDITIONS => Some(conditions.join(" OR ")),
            _ => Some("1".into()),
        }
    }
}

/// Each key whose name differs, with the name that it had.
fn differences<'a>(old: &'a [Named], new: &'a [Named]) -> Vec<(&'a str, Option<&'a str>)> {
    let [old, new] =
        [old, new].map(|all| BTreeMap::from_iter(all.iter().map(|it| (&*it.key, &*it.name))));
    let keys = BTreeSet::from_iter(old.keys().chain(new.keys()).copied());
    keys.into_iter()
        .filter(|key| old.get(key) != new.get(key))
        .map(|key| (key, old.get(key).copied()))
        .collect()
}

fn chosen<'a>(choices: &'a [Choice], kind: &str) -> BTreeMap<&'a str, &'a str> {
    choices.iter().filter(|it| it.kind == kind).map(|it| (&*it.key, &*it.name)).collect()
}

fn project_names(checkouts: Vec<Checkout>, choices: &[Choice]) -> Vec<Named> {
    let chosen = chosen(choices, "project");
    let found = projects::names(checkouts).into_iter().map(|((id, name), project)| {
        (format!("{id}/{name}"), chosen.get(&*project).map_or(project, |name| name.to_string()))
    });
    let by_name = chosen.iter().map(|(key, name)| (format!("/{key}"), name.to_string()));
    BTreeMap::from_iter(by_name.chain(found))
        .into_iter()
        .map(|(key, name)| Named { key, name })
        .collect()
}

/// `sign_ins` are oldest first. Rows that name no account go to their machine's first, and outside
/// a team to the workspace's. A person's first account has their name.
fn account_names(
    sign_ins: &[SignIn],
    choices: &[Choice],
    links: &[Link],
    salt: &str,
) -> Vec<Named> {
    let (chosen, mut names) = (chosen(choices, "account"), BTreeMap::new());
    let listed = links.iter().filter(|link| !link.name.is_empty());
    let listed = HashMap::<_, _>::from_iter(listed.map(|link| (&link.id, &link.name)));
    let mut first_accounts = HashMap::new();
    for SignIn { id, machine, is_team, .. } in sign_ins {
        let hash = digest(&format!("{salt}{id}"));
        let plain = || match listed.get(id) {
            Some(name) if *first_accounts.entry(name).or_insert(id) == id => name.to_string(),
            Some(name) => format!("{name}~{}", &hash[..4]),
            None => format!("account-{}", &hash[..8]),
        };
        let name = chosen.get(&**id).map_or_else(plain, |name| name.to_string());
        if !is_team {
            names.entry("/".to_owned()).or_insert_with(|| name.clone());
        }
        if !machine.is_empty() {
            names.entry(format!("/{machine}")).or_insert_with(|| name.clone());
        }
        names.insert(id.clone(), name);
    }
    // Or each new machine of one account would have its calls resolved twice.
    let first = names.get("/").cloned();
    names.retain(|key, name| key == "/" || !key.starts_with('/') || first.as_ref() != Some(name));
    names.into_iter().map(|(key, name)| Named { key, name }).collect()
}
