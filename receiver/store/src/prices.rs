//! The dated price book, and the `prices` view that it becomes.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use jiff::civil::Date;
use regex::Regex;
use serde::Deserialize;

use crate::quote;

const BUILT_IN: &str = include_str!("../../prices.toml");
const VERSION: u32 = 1;
const FIGURES: usize = 21;
const ALWAYS: Date = Date::constant(1970, 1, 1);

/// Matches a whole lower-case model id. One of its two groups holds the id less its provider's
/// wrapping, date and context size. The `usage` view applies the same pattern.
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

    /// The book as a view of literals: replacing it is atomic, and it needs no table to be kept
    /// in step across a cluster.
    pub fn view(&self) -> String {
        let (mut columns, mut rows) = (String::new(), Vec::new());
        for (model, periods) in &self.0 {
            for (start, entry) in periods {
                let figures = entry.figures(model);
                if columns.is_empty() {
                    let column = |(index, (name, _))| format!(", entry.{} AS {name}", index + 5);
                    columns.extend(figures.into_iter().enumerate().map(column));
                }
                let figures: String =
                    figures.iter().map(|(_, figure)| format!(",{figure:?}")).collect();
                let above = entry.long_prompt_above.unwrap_or(0);
                rows.push(format!(
                    "({},'{start}',{},{above}{figures})",
                    quote(model),
                    quote(&entry.source)
                ));
            }
        }
        // As one string, which costs every query far less to plan than a thousand literals.
        let types =
            format!("Array(Tuple(String, Date32, String, UInt64{}))", ", Float64".repeat(FIGURES));
        format!(
            "CREATE OR REPLACE VIEW prices AS SELECT entry.1 AS model, \
             toDateTime64(entry.2, 3, 'UTC') AS valid_from, entry.4 AS long_prompt_above{columns}, \
             entry.3 AS source FROM (SELECT arrayJoin(CAST(materialize({}), '{types}')) AS entry)",
            quote(&format!("[{}]", rows.join(","))),
        )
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
