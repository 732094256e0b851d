//! Tells a machine how its workspace's limits stand, for its status line.

use std::time::{Duration, Instant};

use anyhow::Result;
use tokenledger_proto::forecast::Forecast;
use tokenledger_query::limits::LimitStatus;
use tokenledger_query::{Reader, Time};
use tokenledger_store::Store;
use tokio::sync::Mutex;

/// However many machines ask, the ledger is read at most this often.
const REUSE_FOR: Duration = Duration::from_secs(30);

pub(crate) struct Forecasts {
    store: Store,
    latest: Mutex<Option<(Instant, Vec<Forecast>)>>,
}

impl Forecasts {
    pub(crate) fn new(store: Store) -> Self {
        Self { store, latest: Mutex::default() }
    }

    pub(crate) async fn of(&self, workspace: &str) -> Result<Vec<Forecast>> {
        let mut latest = self.latest.lock().await;
        let (_, all) = match &mut *latest {
            Some(recent) if recent.0.elapsed() < REUSE_FOR => recent,
            stale => {
                self.store.catch_up().await?;
                let all = Reader::new(&self.store).open_windows().await?;
                stale.insert((Instant::now(), all.into_iter().filter_map(forecast).collect()))
            }
        };
        Ok(all.iter().filter(|forecast| forecast.workspace == workspace).cloned().collect())
    }
}

fn forecast(limit: LimitStatus) -> Option<Forecast> {
    let second = |time: Option<Time>| time.map(|time| time.utc.as_second());
    Some(Forecast {
        workspace: limit.workspace,
        window: limit.window,
        used_percent: limit.used_percent?,
        limit_usd: limit.limit_usd,
        limit_basis: limit.limit_basis,
        resets_second: second(limit.resets_at)?,
        limit_second: second(limit.limit_time),
        runs_out_second: second(limit.runs_out_at),
    })
}
