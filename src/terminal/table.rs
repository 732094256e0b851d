//! Tables that fit the screen. When room is short, token counts are rounded, then optional
//! columns go, the highest rank first, and long names are cut.

use comfy_table::{Attribute, Cell, CellAlignment, Color, LineStyle, TableStyle};
use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use super::figures;
use super::screen::Screen;
use super::text::{clip, printable};

const GAP: usize = 2;
/// A name is cut below this only when there is no optional column left to drop.
const NAME_WIDTH: usize = 18;
const SHORTEST_NAME: usize = 6;
const BAR_WIDTHS: std::ops::RangeInclusive<usize> = 6..=24;

/// How a column shows its values. NULL is always `-`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// Text that is never cut.
    Text,
    /// Text, or a list of texts, that may be cut.
    Name,
    /// A model or a list of them, without `claude-`.
    Model,
    /// An RFC 3339 time, to the minute.
    Time,
    Count,
    Tokens,
    Usd,
    /// Dollars, marked `*` where the row has `unpriced_calls`.
    Value,
    Percent,
    Multiple,
    Milliseconds,
    /// Milliseconds, shown more finely.
    Elapsed,
    /// Scaled to the column's largest value.
    Bar,
}

#[derive(Debug, Clone, Copy)]
pub struct Column {
    /// May have two lines.
    heading: &'static str,
    key: &'static str,
    format: Format,
    /// 0 always stays; the highest goes first.
    spare: u8,
}

impl Column {
    pub const fn new(heading: &'static str, key: &'static str, format: Format) -> Self {
        Self { heading, key, format, spare: 0 }
    }

    /// Lets a narrow screen go without it. The highest `rank` goes first.
    pub const fn optional(self, rank: u8) -> Self {
        Self { spare: rank, ..self }
    }

    pub fn is_money(&self) -> bool {
        matches!(self.format, Format::Usd | Format::Value)
    }

    fn is_name(&self) -> bool {
        matches!(self.format, Format::Name | Format::Model)
    }

    /// A key that the row lacks is left blank.
    fn show(&self, row: &Value, round_tokens: bool) -> String {
        let Some(value) = row.get(self.key) else { return String::new() };
        let number = value.as_f64().unwrap_or(0.0);
        match self.format {
            Format::Bar => String::new(),
            _ if value.is_null() => "-".into(),
            Format::Text => printable(value.as_str().unwrap_or_default()),
            Format::Name => names(value, ""),
            Format::Model => names(value, "claude-"),
            Format::Time => minute(value),
            Format::Tokens if round_tokens => figures::short_count(number),
            Format::Count | Format::Tokens => figures::count(number),
            Format::Usd | Format::Value => figures::usd(number),
            Format::Percent => figures::percent(number),
            Format::Multiple => figures::multiple(number),
            Format::Milliseconds => figures::duration(number / 1000.0),
            Format::Elapsed => figures::elapsed(number),
        }
    }
}

/// A name or a list of them, each without `prefix`.
pub fn names(value: &Value, prefix: &str) -> String {
    let name = |value: &Value| match value.as_str().unwrap_or_default() {
        "" => "(none)".into(),
        name => printable(name.strip_prefix(prefix).unwrap_or(name)),
    };
    value
        .as_array()
        .map_or_else(|| name(value), |list| list.iter().map(name).collect::<Vec<_>>().join(", "))
}

/// An RFC 3339 time as `2026-08-12 09:30`.
pub fn minute(time: &Value) -> String {
    time.as_str().and_then(|text| text.get(..16)).unwrap_or("-").replace('T', " ")
}

/// Rows are JSON objects, and each column shows one of their keys.
pub struct Table {
    pub columns: Vec<Column>,
    pub rows: Vec<Value>,
    pub total: Option<Value>,
}

/// A column's texts, and the width that it has been given.
struct Laid {
    column: Column,
    cells: Vec<String>,
    natural: usize,
    width: usize,
}

impl Table {
    pub fn new(columns: &[Column], rows: &[Value]) -> Self {
        Self { columns: columns.to_vec(), rows: rows.to_vec(), total: None }
    }

    pub(super) fn lines(&self, screen: Screen) -> Vec<String> {
        let laid = self.fit(screen.width);
        let mut table = comfy_table::Table::new();
        table.load_style(TableStyle::new().header_separator(LineStyle::none().fill('─')));
        if screen.colour {
            table.enforce_styling()
        } else {
            table.force_no_tty()
        };
        let is_tall = laid.iter().any(|laid| laid.column.heading.contains('\n'));
        table.set_header(laid.iter().map(|Laid { column, width, .. }| {
            let above = if is_tall && !column.heading.contains('\n') { "\n" } else { "" };
            let heading =
                if column.is_name() { clip(column.heading, *width) } else { column.heading.into() };
            Cell::new(format!("{above}{heading}")).add_attribute(Attribute::Bold)
        }));
        for index in 0..self.rows.len() + usize::from(self.total.is_some()) {
            table.add_row(laid.iter().map(|laid| {
                match Cell::new(clip(&laid.cells[index], laid.width)) {
                    cell if index == self.rows.len() => cell.add_attribute(Attribute::Bold),
                    cell if laid.column.format == Format::Bar => cell.fg(Color::DarkCyan),
                    cell => cell,
                }
            }));
        }
        for (index, (column, laid)) in table.column_iter_mut().zip(&laid).enumerate() {
            use Format::{Bar, Model, Name, Text, Time};
            column.set_padding((if index == 0 { 0 } else { GAP as u16 }, 0));
            if !matches!(laid.column.format, Text | Name | Model | Time | Bar) {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        let mut lines: Vec<String> = table.lines().collect();
        if self.total.is_some() {
            lines.insert(lines.len() - 1, lines[1 + usize::from(is_tall)].clone());
        }
        lines
    }

    fn fit(&self, room: usize) -> Vec<Laid> {
        let needed = |laid: &[Laid]| laid.iter().map(|laid| laid.width + GAP).sum::<usize>() - GAP;
        let lay_all = |round| self.columns.iter().map(|column| self.lay(*column, round)).collect();
        let mut laid: Vec<Laid> = lay_all(false);
        if needed(&laid) > room {
            laid = lay_all(true);
        }
        while needed(&laid) > room {
            let optional = (0..laid.len()).filter(|index| laid[*index].column.spare > 0);
            if let Some(index) = optional.max_by_key(|index| laid[*index].column.spare) {
                laid.remove(index);
                continue;
            }
            let names =
                laid.iter_mut().filter(|laid| laid.column.is_name() && laid.width > SHORTEST_NAME);
            let Some(widest) = names.max_by_key(|laid| laid.width) else { break };
            widest.width -= 1;
        }
        let mut left = room.saturating_sub(needed(&laid));
        for laid in &mut laid {
            let extra = left.min(laid.natural - laid.width);
            (laid.width, left) = (laid.width + extra, left - extra);
            if laid.column.format == Format::Bar {
                self.draw_bars(laid);
            }
        }
        laid
    }

    fn lay(&self, column: Column, round_tokens: bool) -> Laid {
        let rows = || self.rows.iter().chain(&self.total);
        let mut cells: Vec<String> = rows().map(|row| column.show(row, round_tokens)).collect();
        let is_partial =
            |row: &Value| row["unpriced_calls"].as_f64().is_some_and(|calls| calls > 0.0);
        if column.format == Format::Value && rows().any(is_partial) {
            for (cell, row) in cells.iter_mut().zip(rows()) {
                cell.push(if is_partial(row) { '*' } else { ' ' });
            }
        }
        let texts = cells.iter().map(String::as_str).chain(column.heading.lines());
        let widest = texts.map(UnicodeWidthStr::width).max().unwrap_or(0);
        let (width, natural) = match column.format {
            Format::Bar => BAR_WIDTHS.into_inner(),
            _ if column.is_name() => (widest.min(NAME_WIDTH), widest),
            _ => (widest, widest),
        };
        Laid { column, cells, natural, width }
    }

    fn draw_bars(&self, laid: &mut Laid) {
        let values = || self.rows.iter().map(|row| row[laid.column.key].as_f64().unwrap_or(0.0));
        let top = values().fold(f64::MIN_POSITIVE, f64::max);
        for (cell, value) in laid.cells.iter_mut().zip(values()) {
            *cell = figures::bar(value / top, laid.width);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_table_gives_up_detail_until_it_fits() {
        let columns = [
            Column::new("Project", "name", Format::Name),
            Column::new("Tokens", "tokens", Format::Tokens).optional(1),
            Column::new("Value", "usd", Format::Value),
            Column::new("", "usd", Format::Bar).optional(2),
        ];
        let rows = [
            json!({"name": "日本語のとても長いプロジェクト", "tokens": 1_234_567, "usd": 2}),
            json!({"name": "\x1b[2J", "tokens": 5, "usd": null, "unpriced_calls": 1}),
        ];
        let lines = |width| Table::new(&columns, &rows).lines(Screen { width, colour: false });
        for width in 16..90 {
            assert!(lines(width).iter().all(|line| line.width() <= width), "{width}");
        }
        assert!(lines(80)[2].contains("プロジェクト  1,234,567  $2.00   ███"));
        assert_eq!(lines(34)[2], "日本語のとても長…    1.2M  $2.00 ");
        assert!(lines(34)[3].starts_with("\u{fffd}[2J") && lines(34)[3].ends_with("-*"));
    }
}
