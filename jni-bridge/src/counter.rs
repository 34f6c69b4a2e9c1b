//! Counts the keys of one Spark task, and merges the counts of all tasks on the driver.

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use serde::Deserialize;
use serde_json::{Value, json};
use weir_engine::skew::KeyCounts;
use weir_engine::time::Zone;
use weir_engine::types::DataType;
use weir_planner::{Schema, Skew};

use crate::{Result, rows};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CounterSettings {
    keys: Value,
    top: usize,
    partitions: usize,
    time_zone: String,
    shows_values: bool,
}

/// The key counts behind Spark's `inline_columns_count` hint.
pub struct SparkKeyCounter {
    skew: Skew,
    shows_values: bool,
    counts: KeyCounts,
}

impl SparkKeyCounter {
    /// Creates an empty counter from the JSON settings that `Skew.scala` sends.
    pub fn new(settings: &[u8]) -> Result<Self> {
        let CounterSettings { keys, top, partitions, time_zone, shows_values } =
            serde_json::from_slice(settings)?;
        let skew = Skew::new(
            &Schema::of_json(&keys)?.fields(),
            Some(top),
            partitions,
            Zone::parse(&time_zone)?,
        )?;
        Ok(Self { skew, shows_values, counts: KeyCounts::default() })
    }

    /// Counts a message of `UnsafeRow`s. Each row is a key, followed by the number of input rows that it
    /// stands for.
    pub fn add(&mut self, message: &[u8]) -> Result<()> {
        let (rows, plan) = (rows::rows(message)?, &self.skew.plan);
        let field = |index, data_type| rows::field(&rows, plan.types.len() + 1, index, data_type);
        let keys = plan.types.iter().enumerate().map(|(index, data_type)| field(index, data_type));
        let (keys, weights) = (
            keys.collect::<weir_engine::Result<Vec<_>>>()?,
            field(plan.types.len(), &DataType::Long)?,
        );
        let weights = weights.as_primitive::<Int64Type>().values().inner().typed_data();
        Ok(self.counts.add_weighted(plan, &keys, Some(weights))?)
    }

    /// Serializes the counts as JSON, for [`Self::merged`].
    pub fn state(&self) -> Result<Vec<u8>> {
        Ok(serde_json::to_vec(&self.counts)?)
    }

    /// Merges `states`, a JSON array of counters' states. Returns the merged state, and its report as JSON
    /// and as text.
    pub fn merged(settings: &[u8], states: &[u8]) -> Result<Value> {
        let mut counter = Self::new(settings)?;
        serde_json::from_slice::<Vec<_>>(states)?
            .into_iter()
            .for_each(|state| counter.counts += state);
        let mut report = counter.skew.report(&counter.counts)?;
        if !counter.shows_values {
            report.hide_values();
        }
        Ok(
            json!({"state": counter.counts, "json": report.to_json(), "lines": report.lines(), "partitions": report.partitions.to_string()}),
        )
    }
}
