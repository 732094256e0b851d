//! Copilot's token counts, which have the same shape for a request and for a total.

use serde::{Deserialize, Serialize};

use crate::call::Tokens;
use crate::sources::json::Raw;

/// Input with the cache in it, output with reasoning in it, cache reads, cache writes, reasoning.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Counts(pub(super) [u64; 5]);

impl Counts {
    pub(super) fn of(usage: Raw<'_>) -> Option<Self> {
        let names = [
            "inputTokens",
            "outputTokens",
            "cacheReadTokens",
            "cacheWriteTokens",
            "reasoningTokens",
        ];
        let counts = usage.pick(names).map(Raw::count);
        (counts[..2] != [None, None]).then(|| Self(counts.map(|count| count.unwrap_or(0))))
    }

    pub(super) fn tokens(self) -> Tokens {
        let [input, output, read, written, _] = self.0;
        Tokens::with_cache_inside(input, output, read, written)
    }

    /// Not every provider gives it, and the totals do not tell none from unknown.
    pub(super) fn reasoning(self) -> Option<u64> {
        Some(self.0[4]).filter(|count| *count > 0)
    }

    pub(super) fn plus(self, other: Self) -> Self {
        Self(std::array::from_fn(|class| self.0[class].saturating_add(other.0[class])))
    }

    pub(super) fn minus(self, other: Self) -> Option<Self> {
        let is_within = self.0.iter().zip(other.0).all(|(own, other)| *own >= other);
        is_within.then(|| Self(std::array::from_fn(|class| self.0[class] - other.0[class])))
    }

    /// One of `parts` shares that are as even as can be, and add up to the whole.
    pub(super) fn share(self, part: u64, parts: u64) -> Self {
        let share = |count: u64| count / parts + u64::from(part < count % parts);
        let Tokens { input, output, cache_read, cache_write_5m, .. } = self.tokens();
        let [input, output, read, written, reasoning] =
            [input, output, cache_read, cache_write_5m, self.0[4]].map(share);
        Self([input.saturating_add(read).saturating_add(written), output, read, written, reasoning])
    }
}
