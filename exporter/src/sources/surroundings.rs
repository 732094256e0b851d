//! What a pass learns from outside the transcripts, once however many of them ask.

use std::any::{Any, TypeId};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use tokenledger_proto::MachineId;

use super::claude_code::SignInCache;
use crate::Checkout;

pub(crate) struct Surroundings {
    checkouts: Mutex<HashMap<PathBuf, Checkout>>,
    pub(super) sign_ins: SignInCache,
    shared: Mutex<HashMap<TypeId, Arc<dyn Any + Send + Sync>>>,
}

impl Surroundings {
    /// Only with `saves` is anything remembered for later passes.
    pub(crate) fn new(saves: bool) -> Self {
        Self {
            checkouts: Mutex::default(),
            sign_ins: SignInCache::new(saves),
            shared: Mutex::default(),
        }
    }

    /// A source's own `T`, which is made once in a pass.
    pub(super) fn shared<T: Any + Send + Sync>(&self, make: impl FnOnce() -> T) -> Arc<T> {
        let mut shared = self.shared.lock().expect("no panic while locked");
        let value = shared.entry(TypeId::of::<T>()).or_insert_with(|| Arc::new(make()));
        Arc::clone(value).downcast().expect("each is kept under its own type")
    }

    pub(super) fn checkout(&self, dir: &Path, machine: &MachineId) -> Checkout {
        let mut known = self.checkouts.lock().expect("no panic while locked");
        known.entry(dir.to_owned()).or_insert_with(|| Checkout::of(dir, machine)).clone()
    }
}
