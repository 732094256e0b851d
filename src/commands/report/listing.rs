//! What the reports that are one table of totals have in common.

use serde_json::json;
use tokenledger_proto::wording::counted;
use tokenledger_query::{Amounts, Order};

use super::output::Report;
use super::reporter::Reporter;
use crate::terminal::cell::{Cell, count, tokens, value};
use crate::terminal::page::Page;
use crate::terminal::table::{ALWAYS, Table};

#[derive(Clone, Copy, clap::ValueEnum, serde::Serialize, serde::Deserialize)]
enum Direction {
    Asc,
    Desc,
}

#[derive(clap::Args, Default, serde::Serialize, serde::Deserialize)]
#[group(id = "listing")]
pub struct Args {
    /// The order of the rows [default: oldest first, or highest value first]
    #[arg(long, short, ignore_case = true)]
    order: Option<Direction>,
    /// Leave out dollar figures
    #[arg(long, visible_alias = "no-cost")]
    no_value: bool,
}

impl Args {
    pub fn order(&self, usual: Order) -> Order {
        self.order.map_or(usual, |direction| [Order::Asc, Order::Desc][direction as usize])
    }

    pub fn shows_value(&self) -> bool {
        !self.no_value
    }

    pub fn bar(&self, amounts: &Amounts) -> Cell {
        Cell::Bar(amounts.value_usd.filter(|_| self.shows_value()))
    }

    pub fn page<R>(
        &self,
        reporter: &Reporter<'_>,
        title: &str,
        table: Table<R, Amounts>,
        totals: &Amounts,
    ) -> Page {
        let mut page = reporter.page(title);
        if table.is_empty() {
            page.text(reporter.nothing_found());
        } else {
            self.add_totalled(&mut page, table, totals);
        }
        page
    }

    pub fn add_totalled<R>(&self, page: &mut Page, table: Table<R, Amounts>, totals: &Amounts) {
        self.add(page, table.total("Total", totals));
        if self.shows_value() {
            explain_value(page, totals);
        }
    }

    pub fn add<R, T>(&self, page: &mut Page, table: Table<R, T>) {
        page.table(if self.no_value { table.without_dollars() } else { table });
    }

    pub fn finish(&self, report: Report, totals: &Amounts) -> Report {
        let report = report.with(json!({"totals": totals}));
        if self.no_value { report.without_dollars() } else { report }
    }
}

/// The columns that many reports have.
impl<'a, R> Table<'a, R, Amounts> {
    pub fn requests(self, rank: u8) -> Self {
        self.summed(rank, "Requests", |sum| count(sum.requests))
    }

    pub fn tokens(self, rank: u8) -> Self {
        self.summed(rank, "Tokens", |sum| tokens(sum.total_tokens))
    }

    pub fn value(self) -> Self {
        self.summed(ALWAYS, "Value", |sum| value(sum.value_usd, sum.unpriced_calls))
    }

    pub fn value_bar(self, rank: u8) -> Self {
        let amounts = self.part;
        self.optional(rank, "", |row| Cell::Bar(amounts(row).value_usd))
    }
}

pub fn explain_value(page: &mut Page, totals: &Amounts) {
    let meaning = "Value is API-equivalent: what the same tokens would cost at API prices.";
    page.note(match totals.unpriced_calls {
        0 => meaning.into(),
        calls => format!(
            "{meaning} * Leaves out {} with no known price; see `tokenledger report quality`.",
            counted(calls, "call")
        ),
    });
}
