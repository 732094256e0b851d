//! Decodes OTLP requests one record at a time, borrowing from the body.
//!
//! The generated decoders fail a whole request over one bad string, and the JSON one refuses or
//! drops legal spellings. These read only the fields that we use, and report a bad record alone.

mod json;
mod protobuf;
pub mod reply;

use std::borrow::Cow;

use tokenledger_proto::Value;

pub(crate) const MAX_ATTRIBUTES: usize = 1024;
/// Lists and maps within one attribute's value.
pub(crate) const MAX_VALUE_DEPTH: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Signal {
    Logs,
    Metrics,
    Traces,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Protobuf,
    Json,
}

/// Why a request, or one record of it, could not be decoded. It never quotes the sender's text.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub(crate) Cow<'static, str>);

impl From<&'static str> for Malformed {
    fn from(reason: &'static str) -> Self {
        Self(reason.into())
    }
}

fn too_deep() -> Malformed {
    Malformed(format!("a value is nested more than {MAX_VALUE_DEPTH} levels deep").into())
}

impl<'a> Item<'a> {
    pub fn attributes(&self) -> &Attributes<'a> {
        match self {
            Self::Log(log) => &log.attributes,
            Self::Span(span) => &span.attributes,
            Self::Point(point) => &point.attributes,
        }
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Attributes<'a>(Vec<(Cow<'a, str>, Value<'a>)>);

impl<'a> Attributes<'a> {
    fn push(&mut self, key: Cow<'a, str>, value: Value<'a>) -> Result<(), Malformed> {
        if self.0.len() == MAX_ATTRIBUTES {
            return Err(Malformed(
                format!("there are more than {MAX_ATTRIBUTES} attributes").into(),
            ));
        }
        if self.0.is_empty() {
            // Claude Code's events have about thirty.
            self.0.reserve(32);
        }
        self.0.push((key, value));
        Ok(())
    }

    /// The value of `key`, unless it is absent, empty or not a scalar.
    pub fn get(&self, key: &str) -> Option<&Value<'a>> {
        self.iter().find(|(name, _)| *name == key).map(|(_, value)| value)
    }

    /// The text of `key`, or nothing.
    pub fn text(&self, key: &str) -> &str {
        self.get(key).and_then(Value::as_text).unwrap_or_default()
    }

    /// The attributes that have scalar values.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value<'a>)> {
        self.0
            .iter()
            .filter(|(_, value)| !matches!(value, Value::Other))
            .map(|(key, value)| (key.as_ref(), value))
    }
}

/// Times are Unix nanoseconds, 0 when absent.
#[derive(Debug, Default, PartialEq)]
pub struct Log<'a> {
    pub time: u64,
    pub(crate) observed_time: u64,
    pub(crate) event_name: Cow<'a, str>,
    /// The body if it is text.
    pub body: Cow<'a, str>,
    pub attributes: Attributes<'a>,
    pub ids: SpanIds,
}

#[derive(Debug, Default, PartialEq)]
pub struct Span<'a> {
    pub name: Cow<'a, str>,
    pub(crate) start_time: u64,
    pub(crate) end_time: u64,
    pub attributes: Attributes<'a>,
    pub ids: SpanIds,
    pub(crate) parent_span_id: u64,
    pub(crate) failed: bool,
}

/// Each is 0 when absent or of the wrong length.
#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub struct SpanIds {
    pub trace: u128,
    pub(crate) span: u64,
}

/// A data point of any kind of metric. Only a sum's is read; the others have just their name.
#[derive(Debug, Default, PartialEq)]
pub struct Point<'a> {
    pub(crate) metric: Cow<'a, str>,
    pub(crate) is_sum: bool,
    pub(crate) cumulative: bool,
    pub(crate) start_time: u64,
    pub time: u64,
    pub value: Option<f64>,
    pub attributes: Attributes<'a>,
}

#[derive(Debug, PartialEq)]
pub enum Item<'a> {
    Log(Log<'a>),
    Span(Span<'a>),
    Point(Point<'a>),
}

/// Takes each record of a request, with its resource's attributes.
pub(crate) type Sink<'s> = dyn FnMut(&Attributes<'_>, Result<Item<'_>, Malformed>) + 's;

/// Fails only when the request's own structure is broken.
pub fn decode(
    signal: Signal,
    encoding: Encoding,
    body: &[u8],
    sink: &mut Sink<'_>,
) -> Result<(), Malformed> {
    match encoding {
        Encoding::Protobuf => protobuf::decode(signal, body, sink),
        Encoding::Json => json::decode(signal, body, sink),
    }
}

#[cfg(test)]
mod tests;
