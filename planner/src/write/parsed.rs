//! A checkpoint's typed copies of an `add` action's text: `stats_parsed` and `partitionValues_parsed`.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, StructArray};
use arrow::compute::kernels::cmp::distinct;
use arrow::compute::nullif;
use arrow::datatypes::DataType as ArrowType;
use serde_json::Value;
use serde_json::value::RawValue;
use weir_engine::batch::Batch;
use weir_engine::expr::{Cast, CastMode};
use weir_engine::text::iso_speller;
use weir_engine::time::Zone;
use weir_engine::types::{DataType, Field};

use super::statistics::indexed_columns;
use crate::actions::Add;
use crate::sql::distant_zones;
use crate::sql::nested::part_types;
use crate::{Result, TableSchema, TableState};

/// The field of a checkpoint's `add` that holds the statistics as a struct.
pub const PARSED_STATISTICS: &str = "stats_parsed";
const PARSED_PARTITIONS: &str = "partitionValues_parsed";

/// Which forms of its files' statistics a table wants in a checkpoint.
pub struct CheckpointColumns {
    /// Whether `add` keeps its statistics as JSON text, in `stats`.
    pub has_json: bool,
    /// The typed fields that `add` has. There are none unless the table asks for them.
    pub parsed: Arc<[Field]>,
}

impl CheckpointColumns {
    /// Derives the columns from the table's `delta.checkpoint.writeStatsAs*` properties and its schema.
    pub fn of(state: &TableState) -> Result<Self> {
        let (metadata, key) = (&state.metadata, "delta.checkpoint.writeStatsAsStruct");
        let has_json = !metadata.is_off("delta.checkpoint.writeStatsAsJson");
        // `writeStatsAsStruct` defaults to false in the protocol and to true in Spark. Spark's default is used only
        // when JSON is off, where the statistics would otherwise be lost.
        if metadata.is_off(key) || has_json && !metadata.is_on(key) {
            return Ok(Self { has_json, parsed: [].into() });
        }
        let schema = TableSchema::of_delta(metadata)?;
        let partitions = schema.partition_columns.iter().map(|&index| &schema.fields[index]);
        let partitions =
            partitions.map(|field| Field::new(&field.physical_name, field.data_type.clone()));
        let parsed = [
            struct_of(PARSED_PARTITIONS, partitions),
            struct_of(PARSED_STATISTICS, statistics_fields(&schema, state)),
        ];
        Ok(Self { has_json, parsed: parsed.into_iter().flatten().collect() })
    }

    /// Returns the `parsed` columns, with a row for each of `files`. A statistic that cannot be parsed is NULL.
    pub fn parse(&self, files: &[Add]) -> Result<Batch> {
        let column = |field: &Field| match &field.data_type {
            DataType::Struct(columns) if field.name == PARSED_PARTITIONS => {
                let values = columns.iter().map(|column| partition_values(files, column));
                structs(&field.data_type, values, files.iter().map(|_| true))
            }
            data_type => {
                let json =
                    files.iter().map(|file| serde_json::from_str(file.stats.as_deref()?).ok());
                from_json(&json.collect::<Vec<_>>(), data_type)
            }
        };
        Ok(Batch {
            columns: self.parsed.iter().map(column).collect::<Result<_>>()?,
            rows: files.len(),
        })
    }
}

/// Returns `None` if there are no fields, since Parquet cannot store an empty struct.
fn struct_of(name: &str, fields: impl IntoIterator<Item = Field>) -> Option<Field> {
    let fields: Arc<[_]> = fields.into_iter().collect();
    (!fields.is_empty()).then(|| Field::new(name, DataType::Struct(fields)))
}

fn statistics_fields(schema: &TableSchema, state: &TableState) -> Vec<Field> {
    let stored = schema.fields.iter().enumerate().filter(|(index, field)| {
        !schema.partition_columns.contains(index) && field.data_type != DataType::Void
    });
    let indexed =
        indexed_columns(&stored.map(|(_, field)| field.clone()).collect::<Vec<_>>(), state);
    let counted: Vec<_> = indexed.iter().map(|(path, _)| (&path[..], &DataType::Long)).collect();
    let bounded = indexed.iter().map(|(path, value)| (&path[..], &value.data_type));
    let bounded: Vec<_> = bounded
        .filter(|(_, of)| of.is_numeric() || of.is_datetime() || **of == DataType::String)
        .collect();
    let fields = [
        Some(Field::new("numRecords", DataType::Long)),
        struct_of("minValues", nested(&bounded)),
        struct_of("maxValues", nested(&bounded)),
        struct_of("nullCount", nested(&counted)),
        state
            .protocol
            .supports(crate::Feature::DeletionVectors)
            .then(|| Field::new("tightBounds", DataType::Boolean)),
    ];
    fields.into_iter().flatten().collect()
}

/// Nests leaves into structs by their paths. Leaves with a common parent must be adjacent.
fn nested(leaves: &[(&[String], &DataType)]) -> Vec<Field> {
    let field = |under: &[(&[String], &DataType)]| match under {
        [([name], data_type)] => Some(Field::new(name, (*data_type).clone())),
        _ => {
            let below = under.iter().filter(|(path, _)| path.len() > 1);
            let below: Vec<_> = below.map(|&(path, data_type)| (&path[1..], data_type)).collect();
            struct_of(&under[0].0[0], nested(&below))
        }
    };
    leaves.chunk_by(|a, b| a.0[0] == b.0[0]).filter_map(field).collect()
}

/// Parses one partition column. A timestamp without a zone is taken as UTC, as the readers of this column do.
fn partition_values(files: &[Add], column: &Field) -> Result<ArrayRef> {
    let texts = files.iter().map(|file| file.partition_values.get(&column.name)?.as_deref());
    let texts: ArrayRef = Arc::new(texts.collect::<BinaryViewArray>());
    let cast = Cast { mode: CastMode::PartitionValue, zone: Zone::utc() };
    Ok(cast.apply(&texts, &DataType::String, &column.data_type)?)
}

/// Converts JSON values to an array, with NULL for those that do not fit the type. Numbers are cast from their text, so
/// that no decimal passes through a double.
fn from_json(values: &[Option<&RawValue>], data_type: &DataType) -> Result<ArrayRef> {
    if let DataType::Struct(fields) = data_type {
        let objects: Vec<Option<HashMap<String, &RawValue>>> =
            values.iter().map(|&value| serde_json::from_str(value?.get()).ok()).collect();
        let columns = fields.iter().map(|field| {
            let members = objects.iter().map(|object| object.as_ref()?.get(&field.name).copied());
            from_json(&members.collect::<Vec<_>>(), &field.data_type)
        });
        return structs(data_type, columns, objects.iter().map(Option::is_some));
    }
    let texts = values.iter().map(|&value| {
        let (json, is_bare) = (value?.get(), *data_type != DataType::String);
        serde_json::from_str::<String>(json).ok().or_else(|| is_bare.then(|| json.into()))
    });
    let texts: ArrayRef = Arc::new(texts.collect::<BinaryViewArray>());
    let read =
        |zone| Cast { mode: CastMode::Try, zone }.apply(&texts, &DataType::String, data_type);
    if *data_type != DataType::Timestamp {
        return Ok(read(Zone::utc())?);
    }
    // A bound without a zone is ambiguous. It parses differently in two distant zones, and so becomes NULL.
    let [west, east] = distant_zones()?.map(read);
    let west = west?;
    Ok(nullif(&west, &distinct(&west, &east?)?)?)
}

fn structs(
    data_type: &DataType,
    columns: impl Iterator<Item = Result<ArrayRef>>,
    present: impl Iterator<Item = bool>,
) -> Result<ArrayRef> {
    let fields = if let ArrowType::Struct(fields) = data_type.to_arrow() {
        fields
    } else {
        Default::default()
    };
    let columns = columns.collect::<Result<_>>()?;
    Ok(Arc::new(StructArray::try_new(fields, columns, Some(present.collect()))?))
}

/// Prunes a stored `stats_parsed` field to the parts that [`statistics_json`] can format. `None` if nothing is left.
pub fn spellable(stored: &Field) -> Option<Field> {
    match &stored.data_type {
        DataType::Struct(fields) => struct_of(&stored.name, fields.iter().filter_map(spellable)),
        DataType::Binary | DataType::Variant | DataType::Void | DataType::Unsupported(_) => None,
        other => part_types(other).is_empty().then(|| stored.clone()),
    }
}

/// Formats each row of `stats_parsed` as the JSON of `stats`, at full precision. A row with no values is `None`.
pub fn statistics_json(values: &ArrayRef, data_type: &DataType) -> Vec<Option<String>> {
    let rows = 0..values.len();
    if let (DataType::Struct(fields), Some(structs)) = (data_type, values.as_struct_opt()) {
        let members: Vec<_> = (fields.iter().zip(structs.columns()))
            .map(|(field, column)| {
                (Value::from(&*field.name).to_string(), statistics_json(column, &field.data_type))
            })
            .collect();
        let object = |row: usize| {
            let members = members
                .iter()
                .filter_map(|(name, json)| Some(format!("{name}:{}", json[row].as_ref()?)));
            let members: Vec<_> = members.collect();
            (structs.is_valid(row) && !members.is_empty())
                .then(|| format!("{{{}}}", members.join(",")))
        };
        return rows.map(object).collect();
    }
    let zone = Zone::utc();
    let spell = iso_speller(values, data_type, &zone);
    let value = |row| {
        let mut text = Vec::new();
        spell.as_ref().filter(|_| values.is_valid(row))?(row, &mut text);
        let text = String::from_utf8(text).ok()?;
        // NaN and the infinities are strings, as Spark writes them.
        let is_number =
            data_type.is_numeric() && text.ends_with(|last: char| last.is_ascii_digit());
        Some(if is_number || *data_type == DataType::Boolean {
            text
        } else {
            Value::from(text).to_string()
        })
    };
    rows.map(value).collect()
}
