//! Encodes values of a fixed width: integers, decimals, and floating-point numbers as their bits.

use std::hash::{BuildHasher, Hash};
use std::ops::Shr;

use arrow::array::{Array, AsArray};
use arrow::datatypes::{Decimal128Type, Int32Type, Int64Type};
use foldhash::fast::RandomState;

use super::slots::{DictionaryIndex, Vacancy};
use super::summary::{Bound, Bounds, ValueSummary};
use super::{Dictionary, FlatType, OpenPage};

/// Values that differ only in this many low bits get neighbouring slots. Dates and ids are dense, and then
/// share the table's cache lines.
const NEIGHBOUR_BITS: u32 = 4;

/// An integer type in which the flat encoder holds values of a fixed width.
pub trait FixedNumber:
    Copy + Ord + Hash + Shr<u32, Output = Self> + Into<i128> + Send + 'static
{
    /// Returns the values of an array from [`FlatType::physical`].
    fn values(array: &dyn Array) -> &[Self];

    /// Appends `values` in plain encoding, in which each has `width` bytes.
    fn write_plain(values: impl ExactSizeIterator<Item = Self>, width: usize, out: &mut Vec<u8>);

    /// Decodes the values that [`Self::write_plain`] wrote.
    fn read_plain(plain: &[u8], width: usize) -> Vec<Self>;

    /// Widens `summary` by `values`.
    fn summarize(values: &[Self], kind: FlatType, summary: &mut ValueSummary);
}

macro_rules! little_endian_number {
    ($number:ty, $arrow_type:ty, $float:ty) => {
        impl FixedNumber for $number {
            fn values(array: &dyn Array) -> &[Self] {
                array.as_primitive::<$arrow_type>().values()
            }

            fn write_plain(
                values: impl ExactSizeIterator<Item = Self>,
                _: usize,
                out: &mut Vec<u8>,
            ) {
                let start = out.len();
                out.resize(start + values.len() * size_of::<Self>(), 0);
                for (index, value) in out[start..].as_chunks_mut().0.iter_mut().zip(values) {
                    *index = value.to_le_bytes();
                }
            }

            fn read_plain(plain: &[u8], _: usize) -> Vec<Self> {
                plain.as_chunks().0.iter().map(|bytes| Self::from_le_bytes(*bytes)).collect()
            }

            fn summarize(values: &[Self], kind: FlatType, summary: &mut ValueSummary) {
                if !kind.is_floating() {
                    return include(values.iter().copied(), summary);
                }
                // This is `FlatType::flip_order` without a branch.
                let ordered = |bits: &Self| bits ^ (bits >> (Self::BITS - 1) & Self::MAX);
                let is_nan = |bits: &Self| <$float>::from_bits(bits.cast_unsigned()).is_nan();
                if !values.iter().fold(false, |found, bits| found | is_nan(bits)) {
                    return include(values.iter().map(ordered), summary);
                }
                include(values.iter().filter(|bits| !is_nan(bits)).map(ordered), summary);
                for nan in values.iter().filter(|bits| is_nan(bits)) {
                    summary.include_nan(Bound::Number(ordered(nan).into()));
                }
            }
        }
    };
}

little_endian_number!(i32, Int32Type, f32);
little_endian_number!(i64, Int64Type, f64);

impl FixedNumber for i128 {
    fn values(array: &dyn Array) -> &[Self] {
        array.as_primitive::<Decimal128Type>().values()
    }

    fn write_plain(values: impl ExactSizeIterator<Item = Self>, width: usize, out: &mut Vec<u8>) {
        let unused = size_of::<Self>() - width;
        for value in values {
            // Copying all 16 bytes and then dropping some is faster than copying a variable number.
            out.extend_from_slice(&(value << (8 * unused)).to_be_bytes());
            out.truncate(out.len() - unused);
        }
    }

    fn read_plain(plain: &[u8], width: usize) -> Vec<Self> {
        let value = |bytes: &[u8]| {
            let mut all = [0; size_of::<Self>()];
            all[..width].copy_from_slice(bytes);
            Self::from_be_bytes(all) >> (8 * (all.len() - width))
        };
        plain.chunks_exact(width).map(value).collect()
    }

    fn summarize(values: &[Self], _: FlatType, summary: &mut ValueSummary) {
        include(values.iter().copied(), summary);
    }
}

fn include<T: FixedNumber>(mut values: impl Iterator<Item = T>, summary: &mut ValueSummary) {
    if let Some(first) = values.next() {
        summary.include(to_bounds(values.fold([first; 2], widened)));
    }
}

fn widened<T: FixedNumber>([min, max]: [T; 2], value: T) -> [T; 2] {
    [min.min(value), max.max(value)]
}

fn to_bounds<T: FixedNumber>(bounds: [T; 2]) -> Bounds {
    bounds.map(|bound| Bound::Number(bound.into()))
}

/// Adds all of `values` to a plain page. The limit on its rows keeps a page of numbers small.
pub fn add_plain<T: FixedNumber>(kind: FlatType, values: &dyn Array, page: &mut OpenPage) -> usize {
    let values = T::values(values);
    T::write_plain(values.iter().copied(), kind.fixed_bytes(), &mut page.plain);
    T::summarize(values, kind, &mut page.summary);
    values.len()
}

/// Returns an empty dictionary for values of `kind`, which are held as `T`.
pub fn dictionary<T: FixedNumber>(kind: FlatType, slots: DictionaryIndex) -> Box<dyn Dictionary> {
    let (entries, hasher) = (Vec::<T>::new(), RandomState::default());
    Box::new(NumberDictionary { kind, entries, bounds: None, slots, hasher })
}

struct NumberDictionary<T> {
    kind: FlatType,
    entries: Vec<T>,
    /// The least entry and the greatest.
    bounds: Option<[T; 2]>,
    slots: DictionaryIndex,
    hasher: RandomState,
}

impl<T: FixedNumber> NumberDictionary<T> {
    /// Writes the indices of the leading values that are already in the dictionary. Returns their count,
    /// and the vacancy for the next value if there is one. The table does not change in this loop, so
    /// its address and size stay in registers.
    #[inline(always)]
    fn look_up(
        &self,
        values: &[T],
        indices: &mut [u32],
        hash: impl Fn(&T) -> u32,
    ) -> (usize, Option<Vacancy>) {
        for (row, (value, index)) in values.iter().zip(indices).enumerate() {
            match self.slots.find(hash(value), &self.entries, |entry| entry == value) {
                Ok(found) => *index = found,
                Err(vacancy) => return (row, Some(vacancy)),
            }
        }
        (values.len(), None)
    }

    /// Writes the indices of leading `values`, until there are `max_entries`. Returns how many it took.
    fn intern(&mut self, values: &[T], indices: &mut [u32], max_entries: usize) -> usize {
        let hasher = self.hasher.clone();
        let hash = |&value: &T| {
            let low_bits = value.into() as u32 % (1 << NEIGHBOUR_BITS);
            (hasher.hash_one(value >> NEIGHBOUR_BITS) as u32).wrapping_add(low_bits)
        };
        let mut taken = 0;
        while self.entries.len() < max_entries {
            let (found, vacancy) = self.look_up(&values[taken..], &mut indices[taken..], hash);
            taken += found;
            let Some(vacancy) = vacancy else { break };
            let value = values[taken];
            indices[taken] = self.slots.insert(vacancy, value, &mut self.entries, hash);
            self.bounds = Some(self.bounds.map_or([value; 2], |bounds| widened(bounds, value)));
            taken += 1;
        }
        taken
    }
}

impl<T: FixedNumber> Dictionary for NumberDictionary<T> {
    fn add(&mut self, values: &dyn Array, page: &mut OpenPage, max_bytes: usize) -> usize {
        let (values, start) = (T::values(values), page.indices.len());
        let max_entries = max_bytes.div_ceil(self.kind.fixed_bytes());
        page.indices.resize(start + values.len(), 0);
        let taken = self.intern(values, &mut page.indices[start..], max_entries);
        page.indices.truncate(start + taken);
        // A page that already has the dictionary's bounds cannot get wider ones. NaNs must be counted.
        let bounds = self.bounds.map(to_bounds);
        if self.kind.is_floating() || page.summary.parquet_bounds() != bounds.as_ref() {
            T::summarize(&values[..taken], self.kind, &mut page.summary);
        }
        taken
    }

    fn add_page(&mut self, plain: &[u8]) -> Vec<u32> {
        let values = T::read_plain(plain, self.kind.fixed_bytes());
        let mut indices = vec![0; values.len()];
        self.intern(&values, &mut indices, usize::MAX);
        indices
    }

    fn write_entries(&self, indices: &mut dyn ExactSizeIterator<Item = u32>, out: &mut Vec<u8>) {
        let values = indices.map(|index| self.entries[index as usize]);
        T::write_plain(values, self.kind.fixed_bytes(), out);
    }

    fn entries(&self) -> usize {
        self.entries.len()
    }

    fn plain_bytes(&self) -> usize {
        self.entries.len() * self.kind.fixed_bytes()
    }

    fn memory_bytes(&self) -> usize {
        self.entries.capacity() * size_of::<T>() + self.slots.memory_bytes()
    }
}
