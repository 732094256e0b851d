//! The ledger's workspaces, and the names in it that a filter means.

use std::collections::HashMap;

use anyhow::{Context, Result};
use tokenledger_store::{quote, quoted};

use crate::dimension::spells;
use crate::{Dimension, Filter, Reader, Views};

/// A filter's value that no usage in the range has.
pub struct UnknownName {
    pub filter: Filter,
    pub typed: String,
    pub known: Vec<String>,
}

impl<V: Views> Reader<'_, V> {
    /// Each workspace, with its time zone.
    pub async fn time_zones(&self) -> Result<Vec<(String, String)>> {
        self.time_zones_where("true").await
    }

    pub(crate) async fn time_zones_where(&self, condition: &str) -> Result<Vec<(String, String)>> {
        #[derive(Default, serde::Serialize, serde::Deserialize)]
        struct Row {
            workspace: String,
            timezone: String,
        }

        let from = format!("workspaces WHERE {condition} AND {}", self.scope.in_workspaces());
        let rows: Vec<Row> = self.select(from).await?;
        Ok(rows.into_iter().map(|row| (row.workspace, row.timezone)).collect())
    }

    /// In any letter case, whatever the scope.
    pub async fn has_project(&self, name: &str) -> Result<bool> {
        self.exists(&format!("usage_names WHERE lowerUTF8(project) = lowerUTF8({})", quote(name)))
            .await
    }

    /// What the checkout with this id is called, which may differ between workspaces.
    pub async fn projects_of_checkout(&self, id: &str) -> Result<Vec<String>> {
        self.projects_in("project_names", &format!("checkout = {}", quote(id))).await
    }

    /// Those with the `origin` of `remotes`, or with any of them and the same `name`.
    pub async fn projects_of_remotes(&self, name: &str, remotes: &[String]) -> Result<Vec<String>> {
        let (name, remotes) = (quote(name), format!("[{}]", quoted(remotes)));
        let condition = format!(
            "(remotes[1] = {remotes}[1] OR project = {name} AND hasAny(remotes, {remotes}))"
        );
        self.projects_in("project_remotes", &condition).await
    }

    pub async fn has_remote(&self, project: &str) -> Result<bool> {
        let condition = format!("lowerUTF8(project) = lowerUTF8({})", quote(project));
        Ok(!self.projects_in("project_remotes", &condition).await?.is_empty())
    }

    async fn projects_in(&self, view: &str, condition: &str) -> Result<Vec<String>> {
        let from = format!(
            "(SELECT DISTINCT project FROM {view} WHERE {condition} AND {}) ORDER BY project",
            self.scope.in_workspaces()
        );
        let rows: Vec<HashMap<String, String>> =
            self.select_columns(vec!["project".into()], from).await?;
        Ok(rows.into_iter().flat_map(HashMap::into_values).collect())
    }

    /// Replaces each filter's values as typed by the names in the ledger that they mean.
    pub async fn resolve_names(&mut self) -> Result<Vec<UnknownName>> {
        let mut unknown = Vec::new();
        if self.scope.filters.is_empty() {
            return Ok(unknown);
        }
        let lists = self.known_names().await?;
        for (&filter, values) in &mut self.scope.filters {
            let known = &lists[filter.name()];
            for typed in std::mem::take(values) {
                match matches(filter, &typed, known) {
                    Some(found) => values.extend(found),
                    None => {
                        values.push(typed.clone());
                        let known = suggestions(filter, &typed, known);
                        unknown.push(UnknownName { filter, typed, known });
                    }
                }
            }
        }
        Ok(unknown)
    }

    /// Gives a custom attribute's key the letter case that it has in the ledger.
    pub async fn resolve_dimension(&self, typed: Dimension) -> Result<Dimension> {
        let Some(key) = typed.attribute() else { return Ok(typed) };
        let mut alike = self.attribute_keys().await?;
        alike.retain(|known| known.to_lowercase() == key.to_lowercase());
        Ok(if let [known] = &alike[..] { Dimension::of_attribute(known) } else { typed })
    }

    /// For each of the scope's filters, the values that the ledger has in the range.
    async fn known_names(&self) -> Result<HashMap<String, Vec<String>>> {
        let filters = self.scope.filters.keys().filter(|filter| **filter != Filter::Account);
        let names = Vec::from_iter(filters.map(|filter| filter.name().to_owned()));
        let mut known = HashMap::new();
        if !names.is_empty() {
            let lists = names.iter().map(|name| match name.as_str() {
                "agent" => "arraySort(groupUniqArrayArray([u.agent, u.sender])) AS agent".into(),
                // Calls that lack a key are those with no value for it.
                "attr" => "arraySort(groupUniqArrayArray(arrayFlatten(arrayMap(
                    (key, value) -> [concat(key, '='), concat(key, '=', value)],
                    mapKeys(u.attributes), mapValues(u.attributes))))) AS attr"
                    .into(),
                _ => format!("arraySort(groupUniqArray(u.{name})) AS {name}"),
            });
            let (lists, [since, until]) = (Vec::from_iter(lists).join(", "), self.scope.bounds());
            let from = format!(
                "(SELECT {lists} FROM usage_names AS u WHERE last_time >= {since} AND time < {until})"
            );
            known = self.select_columns(names, from).await?.pop().context("no names came back")?;
        }
        // An account may have a meter and no usage.
        if self.scope.filters.contains_key(&Filter::Account) {
            let accounts = Reader::new(self.views).accounts().await?;
            known.insert("account".into(), accounts.names().into_iter().cloned().collect());
        }
        // And so may a person.
        for filter in Filter::OF_PEOPLE.iter().filter(|it| self.scope.filters.contains_key(it)) {
            let name = filter.name();
            let from = format!("(SELECT groupUniqArray(r.{name}) AS {name} FROM roster AS r)");
            let listed: Vec<HashMap<String, Vec<String>>> =
                self.select_columns(vec![name.into()], from).await?;
            let names: &mut Vec<String> = known.entry(name.into()).or_default();
            names.extend(listed.into_iter().flat_map(HashMap::into_values).flatten());
            names.sort();
            names.dedup();
        }
        Ok(known)
    }
}

fn matches(filter: Filter, typed: &str, known: &[String]) -> Option<Vec<String>> {
    let is_model = filter == Filter::Model;
    let is_agent = matches!(filter, Filter::Sender | Filter::Agent);
    let is_id = matches!(filter, Filter::Session | Filter::RunId | Filter::ParentRunId);
    let is_words = matches!(
        filter,
        Filter::Billing | Filter::Thread | Filter::McpServer | Filter::SubagentType
    );
    let loose = typed.trim().to_lowercase();
    let loose = match (filter, loose.as_str()) {
        (Filter::Project, path) => {
            path.rsplit(['/', '\\']).find(|part| !part.is_empty()).unwrap_or(path)
        }
        (Filter::Session, id) => id.trim_end_matches(".jsonl"),
        (Filter::Skill, command) => command.trim_start_matches('/'),
        (Filter::McpServer, prefix) => prefix.trim_start_matches("mcp__"),
        (Filter::Pr, number) => number.trim_start_matches('#'),
        (Filter::Billing, "api") => "metered",
        (Filter::Billing, "plan") => "subscription",
        (Filter::Attribute, pair) if pair.ends_with("=(none)") => pair.trim_end_matches("(none)"),
        (_, name) => name,
    };
    let usual_prefix = match filter {
        Filter::Model => "claude-",
        Filter::Account => "account-",
        _ => "",
    };
    let tests: [&dyn Fn(&str) -> bool; 7] = [
        &|name| name == typed,
        &|name| name.to_lowercase() == loose,
        &|name| name.strip_prefix(usual_prefix) == Some(loose),
        &|name| is_model && name.contains(loose),
        &|name| is_agent && !name.is_empty() && agent_stem(name) == agent_stem(loose),
        &|name| is_id && !loose.is_empty() && name.to_lowercase().starts_with(loose),
        &|name| is_words && !name.is_empty() && spells(loose, name),
    ];
    let passing =
        |test: &&dyn Fn(&str) -> bool| known.iter().filter(|name| test(name)).cloned().collect();
    let found = tests.iter().map(passing).find(|found: &Vec<String>| !found.is_empty());
    // A model's full id, with its date or provider, is matched by the view itself.
    let is_full_id = is_model && known.iter().any(|name| loose.contains(name));
    let found = found.or_else(|| is_full_id.then(|| vec![typed.to_owned()]));
    found.or_else(|| (loose == "(none)").then(|| vec![String::new()]))
}

/// For an attribute, the values of its key if that has any.
fn suggestions(filter: Filter, typed: &str, known: &[String]) -> Vec<String> {
    if filter != Filter::Attribute {
        return known.to_vec();
    }
    let key = |pair: &str| pair.split('=').next().map(str::to_lowercase);
    let pairs = known.iter().filter(|pair| !pair.ends_with('=')).cloned();
    let (own, others): (Vec<_>, _) = pairs.partition(|pair| key(pair) == key(typed));
    if own.is_empty() { others } else { own }
}

/// What the spellings of an agent's name share, as `Gemini CLI` and `gemini` do.
fn agent_stem(name: &str) -> String {
    let mut stem = name.to_lowercase().replace([' ', '-', '_'], "");
    for maker in ["github", "google", "openai"] {
        stem = stem.strip_prefix(maker).filter(|rest| !rest.is_empty()).unwrap_or(&stem).into();
    }
    for kind in ["cli", "code"] {
        stem = stem.strip_suffix(kind).filter(|rest| !rest.is_empty()).unwrap_or(&stem).into();
    }
    stem
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_taken_as_people_type_them() {
        for (filter, typed, known, meant) in [
            (Filter::Branch, "Main", "Main main", Some("Main")),
            (Filter::Branch, "fix_a", "fix-a", None),
            (Filter::Skill, "/Review", "review", Some("review")),
            (Filter::Skill, "(none)", "review", Some("")),
            (Filter::McpServer, "mcp__my-db", "my_db", Some("my_db")),
            (Filter::Billing, "Beyond plan", "beyond_plan metered", Some("beyond_plan")),
            (Filter::Billing, "API", "beyond_plan metered", Some("metered")),
            (Filter::Thread, "subagents", "main subagent", Some("subagent")),
            (Filter::Pr, "#7", "7 71", Some("7")),
            (Filter::Session, "AB1", "ab12 ac34", Some("ab12")),
            (Filter::Session, "", "ab12", None),
            (Filter::Attribute, "Customer=ACME", "customer= customer=acme", Some("customer=acme")),
            (Filter::Attribute, "customer=(none)", "customer= customer=acme", Some("customer=")),
        ] {
            let known = Vec::from_iter(known.split(' ').map(String::from));
            let found = matches(filter, typed, &known).map(|names| names.join(" "));
            assert_eq!(found.as_deref(), meant, "{typed}");
        }
    }
}
