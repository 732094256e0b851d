//! What a batch holds that can raise a total or a meter, added up as its rows are pushed.

use super::Counts;

/// Far more than one sender uses, and few enough to look through for each row.
const MAX_MODELS: usize = 64;

#[derive(Debug, Default)]
pub struct Amounts {
    /// By model and whether it was fast: tokens of input, output, cache reads and cache writes,
    /// and web searches.
    pub calls: Vec<(String, bool, [f64; 5])>,
    /// Some calls are missing from `calls`.
    pub has_more: bool,
    /// The highest reading of a meter. A hit is as much as a full one.
    pub percent: f64,
}

impl Amounts {
    pub(super) fn add_call(&mut self, model: &str, is_fast: bool, counts: Counts, searches: u16) {
        let place = self.calls.iter().position(|it| it.0 == model && it.1 == is_fast);
        let place = place.unwrap_or(self.calls.len());
        if place == MAX_MODELS {
            self.has_more = true;
            return;
        }
        if place == self.calls.len() {
            self.calls.push((model.into(), is_fast, [0.0; 5]));
        }
        let Counts { input, output, cache_read, cache_write_5m, cache_write_1h } = counts;
        let cache_write = cache_write_5m.saturating_add(cache_write_1h);
        let more = [input, output, cache_read, cache_write, searches.into()];
        self.calls[place].2.iter_mut().zip(more).for_each(|(sum, more)| *sum += f64::from(more));
    }
}
