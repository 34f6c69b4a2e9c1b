//! The statistics in the log, as bounds that are loose enough to be safe.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryViewArray};
use arrow::datatypes::{Decimal128Type, Float64Type, TimestampMicrosecondType};
use serde::Deserialize;
use serde_json::value::RawValue;
use weir_engine::bits::Bits;
use weir_engine::expr::{Bounds, Cast, CastMode, Expr};
use weir_engine::scan::{ScanColumn, ScanPlan};
use weir_engine::time::{MICROS_PER_DAY, MICROS_PER_SECOND};
use weir_engine::types::{DataType, Field};

use crate::DataFile;
use crate::actions::Add;

/// 1973. Until then some zones had offsets with seconds, which writers leave out of a bound.
const WHOLE_MINUTE_OFFSETS_FROM: i64 = 1096 * MICROS_PER_DAY;

const DIGITS_IN_A_DOUBLE: u8 = 15;

/// The values stay as text, because a decimal does not survive a trip through a double.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LogStatistics<'a> {
    pub num_records: Option<u64>,
    #[serde(borrow)]
    pub min_values: Option<&'a RawValue>,
    #[serde(borrow)]
    pub max_values: Option<&'a RawValue>,
    #[serde(borrow)]
    pub null_count: Option<&'a RawValue>,
    pub tight_bounds: Option<bool>,
}

impl<'a> LogStatistics<'a> {
    pub fn parse(file: &'a DataFile) -> Self {
        Self::of(&file.add)
    }

    /// As in Spark, statistics that do not parse say nothing.
    pub fn of(add: &'a Add) -> Self {
        add.stats.as_deref().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }
}

/// A bit for each file: whether `filter` may be TRUE for one of its rows.
pub fn may_match(
    filter: &Expr,
    plan: &ScanPlan,
    files: &[DataFile],
    constants: &[ArrayRef],
) -> Bits {
    let statistics: Vec<_> = files.iter().map(LogStatistics::parse).collect();
    let known = RefCell::new(HashMap::new());
    filter.may_match(files.len(), &|column, path| match &plan.columns[column] {
        ScanColumn::Data(field) => {
            let (names, data_type) = physical_path(field, path)?;
            let read = || bounds(&statistics, &names, data_type, plan);
            Some(known.borrow_mut().entry(names.clone()).or_insert_with(read).clone())
        }
        ScanColumn::Constant(number) => Some(Bounds::exactly(&constants[*number])),
        ScanColumn::RowIndex | ScanColumn::Dropped => None,
    })
}

fn physical_path<'a>(field: &'a Field, path: &[&str]) -> Option<(Vec<&'a str>, &'a DataType)> {
    let (mut names, data_type) = match (path, &field.data_type) {
        ([], data_type) => (Vec::new(), data_type),
        ([name, rest @ ..], DataType::Struct(fields)) => {
            physical_path(fields.iter().find(|field| field.name == *name)?, rest)?
        }
        _ => return None,
    };
    names.insert(0, &field.physical_name);
    Some((names, data_type))
}

fn bounds(
    files: &[LogStatistics<'_>],
    names: &[&str],
    data_type: &DataType,
    plan: &ScanPlan,
) -> Bounds {
    let [min, max] = [false, true].map(|upper| {
        let texts = files.iter().map(|file| {
            let json = find(if upper { file.max_values } else { file.min_values }, names)?;
            match (serde_json::from_str::<String>(json), data_type) {
                (Ok(text), DataType::String) => Some(string_bound(&text, upper)),
                (_, DataType::String | DataType::Binary) => None,
                (text, _) => Some(text.unwrap_or_else(|_| json.into()).into()),
            }
        });
        let texts: ArrayRef = Arc::new(texts.collect::<BinaryViewArray>());
        let values = Cast { mode: CastMode::Try, zone: plan.rules.zone.clone() }.apply(
            &texts,
            &DataType::String,
            data_type,
        );
        Some(loosened(values.ok()?, upper))
    });
    // Both counts include deleted rows or neither does, and only none and all are used.
    let counts = files.iter().map(|file| {
        (find(file.null_count, names).and_then(|json| json.parse().ok()), file.num_records)
    });
    Bounds::from_counts(min.zip(max), counts)
}

pub fn find<'a>(object: Option<&'a RawValue>, names: &[impl AsRef<str>]) -> Option<&'a str> {
    let member = |object: &'a RawValue, name: &str| {
        serde_json::from_str::<HashMap<String, &RawValue>>(object.get()).ok()?.remove(name)
    };
    names.iter().map(AsRef::as_ref).try_fold(object?, member).map(RawValue::get)
}

/// A string bound may be a prefix, and a maximum may end in a character that was meant to be
/// greater than whatever was cut. U+FFFD also stands for bytes that were not UTF-8.
fn string_bound(text: &str, upper: bool) -> Vec<u8> {
    let certain = text.split('\u{FFFD}').next().unwrap_or(text);
    if upper {
        [certain.trim_end_matches(['\u{7F}', '\u{10FFFF}']).as_bytes(), &[0xFF; 2]].concat()
    } else {
        certain.into()
    }
}

fn loosened(values: ArrayRef, upper: bool) -> ArrayRef {
    if let Some(instants) = values.as_primitive_opt::<TimestampMicrosecondType>() {
        // The log cuts timestamps to milliseconds.
        let loosen = |micros: i64| {
            let slack = if micros < WHOLE_MINUTE_OFFSETS_FROM { 60 * MICROS_PER_SECOND } else { 0 };
            if upper { micros.saturating_add(slack + 999) } else { micros.saturating_sub(slack) }
        };
        Arc::new(
            instants
                .unary::<_, TimestampMicrosecondType>(loosen)
                .with_data_type(values.data_type().clone()),
        )
    } else if let Some(doubles) = values.as_primitive_opt::<Float64Type>() {
        // The column may have been a FLOAT when the file was written, and 0.1f is not 0.1.
        let loosen = |bound: f64| {
            if upper {
                bound.max(f64::from(bound as f32))
            } else {
                bound.min(f64::from(bound as f32))
            }
        };
        Arc::new(doubles.unary::<_, Float64Type>(loosen))
    } else if let Some(decimals) = values
        .as_primitive_opt::<Decimal128Type>()
        .filter(|decimals| decimals.precision() > DIGITS_IN_A_DOUBLE)
    {
        // Some writers pass the bound through a double.
        let loosen =
            |bound: i128| bound + if upper { bound.abs() >> 48 } else { -(bound.abs() >> 48) };
        Arc::new(
            decimals.unary::<_, Decimal128Type>(loosen).with_data_type(values.data_type().clone()),
        )
    } else {
        values
    }
}
