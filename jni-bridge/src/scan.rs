//! A scan that pulls its input from the JVM as it needs it: first the key filters of its joins, and then one
//! message for each split.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Int64Type;
use weir_engine::dv::{DeletionVector, FilterType, RowFilter};
use weir_engine::exec::Context;
use weir_engine::keys::KeyFilter;
use weir_engine::scan::Split;
use weir_engine::task::{Feed, Task};
use weir_engine::types::{DataType, Field};
use weir_engine::{Error, FileRole, Result};
use weir_planner::{JoinKeys, SparkScan};

use crate::host::Host;
use crate::rows;

/// The leading fields of a split's message, which is one row: the file's location, the split's first byte and
/// length, the deletion vector or NULL, its cardinality, and whether it lists the rows to keep. The split's
/// constant columns follow.
const SPLIT: [DataType; 6] = [
    DataType::String,
    DataType::Long,
    DataType::Long,
    DataType::Binary,
    DataType::Long,
    DataType::Boolean,
];

/// Starts the scan that the JSON `plan` describes, after reading its join filters from the host. Returns the
/// task and the fields of its batches.
pub fn start(
    plan: &[u8],
    host: Host,
    context: &Arc<Context>,
) -> crate::Result<(Task, Arc<[Field]>)> {
    let scan = SparkScan::from_json(plan)?;
    let stage = scan.stage(|keys, data_type| Ok(key_filter(keys, data_type, &host, context)?))?;
    let types = [SPLIT.into(), scan.constant_types()?].concat();
    let next = move || host.next_input()?.map(|message| split(&message, &types)).transpose();
    let splits = Feed::Splits(Box::new(std::iter::from_fn(move || next().transpose())));
    Ok((Task::new(&stage, splits, context.clone())?, stage.output))
}

fn key_filter(
    keys: &JoinKeys,
    data_type: &DataType,
    host: &Host,
    context: &Context,
) -> Result<KeyFilter> {
    let mut bytes = Vec::new();
    for _ in 0..keys.messages {
        bytes.extend(host.next_input()?.unwrap_or_default());
    }
    if keys.is_bloom_filter {
        return KeyFilter::of_bloom_filter(&bytes, context);
    }
    KeyFilter::of_values(rows::field(&rows::rows(&bytes)?, 1, 0, data_type)?, context)
}

fn split(message: &[u8], types: &[DataType]) -> Result<Split> {
    let row = rows::rows(message)?;
    let field = |(index, data_type)| rows::field(&row, types.len(), index, data_type);
    let fields: Vec<ArrayRef> = types.iter().enumerate().map(field).collect::<Result<_>>()?;
    let ([location, start, length, vector, cardinality, keeps_members, constants @ ..], 1) =
        (&fields[..], row.len())
    else {
        return Err(Error::Internal("a split is not one row".into()));
    };
    let long = |field: &ArrayRef| field.as_primitive::<Int64Type>().value(0) as u64;
    let location = String::from_utf8_lossy(location.as_binary_view().value(0)).into_owned();
    let drop = match keeps_members.as_boolean().value(0) {
        true => FilterType::IfNotContained,
        false => FilterType::IfContained,
    };
    let row_filter = |payload: &[u8]| {
        let rows = DeletionVector::parse(payload.to_vec().into(), long(cardinality));
        Ok(RowFilter {
            drop,
            rows: rows.map_err(|own| own.in_file(FileRole::LogEntry, &location))?,
        })
    };
    Ok(Split {
        row_filters: vector
            .as_binary_view()
            .iter()
            .flatten()
            .map(row_filter)
            .collect::<Result<_>>()?,
        bytes: long(start)..long(start).saturating_add(long(length)),
        constants: constants.into(),
        siblings: Vec::new(),
        location,
    })
}
