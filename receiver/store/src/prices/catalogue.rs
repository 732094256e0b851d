//! The dated prices that were taken from catalogues, and the file that keeps them.
//!
//! A catalogue has only today's prices. So a new model's price counts for all its history, and a
//! changed one from the day on which it was first seen.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokenledger_files::versioned;

use super::entry::Entry;
use super::listing::{self, Listing};
use super::{ALWAYS, Origin, Periods, PriceBook, Rates, price_on};

const VERSION: u32 = 1;
const REMEDY: &str = "move it away, and run `tokenledger prices update`";

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Catalogue {
    pub(super) updated: Option<Timestamp>,
    /// Each has one id, which is canonical. A model's are in order of date.
    models: Vec<Entry>,
}

/// What an update found.
#[derive(Debug, Default)]
pub struct Update {
    pub added: Vec<String>,
    pub changed: Vec<Change>,
    pub unchanged: usize,
    /// Listed models that the user has an entry for.
    pub kept: Vec<String>,
    /// Models that are listed with no one price that the book can hold.
    pub left_out: usize,
}

#[derive(Debug)]
pub struct Change {
    pub model: String,
    pub from: Date,
    pub before: Rates,
    pub after: Rates,
}

impl Catalogue {
    pub(super) fn read(path: &Path) -> Result<Self> {
        Ok(versioned::read(path, VERSION, REMEDY)?.unwrap_or_default())
    }

    pub(super) fn write(&self, path: &Path) -> Result<()> {
        let mut file = serde_json::to_value(self)?;
        for entry in
            file["models"].as_array_mut().into_iter().flatten().flat_map(Value::as_object_mut)
        {
            entry.retain(|_, figure| !figure.is_null());
        }
        versioned::write(path, VERSION, &file)
    }

    /// Where both have a price from one day, that of `book` stands: a later release may have
    /// learned of a model that was new.
    pub(super) fn over(&self, mut book: PriceBook) -> Result<PriceBook> {
        for entry in &self.models {
            let mut add = || -> Result<()> {
                let (start, model) = (entry.checked_start()?, &entry.ids[0]);
                let periods = book.models.entry(model.clone()).or_default();
                let beneath = price_on(periods, start).map(|(_, price)| price);
                let price = entry.price(model, beneath, Origin::Catalogue)?;
                periods.entry(start).or_insert(price);
                Ok(())
            };
            add().with_context(|| {
                format!("the prices taken from a catalogue are damaged; {REMEDY}")
            })?;
        }
        Ok(book)
    }

    /// A model that has an entry of the user's `in_use` is left alone. That entry would inherit a
    /// new tier or rate, and so come to give other values.
    pub(super) fn take_in(
        &mut self,
        json: &[u8],
        source: &str,
        now: Timestamp,
        in_use: &PriceBook,
    ) -> Result<Update> {
        let listings = listing::parse(json, now)?;
        let (book, today) = (self.over(PriceBook::built_in())?, now.to_zoned(TimeZone::UTC).date());
        let (mut update, no_periods) = (Update::default(), Periods::new());
        for (model, listing) in listings {
            let mut prices = in_use.models.get(&model).into_iter().flat_map(Periods::values);
            if prices.any(|price| price.origin == Origin::User) {
                update.kept.push(model);
                continue;
            }
            let periods = book.models.get(&model).unwrap_or(&no_periods);
            let before = price_on(periods, today).map(|(_, price)| price);
            let is_built_in = periods.values().any(|price| price.origin == Origin::BuiltIn);
            // What a reseller asks says nothing against the maker's price.
            if is_built_in && listing.as_ref().is_none_or(|listing| !listing.is_makers) {
                update.unchanged += 1;
                continue;
            }
            let offer = |listing: &Listing| {
                let entry = listing.entry(&model, before)?;
                let price = entry.price(&model, before, Origin::Catalogue).ok()?;
                Some((entry, price))
            };
            let Some((mut entry, price)) = listing.as_ref().and_then(offer) else {
                update.left_out += 1;
                continue;
            };
            if let Some(before) = before {
                // A catalogue that still has an earlier price of the built-in book is behind it.
                let is_behind = before.origin == Origin::BuiltIn
                    && periods.range(..=today).any(|(_, earlier)| {
                        earlier.rates != before.rates && earlier.rates == price.rates
                    });
                let is_taken = periods.get(&today).is_some_and(|it| it.origin == Origin::BuiltIn);
                if before.is_like(&price) || is_behind || is_taken {
                    update.unchanged += 1;
                    continue;
                }
                entry.from = Some(today.to_string().into());
                let (model, before, after) = (model.clone(), before.rates, price.rates);
                update.changed.push(Change { model, from: today, before, after });
            } else {
                update.added.push(model);
            }
            entry.source = format!("{source}, read on {today}{}", entry.source);
            self.models.retain(|it| (&it.ids, &it.from) != (&entry.ids, &entry.from));
            self.models.push(entry);
        }
        ensure!(
            update.added.len() + update.changed.len() + update.kept.len() + update.unchanged > 0,
            "it lists no model with a price for each token"
        );
        self.models.sort_by_cached_key(|it| (it.ids.clone(), it.checked_start().unwrap_or(ALWAYS)));
        self.updated = Some(now);
        Ok(update)
    }
}
