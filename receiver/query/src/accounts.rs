//! Accounts, which limits, blocks and plans belong to.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokenledger_proto::account::CODEX;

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
    pub sender: String,
}

/// The names of each workspace's accounts, with whether each is Codex's.
#[derive(Clone, Default)]
pub struct Accounts(BTreeMap<String, BTreeMap<String, bool>>);

impl Accounts {
    pub fn has(&self, workspace: &str, name: &str) -> bool {
        self.0.get(workspace).is_some_and(|names| names.contains_key(name))
    }

    /// Only then is an account's name worth showing.
    pub fn are_several_in(&self, workspace: &str) -> bool {
        self.0.get(workspace).is_some_and(|names| names.len() > 1)
    }

    /// Among Codex's accounts, or else among Claude's.
    pub fn are_several_of(&self, workspace: &str, is_codex: bool) -> bool {
        let all = self.0.get(workspace).into_iter().flat_map(BTreeMap::values);
        all.filter(|it| **it == is_codex).count() > 1
    }

    pub fn is_codex(&self, Account { workspace, name }: &Account) -> bool {
        self.0.get(workspace).and_then(|names| names.get(name)) == Some(&true)
    }

    /// What people see. It says so where an account is Codex's, and an agent's only account goes
    /// by the agent unless it was given a name.
    pub fn label(&self, account @ Account { workspace, name }: &Account) -> String {
        let is_codex = self.is_codex(account);
        let is_only = !self.are_several_of(workspace, is_codex);
        match is_codex {
            true if is_only && name == CODEX => "Codex".into(),
            true if !name.to_lowercase().contains(CODEX) => format!("{name} (Codex)"),
            false if is_only && (name.is_empty() || name.starts_with("account-")) => {
                "Claude".into()
            }
            _ => account.label().into(),
        }
    }

    pub fn names(&self) -> BTreeSet<&String> {
        self.0.values().flat_map(BTreeMap::keys).collect()
    }
}

impl<'a> Extend<&'a Account> for Accounts {
    fn extend<I: IntoIterator<Item = &'a Account>>(&mut self, accounts: I) {
        for Account { workspace, name } in accounts {
            self.0.entry(workspace.clone()).or_default().entry(name.clone()).or_default();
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
        for AccountId { account, sender, .. } in self.account_ids().await? {
            accounts.0.entry(account.workspace).or_default().insert(account.name, sender == CODEX);
        }
        Ok(accounts)
    }
}
