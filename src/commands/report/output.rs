//! A finished report, and its three forms: text, JSON and CSV.

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};
use tokenledger_query::{Scope, columns};

use crate::terminal::data;
use crate::terminal::page::Page;
use crate::terminal::screen::Screen;

/// Raised only if a field of the JSON changes its meaning.
const JSON_VERSION: u32 = 1;
const COMPACT_WIDTH: usize = 60;

pub struct Report {
    /// The report's `report` field in JSON.
    name: &'static str,
    pub page: Page,
    /// With `rows`, the CSV.
    columns: Vec<String>,
    rows: Vec<Value>,
    /// An object of whatever else the JSON holds.
    pub extra: Value,
}

impl Report {
    pub fn new<R: Default + Serialize>(name: &'static str, page: Page, rows: &[R]) -> Result<Self> {
        Ok(Self::with_columns(name, page, columns(&R::default())?, rows))
    }

    pub fn with_columns(
        name: &'static str,
        page: Page,
        mut columns: Vec<String>,
        rows: &[impl Serialize],
    ) -> Self {
        // A spreadsheet may count on the places of the others.
        columns.sort_by_key(|name| matches!(&**name, "account" | "beyond_plan_usd"));
        Self::in_order(name, page, columns, rows.iter().map(|row| json!(row)).collect())
    }

    /// Keeps `columns` in the order given.
    pub fn in_order(
        name: &'static str,
        page: Page,
        columns: Vec<String>,
        rows: Vec<Value>,
    ) -> Self {
        Self { name, page, columns, rows, extra: json!({}) }
    }

    /// Adds an object's fields to the JSON.
    pub fn with(self, extra: Value) -> Self {
        Self { extra: merged(self.extra, extra), ..self }
    }

    pub fn without_dollars(mut self) -> Self {
        self.columns.retain(|key| !is_dollars(key));
        self.rows.iter_mut().chain([&mut self.extra]).for_each(remove_dollars);
        self
    }
}

/// A custom attribute's column may have any name.
fn is_dollars(key: &str) -> bool {
    key.contains("usd") && !key.starts_with("attr:")
}

fn remove_dollars(value: &mut Value) {
    match value {
        Value::Array(list) => list.iter_mut().for_each(remove_dollars),
        Value::Object(fields) => {
            fields.retain(|key, _| !is_dollars(key));
            fields.values_mut().for_each(remove_dollars);
        }
        _ => {}
    }
}

#[derive(clap::Args, Clone, Default, serde::Serialize, serde::Deserialize)]
#[group(id = "output")]
#[command(next_help_heading = "Output")]
pub struct Args {
    /// Print JSON, with exact figures
    #[arg(long, short, global = true, conflicts_with = "csv")]
    json: bool,
    /// Print CSV, with exact figures
    #[arg(long, global = true)]
    csv: bool,
    /// Fit tables into 60 columns
    #[arg(long, global = true)]
    compact: bool,
    /// Use colour even when not printing to a terminal
    #[arg(long, global = true, overrides_with = "no_color")]
    color: bool,
    /// Use no colour, as when NO_COLOR is set
    #[arg(long, global = true)]
    no_color: bool,
    /// ccusage's flag. Prices never come from the network, so it changes nothing.
    #[arg(long = "offline", short = 'O', global = true, hide = true)]
    _offline: bool,
}

impl Args {
    pub fn screen(&self) -> Screen {
        let Screen { width, colour } = Screen::detect();
        Screen {
            width: if self.compact { width.min(COMPACT_WIDTH) } else { width },
            colour: (colour || self.color) && !self.no_color,
        }
    }

    pub fn render(&self, report: Report, scope: &Scope) -> Result<String> {
        Ok(if self.json {
            let head = json!({
                "version": JSON_VERSION,
                "report": report.name,
                "timezone": scope.zone_name(),
                "since": scope.first_day(),
                "until": scope.last_day(),
                "rows": report.rows,
            });
            data::json(merged(head, report.extra))?
        } else if self.csv {
            data::csv(&report.columns, &report.rows)?
        } else {
            report.page.render()
        })
    }
}

/// The fields of two objects. The second's win.
pub fn merged(mut first: Value, second: Value) -> Value {
    if let (Some(fields), Value::Object(more)) = (first.as_object_mut(), second) {
        fields.extend(more);
    }
    first
}
