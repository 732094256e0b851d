//! What standard output can show.

use std::env;
use std::io::{self, IsTerminal};

use clap::builder::styling::Style;

const USUAL_WIDTH: usize = 80;
const NARROWEST: usize = 40;

#[derive(Debug, Clone, Copy, serde::Serialize, serde::Deserialize)]
pub struct Screen {
    pub width: usize,
    pub colour: bool,
}

impl Screen {
    pub fn detect() -> Self {
        let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
        let is_dumb = env::var_os("TERM").is_some_and(|name| name == "dumb");
        let columns = env::var("COLUMNS").ok().and_then(|text| text.trim().parse::<u16>().ok());
        let width =
            columns.or_else(|| comfy_table::Table::new().width()).filter(|width| *width > 0);
        Self {
            width: width.map_or(USUAL_WIDTH, usize::from).max(NARROWEST),
            colour: takes_colour(&io::stdout()) && !is_set("NO_COLOR") && !is_dumb,
        }
    }

    /// Of one that another machine has described.
    pub fn checked(self) -> Self {
        Self { width: self.width.clamp(NARROWEST, u16::MAX.into()), ..self }
    }

    pub fn paint(self, style: Style, text: &str) -> String {
        if self.colour { format!("{style}{text}{style:#}") } else { text.to_owned() }
    }
}

pub fn takes_colour(stream: &impl IsTerminal) -> bool {
    // A Windows console prints the escape codes until it is asked to obey them, which this does.
    #[cfg(windows)]
    return stream.is_terminal() && ratatui::crossterm::ansi_support::supports_ansi();
    #[cfg(not(windows))]
    stream.is_terminal()
}
