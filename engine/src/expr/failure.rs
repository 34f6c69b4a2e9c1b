//! The errors that several kinds of expression raise, with the parameters of Spark's messages.

use std::fmt::Display;

use crate::Error;
use crate::types::DataType;

/// A type as Spark's messages show it.
pub(super) fn type_name(data_type: &DataType) -> String {
    format!("\"{}\"", data_type.to_string().to_uppercase())
}

/// Returns Spark's `ARITHMETIC_OVERFLOW` error for a result of `data_type`.
pub(crate) fn overflow(message: impl Into<String>, data_type: &DataType) -> Error {
    let reason = match data_type {
        DataType::Byte => "byte overflow",
        DataType::Short => "short overflow",
        DataType::Int | DataType::Date => "integer overflow",
        _ => "long overflow",
    };
    Error::spark("ARITHMETIC_OVERFLOW", message).with("message", reason)
}

/// Returns Spark's error for a `value` that has too many digits for the decimal type `target`.
pub(super) fn out_of_range(message: String, value: impl Display, target: &DataType) -> Error {
    let error = Error::spark("NUMERIC_VALUE_OUT_OF_RANGE.WITH_SUGGESTION", message);
    with_digits(error.with("value", value), target)
}

/// Returns Spark's error for a `value` that has too many digits for the decimal type `target` once it is rounded.
pub(super) fn rounded_out_of_range(message: String, value: &str, target: &DataType) -> Error {
    let error = Error::spark("NUMERIC_VALUE_OUT_OF_RANGE.WITHOUT_SUGGESTION", message);
    with_digits(error.with("originalValue", value).with("roundedValue", "value"), target)
}

fn with_digits(error: Error, target: &DataType) -> Error {
    match target {
        DataType::Decimal(digits) => {
            error.with("precision", digits.precision).with("scale", digits.scale)
        }
        _ => error,
    }
}
