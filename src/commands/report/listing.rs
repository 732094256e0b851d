//! What the reports that are one table of totals have in common.

use serde_json::{Value, json};

use super::output::{Report, merged};
use super::source::{AMOUNTS, Fields, Rows, Source, sum};
use crate::terminal::figures::counted;
use crate::terminal::page::Page;
use crate::terminal::table::{Column, Format, Table};

pub const REQUESTS: Column = Column::new("Requests", "requests", Format::Count);
pub const TOKENS: Column = Column::new("Tokens", "total_tokens", Format::Tokens);
pub const VALUE: Column = Column::new("Value", "value_usd", Format::Value);
pub const VALUE_BAR: Column = Column::new("", "value_usd", Format::Bar);

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Order {
    Asc,
    Desc,
}

#[derive(clap::Args, Default)]
#[group(id = "listing")]
pub struct Args {
    /// The order of the rows [default: oldest first, or highest value first]
    #[arg(long, short, ignore_case = true)]
    order: Option<Order>,
    /// Leave out dollar figures
    #[arg(long, visible_alias = "no-cost")]
    no_value: bool,
}

/// A report's table, before it is dressed.
pub struct Listing<'a> {
    pub name: &'static str,
    pub title: &'a str,
    /// Holds at least [`AMOUNTS`].
    pub rows: Rows,
    pub columns: Vec<Column>,
    /// The rows to show, where they are not `rows` themselves.
    pub shown: Option<Vec<Value>>,
    /// The column that says "Total".
    pub label: &'static str,
}

impl Args {
    /// `ASC` or `DESC`.
    pub fn direction(&self, usual: Order) -> &'static str {
        if self.order.unwrap_or(usual) == Order::Asc { "ASC" } else { "DESC" }
    }

    pub fn shows_value(&self) -> bool {
        !self.no_value
    }

    pub fn report(&self, source: &Source<'_>, listing: Listing<'_>) -> Report {
        let Listing { name, title, mut rows, mut columns, shown, label } = listing;
        let mut totals = sum(&rows.list, &AMOUNTS);
        if self.no_value {
            let is_kept = |key: &str| !key.contains("usd");
            columns.retain(|column| !column.is_money());
            rows.columns.retain(|key| is_kept(key));
            for fields in rows.list.iter_mut().chain([&mut totals]).filter_map(Value::as_object_mut)
            {
                fields.retain(|key, _| is_kept(key));
            }
        }
        let mut page = source.page(title);
        if rows.list.is_empty() {
            page.text(source.nothing_found());
        } else {
            let total = Some(merged(totals.clone(), json!({label: "Total"})));
            page.table(&Table { columns, rows: shown.unwrap_or_else(|| rows.list.clone()), total });
            if !self.no_value {
                explain_value(&mut page, &totals);
            }
        }
        Report { name, page, rows, extra: json!({"totals": totals}) }
    }
}

pub fn explain_value(page: &mut Page, totals: &Value) {
    let meaning = "Value is API-equivalent: what the same tokens would cost at API prices.";
    page.note(match totals.number("unpriced_calls") {
        0.0 => meaning.into(),
        calls => format!(
            "{meaning} * Leaves out {} with no known price; see `tokenledger report quality`.",
            counted(calls, "call")
        ),
    });
}
