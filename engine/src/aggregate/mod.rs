//! The partial step of a GROUP BY, whose rows the host's final step combines.
//!
//! A group may come out more than once. So a full table is given out and emptied, and never spills.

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

/// The table is emptied when it takes about this much.
const MAX_BYTES: usize = 64 << 20;
/// The digits that Spark adds to a decimal for its sum.
const SUM_DIGITS: u8 = 10;

/// Its output is the keys, and then a column for each aggregate.
#[derive(Debug, Clone)]
pub struct AggregatePlan {
    /// How many leading columns are keys. With none it gives one row, even for no input.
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

/// Each skips NULLs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum AggregateFunction {
    Count,
    Min,
    Max,
    /// Of BIGINT, DOUBLE or decimals, from zero. An overflow fails a BIGINT, and makes a decimal NULL.
    Sum,
    /// Of BIGINT, with ANSI mode off.
    WrappingSum,
}

impl Aggregate {
    pub fn result_type(&self) -> DataType {
        match (self.function, &self.data_type) {
            (AggregateFunction::Count, _) => DataType::Long,
            (AggregateFunction::Sum, DataType::Decimal(Decimal { precision, scale })) => {
                DataType::Decimal(Decimal::new((precision + SUM_DIGITS).min(MAX_PRECISION), *scale))
            }
            (_, same) => same.clone(),
        }
    }

    /// Fails unless the function takes this type.
    pub fn check(&self) -> Result<()> {
        accumulator(self, false).map(drop)
    }
}

pub(crate) struct Aggregator {
    plan: Arc<AggregatePlan>,
    groups: Groups,
    /// Empty until they are first needed.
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
