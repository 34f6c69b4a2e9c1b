//! Scalar functions, whose arguments are evaluated before the call. Unless noted otherwise, a function
//! returns NULL when any argument is NULL. The planner's table of functions decides the arguments' types.

mod date_pattern;
mod dates;
mod encodings;
mod jackson;
mod java_regex;
mod json;
mod maths;
mod regexes;
mod strings;
mod time_part;

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::builder::BinaryViewBuilder;
use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, BooleanArray, Int64Array, PrimitiveArray,
};
use arrow::buffer::NullBuffer;
use arrow::datatypes::Int32Type;

pub use date_pattern::DatePattern;
pub use dates::Dates;
pub use encodings::Encodings;
pub use java_regex::JavaRegex;
pub use json::{Json, JsonPath};
pub use maths::{Maths, Rounding};
pub use regexes::Regexes;
pub use strings::StringFunction;
pub use time_part::TimePart;

use super::Expr;
use crate::hash::{XxHash64, hashes};
use crate::types::DataType;
use crate::{Error, Result};

/// The maximum bytes of string output from one function call on one batch.
const MAX_STRING_BYTES: usize = 1 << 30;

/// A scalar function, by its family.
#[derive(Debug, Clone)]
pub enum Function {
    Strings(StringFunction),
    Maths(Maths),
    Dates(Dates),
    Regexes(Regexes),
    Encodings(Encodings),
    Json(Json),
    /// Spark's `xxhash64` of arguments of any types. It never returns NULL.
    XxHash64,
}

impl Function {
    /// Whether Spark skips the remaining arguments once one is NULL.
    pub(super) fn stops_at_null(&self) -> bool {
        !matches!(
            self,
            Self::Strings(StringFunction::Concat | StringFunction::ConcatWs) | Self::XxHash64
        )
    }

    pub(super) fn can_fail(&self) -> bool {
        !matches!(
            self,
            Self::Strings(
                StringFunction::Lower | StringFunction::Upper | StringFunction::PadChar(_)
            ) | Self::Maths(Maths::IsNan)
                | Self::XxHash64
        )
    }

    /// Calls the function. `arrays` are the evaluated `args`, and there must be at least one.
    pub(super) fn apply(
        &self,
        arrays: &[ArrayRef],
        args: &[Expr],
        result: &DataType,
    ) -> Result<ArrayRef> {
        let nulls = arrays
            .iter()
            .fold(None, |nulls, array| NullBuffer::union(nulls.as_ref(), array.nulls()));
        let call = Call { arrays, nulls, result };
        match self {
            Self::Strings(function) => function.apply(call),
            Self::Maths(function) => function.apply(call),
            Self::Dates(function) => function.apply(call),
            Self::Regexes(function) => function.apply(call),
            Self::Encodings(function) => function.apply(call),
            Self::Json(function) => function.apply(call),
            Self::XxHash64 => {
                let types = Vec::from_iter(args.iter().map(|arg| arg.data_type.clone()));
                let hashes = hashes::<XxHash64>(arrays, &types)?.into_iter();
                Ok(Arc::new(Int64Array::from_iter_values(hashes.map(|hash| hash as i64))))
            }
        }
    }
}

/// The evaluated arguments of a call, with helpers that compute a result for each row in which no argument is NULL.
struct Call<'a> {
    arrays: &'a [ArrayRef],
    nulls: Option<NullBuffer>,
    result: &'a DataType,
}

impl<'a> Call<'a> {
    fn text(&self, argument: usize, row: usize) -> &'a [u8] {
        self.arrays[argument].as_binary_view().value(row)
    }

    /// Decodes a string argument as Java does, with U+FFFD for invalid UTF-8.
    fn lossy(&self, argument: usize, row: usize) -> Cow<'a, str> {
        String::from_utf8_lossy(self.text(argument, row))
    }

    fn values<T: ArrowPrimitiveType>(&self, argument: usize) -> &'a [T::Native] {
        self.arrays[argument].as_primitive::<T>().values()
    }

    fn int(&self, argument: usize, row: usize) -> i64 {
        self.values::<Int32Type>(argument)[row].into()
    }

    fn rows(&self) -> impl Iterator<Item = Option<usize>> {
        let valid = |row: &usize| self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row));
        (0..self.arrays[0].len()).map(move |row| Some(row).filter(valid))
    }

    fn booleans(&self, test: impl Fn(usize) -> bool) -> Result<ArrayRef> {
        Ok(Arc::new(self.rows().map(|row| row.map(&test)).collect::<BooleanArray>()))
    }

    fn numbers<T: ArrowPrimitiveType>(
        &self,
        compute: impl Fn(usize) -> Result<Option<T::Native>>,
    ) -> Result<ArrayRef> {
        let values = self.rows().map(|row| row.map_or(Ok(None), &compute));
        let values = values.collect::<Result<PrimitiveArray<T>>>()?;
        Ok(Arc::new(values.with_data_type(self.result.to_arrow())))
    }

    fn ints(&self, compute: impl Fn(usize) -> i64) -> Result<ArrayRef> {
        self.numbers::<Int32Type>(|row| Ok(Some(compute(row) as i32)))
    }

    /// Builds a string result in which each row is a slice of the first argument.
    fn slices(&self, cut: impl Fn(&'a [u8], usize) -> &'a [u8]) -> Result<ArrayRef> {
        self.strings(|row, out| out.push(cut(self.text(0, row), row)))
    }

    fn strings(&self, write: impl Fn(usize, &mut StringOutput) -> Result<()>) -> Result<ArrayRef> {
        self.strings_or_nulls(|row, out| write(row, out).map(Some))
    }

    /// A row is NULL if `write` returns `None`.
    fn strings_or_nulls(
        &self,
        write: impl Fn(usize, &mut StringOutput) -> Result<Option<()>>,
    ) -> Result<ArrayRef> {
        let mut strings = BinaryViewBuilder::with_capacity(self.arrays[0].len());
        let mut text = StringOutput { bytes: Vec::new(), room: MAX_STRING_BYTES };
        for row in self.rows() {
            text.bytes.clear();
            let written = row.map(|row| write(row, &mut text)).transpose()?;
            strings.append_option(written.flatten().map(|()| &text.bytes));
        }
        Ok(Arc::new(strings.finish()))
    }
}

/// One row's string as it is built.
struct StringOutput {
    bytes: Vec<u8>,
    /// The bytes that this row and the batch's later rows may still add.
    room: usize,
}

impl StringOutput {
    fn push(&mut self, bytes: &[u8]) -> Result<()> {
        self.repeat(bytes, 1)
    }

    fn repeat(&mut self, bytes: &[u8], times: usize) -> Result<()> {
        let length = bytes.len().saturating_mul(times);
        self.room = self.room.checked_sub(length).ok_or_else(|| {
            Error::Unsupported("a function that makes over 1 GiB of text from one batch".into())
        })?;
        (0..times.min(length)).for_each(|_| self.bytes.extend_from_slice(bytes));
        Ok(())
    }
}
