//! Says where a session began and who pays for it, before the requests that this bears on.

use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokenledger_proto::account::stored_id;
use tokenledger_proto::cloud_provider;
use tokenledger_proto::records::Session;
use xxhash_rust::xxh3::xxh3_64;

use super::discovery::{first_dir, is_coworks};
use super::line::Line;
use super::parser::{Origin, Parser};
use crate::Checkout;
use crate::call::Word;
use crate::sources::place::Place;

/// Each task runs in a directory with a made-up name.
const COWORK: &str = "(cowork)";
const DAY_MS: i64 = 86_400_000;
/// A file is made once its first reply is complete.
const COPY_SLACK_MS: i64 = 600_000;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Whose {
    /// Found once: the directory may be gone, or be something else, by the next pass.
    place: Option<Place>,
    billing: Word,
    provider: Word,
    /// The account that the transcript itself names, and the time of its first request after that.
    owner: Word,
    owner_since_ms: Option<i64>,
    /// A hash of what was last announced.
    announced: u64,
    /// Lines that the file has gained were written after this, whatever their own times say.
    pub(super) read_at_ms: i64,
}

impl Whose {
    /// After a hit, a session is often copied to another account's folder and goes on there.
    pub(super) fn announce_again(&mut self) {
        self.announced = 0;
    }
}

impl Parser<'_> {
    /// The client lists the routes that the session has used, the newest last.
    pub(super) fn route(&mut self, line: &Line<'_>) {
        let whose = &mut self.whose;
        whose.provider = cloud_provider(&line.get("provider").text()).unwrap_or_default().into();
        whose.billing = match &*line.get("credential").text() {
            "login" => "subscription",
            "key" => "metered",
            _ => "",
        }
        .into();
    }

    /// Only newer clients name the account, and not in every session.
    pub(super) fn note_owner(&mut self, line: &Line<'_>, key: &str) {
        let owner = stored_id(&line.get(key).text());
        if !owner.is_empty() && self.whose.owner != owner {
            (self.whose.owner, self.whose.owner_since_ms) = (owner.into(), None);
        }
    }

    /// Takes the session's first directory from the first line of its own that names one.
    pub(super) fn note_place(&mut self, line: &Line<'_>) {
        let names = &self.options.names;
        let is_known =
            self.whose.place.as_ref().is_some_and(|it| names.is_strict() || !it.is_hashed);
        if !is_known && line.cwd.is_set() && !self.origin(line, None).is_copy {
            self.whose.place = self.place_of(line);
        }
        self.whose.place.iter_mut().for_each(|place| place.apply_privacy(names));
    }

    fn place_of(&self, line: &Line<'_>) -> Option<Place> {
        let (cwd, path, machine) =
            (line.cwd.text(), &self.transcript.path, &self.options.machine_id);
        let checkout = match is_coworks(path) {
            true => Checkout {
                name: COWORK.into(),
                id: machine.checkout_id(COWORK),
                ..Checkout::default()
            },
            false if cwd.is_empty() => return None,
            false => self.surroundings.checkout(Path::new(first_dir(path, &cwd)), machine),
        };
        Some(Place::of(checkout, &self.options.names))
    }

    /// As it may be sent. A copy from another session keeps the place that it has in its own line.
    pub(super) fn project(&self, line: &Line<'_>) -> Word {
        match &self.whose.place {
            Some(place) => place.name.clone(),
            None => self.place_of(line).map(|place| place.name).unwrap_or_default(),
        }
    }

    /// The transcript's word holds until the folder is seen to switch accounts.
    fn account_at(&self, time: Timestamp) -> &str {
        let (whose, time) = (&self.whose, self.written_at(time));
        let since = whose.owner_since_ms.unwrap_or(time);
        if whose.owner.is_empty() || self.sign_ins.has_switched_within(since, time) {
            self.sign_ins.at(time)
        } else {
            &whose.owner
        }
    }

    fn written_at(&self, time: Timestamp) -> i64 {
        time.as_millisecond().max(self.written_after_ms)
    }

    /// Again each day, since a ledger's retention may refuse what is older. A subagent's file has
    /// no routes, and goes by its session's.
    pub(super) fn announce(&mut self, line: &Line<'_>, origin: &Origin) {
        if self.is_side_file || origin.is_copy {
            return;
        }
        let written = self.written_at(origin.time);
        self.whose.owner_since_ms.get_or_insert(written);
        let (whose, account) = (&self.whose, self.account_at(origin.time));
        let provider = match line.message.id.bytes() {
            id if id.starts_with(b"\"msg_bdrk_") => "aws.bedrock",
            id if id.starts_with(b"\"msg_vrtx_") => "gcp.vertex_ai",
            _ if line.message.model.bytes().starts_with(b"\"arn:") => "aws.bedrock",
            _ => whose.provider.as_str(),
        };
        let is_copy = origin.time.as_millisecond() < self.created_ms - COPY_SLACK_MS;
        let parts = [&origin.session_id, account, &whose.billing, provider];
        let flags = 2 * i64::from(whose.place.is_some()) + i64::from(is_copy);
        let day = 4 * (origin.time.as_millisecond() / DAY_MS) + flags;
        let digest = parts
            .iter()
            .fold(day as u64, |digest, part| digest.rotate_left(7) ^ xxh3_64(part.as_bytes()));
        if digest == whose.announced {
            return;
        }
        let mut record = Session {
            time: origin.time,
            session_id: origin.session_id.clone(),
            is_copy,
            account: account.to_owned(),
            billing: whose.billing.to_string(),
            provider: provider.to_owned(),
            ..Session::default()
        };
        if let Some(place) = &whose.place {
            place.set_on(&mut record, &self.options.names);
        }
        self.found.records.add(&record);
        self.found.sessions.push(record);
        self.whose.announced = digest;
    }
}
