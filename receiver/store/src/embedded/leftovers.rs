//! A write that is under way when the ledger is moved or deleted makes the folders above its part
//! again. Those would pass for another ledger, and `mv` would put the real one inside them.

use std::fs::{self, DirEntry};
use std::path::{Path, PathBuf};

use super::condition::SECOND_LOOK;
use super::layout::Layout;
use crate::place::{self, FileId};

/// A ledger's folder and those above it, as they were when it was opened.
pub(super) struct Folders(Vec<(PathBuf, Option<FileId>)>);

impl Folders {
    pub(super) fn of(layout: &Layout) -> Self {
        Self(layout.folder.ancestors().map(|path| (path.into(), FileId::at(path))).collect())
    }

    /// For when the engine has stopped. No such part was acknowledged, and a merge's sources went
    /// with the ledger.
    pub(super) fn remove_leftovers(&self, layout: &Layout) {
        // A copy that is just beginning to arrive can look the same. The stamp comes first, so that
        // whatever arrives after the look at the folder changes it.
        let before = place::stamp(&layout.folder);
        if !has_only_parts(layout) {
            return;
        }
        std::thread::sleep(SECOND_LOOK);
        if place::stamp(&layout.folder) == before && fs::remove_dir_all(&layout.data).is_ok() {
            for (path, _) in self.0.iter().take_while(|(path, id)| FileId::at(path) != *id) {
                let _ = fs::remove_dir(path);
            }
        }
    }
}

/// A ledger has a lock and definitions too, and each of its tables a file and `detached`.
fn has_only_parts(layout: &Layout) -> bool {
    let store = layout.data.join("store");
    let is_alone = |path: &Path| {
        let siblings = path.parent().into_iter().flat_map(place::entries);
        siblings.map(|entry| entry.path()).eq([path.to_owned()])
    };
    let below = |entry: DirEntry| place::entries(&entry.path());
    let is_part = |entry: DirEntry| entry.path().is_dir() && entry.file_name() != "detached";
    is_alone(&layout.data)
        && is_alone(&store)
        && place::entries(&store).flat_map(below).flat_map(below).all(is_part)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_parts_go_and_only_the_folders_that_were_made_for_them() {
        let table = "clickhouse/store/abc/abcd";
        let others = ["lock", "clickhouse/metadata", &format!("{table}/format_version.txt")];
        for other in others.map(Some).into_iter().chain([None]) {
            let home = tempfile::tempdir().unwrap();
            let layout = Layout::new(&home.path().join("data/ledger"));
            fs::create_dir_all(&layout.folder).unwrap();
            let folders = Folders::of(&layout);
            fs::rename(&layout.folder, home.path().join("away")).unwrap();
            let part = layout.folder.join(table).join("all_1_1_0");
            fs::create_dir_all(&part).unwrap();
            other.inspect(|file| fs::write(layout.folder.join(file), "").unwrap());

            folders.remove_leftovers(&layout);
            assert_eq!([part.exists(), layout.folder.exists()], [other.is_some(); 2], "{other:?}");
            assert!(home.path().join("data").exists());
        }
    }
}
