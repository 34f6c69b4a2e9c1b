//! The columns that AutoCDC adds to a target.

use weir_engine::types::{DataType, Field};

use crate::scope::index_of;

/// The prefix of the column names that AutoCDC reserves. A source may not use it.
pub const RESERVED_PREFIX: &str = "__spark_autocdc_";
/// The SCD2 column with the sequence from which a row is valid, inclusive.
pub const START: &str = "__START_AT";
/// The SCD2 column with the sequence until which a row is valid, exclusive. It is NULL in a current row.
pub const END: &str = "__END_AT";
/// A struct column that a JSON source adds on request. It has a boolean for each column, which says whether the line
/// contains that column.
pub const PRESENT: &str = "__spark_autocdc_present";
/// The struct column with each row's sequence and version map. The three names below are those of its fields.
pub(super) const METADATA: &str = "__spark_autocdc_metadata";
pub(super) const RECORD_START: &str = "__RECORD_START_AT";
pub(super) const VERSION_MAP: &str = "__VERSION_MAP";
pub(super) const UPSERT_SEQUENCE: &str = "upsertSequence";

/// Returns the columns that AutoCDC appends to a target, after the selected ones.
pub fn added_columns(scd: u8, sequence: &DataType) -> Vec<Field> {
    let of_sequence = |name| Field::new(name, sequence.clone());
    let metadata = |fields: [Field; 2]| Field::new(METADATA, DataType::Struct(fields.into()));
    match scd {
        1 => vec![metadata([of_sequence("deleteSequence"), of_sequence(UPSERT_SEQUENCE)])],
        _ => vec![
            of_sequence(START),
            of_sequence(END),
            metadata([of_sequence(RECORD_START), Field::new(VERSION_MAP, version_map())]),
        ],
    }
}

/// Infers the SCD type and the sequence's type from a table's columns. `None` if AutoCDC's metadata column is missing
/// or is not of a known shape.
pub fn kind_of(fields: &[Field]) -> Option<(u8, &DataType)> {
    let DataType::Struct(parts) = &fields[index_of(fields, METADATA)?].data_type else {
        return None;
    };
    let with = |scd, name| Some((scd, &parts[index_of(parts, name)?].data_type));
    with(2, RECORD_START).or(with(1, UPSERT_SEQUENCE))
}

/// Whether `field` is a data column (an "own" column), as opposed to one that AutoCDC adds for this SCD type.
pub fn is_own(field: &Field, scd: u8) -> bool {
    let names = if scd == 1 { &[METADATA][..] } else { &[METADATA, START, END] };
    names.iter().all(|name| !name.eq_ignore_ascii_case(&field.name))
}

/// The type of a version map, which says for each field whether the row's own event set it or it was inherited.
pub(super) fn version_map() -> DataType {
    DataType::Map(DataType::String.into(), DataType::Boolean.into())
}

/// Whether values of this type can be compared, as keys, sequences and tracked columns must be.
pub fn is_orderable(data_type: &DataType) -> bool {
    match data_type {
        DataType::Struct(fields) => fields.iter().all(|field| is_orderable(&field.data_type)),
        DataType::Array(element) => is_orderable(element),
        other => other.is_atomic(),
    }
}
