//! The step-by-step algorithms, as pure functions: nothing here reads a store or the clock.
//!
//! The structs that derive `Serialize` are stored as they are, so their fields are the columns of
//! `schema/0008_serving.sql`, as `0010_plans.sql` leaves them.

pub mod blocks;
mod calibration;
pub mod codex;
mod course;
pub mod forecast;
pub mod hits;
pub mod insights;
pub mod limits;
pub mod links;
pub mod meter;
mod open;
mod pace;
pub mod plans;
pub mod projects;
pub mod spend;
pub mod used_up;
mod worth;

/// A time in Unix milliseconds, or a length of time.
pub type Millis = i64;

pub const MINUTE: Millis = 60_000;
pub const HOUR: Millis = 60 * MINUTE;
pub const DAY: Millis = 24 * HOUR;
/// A machine's clock may be this far ahead.
const CLOCK_SLACK: Millis = 5 * MINUTE;
/// Less than this is nothing, whatever sums of fractions leave behind.
const LEAST_USD: f64 = 1e-6;

/// Interpolated, as ClickHouse's `quantileExactInclusive` is.
fn quantile(share: f64, values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    let place = share * values.len().checked_sub(1)? as f64;
    let (below, above) = (values[place.floor() as usize], values[place.ceil() as usize]);
    Some(below + (above - below) * place.fract())
}

fn last<T>(count: usize, items: &[T]) -> &[T] {
    &items[items.len().saturating_sub(count)..]
}
