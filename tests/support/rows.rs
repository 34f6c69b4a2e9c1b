//! Rows as a multiset of values, whichever of Arrow's layouts held them. NaN equals NaN here, and
//! -0.0 differs from 0.0. Variants are compared by the values that they encode.

use std::fs::File;
use std::path::Path;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchReader, StructArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Field, Float64Type, Int64Type};
use arrow::ipc::reader::{FileReader, StreamReader};
use parquet_variant::Variant;

#[derive(Debug, PartialEq)]
pub struct Rows {
    pub columns: Vec<String>,
    /// Sorted.
    pub rows: Vec<String>,
}

impl Rows {
    pub fn from_stream(bytes: &[u8]) -> Self {
        Self::read(StreamReader::try_new(bytes, None).unwrap())
    }

    pub fn from_file(path: &Path) -> Self {
        Self::read(FileReader::try_new(File::open(path).unwrap(), None).unwrap())
    }

    pub fn read(batches: impl RecordBatchReader) -> Self {
        let columns = batches.schema().fields().iter().map(|field| describe(field)).collect();
        let of_batch = |batch: RecordBatch| joined(batch.columns(), batch.num_rows());
        let mut rows: Vec<_> = batches.flat_map(|batch| of_batch(batch.unwrap())).collect();
        rows.sort();
        Self { columns, rows }
    }

    /// The first way in which these rows differ from `expected`.
    pub fn difference(&self, expected: &Self) -> Option<String> {
        if self.columns != expected.columns {
            return Some(format!("columns {:?}, expected {:?}", self.columns, expected.columns));
        }
        if self.rows.len() != expected.rows.len() {
            return Some(format!("{} rows, expected {}", self.rows.len(), expected.rows.len()));
        }
        let (found, expected) = self.rows.iter().zip(&expected.rows).find(|(a, b)| a != b)?;
        Some(format!("row {found}, expected {expected}"))
    }
}

fn describe(field: &Field) -> String {
    format!("{}: {}", field.name(), type_name(field.data_type()))
}

fn type_name(data_type: &DataType) -> String {
    match data_type {
        DataType::Utf8 | DataType::Utf8View => "string".into(),
        DataType::Binary | DataType::BinaryView => "binary".into(),
        DataType::List(element) => format!("[{}]", type_name(element.data_type())),
        DataType::Map(entries, _) => format!("map{}", type_name(entries.data_type())),
        DataType::Struct(fields) => {
            format!("{:?}", fields.iter().map(|field| describe(field)).collect::<Vec<_>>())
        }
        other => other.to_string(),
    }
}

fn joined(columns: &[ArrayRef], rows: usize) -> Vec<String> {
    let columns: Vec<_> = columns.iter().map(|column| values(column)).collect();
    (0..rows)
        .map(|row| columns.iter().map(|column| column[row].as_str()).collect::<Vec<_>>().join(" "))
        .collect()
}

fn values(array: &dyn Array) -> Vec<String> {
    let to = |data_type| cast(array, &data_type).unwrap();
    let slices = |items: Vec<String>, offsets: &[i32]| {
        offsets
            .windows(2)
            .map(|ends| format!("[{}]", items[ends[0] as usize..ends[1] as usize].join(", ")))
            .collect()
    };
    let texts: Vec<String> = match array.data_type() {
        DataType::Null => vec![String::new(); array.len()],
        DataType::Struct(_) if let Some(variants) = variants(array.as_struct()) => variants,
        DataType::Struct(_) => joined(array.as_struct().columns(), array.len())
            .iter()
            .map(|row| format!("({row})"))
            .collect(),
        DataType::List(_) => {
            slices(values(array.as_list::<i32>().values()), array.as_list().value_offsets())
        }
        DataType::Map(..) => {
            slices(values(array.as_map().entries()), array.as_map().value_offsets())
        }
        DataType::Decimal128(..) => {
            array.as_primitive::<Decimal128Type>().values().iter().map(i128::to_string).collect()
        }
        DataType::Float32 | DataType::Float64 => to(DataType::Float64)
            .as_primitive::<Float64Type>()
            .values()
            .iter()
            .map(|value| format!("{value:?}"))
            .collect(),
        DataType::Utf8 | DataType::Utf8View | DataType::Binary | DataType::BinaryView => {
            let text =
                |bytes: Option<&[u8]>| format!("'{}'", bytes.unwrap_or_default().escape_ascii());
            to(DataType::BinaryView).as_binary_view().iter().map(text).collect()
        }
        _ => to(DataType::Int64)
            .as_primitive::<Int64Type>()
            .values()
            .iter()
            .map(i64::to_string)
            .collect(),
    };
    let Some(nulls) = array.logical_nulls() else { return texts };
    texts
        .into_iter()
        .zip(&nulls)
        .map(|(text, valid)| if valid { text } else { "NULL".into() })
        .collect()
}

/// The values of `parts`, or `None` if it is not a column of valid variants.
fn variants(parts: &StructArray) -> Option<Vec<String>> {
    (parts.column_names() == ["value", "metadata"]).then_some(())?;
    let [value, metadata] = [0, 1].map(|part| cast(parts.column(part), &DataType::BinaryView).ok());
    let (value, metadata) = (value?, metadata?);
    let text = |row| {
        if parts.is_null(row) {
            return Some(String::new());
        }
        let [value, metadata] = [&value, &metadata].map(|part| part.as_binary_view().value(row));
        Variant::try_new(metadata, value).ok().map(variant_text)
    };
    (0..parts.len()).map(text).collect()
}

/// Leaves out what an encoder may choose: the ids of keys, and the widths of integers and lengths.
fn variant_text(variant: Variant<'_, '_>) -> String {
    match variant {
        Variant::Object(fields) => {
            let fields = fields.iter().map(|(key, value)| (key, variant_text(value)));
            format!("{:?}", fields.collect::<std::collections::BTreeMap<_, _>>())
        }
        Variant::List(items) => format!("{:?}", items.iter().map(variant_text).collect::<Vec<_>>()),
        Variant::Int8(number) => number.to_string(),
        Variant::Int16(number) => number.to_string(),
        Variant::Int32(number) => number.to_string(),
        Variant::Int64(number) => number.to_string(),
        Variant::ShortString(text) => format!("{:?}", Variant::String(text.as_str())),
        other => format!("{other:?}"),
    }
}
