//! How ingest tells the rules that there is something new. Telling never waits.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::rules::Lane;

/// An exporter that sends this many records at once is catching up.
const IMPORT_RECORDS: u64 = 200;
/// An import is taken to be over after a gap this long.
const IMPORT_GAP: Duration = Duration::from_secs(3);
const LONGEST_WAIT: Duration = Duration::from_secs(120);

#[derive(Clone, Default)]
pub struct IngestSignal(watch::Sender<Signal>);

/// Changes with each arrival.
#[derive(Default)]
pub(super) struct Signal {
    last_import: Option<Instant>,
    /// What has arrived since each lane's last pass began.
    unseen: BTreeMap<Lane, Option<Rise>>,
}

/// So many more dollars, or a reading of a meter at this percentage.
#[derive(Debug, Clone, Copy, Default)]
pub struct Rise {
    pub usd: f64,
    pub percent: f64,
}

impl IngestSignal {
    /// `rise` is the most that the records can have added.
    pub fn note(&self, records: u64, is_from_exporter: bool, rise: impl FnOnce() -> Rise) {
        if records == 0 || self.0.is_closed() {
            return;
        }
        let rise = rise();
        self.0.send_modify(|signal| {
            if is_from_exporter && records >= IMPORT_RECORDS {
                signal.last_import = Some(Instant::now());
            }
            for sum in signal.unseen.values_mut() {
                let sum = sum.get_or_insert_default();
                *sum = Rise { usd: sum.usd + rise.usd, percent: sum.percent.max(rise.percent) };
            }
        });
    }

    pub(super) fn subscribe(&self) -> watch::Receiver<Signal> {
        self.0.subscribe()
    }

    pub(super) fn count_from_now(&self, lane: &Lane) {
        self.0.send_if_modified(|signal| {
            signal.unseen.insert(lane.clone(), None);
            false
        });
    }

    /// Waits until something has been counted for `lane`, and reaches either figure of `bound`.
    pub(super) async fn until_risen(&self, lane: &Lane, bound: Rise) {
        let reaches = |rise: Rise| rise.usd >= bound.usd || rise.percent >= bound.percent;
        let _ = self.subscribe().wait_for(|signal| signal.unseen[lane].is_some_and(reaches)).await;
    }

    /// Whether part of an import arrived in the last `span`. Half a history gives a wrong limit
    /// and a wrong week.
    pub(super) fn imported_within(&self, span: Duration) -> bool {
        self.0.borrow().last_import.is_some_and(|last| last.elapsed() < span)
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
        ingest_signal.note(IMPORT_RECORDS, true, Rise::default);
        while ingest_signal.settle(since).await {
            assert!((IMPORT_GAP..LONGEST_WAIT).contains(&since.elapsed()));
            ingest_signal.note(IMPORT_RECORDS, true, Rise::default);
        }
        assert!(since.elapsed() >= LONGEST_WAIT);
    }

    #[tokio::test(start_paused = true)]
    async fn a_lane_is_woken_once_enough_has_arrived() {
        let (ingest_signal, bound) = (IngestSignal::default(), Rise { usd: 3.0, percent: 80.0 });
        let _listener = ingest_signal.subscribe();
        for (rises, wakes) in [
            (&[(1.0, 50.0), (1.0, 50.0)][..], false),
            (&[(2.0, 0.0), (1.0, 0.0)], true),
            (&[(0.0, 80.0), (0.0, 10.0)], true),
        ] {
            ingest_signal.count_from_now(&Lane::Limits);
            for &(usd, percent) in rises {
                ingest_signal.note(1, false, || Rise { usd, percent });
            }
            let woken = ingest_signal.until_risen(&Lane::Limits, bound);
            assert_eq!(tokio::time::timeout(LONGEST_WAIT, woken).await.is_ok(), wakes);
        }
    }

    #[test]
    fn only_an_exporters_large_batch_is_an_import() {
        let ingest_signal = IngestSignal::default();
        let listener = ingest_signal.subscribe();
        ingest_signal.note(0, true, Rise::default);
        assert!(!listener.has_changed().unwrap());
        ingest_signal.note(IMPORT_RECORDS - 1, true, Rise::default);
        ingest_signal.note(IMPORT_RECORDS, false, Rise::default);
        assert!(listener.has_changed().unwrap() && !ingest_signal.imported_within(Duration::MAX));
        ingest_signal.note(IMPORT_RECORDS, true, Rise::default);
        assert!(ingest_signal.imported_within(Duration::MAX));
    }
}
