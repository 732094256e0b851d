//! OTLP in protobuf. Field numbers are those of opentelemetry-proto.

use std::borrow::Cow;

use prost::encoding::decode_varint;
use tokenledger_proto::Value;

use super::{
    Attributes, Item, Log, MAX_VALUE_DEPTH, Malformed, Point, Signal, Sink, Span, too_deep,
};

type Result<T> = std::result::Result<T, Malformed>;

const CUMULATIVE: u64 = 2;
const STATUS_ERROR: u64 = 2;

enum Wire<'a> {
    Varint(u64),
    Fixed64(u64),
    Bytes(&'a [u8]),
    Fixed32,
}
use Wire::{Bytes, Fixed32, Fixed64, Varint};

/// The fields of one message, as (number, value).
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    #[inline]
    fn read(&mut self) -> Option<(u64, Wire<'a>)> {
        let tag = decode_varint(&mut self.0).ok().filter(|tag| tag >> 3 != 0)?;
        let value = match tag & 7 {
            0 => Varint(decode_varint(&mut self.0).ok()?),
            1 => Fixed64(u64::from_le_bytes(self.0.split_off(..8)?.try_into().ok()?)),
            2 => {
                let length = usize::try_from(decode_varint(&mut self.0).ok()?).ok()?;
                Bytes(self.0.split_off(..length)?)
            }
            5 => self.0.split_off(..4).map(|_| Fixed32)?,
            _ => return None,
        };
        Some((tag >> 3, value))
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = Result<(u64, Wire<'a>)>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        (!self.0.is_empty()).then(|| self.read().ok_or_else(|| "it is not valid protobuf".into()))
    }
}

/// Calls `visit` with each message in the repeated field `number`.
fn each<'a>(
    message: &'a [u8],
    number: u64,
    mut visit: impl FnMut(&'a [u8]) -> Result<()>,
) -> Result<()> {
    for field in Fields(message) {
        match field? {
            (found, Bytes(inner)) if found == number => visit(inner)?,
            (found, _) if found == number => {
                return Err("a field has the wrong protobuf type".into());
            }
            _ => {}
        }
    }
    Ok(())
}

/// All three signals nest alike: resources (1), their scopes (2), and their records (2).
pub(super) fn decode(signal: Signal, body: &[u8], sink: &mut Sink<'_>) -> Result<()> {
    each(body, 1, |group| {
        let mut resource = Attributes::default();
        let readable =
            each(group, 1, |message| each(message, 1, |pair| attribute(pair, &mut resource)));
        let mut emit = |item: Result<Item<'_>>| sink(&resource, readable.clone().and(item));
        each(group, 2, |scope| {
            each(scope, 2, |record| {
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

fn log(message: &[u8]) -> Result<Log<'_>> {
    let mut log = Log::default();
    for field in Fields(message) {
        match field? {
            (1, Fixed64(time)) => log.time = time,
            (5, Bytes(body)) => {
                if let Value::Text(body) = any_value(body, 0)? {
                    log.body = body;
                }
            }
            (6, Bytes(pair)) => attribute(pair, &mut log.attributes)?,
            (9, Bytes(id)) => log.ids.trace = id.try_into().map_or(0, u128::from_be_bytes),
            (10, Bytes(id)) => log.ids.span = id.try_into().map_or(0, u64::from_be_bytes),
            (11, Fixed64(time)) => log.observed_time = time,
            (12, Bytes(name)) => log.event_name = text(name),
            _ => {}
        }
    }
    Ok(log)
}

fn span(message: &[u8]) -> Result<Span<'_>> {
    let mut span = Span::default();
    for field in Fields(message) {
        match field? {
            (1, Bytes(id)) => span.ids.trace = id.try_into().map_or(0, u128::from_be_bytes),
            (2, Bytes(id)) => span.ids.span = id.try_into().map_or(0, u64::from_be_bytes),
            (4, Bytes(id)) => span.parent_span_id = id.try_into().map_or(0, u64::from_be_bytes),
            (5, Bytes(name)) => span.name = text(name),
            (7, Fixed64(time)) => span.start_time = time,
            (8, Fixed64(time)) => span.end_time = time,
            (9, Bytes(pair)) => attribute(pair, &mut span.attributes)?,
            (15, Bytes(status)) => span.failed = varint_field(status, 3)? == STATUS_ERROR,
            _ => {}
        }
    }
    Ok(span)
}

fn metric(message: &[u8], emit: &mut dyn FnMut(Result<Item<'_>>)) -> Result<()> {
    const SUM: u64 = 7;
    let (mut name, mut data) = (Cow::default(), None);
    for field in Fields(message) {
        match field? {
            (1, Bytes(bytes)) => name = text(bytes),
            (kind @ (5 | SUM | 9 | 10 | 11), Bytes(bytes)) => data = Some((kind == SUM, bytes)),
            _ => {}
        }
    }
    let (is_sum, data) = data.ok_or("a metric has no data")?;
    let cumulative = is_sum && varint_field(data, 2)? == CUMULATIVE;
    each(data, 1, |bytes| {
        let point = Point { metric: name.as_ref().into(), is_sum, cumulative, ..Point::default() };
        emit(if is_sum { number_point(bytes, point) } else { Ok(point) }.map(Item::Point));
        Ok(())
    })
}

fn number_point<'a>(message: &'a [u8], mut point: Point<'a>) -> Result<Point<'a>> {
    for field in Fields(message) {
        match field? {
            (2, Fixed64(time)) => point.start_time = time,
            (3, Fixed64(time)) => point.time = time,
            (4, Fixed64(bits)) => point.value = Some(f64::from_bits(bits)),
            (6, Fixed64(bits)) => point.value = Some(bits as i64 as f64),
            (7, Bytes(pair)) => attribute(pair, &mut point.attributes)?,
            _ => {}
        }
    }
    Ok(point)
}

fn varint_field(message: &[u8], number: u64) -> Result<u64> {
    Fields(message).try_fold(0, |last, field| match field? {
        (found, Varint(value)) if found == number => Ok(value),
        _ => Ok(last),
    })
}

#[inline]
fn attribute<'a>(pair: &'a [u8], attributes: &mut Attributes<'a>) -> Result<()> {
    let (mut key, mut value) = (Cow::default(), Value::Other);
    for field in Fields(pair) {
        match field? {
            (1, Bytes(bytes)) => key = text(bytes),
            (2, Bytes(bytes)) => value = any_value(bytes, 0)?,
            _ => {}
        }
    }
    attributes.push(key, value)
}

fn any_value(message: &[u8], depth: usize) -> Result<Value<'_>> {
    let mut value = Value::Other;
    for field in Fields(message) {
        let check = |inner| any_value(inner, depth + 1).map(drop);
        match field? {
            (1, Bytes(bytes)) => value = Value::Text(text(bytes)),
            (2, Varint(flag)) => value = Value::Bool(flag != 0),
            (3, Varint(number)) => value = Value::Int(number as i64),
            (4, Fixed64(bits)) => value = Value::Double(f64::from_bits(bits)),
            (5 | 6, Bytes(_)) if depth == MAX_VALUE_DEPTH => return Err(too_deep()),
            (5, Bytes(list)) => each(list, 1, check)?,
            (6, Bytes(map)) => each(map, 1, |pair| each(pair, 2, check))?,
            _ => {}
        }
    }
    Ok(value)
}

#[inline]
fn text(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(bytes)
}
