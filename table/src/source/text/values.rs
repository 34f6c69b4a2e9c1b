//! Turns text into values of a type. What the type cannot hold exactly is an error.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BinaryViewArray, BooleanArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use base64::prelude::{BASE64_STANDARD, Engine};
use weir_engine::batch::nested;
use weir_engine::expr::{Cast, CastMode};
use weir_engine::notation::{Number, iso_date_rest};
use weir_engine::time::Zone;
use weir_engine::types::{DataType, Field, name_key};

use super::columns;
use super::debezium::{self, Unit};
use super::json::{self, Member, NameIndexes};
use super::options::{Syntax, TextOptions};

/// The most characters of a value that an error message quotes.
pub const SHOWN_CHARACTERS: usize = 60;
const ROUNDED: &str = "would be rounded in";
const NO_VALUE: &str = "is not a value of";

/// A value that cannot be converted to its column's type.
pub struct Misfit {
    pub row: usize,
    /// The path to the value's field, innermost name first.
    pub path: Vec<String>,
    pub cause: String,
}

/// Converts the text of one column's values to its type.
#[derive(Clone)]
pub struct Converter {
    pub zone: Zone,
    pub options: TextOptions,
    /// `Some` if the values come from Debezium. It has the encoding of each field that a message's schema describes.
    pub units: Option<BTreeMap<String, Unit>>,
    /// Whether the user chose the type, and so means `007` to be a number.
    pub is_declared: bool,
}

type Cells<'a> = [Option<&'a str>];

impl Converter {
    /// Converts `cells` to an array of the type of `field`. A `None` cell is NULL.
    pub fn column(
        &self,
        cells: &Cells<'_>,
        syntax: Syntax,
        field: &Field,
    ) -> Result<ArrayRef, Misfit> {
        let unit = self.units.as_ref().and_then(|units| units.get(&name_key(&field.name)).copied());
        self.values(cells, syntax, &field.data_type, unit).map_err(|mut misfit| {
            misfit.path.push(field.name.clone());
            misfit
        })
    }

    /// Converts `cells` by the fast path. Returns `None` if the options, the type or any value rule that out.
    pub fn usual<'a>(
        &self,
        cells: impl columns::Cells<'a>,
        syntax: Syntax,
        to: &DataType,
    ) -> Option<ArrayRef> {
        let is_plain = self.units.is_none() && self.options.leaves_values(syntax);
        is_plain.then(|| columns::column(cells, syntax, to))?
    }

    fn values<'a>(
        &self,
        cells: &Cells<'a>,
        syntax: Syntax,
        to: &DataType,
        unit: Option<Unit>,
    ) -> Result<ArrayRef, Misfit> {
        let nulls = || NullBuffer::from_iter(cells.iter().map(Option::is_some));
        let built = match to {
            DataType::Struct(fields) => {
                let members =
                    members(cells, fields, OtherMembers::Skipped)?.into_iter().zip(fields.iter());
                let children =
                    members.map(|(cells, field)| self.column(&cells, Syntax::Json, field));
                let children = children.collect::<Result<_, _>>()?;
                nested::structs(fields, children, Some(&nulls()), cells.len())
            }
            DataType::Array(element) => {
                let (offsets, parts) = split(cells, json::elements)?;
                let parts: Vec<_> = parts.into_iter().map(json::present).collect();
                nested::lists(
                    &offsets,
                    self.values(&parts, Syntax::Json, element, None).map_err(within(&offsets))?,
                    Some(&nulls()),
                )
            }
            DataType::Map(key, value) => {
                let (offsets, entries) = split(cells, distinct_members)?;
                let (keys, values): (Vec<_>, Vec<_>) = entries
                    .into_iter()
                    .map(|(key, value)| (Some(key), json::present(value)))
                    .unzip();
                let keys = self.atoms(&keys, key).map_err(within(&offsets))?;
                nested::maps(
                    &offsets,
                    keys,
                    self.values(&values, Syntax::Json, value, None).map_err(within(&offsets))?,
                    Some(&nulls()),
                )
            }
            _ => {
                if let Some(values) = self.usual(cells.iter().copied(), syntax, to) {
                    return Ok(values);
                }
                let first = cells.iter().position(Option::is_some).unwrap_or(0);
                let unit =
                    self.units.as_ref().map_or(Ok(None), |_| debezium::unit_of(cells, to, unit));
                let unit = unit.map_err(at(first))?;
                let text = |(row, cell): (usize, &Option<&'a str>)| {
                    cell.map_or(Ok(None), |cell| self.plain(cell, syntax, to, unit))
                        .map_err(at(row))
                };
                return self.atoms(
                    &cells.iter().enumerate().map(text).collect::<Result<Vec<_>, _>>()?,
                    to,
                );
            }
        };
        built.map_err(|error| at(0)(error.to_string()))
    }

    /// Rewrites a scalar value in the form that a cast accepts. Returns `None` for the user's `nullValue`.
    fn plain<'a>(
        &self,
        cell: &'a str,
        syntax: Syntax,
        to: &DataType,
        unit: Option<Unit>,
    ) -> Result<Option<Cow<'a, str>>, String> {
        let is_text = syntax == Syntax::Csv || cell.starts_with('"');
        let text = if syntax == Syntax::Json { json::unquoted(cell)? } else { cell.into() };
        if is_text && self.options.is_null(&text) {
            return Ok(None);
        }
        if self.units.is_some()
            && let Some(decoded) = debezium::decoded(&text, is_text, to, unit)?
        {
            return Ok(Some(decoded.into()));
        }
        let respell =
            |text: Cow<'a, str>, rule: for<'b> fn(&TextOptions, &'b str) -> Cow<'b, str>| {
                let respelled = match rule(&self.options, &text) {
                    Cow::Owned(own) => Some(own),
                    Cow::Borrowed(_) => None,
                };
                respelled.map_or(text, Cow::Owned)
            };
        let text = match to {
            _ if to.is_datetime() => respell(text, TextOptions::plain_time),
            _ if to.is_numeric() && is_text => respell(text, TextOptions::plain_number),
            _ => text,
        };
        // pandas writes a column of integers that has a NULL as 1.0, 2.0.
        let whole = to.is_integral().then(|| text.split_once('.')).flatten();
        let whole =
            whole.filter(|(_, zeros)| !zeros.is_empty() && zeros.bytes().all(|own| own == b'0'));
        Ok(Some(whole.map(|(whole, _)| Cow::Owned(whole.into())).unwrap_or(text)))
    }

    fn atoms(&self, cells: &[Option<Cow<'_, str>>], to: &DataType) -> Result<ArrayRef, Misfit> {
        let texts = || cells.iter().map(Option::as_deref);
        let values: ArrayRef = match to {
            DataType::Binary => Arc::new(
                texts().map(|text| BASE64_STANDARD.decode(text?).ok()).collect::<BinaryViewArray>(),
            ),
            _ => {
                let cast = Cast { mode: CastMode::PartitionValue, zone: self.zone.clone() };
                let strings: ArrayRef = Arc::new(texts().collect::<BinaryViewArray>());
                cast.apply(&strings, &DataType::String, to)
                    .map_err(|error| at(0)(error.to_string()))?
            }
        };
        for (row, text) in texts()
            .enumerate()
            .filter(|_| *to != DataType::String)
            .filter_map(|(row, text)| Some((row, text?)))
        {
            if let Some(fault) =
                self.damage(text.trim(), to).or(values.is_null(row).then_some(NO_VALUE))
            {
                let shown: String = text.chars().take(SHOWN_CHARACTERS).collect();
                let remedy = match (self.is_declared, fault) {
                    (true, _) => "",
                    (false, ROUNDED) => {
                        ". To keep its digits, first widen the column with `weir alter`. To accept the rounding, give the source a longer decimal with --schema"
                    }
                    (false, _) => ". To read the column as another type, give that with --schema",
                };
                return Err(at(row)(format!(
                    "'{shown}' {fault} the type {to}{}{remedy}{}",
                    spelling(to),
                    if fault == NO_VALUE { options_for(to) } else { "" },
                )));
            }
        }
        Ok(values)
    }

    /// Returns what a cast of `text` to `to` would silently lose, if anything, as a phrase for the error message.
    fn damage(&self, text: &str, to: &DataType) -> Option<&'static str> {
        if to.is_datetime() {
            let Some(rest) = iso_date_rest(text) else { return Some(NO_VALUE) };
            let has_time = rest.bytes().any(|byte| !b" T0:.Z".contains(&byte));
            return (*to == DataType::Date && has_time).then_some("would lose its time in");
        }
        let number = to.is_numeric().then(|| Number::parse(text))??;
        if number.has_leading_zero() && !self.is_declared {
            return Some("would lose its leading zeros in");
        }
        (number.needed_scale() > to.as_decimal()?.scale.into()).then_some(ROUNDED)
    }
}

/// What becomes of an object's members that are not among the wanted fields.
#[derive(Clone, Copy, PartialEq)]
pub enum OtherMembers {
    Skipped,
    Refused,
}

/// Splits JSON objects into one column of text for each of `fields`. A missing member or a `null` becomes `None`.
pub fn members<'a>(
    objects: &Cells<'a>,
    fields: &[Field],
    others: OtherMembers,
) -> Result<Vec<Vec<Option<&'a str>>>, Misfit> {
    let mut columns = written_members(objects, fields, others)?;
    columns.iter_mut().flatten().for_each(|cell| *cell = cell.and_then(json::present));
    Ok(columns)
}

/// Returns a struct of booleans that say whether each object has each of `fields`. An explicit `null` counts as
/// present.
pub fn presence(objects: &Cells<'_>, fields: &[Field]) -> Result<ArrayRef, Misfit> {
    let flags = |cells: Vec<Option<&str>>| {
        Arc::new(BooleanArray::from_iter(cells.iter().map(Option::is_some))) as ArrayRef
    };
    let children =
        written_members(objects, fields, OtherMembers::Skipped)?.into_iter().map(flags).collect();
    nested::structs(fields, children, None, objects.len()).map_err(|error| at(0)(error.to_string()))
}

fn written_members<'a>(
    objects: &Cells<'a>,
    fields: &[Field],
    others: OtherMembers,
) -> Result<Vec<Vec<Option<&'a str>>>, Misfit> {
    let indexes: NameIndexes = fields.iter().map(|field| &field.name).collect();
    let mut columns = vec![vec![None; objects.len()]; fields.len()];
    let mut members = json::JsonMembers::default();
    for (row, object) in present(objects) {
        members.read(object).map_err(at(row))?;
        for Member { name, value, column, .. } in &mut members.0 {
            *column = column.or_else(|| indexes.get(name));
            let index = match (*column, others) {
                (Some(index), _) => index,
                (None, OtherMembers::Skipped) => continue,
                (None, OtherMembers::Refused) => {
                    return Err(at(row)(format!("the first rows have no field `{name}`")));
                }
            };
            if columns[index][row].replace(*value).is_some() {
                return Err(at(row)(format!("an object has two fields named `{name}`")));
            }
        }
    }
    Ok(columns)
}

fn spelling(data_type: &DataType) -> &'static str {
    match data_type {
        DataType::Date => ", which is written as 2026-01-31",
        DataType::Timestamp | DataType::TimestampNtz => ", which is written as 2026-01-31 12:00:00",
        DataType::Binary => ", which is written in Base64",
        _ => "",
    }
}

fn options_for(data_type: &DataType) -> &'static str {
    match data_type {
        DataType::Date => {
            ". With --source-option, dateFormat gives another spelling (`serial` for a spreadsheet's numbers), and nullValue that of NULL"
        }
        _ if data_type.is_datetime() => {
            ". With --source-option, timestampFormat gives another spelling, and nullValue that of NULL"
        }
        _ if data_type.is_numeric() => {
            ". With --source-option, locale gives another spelling, and nullValue that of NULL"
        }
        _ => "",
    }
}

fn present<'a>(cells: &Cells<'a>) -> impl Iterator<Item = (usize, &'a str)> {
    cells.iter().enumerate().filter_map(|(row, cell)| Some((row, (*cell)?)))
}

fn at(row: usize) -> impl Fn(String) -> Misfit {
    move |cause| Misfit { row, path: Vec::new(), cause }
}

/// Maps a misfit's index among the elements of arrays or maps to the index of its row.
fn within(offsets: &OffsetBuffer<i32>) -> impl Fn(Misfit) -> Misfit {
    |misfit| Misfit {
        row: offsets[1..].partition_point(|&end| end as usize <= misfit.row),
        ..misfit
    }
}

fn split<'a, T>(
    cells: &Cells<'a>,
    parts_of: impl Fn(&'a str) -> Result<Vec<T>, String>,
) -> Result<(OffsetBuffer<i32>, Vec<T>), Misfit> {
    let (mut lengths, mut parts) = (vec![0; cells.len()], Vec::new());
    for (row, cell) in present(cells) {
        let own = parts_of(cell).map_err(at(row))?;
        lengths[row] = own.len();
        parts.extend(own);
    }
    Ok((OffsetBuffer::from_lengths(lengths), parts))
}

fn distinct_members(text: &str) -> Result<Vec<(Cow<'_, str>, &str)>, String> {
    let members =
        Vec::from_iter(json::members(text)?.0.into_iter().map(|own| (own.name, own.value)));
    let mut seen = foldhash::HashSet::default();
    match members.iter().find(|(key, _)| !seen.insert(key.clone())) {
        Some((key, _)) => Err(format!("a map has the key '{key}' twice")),
        None => Ok(members),
    }
}
