//! What usage can be divided and filtered by: the one list of names, spellings and columns.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tokenledger_store::quote;

const ATTRIBUTE: &str = "attr:";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Filter {
    Workspace,
    Account,
    Owner,
    Team,
    Machine,
    Project,
    Model,
    /// The coding agent, or `sdk`.
    Sender,
    /// The sender, or the name that the work was given.
    Agent,
    Session,
    Branch,
    Skill,
    Plugin,
    McpServer,
    SubagentType,
    /// `main` or `subagent`.
    Thread,
    Billing,
    Provider,
    Effort,
    QuerySource,
    TaskType,
    RunType,
    Ticket,
    Pr,
    RunId,
    ParentRunId,
    /// Its values are `KEY=VALUE`. A call must have one of the values of each key.
    Attribute,
}

/// A filter, its name in the views, its flag, and the other words for it.
type Spellings = (Filter, &'static str, &'static str, &'static [&'static str]);

/// In the order of [`Filter`].
const FILTERS: [Spellings; 27] = [
    (Filter::Workspace, "workspace", "workspace", &[]),
    (Filter::Account, "account", "account", &[]),
    (Filter::Owner, "owner", "owner", &["person", "people", "user"]),
    (Filter::Team, "team", "team", &[]),
    (Filter::Machine, "machine", "machine", &["host", "computer"]),
    (Filter::Project, "project", "project", &["repo", "repository", "repositories"]),
    (Filter::Model, "model", "model", &[]),
    (Filter::Sender, "sender", "sender", &["coding-agent", "client"]),
    (Filter::Agent, "agent", "agent", &[]),
    (Filter::Session, "session_id", "session", &[]),
    (Filter::Branch, "branch", "branch", &["git-branch"]),
    (Filter::Skill, "skill", "skill", &[]),
    (Filter::Plugin, "plugin", "plugin", &[]),
    (Filter::McpServer, "mcp_server", "mcp-server", &["mcp"]),
    (Filter::SubagentType, "subagent_type", "subagent-type", &["subagent", "agent-type"]),
    (Filter::Thread, "thread", "thread", &[]),
    (Filter::Billing, "billing", "billing", &[]),
    (Filter::Provider, "provider", "provider", &[]),
    (Filter::Effort, "effort", "effort", &[]),
    (Filter::QuerySource, "query_source", "query-source", &[]),
    (Filter::TaskType, "task_type", "task-type", &["task"]),
    (Filter::RunType, "run_type", "run-type", &[]),
    (Filter::Ticket, "ticket", "ticket", &["issue"]),
    (Filter::Pr, "pr", "pr", &["pull-request"]),
    (Filter::RunId, "run_id", "run-id", &["run"]),
    (Filter::ParentRunId, "parent_run_id", "parent-run-id", &["parent-run"]),
    (Filter::Attribute, "attr", "attr", &["attribute"]),
];

impl Filter {
    /// Those that select whole people.
    pub const OF_PEOPLE: [Self; 3] = [Self::Workspace, Self::Owner, Self::Team];

    pub fn all() -> impl Iterator<Item = Self> {
        FILTERS.iter().map(|spellings| spellings.0)
    }

    /// In any of the spellings that people use.
    pub fn named(typed: &str) -> Option<Self> {
        Self::all().find(|filter| {
            let mut words = filter.synonyms().iter().copied().chain([filter.name(), filter.flag()]);
            words.any(|word| spells(typed, word))
        })
    }

    /// As the views' `filters` have it.
    pub fn name(self) -> &'static str {
        FILTERS[self as usize].1
    }

    /// Without its dashes.
    pub fn flag(self) -> &'static str {
        FILTERS[self as usize].2
    }

    pub fn synonyms(self) -> &'static [&'static str] {
        FILTERS[self as usize].3
    }

    /// What it is in a row of `usage` or of the rollups.
    pub(crate) fn column(self) -> &'static str {
        match self {
            Self::Model => "canonical_model",
            Self::Thread => "if(is_subagent, 'subagent', 'main')",
            _ => self.name(),
        }
    }
}

/// Whether `typed` is `word` or its plural, whatever its letter case and word breaks.
pub(crate) fn spells(typed: &str, word: &str) -> bool {
    let letters = |text: &str| text.trim().to_lowercase().replace(['-', '_', ' '], "");
    matches!(letters(typed).strip_prefix(&letters(word)), Some("" | "s" | "es"))
}

/// What a call has one value of. It travels as its name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Dimension(String);

impl Dimension {
    /// It is a run's, and so the only one that is no filter.
    const OUTCOME: &str = "outcome";

    /// In any of the spellings that people use. A custom attribute is `attr:KEY`.
    pub fn named(typed: &str) -> Option<Self> {
        if let Some((prefix, key)) = typed.split_once([':', '=']) {
            let is_attribute = Filter::named(prefix) == Some(Filter::Attribute);
            return (is_attribute && !key.trim().is_empty())
                .then(|| Self::of_attribute(key.trim()));
        }
        match Filter::named(typed) {
            Some(Filter::Attribute) => None,
            Some(filter) => Some(Self(filter.name().into())),
            None => spells(typed, Self::OUTCOME).then(|| Self(Self::OUTCOME.into())),
        }
    }

    pub fn of_attribute(key: &str) -> Self {
        Self(format!("{ATTRIBUTE}{key}"))
    }

    /// All of them, for a message.
    pub fn list() -> String {
        let flags = Filter::all().filter(|it| *it != Filter::Attribute).map(Filter::flag);
        let flags = Vec::from_iter(flags).join(", ");
        format!("{flags}, {}, and {ATTRIBUTE}KEY for a custom attribute", Self::OUTCOME)
    }

    /// As `breakdown_between` takes it, and as a column of JSON and CSV.
    pub fn name(&self) -> &str {
        &self.0
    }

    /// The key, if it is a custom attribute.
    pub fn attribute(&self) -> Option<&str> {
        self.0.strip_prefix(ATTRIBUTE)
    }

    /// The filter of the same name.
    pub fn filter(&self) -> Option<Filter> {
        Filter::all().find(|filter| filter.name() == self.0)
    }

    /// Only the views that join the runs have it.
    pub(crate) fn needs_runs(&self) -> bool {
        self.0 == Self::OUTCOME
    }

    pub(crate) fn column(&self) -> String {
        match self.attribute() {
            Some(key) => format!("attributes[{}]", quote(key)),
            None => self.filter().map_or(Self::OUTCOME, Filter::column).into(),
        }
    }
}

impl TryFrom<String> for Dimension {
    type Error = anyhow::Error;

    fn try_from(name: String) -> Result<Self> {
        Self::named(&name).with_context(|| format!("{name:?} is not a dimension"))
    }
}

impl From<Dimension> for String {
    fn from(dimension: Dimension) -> Self {
        dimension.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_means_its_own_filter() {
        for (place, &(filter, name, flag, synonyms)) in FILTERS.iter().enumerate() {
            assert_eq!(filter as usize, place);
            for word in [&[name, flag], synonyms].concat() {
                assert_eq!(Filter::named(word), Some(filter), "{word}");
            }
        }
    }

    #[test]
    fn dimensions_are_taken_as_people_type_them() {
        for (typed, name) in [
            (" MCP Server", "mcp_server"),
            ("mcpServers", "mcp_server"),
            ("Branches", "branch"),
            ("sub-agent", "subagent_type"),
            ("session", "session_id"),
            ("pull_request", "pr"),
            ("Outcome", "outcome"),
            ("ATTR: Cost:Centre", "attr:Cost:Centre"),
            ("attribute=customer", "attr:customer"),
        ] {
            assert_eq!(Dimension::named(typed).as_ref().map(Dimension::name), Some(name));
        }
        for typed in ["", "s", "attr", "attr:", "project:shop", "customer", "model) --"] {
            assert_eq!(Dimension::named(typed), None, "{typed}");
            assert!(serde_json::from_value::<Dimension>(typed.into()).is_err());
        }
    }

    #[test]
    fn what_a_run_can_state_is_a_dimension() {
        for stated in tokenledger_proto::attribution::Dimension::ALL {
            assert_eq!(Dimension::named(stated.name()).unwrap().name(), stated.name());
        }
    }
}
