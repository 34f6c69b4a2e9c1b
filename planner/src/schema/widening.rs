//! The changes of type that keep every value, so that files of the old type stay readable.

use serde_json::{Value, json};
use weir_engine::types::{DataType, Decimal};

use super::declared::TYPE_CHANGES;
use super::{Column, Type, type_json};

/// Whether Delta's type widening allows the change.
pub(crate) fn widens(from: &DataType, to: &DataType) -> bool {
    use DataType::{Byte, Date, Double, Float, Int, Long, Short, TimestampNtz};
    match (from, to) {
        (Byte, Short) | (Byte | Short, Int) | (Byte | Short | Int, Long) => true,
        (Byte | Short | Int | Float, Double) | (Date, TimestampNtz) => true,
        (Byte | Short | Int, DataType::Decimal(to)) => to.holds(Decimal::new(10, 0)),
        (Long, DataType::Decimal(to)) => to.holds(Decimal::new(20, 0)),
        (DataType::Decimal(from), DataType::Decimal(to)) => from != to && to.holds(*from),
        _ => false,
    }
}

/// Whether the change is a widening between types that Parquet stores alike, which needs no table feature.
pub(crate) fn widens_in_place(from: &DataType, to: &DataType) -> bool {
    widens(from, to) && matches!(to, DataType::Short | DataType::Int)
}

impl Column {
    /// Records the change in the column's metadata, for readers of older files. `steps` is the path from the column's
    /// type to the widened element, key or value.
    pub(crate) fn record_widening(&mut self, steps: &[String], from: &Type, to: &Type) {
        let mut change = json!({"toType": type_json(to), "fromType": type_json(from)});
        if !steps.is_empty() {
            change["fieldPath"] = steps.join(".").to_lowercase().into();
        }
        let earlier = self.metadata.get(TYPE_CHANGES).and_then(Value::as_array).cloned();
        self.set(TYPE_CHANGES, [earlier.unwrap_or_default(), vec![change]].concat());
    }
}
