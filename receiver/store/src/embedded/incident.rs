//! One finding of damage: a folder under `set-aside` with what was taken out of the ledger, and a
//! record of what that cost. It is reported for as long as its owner keeps it.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use tokenledger_files::durable;

use super::layout::Layout;
use super::part::Contents;
use crate::{place, remains};

const RECORD: &str = "losses.json";
const VERSION: u32 = 1;

/// What one table has lost.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Loss {
    table: String,
    rows: u64,
    /// Parts that no longer tell how many rows they had.
    uncounted_parts: u64,
    days: Option<(Date, Date)>,
}

impl Loss {
    pub(super) fn add(losses: &mut Vec<Self>, table: &str, Contents { rows, days }: Contents) {
        if rows == Some(0) {
            return;
        }
        let mut loss = Self {
            table: table.into(),
            rows: rows.unwrap_or(0),
            uncounted_parts: rows.is_none().into(),
            days,
        };
        if let Some(earlier) = losses.pop_if(|earlier| earlier.table == table) {
            loss.rows += earlier.rows;
            loss.uncounted_parts += earlier.uncounted_parts;
            loss.days = days.zip(earlier.days).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1)));
        }
        losses.push(loss);
    }

    pub(super) fn is_of(&self, table: &str) -> bool {
        self.table == table
    }

    pub fn list(losses: &[Self]) -> String {
        losses.iter().map(Self::to_string).collect::<Vec<_>>().join(", ")
    }
}

impl fmt::Display for Loss {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.rows, self.uncounted_parts) {
            (1, 0) => write!(formatter, "1 row"),
            (rows, 0) => write!(formatter, "{rows} rows"),
            (0, _) => write!(formatter, "an unknown number of rows"),
            (rows, _) => write!(formatter, "over {rows} rows"),
        }?;
        write!(formatter, " of {}", self.table)?;
        match self.days {
            Some((first, last)) if first == last => write!(formatter, " ({first})"),
            Some((first, last)) => write!(formatter, " ({first} to {last})"),
            None => Ok(()),
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Incident {
    version: u32,
    pub time: Timestamp,
    pub losses: Vec<Loss>,
    #[serde(skip)]
    pub folder: PathBuf,
}

impl Incident {
    /// Touches nothing until it is given something to keep.
    pub(super) fn new(layout: &Layout) -> Self {
        let time = Timestamp::now();
        let folder = layout.set_aside().join(remains::name_at(time));
        Self { version: VERSION, time, losses: Vec::new(), folder }
    }

    /// Those that lost rows, oldest first.
    pub(super) fn all(layout: &Layout) -> Vec<Self> {
        let read = |entry: fs::DirEntry| {
            let record = fs::read(entry.path().join(RECORD)).ok()?;
            Some(Self { folder: entry.path(), ..serde_json::from_slice(&record).ok()? })
        };
        let mut all: Vec<_> = place::entries(&layout.set_aside()).filter_map(read).collect();
        all.sort_by_key(|incident| incident.time);
        all
    }

    /// All that is in an incident's `folder` but its record, which holds no row.
    pub(crate) fn remains(folder: &Path) -> Vec<PathBuf> {
        let entries = place::entries(folder).filter(|entry| entry.file_name() != RECORD);
        entries.map(|entry| entry.path()).collect()
    }

    pub(super) fn record(&mut self, losses: &[Loss]) -> io::Result<()> {
        self.losses.extend_from_slice(losses);
        fs::create_dir_all(&self.folder)?;
        let mut file = File::create(self.folder.join(RECORD))?;
        file.write_all(&serde_json::to_vec_pretty(self)?)?;
        file.sync_all()?;
        self.folder.ancestors().take(2).try_for_each(durable::sync_dir)
    }

    /// Moves `path` here, as `name`.
    pub(super) fn keep(&self, path: &Path, name: impl AsRef<Path>) -> io::Result<()> {
        let kept = self.folder.join(name);
        kept.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::rename(path, kept)
    }
}
