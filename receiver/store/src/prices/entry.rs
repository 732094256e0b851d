//! A `[[model]]` entry as it is written, and the price that it makes of the one beneath it.

use std::array;

use anyhow::{Context, Result, bail, ensure};
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::ALWAYS;
use super::price::{Origin, Price, RATE_NAMES, Rates};
use super::spelling::is_claude;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Entry {
    pub(super) ids: Vec<String>,
    /// A TOML date, or the same in quotes.
    pub(super) from: Option<toml::Value>,
    pub(super) rates: GivenRates,
    /// Zero ends the tiers that it would inherit.
    pub(super) long_prompt_above: Option<u64>,
    pub(super) long_prompt_rates: Option<GivenRates>,
    pub(super) longer_prompts: Option<Vec<Tier>>,
    pub(super) fast_factor: Option<f64>,
    pub(super) batch_factor: Option<f64>,
    pub(super) us_factor: Option<f64>,
    pub(super) regional_factor: Option<f64>,
    pub(super) government_factor: Option<f64>,
    pub(super) web_search: Option<f64>,
    pub(super) audio_input: Option<f64>,
    pub(super) audio_output: Option<f64>,
    pub(super) image_output: Option<f64>,
    pub(super) weekday_peak_hours_utc: Option<Vec<u8>>,
    pub(super) off_peak_factor: Option<f64>,
    pub(super) source: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Tier {
    pub(super) above: u64,
    pub(super) rates: GivenRates,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct GivenRates {
    pub(super) input: Option<f64>,
    pub(super) output: Option<f64>,
    pub(super) cache_read: Option<f64>,
    pub(super) cache_write_5m: Option<f64>,
    pub(super) cache_write_1h: Option<f64>,
}

impl From<Rates> for GivenRates {
    fn from(rates: Rates) -> Self {
        let [input, output, cache_read, cache_write_5m, cache_write_1h] = rates.map(Some);
        Self { input, output, cache_read, cache_write_5m, cache_write_1h }
    }
}

impl GivenRates {
    fn each(self) -> [Option<f64>; 5] {
        [self.input, self.output, self.cache_read, self.cache_write_5m, self.cache_write_1h]
    }

    pub(super) fn or(self, others: Rates) -> Rates {
        array::from_fn(|place| self.each()[place].unwrap_or(others[place]))
    }

    /// Filled in for a model that has no price to inherit from.
    pub(super) fn alone(self, model: &str) -> Result<Rates> {
        let (Some(input), Some(output)) = (self.input, self.output) else {
            bail!("{model} has no price to inherit from, so its rates need input and output");
        };
        if is_claude(model) {
            // Its share of the input rate differs from one model to the next.
            let read = self.cache_read.with_context(|| {
                format!("{model} has no price to inherit from, so its rates need cache_read")
            })?;
            return Ok(self.or([input, output, read, 1.25 * input, 2.0 * input]));
        }
        let write = self.cache_write_5m.unwrap_or(input);
        Ok(self.or([input, output, input, write, write]))
    }
}

impl Entry {
    fn terms(&self) -> impl Iterator<Item = (&'static str, f64)> {
        let terms = [
            ("fast_factor", self.fast_factor),
            ("batch_factor", self.batch_factor),
            ("us_factor", self.us_factor),
            ("regional_factor", self.regional_factor),
            ("government_factor", self.government_factor),
            ("off_peak_factor", self.off_peak_factor),
            ("web_search", self.web_search),
            ("audio_input", self.audio_input),
            ("audio_output", self.audio_output),
            ("image_output", self.image_output),
        ];
        terms.into_iter().filter_map(|(name, figure)| Some((name, figure?)))
    }

    pub(super) fn checked_start(&self) -> Result<Date> {
        ensure!(!self.ids.is_empty(), "ids must name a model");
        let longer = self.longer_prompts.iter().flatten().map(|tier| tier.rates);
        let rates = longer.chain(self.long_prompt_rates).chain([self.rates]);
        let rates = rates.flat_map(|rates| RATE_NAMES.into_iter().zip(rates.each()));
        for (name, figure) in rates.filter_map(|(name, it)| Some((name, it?))).chain(self.terms()) {
            let is_price = figure.is_nan() || (0.0..f64::INFINITY).contains(&figure);
            ensure!(is_price, "{name} must be a number, zero or more");
        }
        ensure!(
            self.weekday_peak_hours_utc.iter().flatten().all(|hour| *hour < 24),
            "weekday_peak_hours_utc are from 0 to 23"
        );
        Ok(day("from", self.from.as_ref())?.unwrap_or(ALWAYS))
    }

    /// What it gives, and the rest as it is `beneath`.
    pub(super) fn price(
        &self,
        model: &str,
        beneath: Option<&Price>,
        origin: Origin,
    ) -> Result<Price> {
        let mut price = match beneath {
            Some(beneath) => beneath.clone(),
            None => Price::new(model, self.rates.alone(model)?),
        };
        let rates = self.rates.or(price.rates);
        // Like a factor, a long prompt's premium is a multiple of the usual rate.
        for (_, tier) in &mut price.tiers {
            *tier = array::from_fn(|it| scaled(tier[it], price.rates[it], rates[it]));
        }
        price.rates = rates;
        self.set_tiers(&mut price)?;
        price.terms.extend(self.terms());
        if let Some(hours) = &self.weekday_peak_hours_utc {
            price.weekday_peak_hours_utc.clone_from(hours);
        }
        Ok(Price { origin, source: self.source.clone(), ..price })
    }

    fn set_tiers(&self, price: &mut Price) -> Result<()> {
        let usual = price.rates;
        let filled = |given: GivenRates| {
            let input = given.input.unwrap_or(usual[0]);
            let cache = |place: usize| scaled(usual[place], usual[0], input);
            given.or([input, usual[1], cache(2), cache(3), cache(4)])
        };
        match (price.tiers.first_mut(), self.long_prompt_above, self.long_prompt_rates) {
            (_, Some(0), _) => price.tiers.clear(),
            (Some((above, rates)), given_above, given) => {
                *above = given_above.unwrap_or(*above);
                *rates = given.unwrap_or_default().or(*rates);
            }
            (None, Some(above), Some(given)) => price.tiers.push((above, filled(given))),
            (None, ..) => {}
        }
        if let Some(longer) = self.longer_prompts.as_ref().filter(|_| !price.tiers.is_empty()) {
            price.tiers.truncate(1);
            price.tiers.extend(longer.iter().map(|tier| (tier.above, filled(tier.rates))));
        }
        ensure!(
            price.tiers.is_sorted_by(|one, next| one.0 < next.0),
            "each of longer_prompts must be above the size before it"
        );
        Ok(())
    }

    /// Whether it speaks of a tier for long prompts, and so is wrong if none comes of it.
    pub(super) fn needs_tier(&self) -> bool {
        let has_longer = self.longer_prompts.as_ref().is_some_and(|tiers| !tiers.is_empty());
        self.long_prompt_above.map_or(self.long_prompt_rates.is_some() || has_longer, |it| it > 0)
    }
}

/// `rate` once the rate that it is a multiple of has gone from `before` to `after`.
pub(super) fn scaled(rate: f64, before: f64, after: f64) -> f64 {
    match () {
        () if before == after => rate,
        () if before > 0.0 => rounded(rate * after / before),
        () => rate.max(after),
    }
}

/// Less the noise that arithmetic leaves in the last digits.
pub(super) fn rounded(figure: f64) -> f64 {
    (figure * 1e9).round() / 1e9
}

pub(super) fn day(key: &str, value: Option<&toml::Value>) -> Result<Option<Date>> {
    let text = match value {
        None => return Ok(None),
        Some(toml::Value::String(text)) => text.trim().replace(['/', '.'], "-"),
        Some(other) => other.to_string(),
    };
    let day = Date::strptime("%Y-%m-%d", &text).ok().filter(|day| *day >= ALWAYS);
    day.with_context(|| format!("{key} = {text} is not a day; write it as 2026-10-07")).map(Some)
}
