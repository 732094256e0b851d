//! Says whose a row is, but only where there is more than one that it could be.

use tokenledger_query::{Account, Accounts};

use crate::terminal::cell::name;
use crate::terminal::table::Table;

pub struct Labels {
    names_workspaces: bool,
    accounts: Accounts,
}

impl Labels {
    /// For a report with these `rows`. An idle account has none, and still makes names needed.
    pub fn of<'a>(mut known: Accounts, rows: impl IntoIterator<Item = &'a Account>) -> Self {
        let rows = Vec::from_iter(rows);
        known.extend(rows.iter().copied());
        let names_workspaces = are_several(rows.iter().map(|account| &account.workspace));
        Self { names_workspaces, accounts: known }
    }

    fn needs_name(&self, account: &Account) -> bool {
        self.accounts.are_several_in(&account.workspace) || self.accounts.is_codex(account)
    }

    /// To start a sentence about `account`.
    pub fn prefix(&self, account: &Account) -> String {
        let workspace = &account.workspace;
        match (self.names_workspaces, self.needs_name(account)) {
            (true, true) => format!("{workspace}, {}: ", self.accounts.label(account)),
            (true, false) => format!("{workspace}: "),
            (false, true) => format!("{}: ", self.accounts.label(account)),
            (false, false) => String::new(),
        }
    }
}

impl<'a, R, T> Table<'a, R, T> {
    /// A column of workspaces, if `all` the report's rows have more than one.
    pub fn workspaces(self, all: impl IntoIterator<Item = &'a R>, of: fn(&R) -> &String) -> Self {
        let are_several = are_several(all.into_iter().map(of));
        self.column("Workspace", |row| name(of(row))).only_if(are_several)
    }

    /// Columns of workspaces and of accounts, as far as they are needed.
    pub fn accounts(self, labels: &Labels, of: fn(&R) -> &Account) -> Self {
        let is_needed = self.any_row(|row| labels.needs_name(of(row)));
        self.column("Workspace", |row| name(&of(row).workspace))
            .only_if(labels.names_workspaces)
            .column("Account", |row| name(&labels.accounts.label(of(row))))
            .only_if(is_needed)
    }
}

fn are_several<'a>(mut names: impl Iterator<Item = &'a String>) -> bool {
    let first = names.next();
    names.any(|name| Some(name) != first)
}
