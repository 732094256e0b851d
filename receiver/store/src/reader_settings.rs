//! The limits and settings under which a reader's statement runs.

use super::{Query, StoreError, quote};

/// What one statement may take. A reader may ask for less, and 0 means as much as is allowed.
const LIMITS: [(&str, f64); 3] =
    [("max_execution_time", 60.0), ("max_memory_usage", 2_000_000_000.0), RESULT_BYTES];
const RESULT_BYTES: (&str, f64) = ("max_result_bytes", 268_435_456.0);
/// An error's text can quote a value, of any size.
const MESSAGE_BYTES: usize = 64 << 10;

/// The engine expands constants a block at a time, and would format many blocks or a large row
/// group in memory before the first of those bytes is counted. Blocks of half this size would
/// slow queries over a million requests by a tenth.
const SMALL_BUFFERS: &str = "max_block_size = 16384, output_format_parallel_formatting = 0, \
    output_format_parquet_row_group_size_bytes = 33554432";

pub(super) const TABLE_FILTERS: &str = "additional_table_filters";

/// Settings that only shape the answer. Any other is ignored, since drivers send many unasked.
const CHOICES: [&str; 14] = [
    "date_time_output_format",
    "format_csv_delimiter",
    "format_csv_null_representation",
    "format_tsv_null_representation",
    "join_use_nulls",
    "limit",
    "max_result_rows",
    "offset",
    "output_format_json_quote_64bit_floats",
    "output_format_json_quote_64bit_integers",
    "output_format_json_quote_decimals",
    "output_format_json_quote_denormals",
    "output_format_pretty_max_rows",
    "session_timezone",
];

/// The statement that makes a connection to the embedded engine read-only and bounds it. Its
/// statements can be found by `label`, as their `log_comment`.
pub(super) fn readonly_settings(
    Query { settings: asked, table_filters, .. }: &Query,
    label: &str,
) -> Result<String, StoreError> {
    let mut statement = format!("SET {SMALL_BUFFERS}, log_comment = {}, ", quote(label));
    for (name, most) in LIMITS {
        statement += &format!("{name} = {}, ", limit(asked, (name, most))?);
    }
    for (name, value) in choices(asked) {
        statement += &format!("{name} = {}, ", quote(value));
    }
    if let Some(filters) = table_filters {
        statement += &format!("{TABLE_FILTERS} = {filters}, ");
    }
    Ok(statement + "readonly = 1")
}

/// Those of the settings asked for that only shape the answer.
pub(super) fn choices(asked: &[(String, String)]) -> impl Iterator<Item = (&'static str, &str)> {
    CHOICES.into_iter().filter_map(|name| Some((name, value_of(asked, name)?)))
}

fn value_of<'a>(asked: &'a [(String, String)], name: &str) -> Option<&'a str> {
    asked.iter().rfind(|(given, _)| given == name).map(|(_, value)| value.as_str())
}

fn limit(asked: &[(String, String)], (name, most): (&str, f64)) -> Result<f64, StoreError> {
    let wanted = value_of(asked, name).map_or(Ok(0.0), |value| value.trim().parse::<f64>());
    let wanted = wanted.map_err(|_| {
        let cause = format!("{name} is not a number");
        StoreError::from_message(format!("Code: 36. DB::Exception: {cause}. (BAD_ARGUMENTS)"))
    })?;
    // The engine reads 0 as no limit, so a tiny figure must not round down to it.
    let least = if name == "max_execution_time" { 0.001 } else { 1.0 };
    Ok(if wanted > 0.0 { wanted.clamp(least, most) } else { most })
}

/// The most bytes that a reader is sent, counted after formatting.
#[derive(Clone, Copy)]
pub(super) struct ResultLimit(usize);

impl ResultLimit {
    pub(super) fn new(asked: &[(String, String)]) -> Result<Self, StoreError> {
        Ok(Self(limit(asked, RESULT_BYTES)? as usize))
    }

    pub(super) fn bytes(self) -> usize {
        self.0
    }

    /// Fails with the code that the engine gives for its own count.
    pub(super) fn check(self, bytes: usize) -> Result<(), StoreError> {
        if bytes <= self.0 {
            return Ok(());
        }
        Err(StoreError::from_message(format!(
            "Code: 396. DB::Exception: Limit for result exceeded: in this format it is over {} \
             bytes. Ask for fewer rows or columns. (TOO_MANY_ROWS_OR_BYTES)",
            self.0
        )))
    }
}

/// ClickHouse's message for a reader. A long one loses its middle: the code and name are at the ends.
pub(super) fn engine_error(message: String) -> StoreError {
    if message.len() <= MESSAGE_BYTES {
        return StoreError::from_message(message);
    }
    let start = &message[..message.floor_char_boundary(MESSAGE_BYTES / 2)];
    let end = &message[message.ceil_char_boundary(message.len() - MESSAGE_BYTES / 2)..];
    StoreError::from_message(format!("{start} ... {end}"))
}
