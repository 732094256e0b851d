//! What a table's cell shows. An unknown value is always `-`.

use tokenledger_proto::wording::{self, printable};
use tokenledger_query::Time;

pub enum Cell {
    /// Never cut.
    Text(String),
    /// Text that may be cut.
    Name(String),
    Figure(String),
    /// Rounded when room is short.
    Tokens(Option<u64>),
    /// Marked `*` if it leaves out calls with no price.
    Dollars {
        text: String,
        is_partial: bool,
    },
    /// Scaled to the column's largest.
    Bar(Option<f64>),
}

pub fn or_dash<T>(value: impl Into<Option<T>>, show: impl FnOnce(T) -> String) -> String {
    value.into().map_or_else(|| "-".into(), show)
}

pub fn text(text: impl ToString) -> Cell {
    Cell::Text(printable(&text.to_string()))
}

pub fn name(name: &str) -> Cell {
    Cell::Name(shown_name(name))
}

pub fn model(model: &str) -> Cell {
    Cell::Name(shown_model(model))
}

pub fn models(models: &[String]) -> Cell {
    Cell::Name(joined(models.iter().map(|model| shown_model(model))))
}

pub fn time(time: impl Into<Option<Time>>) -> Cell {
    Cell::Text(or_dash(time, minute))
}

pub fn count(number: impl Into<Option<u64>>) -> Cell {
    Cell::Figure(or_dash(number, wording::count))
}

pub fn tokens(number: impl Into<Option<u64>>) -> Cell {
    Cell::Tokens(number.into())
}

pub fn usd(dollars: impl Into<Option<f64>>) -> Cell {
    value(dollars, 0)
}

pub fn value(dollars: impl Into<Option<f64>>, unpriced_calls: u64) -> Cell {
    Cell::Dollars { text: or_dash(dollars, wording::usd), is_partial: unpriced_calls > 0 }
}

pub fn percent(fraction: impl Into<Option<f64>>) -> Cell {
    Cell::Figure(or_dash(fraction, wording::percent))
}

pub fn duration(milliseconds: Option<f64>) -> Cell {
    Cell::Figure(or_dash(milliseconds, |ms: f64| wording::duration(ms / 1000.0)))
}

/// More finely than [`duration`].
pub fn elapsed(milliseconds: impl Into<Option<f64>>) -> Cell {
    Cell::Figure(or_dash(milliseconds, wording::elapsed))
}

pub fn shown_name(name: &str) -> String {
    if name.is_empty() { "(none)".into() } else { printable(name) }
}

pub fn shown_model(model: &str) -> String {
    shown_name(model.strip_prefix("claude-").unwrap_or(model))
}

pub fn joined(texts: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(texts).join(", ")
}

/// As in `2026-08-12 09:30`.
pub fn minute(time: Time) -> String {
    time.format("%F %R")
}
