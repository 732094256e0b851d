//! Checks a note's fields, and makes its record. The receiver's limits are applied here too, since
//! nobody would see a note refused later.

use std::collections::BTreeMap;
use std::path::{Component, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Map, Value};
use tokenledger_proto::EARLIEST_TIME;
use tokenledger_proto::attribution::{Dimension, private_form};
use tokenledger_proto::records::Note;
use tokenledger_proto::{MachineId, Names, Record};

use crate::dates;
use crate::zone::Zone;

const TYPES: &str = "issue, phase, wave or fence";
const MAX_ID: usize = 128;
const MAX_WORD: usize = 32;
const MAX_LISTED: usize = 1000;
const MAX_AHEAD: SignedDuration = SignedDuration::from_hours(31 * 24);

pub struct Writer<'a> {
    pub names: &'a Names,
    pub machine_id: &'a MachineId,
    pub now: Timestamp,
    /// Of a time that names none.
    pub zone: Zone,
    pub session_id: String,
    pub run_id: String,
}

/// Fields by their plain names. Each is taken as it is read, so that none can be overlooked.
struct Fields(BTreeMap<String, Value>);

impl Fields {
    fn new(given: Map<String, Value>) -> Self {
        let plain = |name: String| match &*name.to_lowercase().replace(['_', '-'], "") {
            "issue" | "issueid" => "id".into(),
            "ids" | "issueids" => "issues".into(),
            "wave" => "n".into(),
            "start" | "startedat" => "started_at".into(),
            "finish" | "finishedat" => "finished_at".into(),
            _ => name.to_lowercase(),
        };
        let set = given.into_iter().filter(|(_, value)| !value.is_null());
        Self(set.map(|(name, value)| (plain(name), value)).collect())
    }

    fn text(&mut self, name: &str) -> Result<Option<String>> {
        self.0.remove(name).map(|value| scalar(name, value)).transpose()
    }

    fn required(&mut self, name: &str) -> Result<String> {
        self.text(name)?.with_context(|| format!("{name} is missing"))
    }

    /// A list, or text with commas between.
    fn list(&mut self, name: &str) -> Result<Vec<String>> {
        let items: Vec<String> = match self.0.remove(name) {
            None => Vec::new(),
            Some(Value::Array(items)) => {
                items.into_iter().map(|item| scalar(name, item)).collect::<Result<_>>()?
            }
            Some(one) => {
                let text = scalar(name, one)?;
                text.split(',').map(str::trim).filter(|i| !i.is_empty()).map(Into::into).collect()
            }
        };
        ensure!(items.len() <= MAX_LISTED, "{name} has more than {MAX_LISTED} entries");
        Ok(items)
    }
}

fn scalar(name: &str, value: Value) -> Result<String> {
    match value {
        Value::String(text) if text.trim().is_empty() => bail!("{name} is empty"),
        Value::String(text) => Ok(text.trim().to_owned()),
        Value::Number(number) => Ok(number.to_string()),
        _ => bail!("{name} must be text or a number"),
    }
}

impl Writer<'_> {
    pub fn note(&self, given: Map<String, Value>) -> Result<Note> {
        let fields = &mut Fields::new(given);
        let kind = fields.text("type")?.with_context(|| format!("give it a type: {TYPES}"))?;
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:=+".contains(&byte);
        ensure!(
            self.session_id.len() <= MAX_ID && self.session_id.bytes().all(is_plain),
            "{:?} is not a session's id",
            self.session_id
        );
        let mut note = Note {
            kind: kind.to_lowercase(),
            session_id: self.session_id.clone(),
            run_id: private_form(
                self.names,
                &self.run_id,
                Dimension::RunId.is_chosen(&self.run_id),
            ),
            ..Note::at(self.now)
        };
        match &*note.kind {
            "issue" => {
                note.issues = self.issue(&fields.required("id")?)?;
                (note.size, note.status) =
                    (self.word(fields, "size")?, self.word(fields, "status")?);
                (note.started_at, note.finished_at) = self.window(fields)?;
            }
            "phase" => {
                note.issues = self.issue(&fields.required("id")?)?;
                note.phase = self.word(fields, "phase")?;
                ensure!(!note.phase.is_empty(), "phase is missing");
                note.started_at = self.time(fields, "started_at")?;
            }
            "wave" => {
                let n = fields.required("n")?.parse::<u32>();
                note.wave = Some(n.ok().context("n must be a whole number, zero or more")?.into());
                let issues = fields.list("issues")?;
                let issues = issues.iter().map(|id| self.issue(id)).collect::<Result<Vec<_>>>()?;
                note.issues = issues.join(",");
                (note.started_at, note.finished_at) = self.window(fields)?;
            }
            "fence" => {
                note.issues = self.issue(&fields.required("id")?)?;
                note.action = fields.required("action")?.to_lowercase();
                let is_known = matches!(&*note.action, "deferred" | "proceeded");
                ensure!(is_known, "action must be deferred or proceeded");
                let paths = fields.list("overlap")?;
                let hashes =
                    paths.iter().map(|path| Ok(self.machine_id.hash_path(&absolute(path)?)));
                note.overlap = hashes.collect::<Result<Vec<_>>>()?.join(",");
            }
            _ => bail!("{kind:?} is not a type of note: {TYPES}"),
        }
        if let Some(name) = fields.0.keys().next() {
            bail!("a note of type {} has no field {name:?}", note.kind);
        }
        let is_timed = note.started_at.or(note.finished_at).is_some();
        ensure!(
            is_timed || !matches!(&*note.kind, "issue" | "wave"),
            "give started_at or finished_at, such as \"now\""
        );
        Ok(note)
    }

    fn issue(&self, id: &str) -> Result<String> {
        let is_stray = |c: char| c == ',' || c.is_whitespace() || c.is_control();
        ensure!(
            id.len() <= MAX_ID && !id.contains(is_stray) && !id.starts_with(['/', '\\', '(']),
            "an issue's id is one word of up to {MAX_ID} bytes, such as 12 or SHOP-12"
        );
        Ok(private_form(self.names, id, true))
    }

    fn word(&self, fields: &mut Fields, name: &str) -> Result<String> {
        let word = fields.text(name)?.unwrap_or_default().to_lowercase().replace(' ', "_");
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:+#".contains(&byte);
        ensure!(
            word.len() <= MAX_WORD && word.bytes().all(is_plain),
            "{name} is a word of up to {MAX_WORD} ASCII letters and digits"
        );
        Ok(if Note::is_common_word(&word) { word } else { self.names.name(&word) })
    }

    fn window(&self, fields: &mut Fields) -> Result<(Option<Timestamp>, Option<Timestamp>)> {
        let (start, finish) = (self.time(fields, "started_at")?, self.time(fields, "finished_at")?);
        let is_in_order = start.zip(finish).is_none_or(|(start, finish)| start <= finish);
        ensure!(is_in_order, "finished_at is before started_at");
        Ok((start, finish))
    }

    fn time(&self, fields: &mut Fields, name: &str) -> Result<Option<Timestamp>> {
        let Some(text) = fields.text(name)? else { return Ok(None) };
        let time = dates::instant(&text, self.now, self.zone.rules()).with_context(|| {
            format!("{name} must be \"now\", a time such as 2026-08-12T09:30:00Z, or Unix time")
        })?;
        let is_likely = (EARLIEST_TIME..=self.now + MAX_AHEAD).contains(&time);
        ensure!(is_likely, "{name} is before 2023 or over 31 days ahead");
        Ok(Some(time))
    }
}

/// As a harness spells the path of a file that it reads, so that the two hashes agree.
fn absolute(path: &str) -> Result<String> {
    let mut whole = PathBuf::new();
    for part in std::path::absolute(path)?.components() {
        match part {
            Component::ParentDir => drop(whole.pop()),
            part => whole.push(part),
        }
    }
    Ok(whole.display().to_string())
}
