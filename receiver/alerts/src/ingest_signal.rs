//! How ingest tells the rules that there is something new. Telling never waits.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep};

/// An exporter that sends this many records at once is catching up.
const IMPORT_RECORDS: u64 = 200;
/// An import is taken to be over after a gap this long.
const IMPORT_GAP: Duration = Duration::from_secs(3);
const LONGEST_WAIT: Duration = Duration::from_secs(120);

/// Changes with each arrival, and holds the time of the last that was part of an import.
#[derive(Clone, Default)]
pub struct IngestSignal(watch::Sender<Option<Instant>>);

impl IngestSignal {
    pub fn note(&self, records: u64, is_from_exporter: bool) {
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

    /// Whether part of an import arrived in the last `span`. Half a history gives a wrong limit
    /// and a wrong week.
    pub(super) fn imported_within(&self, span: Duration) -> bool {
        self.0.borrow().is_some_and(|last| last.elapsed() < span)
    }

    /// Waits out an import, and returns whether it ended in time for one who has waited `since`.
    pub(super) async fn settle(&self, since: Instant) -> bool {
        while since.elapsed() < LONGEST_WAIT {
            if !self.imported_within(IMPORT_GAP) {
                return true;
            }
            sleep(IMPORT_GAP / 10).await;
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_import_with_gaps_is_not_waited_for_without_end() {
        let (ingest_signal, since) = (IngestSignal::default(), Instant::now());
        let _listener = ingest_signal.subscribe();
        ingest_signal.note(IMPORT_RECORDS, true);
        while ingest_signal.settle(since).await {
            assert!((IMPORT_GAP..LONGEST_WAIT).contains(&since.elapsed()));
            ingest_signal.note(IMPORT_RECORDS, true);
        }
        assert!(since.elapsed() >= LONGEST_WAIT);
    }

    #[test]
    fn only_an_exporters_large_batch_is_an_import() {
        let ingest_signal = IngestSignal::default();
        let listener = ingest_signal.subscribe();
        ingest_signal.note(0, true);
        assert!(!listener.has_changed().unwrap());
        ingest_signal.note(IMPORT_RECORDS - 1, true);
        ingest_signal.note(IMPORT_RECORDS, false);
        assert!(listener.has_changed().unwrap() && !ingest_signal.imported_within(Duration::MAX));
        ingest_signal.note(IMPORT_RECORDS, true);
        assert!(ingest_signal.imported_within(Duration::MAX));
    }
}
