//! What a ledger's owners have decided about the rows that it takes.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::DeletedKeys;

#[derive(Default)]
pub struct Rules {
    pub retention: Retention,
    /// By workspace.
    pub deleted: HashMap<String, Arc<DeletedKeys>>,
    /// Within one workspace, oldest first.
    pub renames: Vec<Rename>,
    /// The workspaces and names of the machines that want strict privacy.
    pub strict: BTreeSet<(String, String)>,
    /// Besides the default one.
    pub has_other_workspaces: bool,
}

#[derive(Clone)]
pub struct Rename {
    pub made_micros: u64,
    pub workspace: String,
    pub machine: String,
    pub to_machine: String,
}

impl Rules {
    pub fn deleted(&self, workspace: &str) -> Option<Arc<DeletedKeys>> {
        self.deleted.get(workspace).cloned()
    }

    pub fn is_strict(&self, workspace: &str, machine: &str) -> bool {
        !self.strict.is_empty() && self.strict.contains(&(workspace.to_owned(), machine.to_owned()))
    }

    /// What a machine that has had `name` since `since` is called now.
    pub fn current_name<'a>(&'a self, workspace: &str, name: &'a str, since: Timestamp) -> &'a str {
        let since = since.as_microsecond().unsigned_abs();
        let later =
            self.renames.iter().filter(|to| to.workspace == workspace && to.made_micros > since);
        later.fold(name, |name, to| if to.machine == name { &to.to_machine } else { name })
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Retention {
    /// 0 keeps rows for ever.
    pub days: u32,
    /// 0 until a receiver has run.
    pub confirmed_ms: i64,
}

impl Retention {
    /// Rows from before this are not kept.
    pub fn cutoff(self, now: Timestamp) -> Option<Timestamp> {
        let confirmed = now.min(Timestamp::from_millisecond(self.confirmed_ms).ok()?);
        let cutoff = confirmed.checked_sub(SignedDuration::from_hours(24 * i64::from(self.days)));
        cutoff.ok().filter(|cutoff| self.days > 0 && *cutoff > Timestamp::UNIX_EPOCH)
    }
}
