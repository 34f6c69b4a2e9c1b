//! Spark's row hashes: `hash`, which its shuffles use to choose a partition, and `xxhash64`. In both, the
//! hash of each value seeds the next, and NULLs are skipped.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{
    ArrowPrimitiveType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type,
    Int32Type, Int64Type, TimestampMicrosecondType,
};

use crate::batch::keys::canonical;
use crate::types::DataType;
use crate::{Error, Result};

const SEED: u64 = 42;
const MAX_LONG_DIGITS: u8 = 18;

/// Takes a row index and a seed, and returns the hash of the value in that row.
type Hasher<'a> = Box<dyn Fn(usize, u64) -> u64 + 'a>;

/// A hash function as Spark applies it. A 32-bit function uses only the low half of its seeds and results.
pub trait Algorithm: 'static {
    fn bytes(value: &[u8], seed: u64) -> u64;

    fn int(value: i32, seed: u64) -> u64 {
        Self::bytes(&value.to_le_bytes(), seed)
    }

    fn long(value: i64, seed: u64) -> u64 {
        Self::bytes(&value.to_le_bytes(), seed)
    }
}

/// 32-bit MurmurHash3, except that the last bytes of a string are mixed one by one.
pub struct Murmur3;

/// The hash behind Spark's `xxhash64` and its Bloom filters.
pub struct XxHash64;

/// Returns the hash of each row of `columns`, with Spark's seed of 42. Fails for variants and unsupported types.
pub fn hashes<A: Algorithm>(columns: &[ArrayRef], types: &[DataType]) -> Result<Vec<u64>> {
    let mut hashes = vec![SEED; columns.first().map_or(0, |column| column.len())];
    for (column, data_type) in columns.iter().zip(types) {
        let column = canonical(column)?;
        let hash = hasher::<A>(&column, data_type)?;
        hashes.iter_mut().enumerate().for_each(|(row, seed)| *seed = hash(row, *seed));
    }
    Ok(hashes)
}

fn hasher<'a, A: Algorithm>(array: &'a ArrayRef, data_type: &DataType) -> Result<Hasher<'a>> {
    let present: Hasher<'a> = match data_type {
        DataType::Void => Box::new(|_, seed| seed),
        DataType::Boolean => {
            Box::new(|row, seed| A::int(array.as_boolean().value(row).into(), seed))
        }
        DataType::Byte => each::<Int8Type>(array, |value, seed| A::int(value.into(), seed)),
        DataType::Short => each::<Int16Type>(array, |value, seed| A::int(value.into(), seed)),
        DataType::Int => each::<Int32Type>(array, A::int),
        DataType::Date => each::<Date32Type>(array, A::int),
        DataType::Float => {
            each::<Float32Type>(array, |value, seed| A::int(value.to_bits() as i32, seed))
        }
        DataType::Long => each::<Int64Type>(array, A::long),
        DataType::Timestamp | DataType::TimestampNtz => {
            each::<TimestampMicrosecondType>(array, A::long)
        }
        DataType::Double => {
            each::<Float64Type>(array, |value, seed| A::long(value.to_bits() as i64, seed))
        }
        DataType::Decimal(decimal) if decimal.precision <= MAX_LONG_DIGITS => {
            each::<Decimal128Type>(array, |value, seed| A::long(value as i64, seed))
        }
        // Spark hashes a wide decimal as the fewest big-endian bytes that hold its unscaled value and sign.
        DataType::Decimal(_) => each::<Decimal128Type>(array, |value, seed| {
            A::bytes(
                &value.to_be_bytes()
                    [(value.leading_zeros().max(value.leading_ones()) as usize - 1) / 8..],
                seed,
            )
        }),
        DataType::String | DataType::Binary => {
            let strings = array.as_binary_view();
            Box::new(|row, seed| A::bytes(strings.value(row), seed))
        }
        DataType::Struct(fields) => {
            let parts = array
                .as_struct()
                .columns()
                .iter()
                .zip(fields.iter())
                .map(|(part, field)| hasher::<A>(part, &field.data_type));
            let parts = parts.collect::<Result<Vec<_>>>()?;
            Box::new(move |row, seed| parts.iter().fold(seed, |seed, part| part(row, seed)))
        }
        DataType::Array(element) => over_parts(
            array.as_list::<i32>().value_offsets(),
            hasher::<A>(array.as_list::<i32>().values(), element)?,
        ),
        DataType::Map(key, value) => {
            let (key, value) = (
                hasher::<A>(array.as_map().keys(), key)?,
                hasher::<A>(array.as_map().values(), value)?,
            );
            over_parts(
                array.as_map().value_offsets(),
                Box::new(move |entry, seed| value(entry, key(entry, seed))),
            )
        }
        DataType::Variant | DataType::Unsupported(_) => {
            return Err(Error::Unsupported(format!("hashing values of {data_type}")));
        }
    };
    Ok(match array.nulls() {
        None => present,
        Some(nulls) => {
            Box::new(move |row, seed| if nulls.is_null(row) { seed } else { present(row, seed) })
        }
    })
}

fn each<'a, T: ArrowPrimitiveType>(
    array: &'a ArrayRef,
    hash: impl Fn(T::Native, u64) -> u64 + 'a,
) -> Hasher<'a> {
    let values = array.as_primitive::<T>().values();
    Box::new(move |row, seed| hash(values[row], seed))
}

fn over_parts<'a>(offsets: &'a [i32], part: Hasher<'a>) -> Hasher<'a> {
    Box::new(move |row, seed| {
        (offsets[row]..offsets[row + 1]).fold(seed, |seed, index| part(index as usize, seed))
    })
}

impl Algorithm for XxHash64 {
    fn bytes(value: &[u8], seed: u64) -> u64 {
        xxhash_rust::xxh64::xxh64(value, seed)
    }
}

impl Algorithm for Murmur3 {
    fn bytes(value: &[u8], seed: u64) -> u64 {
        let (words, rest) = value.as_chunks();
        let words = words
            .iter()
            .map(|&word| u32::from_le_bytes(word))
            .chain(rest.iter().map(|&byte| byte as i8 as u32));
        finish(words.fold(seed as u32, mix), value.len() as u32).into()
    }
}

fn mix(hash: u32, word: u32) -> u32 {
    let word = word.wrapping_mul(0xCC9E_2D51).rotate_left(15).wrapping_mul(0x1B87_3593);
    (hash ^ word).rotate_left(13).wrapping_mul(5).wrapping_add(0xE654_6B64)
}

fn finish(hash: u32, length: u32) -> u32 {
    let fold = |hash: u32, shift: u32| hash ^ hash >> shift;
    fold(fold(fold(hash ^ length, 16).wrapping_mul(0x85EB_CA6B), 13).wrapping_mul(0xC2B2_AE35), 16)
}
