//! Reads LiteLLM's `model_prices_and_context_window.json`, which lists a model once for each of
//! its names and of those who sell it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde_json::{Map, Value};

use super::Price;
use super::entry::{Entry, GivenRates, Tier, rounded, scaled};
use super::spelling::{canonical_model, is_claude, is_fast_id};

/// The providers that make models, and how the names of their own begin.
const MAKERS: [(&str, &[&str]); 16] = [
    ("anthropic", &[""]),
    ("openai", &[""]),
    ("text-completion-openai", &[""]),
    ("gemini", &[""]),
    ("xai", &[""]),
    ("zai", &[""]),
    ("moonshot", &[""]),
    ("minimax", &[""]),
    ("deepseek", &[""]),
    ("xiaomi_mimo", &[""]),
    ("meta", &[""]),
    ("amazon_nova", &[""]),
    ("cohere_chat", &[""]),
    ("perplexity", &["sonar"]),
    ("dashscope", &["qwen", "qwq"]),
    ("mistral", &["mistral", "ministral", "codestral", "devstral", "magistral", "pixtral"]),
];
/// Dollars per million tokens. Anything above it is a slip of the unit.
const HIGHEST_RATE: f64 = 2000.0;

type Fields = Map<String, Value>;

pub(super) struct Listing {
    fields: Fields,
    pub(super) is_makers: bool,
    /// It is under the model's own name, not a snapshot's or a route's.
    is_plain: bool,
}

/// Each model by its canonical id, with its maker's listing, or else the one on which those who
/// sell it agree. `None` if there is neither.
pub(super) fn parse(json: &[u8], now: Timestamp) -> Result<BTreeMap<String, Option<Listing>>> {
    let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
    let all: Fields = serde_json::from_slice(json).context("it is not a JSON catalogue")?;
    let mut models = BTreeMap::<_, Vec<_>>::new();
    for (id, fields) in all {
        let Value::Object(mut fields) = fields else { continue };
        let text = |key| fields.get(key).and_then(Value::as_str);
        let (Some(provider), None | Some("chat" | "responses" | "completion" | "embedding")) =
            (text("litellm_provider"), text("mode"))
        else {
            continue;
        };
        let model = canonical_model(&id);
        let is_name = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
        if !(1..=100).contains(&model.len()) || !model.bytes().all(is_name) || is_fast_id(&id) {
            continue;
        }
        let is_makers = MAKERS.iter().any(|(maker, starts)| {
            *maker == provider && starts.iter().any(|start| model.starts_with(start))
        });
        let is_plain = id.rsplit('/').next().is_some_and(|last| last.eq_ignore_ascii_case(&model));
        apply_schedule(&mut fields, now);
        models.entry(model).or_default().push(Listing { fields, is_makers, is_plain });
    }
    Ok(models.into_iter().map(|(model, all)| (model.clone(), chosen(&model, all))).collect())
}

fn apply_schedule(fields: &mut Fields, now: Timestamp) {
    let Some(Value::Array(steps)) = fields.remove("scheduled_pricing") else { return };
    let dated = |step: Value| {
        let Value::Object(step) = step else { return None };
        Some((step.get("effective_at")?.as_str()?.parse().ok()?, step))
    };
    let steps: BTreeMap<Timestamp, Fields> = steps.into_iter().filter_map(dated).collect();
    fields.extend(steps.into_iter().filter(|(time, _)| *time <= now).flat_map(|(_, step)| step));
}

fn chosen(model: &str, listings: Vec<Listing>) -> Option<Listing> {
    let rank = |it: &Listing| (it.is_makers, it.is_makers && it.is_plain);
    let best = listings.iter().map(rank).max()?;
    // Resellers have odd names for these, and bare ones that anyone's model may have too.
    let is_closed =
        ["claude", "gemini", "grok", "gpt-"].iter().any(|start| model.starts_with(start));
    let is_bare = !model.contains(|it: char| it.is_ascii_digit());
    if !best.0 && (is_bare || (is_closed && !model.starts_with("gpt-oss"))) {
        return None;
    }
    let priced = |listing: Listing| {
        let rates = listing.tiers().remove(&0)?.or([0.0; 5]);
        Some((listing, rates))
    };
    let mut offers = listings.into_iter().filter(|it| rank(it) == best).filter_map(priced);
    let (first, rates) = offers.next()?;
    offers.all(|(_, others)| others == rates).then_some(first)
}

/// In dollars per million tokens. Zero often stands for "unknown", or for "part of a plan".
fn rate(fields: &Fields, key: &str) -> Option<f64> {
    let rate = rounded(fields.get(key)?.as_f64()? * 1e6);
    (rate > 0.0 && rate <= HIGHEST_RATE).then_some(rate)
}

fn rates(fields: &Fields, ending: &str) -> GivenRates {
    let rate = |key: &str| rate(fields, &format!("{key}{ending}"));
    GivenRates {
        input: rate("input_cost_per_token"),
        output: rate("output_cost_per_token"),
        cache_read: rate("cache_read_input_token_cost")
            .or_else(|| rate("input_cost_per_token_cache_hit"))
            .or_else(|| rate("explicit_cache_read_input_token_cost")),
        cache_write_5m: rate("cache_creation_input_token_cost"),
        cache_write_1h: rate("cache_creation_input_token_cost_above_1hr"),
    }
}

impl Listing {
    /// The rates from each size of prompt on. The usual ones are at zero.
    fn tiers(&self) -> BTreeMap<u64, GivenRates> {
        let fields = &self.fields;
        let by_key = |key: &String| {
            let ending = key.strip_prefix("input_cost_per_token")?;
            let size: u32 =
                ending.strip_prefix("_above_")?.strip_suffix("k_tokens")?.parse().ok()?;
            Some((u64::from(size) * 1000, rates(fields, ending)))
        };
        let by_range =
            |tier: &Value| Some((tier["range"][0].as_f64()? as u64, rates(tier.as_object()?, "")));
        let ranges = fields.get("tiered_pricing").and_then(Value::as_array).into_iter().flatten();
        let all = fields.keys().filter_map(by_key).chain([(0, rates(fields, ""))]);
        all.chain(ranges.filter_map(by_range)).filter(|(_, it)| it.input.is_some()).collect()
    }

    /// With every rate filled in. A cache rate that is not listed keeps the share of the input rate
    /// that it had `before`. `None` if the book cannot hold its price.
    pub(super) fn entry(&self, model: &str, before: Option<&Price>) -> Option<Entry> {
        let (fields, mut tiers) = (&self.fields, self.tiers());
        let mut given = tiers.remove(&0)?;
        if fields.get("mode").is_some_and(|mode| mode == "embedding") {
            given.output.get_or_insert(0.0);
        }
        let like = |given: GivenRates, others: [f64; 5]| {
            let input = given.input?;
            given.output.map(|_| given.or(others.map(|rate| scaled(rate, others[0], input))))
        };
        let usual = match before {
            Some(before) => like(given, before.rates)?,
            None => given.alone(model).ok()?,
        };
        let tier = |(above, mut given): (u64, GivenRates)| {
            given.output.get_or_insert(usual[1]);
            Some(Tier { above, rates: like(given, usual)?.into() })
        };
        let mut tiers = tiers.into_iter().filter_map(tier);
        let long = tiers.next();

        let factor = |fields: &Fields, tier: &str| {
            let factor = rate(fields, &format!("input_cost_per_token{tier}"))? / usual[0];
            Some((factor * 1e4).round() / 1e4)
        };
        let anthropics = |key: &str| {
            let factor = fields.get("provider_specific_entry")?[key].as_f64()?;
            (1.0..=100.0).contains(&factor).then_some(factor)
        };
        let off_peak = match fields.get("off_peak_pricing") {
            Some(it) => Some((peak_hours(&it["windows"])?, factor(it.as_object()?, "")?)),
            None => None,
        };
        let page = fields.get("source").and_then(Value::as_str).filter(|page| {
            page.starts_with("https://")
                && page.len() <= 200
                && page.bytes().all(|it| it.is_ascii_graphic())
        });
        Some(Entry {
            ids: vec![model.to_owned()],
            rates: usual.into(),
            long_prompt_above: long.as_ref().map(|tier| tier.above),
            long_prompt_rates: long.as_ref().map(|tier| tier.rates),
            longer_prompts: long.map(|_| tiers.collect()),
            // Anthropic's priority tier is not its fast mode.
            fast_factor: if is_claude(model) {
                anthropics("fast")
            } else {
                factor(fields, "_priority")
            },
            batch_factor: factor(fields, "_flex").or_else(|| factor(fields, "_batches")),
            us_factor: anthropics("us"),
            audio_input: rate(fields, "input_cost_per_audio_token"),
            audio_output: rate(fields, "output_cost_per_audio_token"),
            image_output: rate(fields, "output_cost_per_image_token"),
            off_peak_factor: off_peak.as_ref().map(|(_, factor)| *factor),
            weekday_peak_hours_utc: off_peak.map(|(hours, _)| hours),
            source: page.map(|page| format!(", after {page}")).unwrap_or_default(),
            ..Entry::default()
        })
    }
}

/// The hours outside the off-peak `windows`, if those are the same on each weekday and there are
/// none at the weekend.
fn peak_hours(windows: &Value) -> Option<Vec<u8>> {
    let mut off_peak = BTreeSet::new();
    for window in windows.as_array()? {
        let spans = &window["hours_utc"];
        for span in spans.as_array().map_or(std::slice::from_ref(spans), Vec::as_slice) {
            let hour =
                |time: &str| time.strip_suffix(":00")?.parse::<u8>().ok().filter(|it| *it <= 24);
            let (start, end) = span.as_str()?.split_once('-')?;
            let (start, end) = (hour(start)?, hour(end)?);
            for day in window["weekdays"].as_array()?.iter().filter_map(Value::as_u64) {
                let hours = start..if end > start { end } else { end + 24 };
                off_peak.extend(hours.map(|hour| (day, hour % 24)));
            }
        }
    }
    let peak = |day| Vec::from_iter((0..24).filter(|hour| !off_peak.contains(&(day, *hour))));
    let is_weekdays =
        (2..=5).all(|day| peak(day) == peak(1)) && (6..=7).all(|day| peak(day).is_empty());
    is_weekdays.then(|| peak(1))
}
