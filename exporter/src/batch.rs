//! Records on their way to the outbox, already in OTLP's protobuf encoding.
//!
//! Building prost's message tree takes some sixty allocations a record, so the few fields that
//! we use are written directly. A test holds the result to prost's own.

use std::ops::Range;

use prost::Message;
use prost::encoding::{WireType, encode_varint, encoded_len_varint};
use tokenledger_proto::otlp::{self, ExportLogsServiceRequest};
use tokenledger_proto::{Record, Value};

/// Any number of records, of any kinds.
#[derive(Debug, Default)]
pub struct Batch {
    /// The `log_records` fields of a `ScopeLogs`.
    encoded: Vec<u8>,
    records: usize,
    scratch: Vec<u8>,
}

impl Batch {
    /// The size at which a batch is closed: half of what gRPC servers accept by default.
    pub const FULL_BYTES: usize = 2 << 20;

    pub fn add<R: Record>(&mut self, record: &R) {
        self.add_from("", record);
    }

    /// Marks the record as being from the files of the agent `sender`, unless that is empty.
    pub(crate) fn add_from<R: Record>(&mut self, sender: &str, record: &R) {
        let out = &mut self.scratch;
        out.clear();
        let time = u64::try_from(record.time().as_nanosecond()).unwrap_or(0);
        prost::encoding::fixed64::encode(1, &time, out);
        any_value(5, &R::EVENT.into(), out);
        // Inlined, each key is a constant and each value has a known type.
        record.for_each_attribute(
            #[inline(always)]
            |key, value| attribute(key, &value, out),
        );
        if !sender.is_empty() {
            attribute(otlp::SENDER, &sender.into(), out);
        }
        prost::encoding::fixed64::encode(11, &time, out);
        bytes(12, R::EVENT.as_bytes(), out);
        bytes(2, out, &mut self.encoded);
        self.records += 1;
    }

    /// Bytes that each encoded record of the agent `sender` has.
    pub(crate) fn mark_of(sender: &str) -> Vec<u8> {
        let mut mark = Vec::new();
        attribute(otlp::SENDER, &sender.into(), &mut mark);
        mark
    }

    /// Adds a record, and returns where [`Self::append_one`] will find it.
    pub(crate) fn add_located(&mut self, record: &impl Record) -> Range<usize> {
        let start = self.encoded.len();
        self.add(record);
        start..self.encoded.len()
    }

    pub(crate) fn append_one(&mut self, other: &Self, place: Range<usize>) {
        self.encoded.extend_from_slice(&other.encoded[place]);
        self.records += 1;
    }

    pub fn len(&self) -> usize {
        self.records
    }

    pub fn is_empty(&self) -> bool {
        self.records == 0
    }

    pub(crate) fn is_full(&self) -> bool {
        self.encoded.len() >= Self::FULL_BYTES
    }

    pub(crate) fn append(&mut self, other: &Self) {
        self.encoded.extend_from_slice(&other.encoded);
        self.records += other.records;
    }

    pub(crate) fn clear(&mut self) {
        self.encoded.clear();
        self.records = 0;
    }

    /// An encoded `ExportLogsServiceRequest` from `machine`.
    pub fn to_request(&self, machine: &str) -> Vec<u8> {
        let (head, records) = self.request_parts(machine);
        [&head, records].concat()
    }

    /// The same in two parts, so that the records need not be copied.
    pub(crate) fn request_parts(&self, machine: &str) -> (Vec<u8>, &[u8]) {
        let mut envelope = otlp::export_request(otlp::resource_attributes(machine), Vec::new());
        let mut resource = envelope.resource_logs.remove(0);
        let scope = resource.scope_logs.remove(0).encode_to_vec();
        let resource = resource.encode_to_vec();
        let scope_len = scope.len() + self.encoded.len();

        let mut out = Vec::new();
        open(1, resource.len() + field_len(scope_len), &mut out);
        out.extend_from_slice(&resource);
        open(2, scope_len, &mut out);
        out.extend_from_slice(&scope);
        (out, &self.encoded)
    }
}

/// An encoded request in OTLP's JSON form.
pub(crate) fn to_json(request: &[u8]) -> anyhow::Result<Vec<u8>> {
    Ok(serde_json::to_vec(&ExportLogsServiceRequest::decode(request)?)?)
}

/// The size of a field with `len` bytes of content. All our field numbers fit in one byte.
fn field_len(len: usize) -> usize {
    1 + encoded_len_varint(len as u64) + len
}

#[inline(always)]
fn open(field: u32, len: usize, out: &mut Vec<u8>) {
    let key = (field << 3) as u8 | WireType::LengthDelimited as u8;
    if len < 0x80 {
        out.extend_from_slice(&[key, len as u8]);
    } else {
        out.push(key);
        encode_varint(len as u64, out);
    }
}

#[inline(always)]
fn bytes(field: u32, content: &[u8], out: &mut Vec<u8>) {
    open(field, content.len(), out);
    out.extend_from_slice(content);
}

#[inline(always)]
fn attribute(key: &str, value: &Value<'_>, out: &mut Vec<u8>) {
    open(6, field_len(key.len()) + field_len(value_len(value)), out);
    bytes(1, key.as_bytes(), out);
    any_value(2, value, out);
}

#[inline(always)]
fn value_len(value: &Value<'_>) -> usize {
    match value {
        Value::Text(text) => field_len(text.len()),
        Value::Bool(_) => 2,
        Value::Int(number) => 1 + encoded_len_varint(*number as u64),
        Value::Double(_) => 9,
        Value::Other => 0,
    }
}

#[inline(always)]
fn any_value(field: u32, value: &Value<'_>, out: &mut Vec<u8>) {
    open(field, value_len(value), out);
    match value {
        Value::Text(text) => bytes(1, text.as_bytes(), out),
        Value::Bool(flag) => prost::encoding::bool::encode(2, flag, out),
        Value::Int(number) => prost::encoding::int64::encode(3, number, out),
        Value::Double(number) => prost::encoding::double::encode(4, number, out),
        Value::Other => {}
    }
}

#[cfg(test)]
mod tests {
    use tokenledger_proto::records::CostSummary;

    use super::*;

    #[test]
    fn the_encoding_is_the_contracts() {
        let record = CostSummary {
            session_id: "é".repeat(100),
            cost_usd: 1.5,
            has_unknown_model: true,
            input_tokens: Some(1 << 40),
            output_tokens: Some(0),
            ..CostSummary::at("2026-08-12T13:10:00.123Z".parse().unwrap())
        };
        let mut batch = Batch::default();
        batch.add(&record);
        batch.add(&record);
        let expected = vec![otlp::to_log_record(&record); 2];
        assert_eq!(
            ExportLogsServiceRequest::decode(&*batch.to_request("laptop")).unwrap(),
            otlp::export_request(otlp::resource_attributes("laptop"), expected)
        );
    }
}
