//! A report as people read it: headings, sentences, facts and tables. Whatever text it is given
//! is made safe to print.

use clap::builder::styling::Style;
use tokenledger_proto::wording::printable;
use unicode_width::UnicodeWidthStr;

use super::screen::Screen;
use super::table::Table;
use super::text::wrap;

/// A label, and the text beside it.
pub type Fact = (&'static str, String);

pub struct Page {
    screen: Screen,
    /// Printed with a blank line between them.
    paragraphs: Vec<Vec<String>>,
}

impl Page {
    pub fn new(screen: Screen) -> Self {
        Self { screen, paragraphs: Vec::new() }
    }

    pub fn heading(&mut self, text: impl AsRef<str>) {
        self.styled(Style::new().bold(), text.as_ref());
    }

    pub fn text(&mut self, text: impl AsRef<str>) {
        self.styled(Style::new(), text.as_ref());
    }

    /// Small print.
    pub fn note(&mut self, text: impl AsRef<str>) {
        self.styled(Style::new().dimmed(), text.as_ref());
    }

    /// Labels with their texts aligned beside them. An empty label continues the one above.
    pub fn facts(&mut self, facts: &[Fact]) {
        let indent = facts.iter().map(|(label, _)| label.width() + 2).max().unwrap_or(0);
        let mut lines = Vec::new();
        for (label, text) in facts {
            let mut label = self.screen.paint(Style::new().bold(), &format!("{label:indent$}"));
            for line in wrap(&printable(text), self.screen.width.saturating_sub(indent)) {
                lines.push(std::mem::replace(&mut label, " ".repeat(indent)) + &line);
            }
        }
        self.paragraphs.push(lines);
    }

    pub fn table<R, T>(&mut self, table: Table<R, T>) {
        self.paragraphs.push(table.lines(self.screen));
    }

    /// Lines that are printed as they are, so the caller must have made them safe.
    pub fn drawing(&mut self, lines: Vec<String>) {
        self.paragraphs.push(lines);
    }

    fn styled(&mut self, style: Style, text: &str) {
        let lines = wrap(&printable(text), self.screen.width);
        self.paragraphs.push(lines.iter().map(|line| self.screen.paint(style, line)).collect());
    }

    pub fn render(&self) -> String {
        let paragraphs = self.paragraphs.iter().filter(|lines| !lines.is_empty());
        let line = |line: &String| format!("{}\n", line.trim_end());
        paragraphs.map(|lines| lines.iter().map(line).collect()).collect::<Vec<String>>().join("\n")
    }
}
