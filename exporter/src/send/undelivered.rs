//! Delivers the telemetry that runs, recipes and the agent library left on disk. Unlike the outbox,
//! which follows the machine, each file goes only to the receiver and workspace that it names.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, BufRead};
use std::path::{Path, PathBuf};
use std::sync::MutexGuard;
use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use tokenledger_files::{durable, journal};
use tokenledger_proto::otlp::{MACHINE, from_attributes};
use tokenledger_proto::records::Run;
use tokenledger_proto::undelivered::{Address, DIR, Line, Scalar, VERSION};
use tokenledger_proto::wording::counted;
use tokenledger_proto::{Names, Record};

use super::transport::{self, Outcome};
use super::uploads::Uploads;
use super::{Delivery, SendError, Sender};
use crate::{Batch, Outbox, strict};

/// What no export could deliver in this time makes room for what is new.
const KEPT_FOR: Duration = Duration::from_secs(90 * 24 * 3600);
/// Files are joined until they come to this.
const JOINED_BYTES: u64 = 1 << 20;

#[derive(Deserialize)]
struct Head {
    version: u32,
    #[serde(default)]
    to: Address,
}

impl Sender {
    /// Sends what waits in `exporter_dir` for this destination. Any number of processes may do so
    /// at once, and it can be cancelled: at worst a record is sent twice, and it counts once.
    pub async fn send_undelivered(
        &self,
        exporter_dir: &Path,
        names: &Names,
        delivery: &mut Delivery,
    ) -> Result<(), SendError> {
        let ours = self.due_files(&exporter_dir.join(DIR), delivery)?;
        if !ours.is_empty() {
            self.ensure_trusted().await?;
        }
        let mut ours = ours.iter().filter_map(|path| journal::take(path).ok()).peekable();
        while ours.peek().is_some() {
            let (mut paths, mut bytes) = (Vec::new(), 0);
            while let Some(path) = ours.next_if(|_| bytes < JOINED_BYTES) {
                bytes += path.metadata().map_or(0, |file| file.len());
                paths.push(path);
            }
            // One at a time, so that a file that is turned down holds up no other.
            if paths.len() == 1 || !self.send_files(&paths, (exporter_dir, names), delivery).await?
            {
                for path in paths.chunks(1) {
                    if !self.send_files(path, (exporter_dir, names), delivery).await? {
                        self.turned_down().extend(path.iter().cloned());
                    }
                }
            }
        }
        Ok(())
    }

    pub(super) fn turned_down(&self) -> MutexGuard<'_, BTreeSet<PathBuf>> {
        self.turned_down.lock().expect("no panic while locked")
    }

    fn due_files(&self, dir: &Path, delivery: &mut Delivery) -> io::Result<Vec<PathBuf>> {
        let (mut ours, mut others) = (Vec::new(), BTreeMap::new());
        for path in journal::files(dir)? {
            let head = head(&path).filter(|head| head.version == VERSION);
            let age = path.metadata().and_then(|file| file.modified()).map(|time| time.elapsed());
            let is_due = !self.turned_down().contains(&path);
            match head {
                Some(head) if is_due && self.destination.is_meant_by(&head.to) => ours.push(path),
                _ if matches!(age, Ok(Ok(age)) if age > KEPT_FOR) => durable::remove(&path)?,
                _ if !is_due => {}
                Some(head) => *others.entry(head.to).or_insert(0) += 1,
                None => {}
            }
        }
        let described = others.iter().map(|(to, files)| {
            let place = if to.is_own { "this home's own ledger" } else { &to.endpoint };
            let token = if to.token_id.is_empty() { "" } else { ", with the token that it had" };
            format!("{} for {place}{token}", counted(*files, "file"))
        });
        delivery.for_others = described.collect();
        Ok(ours)
    }

    /// Removes the files once all in them is delivered. False if they stay.
    async fn send_files(
        &self,
        paths: &[PathBuf],
        (exporter_dir, names): (&Path, &Names),
        delivery: &mut Delivery,
    ) -> Result<bool, SendError> {
        let (mut uploads, mut runs) = (Uploads::default(), BTreeMap::new());
        for path in paths {
            let text = match fs::read(path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                text => text?,
            };
            // A line is torn if its writer was killed, or its disk was full.
            let lines = text.split(|byte| *byte == b'\n').map(serde_json::from_slice::<Line>);
            for mut line in lines.flatten() {
                if names.is_strict() {
                    strict::apply_to_line(&mut line, names);
                }
                note_runs(&line, &mut runs);
                uploads.add(&line);
            }
        }
        let mut accepted = Vec::new();
        for upload in uploads.finish() {
            let reason = match transport::resend(&self.client, &self.destination, &upload).await {
                Outcome::Accepted(reply) if reply.is_temporary() => reply.message,
                Outcome::Accepted(reply) => {
                    accepted.push((upload.records, reply));
                    continue;
                }
                Outcome::Failed(SendError::OtherAccount(reason) | SendError::Refused(reason))
                | Outcome::Invalid(reason)
                | Outcome::TooLarge(reason) => reason,
                Outcome::Failed(error) => return Err(error),
            };
            delivery.notice(&format!("some telemetry of your programs still waits: {reason}"));
            return Ok(false);
        }
        accepted.iter().for_each(|(records, reply)| delivery.accept(*records, reply));
        // The machine's own ledger gets them again if it loses them, as it does the rest of history.
        if self.destination.accounts.is_some() || !self.destination.own_addresses.is_empty() {
            let kept = Outbox::new(exporter_dir).kept();
            runs.iter().try_for_each(|(machine, batch)| kept.push(machine, batch))?;
        }
        paths.iter().try_for_each(|path| durable::remove(path))?;
        Ok(true)
    }
}

/// Adds the records that `tokenledger run` made of itself to their machine's batch.
fn note_runs(line: &Line, runs: &mut BTreeMap<String, Batch>) {
    let Some(Scalar::Text(machine)) = line.resource.get(MACHINE) else { return };
    for entry in line.records.iter().filter(|entry| entry.name == Run::EVENT) {
        let time = entry.end.parse().ok().and_then(|it| Timestamp::from_nanosecond(it).ok());
        let values = Vec::from_iter(entry.attributes.iter().map(|(key, it)| (&**key, it.value())));
        let values = values.iter().map(|(key, value)| (*key, value));
        let run = time.and_then(|time| from_attributes::<Run>(time, values).ok());
        if let Some(run) = run.filter(|run| run.exit_code.is_some()) {
            runs.entry(machine.clone()).or_default().add(&run);
        }
    }
}

fn head(path: &Path) -> Option<Head> {
    let lines = io::BufReader::new(fs::File::open(path).ok()?).split(b'\n');
    lines.map_while(Result::ok).find_map(|line| serde_json::from_slice(&line).ok())
}
