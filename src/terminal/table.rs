//! Tables that fit the screen. When room is short, token counts are rounded, then optional
//! columns go, the highest rank first, and long names are cut.

use comfy_table::{Attribute, CellAlignment, Color, LineStyle, TableStyle};
use tokenledger_proto::wording::{count, short_count};
use unicode_width::UnicodeWidthStr;

use super::cell::{Cell, or_dash, text};
use super::chart;
use super::screen::Screen;
use super::text::clip;

/// The rank of a column that always stays.
pub const ALWAYS: u8 = 0;
const GAP: usize = 2;
/// A name is cut below this only when there is no optional column left to drop.
const NAME_WIDTH: usize = 18;
const SHORTEST_NAME: usize = 6;
const BAR_WIDTHS: std::ops::RangeInclusive<usize> = 6..=24;

/// Shows rows of `R`, and beneath them totals of their part `T`.
pub struct Table<'a, R, T = R> {
    rows: Vec<&'a R>,
    pub part: fn(&R) -> &T,
    columns: Vec<Column<T>>,
    has_total: bool,
}

struct Column<T> {
    /// May have two lines.
    heading: String,
    rank: u8,
    /// The first says what kind of column it is.
    cells: Vec<Cell>,
    /// Without one, it is blank in a total.
    of_total: Option<fn(&T) -> Cell>,
}

/// A column's texts, and the width that it has been given.
struct Layout<'a, T> {
    column: &'a Column<T>,
    texts: Vec<String>,
    natural: usize,
    width: usize,
}

impl<'a, R> Table<'a, R> {
    pub fn new(rows: impl IntoIterator<Item = &'a R>) -> Self {
        Self::summing(rows, |row| row)
    }
}

impl<'a, R, T> Table<'a, R, T> {
    pub fn summing(rows: impl IntoIterator<Item = &'a R>, part: fn(&R) -> &T) -> Self {
        Self { rows: rows.into_iter().collect(), part, columns: Vec::new(), has_total: false }
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn any_row(&self, holds: impl Fn(&R) -> bool) -> bool {
        self.rows.iter().any(|row| holds(row))
    }

    pub fn column(self, heading: &str, cell: impl Fn(&R) -> Cell) -> Self {
        self.optional(ALWAYS, heading, cell)
    }

    /// A column that a narrow screen can go without. The highest `rank` goes first.
    pub fn optional(mut self, rank: u8, heading: &str, cell: impl Fn(&R) -> Cell) -> Self {
        let cells = self.rows.iter().map(|row| cell(row)).collect();
        self.columns.push(Column { heading: heading.into(), rank, cells, of_total: None });
        self
    }

    /// A column that totals have too.
    pub fn summed(mut self, rank: u8, heading: &str, cell: fn(&T) -> Cell) -> Self {
        let cells = self.rows.iter().map(|row| cell((self.part)(row))).collect();
        self.columns.push(Column { heading: heading.into(), rank, cells, of_total: Some(cell) });
        self
    }

    /// Whether to keep the column that was added last.
    pub fn only_if(mut self, is_kept: bool) -> Self {
        self.columns.pop_if(|_| !is_kept);
        self
    }

    pub fn without_dollars(mut self) -> Self {
        self.columns.retain(|column| !matches!(column.cells.first(), Some(Cell::Dollars { .. })));
        self
    }

    /// Adds a row that stands for several.
    pub fn subtotal(mut self, label: &str, sum: &T) -> Self {
        for (index, column) in self.columns.iter_mut().enumerate() {
            let label = text(if index == 0 { label } else { "" });
            column.cells.push(column.of_total.map_or(label, |cell| cell(sum)));
        }
        self
    }

    pub fn total(self, label: &str, sum: &T) -> Self {
        Self { has_total: true, ..self.subtotal(label, sum) }
    }

    pub(super) fn lines(&self, screen: Screen) -> Vec<String> {
        let layouts = self.fit(screen.width);
        let mut table = comfy_table::Table::new();
        table.load_style(TableStyle::new().header_separator(LineStyle::none().fill('─')));
        if screen.colour {
            table.enforce_styling()
        } else {
            table.force_no_tty()
        };
        let is_tall = layouts.iter().any(|layout| layout.column.heading.contains('\n'));
        table.set_header(layouts.iter().map(|Layout { column, width, .. }| {
            let above = if is_tall && !column.heading.contains('\n') { "\n" } else { "" };
            let heading = if column.is_name() {
                clip(&column.heading, *width)
            } else {
                column.heading.clone()
            };
            comfy_table::Cell::new(format!("{above}{heading}")).add_attribute(Attribute::Bold)
        }));
        let height = self.columns[0].cells.len();
        for index in 0..height {
            let is_total = self.has_total && index + 1 == height;
            table.add_row(layouts.iter().map(|layout| {
                match comfy_table::Cell::new(clip(&layout.texts[index], layout.width)) {
                    cell if is_total => cell.add_attribute(Attribute::Bold),
                    cell if layout.column.is_bar() => cell.fg(Color::DarkCyan),
                    cell => cell,
                }
            }));
        }
        for (index, (column, layout)) in table.column_iter_mut().zip(&layouts).enumerate() {
            use Cell::{Dollars, Figure, Tokens};
            column.set_padding((if index == 0 { 0 } else { GAP as u16 }, 0));
            if let Some(Figure(_) | Tokens(_) | Dollars { .. }) = layout.column.cells.first() {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        let mut lines: Vec<String> = table.lines().collect();
        if self.has_total {
            lines.insert(lines.len() - 1, lines[1 + usize::from(is_tall)].clone());
        }
        lines
    }

    fn fit(&self, room: usize) -> Vec<Layout<'_, T>> {
        let needed = |all: &[Layout<T>]| all.iter().map(|one| one.width + GAP).sum::<usize>() - GAP;
        let lay_out = |round| Vec::from_iter(self.columns.iter().map(|one| one.lay_out(round)));
        let mut layouts = lay_out(false);
        if needed(&layouts) > room {
            layouts = lay_out(true);
        }
        while needed(&layouts) > room {
            let optional = (0..layouts.len()).filter(|index| layouts[*index].column.rank != ALWAYS);
            if let Some(index) = optional.max_by_key(|index| layouts[*index].column.rank) {
                layouts.remove(index);
                continue;
            }
            let names =
                layouts.iter_mut().filter(|one| one.column.is_name() && one.width > SHORTEST_NAME);
            let Some(widest) = names.max_by_key(|layout| layout.width) else { break };
            widest.width -= 1;
        }
        let mut left = room.saturating_sub(needed(&layouts));
        for layout in &mut layouts {
            let extra = left.min(layout.natural - layout.width);
            (layout.width, left) = (layout.width + extra, left - extra);
            if layout.column.is_bar() {
                layout.texts = layout.column.bars(layout.width);
            }
        }
        layouts
    }
}

impl<T> Column<T> {
    fn is_name(&self) -> bool {
        matches!(self.cells.first(), Some(Cell::Name(_)))
    }

    fn is_bar(&self) -> bool {
        matches!(self.cells.first(), Some(Cell::Bar(_)))
    }

    fn lay_out(&self, round_tokens: bool) -> Layout<'_, T> {
        let is_partial = |cell: &Cell| matches!(cell, Cell::Dollars { is_partial: true, .. });
        let unmarked = if self.cells.iter().any(is_partial) { " " } else { "" };
        let show = |cell: &Cell| match cell {
            Cell::Text(text) | Cell::Name(text) | Cell::Figure(text) => text.clone(),
            Cell::Tokens(tokens) => {
                or_dash(*tokens, if round_tokens { short_count } else { count })
            }
            Cell::Dollars { text, is_partial } => {
                format!("{text}{}", if *is_partial { "*" } else { unmarked })
            }
            Cell::Bar(_) => String::new(),
        };
        let texts = Vec::from_iter(self.cells.iter().map(show));
        let all = texts.iter().map(String::as_str).chain(self.heading.lines());
        let (width, natural) = match all.map(UnicodeWidthStr::width).max().unwrap_or(0) {
            _ if self.is_bar() => BAR_WIDTHS.into_inner(),
            widest if self.is_name() => (widest.min(NAME_WIDTH), widest),
            widest => (widest, widest),
        };
        Layout { column: self, texts, natural, width }
    }

    fn bars(&self, width: usize) -> Vec<String> {
        let length = |cell: &Cell| if let Cell::Bar(Some(length)) = cell { *length } else { 0.0 };
        let top = self.cells.iter().map(length).fold(f64::MIN_POSITIVE, f64::max);
        self.cells.iter().map(|cell| chart::bar(length(cell) / top, width)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::terminal::cell::{name, tokens, value};

    #[test]
    fn a_table_gives_up_detail_until_it_fits() {
        let rows =
            [("日本語のとても長いプロジェクト", 1_234_567, Some(2.0), 0), ("\x1b[2J", 5, None, 1)];
        let table = Table::new(&rows)
            .column("Project", |row| name(row.0))
            .optional(1, "Tokens", |row| tokens(row.1))
            .column("Value", |row| value(row.2, row.3))
            .optional(2, "", |row| Cell::Bar(row.2));
        let lines = |width| table.lines(Screen { width, colour: false });
        for width in 16..90 {
            assert!(lines(width).iter().all(|line| line.width() <= width), "{width}");
        }
        assert!(lines(80)[2].contains("プロジェクト  1,234,567  $2.00   ███"));
        assert_eq!(lines(34)[2], "日本語のとても長…    1.2M  $2.00 ");
        assert!(lines(34)[3].starts_with("\u{fffd}[2J") && lines(34)[3].ends_with("-*"));
    }
}
