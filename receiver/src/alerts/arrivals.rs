//! How ingest tells the rules that there is something new. Telling never waits.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

/// An exporter that sends this many records at once is catching up.
const IMPORT_RECORDS: u64 = 200;
/// An import is taken to be over after a gap this long.
const IMPORT_GAP: Duration = Duration::from_secs(3);
const LONGEST_WAIT: Duration = Duration::from_secs(120);

/// Changes with each arrival, and holds the time of the last that was part of an import.
#[derive(Clone, Default)]
pub(crate) struct Arrivals(watch::Sender<Option<Instant>>);

impl Arrivals {
    pub(crate) fn note(&self, records: u64, is_from_exporter: bool) {
        if records == 0 || self.0.is_closed() {
            return;
        }
        self.0.send_modify(|last_import| {
            if is_from_exporter && records >= IMPORT_RECORDS {
                *last_import = Some(Instant::now());
            }
        });
    }

    pub(super) fn subscribe(&self) -> watch::Receiver<Option<Instant>> {
        self.0.subscribe()
    }

    /// Waits out an import. Half a history gives a wrong limit and a wrong week.
    pub(super) async fn settle(&self) {
        let deadline = Instant::now() + LONGEST_WAIT;
        while let Some(end) = self.import_end().filter(|_| Instant::now() < deadline) {
            sleep_until(end).await;
        }
    }

    fn import_end(&self) -> Option<Instant> {
        self.0.borrow().map(|last| last + IMPORT_GAP).filter(|end| *end > Instant::now())
    }
}
