//! The column types that Weir encodes itself, and how their values pass between Arrow and Parquet.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, BinaryViewArray, BooleanArray, make_array, new_null_array,
};
use arrow::buffer::Buffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType as ArrowType, Decimal128Type, Int32Type, Int64Type};
use parquet::basic::{LogicalType, Type as Physical};
use parquet::schema::types::ColumnDescriptor;

use super::summary::{Bound, Bounds};
use crate::Result;

/// A Parquet physical type, with the details that decide how its values are stored and ordered.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum FlatType {
    Boolean,
    Int32,
    Int64,
    Float,
    Double,
    /// A decimal of more than 18 digits, stored big-endian in 9 to 16 bytes.
    WideDecimal {
        bytes: usize,
    },
    Bytes {
        is_text: bool,
    },
}

impl FlatType {
    /// The kind of a top-level `column` whose arrays have `data_type`, or `None` if the parquet
    /// crate must encode it.
    pub fn of(data_type: &ArrowType, column: &ColumnDescriptor) -> Option<Self> {
        use ArrowType::*;
        Some(match (data_type, column.physical_type()) {
            (Boolean, Physical::BOOLEAN) => Self::Boolean,
            (Int8 | Int16 | Int32 | Date32 | Decimal128(..), Physical::INT32) => Self::Int32,
            (Int64 | Timestamp(..) | Decimal128(..), Physical::INT64) => Self::Int64,
            (Float32, Physical::FLOAT) => Self::Float,
            (Float64, Physical::DOUBLE) => Self::Double,
            (Decimal128(..), Physical::FIXED_LEN_BYTE_ARRAY) => match column.type_length() {
                bytes @ 9..=16 => Self::WideDecimal { bytes: bytes as usize },
                _ => return None,
            },
            (Utf8 | Utf8View | Binary | BinaryView, Physical::BYTE_ARRAY) => {
                match column.logical_type_ref() {
                    None => Self::Bytes { is_text: false },
                    Some(LogicalType::String) => Self::Bytes { is_text: true },
                    Some(_) => return None,
                }
            }
            _ => return None,
        })
    }

    /// The size of a plain value, not counting a string's own bytes.
    pub(super) fn fixed_bytes(self) -> usize {
        match self {
            Self::Boolean => 1,
            Self::Int32 | Self::Float | Self::Bytes { .. } => 4,
            Self::Int64 | Self::Double => 8,
            Self::WideDecimal { bytes } => bytes,
        }
    }

    pub(super) fn is_floating(self) -> bool {
        matches!(self, Self::Float | Self::Double)
    }

    /// Converts `array` to booleans, `Int32`, `Int64`, `Decimal128` or binary views. A floating-point
    /// number becomes the integer with the same bits, so that a dictionary keeps the sign of a zero
    /// and the payload of a NaN.
    pub(super) fn physical(self, array: &ArrayRef) -> Result<ArrayRef> {
        let relabelled = |data_type| -> Result<ArrayRef> {
            Ok(make_array(array.to_data().into_builder().data_type(data_type).build()?))
        };
        let decimals = || array.as_primitive::<Decimal128Type>();
        Ok(match (self, array.data_type()) {
            (Self::Boolean | Self::WideDecimal { .. }, _) => array.clone(),
            (Self::Int32, ArrowType::Decimal128(..)) => {
                Arc::new(decimals().unary::<_, Int32Type>(|value| value as i32))
            }
            (Self::Int64, ArrowType::Decimal128(..)) => {
                Arc::new(decimals().unary::<_, Int64Type>(|value| value as i64))
            }
            (Self::Int32, ArrowType::Int8 | ArrowType::Int16) => cast(array, &ArrowType::Int32)?,
            (Self::Int32 | Self::Float, _) => relabelled(ArrowType::Int32)?,
            (Self::Int64 | Self::Double, _) => relabelled(ArrowType::Int64)?,
            (Self::Bytes { .. }, _) => cast(array, &ArrowType::BinaryView)?,
        })
    }

    /// Maps a floating-point number's bits to an integer that sorts as IEEE 754's total order does,
    /// and such an integer back to the bits. Any other number is returned as it is.
    pub(super) fn flip_order(self, number: i128) -> i128 {
        match self {
            Self::Float if number < 0 => number ^ i128::from(i32::MAX),
            Self::Double if number < 0 => number ^ i128::from(i64::MAX),
            _ => number,
        }
    }

    /// Encodes a bound as Parquet's statistics store it.
    pub(super) fn to_parquet(self, bound: &Bound) -> Vec<u8> {
        match (self, bound) {
            (_, Bound::Bytes(bytes)) => bytes.clone(),
            (Self::WideDecimal { bytes }, Bound::Number(number)) => {
                number.to_be_bytes()[size_of::<i128>() - bytes..].into()
            }
            (_, Bound::Number(number)) => {
                self.flip_order(*number).to_le_bytes()[..self.fixed_bytes()].into()
            }
        }
    }

    /// Returns the minimum and the maximum as an array of type `to`, or two NULLs if there are no bounds.
    pub(super) fn to_arrow(self, bounds: Option<Bounds>, to: &ArrowType) -> Result<ArrayRef> {
        match (bounds, to.primitive_width()) {
            (Some([Bound::Bytes(min), Bound::Bytes(max)]), _) => {
                Ok(cast(&BinaryViewArray::from_iter_values([min, max]), to)?)
            }
            (Some([Bound::Number(min), Bound::Number(max)]), Some(width)) => {
                let [min, max] = [min, max].map(|number| self.flip_order(number).to_le_bytes());
                let values = Buffer::from_slice_ref([&min[..width], &max[..width]].concat());
                Ok(make_array(ArrayData::builder(to.clone()).len(2).add_buffer(values).build()?))
            }
            (Some([Bound::Number(min), Bound::Number(max)]), None) => {
                Ok(Arc::new(BooleanArray::from(vec![min != 0, max != 0])))
            }
            _ => Ok(new_null_array(to, 2)),
        }
    }
}
