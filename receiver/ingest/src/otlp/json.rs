//! OTLP in JSON. Each level is split into raw pieces first, so that a fault stays in its record.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{self, Deserializer as _, SeqAccess, Visitor};
use serde_json::value::RawValue;
use tokenledger_proto::Value;

use super::{
    Attributes, Item, Log, MAX_VALUE_DEPTH, Malformed, Point, Signal, Sink, Span, SpanIds, too_deep,
};

type Result<T> = std::result::Result<T, Malformed>;
/// A field's JSON text. Absence and `null` both mean the default.
type Raw<'a> = Option<&'a RawValue>;

macro_rules! messages {
    ($($name:ident { $($field:ident),* $(,)? })*) => {$(
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct $name<'a> {
            $(#[serde(borrow)] $field: Raw<'a>,)*
        }
    )*};
}

messages! {
    Group { resource, scope_logs, scope_metrics, scope_spans }
    Resource { attributes }
    Scope { log_records, metrics, spans }
    LogRecord { time_unix_nano, observed_time_unix_nano, event_name, body, attributes, trace_id, span_id }
    SpanRecord { trace_id, span_id, parent_span_id, name, start_time_unix_nano, end_time_unix_nano, attributes, status }
    Status { code }
    Metric { name, sum, gauge, histogram, exponential_histogram, summary }
    Data { data_points, aggregation_temporality }
    NumberPoint { start_time_unix_nano, time_unix_nano, as_double, as_int, attributes }
    KeyValue { key, value }
    AnyValue { string_value, bool_value, int_value, double_value, array_value, kvlist_value }
    List { values }
}

#[derive(Deserialize)]
struct Request<'a> {
    #[serde(borrow, rename = "resourceLogs")]
    logs: Raw<'a>,
    #[serde(borrow, rename = "resourceMetrics")]
    metrics: Raw<'a>,
    #[serde(borrow, rename = "resourceSpans")]
    spans: Raw<'a>,
    /// Not OTLP, but ignoring it would accept a request and store none of it.
    #[serde(borrow, alias = "resource_metrics", alias = "resource_spans")]
    resource_logs: Raw<'a>,
}

pub(super) fn decode(signal: Signal, body: &[u8], sink: &mut Sink<'_>) -> Result<()> {
    let body = String::from_utf8_lossy(body);
    let body = body.trim_start_matches('\u{feff}').trim();
    if body.is_empty() {
        return Ok(());
    }
    check_depth(body.as_bytes())?;
    let request: Request<'_> = object(body)?;
    if request.resource_logs.is_some() {
        return Err("OTLP JSON keys must be lowerCamelCase, such as resourceLogs".into());
    }
    each(pick(signal, [request.logs, request.metrics, request.spans]), |group| {
        let group: Group<'_> = message(group)?;
        let (resource, readable) = match message(group.resource)
            .and_then(|found: Resource<'_>| attributes(found.attributes))
        {
            Ok(resource) => (resource, Ok(())),
            Err(error) => (Attributes::default(), Err(error)),
        };
        let mut emit = |item: Result<Item<'_>>| sink(&resource, readable.clone().and(item));
        each(pick(signal, [group.scope_logs, group.scope_metrics, group.scope_spans]), |scope| {
            let scope: Scope<'_> = message(scope)?;
            each(pick(signal, [scope.log_records, scope.metrics, scope.spans]), |record| {
                match signal {
                    Signal::Logs => emit(log(record).map(Item::Log)),
                    Signal::Traces => emit(span(record).map(Item::Span)),
                    Signal::Metrics => {
                        metric(record, &mut emit).unwrap_or_else(|error| emit(Err(error)))
                    }
                }
                Ok(())
            })
        })
    })
}

fn pick(signal: Signal, [logs, metrics, traces]: [Raw<'_>; 3]) -> Raw<'_> {
    match signal {
        Signal::Logs => logs,
        Signal::Metrics => metrics,
        Signal::Traces => traces,
    }
}

/// Refuses brackets nested far beyond any record's limit before anything is parsed.
fn check_depth(mut json: &[u8]) -> Result<()> {
    const MAX_DEPTH: usize = 1000;
    let mut depth = 0usize;
    while let Some(byte) = json.split_off_first() {
        match byte {
            b'[' | b'{' if depth == MAX_DEPTH => {
                return Err(Malformed(
                    format!("the JSON is nested more than {MAX_DEPTH} levels deep").into(),
                ));
            }
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            b'"' => loop {
                let Some(at) = memchr::memchr2(b'"', b'\\', json) else { return Ok(()) };
                let closed = json[at] == b'"';
                json = json.get(at + if closed { 1 } else { 2 }..).unwrap_or_default();
                if closed {
                    break;
                }
            },
            _ => {}
        }
    }
    Ok(())
}

fn log(raw: Raw<'_>) -> Result<Log<'_>> {
    let record: LogRecord<'_> = message(raw)?;
    Ok(Log {
        time: nanoseconds(record.time_unix_nano)?,
        observed_time: nanoseconds(record.observed_time_unix_nano)?,
        event_name: text(record.event_name)?,
        body: if let Value::Text(body) = any_value(record.body, 0)? {
            body
        } else {
            Cow::default()
        },
        attributes: attributes(record.attributes)?,
        ids: SpanIds { trace: id(record.trace_id, 32), span: id(record.span_id, 16) as u64 },
    })
}

fn span(raw: Raw<'_>) -> Result<Span<'_>> {
    let record: SpanRecord<'_> = message(raw)?;
    let status: Status<'_> = message(record.status)?;
    Ok(Span {
        name: text(record.name)?,
        start_time: nanoseconds(record.start_time_unix_nano)?,
        end_time: nanoseconds(record.end_time_unix_nano)?,
        attributes: attributes(record.attributes)?,
        ids: SpanIds { trace: id(record.trace_id, 32), span: id(record.span_id, 16) as u64 },
        parent_span_id: id(record.parent_span_id, 16) as u64,
        failed: matches!(unquoted(status.code), Some("2" | "STATUS_CODE_ERROR")),
    })
}

fn metric(raw: Raw<'_>, emit: &mut dyn FnMut(Result<Item<'_>>)) -> Result<()> {
    let metric: Metric<'_> = message(raw)?;
    let name = text(metric.name)?;
    let is_sum = metric.sum.is_some();
    let data =
        [metric.sum, metric.gauge, metric.histogram, metric.exponential_histogram, metric.summary];
    let data: Data<'_> =
        message(data.into_iter().find(Option::is_some).ok_or("a metric has no data")?)?;
    let cumulative = is_sum
        && matches!(
            unquoted(data.aggregation_temporality),
            Some("2" | "AGGREGATION_TEMPORALITY_CUMULATIVE")
        );
    each(data.data_points, |raw| {
        let point = Point { metric: name.as_ref().into(), is_sum, cumulative, ..Point::default() };
        emit(if is_sum { number_point(raw, point) } else { Ok(point) }.map(Item::Point));
        Ok(())
    })
}

fn number_point<'a>(raw: Raw<'a>, point: Point<'a>) -> Result<Point<'a>> {
    let record: NumberPoint<'_> = message(raw)?;
    Ok(Point {
        start_time: nanoseconds(record.start_time_unix_nano)?,
        time: nanoseconds(record.time_unix_nano)?,
        value: unquoted(record.as_double.or(record.as_int)).map(double).transpose()?,
        attributes: attributes(record.attributes)?,
        ..point
    })
}

fn attributes(raw: Raw<'_>) -> Result<Attributes<'_>> {
    let mut attributes = Attributes::default();
    each(raw, |pair| {
        let pair: KeyValue<'_> = message(pair)?;
        attributes.push(text(pair.key)?, any_value(pair.value, 0)?)
    })?;
    Ok(attributes)
}

fn any_value(raw: Raw<'_>, depth: usize) -> Result<Value<'_>> {
    let value: AnyValue<'_> = message(raw)?;
    if value.string_value.is_some() {
        return Ok(Value::Text(text(value.string_value)?));
    }
    if let Some(flag) = unquoted(value.bool_value) {
        return Ok(Value::Bool(flag.parse().map_err(|_| "a boolValue is not true or false")?));
    }
    if let Some(number) = unquoted(value.int_value) {
        return Ok(Value::Int(
            integer(number)
                .and_then(|wide| wide.try_into().ok())
                .ok_or("an intValue is not a 64-bit integer")?,
        ));
    }
    if let Some(number) = unquoted(value.double_value) {
        return Ok(Value::Double(double(number)?));
    }
    if let Some(list) = value.array_value.or(value.kvlist_value) {
        if depth == MAX_VALUE_DEPTH {
            return Err(too_deep());
        }
        each(message::<List<'_>>(Some(list))?.values, |item| {
            let item = if value.array_value.is_some() {
                item
            } else {
                message::<KeyValue<'_>>(item)?.value
            };
            any_value(item, depth + 1).map(drop)
        })?;
    }
    Ok(Value::Other)
}

fn message<'a, T: Deserialize<'a> + Default>(raw: Raw<'a>) -> Result<T> {
    raw.map_or_else(|| Ok(T::default()), |raw| object(raw.get()))
}

fn object<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T> {
    if !json.starts_with('{') {
        return Err("a JSON object was expected".into());
    }
    serde_json::from_str(json)
        .map_err(|error| Malformed(format!("it is not valid JSON: {error}").into()))
}

/// Calls `visit` with each element of a list, without building the list.
fn each<'a>(list: Raw<'a>, visit: impl FnMut(Raw<'a>) -> Result<()>) -> Result<()> {
    struct Elements<'s, F>(F, &'s mut Option<Malformed>);

    impl<'de, F: FnMut(Raw<'de>) -> Result<()>> Visitor<'de> for Elements<'_, F> {
        type Value = ();

        fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
            formatter.write_str("a list")
        }

        fn visit_seq<A: SeqAccess<'de>>(
            mut self,
            mut elements: A,
        ) -> std::result::Result<(), A::Error> {
            while let Some(element) = elements.next_element()? {
                if let Err(fault) = (self.0)(element) {
                    *self.1 = Some(fault);
                    return Err(de::Error::custom("stopped"));
                }
            }
            Ok(())
        }
    }

    let Some(list) = list else { return Ok(()) };
    let mut fault = None;
    let outcome =
        serde_json::Deserializer::from_str(list.get()).deserialize_seq(Elements(visit, &mut fault));
    outcome.map_err(|_| fault.unwrap_or_else(|| "a JSON list was expected".into()))
}

/// Read as bytes, because JavaScript writes half a surrogate pair for a string cut in an emoji.
fn text(raw: Raw<'_>) -> Result<Cow<'_, str>> {
    struct Lossy;

    impl<'de> Visitor<'de> for Lossy {
        type Value = Cow<'de, str>;

        fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
            formatter.write_str("a string")
        }

        fn visit_borrowed_bytes<E>(self, bytes: &'de [u8]) -> std::result::Result<Self::Value, E> {
            Ok(String::from_utf8_lossy(bytes))
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> std::result::Result<Self::Value, E> {
            Ok(String::from_utf8_lossy(bytes).into_owned().into())
        }
    }

    let Some(raw) = raw else { return Ok(Cow::default()) };
    serde_json::Deserializer::from_str(raw.get())
        .deserialize_bytes(Lossy)
        .map_err(|_| "a JSON string was expected".into())
}

/// Any number may come in quotes.
fn unquoted(raw: Raw<'_>) -> Option<&str> {
    raw.map(|raw| raw.get().trim_matches('"'))
}

fn double(number: &str) -> Result<f64> {
    number.parse().map_err(|_| "a number was expected".into())
}

/// Takes `5.0` and `1e3` too.
fn integer(number: &str) -> Option<i128> {
    number.parse().ok().or_else(|| {
        double(number).ok().filter(|value| value.fract() == 0.0).map(|value| value as i128)
    })
}

fn nanoseconds(raw: Raw<'_>) -> Result<u64> {
    let parse = |number| integer(number).and_then(|wide| u64::try_from(wide).ok());
    unquoted(raw).map_or(Some(0), parse).ok_or_else(|| "a time is not in Unix nanoseconds".into())
}

fn id(raw: Raw<'_>, digits: usize) -> u128 {
    unquoted(raw)
        .filter(|hex| hex.len() == digits)
        .and_then(|hex| u128::from_str_radix(hex, 16).ok())
        .unwrap_or(0)
}
