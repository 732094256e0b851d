//! The settings under which a reader's statement runs on the embedded engine.

use super::{StoreError, quote};

/// What one statement may take. A reader may ask for less, and 0 means as much as is allowed.
const LIMITS: [(&str, f64); 3] = [
    ("max_execution_time", 60.0),
    ("max_memory_usage", 2_000_000_000.0),
    ("max_result_bytes", 268_435_456.0),
];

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

/// The statement that makes a connection read-only and bounds it.
pub(super) fn confinement(asked: &[(String, String)]) -> Result<String, StoreError> {
    let value_of = |name| asked.iter().rfind(|(given, _)| given == name).map(|(_, value)| value);
    let mut statement = String::from("SET ");
    for (name, most) in LIMITS {
        let wanted = value_of(name).map_or(Ok(0.0), |value| value.trim().parse::<f64>());
        let wanted = wanted.map_err(|_| {
            let cause = format!("{name} is not a number");
            StoreError::ClickHouse(format!("Code: 36. DB::Exception: {cause}. (BAD_ARGUMENTS)"))
        })?;
        // The engine reads 0 as no limit, so a tiny figure must not round down to it.
        let least = if name == "max_execution_time" { 0.001 } else { 1.0 };
        let limit = if wanted > 0.0 { wanted.clamp(least, most) } else { most };
        statement += &format!("{name} = {limit}, ");
    }
    for name in CHOICES {
        if let Some(value) = value_of(name) {
            statement += &format!("{name} = {}, ", quote(value));
        }
    }
    Ok(statement + "readonly = 1")
}
