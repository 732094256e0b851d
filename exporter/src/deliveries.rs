//! Which destination has what. The outbox feeds one destination at a time; turning to another, or
//! finding that a ledger has gone back in time, asks for a resend.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tokenledger_files::{durable, versioned};
use tokenledger_proto::Names;
use tokenledger_proto::ledger::{Identity, Receipt};

use crate::resend::{self, Bookmark};
use crate::state::State;
use crate::{Control, Destination, Status, Trust};

const FILE: &str = "destinations.json";
const VERSION: u32 = 1;
/// A destination that is forgotten gets everything if it is used again.
const MAX_DESTINATIONS: usize = 16;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Saved {
    /// Nothing has left the outbox yet, so the first destination lacks nothing.
    is_unused: bool,
    /// A ledger's id, or for any other back end its address.
    current: Option<String>,
    /// The address at which that was last reached.
    address: String,
    /// Until there is a `current`: the same for state that kept no such record, as its status has it.
    former_address: String,
    /// Tells apart the salts that names were hashed with. Empty without strict privacy.
    salt: String,
    destinations: BTreeMap<String, Stream>,
}

/// The numbered uploads to one destination, since it was last sent everything.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stream {
    epoch: String,
    pub(crate) id: u64,
    /// The numbers below this were acknowledged.
    pub(crate) acknowledged: u64,
    next: u64,
}

impl Stream {
    fn new(epoch: &str) -> Self {
        Self { epoch: epoch.to_owned(), id: fastrand::u64(..), acknowledged: 0, next: 0 }
    }
}

/// Whether the exporter in `dir` last sent to its own home's ledger, which may since be gone.
/// `None` if it has no record of that.
pub(crate) fn last_sent_to_own_ledger(dir: &Path) -> Option<bool> {
    let Saved { current, address, .. } = Deliveries::read(dir).saved;
    current.map(|_| address == Destination::OWN_ADDRESS)
}

pub(crate) struct Deliveries {
    dir: PathBuf,
    saved: Saved,
}

impl Deliveries {
    /// Changes nothing on disk. Without a sound file, nothing is known to be anywhere.
    pub(crate) fn read(dir: &Path) -> Self {
        let is_unused = !dir.join(FILE).exists() && !State::exists(dir);
        let saved = versioned::read_if_sound(&dir.join(FILE), VERSION);
        let blank = || {
            let former = Destination::new(&Status::read(dir).profile.endpoint, Default::default());
            let former_address = former.map(|former| former.address()).unwrap_or_default();
            Saved { is_unused, former_address, ..Saved::default() }
        };
        Self { dir: dir.to_owned(), saved: saved.unwrap_or_else(blank) }
    }

    /// For the holder of the exporter's directory, before it reads anything.
    pub(crate) fn open(dir: &Path) -> Self {
        let deliveries = Self::read(dir);
        if !dir.join(FILE).exists() {
            deliveries.save_counts();
        }
        deliveries
    }

    /// Whether history has gone elsewhere than to `destination`, as far as its address tells.
    pub(crate) fn is_elsewhere(&self, destination: &Destination) -> bool {
        !self.saved.is_unused && self.saved.address != destination.address()
    }

    pub(crate) fn is_current(&self, key: &str) -> bool {
        self.saved.current.as_deref() == Some(key)
    }

    /// Turns to the ledger `identity`, and returns the stream to ask it about.
    pub(crate) fn reach_ledger(
        &mut self,
        identity: &Identity,
        at: &Destination,
    ) -> io::Result<Stream> {
        // An upgrade alone must not bring back what an owner deleted.
        let is_as_before = at.trust() == Trust::Own || at.address() == self.saved.former_address;
        self.saved.is_unused |=
            self.saved.current.is_none() && is_as_before && identity.has_unrecorded_deletions;
        self.turn_to(&identity.ledger, Some(&identity.epoch), at)?;
        Ok(self.saved.destinations[&identity.ledger].clone())
    }

    /// Turns to whatever took an upload at `at`: the ledger `id`, or a back end that has none.
    pub(crate) fn reach(&mut self, id: Option<&str>, at: &Destination) -> io::Result<()> {
        self.turn_to(id.unwrap_or(&at.address()), None, at)
    }

    fn turn_to(&mut self, key: &str, epoch: Option<&str>, at: &Destination) -> io::Result<()> {
        let mut next = Saved {
            is_unused: false,
            current: Some(key.to_owned()),
            address: at.address(),
            ..self.saved.clone()
        };
        if let Some(left) = self.saved.current.as_ref().filter(|left| *left != key)
            && let Err(error) = Bookmark::place(&self.dir, left)
        {
            tracing::debug!("the last destination will get everything again: {error:#}");
        }
        match next.destinations.get(key) {
            Some(known) if epoch.is_some_and(|epoch| epoch != known.epoch) => {
                resend::request_all(&self.dir)?;
                next.destinations.remove(key);
            }
            Some(_) if self.is_current(key) => {}
            Some(_) => resend::request_missing(&self.dir, key)?,
            None if self.saved.is_unused => {}
            None => resend::request_all(&self.dir)?,
        }
        if !next.destinations.contains_key(key) {
            durable::remove(&resend::bookmark_path(&self.dir, key))?;
            if next.destinations.len() >= MAX_DESTINATIONS
                && let Some((forgotten, _)) = next.destinations.pop_first()
            {
                durable::remove(&resend::bookmark_path(&self.dir, &forgotten))?;
            }
            next.destinations.insert(key.to_owned(), Stream::new(epoch.unwrap_or_default()));
        }
        self.save(next)
    }

    /// The current ledger lacks something that it acknowledged.
    pub(crate) fn start_again(&mut self) -> io::Result<()> {
        resend::request_all(&self.dir)?;
        let mut next = self.saved.clone();
        if let Some(stream) = next.current.as_ref().and_then(|key| next.destinations.get_mut(key)) {
            *stream = Stream::new(&stream.epoch);
        }
        self.save(next)
    }

    /// A login brings the workspace's salt. A hash cannot be salted anew, so the transcripts are
    /// read again, and this machine's hashes then agree with the other members'.
    pub(crate) fn note_salt(&mut self, names: &Names) -> io::Result<()> {
        if !names.is_strict() {
            return Ok(());
        }
        let salt = names.hash("");
        if !self.saved.salt.is_empty() && self.saved.salt != salt {
            Control::new(&self.dir).request_resync()?;
        }
        self.save(Saved { salt, ..self.saved.clone() })
    }

    /// The receipt for the next upload.
    pub(crate) fn number(&mut self) -> Option<Receipt> {
        let stream = self.stream()?;
        let receipt = Receipt { stream: stream.id, first: stream.acknowledged, last: stream.next };
        stream.next += 1;
        self.save_counts();
        Some(receipt)
    }

    pub(crate) fn acknowledge(&mut self, receipt: Receipt) {
        if let Some(stream) = self.stream().filter(|stream| stream.id == receipt.stream) {
            stream.acknowledged = receipt.last + 1;
            self.save_counts();
        }
    }

    fn stream(&mut self) -> Option<&mut Stream> {
        self.saved.destinations.get_mut(self.saved.current.as_ref()?)
    }

    fn save(&mut self, next: Saved) -> io::Result<()> {
        if next != self.saved {
            durable::replace(&self.dir.join(FILE), &[&versioned::encode(VERSION, &next)?])?;
            self.saved = next;
        }
        Ok(())
    }

    /// A full disk must not stop the sending that frees it, and a file that a power cut empties
    /// only causes a resend.
    fn save_counts(&self) {
        let save = || {
            durable::replace_unsynced(
                &self.dir.join(FILE),
                &[&versioned::encode(VERSION, &self.saved)?],
            )
        };
        if let Err(error) = save() {
            tracing::debug!("cannot write {FILE}: {error}");
        }
    }
}
