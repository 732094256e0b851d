//! Counts what was not understood in one transcript.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokenledger_proto::Names;
use tokenledger_proto::records::SkippedLines;

use super::{Found, clean};
use crate::Options;

/// Unknown types beyond this many in one file are counted together.
const MAX_UNKNOWN_TYPES: usize = 32;
/// In place of a type, for a whole file. No keyword has a space.
const WHOLE_FILE: &str = " ";

/// Running totals. Version 1 of the exporter's journal holds them, so the fields cannot change.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Skipped {
    damaged_lines: u64,
    unknown_types: BTreeMap<String, u64>,
}

impl Skipped {
    pub(super) fn damaged_line(&mut self, found: &mut Found) {
        self.damaged_lines += 1;
        found.damaged_lines += 1;
    }

    pub(super) fn unknown_type(&mut self, kind: &str, names: &Names, found: &mut Found) {
        let types = &mut self.unknown_types;
        let mut name = names.name(&clean::keyword(kind));
        if name.is_empty() || (types.len() >= MAX_UNKNOWN_TYPES && !types.contains_key(&name)) {
            name = "other".to_owned();
        }
        *types.entry(name).or_default() += 1;
        found.unknown_lines += 1;
    }

    pub(super) fn unknown_format(&mut self, found: &mut Found) {
        self.unknown_types.insert(WHOLE_FILE.into(), 1);
        found.unknown_files += 1;
    }

    /// Adds the totals that `found` has changed. `file` is a hash that stands for the transcript.
    pub(super) fn report(
        &self,
        sender: &str,
        (file, time): (u64, Timestamp),
        options: &Options,
        found: &mut Found,
    ) {
        let mut add = |reason: &str, record_type: &str, lines| {
            let file_id = options.machine_id.hash_path(&format!("{file:x}"));
            let (reason, record_type) = (reason.to_owned(), record_type.to_owned());
            let total = SkippedLines { time, file_id, reason, record_type, lines };
            found.records.add_from(sender, &total);
        };
        if found.damaged_lines > 0 {
            add("damaged", "", self.damaged_lines);
        }
        if found.unknown_lines + found.unknown_files > 0 {
            for (name, lines) in &self.unknown_types {
                match name.as_str() {
                    WHOLE_FILE => add("unknown_format", "", *lines),
                    name => add("unknown_type", name, *lines),
                }
            }
        }
    }
}
