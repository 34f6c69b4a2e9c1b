//! Formats values as text, as Spark's cast to string does.

use std::fmt::{Display, LowerExp};
use std::io::Write;
use std::ops::Range;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray};
use arrow::datatypes::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, TimestampMicrosecondType,
};

use crate::time::{MICROS_PER_DAY, MICROS_PER_SECOND, Zone, civil_from_days};
use crate::types::DataType;

/// A function that takes a row index and appends the text of that row's value. The value must not be NULL.
pub type Speller<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + 'a>;

/// Returns the formatter for `array`, which shows timestamps in `zone`. Returns `None` unless the type is atomic.
pub fn speller<'a>(
    array: &'a dyn Array,
    data_type: &DataType,
    zone: &'a Zone,
) -> Option<Speller<'a>> {
    Some(match *data_type {
        DataType::Void => Box::new(|_, _| {}),
        DataType::Boolean => {
            let values = array.as_boolean();
            Box::new(|row, out| out.extend(if values.value(row) { &b"true"[..] } else { b"false" }))
        }
        DataType::Byte => each::<Int8Type>(array, write_integer),
        DataType::Short => each::<Int16Type>(array, write_integer),
        DataType::Int => each::<Int32Type>(array, write_integer),
        DataType::Long => each::<Int64Type>(array, write_integer),
        DataType::Float => each::<Float32Type>(array, write_float),
        DataType::Double => each::<Float64Type>(array, write_float),
        DataType::Decimal(decimal) => each::<Decimal128Type>(array, move |value, out| {
            write_decimal(value, decimal.scale.into(), out)
        }),
        DataType::String | DataType::Binary => {
            let values = array.as_binary_view();
            Box::new(|row, out| out.extend_from_slice(values.value(row)))
        }
        DataType::Date => each::<Date32Type>(array, |days, out| write_date(days.into(), out)),
        DataType::Timestamp => each::<TimestampMicrosecondType>(array, |micros, out| {
            write_local(zone.to_local(micros), b' ', out)
        }),
        DataType::TimestampNtz => {
            each::<TimestampMicrosecondType>(array, |micros, out| write_local(micros, b' ', out))
        }
        _ => return None,
    })
}

/// Like [`speller`], but it also formats arrays, maps and structs.
pub(crate) fn nested_speller<'a>(
    array: &'a dyn Array,
    data_type: &DataType,
    zone: &'a Zone,
) -> Option<Speller<'a>> {
    let part = |array: &'a ArrayRef, data_type: &DataType| -> Option<Speller<'a>> {
        let (spell, nulls) = (nested_speller(array, data_type, zone)?, array.logical_nulls());
        Some(Box::new(move |row, out| match &nulls {
            Some(nulls) if nulls.is_null(row) => out.extend(b"null"),
            _ => spell(row, out),
        }))
    };
    let within = |offsets: &[i32], row: usize| offsets[row] as usize..offsets[row + 1] as usize;
    Some(match data_type {
        DataType::Array(element) => {
            let (lists, element) =
                (array.as_list::<i32>(), part(array.as_list::<i32>().values(), element)?);
            Box::new(move |row, out| {
                write_list(b"[]", within(lists.value_offsets(), row), out, &element)
            })
        }
        DataType::Map(key, value) => {
            let maps = array.as_map();
            let (key, value) = (part(maps.keys(), key)?, part(maps.values(), value)?);
            Box::new(move |row, out| {
                write_list(b"{}", within(maps.value_offsets(), row), out, |entry, out| {
                    key(entry, out);
                    out.extend(b" -> ");
                    value(entry, out);
                })
            })
        }
        DataType::Struct(fields) => {
            let columns = array.as_struct().columns().iter().zip(fields.iter());
            let fields = columns
                .map(|(column, field)| part(column, &field.data_type))
                .collect::<Option<Vec<_>>>()?;
            Box::new(move |row, out| {
                write_list(b"{}", 0..fields.len(), out, |field, out| fields[field](row, out))
            })
        }
        _ => return speller(array, data_type, zone),
    })
}

fn write_list(
    brackets: &[u8; 2],
    items: Range<usize>,
    out: &mut Vec<u8>,
    write: impl Fn(usize, &mut Vec<u8>),
) {
    out.push(brackets[0]);
    for item in items.clone() {
        out.extend(if item > items.start { &b", "[..] } else { b"" });
        write(item, out);
    }
    out.push(brackets[1]);
}

/// Like [`speller`], but it formats timestamps in ISO 8601, so that their zone is unambiguous.
pub fn iso_speller<'a>(
    array: &'a dyn Array,
    data_type: &DataType,
    zone: &'a Zone,
) -> Option<Speller<'a>> {
    match data_type {
        DataType::Timestamp => Some(each::<TimestampMicrosecondType>(array, |micros, out| {
            write_iso_instant(micros, zone, out)
        })),
        DataType::TimestampNtz => Some(each::<TimestampMicrosecondType>(array, |micros, out| {
            write_local(micros, b'T', out)
        })),
        _ => speller(array, data_type, zone),
    }
}

/// Returns `bytes` as text that is safe for a terminal or a log. It escapes control characters and invalid UTF-8.
pub fn printable(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            if steers_a_terminal(character) {
                text.extend(character.escape_default())
            } else {
                text.push(character)
            }
        }
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text
}

/// Whether this is a control character, a line or paragraph separator, or one that changes the direction of text.
pub fn steers_a_terminal(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

/// Formats one value for a message. Values other than numbers and booleans are quoted, and timestamps are in
/// UTC. Returns `NULL` for a NULL, and also for any nested value.
pub fn spell(array: &dyn Array, row: usize, data_type: &DataType) -> String {
    let (mut text, zone) = (Vec::new(), Zone::utc());
    match speller(array, data_type, &zone) {
        Some(spell) if *data_type != DataType::Void && array.is_valid(row) => spell(row, &mut text),
        _ => return "NULL".into(),
    }
    let text = String::from_utf8_lossy(&text);
    if data_type.is_numeric() || *data_type == DataType::Boolean {
        text.into()
    } else {
        format!("'{text}'")
    }
}

/// Appends an instant in ISO 8601, with the offset that `zone` has at that time.
pub fn write_iso_instant(micros: i64, zone: &Zone, out: &mut Vec<u8>) {
    write_local(zone.to_local(micros), b'T', out);
    let offset = zone.offset_at(micros) / MICROS_PER_SECOND;
    if offset == 0 {
        return out.push(b'Z');
    }
    out.push(if offset < 0 { b'-' } else { b'+' });
    write_clock(offset.abs(), offset % 60 != 0, out);
}

/// Appends the date, `separator`, and the time. The fraction of a second has no trailing zeros.
fn write_local(micros: i64, separator: u8, out: &mut Vec<u8>) {
    write_date(micros.div_euclid(MICROS_PER_DAY), out);
    out.push(separator);
    write_clock(micros.rem_euclid(MICROS_PER_DAY) / MICROS_PER_SECOND, true, out);
    let fraction = micros.rem_euclid(MICROS_PER_SECOND);
    if fraction != 0 {
        out.push(b'.');
        write_padded(fraction, 6, out);
        while out.pop_if(|digit| *digit == b'0').is_some() {}
    }
}

fn each<'a, T: ArrowPrimitiveType>(
    array: &'a dyn Array,
    write: impl Fn(T::Native, &mut Vec<u8>) + 'a,
) -> Speller<'a> {
    let values = array.as_primitive::<T>().values();
    Box::new(move |row, out| write(values[row], out))
}

fn write_integer(value: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

fn write_padded(value: impl itoa::Integer, width: usize, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(value);
    out.resize(out.len() + width.saturating_sub(digits.len()), b'0');
    out.extend_from_slice(digits.as_bytes());
}

fn write_decimal(unscaled: i128, scale: usize, out: &mut Vec<u8>) {
    if unscaled < 0 {
        out.push(b'-');
    }
    write_padded(unscaled.unsigned_abs(), scale + 1, out);
    if scale > 0 {
        out.insert(out.len() - scale, b'.');
    }
}

/// Appends a float in Java's format: the fewest digits that round-trip, with an exponent if the magnitude is
/// below 0.001 or at least 10,000,000.
pub(crate) fn write_float<T: Display + LowerExp + Copy + Into<f64>>(value: T, out: &mut Vec<u8>) {
    let (wide, start) = (value.into(), out.len());
    if !wide.is_finite() {
        let name = if wide.is_nan() {
            "NaN"
        } else if wide < 0.0 {
            "-Infinity"
        } else {
            "Infinity"
        };
        return out.extend(name.as_bytes());
    }
    // Writing to a vector cannot fail.
    let _ = if wide == 0.0 || (1e-3..1e7).contains(&wide.abs()) {
        write!(out, "{value}")
    } else {
        write!(out, "{value:e}")
    };
    let exponent =
        out[start..].iter().position(|&byte| byte == b'e').map_or(out.len(), |at| start + at);
    out[exponent..].make_ascii_uppercase();
    if !out[start..].contains(&b'.') {
        out.splice(exponent..exponent, *b".0");
    }
}

fn write_date(days: i64, out: &mut Vec<u8>) {
    let (year, month, day) = civil_from_days(days);
    match year {
        ..0 => out.push(b'-'),
        10_000.. => out.push(b'+'),
        _ => {}
    }
    write_padded(year.abs(), 4, out);
    for part in [month, day] {
        out.push(b'-');
        write_padded(part, 2, out);
    }
}

fn write_clock(seconds: i64, with_seconds: bool, out: &mut Vec<u8>) {
    write_padded(seconds / 3600, 2, out);
    for part in [seconds / 60 % 60, seconds % 60].into_iter().take(1 + usize::from(with_seconds)) {
        out.push(b':');
        write_padded(part, 2, out);
    }
}
