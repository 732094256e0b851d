//! The user's price file, and LiteLLM's catalogue.

use std::sync::LazyLock;

use serde_json::json;
use tokenledger_store::fuzzing::{overridden, price_tables};
use tokenledger_store::prices::{Origin, PriceBook, PriceFiles};

use crate::Target;
use crate::inputs::{self, NOW};

const EVERY_KEY: &str = r#"version = 1
[[model]]
ids = ["in-house", "Claude-Opus-4.6-fast"]
from = 2026-03-01
rates = { input = 3, output = 1e1, cache_read = 0.3 }
long_prompt_above = 200000
long_prompt_rates = { input = 6 }
longer_prompts = [{ above = 400000, rates = { input = 9, output = nan } }]
weekday_peak_hours_utc = [1, 23]
off_peak_factor = 0.5
[[discount]]
percent = 10
models = ["claude-*"]
from = "2026/01/01"
"#;

pub const TARGETS: &[Target] = &[
    Target {
        name: "prices",
        check: |input| {
            static BUILT_IN: LazyLock<PriceBook> = LazyLock::new(PriceBook::built_in);
            if let Ok(text) = str::from_utf8(input)
                && text.parse::<toml::Table>().is_ok()
                && let Ok(book) = overridden(BUILT_IN.clone(), text)
            {
                assert_sound(&book);
                if inputs::random(input).u8(..16) == 0 {
                    price_tables(&book);
                }
            }
        },
        seeds: || {
            let book =
                std::fs::read_to_string(inputs::in_repository("receiver/prices.toml")).unwrap();
            let entries = book.split("[[model]]").skip(1).map(|it| format!("[[model]]{it}"));
            let cuts =
                ["[[discount]]", "long_prompt_above"].map(|it| EVERY_KEY.split(it).next().unwrap());
            let own = cuts.into_iter().chain([EVERY_KEY]).map(String::from);
            entries.step_by(8).chain(own).map(String::into_bytes).collect()
        },
        source: "receiver/store/src/prices",
        is_json: false,
    },
    Target {
        name: "catalogue",
        check: catalogue,
        seeds: || {
            let hours = json!({"weekdays": [1, 2, 3, 4, 5], "hours_utc": ["16:00-01:00"]});
            let weekend = json!({"weekdays": [6, 7], "hours_utc": "00:00-24:00"});
            let listing = |provider| {
                json!({
                    "litellm_provider": provider, "mode": "chat", "input_cost_per_token": 1e-6,
                    "output_cost_per_token": 2e-6, "cache_read_input_token_cost": 1e-7,
                    "input_cost_per_token_above_200k_tokens": 3e-6, "input_cost_per_token_flex": 5e-7,
                    "tiered_pricing": [{"range": [300000, 400000], "input_cost_per_token": 4e-6}],
                    "scheduled_pricing": [{"effective_at": "2026-01-01T00:00:00Z", "output_cost_per_token": 5e-6}],
                    "off_peak_pricing": {"input_cost_per_token": 5e-7, "windows": [hours, weekend]},
                    "provider_specific_entry": {"fast": 6, "us": 1.1}, "source": "https://example.com",
                })
            };
            let models =
                [("claude-opus-4-6", "anthropic"), ("deepseek/new-9", "deepseek"), ("x/y-1", "x")];
            models.map(|(id, provider)| json!({id: listing(provider)}).to_string().into()).into()
        },
        source: "receiver/store/src/prices/listing.rs",
        is_json: true,
    },
];

/// A rate is a finite amount or unknown, and tiers ascend.
fn assert_sound(book: &PriceBook) {
    let prices = book.models().values().flat_map(|periods| periods.values());
    for price in prices.filter(|price| price.origin != Origin::BuiltIn) {
        let rates = price.tiers.iter().flat_map(|(_, rates)| rates).chain(&price.rates);
        for rate in rates.chain(price.terms.values()) {
            assert!(rate.is_nan() || (0.0..f64::INFINITY).contains(rate), "{price:?}");
        }
        assert!(price.tiers.is_sorted_by(|one, next| one.0 < next.0));
    }
}

/// What is taken in can be read again, and taking it in twice changes nothing.
fn catalogue(input: &[u8]) {
    // Each step reads the whole built-in book.
    if !serde_json::from_slice::<serde_json::Value>(input).is_ok_and(|it| it.is_object()) {
        return;
    }
    let dir = inputs::scratch("prices");
    let files = PriceFiles { own: dir.join("prices.toml"), catalogue: dir.join("catalogue.json") };
    if files.update(input, "a file", NOW, true).is_ok() {
        assert_sound(&files.read().unwrap().book);
        let again = files.update(input, "a file", NOW, false).unwrap();
        assert!(again.added.is_empty() && again.changed.is_empty(), "{again:?}");
    }
}
