//! One answer, kept beside a closed ledger so that asking again need not start the engine.
//!
//! It is removed whenever the ledger is opened, so it cannot outlast a change or a deletion.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokenledger_files::{durable, versioned};

use super::layout::Layout;
use crate::place::{self, FileId};
use crate::resolve::digest;

const VERSION: u32 = 1;

pub struct Memo {
    layout: Layout,
    question: String,
}

#[derive(Serialize, Deserialize)]
struct Saved<T> {
    key: String,
    answer: T,
}

impl Memo {
    /// `question` must spell out all that the answer depends on, apart from the ledger in `folder`
    /// and the files that are `inputs`.
    pub fn new(folder: &Path, question: &str, inputs: &[PathBuf]) -> Self {
        let stamps = Vec::from_iter(inputs.iter().map(|path| place::file_stamp(path)));
        Self { layout: Layout::new(folder), question: format!("{question}{stamps:?}") }
    }

    pub fn recall<T: DeserializeOwned>(&self) -> Option<T> {
        let saved: Saved<T> = versioned::read_if_sound(&self.layout.memo(), VERSION)?;
        (saved.key == self.key()).then_some(saved.answer)
    }

    /// The caller has closed the ledger, and has kept others from opening it since the answer.
    pub fn keep(&self, answer: &impl Serialize) -> io::Result<()> {
        let saved = versioned::encode(VERSION, &Saved { key: self.key(), answer })?;
        durable::replace_unsynced(&self.layout.memo(), &[&saved])
    }

    /// The files show damage, a copy laid over them, and what an earlier version has done.
    fn key(&self) -> String {
        let Self { layout, question } = self;
        let files = (FileId::at(&layout.manifest()), place::stamp(&layout.data));
        digest(&format!("{question}{files:?}"))
    }
}

pub(super) fn forget(layout: &Layout) {
    // On a disk that cannot be written, the ledger does not change either.
    let _ = fs::remove_file(layout.memo());
}
