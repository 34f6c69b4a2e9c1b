//! Converts a host's Arrow arrays to the engine's types and layouts.

use arrow::array::{Array, ArrayData, ArrayRef, TimestampNanosecondArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType as Arrow, TimeUnit};

use crate::types::{DataType, Decimal, Field};
use crate::{Error, Result};

/// Returns the Spark type that holds every value of `arrow` exactly, or `Unsupported` if there is none.
/// Nanosecond timestamps map to microseconds, and [`import`] checks that their values lose nothing.
pub fn imported_type(arrow: &Arrow) -> DataType {
    let unsupported = || DataType::Unsupported(arrow.to_string());
    match arrow {
        Arrow::Null => DataType::Void,
        Arrow::Boolean => DataType::Boolean,
        Arrow::Int8 => DataType::Byte,
        Arrow::Int16 | Arrow::UInt8 => DataType::Short,
        Arrow::Int32 | Arrow::UInt16 => DataType::Int,
        Arrow::Int64 | Arrow::UInt32 => DataType::Long,
        Arrow::UInt64 => DataType::Decimal(Decimal::new(20, 0)),
        Arrow::Float16 | Arrow::Float32 => DataType::Float,
        Arrow::Float64 => DataType::Double,
        Arrow::Decimal32(precision, scale)
        | Arrow::Decimal64(precision, scale)
        | Arrow::Decimal128(precision, scale) => {
            Decimal::checked((*precision).into(), (*scale).into())
                .map_or_else(unsupported, DataType::Decimal)
        }
        Arrow::Utf8 | Arrow::LargeUtf8 | Arrow::Utf8View => DataType::String,
        Arrow::Binary | Arrow::LargeBinary | Arrow::BinaryView | Arrow::FixedSizeBinary(_) => {
            DataType::Binary
        }
        Arrow::Date32 | Arrow::Date64 => DataType::Date,
        Arrow::Timestamp(_, Some(_)) => DataType::Timestamp,
        Arrow::Timestamp(_, None) => DataType::TimestampNtz,
        Arrow::Dictionary(_, values) => imported_type(values),
        Arrow::List(element) | Arrow::LargeList(element) | Arrow::FixedSizeList(element, _) => {
            DataType::Array(imported_type(element.data_type()).into())
        }
        Arrow::Map(entries, _) => match imported_type(entries.data_type()) {
            DataType::Struct(parts) if parts.len() == 2 => {
                DataType::Map(parts[0].data_type.clone().into(), parts[1].data_type.clone().into())
            }
            _ => unsupported(),
        },
        Arrow::Struct(fields) => DataType::Struct(
            fields
                .iter()
                .map(|field| Field::new(field.name(), imported_type(field.data_type())))
                .collect(),
        ),
        _ => unsupported(),
    }
}

/// Converts `array` to the engine's layout for its [`imported_type`]. Fails if a timestamp is finer
/// than a microsecond, or if a value cannot be cast. `name` is the column's name in the error message.
pub fn import(name: &str, array: &ArrayRef) -> Result<ArrayRef> {
    if has_nanoseconds(&array.to_data()) {
        return Err(Error::Unsupported(format!(
            "timestamps that are finer than a microsecond, and `{name}` has one. Round them first"
        )));
    }
    let strictly = CastOptions { safe: false, ..CastOptions::default() };
    Ok(cast_with_options(array, &imported_type(array.data_type()).to_arrow(), &strictly)?)
}

fn has_nanoseconds(data: &ArrayData) -> bool {
    match data.data_type() {
        Arrow::Timestamp(TimeUnit::Nanosecond, _) => TimestampNanosecondArray::from(data.clone())
            .iter()
            .flatten()
            .any(|nanos| nanos % 1000 != 0),
        _ => data.child_data().iter().any(has_nanoseconds),
    }
}
