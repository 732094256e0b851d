//! The coding agents besides Claude Code: which there are, which to read, and where.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tokenledger_proto::Names;

use super::{AGENTS, Source, paths};
use crate::discover::Root;

const ALL: &str = "all";
const NONE: &str = "none";

/// What an agent's module says of it.
pub(super) struct Kind {
    /// In the settings, and as `sender` in the ledger.
    pub(super) name: &'static str,
    pub(super) source: &'static dyn Source,
    /// Where it keeps its files, given the home directory. It may read `variables`.
    pub(super) usual_dirs: fn(&Path) -> Vec<PathBuf>,
    pub(super) variables: &'static [&'static str],
    /// Its own tools, with spaces between. Any other has a name that somebody chose.
    pub(super) tools: &'static str,
}

/// An agent whose files are to be read.
#[derive(Clone)]
pub struct Agent {
    kind: &'static Kind,
    dirs: Vec<PathBuf>,
}

impl Agent {
    pub fn name(&self) -> &'static str {
        self.kind.name
    }

    /// Such as `~/.codex`. They need not exist.
    pub fn dirs(&self) -> &[PathBuf] {
        &self.dirs
    }

    pub fn names() -> impl Iterator<Item = &'static str> {
        AGENTS.iter().map(|kind| kind.name)
    }

    /// The environment variables that move any agent's files.
    pub fn variables() -> impl Iterator<Item = &'static str> {
        AGENTS.iter().flat_map(|kind| kind.variables).copied()
    }

    /// An agent's name, from any way in which people write it, such as `Gemini` or `Codex CLI`.
    pub fn checked_name(name: &str) -> Result<&'static str> {
        let found = Self::names().find(|known| essence(known) == essence(name));
        found.with_context(|| {
            format!("{name:?} is not one of {}", Vec::from_iter(Self::names()).join(", "))
        })
    }

    /// The `agents` setting in its plain form: names, or `all` or `none` alone.
    pub fn checked_choice(words: &[String]) -> Result<Vec<String>> {
        let checked = |word: &str| match essence(word).as_str() {
            ALL => Ok(ALL),
            // Claude Code is always read.
            NONE | "claude" => Ok(NONE),
            _ => Self::checked_name(word).map_err(|error| anyhow::anyhow!("{error}, all or none")),
        };
        let words = words.iter().flat_map(|it| it.split(',')).filter(|it| !it.trim().is_empty());
        let is_none = words.clone().any(|word| essence(word) == NONE);
        let chosen = words.map(checked).collect::<Result<Vec<_>>>()?;
        ensure!(!is_none || chosen.iter().all(|it| *it == NONE), "\"none\" must stand alone");
        Ok(chosen.into_iter().map(String::from).collect())
    }

    /// Those of `choice`. With none made, all for a home's own ledger, and otherwise those whose
    /// directories the settings name.
    pub(crate) fn chosen(
        choice: &[String],
        dirs: &BTreeMap<String, Vec<PathBuf>>,
        is_own_ledger: bool,
    ) -> Vec<Self> {
        let home = std::env::home_dir().unwrap_or_default();
        let is_chosen = |name: &str| match choice {
            [] => is_own_ledger || dirs.contains_key(name),
            _ => choice.iter().any(|word| word == ALL || word == name),
        };
        let agent = |&kind: &&'static Kind| {
            let dirs = dirs.get(kind.name).cloned().unwrap_or_else(|| (kind.usual_dirs)(&home));
            Self { kind, dirs: dirs.into_iter().map(|dir| paths::expand(dir, &home)).collect() }
        };
        AGENTS.iter().filter(|kind| is_chosen(kind.name)).map(agent).collect()
    }

    #[cfg(fuzzing)]
    pub fn all_in(dir: &Path) -> Vec<Self> {
        AGENTS.iter().map(|&kind| Self { kind, dirs: vec![dir.join(kind.name)] }).collect()
    }

    pub(crate) fn roots(&self) -> impl Iterator<Item = Root> {
        let roots = self.dirs.iter().flat_map(|dir| self.kind.source.roots(dir));
        roots.filter(|root| root.path.exists())
    }

    /// A tool's name as it may be sent. Unlike Claude Code, not every agent marks an MCP server's.
    pub(crate) fn private_tool(names: &Names, tool: &str) -> String {
        let is_built_in = || AGENTS.iter().flat_map(|it| it.tools.split(' ')).any(|it| it == tool);
        if !names.is_strict() || tool.starts_with("mcp__") || is_built_in() {
            names.tool(tool)
        } else {
            names.name(tool)
        }
    }
}

fn essence(name: &str) -> String {
    let name = name.to_lowercase();
    let words = name.split(|letter: char| !letter.is_alphanumeric());
    let words = String::from_iter(words.filter(|word| !["github", "cli"].contains(word)));
    words.trim_end_matches("code").to_owned()
}

impl PartialEq for Agent {
    fn eq(&self, other: &Self) -> bool {
        (self.name(), &self.dirs) == (other.name(), &other.dirs)
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} in {:?}", self.name(), self.dirs)
    }
}
