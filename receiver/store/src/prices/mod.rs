//! The dated price book: the built-in one, then what a catalogue added, then the user's own file.

mod catalogue;
mod discount;
mod entry;
mod files;
mod listing;
mod price;
mod spelling;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use jiff::civil::Date;
use serde::Deserialize;
use serde_json::{Value, json};

pub use self::catalogue::{Change, Update};
pub use self::discount::Discount;
use self::entry::Entry;
pub use self::files::{FromFiles, PriceFiles};
use self::price::Class;
pub use self::price::{Origin, Price, RATE_NAMES, Rates};
pub(crate) use self::spelling::with_spelling;
pub use self::spelling::{canonical_model, is_fast_id};

const BUILT_IN: &str = include_str!("../../../prices.toml");
const VERSION: u32 = 1;
/// The first day of a price that has none.
pub const ALWAYS: Date = Date::constant(1970, 1, 1);

/// A model's prices, by the day they took effect.
pub type Periods = BTreeMap<Date, Price>;

#[derive(Debug, Clone)]
pub struct PriceBook {
    models: BTreeMap<String, Periods>,
    discounts: Vec<Discount>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    version: Option<u32>,
    #[serde(default)]
    model: Vec<Entry>,
    #[serde(default)]
    discount: Vec<discount::Written>,
}

impl File {
    fn parse(text: &str) -> Result<Self> {
        let file: Self = toml::from_str(text)?;
        if let Some(version) = file.version.filter(|version| *version != VERSION) {
            bail!("it has version {version}, and this tokenledger reads version {VERSION}");
        }
        Ok(file)
    }
}

/// The price on `day`.
pub fn price_on(periods: &Periods, day: Date) -> Option<(&Date, &Price)> {
    periods.range(..=day).next_back()
}

impl PriceBook {
    /// Each of its entries stands alone, and has ids that are canonical.
    pub fn built_in() -> Self {
        let read = || -> Result<_> {
            let mut models = BTreeMap::<_, Periods>::new();
            for entry in File::parse(BUILT_IN)?.model {
                for id in &entry.ids {
                    let price = entry.price(id, None, Origin::BuiltIn)?;
                    let periods = models.entry(id.clone()).or_default();
                    ensure!(periods.insert(entry.checked_start()?, price).is_none(), "{id} twice");
                }
            }
            Ok(models)
        };
        Self { models: read().expect("the built-in price book is tested"), discounts: Vec::new() }
    }

    /// By canonical id.
    pub fn models(&self) -> &BTreeMap<String, Periods> {
        &self.models
    }

    pub fn discounts(&self) -> &[Discount] {
        &self.discounts
    }

    /// Lays a user's price file over this book. What an entry gives holds from its first day on,
    /// and what it leaves out stays as it was on each day.
    pub(crate) fn overridden_by(mut self, text: &str) -> Result<Self> {
        let file = File::parse(text)?;
        let context = |entry: &Entry| format!("in the entry for {:?}", entry.ids);
        let mut entries = BTreeMap::new();
        for (place, entry) in file.model.iter().enumerate() {
            let start = entry.checked_start().with_context(|| context(entry))?;
            for id in entry.ids.iter().map(|id| id.trim().to_lowercase()) {
                let model = canonical_model(&id);
                ensure!(!model.is_empty(), "a model id is empty");
                // An entry that lists a fast id beside the model's own has the usual rates.
                let is_usual = |id: &String| canonical_model(id) == model && !is_fast_id(id);
                let is_fast = !entry.ids.iter().any(is_usual);
                // Of two entries that spell one model differently, the canonical one has the last word.
                let key = (is_fast, start, id == model, id.clone());
                let earlier = entries.insert(key, (place, model));
                ensure!(
                    earlier.is_none_or(|(earlier, _)| earlier == place),
                    "{id} has two entries from the same day"
                );
            }
        }
        for ((is_fast, start, ..), (place, model)) in entries {
            let entry = &file.model[place];
            self.lay_over(&model, start, entry, is_fast).with_context(|| context(entry))?;
        }
        self.discounts = discount::in_order(file.discount)?;
        Ok(self)
    }

    /// With `is_fast`, the entry's rates are those of the model's fast mode.
    fn lay_over(&mut self, model: &str, start: Date, entry: &Entry, is_fast: bool) -> Result<()> {
        let periods = self.models.entry(model.to_owned()).or_default();
        let first = match price_on(periods, start).or(periods.first_key_value()) {
            Some((_, beneath)) => beneath.clone(),
            None => entry.price(model, None, Origin::User)?,
        };
        periods.insert(start, first);
        for price in periods.range_mut(start..).map(|(_, price)| price) {
            let fast_factor = entry.rates.input.map(|input| input / price.rates[0]);
            *price = match fast_factor.filter(|factor| is_fast && factor.is_finite()) {
                Some(factor) => {
                    let source = entry.source.clone();
                    let fast = Entry { fast_factor: Some(factor), source, ..Entry::default() };
                    fast.price(model, Some(price), Origin::User)?
                }
                None => entry.price(model, Some(price), Origin::User)?,
            };
        }
        ensure!(
            is_fast
                || !entry.needs_tier()
                || periods.range(start..).any(|(_, price)| !price.tiers.is_empty()),
            "long_prompt_above and long_prompt_rates go together"
        );
        Ok(())
    }

    /// The rows of each table that holds the book.
    pub(crate) fn tables(&self) -> [(&'static str, Vec<Value>); 3] {
        let (mut book, mut rates) = (Vec::new(), Vec::new());
        for (model, periods) in &self.models {
            for (start, price) in periods {
                let mut row = price.row();
                (row["model"], row["valid_from"]) = (json!(model), json!(start));
                book.push(row);
            }
            let tiers = periods.values().map(|price| price.tiers.len()).max().unwrap_or(0);
            for class in Class::all(tiers) {
                let each = periods.iter().map(|(start, price)| (start, price.class_row(class)));
                // A period with no price is listed only to end one that had.
                for (start, listed) in each.skip_while(|(_, listed)| listed.is_none()) {
                    let mut row = listed.unwrap_or(json!({}));
                    (row["rate_class"], row["valid_from"]) =
                        (class.hash(model).into(), json!(start));
                    rates.push(row);
                }
            }
        }
        let discounts = self.discounts.iter().enumerate().map(|(place, it)| it.row(place));
        [("price_book", book), ("price_rates", rates), ("price_discounts", discounts.collect())]
    }

    /// The most that input, output, cache reads, cache writes and web searches can be worth.
    pub(crate) fn most_usd(&self, model: &str, is_fast: bool, amounts: [f64; 5]) -> f64 {
        let periods = self.models.get(&canonical_model(model));
        // Another vendor's priority tier may be known only once the call is resolved.
        let is_fast = is_fast || is_fast_id(model) || !model.starts_with("claude-");
        let worth = |price: &Price| price.most_usd(is_fast, amounts);
        let surcharge = self.discounts.iter().map(|it| -it.percent / 100.0).fold(0.0, f64::max);
        (1.0 + surcharge)
            * periods.into_iter().flat_map(Periods::values).map(worth).fold(0.0, f64::max)
    }

    /// All of it that decides a call's [`Class`] and discount. When this changes, calls must be
    /// resolved again.
    pub(crate) fn class_rules(&self) -> String {
        let mut rules = format!("{:?}", self.discounts);
        for (model, periods) in &self.models {
            let mut before = Default::default();
            for (start, price) in periods {
                if std::mem::replace(&mut before, price.class_rule()) != before {
                    rules += &format!("{model} {start} {before:?};");
                }
            }
        }
        rules
    }
}
