//! What a report reads from, and the screen that it is for.

use anyhow::{Result, bail};
use tokenledger_proto::wording::printable;
use tokenledger_query::names::UnknownName;
use tokenledger_query::{Reader, Scope};

use crate::config::Context;
use crate::ledger::Ledger;
use crate::terminal::page::Page;
use crate::terminal::screen::Screen;

const NAMES_SUGGESTED: usize = 10;

pub struct Reporter<'a> {
    pub context: &'a Context,
    pub reader: Reader<'a, Ledger>,
    pub screen: Screen,
}

impl Reporter<'_> {
    pub async fn resolve_names(&mut self) -> Result<()> {
        let unknown = self.reader.resolve_names().await?.into_iter();
        for UnknownName { filter, typed, known } in unknown.filter(|name| !name.known.is_empty()) {
            let some = printable(&known[..known.len().min(NAMES_SUGGESTED)].join(", "));
            let more = if known.len() > NAMES_SUGGESTED { ", ..." } else { "" };
            let filter = filter.name();
            eprintln!("No usage in this range has the {filter} {typed:?}. Some has: {some}{more}");
        }
        Ok(())
    }

    /// For the reports on what a whole account shares.
    pub fn require_whole_accounts(&self, subject: &str) -> Result<()> {
        let Some(filter) = self.reader.scope.narrowed_by() else { return Ok(()) };
        bail!("--{} does not apply: {subject} is shared by the whole account", filter.name())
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
        let filters =
            filters.iter().map(|(filter, all)| format!(", {} {}", filter.name(), all.join(" or ")));
        format!(
            "{range}{} ({})",
            String::from_iter(filters),
            scope.zone_name().replace("Fixed/", "")
        )
    }

    /// What to say when a report on the subscription has no rows.
    pub fn no_subscription_usage(&self) -> &'static str {
        if self.reader.scope.is_everything() {
            "The ledger holds no subscription usage; calls billed by the token do not count here. \
             Import your Claude Code history with `tokenledger up`."
        } else {
            "No subscription usage matches; calls billed by the token do not count here."
        }
    }

    /// What to say when a report has no rows.
    pub fn nothing_found(&self) -> &'static str {
        if self.reader.scope.is_everything() {
            "The ledger is empty. Import your Claude Code history with `tokenledger up`, or look \
             around with `tokenledger up --demo`."
        } else {
            "No usage matches. Try other dates or fewer filters."
        }
    }
}
