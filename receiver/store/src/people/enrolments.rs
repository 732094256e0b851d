//! Keeps the ledger's copy of which machines a team has enrolled, and whose they have been.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Query, Store};

/// What one machine's token says.
pub struct Enrolment {
    pub machine: String,
    pub enrolled: Timestamp,
    pub is_revoked: bool,
    /// Empty if it is bound to nobody.
    pub person: String,
    /// It has never been anyone else's. Otherwise only a first binding covers the past.
    pub is_for_all_time: bool,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Row {
    machine: String,
    enrolled_ms: i64,
    people: Vec<Binding>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Binding {
    since_ms: i64,
    person: String,
}

impl Row {
    fn follow(mut self, enrolment: &Enrolment, now_ms: i64) -> Self {
        let Enrolment { machine, enrolled, is_revoked, person, is_for_all_time } = enrolment;
        if *is_for_all_time {
            self.people.clear();
        }
        if self.people.last().map_or("", |last| &last.person) != person {
            let since_ms = self.people.last().map_or(0, |last| now_ms.max(last.since_ms + 1));
            self.people.push(Binding { since_ms, person: person.clone() });
        }
        let enrolled_ms = if *is_revoked { 0 } else { enrolled.as_millisecond() };
        Self { machine: machine.clone(), enrolled_ms, people: self.people }
    }
}

impl Store {
    /// Takes all the machines of a team `workspace`. Writes only what has changed.
    pub async fn note_enrolments(&self, workspace: &str, machines: &[Enrolment]) -> Result<()> {
        let _alone = self.people_lock.lock().await;
        let select = Query::new(
            "SELECT machine, enrolled_ms, people FROM machine_enrolments FINAL WHERE workspace = {workspace:String}",
        );
        let known: Vec<Row> = self.rows(select.bind("workspace", workspace)).await?;
        let known = BTreeMap::from_iter(known.iter().map(|row| (&row.machine, row)));
        let mut gone = known.clone();
        machines.iter().for_each(|enrolment| _ = gone.remove(&enrolment.machine));

        let now_ms = Timestamp::now().as_millisecond();
        let rows = machines.iter().map(|enrolment| {
            // A machine keeps its time of enrolment under a new name.
            let renamed =
                gone.values().find(|row| row.enrolled_ms == enrolment.enrolled.as_millisecond());
            let before = renamed.or(known.get(&enrolment.machine));
            before.copied().cloned().unwrap_or_default().follow(enrolment, now_ms)
        });
        let ended = gone.values().map(|&row| Row { enrolled_ms: 0, ..row.clone() });
        let is_new = |row: &Row| match known.get(&row.machine) {
            Some(before) => *before != row,
            // Or a deleted person's machine would be written again.
            None => row.enrolled_ms != 0 || !row.people.is_empty(),
        };
        let changed = Vec::from_iter(rows.chain(ended).filter(is_new));
        if changed.is_empty() {
            return Ok(());
        }
        let _in_flight = self.resolver.begin_write(0);
        self.write_revision("machine_enrolments", workspace, &changed).await
    }
}
