//! What `project` and `account` have in common.

use anyhow::Result;
use serde_json::json;
use tokenledger_access::api::{AdminRequest, NameKind, Renaming};
use tokenledger_proto::wording::printable;

use crate::admin::AdminClient;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Give it another name, in its history and from now on
    Rename { name: String, new_name: String },
    /// Make one of several, in their history and from now on
    Merge {
        /// The names that go
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
        /// The name that stays
        into: String,
    },
    /// Undo the renames and merges that led to this name
    Reset { name: String },
}

impl Action {
    pub async fn run(
        self,
        owner: &AdminClient,
        kind: NameKind,
        workspace: Option<String>,
    ) -> Result<()> {
        let (verb, names, new_name, may_merge) = match self {
            Self::Rename { name, new_name } => ("Renamed", vec![name], Some(new_name), false),
            Self::Merge { names, into } => ("Merged", names, Some(into), true),
            Self::Reset { name } => ("Reset", vec![name], None, false),
        };
        let renaming = Renaming { kind, workspace, names, new_name: new_name.clone(), may_merge };
        let old: Vec<String> = owner.request(AdminRequest::ChooseName(renaming)).await?;
        let to = new_name
            .as_ref()
            .map(|name| format!(" {} {name}", if may_merge { "into" } else { "to" }));
        let text = format!("{verb} {}{}.", old.join(", "), to.unwrap_or_default());
        owner.show(&json!({"names": old, "new_name": new_name}), printable(&text))
    }
}
