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
    decisions: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Saved<T> {
    key: String,
    answer: T,
}

impl Memo {
    /// `question` must spell out all that the answer depends on, apart from the ledger in `folder`,
    /// the copy of its `decisions`, and the files that are `inputs`. Make it before the answer, which
    /// may not show an input that changes later.
    pub fn new(folder: &Path, decisions: PathBuf, question: &str, inputs: &[PathBuf]) -> Self {
        let stamps = Vec::from_iter(inputs.iter().map(|path| place::file_stamp(path)));
        Self { layout: Layout::new(folder), question: format!("{question}{stamps:?}"), decisions }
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
        let Self { layout, question, decisions } = self;
        let ledger = (FileId::at(&layout.manifest()), place::stamp(&layout.data));
        digest(&format!("{question}{ledger:?}{:?}", place::file_stamp(decisions)))
    }
}

pub(super) fn forget(layout: &Layout) {
    // On a disk that cannot be written, the ledger does not change either.
    let _ = fs::remove_file(layout.memo());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_input_that_changed_while_the_answer_was_made_spoils_it_and_the_ledgers_own_files_do_not()
    {
        let dir = tempfile::tempdir().unwrap();
        let [prices, decisions] = ["prices.toml", "decisions"].map(|name| dir.path().join(name));
        let memo =
            || Memo::new(dir.path(), decisions.clone(), "daily", std::slice::from_ref(&prices));
        for (changed, recalled) in [(&prices, None), (&decisions, Some(7))] {
            let asked = memo();
            fs::write(changed, "new").unwrap();
            asked.keep(&7).unwrap();
            assert_eq!(memo().recall::<u32>(), recalled);
        }
        fs::write(&decisions, "newer").unwrap();
        assert_eq!(memo().recall::<u32>(), None);
    }
}
