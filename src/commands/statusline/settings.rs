//! The `[statusline]` table of config.toml.

use clap::ValueEnum;
use serde::{Deserialize, Deserializer, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    #[serde(deserialize_with = "figures")]
    pub show: Vec<Figure>,
    pub color: bool,
    pub yellow_percent: Percent,
    pub red_percent: Percent,
}

impl Default for Settings {
    fn default() -> Self {
        let [yellow_percent, red_percent] = [75, 90].map(Percent);
        Self { show: Vec::new(), color: true, yellow_percent, red_percent }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Figure {
    /// The value of this session, with its subagents
    Session,
    /// The value of today's work
    #[value(alias = "today")]
    Day,
}

impl Figure {
    pub(super) fn named(name: &str) -> Result<Self, String> {
        Self::from_str(name.trim(), true)
            .map_err(|_| format!("{name:?} is not one of session, day"))
    }
}

/// A list, or text with commas as the flag takes it.
fn figures<'de, D: Deserializer<'de>>(setting: D) -> Result<Vec<Figure>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "a list such as [\"session\", \"day\"]")]
    enum Given {
        Text(String),
        List(Vec<String>),
    }

    let text = match Given::deserialize(setting)? {
        Given::Text(text) => text,
        Given::List(names) => names.join(","),
    };
    let names = text.split(',').filter(|name| !name.trim().is_empty());
    names.map(Figure::named).collect::<Result<_, _>>().map_err(serde::de::Error::custom)
}

/// A whole number, so that 0.9 is never taken for nine tenths of one percent.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct Percent(pub u8);

impl Percent {
    /// Nothing reaches 0, which switches a threshold off.
    pub fn is_reached_by(self, used: f64) -> bool {
        self.0 > 0 && used >= f64::from(self.0)
    }
}

impl TryFrom<f64> for Percent {
    type Error = String;

    fn try_from(number: f64) -> Result<Self, String> {
        match (0.0..=100.0).contains(&number) && number.fract() == 0.0 {
            true => Ok(Self(number as u8)),
            false => Err(format!("{number} is not a whole percentage from 0 to 100")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_are_read_as_people_write_them() {
        let read = |text: &str| toml::from_str::<Settings>(text).map_err(|error| error.to_string());
        for text in ["show = 'Session, today'", "show = ['session', 'DAY']"] {
            assert_eq!(read(text).unwrap().show, [Figure::Session, Figure::Day]);
        }
        assert_eq!(read("show = ''").unwrap().show, []);
        assert!(read("show = ['week']").unwrap_err().contains("not one of session, day"));
        assert!(read("red_percent = 0.9").unwrap_err().contains("not a whole percentage"));
    }
}
