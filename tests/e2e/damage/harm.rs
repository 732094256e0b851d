//! Damages a ledger's files.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::Sandbox;

#[derive(Debug, Clone, Copy)]
pub enum Harm {
    Empty,
    Halve,
    Zero,
    Delete,
}

impl Harm {
    pub const ALL: [Self; 4] = [Self::Empty, Self::Halve, Self::Zero, Self::Delete];

    pub fn to(self, file: &Path) {
        let bytes = fs::read(file).unwrap();
        match self {
            Self::Empty => fs::write(file, []),
            Self::Halve => fs::write(file, &bytes[..bytes.len() / 2]),
            Self::Zero => fs::write(file, vec![0; bytes.len()]),
            Self::Delete => fs::remove_file(file),
        }
        .unwrap();
    }
}

pub fn children(folder: &Path) -> Vec<PathBuf> {
    let mut all: Vec<_> = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()).collect();
    all.sort();
    all
}

pub fn table_folder(sandbox: &Sandbox, table: &str) -> PathBuf {
    super::engine_folder(sandbox).join("data/ledger").join(table)
}

/// The folders of a table's parts, merged ones included.
pub fn parts(sandbox: &Sandbox, table: &str) -> Vec<PathBuf> {
    let mut parts = children(&table_folder(sandbox, table));
    parts.retain(|part| {
        let name = part.file_name().unwrap().to_str().unwrap();
        !name.contains("tmp") && part.join("checksums.txt").exists()
    });
    parts
}

/// Harms one file of one part of the requests in a stopped ledger, or removes the part. Says what
/// it did, if there was a part.
pub fn a_random_part(sandbox: &Sandbox, random: &mut fastrand::Rng) -> Option<String> {
    let part = random.choice(parts(sandbox, "request_facts"))?;
    if random.u8(..4) == 0 {
        fs::remove_dir_all(&part).unwrap();
        return Some(format!("removed {}", part.display()));
    }
    let (file, harm) = (random.choice(children(&part))?, random.choice(Harm::ALL)?);
    harm.to(&file);
    Some(format!("{harm:?} {}", file.display()))
}
