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

pub use super::people::{Imported, Listed, Merge, NO_SEAT, PeopleRequest, RosterEntry, SeatPrice};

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
    /// As in its check-ins. It tells a machine that has been here before.
    #[serde(default)]
    pub machine_key: Option<String>,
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
        /// The address of the person whom its machines are bound to.
        person: Option<String>,
    },
    /// A list of [`Named`] [`OpenInvitation`].
    ListInvitations {
        workspace: Option<String>,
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
        /// An address.
        person: Option<String>,
    },
    /// Cancels an invitation, also by its id, or turns an applicant away.
    CancelCode {
        code: String,
    },
    /// An [`IssuedToken`].
    CreateToken {
        name: String,
        workspace: Option<String>,
        role: Role,
    },
    /// A list of [`Named`] [`TokenInfo`].
    ListHolders {
        workspace: Option<String>,
    },
    /// A list of [`TokenInfo`]: the machines named, or with no names all that are logged in.
    SetReading {
        names: Option<Vec<String>>,
        workspace: Option<String>,
        may_read: bool,
    },
    /// A [`Named`] [`TokenInfo`].
    Bind {
        name: String,
        workspace: Option<String>,
        /// An address. Without one, the machine becomes nobody's.
        person: Option<String>,
        is_for_all_time: bool,
    },
    /// A [`Named`] [`ListedViewer`]. It takes the place of any entry for `who`.
    AddViewer {
        /// An address, or `@` and a domain.
        who: String,
        role: ViewerRole,
        workspace: Option<String>,
        teams: Vec<String>,
    },
    /// A list of [`Named`] [`ListedViewer`].
    ListViewers,
    /// A [`ViewerRemoval`].
    RemoveViewer {
        /// As it was added, or its id.
        who: String,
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
    People(PeopleRequest),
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

#[derive(Serialize, Deserialize)]
pub struct OpenInvitation {
    pub id: String,
    pub workspace: String,
    pub uses_left: u32,
    pub expires: Timestamp,
    /// Whom its machines are bound to, if anyone.
    pub person: String,
}

/// Something that may be a person's.
#[derive(Serialize, Deserialize)]
pub struct Named<T> {
    #[serde(flatten)]
    pub item: T,
    /// Their name on the roster, or else their id. Empty if it is nobody's.
    pub owner: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ViewerRole {
    /// Sees the ledger, or all of one workspace. It gives no owner's commands.
    Owner,
    Team,
    #[serde(rename = "self")]
    Own,
}

#[derive(Serialize, Deserialize)]
pub struct ListedViewer {
    pub id: String,
    /// With its `@`. Empty in an entry for an address.
    pub domain: String,
    /// Empty for a domain, and where no team's workspace is meant.
    pub person: String,
    pub role: ViewerRole,
    /// Empty for the whole ledger.
    pub workspace: String,
    pub teams: Vec<String>,
    pub added: Timestamp,
}

#[derive(Serialize, Deserialize)]
pub struct ViewerRemoval {
    pub id: String,
    /// The domains whose entries still admit the address, or may if it was removed by its id.
    pub domains: Vec<String>,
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
    /// Passes on the usage of many people, machines and accounts, and reads nothing.
    Relay,
    /// Only reads `/metrics`.
    Scraper,
    /// Administers the ledger about every workspace, and cannot send usage.
    Owner,
}

impl Role {
    pub fn word(self) -> &'static str {
        match self {
            Self::Machine => "machine",
            Self::Service => "service",
            Self::Relay => "relay",
            Self::Scraper => "scraper",
            Self::Owner => "owner",
        }
    }
}

/// Whoever has one token.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TokenInfo {
    pub name: String,
    pub role: Role,
    /// Empty for an owner and a scraper.
    pub workspace: String,
    pub os: String,
    /// Where it logged in from.
    pub address: String,
    pub created: Timestamp,
    pub revoked: Option<Timestamp>,
    /// Whether a machine may read the ledger, as far as its workspace and person allow.
    #[serde(default)]
    pub may_read: bool,
    /// Whom a team's machine is bound to, if anyone.
    #[serde(default)]
    pub person: String,
    /// The binding replaces all earlier ones.
    #[serde(default)]
    pub is_for_all_time: bool,
    /// Of the machine's key, if it gave one when it logged in.
    #[serde(default)]
    pub key_hash: String,
}

impl TokenInfo {
    pub(crate) fn new(name: String, role: Role, workspace: String) -> Self {
        Self {
            name,
            role,
            workspace,
            os: String::new(),
            address: String::new(),
            created: Timestamp::now(),
            revoked: None,
            may_read: false,
            person: String::new(),
            is_for_all_time: false,
            key_hash: String::new(),
        }
    }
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
