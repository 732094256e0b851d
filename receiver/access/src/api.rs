//! What `login` and owners' commands say to a receiver, as JSON over its HTTP port.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
pub use tokenledger_store::decisions::billing::Correction;
pub use tokenledger_store::decisions::deletions::Deletion;
pub use tokenledger_store::decisions::names::{Account, NameKind};
pub use tokenledger_store::decisions::plans::Plans;
pub use tokenledger_store::decisions::selection::{Found, Selection};
pub use tokenledger_store::last_seen::{LastSeen, MeterSeen};
use tokenledger_store::{Workspace, WorkspaceKind};

/// POST an [`Application`], and get an [`Admission`].
pub const LOGIN: &str = "/access/v1/login";
/// GET with a token gives its [`Membership`], or `null` while it waits for approval. DELETE
/// revokes it.
pub const MEMBERSHIP: &str = "/access/v1/membership";
/// POST with a machine's token gives its [`LastSeen`]. Where none is needed, `?machine=` names it.
pub const ARRIVALS: &str = "/access/v1/arrivals";
/// POST an [`AdminRequest`] with an owner's token.
pub const OWNER: &str = "/access/v1/owner";

#[derive(Clone, Serialize, Deserialize)]
pub struct Application {
    /// An owner's invitation. Without one, the machine waits for approval.
    pub code: Option<String>,
    pub name: String,
    pub os: String,
    /// The machine's earlier token, which the new one replaces.
    pub previous_token: Option<String>,
    /// Asks for the name that goes with `previous_token`, which an owner may have changed.
    #[serde(default)]
    pub keeps_name: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Admission {
    pub token: String,
    /// What an owner must approve before the token works.
    pub approval: Option<IssuedCode>,
}

#[derive(Serialize, Deserialize)]
pub struct IssuedCode {
    pub code: String,
    pub expires: Timestamp,
}

#[derive(Serialize, Deserialize)]
pub struct Membership {
    pub workspace: String,
    pub machine: String,
    pub salt: String,
}

/// What an owner can ask for. Each says what it answers with, if anything.
#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "order", rename_all = "snake_case", deny_unknown_fields)]
pub enum AdminRequest {
    /// A list of [`WorkspaceListing`].
    ListWorkspaces,
    CreateWorkspace {
        workspace: String,
        terms: Terms,
    },
    ChangeWorkspace {
        workspace: String,
        terms: Terms,
    },
    /// How many addresses are then listed.
    ChangeAllowlist {
        workspace: String,
        add: Vec<String>,
        remove: Vec<String>,
        clear: bool,
    },
    Unpin {
        workspace: String,
    },
    /// What was [`Found`].
    DeleteWorkspace {
        workspace: String,
        dry_run: bool,
    },
    /// An [`Invitation`].
    Invite {
        workspace: Option<String>,
        uses: u32,
        valid_seconds: u32,
    },
    /// The [`Applicant`] that printed the code.
    Inspect {
        code: String,
        workspace: Option<String>,
    },
    /// A [`TokenInfo`].
    Approve {
        code: String,
        workspace: Option<String>,
        name: Option<String>,
    },
    /// Cancels an invitation, or turns an applicant away.
    CancelCode {
        code: String,
    },
    /// An [`IssuedToken`].
    CreateToken {
        name: String,
        workspace: Option<String>,
        owner: bool,
    },
    /// A list of [`TokenInfo`].
    ListHolders {
        workspace: Option<String>,
    },
    /// A [`TokenInfo`].
    Rename {
        name: String,
        workspace: Option<String>,
        new_name: String,
    },
    /// A [`TokenInfo`].
    Revoke {
        name: String,
        workspace: Option<String>,
    },
    /// What was [`Found`].
    DeleteRows {
        selection: Selection,
        dry_run: bool,
    },
    /// A list of [`Deletion`].
    ListDeletions,
    /// A list of [`Deletion`]: the one, in each workspace that had it.
    LiftDeletion {
        id: String,
    },
    /// A [`RetentionReport`]. Without `days` it changes nothing.
    Retention {
        days: Option<u32>,
        /// The owner has seen the cutoff by the clock, and agrees.
        trusts_clock: bool,
        dry_run: bool,
    },
    /// A list of [`Account`].
    ListAccounts,
    /// The names that went.
    ChooseName(Renaming),
    /// A list of [`Plans`].
    ListPlans,
    /// The [`Plans`] that then apply. With no change, the present plan is taken to have always been.
    ChangePlan {
        workspace: String,
        /// Empty for the workspace's.
        account: String,
        change: Option<PlanChange>,
    },
    /// What was [`Corrected`]. The ledger chooses the id, and the workspace if that is empty.
    CorrectBilling(Correction),
    /// A list of [`Correction`].
    ListCorrections,
    /// The [`Correction`].
    UndoCorrection {
        id: u32,
        workspace: Option<String>,
    },
    /// What was [`Found`] under the old names.
    MergeMachines {
        names: Vec<String>,
        into: String,
        workspace: Option<String>,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Renaming {
    pub kind: NameKind,
    pub workspace: Option<String>,
    pub names: Vec<String>,
    /// Without one, each gets its own name back.
    pub new_name: Option<String>,
    /// The new name may be in use.
    pub may_merge: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Corrected {
    pub correction: Correction,
    pub requests: u64,
}

#[derive(Serialize, Deserialize)]
pub struct RetentionReport {
    /// 0 keeps rows for ever.
    pub days: u32,
    /// Rows from before this are not kept.
    pub cutoff: Option<Timestamp>,
    /// What a new retention deletes at once.
    #[serde(flatten)]
    pub found: Found,
}

/// What is absent is as the plan before had it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PlanChange {
    pub name: Option<String>,
    /// For a month; 0 for none.
    pub price_usd: f64,
    pub renewal_day: Option<u8>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

/// A workspace's settings. What is absent stays as it is.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Terms {
    pub kind: Option<WorkspaceKind>,
    pub plan_name: Option<String>,
    /// For a month; 0 takes it away.
    pub plan_price_usd: Option<f64>,
    pub renewal_day: Option<u8>,
    pub timezone: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct WorkspaceListing {
    #[serde(flatten)]
    pub plan: Workspace,
    /// Of machines and services, less those revoked.
    pub tokens: usize,
    pub pinned: bool,
    pub allowed_emails: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Invitation {
    pub workspace: String,
    pub uses: u32,
    #[serde(flatten)]
    pub code: IssuedCode,
}

/// The name and OS are the machine's own words.
#[derive(Serialize, Deserialize)]
pub struct Applicant {
    pub name: String,
    pub os: String,
    pub address: String,
    /// The one that it would join.
    pub workspace: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Machine,
    Service,
    /// Administers the ledger about every workspace, and cannot send usage.
    Owner,
}

/// Whoever has one token.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TokenInfo {
    pub name: String,
    pub role: Role,
    /// Empty for an owner.
    pub workspace: String,
    pub os: String,
    /// Where it logged in from.
    pub address: String,
    pub created: Timestamp,
    pub revoked: Option<Timestamp>,
}

#[derive(Serialize, Deserialize)]
pub struct IssuedToken {
    pub token: String,
    #[serde(flatten)]
    pub holder: TokenInfo,
}

/// Part of a deletion in the ledger that a machine comes from.
#[derive(Serialize, Deserialize)]
pub struct DeletionPiece {
    pub deletion: Deletion,
    pub keys: Vec<(u64, i64)>,
    pub is_last: bool,
}
