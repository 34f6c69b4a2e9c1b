//! Turns the file statistics in the log into bounds for file skipping, loosened enough to be safe for any writer.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryViewArray};
use arrow::datatypes::{Decimal128Type, Float64Type, TimestampMicrosecondType};
use serde::Deserialize;
use serde_json::value::RawValue;
use weir_engine::bits::Bits;
use weir_engine::expr::{Bounds, Cast, CastMode, Expr, Recorded, Statistics};
use weir_engine::scan::{ScanColumn, ScanPlan};
use weir_engine::time::{MICROS_PER_DAY, MICROS_PER_SECOND};
use weir_engine::types::{DataType, Decimal, Field};

use crate::actions::Add;

/// The start of 1973. Before then, some zones had UTC offsets with seconds, which writers omit from a bound.
const WHOLE_MINUTE_OFFSETS_FROM: i64 = 1096 * MICROS_PER_DAY;

const DIGITS_IN_A_DOUBLE: u8 = 15;

/// The `stats` of an `add` action. Values stay as JSON text, because parsing a decimal as a double would lose digits.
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
    /// Parses an action's statistics. As in Spark, malformed statistics are treated as absent.
    pub fn of(add: &'a Add) -> Self {
        add.stats.as_deref().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }

    /// Returns `numRecords`, unless the other statistics contradict it: a column has more NULLs than there are rows, or
    /// an empty file has bounds.
    pub fn credible_rows(&self) -> Option<u64> {
        // Searching the text is much faster than parsing it. A quote in a column name can only cause a false alarm.
        fn values(object: Option<&RawValue>) -> impl Iterator<Item = &str> {
            object.into_iter().flat_map(|json| json.get().split("\":").skip(1)).map(str::trim_start)
        }
        let rows = self.num_records?;
        let exceeds = |value: &str| {
            let digits = value.split(|digit: char| !digit.is_ascii_digit()).next();
            digits.and_then(|digits| digits.parse().ok()).is_some_and(|nulls: u64| nulls > rows)
        };
        let is_bound = |value: &str| !value.starts_with(['{', 'n']);
        let impossible = values(self.null_count).any(exceeds)
            || (rows == 0 && values(self.min_values).chain(values(self.max_values)).any(is_bound));
        (!impossible).then_some(rows)
    }
}

/// What one file's statistics say of one top-level column. For a struct, each value is an object.
struct Stated<'a> {
    bounds: [Option<&'a RawValue>; 2],
    nulls: Option<&'a RawValue>,
    rows: Option<u64>,
}

/// Evaluates `question`, such as [`Expr::may_match`], for `filter` against the files' statistics. Returns one bit for
/// each file. Each of `constants` has one row for each file.
pub fn judge(
    question: impl Fn(&Expr, usize, Statistics<'_>) -> Bits,
    filter: &Expr,
    plan: &ScanPlan,
    files: &[&Add],
    constants: &[ArrayRef],
) -> Bits {
    let names = filter.columns().into_iter().filter_map(|column| match &plan.columns[column] {
        ScanColumn::Data(field) => Some(&*field.physical_name),
        _ => None,
    });
    let (stated, known) = (stated_by_column(files, names), RefCell::new(HashMap::new()));
    question(filter, files.len(), &|column, path| match &plan.columns[column] {
        ScanColumn::Data(field) => {
            let (names, data_type) = physical_path(field, path)?;
            let stated = stated.get(names[0])?;
            let read = || bounds(stated, &names[1..], data_type, plan);
            Some(known.borrow_mut().entry(names.clone()).or_insert_with(read).clone())
        }
        ScanColumn::Constant(number) => Some(Bounds::exactly(&constants[*number])),
        ScanColumn::RowIndex | ScanColumn::Dropped => None,
    })
}

/// Parses each file's statistics once, and keeps only those of the columns with these physical names.
fn stated_by_column<'a>(
    files: &[&'a Add],
    names: impl Iterator<Item = &'a str>,
) -> HashMap<&'a str, Vec<Stated<'a>>> {
    let mut columns: HashMap<_, _> = names.map(|name| (name, Vec::new())).collect();
    for file in files.iter().map(|add| LogStatistics::of(add)) {
        let objects = [file.min_values, file.max_values, file.null_count].map(members);
        for (&name, stated) in &mut columns {
            let [min, max, nulls] = objects.each_ref().map(|object| member(object, name));
            stated.push(Stated { bounds: [min, max], nulls, rows: file.num_records });
        }
    }
    columns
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

/// Returns every file's bounds for one column or struct field. `names` is its path below the top-level column.
fn bounds<'a>(
    files: &[Stated<'a>],
    names: &[&str],
    data_type: &DataType,
    plan: &ScanPlan,
) -> Bounds {
    let of_file = |file: &Stated<'a>| {
        file.bounds.map(|value| find(value, names).filter(|&json| json != "null"))
    };
    let stated: Vec<_> = files.iter().map(of_file).collect();
    let [min, max] = [false, true].map(|upper| {
        let texts = stated.iter().map(|bounds| {
            let json = bounds[usize::from(upper)].filter(|_| !are_garbled(bounds, data_type))?;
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
    // The counts of NULLs and rows both include deleted rows, or neither does. Pruning asks only whether none or all of
    // the rows are NULL.
    let recorded = files.iter().zip(&stated).map(|(file, bounds)| Recorded {
        nulls: find(file.nulls, names).and_then(|json| json.parse().ok()),
        rows: file.rows,
        has_bounds: bounds.map(|bound| bound.is_some()),
    });
    Bounds::from_statistics(min.zip(max), &recorded.collect::<Vec<_>>())
}

/// Whether bounds are wrong in a way that casting them to the column's type would not show.
fn are_garbled(bounds: &[Option<&str>; 2], data_type: &DataType) -> bool {
    let numbers = || bounds.iter().flatten().filter_map(|json| json.parse::<f64>().ok());
    match data_type {
        DataType::Float => numbers().any(|bound| (bound as f32).is_infinite()),
        DataType::Decimal(decimal) if let Some(unit) = padding_unit(*decimal) => {
            let is_multiple = |bound: f64| {
                let units = (bound / unit).abs();
                (units - units.round()).abs() <= units * 1e-14
            };
            numbers().all(is_multiple) && numbers().any(|bound| bound != 0.0)
        }
        _ => false,
    }
}

/// Old versions of delta-rs padded a decimal of 9 to 15 bytes to 16 at its low end, which made its bounds too large,
/// though they may still fit the type. Returns the number of which such bounds are multiples, or `None` for other
/// widths.
fn padding_unit(decimal: Decimal) -> Option<f64> {
    let bytes = ((f64::from(decimal.precision) * std::f64::consts::LOG2_10 + 1.0) / 8.0).ceil();
    (9.0..16.0)
        .contains(&bytes)
        .then(|| 256f64.powf(16.0 - bytes) / 10f64.powi(decimal.scale.into()))
}

/// Returns the JSON text of the value at the path `names` in nested objects, or `None` if there is none.
pub fn find<'a>(object: Option<&'a RawValue>, names: &[impl AsRef<str>]) -> Option<&'a str> {
    let inner = |object, name: &_| member(&members(Some(object)), name);
    names.iter().map(AsRef::as_ref).try_fold(object?, inner).map(RawValue::get)
}

/// The name of a JSON object's member. It is copied only if it has escapes.
#[derive(PartialEq, Eq, Hash, Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

/// Returns the members of a JSON object. Any other value has none.
fn members(object: Option<&RawValue>) -> HashMap<Name<'_>, &RawValue> {
    object.and_then(|json| serde_json::from_str(json.get()).ok()).unwrap_or_default()
}

fn member<'a>(members: &HashMap<Name<'_>, &'a RawValue>, name: &str) -> Option<&'a RawValue> {
    members.get(&Name(name.into())).copied()
}

/// Loosens a string bound. A writer may have truncated it, and ended a maximum with a character that was meant to
/// exceed the part cut off. U+FFFD may also stand for bytes that were not UTF-8.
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
        // The log truncates timestamps to milliseconds.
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
