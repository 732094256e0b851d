//! A flag for each filter, and the words for one in a heading.

use std::collections::BTreeMap;

use clap::{Arg, ArgAction, ArgMatches, Command};
use tokenledger_proto::attribution::CUSTOM_PREFIX;
use tokenledger_query::Filter;

use crate::terminal::cell::shown_name;

/// The values given, for each filter that has any.
#[derive(Default)]
pub struct Args(pub BTreeMap<Filter, Vec<String>>);

/// `None` for those that need no more than their name, and that `-h` leaves out.
fn help(filter: Filter) -> Option<&'static str> {
    Some(match filter {
        Filter::Workspace => "Only this workspace; each of these filters may be repeated",
        Filter::Account => "Only this Claude account, by its name in the ledger",
        Filter::Owner => "Only this person or other owner, by their name in the ledger",
        Filter::Team => "Only what was done in this team",
        Filter::Machine => "Only this machine",
        Filter::Project => "Only this project, by its name or any directory in it, such as .",
        Filter::Model => "Only this model, or those with this in their name, such as opus",
        Filter::Sender => {
            "Only this coding agent, whatever its work was named; sdk is your own programs"
        }
        Filter::Agent => {
            "Only this coding agent, such as claude or codex, or the work that was given this agent name"
        }
        Filter::Session => "Only this session, by its id or the first characters of that",
        Filter::Branch => "Only this git branch",
        Filter::Skill => "Only the requests made for this skill",
        Filter::McpServer => "Only the requests that the client attributes to this MCP server",
        Filter::SubagentType => "Only subagents of this type, such as Explore",
        Filter::Thread => "Only main threads (main), or only subagents (subagent)",
        Filter::Billing => "Only what was paid for this way: subscription, beyond-plan or metered",
        Filter::Attribute => "Only calls with this custom attribute; all the keys given must match",
        _ => return None,
    })
}

fn flag(filter: Filter) -> Arg {
    let flag = Arg::new(filter.name())
        .long(filter.flag())
        .aliases(filter.synonyms())
        .value_name("NAME")
        .action(ArgAction::Append)
        .global(true)
        .help(help(filter).map_or_else(|| format!("Only this {}", words(filter)), String::from))
        .hide_short_help(help(filter).is_none());
    let flag = if filter.name() == filter.flag() { flag } else { flag.alias(filter.name()) };
    match filter {
        Filter::Project => flag.short('p'),
        Filter::Session => flag.value_name("ID").alias("session-id"),
        Filter::Attribute => flag.value_name("KEY=VALUE").value_parser(attribute),
        _ => flag,
    }
}

fn attribute(typed: &str) -> Result<String, &'static str> {
    let pair = typed.split_once('=').map(|(key, value)| {
        let key = key.trim();
        (key.strip_prefix("attr:").or(key.strip_prefix(CUSTOM_PREFIX)).unwrap_or(key), value.trim())
    });
    let (key, value) = pair.filter(|(key, _)| !key.is_empty()).ok_or("write it as KEY=VALUE")?;
    Ok(format!("{key}={value}"))
}

impl clap::Args for Args {
    fn augment_args(command: Command) -> Command {
        command.args(Filter::all().map(flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Args {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given =
            |filter: Filter| Some((filter, matches.get_many(filter.name())?.cloned().collect()));
        Ok(Self(Filter::all().filter_map(given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0.extend(Self::from_arg_matches(matches)?.0);
        Ok(())
    }
}

/// As in a sentence.
pub fn words(filter: Filter) -> String {
    match filter {
        Filter::McpServer => "MCP server".into(),
        Filter::Pr => "pull request".into(),
        Filter::Attribute => "attribute".into(),
        _ => filter.flag().replace('-', " "),
    }
}

/// For the end of a heading, as in `, model opus or sonnet`.
pub fn describe(filter: Filter, values: &[String]) -> String {
    let mut groups = BTreeMap::<String, Vec<String>>::new();
    for value in values {
        let (label, value) = match value.split_once('=') {
            Some((key, value)) if filter == Filter::Attribute => (key.into(), value),
            _ => (words(filter), value.as_str()),
        };
        groups.entry(label).or_default().push(shown_name(value));
    }
    groups.iter().map(|(label, values)| format!(", {label} {}", values.join(" or "))).collect()
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        filters: Args,
    }

    fn described(line: &str) -> Result<String, clap::Error> {
        let filters = Line::try_parse_from(line.split(' '))?.filters.0;
        Ok(filters.iter().map(|(filter, values)| describe(*filter, values)).collect())
    }

    #[test]
    fn flags_become_filters_and_words() {
        let line =
            "report --attr b=1=2 --mcp db --mcp_server git --attr attr:a= --attr b=3 -p shop";
        assert_eq!(
            described(line).unwrap(),
            ", project shop, MCP server db or git, a (none), b 1=2 or 3"
        );
        for bad in ["report --attr customer", "report --attr =acme"] {
            assert!(described(bad).unwrap_err().to_string().contains("KEY=VALUE"));
        }
    }
}
