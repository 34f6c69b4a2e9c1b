//! Fast paths that convert a whole column, if all of its values have their usual spellings.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, ArrowPrimitiveType, NullBufferBuilder, PrimitiveArray};
use arrow::datatypes::{Date32Type, Decimal128Type, Float64Type, Int32Type, Int64Type};
use weir_engine::batch::StringsBuilder;
use weir_engine::types::DataType;

use super::json;
use super::options::Syntax;
use super::usual::{PlainNumber, date};

/// The text of one column's values, with `None` for NULL.
pub trait Cells<'a>: ExactSizeIterator<Item = Option<&'a str>> + Clone {}

impl<'a, T: ExactSizeIterator<Item = Option<&'a str>> + Clone> Cells<'a> for T {}

/// Converts `cells` to the type `to`. Returns `None` if the type or any value needs the general conversion instead.
#[allow(clippy::redundant_closure, reason = "a function that is passed by name is not inlined")]
pub fn column<'a>(cells: impl Cells<'a>, syntax: Syntax, to: &DataType) -> Option<ArrayRef> {
    match (to, syntax) {
        (DataType::Long, _) => numbers::<Int64Type>(
            cells,
            to,
            #[inline(always)]
            |text| integer(text),
        ),
        (DataType::Int, _) => {
            numbers::<Int32Type>(cells, to, |text| integer(text)?.try_into().ok())
        }
        (DataType::Double, _) => numbers::<Float64Type>(cells, to, |text| {
            PlainNumber::parse(text).and_then(|_| text.parse().ok())
        }),
        (&DataType::Decimal(wanted), _) => numbers::<Decimal128Type>(cells, to, |text| {
            PlainNumber::parse(text)?.unscaled_as(wanted)
        }),
        (DataType::Date, Syntax::Csv) => numbers::<Date32Type>(
            cells,
            to,
            #[inline(always)]
            |text| date(text),
        ),
        (DataType::Date, Syntax::Json) => numbers::<Date32Type>(cells, to, |text| {
            date(text.strip_prefix('"')?.strip_suffix('"')?)
        }),
        (DataType::String, Syntax::Csv) => strings(cells, |text| Some(text.into())),
        (DataType::String, Syntax::Json) => strings(cells, |text| json::unquoted(text).ok()),
        _ => None,
    }
}

/// Like [`column`], but returns `None` if any value might make inference choose another type than `to`.
pub fn typical_column<'a>(
    cells: impl Cells<'a>,
    syntax: Syntax,
    to: &DataType,
) -> Option<ArrayRef> {
    match (to, syntax) {
        (DataType::Long, _) | (DataType::Date, Syntax::Csv) => column(cells, syntax, to),
        (&DataType::Decimal(wanted), _) => numbers::<Decimal128Type>(cells, to, |text| {
            let own = PlainNumber::parse(text)?;
            (own.scale == usize::from(wanted.scale)).then(|| own.unscaled_as(wanted))?
        }),
        (DataType::String, Syntax::Csv) => strings(cells, |text| {
            let may_be_typed = matches!(text.as_bytes(), [b'0'..=b'9' | b'-' | b'+' | b'.', ..]);
            (!may_be_typed).then_some(text.into())
        }),
        (DataType::String, Syntax::Json) => {
            strings(cells, |text| json::unquoted(text).ok().filter(|_| text.starts_with('"')))
        }
        _ => None,
    }
}

#[inline(always)]
fn integer(text: &str) -> Option<i64> {
    PlainNumber::parse(text).filter(|own| own.scale == 0).map(|own| own.unscaled)
}

fn numbers<'a, T: ArrowPrimitiveType>(
    cells: impl Cells<'a>,
    to: &DataType,
    parse: impl Fn(&str) -> Option<T::Native>,
) -> Option<ArrayRef> {
    let (mut values, mut nulls) =
        (Vec::with_capacity(cells.len()), NullBufferBuilder::new(cells.len()));
    for cell in cells {
        nulls.append(cell.is_some());
        values.push(match cell {
            Some(text) => parse(text)?,
            None => T::Native::default(),
        });
    }
    let nulls = nulls.finish();
    Some(Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(to.to_arrow())))
}

fn strings<'a>(
    cells: impl Cells<'a>,
    parse: impl Fn(&'a str) -> Option<Cow<'a, str>>,
) -> Option<ArrayRef> {
    let (mut strings, mut nulls) =
        (StringsBuilder::with_capacity(cells.len()), NullBufferBuilder::new(cells.len()));
    for cell in cells {
        nulls.append(cell.is_some());
        match cell {
            Some(text) => strings.push(parse(text)?.as_bytes()),
            None => strings.push(&[]),
        }
    }
    Some(Arc::new(strings.finish(nulls.finish())?))
}
