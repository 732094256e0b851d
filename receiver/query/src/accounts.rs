//! Accounts, which limits, blocks and plans belong to.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{Reader, Views};

/// Whose a row is.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Account {
    pub workspace: String,
    /// Empty where the ledger knows of none.
    #[serde(rename = "account")]
    pub name: String,
}

/// The account that a stored id stands for.
#[derive(Default, Serialize, Deserialize)]
pub struct AccountId {
    #[serde(flatten)]
    pub account: Account,
    pub id: String,
}

/// The names of each workspace's accounts.
#[derive(Clone, Default)]
pub struct Accounts(BTreeMap<String, BTreeSet<String>>);

impl Accounts {
    pub fn has(&self, workspace: &str, name: &str) -> bool {
        self.0.get(workspace).is_some_and(|names| names.contains(name))
    }

    /// Only then is an account's name worth showing.
    pub fn are_several_in(&self, workspace: &str) -> bool {
        self.0.get(workspace).is_some_and(|names| names.len() > 1)
    }

    pub fn names(&self) -> BTreeSet<&String> {
        self.0.values().flatten().collect()
    }
}

impl<'a> Extend<&'a Account> for Accounts {
    fn extend<I: IntoIterator<Item = &'a Account>>(&mut self, accounts: I) {
        for Account { workspace, name } in accounts {
            self.0.entry(workspace.clone()).or_default().insert(name.clone());
        }
    }
}

impl Account {
    /// Its name, as people see it.
    pub fn label(&self) -> &str {
        if self.name.is_empty() { "(no account)" } else { &self.name }
    }
}

impl<V: Views> Reader<'_, V> {
    /// From all history, whatever the range.
    pub async fn account_ids(&self) -> Result<Vec<AccountId>> {
        self.select(format!("account_names WHERE {}", self.scope.in_accounts())).await
    }

    /// From all history, whatever the range.
    pub async fn accounts(&self) -> Result<Accounts> {
        let mut accounts = Accounts::default();
        accounts.extend(self.account_ids().await?.iter().map(|known| &known.account));
        Ok(accounts)
    }
}
