//! The store before version 1.2: `storage/message/SESSION/ID.json`, with `storage/part/ID/` and
//! `storage/session/PROJECT/SESSION.json`.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use foldhash::HashMap;

use super::NAME;
use super::message::{KEPT_DEPTH, Message, Session};
use crate::abridge;
use crate::readers::Reading;
use crate::sources::json::Raw;
use crate::sources::recorder::{self, Recorder};
use crate::sources::recover;

pub(super) fn read(reading: &Reading<'_>) -> io::Result<()> {
    recorder::read_document((NAME, KEPT_DEPTH), reading, |data, recorder| {
        let message = Message::of(data);
        match &*message.role.text() {
            "assistant" if message.created_ms.is_some() => {
                record(&message, &reading.transcript.path, recorder);
            }
            "user" => {}
            _ => recorder.unknown_format(),
        }
    })
}

fn record(message: &Message<'_>, file: &Path, recorder: &mut Recorder<'_>) {
    let (Some(folder), Some(storage)) = (file.parent(), file.ancestors().nth(3)) else { return };
    let sessions = recorder.surroundings.shared(Sessions::default);
    let find = |id: &str| sessions.find(storage, id);
    let id = folder.file_name().unwrap_or_default().to_string_lossy();
    let session = find(&id).unwrap_or_else(|| Session { id: id.into(), ..Session::default() });
    let parts = listed(&storage.join("part").join(file.file_stem().unwrap_or_default()));
    let parts = Vec::from_iter(parts.map(|part| text_of(&part)));
    let prompt = Path::new(&*message.prompt_id.text()).file_name().map(|id| folder.join(id));
    let prompt = prompt.map(|file| text_of(&file.with_extension("json"))).unwrap_or_default();
    let prompt_ms = Raw::whole(&prompt).ok().and_then(|prompt| Message::of(prompt).created_ms);
    message.record((&session, find), (&parts, prompt_ms), recorder);
}

/// Each session's file, by store and then by id.
#[derive(Default)]
struct Sessions(std::sync::Mutex<HashMap<PathBuf, HashMap<String, PathBuf>>>);

impl Sessions {
    fn find(&self, storage: &Path, id: &str) -> Option<Session> {
        let mut stores = self.0.lock().expect("no panic while locked");
        let files = stores.entry(storage.to_owned()).or_insert_with(|| {
            let files = listed(&storage.join("session")).flat_map(|project| listed(&project));
            files.filter_map(|file| Some((file.file_stem()?.to_str()?.to_owned(), file))).collect()
        });
        let text = text_of(files.get(id)?);
        let [parent, directory, version, time] =
            Raw::whole(&text).ok()?.pick(["parentID", "directory", "version", "time"]);
        let [parent, directory, version] = [parent, directory, version].map(|it| it.text().into());
        let created_ms = time.get("created").time_ms().unwrap_or(0);
        Some(Session { id: id.to_owned(), parent, directory, version, created_ms })
    }
}

/// In order of name, which for opencode's ids is that of time.
fn listed(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let mut files =
        Vec::from_iter(fs::read_dir(dir).into_iter().flatten().flatten().map(|it| it.path()));
    files.sort();
    files.into_iter()
}

/// Empty if it cannot be read: a message's usage counts without it.
fn text_of(file: &Path) -> Vec<u8> {
    let text = fs::File::open(file).and_then(|file| abridge::read(file, KEPT_DEPTH));
    recover::trim(&text.ok().flatten().unwrap_or_default()).to_vec()
}
