//! What a report reads from, and the screen that it is for.

use std::path::PathBuf;

use anyhow::{Result, bail};
use tokenledger_query::names::UnknownName;
use tokenledger_query::{Filter, Reader, Scope};

use super::filters;
use super::scope::Asked;
use crate::ledger::Ledger;
use crate::terminal::cell::shown_name;
use crate::terminal::page::Page;
use crate::terminal::screen::Screen;
use crate::zone::Zone;

const NAMES_SUGGESTED: usize = 10;

pub struct Reporter<'a> {
    pub reader: Reader<'a, Ledger>,
    pub screen: Screen,
    pub is_zone_chosen: bool,
    /// `None` if the report is for another machine.
    pub prices_file: Option<PathBuf>,
}

impl Reporter<'_> {
    /// Gives a notice for each name that the ledger does not have.
    pub async fn resolve_names(&mut self) -> Result<Vec<String>> {
        let (unknown, mut notices) = (self.reader.resolve_names().await?.into_iter(), Vec::new());
        for UnknownName { filter, typed, known } in unknown.filter(|name| !name.known.is_empty()) {
            let known = Vec::from_iter(known.iter().map(|name| shown_name(name)));
            let some = known[..known.len().min(NAMES_SUGGESTED)].join(", ");
            let more = if known.len() > NAMES_SUGGESTED { ", ..." } else { "" };
            let filter = filters::words(filter);
            notices.push(format!(
                "No usage in this range has the {filter} {typed:?}. Some has: {some}{more}"
            ));
        }
        Ok(notices)
    }

    /// Takes the range's days in the zone that all of `workspaces` have, unless one was asked for.
    pub fn follow_zone(&mut self, workspaces: &[(String, String)]) -> Result<()> {
        let Some((_, name)) = workspaces.first().filter(|_| !self.is_zone_chosen) else {
            return Ok(());
        };
        if workspaces.iter().all(|(_, other)| other == name) {
            let (scope, zone) = (&self.reader.scope, Zone::from(tokenledger_query::zone(name)));
            let (since, until, filters) =
                (scope.first_day(), scope.last_day(), scope.filters.clone());
            self.reader.scope =
                Asked { zone, is_zone_chosen: false, since, until, filters }.scope()?;
        }
        Ok(())
    }

    /// For the reports that count seats.
    pub fn require_whole_people(&self) -> Result<()> {
        let mut filters = self.reader.scope.filters.keys();
        let Some(filter) = filters.find(|it| !Filter::OF_PEOPLE.contains(it)) else {
            return Ok(());
        };
        let (name, key) = (filter.flag(), if *filter == Filter::Attribute { ":KEY" } else { "" });
        bail!(
            "--{name} does not apply: a seat covers all of a person's work. `report chargeback --by {name}{key}` divides it"
        )
    }

    /// For the reports on what a whole account shares.
    pub fn require_whole_accounts(&self, subject: &str) -> Result<()> {
        let Some(filter) = self.reader.scope.narrowed_by() else { return Ok(()) };
        bail!("--{} does not apply: {subject} is shared by the whole account", filter.flag())
    }

    /// For `report run`, whose filters only choose among sessions and runs.
    pub fn require_whole_runs(&self) -> Result<()> {
        use Filter::{Agent, Machine, Owner, Project, Sender, Team, Workspace};
        let choosing = [Workspace, Owner, Team, Machine, Project, Sender, Agent];
        match self.reader.scope.filters.keys().find(|filter| !choosing.contains(filter)) {
            None => Ok(()),
            Some(filter @ (Filter::Session | Filter::RunId)) => {
                bail!("--{} does not apply: write `report run ID`", filter.flag())
            }
            Some(filter) => {
                bail!("--{} does not apply: a run's time is shared by all its calls", filter.flag())
            }
        }
    }

    /// A page headed with `title` and the scope.
    pub fn page(&self, title: &str) -> Page {
        let mut page = Page::new(self.screen);
        page.heading(format!("{title}{}", self.describe_scope()));
        page
    }

    pub fn describe_scope(&self) -> String {
        let scope @ Scope { filters, .. } = &self.reader.scope;
        let range = match (scope.first_day(), scope.last_day()) {
            (Some(first), Some(last)) if first == last => format!(" on {first}"),
            (Some(first), Some(last)) => format!(" from {first} to {last}"),
            (Some(first), None) => format!(" since {first}"),
            (None, Some(last)) => format!(" up to {last}"),
            (None, None) => String::new(),
        };
        let filters = filters.iter().map(|(filter, values)| filters::describe(*filter, values));
        format!(
            "{range}{} ({})",
            String::from_iter(filters),
            scope.zone_name().replace("Fixed/", "")
        )
    }

    fn is_partial(&self) -> bool {
        matches!(self.reader.views, Ledger::Seen(window) if !window.is_whole())
    }

    /// What to say when a report on the subscription has no rows.
    pub fn no_subscription_usage(&self) -> &'static str {
        if self.reader.scope.is_everything() && !self.is_partial() {
            "The ledger holds no subscription usage; calls billed by the token do not count here. \
             `tokenledger up` records as you work."
        } else {
            "No subscription usage matches; calls billed by the token do not count here."
        }
    }

    /// What to say when a report has no rows.
    pub fn nothing_found(&self) -> &'static str {
        if self.reader.scope.is_everything() && self.is_partial() {
            "The part of the ledger that this machine may read has no usage yet. `tokenledger \
             status` shows where it looks for history."
        } else if self.reader.scope.is_everything() {
            "The ledger is empty. `tokenledger status` shows where history is looked for. \
             `tokenledger up` records as you work, and with `--demo` shows a made-up month."
        } else {
            "No usage matches. Try other dates or fewer filters."
        }
    }
}
