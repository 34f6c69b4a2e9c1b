//! Groups a batch's rows by the file that they belong in.

use std::hash::Hash;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::compute::partition;
use arrow::row::{RowConverter, SortField};
use foldhash::HashMap;

use super::Layout;
use crate::Result;
use crate::batch::keys;
use crate::kernels::MAX_INLINE_STRING;

/// A batch with no more runs than this is grouped run by run, without hashing each row.
const FEW_RUNS: usize = 32;

/// A partition's values as they go in the log, and the encoded values of any further columns that separate files.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Key(Vec<Option<String>>, Vec<u8>);

/// Numbers the partitions that a writer meets, from 0.
#[derive(Default)]
pub struct Partitions {
    numbers: HashMap<Key, u32>,
    keys: Vec<Key>,
}

/// The rows of a batch that are in one partition.
pub struct Group {
    pub partition: u32,
    /// Whether this is the first batch with rows of the partition.
    pub is_new: bool,
    /// The indexes of the rows, or `None` for the whole batch.
    pub rows: Option<UInt32Array>,
}

impl Partitions {
    /// Returns a partition's values as they go in the log. `None` is NULL.
    pub fn values(&self, partition: u32) -> Vec<Option<String>> {
        self.keys[partition as usize].0.clone()
    }

    /// Groups a batch's rows by partition, in order of partition number, and numbers any new partitions. `columns` are
    /// the batch's columns after the layout's fields.
    pub fn group(&mut self, columns: &[ArrayRef], layout: &Layout) -> Result<Vec<Group>> {
        let (first_new, mut groups) = (self.keys.len() as u32, Vec::<(u32, Vec<u32>)>::new());
        let sets = equal_rows(columns)?;
        if sets.is_empty() {
            let partition = self.number(columns, 0, layout)?;
            return Ok(vec![Group { partition, is_new: partition >= first_new, rows: None }]);
        }
        for rows in sets {
            groups.push((self.number(columns, rows[0] as usize, layout)?, rows));
        }
        // Values that differ can still be one partition, as an empty string and NULL are.
        groups.sort_by_key(|(partition, _)| *partition);
        groups.dedup_by(|(partition, rows), (earlier, earlier_rows)| {
            let is_same = partition == earlier;
            if is_same {
                earlier_rows.append(rows);
            }
            is_same
        });
        let group = |(partition, rows): (u32, Vec<u32>)| Group {
            partition,
            is_new: partition >= first_new,
            rows: Some(rows.into()),
        };
        Ok(groups.into_iter().map(group).collect())
    }

    fn number(&mut self, columns: &[ArrayRef], row: usize, layout: &Layout) -> Result<u32> {
        let (logged, others) = columns.split_at(2 * layout.partitions.len());
        let others: Vec<_> = others.iter().map(|column| column.slice(row, 1)).collect();
        let others = if others.is_empty() {
            Vec::new()
        } else {
            keys::encode(&others)?.row(0).data().into()
        };
        let key = Key(layout.partition_values(logged, row)?, others);
        if let Some(&number) = self.numbers.get(&key) {
            return Ok(number);
        }
        let number = self.keys.len() as u32;
        self.numbers.insert(key.clone(), number);
        self.keys.push(key);
        Ok(number)
    }
}

/// Returns sets of rows that are equal in all of `columns`, or no sets if all rows are equal. Two sets
/// may have the same values.
fn equal_rows(columns: &[ArrayRef]) -> Result<Vec<Vec<u32>>> {
    let varying = columns.iter().filter(|column| column.null_count() < column.len());
    let varying: Vec<_> = varying.cloned().collect();
    if varying.is_empty() {
        return Ok(Vec::new());
    }
    if let [column] = &varying[..]
        && let Some(strings) = column.as_binary_view_opt()
        && strings.lengths().all(|length| length as usize <= MAX_INLINE_STRING)
    {
        // A short string's view contains its whole value. No valid view is all ones, so that can stand for NULL.
        let views = strings.views().iter().enumerate();
        return Ok(sets_of(
            views.map(|(row, &view)| if strings.is_null(row) { u128::MAX } else { view }),
        ));
    }
    let runs = partition(&varying)?;
    match runs.len() {
        0 | 1 => return Ok(Vec::new()),
        2..=FEW_RUNS => {
            let rows = |run: std::ops::Range<usize>| (run.start as u32..run.end as u32).collect();
            return Ok(runs.ranges().into_iter().map(rows).collect());
        }
        _ => {}
    }
    // Unlike `keys::encode`, this keeps 0.0 and -0.0 apart, since they are different partitions.
    let types = varying.iter().map(|column| SortField::new(column.data_type().clone()));
    let encoded = RowConverter::new(types.collect())?.convert_columns(&varying)?;
    Ok(sets_of((0..encoded.num_rows()).map(|row| encoded.row(row).data())))
}

/// Returns the row indexes of each distinct value, or no sets if all values are equal.
fn sets_of<T: Hash + Eq>(values: impl Iterator<Item = T> + Clone) -> Vec<Vec<u32>> {
    if values.clone().zip(values.clone().skip(1)).all(|(value, next)| value == next) {
        return Vec::new();
    }
    let (mut indexes, mut sets) = (HashMap::<T, usize>::default(), Vec::<Vec<u32>>::new());
    for (value, row) in values.zip(0..) {
        let index = *indexes.entry(value).or_insert(sets.len());
        match sets.get_mut(index) {
            Some(set) => set.push(row),
            None => sets.push(vec![row]),
        }
    }
    sets
}
