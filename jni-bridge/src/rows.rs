//! Decodes Spark's `UnsafeRow`s into columns. A message is a sequence of rows, each preceded by its length in
//! four little-endian bytes.
//!
//! A row is a NULL bitmap, padded to 8-byte words, and then one word for each field. An array is its length,
//! a NULL bitmap, and its elements at their natural width. For a variable-length value, the word holds its
//! offset in the high half and its size in the low half.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryViewArray, BooleanArray, NullArray, PrimitiveArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{
    ArrowPrimitiveType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type,
    Int32Type, Int64Type, TimestampMicrosecondType,
};
use weir_engine::batch::nested;
use weir_engine::types::DataType;
use weir_engine::{Error, Result};

const WORD: usize = 8;
const MAX_LONG_DIGITS: u8 = 18;

/// The bytes of each value, or `None` for a NULL.
pub type Cells<'a> = Vec<Option<&'a [u8]>>;

/// Splits a message into its rows. Fails if a row's length exceeds the message.
pub fn rows(mut message: &[u8]) -> Result<Cells<'_>> {
    let mut rows = Vec::new();
    while let Some((length, rest)) = message.split_first_chunk() {
        let (row, rest) =
            rest.split_at_checked(u32::from_le_bytes(*length) as usize).ok_or_else(damaged)?;
        rows.push(Some(row));
        message = rest;
    }
    Ok(rows)
}

/// Decodes the field at index `index` into a column. Each row has `count` fields.
pub fn field(
    rows: &Cells<'_>,
    count: usize,
    index: usize,
    data_type: &DataType,
) -> Result<ArrayRef> {
    let cell =
        |row| value(row, 0, index, bits(count) + index * WORD, data_type).ok_or_else(damaged);
    let mut cells = Vec::with_capacity(rows.len());
    for row in rows {
        cells.push(row.map_or(Ok(None), cell)?);
    }
    column(cells, data_type)
}

fn column(cells: Cells<'_>, data_type: &DataType) -> Result<ArrayRef> {
    let nulls = || NullBuffer::from_iter(cells.iter().map(Option::is_some));
    Ok(match data_type {
        DataType::Void => Arc::new(NullArray::new(cells.len())),
        DataType::Boolean => Arc::new(
            cells.iter().map(|cell| Some(*cell.as_ref()? != [0])).collect::<BooleanArray>(),
        ),
        DataType::Byte => fixed::<Int8Type, 1>(&cells, data_type, i8::from_le_bytes),
        DataType::Short => fixed::<Int16Type, 2>(&cells, data_type, i16::from_le_bytes),
        DataType::Int => fixed::<Int32Type, 4>(&cells, data_type, i32::from_le_bytes),
        DataType::Date => fixed::<Date32Type, 4>(&cells, data_type, i32::from_le_bytes),
        DataType::Long => fixed::<Int64Type, 8>(&cells, data_type, i64::from_le_bytes),
        DataType::Timestamp | DataType::TimestampNtz => {
            fixed::<TimestampMicrosecondType, 8>(&cells, data_type, i64::from_le_bytes)
        }
        DataType::Float => fixed::<Float32Type, 4>(&cells, data_type, f32::from_le_bytes),
        DataType::Double => fixed::<Float64Type, 8>(&cells, data_type, f64::from_le_bytes),
        DataType::Decimal(_) if width(data_type).is_some() => {
            fixed::<Decimal128Type, 8>(&cells, data_type, |bytes| i64::from_le_bytes(bytes).into())
        }
        DataType::Decimal(_) => {
            let values =
                cells.iter().map(|cell| {
                    let (first, rest) = cell.as_ref()?.split_first()?;
                    Some(rest.iter().fold(i128::from(*first as i8), |value, &byte| {
                        value << 8 | i128::from(byte)
                    }))
                });
            Arc::new(
                values
                    .collect::<PrimitiveArray<Decimal128Type>>()
                    .with_data_type(data_type.to_arrow()),
            )
        }
        DataType::String | DataType::Binary => {
            Arc::new(cells.into_iter().collect::<BinaryViewArray>())
        }
        DataType::Struct(fields) => {
            let children = fields
                .iter()
                .enumerate()
                .map(|(index, own)| field(&cells, fields.len(), index, &own.data_type));
            nested::structs(fields, children.collect::<Result<_>>()?, Some(&nulls()), cells.len())?
        }
        DataType::Array(element) => {
            let (offsets, elements) = elements(&cells, element)?;
            nested::lists(&offsets, elements, Some(&nulls()))?
        }
        // A map is the byte size of its key array, then the key array, then the value array.
        DataType::Map(key, value) => {
            let halves = |map: &&'_ [u8]| Some(word(map, 0)? as usize);
            let [keys, values]: [Cells<'_>; 2] = [true, false].map(|is_keys| {
                cells
                    .iter()
                    .map(|map| {
                        (*map)?
                            .get(WORD..)?
                            .split_at_checked(halves(map.as_ref()?)?)
                            .map(|(keys, values)| if is_keys { keys } else { values })
                    })
                    .collect()
            });
            let (offsets, keys) = elements(&keys, key)?;
            nested::maps(&offsets, keys, elements(&values, value)?.1, Some(&nulls()))?
        }
        DataType::Variant | DataType::Unsupported(_) => {
            return Err(Error::Unsupported(format!("rows from Spark that hold {data_type}")));
        }
    })
}

fn elements(arrays: &Cells<'_>, data_type: &DataType) -> Result<(OffsetBuffer<i32>, ArrayRef)> {
    let (mut lengths, mut cells, step) = (Vec::new(), Vec::new(), width(data_type).unwrap_or(WORD));
    for array in arrays {
        let length = array.map_or(Some(0), |array| word(array, 0)).ok_or_else(damaged)? as usize;
        for (array, index) in
            array.iter().flat_map(|array| (0..length).map(move |index| (array, index)))
        {
            cells.push(
                value(array, WORD, index, WORD + bits(length) + index * step, data_type)
                    .ok_or_else(damaged)?,
            );
        }
        lengths.push(length);
    }
    Ok((OffsetBuffer::from_lengths(lengths), column(cells, data_type)?))
}

/// Returns the bytes of value `index` of a row or an array. Its NULL bitmap starts at byte `nulls`, and the
/// value's slot at byte `slot`. The outer `None` means out of bounds, and the inner one means NULL.
#[inline]
fn value<'a>(
    bytes: &'a [u8],
    nulls: usize,
    index: usize,
    slot: usize,
    data_type: &DataType,
) -> Option<Option<&'a [u8]>> {
    if bytes.get(nulls + index / 8)? >> (index % 8) & 1 == 1 {
        return Some(None);
    }
    let (start, size) = match width(data_type) {
        Some(size) => (slot, size),
        None => word(bytes, slot).map(|both| ((both >> 32) as usize, both as u32 as usize))?,
    };
    bytes.get(start..start + size).map(Some)
}

fn width(data_type: &DataType) -> Option<usize> {
    match data_type {
        DataType::Boolean | DataType::Byte => Some(1),
        DataType::Short => Some(2),
        DataType::Int | DataType::Float | DataType::Date => Some(4),
        DataType::Void
        | DataType::Long
        | DataType::Double
        | DataType::Timestamp
        | DataType::TimestampNtz => Some(WORD),
        DataType::Decimal(decimal) if decimal.precision <= MAX_LONG_DIGITS => Some(WORD),
        _ => None,
    }
}

fn fixed<T: ArrowPrimitiveType, const N: usize>(
    cells: &Cells<'_>,
    data_type: &DataType,
    read: impl Fn([u8; N]) -> T::Native,
) -> ArrayRef {
    let value = |cell: &Option<&[u8]>| Some(read(*cell.as_ref()?.first_chunk()?));
    let values = Vec::from_iter(cells.iter().map(|cell| value(cell).unwrap_or_default()));
    let nulls = cells.contains(&None).then(|| cells.iter().map(Option::is_some).collect());
    Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(data_type.to_arrow()))
}

fn word(bytes: &[u8], start: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(start..)?.first_chunk()?))
}

/// The size in bytes of the NULL bitmap for `count` values.
fn bits(count: usize) -> usize {
    count.div_ceil(64) * WORD
}

fn damaged() -> Error {
    Error::Internal("a row from Spark is not of its schema".into())
}
