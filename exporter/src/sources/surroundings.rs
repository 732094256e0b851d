//! What a pass learns from outside the transcripts, once however many of them ask.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use foldhash::HashMap;
use tokenledger_proto::MachineId;

use super::claude_code::SignInCache;
use crate::Checkout;

pub(crate) struct Surroundings {
    checkouts: Mutex<HashMap<PathBuf, Checkout>>,
    pub(super) sign_ins: SignInCache,
}

impl Surroundings {
    /// Only with `saves` is anything remembered for later passes.
    pub(crate) fn new(saves: bool) -> Self {
        Self { checkouts: Mutex::default(), sign_ins: SignInCache::new(saves) }
    }

    pub(super) fn checkout(&self, dir: &Path, machine: &MachineId) -> Checkout {
        let mut known = self.checkouts.lock().expect("no panic while locked");
        known.entry(dir.to_owned()).or_insert_with(|| Checkout::of(dir, machine)).clone()
    }
}
