//! `get_json_object` and `from_json`.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryViewArray, BooleanArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{Decimal128Type, Float32Type, Float64Type};

use super::Call;
use super::jackson::{JacksonValue, JsonDialect, MAX_DEPTH, Parser};
use crate::batch::nested;
use crate::expr::numbers::{collect, integers};
use crate::expr::parse_decimal;
use crate::types::DataType;
use crate::{Error, Result};

/// The functions that read JSON text.
#[derive(Debug, Clone)]
pub enum Json {
    /// `get_json_object`. It returns NULL if the text is malformed, or has no value at the path.
    Get(JsonPath),
    /// `from_json`, which parses text as the result type. A value of the wrong type becomes NULL, and so does
    /// every field of a malformed object.
    Parse,
}

/// The parsed path of `get_json_object`, such as `$.a[0]`.
#[derive(Debug, Clone)]
pub struct JsonPath(Vec<PathStep>);

#[derive(Debug, Clone)]
enum PathStep {
    Member(String),
    Element(usize),
}

impl JsonPath {
    /// Parses a path such as `$.items[0]['unit price']`. Fails for anything but names and indexes, such as a
    /// wildcard.
    pub fn parse(path: &str) -> Result<Self> {
        let read = || {
            let (mut rest, mut steps) = (path.strip_prefix('$')?, Vec::new());
            while !rest.is_empty() {
                let name;
                (name, rest) = if let Some(quoted) = rest.strip_prefix("['") {
                    quoted.split_once("']").filter(|(name, _)| !name.contains(['\'', '?']))?
                } else if let Some(dotted) = rest.strip_prefix('.') {
                    dotted.split_at(dotted.find(['.', '[']).unwrap_or(dotted.len()))
                } else {
                    let (index, after) = rest.strip_prefix('[')?.split_once(']')?;
                    steps.push(PathStep::Element(
                        index.parse().ok().filter(|_| !index.starts_with('+'))?,
                    ));
                    rest = after;
                    continue;
                };
                // Spark skips white space before a name.
                let is_plain = !name.is_empty() && !name.starts_with(['*', ' ', '\t', '\n', '\r']);
                steps.push(is_plain.then(|| PathStep::Member(name.into()))?);
            }
            Some(Self(steps))
        };
        read().ok_or_else(|| {
            Error::Unsupported(format!("the JSON path '{path}'. It takes `$`, names and indexes"))
        })
    }
}

/// Returns the value at a path. Among members with the same name, the first that leads to a value wins. A
/// member that is null is skipped.
fn follow<'v, 'a>(value: &'v JacksonValue<'a>, steps: &[PathStep]) -> Option<&'v JacksonValue<'a>> {
    match (value, steps) {
        (_, []) => Some(value),
        (JacksonValue::Array(items), [PathStep::Element(index), rest @ ..]) => {
            follow(items.get(*index)?, rest)
        }
        (JacksonValue::Object(members), [PathStep::Member(wanted), rest @ ..]) => members
            .iter()
            .filter(|(name, value)| name == wanted && !matches!(value, JacksonValue::Null))
            .find_map(|(_, value)| follow(value, rest)),
        _ => None,
    }
}

impl Json {
    /// Whether the engine's `from_json` supports this result type.
    pub fn parses_to(data_type: &DataType) -> bool {
        match data_type {
            DataType::Struct(fields) => fields.iter().all(|own| Self::parses_to(&own.data_type)),
            DataType::Array(element) => Self::parses_to(element),
            DataType::Map(key, value) => **key == DataType::String && Self::parses_to(value),
            other => other.is_numeric() || matches!(other, DataType::String | DataType::Boolean),
        }
    }

    pub(super) fn apply(&self, call: Call<'_>) -> Result<ArrayRef> {
        let Self::Get(JsonPath(steps)) = self else { return parse_rows(&call) };
        call.strings_or_nulls(|row, out| {
            let text = call.lossy(0, row);
            let value = parse(Parser::new(&text, JsonDialect::GetJsonObject))?;
            let found = value.as_ref().and_then(|value| follow(value, steps));
            found.map(|found| out.push(&found.to_text())).transpose()
        })
    }
}

fn parse(mut parser: Parser<'_>) -> Result<Option<JacksonValue<'_>>> {
    let value = parser.value(0);
    if parser.is_too_deep {
        return Err(Error::Unsupported(format!("JSON that is nested more than {MAX_DEPTH} deep")));
    }
    Ok(value)
}

fn parse_rows(call: &Call<'_>) -> Result<ArrayRef> {
    let texts = Vec::from_iter(call.rows().map(|row| Some(call.lossy(0, row?))));
    let mut values = Vec::new();
    for text in &texts {
        let mut parser = Parser::new(text.as_deref().unwrap_or(""), JsonDialect::FromJson);
        let is_blank = parser.is_at_end();
        values.push(match (parse(parser)?, call.result) {
            _ if is_blank => None,
            (Some(object @ JacksonValue::Object(_)), DataType::Array(element))
                if matches!(**element, DataType::Struct(_)) =>
            {
                Some(JacksonValue::Array(vec![object]))
            }
            (object @ Some(JacksonValue::Object(_)), _) => object,
            (_, DataType::Struct(_)) => Some(JacksonValue::Object(Vec::new())),
            (other, _) => other,
        });
    }
    column(&Vec::from_iter(values.iter().map(Option::as_ref)), call.result)
}

/// Whether `value` converts to `data_type`. One element that does not convert makes its whole array or map NULL.
fn fits(value: &JacksonValue<'_>, data_type: &DataType) -> bool {
    match (value, data_type) {
        (JacksonValue::Null, _)
        | (_, DataType::String)
        | (JacksonValue::Object(_), DataType::Struct(_)) => true,
        (JacksonValue::Array(items), DataType::Array(element)) => {
            items.iter().all(|own| fits(own, element))
        }
        (JacksonValue::Object(members), DataType::Map(_, part)) => {
            members.iter().all(|own| fits(&own.1, part))
        }
        (JacksonValue::Boolean(_), DataType::Boolean) => true,
        (_, DataType::Float | DataType::Double) => floating(value).is_some(),
        _ => exact(value, data_type).is_some(),
    }
}

/// Returns the text to parse as a FLOAT or a DOUBLE, or `None` if the value is not one.
fn floating<'v>(value: &'v JacksonValue<'_>) -> Option<&'v str> {
    const WORDS: [&str; 6] = ["NaN", "Infinity", "+Infinity", "-Infinity", "+INF", "-INF"];
    match value {
        JacksonValue::Number("-0", _) => Some("0"),
        JacksonValue::Number(digits, _) => Some(digits),
        JacksonValue::String(word) if WORDS.contains(&&**word) => Some(word),
        _ => None,
    }
}

/// Converts a value to an integer or an unscaled decimal. Returns `None` if it is not one, or does not fit.
fn exact(value: &JacksonValue<'_>, data_type: &DataType) -> Option<i128> {
    match (value, data_type) {
        (JacksonValue::Number(digits, _), DataType::Decimal(target)) => {
            parse_decimal(digits, *target)?
        }
        (JacksonValue::String(text), DataType::Decimal(target)) => {
            parse_decimal(&text.replace(',', ""), *target)?
        }
        // Jackson accepts a TINYINT up to 255, and wraps it to a signed byte.
        (JacksonValue::Number(digits, true), DataType::Byte) => {
            let value = digits.parse::<i16>().ok().filter(|own| (-128..256).contains(own))?;
            Some((value as i8).into())
        }
        (JacksonValue::Number(digits, true), DataType::Short) => {
            digits.parse::<i16>().ok().map(i128::from)
        }
        (JacksonValue::Number(digits, true), DataType::Int) => {
            digits.parse::<i32>().ok().map(i128::from)
        }
        (JacksonValue::Number(digits, true), DataType::Long) => {
            digits.parse::<i64>().ok().map(i128::from)
        }
        _ => None,
    }
}

fn column(values: &[Option<&JacksonValue<'_>>], data_type: &DataType) -> Result<ArrayRef> {
    let is_taken =
        |value: &&JacksonValue<'_>| !matches!(value, JacksonValue::Null) && fits(value, data_type);
    let values = Vec::from_iter(values.iter().map(|value| value.filter(is_taken)));
    let (each, nulls) =
        (values.iter().copied(), NullBuffer::from_iter(values.iter().map(Option::is_some)));
    let objects = each.clone().map(|value| match value {
        Some(JacksonValue::Object(members)) => &members[..],
        _ => &[],
    });
    Ok(match data_type {
        DataType::String => {
            Arc::new(BinaryViewArray::from_iter(each.map(|value| Some(value?.to_text()))))
        }
        DataType::Boolean => Arc::new(BooleanArray::from_iter(
            each.map(|value| Some(matches!(value?, JacksonValue::Boolean(true)))),
        )),
        DataType::Float => {
            collect::<Float32Type>(data_type, each.map(|value| floating(value?)?.parse().ok()))
        }
        DataType::Double => {
            collect::<Float64Type>(data_type, each.map(|value| floating(value?)?.parse().ok()))
        }
        DataType::Decimal(_) => {
            collect::<Decimal128Type>(data_type, each.map(|value| exact(value?, data_type)))
        }
        DataType::Struct(fields) => {
            let children = fields.iter().map(|field| {
                let members = objects.clone().map(|members| {
                    let mut named = members.iter().filter(|(name, _)| *name == field.name);
                    named.rfind(|(_, value)| fits(value, &field.data_type)).map(|(_, value)| value)
                });
                column(&Vec::from_iter(members), &field.data_type)
            });
            nested::structs(fields, children.collect::<Result<_>>()?, Some(&nulls), values.len())?
        }
        DataType::Array(element) => {
            let arrays = each.map(|value| match value {
                Some(JacksonValue::Array(items)) => &items[..],
                _ => &[],
            });
            let elements = column(&Vec::from_iter(arrays.clone().flatten().map(Some)), element)?;
            nested::lists(
                &OffsetBuffer::from_lengths(arrays.map(<[_]>::len)),
                elements,
                Some(&nulls),
            )?
        }
        DataType::Map(_, part) => {
            let (keys, parts): (Vec<_>, Vec<_>) = objects
                .clone()
                .flatten()
                .map(|(name, value)| (name.as_bytes(), Some(value)))
                .unzip();
            let offsets = OffsetBuffer::from_lengths(objects.map(<[_]>::len));
            let keys = Arc::new(BinaryViewArray::from(keys));
            nested::maps(&offsets, keys, column(&parts, part)?, Some(&nulls))?
        }
        _ => integers(each.map(|value| exact(value?, data_type)), data_type)?,
    })
}
