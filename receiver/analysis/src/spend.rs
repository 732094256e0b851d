//! The calls that a plan paid for, added up between the moments that matter.

use serde::Deserialize;

use crate::Millis;

/// Calls that no hour's end and no cut of [`crate::limits::Limits::cuts`] divides.
#[derive(Debug, Clone, Default, Deserialize)]
pub struct Spend {
    pub project: String,
    pub model: String,
    pub session_id: String,
    pub first: Millis,
    pub last: Millis,
    pub requests: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    pub value_usd: Option<f64>,
    pub unpriced_calls: u64,
    pub unpriced_tokens: u64,
}

impl Spend {
    pub(crate) fn tokens(&self) -> u64 {
        self.input_tokens + self.output_tokens + self.cache_read_tokens + self.cache_write_tokens
    }
}

/// The part of `spend`, which is in order of time, in `[from, until)`.
pub(crate) fn between(spend: &[Spend], from: Millis, until: Millis) -> &[Spend] {
    let before_end = &spend[..spend.partition_point(|part| part.first < until)];
    &before_end[before_end.partition_point(|part| part.first < from)..]
}

pub(crate) fn value(spend: &[Spend]) -> f64 {
    spend.iter().filter_map(|part| part.value_usd).fold(0.0, |sum, usd| sum + usd)
}

/// The cut that follows an observation. A call at the very moment of one came before it.
pub(crate) fn after(observed: Millis) -> Millis {
    observed + 1
}

/// Whether a value says little of a limit, since over 2% of its tokens have no price.
pub(crate) fn is_too_unpriced(unpriced_tokens: u64, tokens: u64) -> bool {
    unpriced_tokens * 50 > tokens
}

#[cfg(test)]
pub(crate) fn call(time: Millis, usd: f64) -> Spend {
    let (first, last, value_usd) = (time, time, Some(usd));
    Spend { first, last, value_usd, requests: 1, input_tokens: 100, ..Spend::default() }
}
