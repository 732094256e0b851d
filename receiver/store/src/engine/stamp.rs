//! Remembers that a file passed its check, for as long as the file stays as it was.

use std::fs;
use std::io;
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

const FORMAT_VERSION: u32 = 1;

/// Any write, and any file put in its place, gives another change time or inode. Unlike the
/// modification time, neither can be set.
#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Stamp {
    version: u32,
    /// The hash that it was checked against.
    pin: String,
    size: u64,
    modified: Timestamp,
    changed: Timestamp,
    inode: u64,
}

impl Stamp {
    pub(super) fn of(file: &Path, pin: &str) -> io::Result<Self> {
        let metadata = fs::metadata(file)?;
        let modified = Timestamp::try_from(metadata.modified()?).map_err(io::Error::other)?;
        #[cfg(unix)]
        let (changed, inode) = {
            use std::os::unix::fs::MetadataExt;
            let changed = Timestamp::new(metadata.ctime(), metadata.ctime_nsec() as i32);
            (changed.map_err(io::Error::other)?, metadata.ino())
        };
        #[cfg(not(unix))]
        let (changed, inode) = (modified, 0);
        let (pin, size) = (pin.to_owned(), metadata.len());
        Ok(Self { version: FORMAT_VERSION, pin, size, modified, changed, inode })
    }

    /// A second write within one tick of the file system's clock would leave the same stamp.
    pub(super) fn outlast_tick(&self) {
        let keeps_whole_seconds = self.changed.subsec_nanosecond() == 0;
        let tick = Duration::from_millis(if keeps_whole_seconds { 2000 } else { 20 });
        if Timestamp::now().duration_since(self.changed).unsigned_abs() < tick {
            std::thread::sleep(tick);
        }
    }

    pub(super) fn is_saved_in(&self, folder: &Path, file: &Path) -> bool {
        let saved = fs::read(folder.join(name_for(file))).unwrap_or_default();
        serde_json::from_slice::<Self>(&saved).is_ok_and(|saved| saved == *self)
    }

    /// A stamp that is torn matches nothing, so this need not be atomic.
    pub(super) fn save_in(&self, folder: &Path, file: &Path) -> io::Result<()> {
        fs::create_dir_all(folder)?;
        fs::write(folder.join(name_for(file)), serde_json::to_vec(self)?)
    }
}

fn name_for(file: &Path) -> String {
    format!("checked-{:016x}.json", xxhash_rust::xxh3::xxh3_64(file.as_os_str().as_encoded_bytes()))
}
