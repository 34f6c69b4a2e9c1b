//! Debezium's JSON: the types in a message's `schema`, and the values that only those explain.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use weir_engine::expr::DatePattern;
use weir_engine::time::{MICROS_PER_DAY, Zone};
use weir_engine::types::{DataType, Decimal, Field, MAX_PRECISION, name_key};

/// Without a schema, a smaller count is of milliseconds. In microseconds it would lie within three years of 1970.
const LEAST_MICROS: u64 = 100_000_000_000_000;

/// Kafka Connect's description of a value.
#[derive(Deserialize)]
struct Described {
    #[serde(rename = "type")]
    kind: String,
    #[serde(default)]
    field: String,
    #[serde(default)]
    name: String,
    #[serde(default)]
    fields: Vec<Described>,
    #[serde(default)]
    parameters: BTreeMap<String, String>,
}

/// What the number in a value counts.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Unit {
    DecimalPlaces(u8),
    Nanoseconds(i64),
}

/// The row's columns whose types a schema gives, and their units by their names in lower case.
#[derive(Debug, Clone, Default)]
pub struct RowTypes {
    pub fields: Vec<Field>,
    pub units: BTreeMap<String, Unit>,
}

impl RowTypes {
    /// Adds those of a message's schema. A column keeps one type in a batch.
    pub fn add(&mut self, schema: &str) -> Result<(), String> {
        let message: Described = serde_json::from_str(schema)
            .map_err(|error| format!("its schema is not Kafka Connect's: {error}"))?;
        let columns =
            message.fields.iter().filter(|own| own.field == "after").flat_map(|own| &own.fields);
        for (column, (data_type, unit)) in columns.filter_map(|own| Some((own, own.meaning()?))) {
            let key = name_key(&column.field);
            match self.fields.iter().find(|own| name_key(&own.name) == key) {
                Some(old)
                    if old.data_type == data_type && self.units.get(&key).copied() == unit => {}
                Some(old) => {
                    return Err(format!(
                        "the schema changes `{}`, which was {}. Give the messages from here on as a batch of their own",
                        old.name, old.data_type
                    ));
                }
                None => {
                    self.fields.push(Field::new(&column.field, data_type));
                    self.units.extend(unit.map(|unit| (key, unit)));
                }
            }
        }
        Ok(())
    }
}

impl Described {
    fn meaning(&self) -> Option<(DataType, Option<Unit>)> {
        let time = |nanos| Some((DataType::TimestampNtz, Some(Unit::Nanoseconds(nanos))));
        let parameter = |name| self.parameters.get(name)?.parse::<u8>().ok();
        let plain = match (self.name.rsplit('.').next()?, &*self.kind) {
            ("Decimal", "bytes") => {
                let scale = parameter("scale").filter(|&own| own <= MAX_PRECISION)?;
                let precision = parameter("connect.decimal.precision").unwrap_or(MAX_PRECISION);
                let decimal = Decimal::new(precision.clamp(scale.max(1), MAX_PRECISION), scale);
                return Some((DataType::Decimal(decimal), Some(Unit::DecimalPlaces(scale))));
            }
            ("Timestamp", "int64") => return time(1_000_000),
            ("MicroTimestamp", "int64") => return time(1000),
            ("NanoTimestamp", "int64") => return time(1),
            ("ZonedTimestamp", "string") => DataType::Timestamp,
            ("Date", "int32") => DataType::Date,
            (_, "int8" | "int16" | "int32") => DataType::Int,
            (_, "int64") => DataType::Long,
            (_, "float" | "double") => DataType::Double,
            (_, "boolean") => DataType::Boolean,
            (_, "string") => DataType::String,
            (_, "bytes") => DataType::Binary,
            _ => return None,
        };
        Some((plain, None))
    }
}

/// A value as a cast reads it, if Debezium encodes it: a decimal in Base64, or a time as a count since 1970.
pub fn decoded(
    text: &str,
    is_string: bool,
    to: &DataType,
    unit: Option<Unit>,
) -> Result<Option<String>, String> {
    let micros = match (to, is_string, text.parse::<i64>()) {
        (DataType::Decimal(decimal), true, _) => {
            let scale = if let Some(Unit::DecimalPlaces(own)) = unit { own } else { decimal.scale };
            return Ok(unscaled(text).map(|number| format!("{number}e-{scale}")));
        }
        (DataType::Date, false, Ok(days)) => days.checked_mul(MICROS_PER_DAY),
        (DataType::Timestamp | DataType::TimestampNtz, false, Ok(count)) => match unit {
            Some(Unit::Nanoseconds(1)) if count % 1000 != 0 => {
                return Err(format!(
                    "the time {count} would lose its nanoseconds. Declare the column BIGINT in --schema"
                ));
            }
            Some(Unit::Nanoseconds(1)) => Some(count / 1000),
            Some(Unit::Nanoseconds(nanos)) => count.checked_mul(nanos / 1000),
            _ if count.unsigned_abs() < LEAST_MICROS => Some(count * 1000),
            _ => Some(count),
        },
        _ => return Ok(None),
    };
    let pattern = match to {
        DataType::Date => "yyyy-MM-dd",
        DataType::Timestamp => "yyyy-MM-dd HH:mm:ss.SSSSSS'Z'",
        _ => "yyyy-MM-dd HH:mm:ss.SSSSSS",
    };
    let pattern = DatePattern::new(pattern).map_err(|error| error.to_string())?;
    Ok(micros.map(|own| pattern.write(own, &Zone::utc())))
}

/// From Base64 of a number in two's complement, with its high bytes first.
fn unscaled(text: &str) -> Option<i128> {
    let bytes = BASE64_STANDARD.decode(text).ok()?;
    let mut whole = [if *bytes.first()? >= 0x80 { 0xff } else { 0 }; 16];
    whole[16usize.checked_sub(bytes.len())?..].copy_from_slice(&bytes);
    Some(i128::from_be_bytes(whole))
}
