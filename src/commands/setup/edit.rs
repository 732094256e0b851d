//! Shows and makes the change to one settings file.

use anyhow::Result;
use tokenledger_proto::wording::printable;
use tokenledger_setup::settings::{Receipt, SettingsFile, changes};

use super::Args;

/// One file, and what is to become of it.
pub(super) struct Edit {
    pub(super) file: SettingsFile,
    /// The same file without `setup`.
    pub(super) bare: SettingsFile,
    pub(super) wanted: SettingsFile,
}

impl Edit {
    pub(super) fn show(&self, args: &Args) {
        if args.is_quiet {
            return;
        }
        let name = self.file.path.display();
        let changes = changes(&self.file.settings, &self.wanted.settings);
        println!("{name}{}", if changes.is_empty() { ": nothing to change" } else { ":" });
        let text = String::from_iter(changes.iter().map(ToString::to_string));
        text.lines().for_each(|line| println!("{}", printable(line)));
    }

    /// `None` if `setup` leaves nothing in the file.
    pub(super) fn receipt(&self) -> Option<Receipt> {
        let with = self.wanted.text.clone().filter(|_| self.wanted.text != self.bare.text)?;
        Some(Receipt { without: self.bare.text.clone(), with })
    }

    pub(super) fn warn_of_shared_token(&self) {
        if self.wanted.is_shared() {
            eprintln!(
                "Warning: other users can read the token in {}; `chmod 600` stops that.",
                self.wanted.path.display()
            );
        }
    }

    pub(super) fn handle(&self) -> Result<()> {
        if self.wanted.text == self.file.text {
            return Ok(());
        }
        self.file.ensure_replaceable()?;
        // A file that `setup` made holds nothing of its owner's.
        if self.bare.text.is_some()
            && let Some(backup) = self.file.back_up()?
        {
            eprintln!("The earlier file is kept as {}.", backup.display());
        }
        self.file.replace(self.wanted.text.as_deref())
    }
}
