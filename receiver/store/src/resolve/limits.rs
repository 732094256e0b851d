//! Gives the analysis of limits what it asks for, and stores what it finds.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use serde::Deserialize;
use tokenledger_analysis::limits::{self, Day, Limits};
use tokenledger_analysis::meter::{Kind, Sighting};
use tokenledger_analysis::spend::Spend;
use tokenledger_analysis::{Millis, hits};

use super::usage::{Touched, batches};
use super::{ALL_TIME, Pass, Replaced, Versioned, cut_quarters};
use crate::Query;

/// These bound the memory that an analysis takes, and the length of its parameters.
const WORKSPACES_AT_ONCE: usize = 32;
const CUTS_PER_STATEMENT: usize = 4000;
const EVER: Millis = ALL_TIME.0 * 1000;

const NOTICES: &str = "SELECT workspace, kind, nullIf(reset_ms, 0) AS resets_at, \
    toUnixTimestamp64Milli(n.time) AS time, session_id, machine_rank, machine_received, machine, manual \
    FROM limit_notices AS n WHERE workspace IN {workspaces:Array(String)}";
const STORED: &str = "SELECT workspace, day, blocks, windows FROM limit_days FINAL \
    WHERE workspace IN {workspaces:Array(String)} AND day >= {day:Int32} ORDER BY day";

impl Pass<'_> {
    /// Gives the time at which the first of the new forecasts expires.
    pub(super) async fn analyse_limits(
        &self,
        mut touched: HashMap<String, Touched>,
        replaced: &Replaced,
    ) -> Result<Option<Millis>> {
        #[derive(Deserialize)]
        struct Named {
            workspace: String,
        }
        let whole = match replaced {
            Replaced::None => None,
            Replaced::Invalidated => Some(self.is_invalidated()),
            Replaced::All => Some("1".into()),
        };
        let mut changes = Vec::from_iter(self.changes.limits.clone());
        changes.extend(self.changes.expired.iter().map(|name| (name.clone(), self.now)));
        if let Some(whole) = &whole {
            let each = ["limit_facts", "resolved_usage"]
                .map(|table| format!("SELECT workspace FROM {table} WHERE {whole}"));
            let named = self
                .store
                .rows(format!("SELECT DISTINCT workspace FROM ({})", each.join(" UNION ALL ")));
            changes.extend(named.await?.into_iter().map(|Named { workspace }| (workspace, EVER)));
        }
        for (name, time) in changes {
            let since = &mut touched.entry(name).or_insert(Touched { since: time, calls: 0 }).since;
            *since = time.min(*since);
        }

        // Neighbours then need much the same stretch of history.
        let mut touched = Vec::from_iter(touched);
        touched.sort_by_key(|(_, touched)| touched.since);
        let mut expiries = Vec::new();
        for batch in batches(
            touched.into_iter().map(|(name, it)| ((name, it.since), it.calls)),
            WORKSPACES_AT_ONCE,
        ) {
            expiries.extend(self.analyse_batch(batch).await?);
        }

        if let Some(whole) = whole {
            let version = self.version;
            let is_empty = "empty(blocks) AND empty(windows) AND empty(hits) AND empty(resets)";
            for (table, is_empty) in
                [("limit_days", is_empty), ("limit_forecasts", "empty(forecasts)")]
            {
                self.store.delete_any(table, &format!("{whole} AND (version < {version} OR version = {version} AND {is_empty})")).await?;
            }
        }
        Ok(expiries.into_iter().min())
    }

    /// `batch` has workspaces, each with the earliest time at which anything of it has changed.
    async fn analyse_batch(&self, batch: Vec<(String, Millis)>) -> Result<Option<Millis>> {
        let (store, names) =
            (self.store, Vec::from_iter(batch.iter().map(|(name, _)| name.clone())));
        let of_batch = |sql| Query::new(sql).bind_names("workspaces", &names);
        let mut notices = store.by_workspace(of_batch(NOTICES)).await?;
        let with_hits = |(name, changed): (String, Millis)| {
            let hits = hits::group(notices.remove(&name).unwrap_or_default());
            (limits::first_day(changed, self.now, &hits), name, hits)
        };
        let batch = Vec::from_iter(batch.into_iter().map(with_hits));
        let earliest = batch.iter().map(|(day, ..)| *day).min().unwrap_or(0);

        let mut stored = store
            .by_workspace::<Day>(of_batch(STORED).bind("day", limits::stored_since(earliest)))
            .await?;
        let [short, long] =
            Kind::ALL.map(|kind| limits::sightings_since(earliest, kind).max(EVER) / 1000);
        let sightings = of_batch(include_str!("../../../schema/resolve/sightings.sql"));
        let mut sightings = store
            .by_workspace::<Sighting>(sightings.bind("short_since", short).bind("long_since", long))
            .await?;
        let begin = |(first_day, name, hits)| {
            let (stored, sightings) = (stored.remove(&name), sightings.remove(&name));
            (
                name,
                Limits::new(
                    self.now,
                    first_day,
                    stored.unwrap_or_default(),
                    hits,
                    &sightings.unwrap_or_default(),
                ),
            )
        };
        let batch: Vec<(String, Limits)> = batch.into_iter().map(begin).collect();

        let cuts = batch.iter().flat_map(|(_, limits)| limits.cuts()).chain([ALL_TIME.1 * 1000]);
        let cuts =
            Vec::from_iter(BTreeSet::from_iter(cuts.map(|cut| cut.clamp(EVER, ALL_TIME.1 * 1000))));
        let mut spend = HashMap::<String, Vec<Spend>>::new();
        for first in (0..cuts.len() - 1).step_by(CUTS_PER_STATEMENT) {
            let cuts = &cuts[first..cuts.len().min(first + CUTS_PER_STATEMENT + 1)];
            let select = of_batch(include_str!("../../../schema/resolve/spend.sql"));
            let select =
                select.bind_list("cuts", cuts).bind_list("cut_quarters", &cut_quarters(cuts));
            for (name, more) in store.by_workspace(select).await? {
                spend.entry(name).or_default().extend(more);
            }
        }

        let (mut days, mut outlooks, version) = (Vec::new(), Vec::new(), self.version);
        for (workspace, limits) in batch {
            let (found, row) = limits.finish(spend.remove(&workspace).unwrap_or_default());
            days.extend(found.into_iter().map(|row| Versioned {
                workspace: workspace.clone(),
                version,
                row,
            }));
            outlooks.push(Versioned { workspace, version, row });
        }
        store.insert_json("limit_days", &days).await?;
        store.insert_json("limit_forecasts", &outlooks).await?;
        Ok(outlooks.iter().filter_map(|outlook| outlook.row.expires).min())
    }
}
