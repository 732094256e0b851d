//! Lines of cells that fit a width: optional columns go, the highest rank first, and what is left
//! over widens the columns that can use it.

use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use tokenledger_proto::wording::printable;
use unicode_width::UnicodeWidthStr;

use crate::terminal::table::ALWAYS;
use crate::terminal::text::clip;

const GAP: usize = 2;

pub struct Column {
    heading: String,
    rank: u8,
    is_figure: bool,
    /// The least that it may be cut to.
    least: usize,
    natural: usize,
    cells: Vec<(String, Style)>,
}

impl Column {
    /// Never cut, and aligned to the right.
    pub fn figures(rank: u8, heading: &str, cells: impl Iterator<Item = (String, Style)>) -> Self {
        Self { is_figure: true, ..Self::names(rank, heading, usize::MAX, cells) }
    }

    pub fn names(
        rank: u8,
        heading: &str,
        least: usize,
        cells: impl Iterator<Item = (String, Style)>,
    ) -> Self {
        let cells = Vec::from_iter(cells.map(|(text, style)| (printable(&text), style)));
        let natural = cells.iter().map(|(text, _)| text.width()).fold(heading.width(), usize::max);
        let least = least.min(natural);
        Self { heading: heading.into(), rank, is_figure: false, least, natural, cells }
    }

    /// Room that the caller fills, once it is known how much there is.
    pub fn blank(rank: u8, widths: std::ops::RangeInclusive<usize>, rows: usize) -> Self {
        let cells = std::iter::repeat_n(Default::default(), rows);
        Self { least: *widths.start(), natural: *widths.end(), ..Self::names(rank, "", 0, cells) }
    }

    fn span(&self, text: &str, style: Style, width: usize) -> Span<'static> {
        let text = clip(text, width);
        let padding = " ".repeat(width.saturating_sub(text.width()));
        Span::styled(if self.is_figure { padding + &text } else { text + &padding }, style)
    }
}

/// Each column that stays, with its width.
pub struct Fitted(Vec<(Column, usize)>);

impl Fitted {
    pub fn new(mut columns: Vec<Column>, width: usize) -> Self {
        let needed = |all: &[Column]| all.iter().map(|it| it.least + GAP).sum::<usize>() - GAP;
        while needed(&columns) > width
            && let Some((place, _)) = (columns.iter().enumerate())
                .filter(|(_, column)| column.rank != ALWAYS)
                .max_by_key(|(_, column)| column.rank)
        {
            columns.remove(place);
        }
        let mut spare = width as isize - needed(&columns) as isize;
        let mut fitted = Vec::from_iter(columns.into_iter().map(|it| (it.least, it)));
        // The names give up what the figures need.
        while spare < 0
            && let Some((width, _)) = (fitted.iter_mut())
                .filter(|(width, column)| !column.is_figure && *width > 1)
                .max_by_key(|(width, _)| *width)
        {
            (*width, spare) = (*width - 1, spare + 1);
        }
        while spare > 0
            && let Some((width, _)) = (fitted.iter_mut())
                .filter(|(width, column)| *width < column.natural)
                .min_by_key(|(width, _)| *width)
        {
            (*width, spare) = (*width + 1, spare - 1);
        }
        Self(fitted.into_iter().map(|(width, column)| (column, width)).collect())
    }

    pub fn heading(&self) -> Line<'static> {
        let spans = self.0.iter().map(|(it, width)| it.span(&it.heading, Style::new(), *width));
        joined(spans.map(|span| vec![span])).bold()
    }

    /// `fill` gives what a column with no heading holds at a width.
    pub fn line(&self, row: usize, fill: impl Fn(usize) -> Vec<Span<'static>>) -> Line<'static> {
        joined(self.0.iter().map(|(column, width)| match &column.cells[row] {
            _ if column.heading.is_empty() => fill(*width),
            (text, style) => vec![column.span(text, *style, *width)],
        }))
    }
}

fn joined(cells: impl Iterator<Item = Vec<Span<'static>>>) -> Line<'static> {
    Vec::from_iter(cells).join(&Span::raw(" ".repeat(GAP))).into()
}
