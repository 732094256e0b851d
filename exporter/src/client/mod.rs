//! This machine as a sender: its name, its login, and which receiver it sends to.

mod credentials;
pub mod forecast;
mod home;
mod invitation;
mod machine;
mod remote;
mod resolve;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Result;
use tokenledger_proto::Names;

use crate::{Agent, Certificates, Commands, Options, claude_dirs};
pub use credentials::{Credentials, service_token};
pub use home::Home;
pub use invitation::InvitationCode;
pub use machine::Machine;
pub use remote::{Refused, Remote};
pub use resolve::{block_on, ensure_not_taken, reachable};

/// A home, and the settings that bear on sending.
#[derive(Clone)]
pub struct Client<'a> {
    pub home: &'a Home,
    pub endpoint: Option<String>,
    pub protocol: Option<&'a str>,
    pub certificates: Certificates,
    /// Empty for the usual ones.
    pub claude_dirs: &'a [PathBuf],
    /// As [`Agent::checked_choice`] gives them.
    pub agents: &'a [String],
    pub agent_dirs: &'a BTreeMap<String, Vec<PathBuf>>,
    pub machine: Option<&'a str>,
    pub is_strict: bool,
    pub titles: bool,
    pub ticket_from_prompt: bool,
    pub programs: &'a [String],
    pub own_ledger: OwnLedger,
}

/// The ledger that this home has or could have. The functions read the receiver's files, which
/// this crate does not know.
#[derive(Clone)]
pub struct OwnLedger {
    /// Where its receiver is set to listen for this machine.
    pub http: String,
    pub grpc: String,
    /// Even for this machine.
    pub has_tls: bool,
    pub requires_token: bool,
    pub is_on_server: bool,
    pub embedded_dir: fn(&Home) -> PathBuf,
    pub was_ever_opened: fn(&Home) -> bool,
    pub has_issued: fn(&Home, &str) -> bool,
    pub receiver: fn(&Home) -> Option<OwnReceiver>,
}

/// This home's receiver, while it runs.
pub struct OwnReceiver {
    pub http: SocketAddr,
    /// Where, and with what token, this home's commands reach it.
    pub local: SocketAddr,
    pub token: String,
    /// What it asks of this machine's other programs.
    pub has_tls: bool,
    pub requires_token: bool,
}

impl Client<'_> {
    /// With a salt and a machine id that are made if there are none.
    pub fn options(&self) -> Result<Options> {
        self.options_with(&self.salt(Home::salt)?, &Machine::of(self.home)?)
    }

    /// The same for a command that changes nothing.
    pub fn dry_run_options(&self) -> Result<Options> {
        self.options_with(&self.salt(Home::salt_for_dry_run)?, &Machine::without_saving(self.home)?)
    }

    fn options_with(&self, salt: &str, machine: &Machine) -> Result<Options> {
        Ok(Options {
            claude_dirs: claude_dirs(self.claude_dirs),
            agents: Vec::new(),
            dir: self.home.exporter(),
            machine: machine.name(self.machine),
            machine_id: machine.id(),
            names: Names::new(salt.as_bytes(), self.is_strict),
            titles: self.titles,
            ticket_from_prompt: self.ticket_from_prompt,
            commands: Commands::new(self.programs)?,
        })
    }

    /// The other coding agents whose usage may go to this home's own ledger, or else to another.
    pub fn agents_for(&self, is_own_ledger: bool) -> Vec<Agent> {
        Agent::chosen(self.agents, self.agent_dirs, is_own_ledger)
    }

    pub fn machine_name(&self) -> Result<String> {
        Ok(Machine::of(self.home)?.name(self.machine))
    }

    pub fn own_receiver(&self) -> Option<OwnReceiver> {
        (self.own_ledger.receiver)(self.home)
    }
}
