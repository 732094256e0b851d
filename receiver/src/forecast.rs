//! Tells a machine how its workspace's limits stand, for its status line.

use std::time::{Duration, Instant};

use anyhow::Result;
use tokenledger_proto::forecast::Forecast;
use tokenledger_store::Store;
use tokio::sync::Mutex;

/// However many machines ask, the ledger is read at most this often.
const REUSE_FOR: Duration = Duration::from_secs(30);

const OPEN_WINDOWS: &str = "SELECT workspace, `window`, used_percent, limit_usd, limit_basis, \
    toInt64(resets_at) AS resets_second, toInt64(limit_time) AS limit_second, \
    toInt64(runs_out_at) AS runs_out_second \
    FROM limit_status WHERE used_percent IS NOT NULL ORDER BY `window`";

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
                let all = self.store.rows(OPEN_WINDOWS).await?;
                stale.insert((Instant::now(), all))
            }
        };
        Ok(all.iter().filter(|forecast| forecast.workspace == workspace).cloned().collect())
    }
}
