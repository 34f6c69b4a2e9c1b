//! Takes a host's Arrow arrays as the engine's.

use arrow::array::ArrayRef;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType as Arrow, TimeUnit};

use crate::Result;
use crate::types::{DataType, Decimal, Field};

/// The type that holds each of these values exactly.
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
        Arrow::Float32 => DataType::Float,
        Arrow::Float64 => DataType::Double,
        Arrow::Decimal32(precision, scale)
        | Arrow::Decimal64(precision, scale)
        | Arrow::Decimal128(precision, scale) => {
            Decimal::checked((*precision).into(), (*scale).into())
                .map_or_else(unsupported, DataType::Decimal)
        }
        Arrow::Utf8 | Arrow::LargeUtf8 | Arrow::Utf8View => DataType::String,
        Arrow::Binary | Arrow::LargeBinary | Arrow::BinaryView => DataType::Binary,
        Arrow::Date32 => DataType::Date,
        Arrow::Timestamp(TimeUnit::Nanosecond, _) => unsupported(),
        Arrow::Timestamp(_, Some(_)) => DataType::Timestamp,
        Arrow::Timestamp(_, None) => DataType::TimestampNtz,
        Arrow::Dictionary(_, values) => imported_type(values),
        Arrow::List(element) | Arrow::LargeList(element) => {
            DataType::Array(imported_type(element.data_type()).into())
        }
        Arrow::Struct(fields) => DataType::Struct(
            fields
                .iter()
                .map(|field| Field::new(field.name(), imported_type(field.data_type())))
                .collect(),
        ),
        _ => unsupported(),
    }
}

pub fn import(array: &ArrayRef) -> Result<ArrayRef> {
    let strictly = CastOptions { safe: false, ..CastOptions::default() };
    Ok(cast_with_options(array, &imported_type(array.data_type()).to_arrow(), &strictly)?)
}
