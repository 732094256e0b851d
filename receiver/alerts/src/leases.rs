//! Lets one of several receivers on a ClickHouse server do a thing, such as send a message.
//!
//! A lease is inserted with its name as the deduplication token, so only the first is stored.

use std::time::Duration;

use anyhow::{Result, bail};
use serde::Deserialize;
use tokenledger_store::Store;
use tokio::sync::OnceCell;
use xxhash_rust::xxh3::xxh3_64;

const CREATE_TABLE: &str = "CREATE TABLE IF NOT EXISTS alert_claims (name UInt64, holder UInt64, \
    written DateTime64(6, 'UTC') DEFAULT now64(6)) ENGINE = MergeTree ORDER BY name \
    TTL toDateTime(written) + INTERVAL 7 DAY SETTINGS non_replicated_deduplication_window = 1000";
/// How often, and how far apart, to look for a lease that went to another replica.
const LOOKS: (u32, Duration) = (50, Duration::from_millis(100));

pub(super) struct Leases {
    /// `None` if the store is this process's alone.
    shared: Option<Store>,
    created: OnceCell<()>,
}

impl Leases {
    pub(super) fn of(store: &Store) -> Self {
        Self { shared: store.sibling_database("access"), created: OnceCell::new() }
    }

    pub(super) async fn acquire(&self, name: &str) -> Result<bool> {
        #[derive(Deserialize)]
        struct Lease {
            holder: u64,
        }

        let Some(store) = &self.shared else { return Ok(true) };
        let create = async || {
            store.create_database().await?;
            store.define(CREATE_TABLE).await
        };
        self.created.get_or_try_init(create).await?;
        let (name, us) = (xxh3_64(name.as_bytes()), fastrand::u64(..));
        let insert = format!(
            "INSERT INTO alert_claims (name, holder) \
             SETTINGS insert_deduplicate = 1, insert_deduplication_token = 'claim {name}'"
        );
        store.insert(insert, [name.to_le_bytes(), us.to_le_bytes()].concat().into()).await?;
        let first = format!(
            "SELECT holder FROM alert_claims WHERE name = {name} ORDER BY written, holder LIMIT 1"
        );
        for _ in 0..LOOKS.0 {
            if let Some(Lease { holder }) = store.rows(first.as_str()).await?.pop() {
                return Ok(holder == us);
            }
            tokio::time::sleep(LOOKS.1).await;
        }
        bail!("a lease was written to ClickHouse but cannot be read back")
    }
}
