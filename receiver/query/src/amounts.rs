//! The columns that add up, in every view of totals.

use std::iter::Sum;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Amounts {
    pub requests: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    pub total_tokens: u64,
    /// `None` if there are calls, and none has a known price.
    pub value_usd: Option<f64>,
    pub unpriced_calls: u64,
}

impl Amounts {
    pub fn share_of(&self, whole: &Self) -> Option<f64> {
        ratio(self.value_usd?, whole.value_usd?)
    }

    /// In value, as a fraction of the earlier one.
    pub fn change_from(&self, earlier: &Self) -> Option<f64> {
        self.share_of(earlier).map(|ratio| ratio - 1.0)
    }

    /// Cache reads over all prompt tokens.
    pub fn cache_hit_rate(&self) -> Option<f64> {
        ratio(self.cache_read_tokens as f64, (self.total_tokens - self.output_tokens) as f64)
    }
}

fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}

impl Sum for Amounts {
    /// As in SQL, the value of nothing but NULLs is NULL. That of no rows is 0.
    fn sum<I: Iterator<Item = Self>>(rows: I) -> Self {
        let sum = rows.reduce(|sum, row| Self {
            requests: sum.requests + row.requests,
            input_tokens: sum.input_tokens + row.input_tokens,
            output_tokens: sum.output_tokens + row.output_tokens,
            cache_read_tokens: sum.cache_read_tokens + row.cache_read_tokens,
            cache_write_tokens: sum.cache_write_tokens + row.cache_write_tokens,
            total_tokens: sum.total_tokens + row.total_tokens,
            value_usd: sum_of_known([sum.value_usd, row.value_usd]),
            unpriced_calls: sum.unpriced_calls + row.unpriced_calls,
        });
        sum.unwrap_or(Self { value_usd: Some(0.0), ..Self::default() })
    }
}

pub fn sum_of_known(values: impl IntoIterator<Item = Option<f64>>) -> Option<f64> {
    values.into_iter().flatten().reduce(|sum, value| sum + value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_unknown_values_add_up_to_unknown() {
        let sum = |values: &[Option<f64>]| {
            let rows = values.iter().map(|&value_usd| Amounts { value_usd, ..Amounts::default() });
            rows.sum::<Amounts>().value_usd
        };
        assert_eq!(sum(&[Some(1.0), None, Some(2.0)]), Some(3.0));
        assert_eq!((sum(&[None, None]), sum(&[])), (None, Some(0.0)));
    }
}
