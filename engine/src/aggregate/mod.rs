//! The partial step of a GROUP BY. The host's final step combines its output rows.
//!
//! The final step accepts several rows for one group, so a full hash table is emitted and cleared instead of
//! being spilled.

mod functions;
mod groups;

use std::sync::Arc;

use serde::Deserialize;

use crate::Result;
use crate::batch::Batch;
use crate::exec::ByBatch;
use crate::types::{DataType, Decimal, MAX_PRECISION};
use functions::{Accumulator, accumulator};
use groups::Groups;

/// The hash table is emitted and cleared once it uses about this much memory.
const MAX_BYTES: usize = 64 << 20;
/// The digits of precision that Spark adds to a decimal type for its sum.
const SUM_DIGITS: u8 = 10;

/// Describes a partial aggregation. The output has the key columns, then one column for each aggregate.
#[derive(Debug, Clone)]
pub struct AggregatePlan {
    /// The number of leading columns that are grouping keys. With no keys the output is one row, even for
    /// empty input.
    pub keys: usize,
    pub aggregates: Vec<Aggregate>,
}

/// One aggregate function, and the input column that it reads.
#[derive(Debug, Clone)]
pub struct Aggregate {
    pub function: AggregateFunction,
    pub column: usize,
    /// The column's type.
    pub data_type: DataType,
}

/// The aggregate functions that the engine computes. All of them ignore NULLs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum AggregateFunction {
    Count,
    Min,
    Max,
    /// Sums BIGINT, DOUBLE or decimal values, starting from zero. An overflow is an error for BIGINT, and
    /// makes a decimal sum NULL.
    Sum,
    /// Sums BIGINT values and wraps on overflow, as Spark does with ANSI mode off.
    WrappingSum,
}

impl Aggregate {
    /// The type of the output column. As in Spark, a decimal sum gains ten digits of precision, up to the maximum.
    pub fn result_type(&self) -> DataType {
        match (self.function, &self.data_type) {
            (AggregateFunction::Count, _) => DataType::Long,
            (AggregateFunction::Sum, DataType::Decimal(Decimal { precision, scale })) => {
                DataType::Decimal(Decimal::new((precision + SUM_DIGITS).min(MAX_PRECISION), *scale))
            }
            (_, same) => same.clone(),
        }
    }

    /// Fails if the function does not support the column's type.
    pub fn check(&self) -> Result<()> {
        accumulator(self, false).map(drop)
    }
}

/// The operator that runs an [`AggregatePlan`].
pub(crate) struct Aggregator {
    plan: Arc<AggregatePlan>,
    groups: Groups,
    /// One for each aggregate. They are created on first use, and again after the hash table is emitted.
    accumulators: Vec<Box<dyn Accumulator>>,
    max_bytes: usize,
}

impl Aggregator {
    pub fn new(plan: Arc<AggregatePlan>) -> Self {
        let groups = Groups::new(plan.keys);
        Self { plan, groups, accumulators: Vec::new(), max_bytes: MAX_BYTES }
    }

    fn start_accumulators(&mut self) -> Result<()> {
        if self.accumulators.is_empty() {
            let all = self.plan.aggregates.iter().map(|own| accumulator(own, self.plan.keys > 0));
            self.accumulators = all.collect::<Result<_>>()?;
        }
        Ok(())
    }
}

impl ByBatch for Aggregator {
    fn apply(&mut self, batch: Batch) -> Result<Option<Batch>> {
        self.start_accumulators()?;
        let rows = self.groups.assign(&batch)?;
        for (accumulator, own) in self.accumulators.iter_mut().zip(&self.plan.aggregates) {
            accumulator.add(&batch.columns[own.column], &rows, self.groups.len())?;
        }
        let bytes: usize = self.accumulators.iter().map(|own| own.bytes()).sum();
        let is_full = self.plan.keys > 0 && bytes + self.groups.bytes() > self.max_bytes;
        if is_full { self.finish() } else { Ok(None) }
    }

    fn finish(&mut self) -> Result<Option<Batch>> {
        self.start_accumulators()?;
        let groups = std::mem::replace(&mut self.groups, Groups::new(self.plan.keys));
        let Some(mut batch) = groups.into_keys()? else { return Ok(None) };
        batch.columns.extend(self.accumulators.drain(..).map(|own| own.finish(batch.rows)));
        Ok(Some(batch))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use arrow::array::{ArrayRef, AsArray, BinaryViewArray, Int64Array};
    use arrow::datatypes::Int64Type;
    use rand::prelude::*;

    use super::*;

    #[test]
    fn a_table_that_fills_gives_parts_that_add_up() {
        let random = &mut StdRng::seed_from_u64(1);
        let sum =
            Aggregate { function: AggregateFunction::Sum, column: 2, data_type: DataType::Long };
        let plan = AggregatePlan { keys: 2, aggregates: vec![sum] };
        let mut aggregator = Aggregator { max_bytes: 9000, ..Aggregator::new(plan.into()) };
        let add_to = |sums: &mut BTreeMap<_, i64>, batch: &Batch| {
            let [number, value] = [0, 2].map(|own| batch.columns[own].as_primitive::<Int64Type>());
            for ((number, text), value) in
                number.iter().zip(batch.columns[1].as_binary_view()).zip(value)
            {
                *sums.entry((number, text.map(Vec::from))).or_default() += value.unwrap_or(0);
            }
        };

        let (mut expected, mut parts) = (BTreeMap::new(), Vec::new());
        for _ in 0..40 {
            let mut picks = || Vec::from_iter((0..30).map(|_| random.random_range(-1..15i64)));
            let number = |pick: i64| (pick >= 0).then_some(pick);
            let text = |pick| number(pick).map(|length| "x".repeat(length as usize));
            let columns: [ArrayRef; 3] = [
                Arc::new(Int64Array::from_iter(picks().into_iter().map(number))),
                Arc::new(BinaryViewArray::from_iter(picks().into_iter().map(text))),
                Arc::new(Int64Array::from_iter(picks().into_iter().map(number))),
            ];
            let batch = Batch { columns: columns.into(), rows: 30 };
            add_to(&mut expected, &batch);
            parts.extend(aggregator.apply(batch).unwrap());
        }
        assert!((2..20).contains(&parts.len()), "{}", parts.len());
        parts.extend(aggregator.finish().unwrap());

        let mut found = BTreeMap::new();
        parts.iter().for_each(|part| add_to(&mut found, part));
        assert_eq!(found, expected);
    }
}
