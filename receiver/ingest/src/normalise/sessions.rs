//! Gathers one row per session from the many requests that a batch holds of it.

use std::collections::HashMap;

use jiff::Timestamp;
use tokenledger_rows::{Batch, RowOrigin, SessionRow};

#[derive(PartialEq, Eq, Hash)]
struct Key {
    session_id: String,
    machine: String,
    is_copy: bool,
    has_project: bool,
}

struct Seen {
    /// The earliest request's time, project and branch.
    first: (Timestamp, String, String),
    last: Timestamp,
}

#[derive(Default)]
pub(super) struct Sessions(HashMap<Key, Seen>);

impl Sessions {
    pub(super) fn note(
        &mut self,
        owner: RowOrigin<'_>,
        session_id: &str,
        time: Timestamp,
        project: &str,
        branch: &str,
    ) {
        if session_id.is_empty() {
            return;
        }
        let key = Key {
            session_id: session_id.to_owned(),
            machine: owner.machine.to_owned(),
            is_copy: owner.is_copy,
            has_project: !project.is_empty(),
        };
        let this = || (time, project.to_owned(), branch.to_owned());
        let seen = self.0.entry(key).or_insert_with(|| Seen { first: this(), last: time });
        seen.last = seen.last.max(time);
        if (time, project, branch) < (seen.first.0, &seen.first.1, &seen.first.2) {
            seen.first = this();
        }
    }

    pub(super) fn write(self, workspace: &str, now: Timestamp, batch: &mut Batch) {
        let received_micros = now.as_microsecond().unsigned_abs();
        for (key, Seen { first: (first_request, project, branch), last }) in self.0 {
            let owner = RowOrigin {
                workspace,
                machine: &key.machine,
                received_micros,
                is_copy: key.is_copy,
            };
            let row = SessionRow::new(owner, &key.session_id, first_request, last);
            batch.push(&SessionRow { project: &project, branch: &branch, ..row });
        }
    }
}
