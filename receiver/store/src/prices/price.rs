//! What one model costs during one period, and the rows that this becomes.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::spelling::is_claude;

pub const RATE_NAMES: [&str; 5] =
    ["input", "output", "cache_read", "cache_write_5m", "cache_write_1h"];
/// Dollars per million tokens, in the order of [`RATE_NAMES`]. NaN is unknown.
pub type Rates = [f64; 5];

/// The other figures, each with what it is for a Claude model and for any other unless it is given.
/// NaN makes a call that needs it unpriced.
const TERMS: [(&str, f64, f64); 10] = [
    ("fast_factor", 1.0, f64::NAN),
    ("batch_factor", 0.5, f64::NAN),
    ("us_factor", 1.1, f64::NAN),
    ("regional_factor", 1.1, f64::NAN),
    ("government_factor", 1.2, f64::NAN),
    ("off_peak_factor", 1.0, 1.0),
    ("web_search", 0.01, 0.01),
    ("audio_input", f64::NAN, f64::NAN),
    ("audio_output", f64::NAN, f64::NAN),
    ("image_output", f64::NAN, f64::NAN),
];

#[derive(Debug, Clone)]
pub struct Price {
    pub rates: Rates,
    /// The rates of a request whose prompt is over each size, in ascending order.
    pub tiers: Vec<(u64, Rates)>,
    /// Every one of `TERMS`.
    pub terms: BTreeMap<&'static str, f64>,
    /// In all other hours `off_peak_factor` applies.
    pub weekday_peak_hours_utc: Vec<u8>,
    pub origin: Origin,
    pub source: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    BuiltIn,
    Catalogue,
    User,
}

impl Price {
    pub(super) fn new(model: &str, rates: Rates) -> Self {
        let usual =
            |(name, claudes, others)| (name, if is_claude(model) { claudes } else { others });
        Self {
            rates,
            tiers: Vec::new(),
            terms: TERMS.map(usual).into(),
            weekday_peak_hours_utc: Vec::new(),
            origin: Origin::BuiltIn,
            source: String::new(),
        }
    }

    pub fn has_off_peak(&self) -> bool {
        self.terms["off_peak_factor"] != 1.0
    }

    /// Whether the two differ by no more than the rounding of a factor.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        let figures = |price: &Self| {
            let tiers = price.tiers.iter().flat_map(|(_, rates)| *rates);
            Vec::from_iter(tiers.chain(price.rates).chain(price.terms.values().copied()))
        };
        let is_close = |(one, other): (f64, f64)| {
            (one - other).abs() <= 1e-3 * one || (one.is_nan() && other.is_nan())
        };
        self.class_rule() == other.class_rule()
            && figures(self).into_iter().zip(figures(other)).all(is_close)
    }

    /// What of this decides a call's [`Class`].
    pub(super) fn class_rule(&self) -> (Vec<u64>, Option<Vec<u8>>) {
        let peak = self.has_off_peak().then(|| self.weekday_peak_hours_utc.clone());
        (self.tiers.iter().map(|(above, _)| *above).collect(), peak)
    }

    /// Its columns of `price_book`.
    pub(super) fn row(&self) -> Value {
        let (above, long) = self.tiers.first().copied().unwrap_or((0, self.rates));
        let longer = Vec::from_iter(self.tiers.iter().skip(1).map(|(above, _)| above));
        let peak = self.weekday_peak_hours_utc.iter().fold(0, |mask, hour| mask | 1 << hour);
        let mut row = json!({
            "long_prompt_above": above, "longer_prompts_above": longer, "peak_hours_mask": peak,
            "origin": self.origin, "source": self.source,
        });
        // As text, since JSON has no NaN.
        let mut set = |name: &str, figure: f64| row[name] = format!("{figure:?}").into();
        for (place, name) in RATE_NAMES.iter().enumerate() {
            set(name, self.rates[place]);
            set(&format!("long_{name}"), long[place]);
        }
        self.terms.iter().for_each(|(name, figure)| set(name, *figure));
        row
    }

    /// Its columns of `price_rates`, with every factor multiplied in. `None` if no call of `class`
    /// has a price, and null for a kind of token that has none.
    pub(super) fn class_row(&self, class: Class) -> Option<Value> {
        let rates = match class.tier.checked_sub(1) {
            Some(place) => self.tiers.get(place)?.1,
            None => self.rates,
        };
        let factors = [
            (class.has(Class::FAST), "fast_factor"),
            (class.has(Class::BATCH) && !class.has(Class::FAST), "batch_factor"),
            (class.has(Class::US_ONLY), "us_factor"),
            (class.has(Class::REGIONAL), "regional_factor"),
            (class.has(Class::GOVERNMENT), "government_factor"),
            (class.has(Class::OFF_PEAK), "off_peak_factor"),
        ];
        let applying = factors.iter().filter(|(applies, _)| *applies);
        let factor: f64 = applying.map(|(_, name)| self.terms[name]).product();
        if factor.is_nan() || (class.has(Class::OFF_PEAK) && !self.has_off_peak()) {
            return None;
        }
        let mut row = json!({"web_search": self.terms["web_search"]});
        let media = ["audio_input", "audio_output", "image_output"].map(|it| (it, self.terms[it]));
        for (name, rate) in RATE_NAMES.into_iter().zip(rates).chain(media) {
            row[name] = (factor * rate).into();
        }
        Some(row)
    }

    /// The most that input, output, cache reads, cache writes and web searches can be worth.
    pub(super) fn most_usd(&self, is_fast: bool, amounts: [f64; 5]) -> f64 {
        let most = |names: &[&str]| names.iter().fold(0.0, |most, it| self.terms[it].max(most));
        let factors = [
            &[if is_fast { "fast_factor" } else { "batch_factor" }][..],
            &["us_factor"],
            &["regional_factor", "government_factor"],
            &["off_peak_factor"],
        ];
        let factor: f64 = factors.map(|names| most(names).max(1.0)).iter().product();
        let rate = |place: usize| {
            self.tiers.iter().fold(self.rates[place].max(0.0), |most, it| it.1[place].max(most))
        };
        let rates = [
            rate(0).max(most(&["audio_input"])),
            rate(1).max(most(&["audio_output", "image_output"])),
            rate(2),
            rate(3).max(rate(4)),
        ];
        let tokens: f64 = rates.iter().zip(amounts).map(|(rate, amount)| rate * amount).sum();
        factor * tokens / 1e6 + amounts[4] * most(&["web_search"])
    }
}

/// What chooses a call's rates besides its model and date. `schema/resolve/calls.sql` works out
/// the same number.
#[derive(Clone, Copy)]
pub(super) struct Class {
    bits: u8,
    /// How many of the price's sizes the prompt is over.
    tier: usize,
}

impl Class {
    const FAST: u8 = 1;
    const US_ONLY: u8 = 2;
    const BATCH: u8 = 4;
    const REGIONAL: u8 = 8;
    const GOVERNMENT: u8 = 16;
    const LONG_PROMPT: u8 = 32;
    const OFF_PEAK: u8 = 64;
    const EACH_LONGER_PROMPT: usize = 128;

    pub(super) fn all(tiers: usize) -> impl Iterator<Item = Self> {
        let each = (0..=tiers).flat_map(|tier| (0..128).map(move |bits| Self { bits, tier }));
        each.filter(|class| {
            class.has(Self::LONG_PROMPT) == (class.tier > 0)
                && !(class.has(Self::REGIONAL) && class.has(Self::GOVERNMENT))
        })
    }

    fn has(self, bit: u8) -> bool {
        self.bits & bit != 0
    }

    pub(super) fn hash(self, model: &str) -> u64 {
        let longer = Self::EACH_LONGER_PROMPT * self.tier.saturating_sub(1);
        xxh3_64(format!("{model}/{}", usize::from(self.bits) + longer).as_bytes())
    }
}
