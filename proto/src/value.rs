//! An attribute's value, borrowed from wherever it was decoded.

use std::borrow::Cow;

/// The scalar values of OTLP. Lists, maps and bytes are never kept, so they are all `Other`.
#[derive(Debug, Clone, PartialEq)]
pub enum Value<'a> {
    Text(Cow<'a, str>),
    Int(i64),
    Double(f64),
    Bool(bool),
    Other,
}

// Senders disagree on types (Claude Code sends some numbers and booleans as text, and a whole
// cost as an integer), so each reader takes every unambiguous spelling.
impl Value<'_> {
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// A finite number.
    pub fn as_number(&self) -> Option<f64> {
        match self {
            Self::Int(number) => Some(*number as f64),
            Self::Double(number) => Some(*number),
            Self::Text(text) => text.trim().parse().ok(),
            Self::Bool(_) | Self::Other => None,
        }
        .filter(|number: &f64| number.is_finite())
    }

    /// A whole number that is not negative.
    pub fn as_count(&self) -> Option<u64> {
        match self {
            Self::Int(number) => u64::try_from(*number).ok(),
            _ => self
                .as_number()
                .filter(|number| *number >= 0.0 && number.fract() == 0.0)
                .map(|number| number as u64),
        }
    }

    pub fn as_bool(&self) -> Option<bool> {
        match self {
            Self::Bool(flag) => Some(*flag),
            Self::Text(text) if text.eq_ignore_ascii_case("true") => Some(true),
            Self::Text(text) if text.eq_ignore_ascii_case("false") => Some(false),
            _ => None,
        }
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(Cow::Borrowed(text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_read_in_every_spelling_but_never_rounded() {
        assert_eq!(Value::Int(5).as_count(), Some(5));
        assert_eq!(Value::Double(5.0).as_count(), Some(5));
        assert_eq!(Value::from("1e3").as_count(), Some(1000));
        assert_eq!(Value::Int(-1).as_count(), None);
        assert_eq!(Value::Double(1.5).as_count(), None);
        assert_eq!(Value::from("NaN").as_count(), None);
    }
}
