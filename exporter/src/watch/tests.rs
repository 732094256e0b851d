//! What the reader does over time, on a clock that skips ahead.

use std::fs;

use tokio::time::sleep;

use super::*;
use crate::Protocol;
use crate::tests::{Machine, line};

const MINUTE: Duration = Duration::from_secs(60);

#[tokio::test(start_paused = true)]
async fn a_change_with_no_event_is_found_by_the_rescan_and_the_next_by_polling() {
    let (machine, elsewhere) = (Machine::new(), Machine::new());
    // No event tells of a change that is made through another link to a file.
    elsewhere.append("a.jsonl", line(1));
    fs::hard_link(elsewhere.path("a.jsonl"), machine.path("a.jsonl")).unwrap();
    let exporter = Exporter::open(machine.options()).unwrap();
    let never_used = Destination::new("http://127.0.0.1:1", Protocol::default()).unwrap();
    let settings = || Ok((machine.options(), never_used.clone()));
    let watch = Watch { settings: &settings, poll: false, outlasts_login: false };
    let watcher = Watcher::new(watch, &exporter).unwrap();
    let state =
        || (watcher.outgoing.outbox.queued().unwrap().len(), watcher.status.borrow().is_polling);

    let stop = CancellationToken::new();
    let script = async {
        sleep(MINUTE).await;
        elsewhere.append("a.jsonl", line(2));
        sleep(13 * MINUTE).await;
        assert_eq!(state(), (1, false));
        sleep(2 * MINUTE).await;
        assert_eq!(state(), (2, true));
        elsewhere.append("a.jsonl", line(3));
        sleep(MINUTE + 2 * TICK).await;
        assert_eq!(state(), (3, true));
        stop.cancel();
    };
    tokio::join!(watcher.keep_reading(exporter, &stop), script).0.unwrap();
}
