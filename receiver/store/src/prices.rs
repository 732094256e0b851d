//! The dated price book, and the rows that it becomes.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use jiff::civil::Date;
use regex::Regex;
use serde::Deserialize;
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

const BUILT_IN: &str = include_str!("../../prices.toml");
const VERSION: u32 = 1;
const FIGURES: usize = 21;
const ALWAYS: Date = Date::constant(1970, 1, 1);

/// Matches a whole lower-case model id. One of its two groups holds the id less its provider's
/// wrapping, date and context size. The resolve step applies the same pattern.
pub(crate) const MODEL_PATTERN: &str = concat!(
    r"^(?:.*/)?(?:(?:[a-z-]+\.)?anthropic\.)?(?:",
    r"(claude-.*?)(?:-v\d+)?(?:-\d{8}|-latest|@\w+)?(?:-v\d+(?::\d+)?(?::\d+k)?)?",
    // This one snapshot has its own price.
    r"|(gpt-4o-2024-05-13|.*?)(?:-\d{8}|-\d{4}-\d\d-\d\d)?",
    r")(?:\[\w+\])?$",
);

/// Each model's prices, by the day they took effect.
#[derive(Debug, Clone)]
pub struct PriceBook(BTreeMap<String, BTreeMap<Date, Entry>>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    version: Option<u32>,
    #[serde(default)]
    model: Vec<Entry>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    ids: Vec<String>,
    /// A TOML date, or the same in quotes.
    from: Option<toml::Value>,
    rates: Rates,
    long_prompt_above: Option<u64>,
    long_prompt_rates: Option<Rates>,
    fast_factor: Option<f64>,
    batch_factor: Option<f64>,
    us_factor: Option<f64>,
    regional_factor: Option<f64>,
    government_factor: Option<f64>,
    web_search: Option<f64>,
    audio_input: Option<f64>,
    audio_output: Option<f64>,
    image_output: Option<f64>,
    /// In all other hours `off_peak_factor` applies.
    #[serde(default)]
    weekday_peak_hours_utc: Vec<u8>,
    off_peak_factor: Option<f64>,
    #[serde(default)]
    source: String,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
struct Rates {
    input: f64,
    output: f64,
    cache_read: f64,
    cache_write_5m: f64,
    cache_write_1h: f64,
}

impl Entry {
    /// A figure that the entry leaves out is Anthropic's usual one for a Claude model. For another
    /// it is NaN, which makes a call that needs it unpriced.
    fn figures(&self, model: &str) -> [(&'static str, f64); FIGURES] {
        let is_peak = |hour: &u8| self.weekday_peak_hours_utc.contains(hour);
        let factor = |given: Option<f64>, usual| {
            given.unwrap_or(if model.starts_with("claude-") { usual } else { f64::NAN })
        };
        let (rates, long) = (self.rates, self.long_prompt_rates.unwrap_or(self.rates));
        [
            ("input", rates.input),
            ("output", rates.output),
            ("cache_read", rates.cache_read),
            ("cache_write_5m", rates.cache_write_5m),
            ("cache_write_1h", rates.cache_write_1h),
            ("long_input", long.input),
            ("long_output", long.output),
            ("long_cache_read", long.cache_read),
            ("long_cache_write_5m", long.cache_write_5m),
            ("long_cache_write_1h", long.cache_write_1h),
            ("fast_factor", factor(self.fast_factor, 1.0)),
            ("batch_factor", factor(self.batch_factor, 0.5)),
            ("us_factor", factor(self.us_factor, 1.1)),
            ("regional_factor", factor(self.regional_factor, 1.1)),
            ("government_factor", factor(self.government_factor, 1.2)),
            ("web_search", self.web_search.unwrap_or(0.01)),
            ("audio_input", self.audio_input.unwrap_or(f64::NAN)),
            ("audio_output", self.audio_output.unwrap_or(f64::NAN)),
            ("image_output", self.image_output.unwrap_or(f64::NAN)),
            ("peak_hours_mask", (0..24).filter(is_peak).map(|hour| f64::from(1 << hour)).sum()),
            ("off_peak_factor", self.off_peak_factor.unwrap_or(1.0)),
        ]
    }

    fn has_off_peak(&self) -> bool {
        self.off_peak_factor.is_some_and(|factor| factor != 1.0)
    }

    /// With every factor multiplied in. `None` if no call of `class` has a price, and null for a
    /// kind of token that has none.
    fn rates(&self, model: &str, class: Class) -> Option<Value> {
        let figures = BTreeMap::from(self.figures(model));
        let factors = [
            (class.has(Class::FAST), "fast_factor"),
            (class.has(Class::BATCH) && !class.has(Class::FAST), "batch_factor"),
            (class.has(Class::US_ONLY), "us_factor"),
            (class.has(Class::REGIONAL), "regional_factor"),
            (class.has(Class::GOVERNMENT), "government_factor"),
            (class.has(Class::OFF_PEAK), "off_peak_factor"),
        ];
        let factor: f64 =
            factors.iter().filter(|(applies, _)| *applies).map(|(_, name)| figures[name]).product();
        let is_long = class.has(Class::LONG_PROMPT);
        if factor.is_nan()
            || (is_long && self.long_prompt_above.is_none())
            || (class.has(Class::OFF_PEAK) && !self.has_off_peak())
        {
            return None;
        }
        let mut rates = json!({"web_search": figures["web_search"]});
        for name in [
            "input",
            "output",
            "cache_read",
            "cache_write_5m",
            "cache_write_1h",
            "audio_input",
            "audio_output",
            "image_output",
        ] {
            let long = figures.get(&*format!("long_{name}")).filter(|_| is_long);
            rates[name] = (factor * long.unwrap_or(&figures[name])).into();
        }
        Some(rates)
    }

    fn checked_start(&self) -> Result<Date> {
        for (name, figure) in self.figures("") {
            let is_price = figure.is_nan() || (0.0..f64::INFINITY).contains(&figure);
            ensure!(is_price, "{name} must be a number, zero or more");
        }
        ensure!(
            self.long_prompt_above.is_some() == self.long_prompt_rates.is_some(),
            "long_prompt_above and long_prompt_rates go together"
        );
        ensure!(
            self.weekday_peak_hours_utc.iter().all(|hour| *hour < 24),
            "weekday_peak_hours_utc are from 0 to 23"
        );
        let text = match &self.from {
            None => return Ok(ALWAYS),
            Some(toml::Value::String(text)) => text.trim().replace('/', "-"),
            Some(other) => other.to_string(),
        };
        Date::strptime("%Y-%m-%d", &text)
            .ok()
            .filter(|date| *date >= ALWAYS)
            .with_context(|| format!("from = {text} is not a day; write it as 2026-10-07"))
    }
}

impl PriceBook {
    pub fn built_in() -> Self {
        Self::parse(BUILT_IN).expect("the built-in price book is tested")
    }

    /// Lays a user's price file over this book. A model's entries there replace the ones here
    /// from the first day they cover.
    pub fn overridden_by(mut self, text: &str) -> Result<Self> {
        for (model, theirs) in Self::parse(text)?.0 {
            let ours = self.0.entry(model).or_default();
            ours.retain(|start, _| theirs.keys().all(|their_start| start < their_start));
            ours.extend(theirs);
        }
        Ok(self)
    }

    fn parse(text: &str) -> Result<Self> {
        let file: File = toml::from_str(text)?;
        if let Some(version) = file.version.filter(|version| *version != VERSION) {
            bail!("it has version {version}, and this tokenledger reads version {VERSION}");
        }
        let mut models: BTreeMap<String, BTreeMap<Date, Entry>> = BTreeMap::new();
        for entry in file.model {
            let start = entry
                .checked_start()
                .with_context(|| format!("in the entry for {:?}", entry.ids))?;
            let mut ids: Vec<String> = entry.ids.iter().map(|id| canonical_model(id)).collect();
            ids.sort();
            ids.dedup();
            for id in ids {
                ensure!(!id.is_empty(), "a model id is empty");
                let earlier = models.entry(id.clone()).or_default().insert(start, entry.clone());
                ensure!(earlier.is_none(), "{id} has two entries from the same day");
            }
        }
        Ok(Self(models))
    }

    /// The rows of `price_book` and of `price_rates`.
    pub(crate) fn rows(&self) -> (Vec<Value>, Vec<Value>) {
        let (mut book, mut rates) = (Vec::new(), Vec::new());
        for (model, periods) in &self.0 {
            for (start, entry) in periods {
                let above = entry.long_prompt_above.unwrap_or(0);
                let mut row = json!({"model": model, "valid_from": start, "long_prompt_above": above, "source": entry.source});
                // As text, since JSON has no NaN.
                entry
                    .figures(model)
                    .iter()
                    .for_each(|(name, figure)| row[name] = format!("{figure:?}").into());
                book.push(row);
            }
            for class in Class::all() {
                let each = periods.iter().map(|(start, entry)| (start, entry.rates(model, class)));
                // A period with no price is listed only to end one that had.
                for (start, listed) in each.skip_while(|(_, listed)| listed.is_none()) {
                    let mut row = listed.unwrap_or(json!({}));
                    (row["rate_class"], row["valid_from"]) =
                        (class.hash(model).into(), json!(start));
                    rates.push(row);
                }
            }
        }
        (book, rates)
    }

    /// The most that input, output, cache reads, cache writes and web searches can be worth.
    pub(crate) fn most_usd(&self, model: &str, is_fast: bool, amounts: [f64; 5]) -> f64 {
        let model = canonical_model(model);
        let worth = |entry: &Entry| {
            let figures = entry.figures(&model);
            let most = |ending: &[&str]| {
                let its =
                    figures.iter().filter(|(name, _)| ending.iter().any(|end| name.ends_with(end)));
                its.fold(0.0, |most, (_, figure)| figure.max(most))
            };
            let speed = if is_fast { "fast_factor" } else { "batch_factor" };
            let factors = [
                &[speed][..],
                &["us_factor"],
                &["regional_factor", "government_factor"],
                &["peak_factor"],
            ];
            let factor: f64 = factors.map(|names| most(names).max(1.0)).iter().product();
            let rates = [&["input"][..], &["output"], &["read"], &["5m", "1h"]].map(most);
            let tokens: f64 = rates.iter().zip(amounts).map(|(rate, amount)| rate * amount).sum();
            factor * tokens / 1e6 + amounts[4] * most(&["web_search"])
        };
        self.0.get(&model).into_iter().flat_map(BTreeMap::values).map(worth).fold(0.0, f64::max)
    }

    /// All that decides a call's [`Class`]. When this changes, calls must be resolved again.
    pub(crate) fn class_rules(&self) -> String {
        let rule = |entry: &Entry| {
            let peak = entry.has_off_peak().then_some(&entry.weekday_peak_hours_utc);
            (entry.long_prompt_above.is_some() || peak.is_some())
                .then(|| format!("{:?}{peak:?}", entry.long_prompt_above))
        };
        let mut rules = String::new();
        for (model, periods) in &self.0 {
            let mut before = None;
            for (start, entry) in periods {
                if std::mem::replace(&mut before, rule(entry)) != before {
                    rules += &format!("{model} {start} {before:?};");
                }
            }
        }
        rules
    }
}

/// What chooses a call's rates besides its model and date. `schema/resolve/calls.sql` sets these bits.
#[derive(Clone, Copy)]
struct Class(u8);

impl Class {
    const FAST: u8 = 1;
    const US_ONLY: u8 = 2;
    const BATCH: u8 = 4;
    const REGIONAL: u8 = 8;
    const GOVERNMENT: u8 = 16;
    const LONG_PROMPT: u8 = 32;
    const OFF_PEAK: u8 = 64;

    fn all() -> impl Iterator<Item = Self> {
        (0..128)
            .map(Self)
            .filter(|class| !(class.has(Self::REGIONAL) && class.has(Self::GOVERNMENT)))
    }

    fn has(self, bit: u8) -> bool {
        self.0 & bit != 0
    }

    fn hash(self, model: &str) -> u64 {
        xxh3_64(format!("{model}/{}", self.0).as_bytes())
    }
}

fn canonical_model(id: &str) -> String {
    static PATTERN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(MODEL_PATTERN).expect("a valid pattern"));
    PATTERN.replace(&id.trim().to_lowercase(), "$1$2").into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    const RATES: &str =
        "rates = { input = 9, output = 1, cache_read = 1, cache_write_5m = 1, cache_write_1h = 1 }";

    fn starts(book: &PriceBook, model: &str) -> Vec<(String, f64)> {
        book.0[model].iter().map(|(start, entry)| (start.to_string(), entry.rates.input)).collect()
    }

    #[test]
    fn provider_wrapping_is_removed_and_nothing_else() {
        for (id, canonical) in [
            ("claude-sonnet-4-5-20250929", "claude-sonnet-4-5"),
            ("claude-sonnet-4-5@20250929", "claude-sonnet-4-5"),
            ("claude-opus-5@default", "claude-opus-5"),
            ("Claude-Opus-5[1m]", "claude-opus-5"),
            ("us-gov.anthropic.claude-opus-4-6-v1", "claude-opus-4-6"),
            ("global.anthropic.claude-sonnet-4-5-20250929-v1:0[1m]", "claude-sonnet-4-5"),
            ("claude-3-5-sonnet-v2@20241022", "claude-3-5-sonnet"),
            ("claude-fable-5-1", "claude-fable-5-1"),
            ("deepseek-v3", "deepseek-v3"),
            ("gpt-4o-2024-08-06", "gpt-4o"),
        ] {
            assert_eq!(canonical_model(id), canonical);
        }
    }

    #[test]
    fn a_users_entry_replaces_ours_from_its_first_day() {
        let book = |from: &str| {
            let text = format!(
                "\u{feff}[[model]]\r\nids = ['Claude-Sonnet-5-5']\r\n{from}\r\n{RATES}\r\n"
            );
            starts(&PriceBook::built_in().overridden_by(&text).unwrap(), "claude-sonnet-5-5")
        };
        assert_eq!(book(""), [("1970-01-01".into(), 9.0)]);
        for from in ["from = 2026-09-01", "from = '2026-09-01'", "from = '2026/9/1'"] {
            assert_eq!(book(from), [("1970-01-01".into(), 2.0), ("2026-09-01".into(), 9.0)]);
        }
    }

    #[test]
    fn only_a_new_threshold_or_peak_has_calls_resolved_again() {
        let rules = |more: &str| {
            let text = format!("[[model]]\nids = ['new']\nfrom = 2026-01-01\n{RATES}\n{more}");
            PriceBook::built_in().overridden_by(&text).unwrap().class_rules()
        };
        assert_eq!(rules("fast_factor = 3"), PriceBook::built_in().class_rules());
        assert_ne!(rules("off_peak_factor = 0.5"), rules(""));
        assert_ne!(rules(&format!("long_prompt_above = 9\nlong_prompt_{RATES}")), rules(""));
    }

    #[test]
    fn a_wrong_entry_is_named() {
        for (line, message) in [
            ("from = '01/02/2026'", "write it as 2026-10-07"),
            ("fast_factor = -1", "fast_factor must be"),
            ("long_prompt_above = 5", "go together"),
            ("inptu = 5", "inptu"),
        ] {
            let text = format!("[[model]]\nids = ['m']\n{RATES}\n{line}");
            let error = format!("{:#}", PriceBook::built_in().overridden_by(&text).unwrap_err());
            assert!(error.contains(message), "{error}");
        }
    }
}
