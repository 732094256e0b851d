//! Gives the analysis of limits what it asks for, and stores what it finds.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokenledger_analysis::codex::{self, ModelMeters};
use tokenledger_analysis::limits::{self, Day, Limits};
use tokenledger_analysis::meter::{Kind, Sighting};
use tokenledger_analysis::spend::Spend;
use tokenledger_analysis::{Millis, hits};

use super::usage::{Touched, batches};
use super::{ALL_TIME, Pass, Replaced, cut_quarters};
use crate::Query;
use crate::decisions::plans::Plans;

/// These bound the memory that an analysis takes, and the length of its parameters.
const WORKSPACES_AT_ONCE: usize = 32;
const CUTS_PER_STATEMENT: usize = 4000;
const EVER: Millis = ALL_TIME.0 * 1000;

const STORED: &str = "SELECT workspace, account, day, blocks, windows FROM limit_days FINAL \
    WHERE workspace IN {workspaces:Array(String)} AND day >= {day:Int32} ORDER BY day";
const FORECAST_OWNERS: &str = "SELECT workspace, account FROM limit_forecasts FINAL \
    WHERE workspace IN {workspaces:Array(String)} AND (notEmpty(forecasts) OR expires IS NOT NULL)";
const PLANS: &str = "SELECT * FROM merged_plans WHERE workspace IN {workspaces:Array(String)}";
const OF_CODEX: &str = "SELECT * FROM codex_accounts WHERE workspace IN {workspaces:Array(String)}";

/// Whose limits they are.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
struct Owner {
    workspace: String,
    account: String,
}

/// Which meter a sighting is of.
#[derive(PartialEq, Eq, Hash, Deserialize)]
struct Meter {
    workspace: String,
    account: String,
    /// Empty for the plan's own.
    model_window: String,
}

/// A row of a table whose rows are replaced for each account.
#[derive(Serialize)]
struct Owned<T> {
    #[serde(flatten)]
    owner: Owner,
    version: u64,
    #[serde(flatten)]
    row: T,
}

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
        let whole = self.replaced_workspaces(replaced);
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
        let notices = store.grouped::<Owner, hits::Notice>(of_batch(include_str!(
            "../../../schema/resolve/notices.sql"
        )));
        let of_codex = BTreeSet::from_iter(store.rows::<Owner>(of_batch(OF_CODEX)).await?);
        let mut hits = HashMap::new();
        for (owner, mut notices) in notices.await? {
            if of_codex.contains(&owner) {
                codex::align_resets(&mut notices);
            }
            hits.insert(owner, hits::group(notices));
        }
        // A notice may have come from another account, so a workspace's accounts start together.
        let first_day = |(name, changed): &(String, Millis)| {
            let its = hits.iter().filter(|(owner, _)| owner.workspace == *name);
            (name.clone(), limits::first_day(*changed, self.now, its.flat_map(|(_, hits)| hits)))
        };
        let first_days = HashMap::<_, _>::from_iter(batch.iter().map(first_day));
        let earliest = first_days.values().copied().min().unwrap_or(0);

        let stored = of_batch(STORED).bind("day", limits::stored_since(earliest));
        let mut stored = store.grouped::<Owner, Day>(stored).await?;
        let [short, long] =
            Kind::ALL.map(|kind| limits::sightings_since(earliest, kind).max(EVER) / 1000);
        let sightings = of_batch(include_str!("../../../schema/resolve/sightings.sql"));
        let sightings = sightings.bind("short_since", short).bind("long_since", long);
        let meters = store.grouped::<Meter, Sighting>(sightings).await?;
        let (mut sightings, mut of_models) = (HashMap::new(), HashMap::<_, ModelMeters>::new());
        for (Meter { workspace, account, model_window }, seen) in meters {
            let owner = Owner { workspace, account };
            match model_window.is_empty() {
                true => sightings.insert(owner, seen),
                false => of_models.entry(owner).or_default().insert(model_window, seen),
            };
        }

        // Those that have results are among them, so that one which has gone is emptied.
        let mut owners = BTreeSet::from_iter(store.rows::<Owner>(of_batch(FORECAST_OWNERS)).await?);
        owners.extend(hits.keys().chain(stored.keys()).chain(sightings.keys()).cloned());
        owners.extend(of_models.keys().cloned());
        let plans = store.grouped::<Owner, Plans>(of_batch(PLANS)).await?;
        let mut begin = |owner: &Owner| {
            let shared = Owner { account: String::new(), ..owner.clone() };
            let plans = plans.get(owner).or(plans.get(&shared)).into_iter().flatten();
            let limits = Limits::new(
                self.now,
                first_days[&owner.workspace],
                stored.remove(owner).unwrap_or_default(),
                hits.remove(owner).unwrap_or_default(),
                &sightings.remove(owner).unwrap_or_default(),
                plans.flat_map(|it| it.plans.price_changes()).collect(),
            );
            match of_codex.contains(owner) {
                true => limits.of_codex(of_models.remove(owner).unwrap_or_default()),
                false => limits,
            }
        };
        let mut accounts =
            BTreeMap::from_iter(owners.into_iter().map(|owner| (owner.clone(), begin(&owner))));

        // An account that only its calls tell of needs the cuts of one with no history.
        let blank =
            |day: &i64| Limits::new(self.now, *day, Vec::new(), Vec::new(), &[], Vec::new()).cuts();
        let cuts = accounts.values().map(Limits::cuts).chain(first_days.values().map(blank));
        let mut spend = self.spend(&names, cuts.flatten().collect()).await?;
        for owner in spend.keys() {
            accounts.entry(owner.clone()).or_insert_with(|| begin(owner));
        }

        let (mut days, mut outlooks, version) = (Vec::new(), Vec::new(), self.version);
        for (owner, limits) in accounts {
            let (found, row) = limits.finish(spend.remove(&owner).unwrap_or_default());
            days.extend(found.into_iter().map(|row| Owned { owner: owner.clone(), version, row }));
            outlooks.push(Owned { owner, version, row });
        }
        store.insert_json("limit_days", &days).await?;
        store.insert_json("limit_forecasts", &outlooks).await?;
        Ok(outlooks.iter().filter_map(|outlook| outlook.row.expires).min())
    }

    /// From the first of `cuts` on.
    async fn spend(
        &self,
        workspaces: &[String],
        cuts: BTreeSet<Millis>,
    ) -> Result<HashMap<Owner, Vec<Spend>>> {
        let end = ALL_TIME.1 * 1000;
        let mut cuts =
            Vec::from_iter(cuts.into_iter().chain([end]).map(|cut| cut.clamp(EVER, end)));
        cuts.dedup();
        let mut spend = HashMap::<Owner, Vec<Spend>>::new();
        for first in (0..cuts.len() - 1).step_by(CUTS_PER_STATEMENT) {
            let cuts = &cuts[first..cuts.len().min(first + CUTS_PER_STATEMENT + 1)];
            let select = Query::new(include_str!("../../../schema/resolve/spend.sql"))
                .bind_names("workspaces", workspaces)
                .bind_list("cuts", cuts)
                .bind_list("cut_quarters", &cut_quarters(cuts));
            for (owner, more) in self.store.grouped::<Owner, _>(select).await? {
                spend.entry(owner).or_default().extend(more);
            }
        }
        Ok(spend)
    }
}
