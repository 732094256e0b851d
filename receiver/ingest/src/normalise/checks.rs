//! The limits on what a record may say. A wrong high count or early time would win every merge
//! for ever, and free text in an unexpected place could be content.

use std::borrow::Cow;

use jiff::{SignedDuration, Timestamp};
use tokenledger_proto::EARLIEST_TIME;
pub(super) use tokenledger_proto::last_component;
use tokenledger_proto::ledger::CHECK_THE_CLOCK;
use tokenledger_proto::{Names, public_model};
use tokenledger_rows::OwnedRow;

use super::{Context, Outcome, Rejection};
use crate::otlp::{Attributes, Log};

const MAX_TOKENS: u64 = 200_000_000;
const MAX_COST_USD: f64 = 100_000.0;
const MAX_TEXT_BYTES: usize = 256;
/// In one list.
pub(super) const MAX_ENTRIES: usize = 1000;
const MAX_AHEAD: SignedDuration = SignedDuration::from_hours(31 * 24);

pub(super) trait Checked: OwnedRow {
    /// Holds each column to its limits. A row that is ignored is not to be kept at all.
    fn check(&mut self, context: Context<'_>) -> Outcome;
}

impl Context<'_> {
    pub(super) fn time(&self, unix_nanoseconds: u64) -> Result<Timestamp, Rejection> {
        let time = Timestamp::from_millisecond((unix_nanoseconds / 1_000_000) as i64)?;
        if time < EARLIEST_TIME || time > self.now + MAX_AHEAD {
            let cause = "the time is before 2023 or over 31 days ahead";
            return Err(format!("{cause}; {CHECK_THE_CLOCK}").into());
        }
        let retention = self.policy.rules.retention;
        if retention.days > 0 && retention.cutoff(self.now).is_some_and(|cutoff| time < cutoff) {
            return Err(format!(
                "older than the ledger's retention of {} days, which `tokenledger retention` changes",
                retention.days
            )
            .into());
        }
        Ok(time)
    }

    /// The best time that a log record gives, and failing that the time it arrived.
    pub(super) fn log_time(&self, log: &Log<'_>) -> Result<Timestamp, Rejection> {
        let nanoseconds = |time: Timestamp| u64::try_from(time.as_nanosecond()).unwrap_or(0);
        if log.time != 0 {
            return self.time(log.time);
        }
        match log.attributes.text("event.timestamp").parse() {
            Ok(time) => self.time(nanoseconds(time)),
            Err(_) if log.observed_time != 0 => self.time(log.observed_time),
            Err(_) => self.time(nanoseconds(self.now)),
        }
    }

    /// A name that someone chose, hashed under strict privacy unless the exporter already has.
    pub(super) fn name<'t>(&self, name: &'t str) -> Cow<'t, str> {
        if self.policy.names.is_strict() && !Names::is_hash(name) {
            self.policy.names.name(name).into()
        } else {
            short(name).into()
        }
    }

    pub(super) fn names<'t>(&self, texts: impl IntoIterator<Item = &'t mut String>) {
        texts.into_iter().for_each(|text| *text = self.name(text).into_owned());
    }

    pub(super) fn tool<'t>(&self, tool: &'t str) -> Cow<'t, str> {
        match tool.strip_prefix("mcp__") {
            Some(rest) if self.policy.names.is_strict() && !Names::is_hash(rest) => {
                self.policy.names.tool(tool).into()
            }
            _ => label(tool).into(),
        }
    }
}

pub(super) fn short(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]
}

/// An identifier that rows are keyed or joined by, so it is never shortened.
pub(super) fn id<'t>(name: &str, text: &'t str) -> Result<&'t str, Rejection> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(format!("{name} is longer than {MAX_TEXT_BYTES} bytes").into());
    }
    Ok(text)
}

pub(super) fn ids<'t>(texts: impl IntoIterator<Item = &'t String>) -> Result<(), Rejection> {
    texts.into_iter().try_for_each(|text| id("an id", text).map(drop))
}

/// One word from a program's own vocabulary, such as an effort level. Anything else is `other`.
pub(super) fn label(text: &str) -> &str {
    let is_word = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.:+#".contains(&byte);
    if text.len() <= 128 && text.bytes().all(is_word) { text } else { "other" }
}

pub(super) fn labels<'t>(texts: impl IntoIterator<Item = &'t mut String>) {
    for text in texts.into_iter().filter(|text| label(text) != text.as_str()) {
        *text = label(text).to_owned();
    }
}

pub(super) fn model(text: &str) -> &str {
    short(public_model(text))
}

pub(super) fn tokens(name: &str, count: u64) -> Result<u32, Rejection> {
    if count > MAX_TOKENS {
        return Err(format!("{name} is over the limit of {MAX_TOKENS} for one request").into());
    }
    Ok(count as u32)
}

/// A token count that may be absent, but not wrong.
pub(super) fn token_attribute(
    attributes: &Attributes<'_>,
    key: &str,
) -> Result<Option<u32>, Rejection> {
    let Some(value) = attributes.get(key) else { return Ok(None) };
    let count =
        value.as_count().ok_or_else(|| format!("{key} is not a whole number, zero or more"))?;
    tokens(key, count).map(Some)
}

/// A duration that makes no sense is unknown: it is no reason to lose the request.
pub(super) fn milliseconds(attributes: &Attributes<'_>, key: &str) -> Option<i32> {
    attributes
        .get(key)?
        .as_number()
        .filter(|value| (0.0..=f64::from(i32::MAX)).contains(value))
        .map(|value| value.round() as i32)
}

pub(super) fn nano_dollars(dollars: f64) -> Option<i64> {
    (0.0..=MAX_COST_USD).contains(&dollars).then(|| (dollars * 1e9).round() as i64)
}
