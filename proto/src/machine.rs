//! A machine's random id. It never leaves the machine; only what is derived from it does.

use crate::{Names, account};

#[derive(Clone)]
pub struct MachineId {
    id: String,
    paths: Names,
}

impl MachineId {
    pub fn new(id: &str) -> Self {
        let salt = account::hash("tokenledger paths", id, "");
        Self { id: id.to_owned(), paths: Names::new(salt.as_bytes(), true) }
    }

    /// What proves to one ledger that this is the same machine. It is of no use at another.
    pub fn key_for(&self, ledger: &str) -> String {
        account::hash("tokenledger machine", &self.id, ledger)
    }

    /// A hash that nobody else can test a guess against. A ledger keeps the greater of two hashes
    /// of one file, so this one starts high, and replaces one that was made with a shared salt.
    pub fn hash_path(&self, path: &str) -> String {
        let mut hash = self.paths.hash(path);
        hash.replace_range(2..6, "ffff");
        hash
    }

    /// Stands for one directory. Those of one machine agree up to the hyphen.
    pub fn checkout_id(&self, path: &str) -> String {
        format!("{}-{}", &self.paths.hash("")[2..10], &self.paths.hash(&format!("/{path}"))[2..14])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_derived_depends_on_the_machine_and_on_the_ledger() {
        let (one, other) = (MachineId::new("one"), MachineId::new("other"));
        assert_eq!(one.hash_path("/a"), MachineId::new("one").hash_path("/a"));
        assert_ne!(one.hash_path("/a"), one.hash_path("/A"));
        assert_ne!(one.hash_path("/a"), other.hash_path("/a"));
        assert_ne!(one.key_for("ledger"), one.key_for("another"));
        assert_ne!(one.key_for("ledger"), other.key_for("ledger"));
    }
}
