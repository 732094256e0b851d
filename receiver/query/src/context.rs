//! What filled sessions' contexts, by estimate.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{Reader, Views, sum_of_known};

/// One source's part of the prompts. Only the rows of reads name a file.
#[derive(Default, Serialize, Deserialize)]
pub struct Share {
    pub kind: String,
    pub name: String,
    pub file_id: String,
    pub is_subagent: bool,
    #[serde(flatten)]
    pub carried: Carried,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Carried {
    pub calls: u64,
    pub repeats: u64,
    pub added_tokens: u64,
    pub prompt_tokens: u64,
    pub value_usd: Option<f64>,
    pub repeat_usd: Option<f64>,
}

impl Carried {
    pub fn add(&mut self, more: &Self) {
        self.calls += more.calls;
        self.repeats += more.repeats;
        self.added_tokens += more.added_tokens;
        self.prompt_tokens += more.prompt_tokens;
        self.value_usd = sum_of_known([self.value_usd, more.value_usd]);
        self.repeat_usd = sum_of_known([self.repeat_usd, more.repeat_usd]);
    }
}

impl<V: Views> Reader<'_, V> {
    pub async fn context_shares(&self) -> Result<Vec<Share>> {
        let view = self.scope.view("context_shares");
        self.select(format!("{view} ORDER BY kind, name, tool, file_id, is_subagent")).await
    }
}
