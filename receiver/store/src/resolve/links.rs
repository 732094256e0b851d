//! Keeps `call_links` and `session_links` in step with the facts.
//!
//! Links are worked out for whole families of sessions: a changed one, those that it could share a
//! call with or did before, and so on. So they are the same as if all were worked out at once.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokenledger_analysis::links::{self, CallLink, Fact, SessionLink, Twin};
use xxhash_rust::xxh3::xxh3_64;

use super::link_table::{Changes, Link};
use super::{Pass, Replaced, micros};
use crate::Query;

macro_rules! with_terms {
    ($file:literal) => {
        concat!(
            include_str!("../../../schema/resolve/links/terms.sql"),
            include_str!(concat!("../../../schema/resolve/links/", $file))
        )
    };
}

/// A family starts from at most this many sessions, which bounds the facts held at once.
const SEEDS_AT_ONCE: usize = 200;
const TWINS_AT_ONCE: u64 = 200_000;
const SESSIONS_PER_STATEMENT: usize = 1000;
/// The bit of `sources` for a call that is counted elsewhere.
const SUPERSEDED: u8 = 32;

/// The first and last quarter-hour of some rows.
type Span = (i64, i64);

#[derive(Deserialize)]
struct Survey {
    sessions: BTreeSet<u64>,
    span: Span,
    span_without_ids: Span,
    has_spans: bool,
    has_other_senders: bool,
}

/// By workspace, and then by key.
type Facts = HashMap<String, BTreeMap<(u16, String), Fact>>;

fn session_hash(workspace: &str, session: &str) -> u64 {
    xxh3_64(format!("{workspace}/{session}").as_bytes())
}

fn query(sql: &str, chosen: &str, (first, last): Span) -> Query {
    Query::new(super::code(sql).replace("$CHOSEN", chosen)).bind("first", first).bind("last", last)
}

impl Pass<'_> {
    pub(super) async fn link(&self, replaced: &Replaced) -> Result<()> {
        let relinked = self.replaced_workspaces(replaced);
        let mut chosen = format!("written > toDateTime64('{}', 6, 'UTC')", micros(self.since));
        let (mut calls, mut sessions) = (Changes::default(), Changes::default());
        if let Some(relinked) = &relinked {
            chosen += &format!(" OR {relinked}");
            calls.forget(self.stored::<CallLink>(relinked).await?);
            sessions.forget(self.stored::<SessionLink>(relinked).await?);
        }
        let survey = self.store.rows(query(with_terms!("survey.sql"), &chosen, (0, 0)));
        let Survey { sessions: mut seeds, span, span_without_ids, has_spans, has_other_senders } =
            survey.await?.pop().context("no survey came back")?;
        if span.0 <= span_without_ids.1 + 1 && span_without_ids.0 <= span.1 + 1 {
            seeds.extend(self.tied_sessions(&chosen, span).await?);
        }

        let mut done = BTreeSet::from([0]);
        loop {
            let some = Vec::from_iter(seeds.difference(&done).copied().take(SEEDS_AT_ONCE));
            if some.is_empty() {
                break;
            }
            for (workspace, facts) in
                self.family(some, &mut done, &mut calls, &mut sessions).await?
            {
                let found = links::link(&mut Vec::from_iter(facts.into_values()));
                calls.want(&workspace, found.0);
                sessions.want(&workspace, found.1);
            }
            calls.write_wanted(self.store, self.version).await?;
        }
        if has_other_senders {
            self.link_twins(&chosen, span, &mut calls).await?;
        }
        if has_spans {
            self.hide_repeating_spans(&chosen, span, &mut calls).await?;
        }
        calls.finish(self.store, self.version).await?;
        sessions.finish(self.store, self.version).await
    }

    /// Once the calls no longer need them. A deleted row's ids must not stay.
    pub(super) async fn purge_links(&self, replaced: &Replaced) -> Result<()> {
        if let Some(relinked) = self.replaced_workspaces(replaced) {
            let version = self.version;
            let old = format!(
                "{relinked} AND (version < {version} OR version = {version} AND NOT is_live)"
            );
            for table in [CallLink::TABLE, SessionLink::TABLE] {
                self.store.delete_any(table, &old).await?;
            }
        }
        Ok(())
    }

    /// The facts of `sessions` and of all that are related to them. Their stored links are noted.
    async fn family(
        &self,
        mut sessions: Vec<u64>,
        done: &mut BTreeSet<u64>,
        calls: &mut Changes<CallLink>,
        watched: &mut Changes<SessionLink>,
    ) -> Result<Facts> {
        let mut family = Facts::new();
        done.extend(&sessions);
        while !sessions.is_empty() {
            let some = sessions.split_off(sessions.len().saturating_sub(SESSIONS_PER_STATEMENT));
            let chosen = format!("line_hash IN {some:?} OR event_hash IN {some:?}");
            let (mut related, mut quarters) = (Vec::new(), BTreeSet::new());
            let facts =
                self.store.by_workspace::<Fact>(query(with_terms!("facts.sql"), &chosen, (0, 0)));
            for (workspace, facts) in facts.await? {
                for fact in &facts {
                    related.extend(fact.sessions().map(|it| session_hash(&workspace, it)));
                    quarters.extend(fact.quarters.iter().copied());
                }
                let keyed = facts.into_iter().map(|it| ((it.day, it.request_id.clone()), it));
                family.entry(workspace).or_default().extend(keyed);
            }
            if let Some((first, last)) = quarters.first().zip(quarters.last()) {
                related.extend(self.tied_sessions(&chosen, (*first, *last)).await?);
            }

            let theirs = format!("xxh3(concat(workspace, '/', session_id)) IN {some:?}");
            let stored = self.stored::<SessionLink>(&theirs).await?;
            for (workspace, links) in &stored {
                let others = links.iter().flat_map(|link| &link.related);
                related.extend(others.map(|it| session_hash(workspace, it)));
            }
            watched.note(stored);
            let others = SUPERSEDED | Twin::MARK;
            calls.note(self.stored(&format!("{theirs} AND bitAnd(sources, {others}) = 0")).await?);
            sessions.extend(related.into_iter().filter(|session| done.insert(*session)));
        }
        Ok(family)
    }

    async fn tied_sessions(&self, chosen: &str, span: Span) -> Result<Vec<u64>> {
        #[derive(Deserialize)]
        struct Tied {
            session: u64,
        }
        let tied = self.store.rows::<Tied>(query(with_terms!("ties.sql"), chosen, span)).await?;
        Ok(tied.into_iter().map(|tied| tied.session).collect())
    }

    async fn link_twins(
        &self,
        chosen: &str,
        (first, last): Span,
        calls: &mut Changes<CallLink>,
    ) -> Result<()> {
        let any = "SELECT count() AS number FROM (SELECT 1 FROM session_facts WHERE sender != '' LIMIT 1)";
        if self.store.number(any).await? == 0 {
            return Ok(());
        }
        // A first import is taken in parts, which bounds the rows held at once.
        let count = format!("SELECT count() AS number FROM request_facts WHERE {chosen}");
        let parts = self.store.number(count).await?.div_ceil(TWINS_AT_ONCE);
        // Rows further off are read only as the rivals of these.
        let settled = (first - 97) * 900_000..(last + 97) * 900_000;
        for part in 0..parts {
            let select = query(with_terms!("twins.sql"), chosen, (first, last));
            let select = select.bind("parts", parts).bind("part", part);
            for (workspace, reports) in self.store.by_workspace::<Twin>(select).await? {
                let stored = reports.iter().filter(|it| settled.contains(&it.ended));
                let stored = Vec::from_iter(stored.filter_map(Twin::stored_link));
                calls.note(HashMap::from([(workspace.clone(), stored)]));
                let links = links::link_twins(&reports).into_iter();
                let links = links.filter(|(time, _)| settled.contains(time));
                calls.want(&workspace, links.map(|(_, link)| link).collect());
            }
            calls.write_wanted(self.store, self.version).await?;
        }
        Ok(())
    }

    async fn hide_repeating_spans(
        &self,
        chosen: &str,
        span: Span,
        calls: &mut Changes<CallLink>,
    ) -> Result<()> {
        #[derive(Deserialize)]
        struct Parent {
            day: u16,
            request_id: String,
            is_repeat: bool,
        }
        let parents =
            self.store.by_workspace::<Parent>(query(with_terms!("spans.sql"), chosen, span));
        for (workspace, parents) in parents.await? {
            for Parent { day, request_id, is_repeat } in parents {
                let link = CallLink { day, request_id, sources: SUPERSEDED, ..CallLink::default() };
                if is_repeat {
                    calls.want(&workspace, vec![link]);
                } else {
                    calls.forget(HashMap::from([(workspace.clone(), vec![link])]));
                }
            }
        }
        Ok(())
    }

    async fn stored<L: Link + DeserializeOwned>(
        &self,
        condition: &str,
    ) -> Result<HashMap<String, Vec<L>>> {
        let select = format!("SELECT * FROM {} FINAL WHERE is_live AND {condition}", L::TABLE);
        self.store.by_workspace(Query::new(select)).await
    }
}
