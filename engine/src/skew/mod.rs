//! Counts keys as rows flow, in bounded memory, to find the few that make a shuffle uneven.

mod sketch;

use std::hash::BuildHasher;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::compute::take_arrays;
use arrow::row::{RowConverter, SortField};
use foldhash::quality::FixedState;
use serde::{Deserialize, Serialize};

use crate::batch::keys;
use crate::hash::{self, Murmur3};
use crate::text::{iso_speller, nested_speller};
use crate::time::Zone;
use crate::types::DataType;
use crate::{Error, Result};
use sketch::Sketch;

/// A key whose encoding is longer than this is stored as a hash and the start of its text.
const MAX_KEY_BYTES: usize = 256;
const SHOWN_BYTES: usize = 200;
const HASH_BYTES: usize = 16;

/// The types of the keys to count, and the numbers of counters and of shuffle partitions.
#[derive(Debug, Clone)]
pub struct CountPlan {
    /// The types of the key columns, which are the input's leading columns.
    pub types: Vec<DataType>,
    pub counters: usize,
    /// The number of partitions of the shuffle whose partition sizes are computed.
    pub partitions: usize,
    pub zone: Zone,
}

/// The key counts of some share of the rows. Counts can be merged with `+=`, in any order.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct KeyCounts {
    sketch: Sketch,
    /// The number of counters in the sketch, which bounds its error.
    counters: usize,
    /// The number of rows that Spark's hash of the keys sends to each partition.
    pub partition_rows: Vec<u64>,
}

/// A key, and bounds on its number of rows.
#[derive(Debug, Clone, PartialEq)]
pub struct Counted {
    /// The text of each column, or `None` for NULL.
    pub key: Vec<Option<String>>,
    pub lower: u64,
    pub upper: u64,
}

impl std::ops::AddAssign for KeyCounts {
    fn add_assign(&mut self, other: Self) {
        self.partition_rows.resize(self.partition_rows.len().max(other.partition_rows.len()), 0);
        self.partition_rows
            .iter_mut()
            .zip(other.partition_rows)
            .for_each(|(sum, rows)| *sum += rows);
        self.counters = self.counters.max(other.counters);
        self.sketch.merge(other.sketch, self.counters);
    }
}

impl KeyCounts {
    /// Counts the key of each row. The keys are the leading `columns`, and any others are ignored.
    pub fn add(&mut self, plan: &CountPlan, columns: &[ArrayRef]) -> Result<()> {
        let (columns, weights) = distinct(&columns[..plan.types.len()])?;
        self.add_weighted(plan, &columns, weights.as_deref())
    }

    /// Counts each row of the key `columns` as many times as its weight, or once if `weights` is `None`.
    pub fn add_weighted(
        &mut self,
        plan: &CountPlan,
        columns: &[ArrayRef],
        weights: Option<&[u64]>,
    ) -> Result<()> {
        let (rows, hashes) =
            (keys::encode(columns)?, hash::hashes::<Murmur3>(columns, &plan.types)?);
        self.partition_rows.resize(plan.partitions, 0);
        self.counters = plan.counters;
        let mut weight = 0;
        let mut keys = hashes.into_iter().zip(&rows).enumerate().peekable();
        while let Some((row, (hash, key))) = keys.next() {
            weight += weights.map_or(1, |weights| weights[row]);
            // A run of equal keys is counted once. The hashes spare most other keys a comparison.
            if keys.peek().is_some_and(|(_, next)| *next == (hash, key)) {
                continue;
            }
            self.partition_rows[(hash as i32).rem_euclid(plan.partitions as i32) as usize] +=
                weight;
            match key.data() {
                short if short.len() <= MAX_KEY_BYTES => {
                    self.sketch.add(short, weight, plan.counters)
                }
                long => self.sketch.add(
                    &abridged(long, &plan.texts(columns, row)?),
                    weight,
                    plan.counters,
                ),
            }
            weight = 0;
        }
        Ok(())
    }

    /// The exact number of rows that were counted.
    pub fn rows(&self) -> u64 {
        self.partition_rows.iter().sum()
    }

    /// Returns up to `count` keys, the most frequent first. Keys with equal counts are ordered by their encoding.
    pub fn top(&self, count: usize, plan: &CountPlan) -> Result<Vec<Counted>> {
        let converter = RowConverter::new(
            plan.types.iter().map(|data_type| SortField::new(data_type.to_arrow())).collect(),
        )?;
        let counted = self.sketch.top(count).into_iter().map(|(key, lower)| {
            let key = match key.len() {
                ..=MAX_KEY_BYTES => {
                    plan.texts(&converter.convert_rows([converter.parser().parse(&key)])?, 0)?
                }
                _ => texts_in(&key),
            };
            Ok(Counted { key, lower, upper: lower + self.sketch.slack() })
        });
        counted.collect()
    }
}

impl CountPlan {
    fn texts(&self, columns: &[ArrayRef], row: usize) -> Result<Vec<Option<String>>> {
        let text = |(column, data_type): (&ArrayRef, &DataType)| {
            let (value, mut text) = (column.slice(row, 1), Vec::new());
            let spell = iso_speller(&value, data_type, &self.zone)
                .or_else(|| nested_speller(&value, data_type, &self.zone));
            let spell =
                spell.ok_or_else(|| Error::Unsupported(format!("counting keys of {data_type}")))?;
            if value.logical_null_count() > 0 {
                return Ok(None);
            }
            spell(0, &mut text);
            let (shown, rest) = text.split_at(text.len().min(SHOWN_BYTES));
            let shown = if *data_type == DataType::Binary {
                shown.escape_ascii().to_string()
            } else {
                String::from_utf8_lossy(shown).into()
            };
            Ok(Some(if rest.is_empty() {
                shown
            } else {
                format!("{}…", shown.trim_end_matches(char::REPLACEMENT_CHARACTER))
            }))
        };
        columns.iter().zip(&self.types).map(text).collect()
    }
}

/// Shortens a long key to a 128-bit hash followed by each column's text. 0xFF ends a text and 0xFE stands for
/// NULL, since UTF-8 has neither byte. The result is padded beyond `MAX_KEY_BYTES`, so that its length marks
/// it as abridged.
fn abridged(key: &[u8], texts: &[Option<String>]) -> Vec<u8> {
    let mut bytes: Vec<_> = [1, 2]
        .into_iter()
        .flat_map(|seed| FixedState::with_seed(seed).hash_one(key).to_le_bytes())
        .collect();
    texts.iter().for_each(|text| {
        bytes.extend(text.as_ref().map_or(&[0xFE][..], String::as_bytes).iter().chain(&[0xFF]))
    });
    bytes.resize(bytes.len().max(MAX_KEY_BYTES + 1), 0);
    bytes
}

fn texts_in(abridged: &[u8]) -> Vec<Option<String>> {
    let texts = abridged[HASH_BYTES..]
        .split_inclusive(|&byte| byte == 0xFF)
        .filter_map(|text| text.strip_suffix(&[0xFF]));
    texts.map(|text| str::from_utf8(text).ok().map(Into::into)).collect()
}

/// Removes the duplicates from a single string column with few distinct views. Equal strings from a
/// dictionary have equal views, so they are counted without reading their bytes. Returns the remaining rows
/// and their weights, or else the columns unchanged and `None`.
fn distinct(columns: &[ArrayRef]) -> Result<(Vec<ArrayRef>, Option<Vec<u64>>)> {
    let whole = || Ok((columns.to_vec(), None));
    let Some(strings) = columns
        .first()
        .and_then(|column| column.as_binary_view_opt())
        .filter(|_| columns.len() == 1)
    else {
        return whole();
    };
    let mut seen = foldhash::HashMap::<_, (u32, u64)>::default();
    for (row, view) in strings.views().iter().enumerate() {
        seen.entry(strings.is_valid(row).then_some(*view)).or_insert((row as u32, 0)).1 += 1;
        if seen.len() > strings.len() / 8 {
            return whole();
        }
    }
    let (rows, weights): (Vec<_>, _) = seen.into_values().unzip();
    Ok((take_arrays(columns, &UInt32Array::from(rows), None)?, Some(weights)))
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;
    use std::sync::Arc;

    use arrow::array::{BinaryViewArray, Float64Array};
    use rand::prelude::*;

    use super::*;

    fn plan(data_type: DataType, counters: usize) -> CountPlan {
        CountPlan { types: vec![data_type], counters, partitions: 7, zone: Zone::utc() }
    }

    #[test]
    fn the_bounds_hold_for_any_input_and_any_order_of_merging() {
        let plan = plan(DataType::Double, 32);
        for seed in 0..24 {
            let rng = &mut StdRng::seed_from_u64(seed);
            let (distinct, is_zipf) = (*[20.0, 5000.0f64].choose(rng).unwrap(), seed % 2 == 0);
            let special = [None, Some(f64::NAN), Some(-f64::NAN), Some(0.0), Some(-0.0)];
            let mut ranks: Vec<_> = (0..6000).map(|_| if is_zipf { distinct.powf(rng.random()) - 1.0 } else { rng.random_range(0.0..distinct) } as usize).collect();
            if seed % 3 == 0 {
                ranks.sort();
            }
            let mut exact = HashMap::<_, u64>::new();
            for &rank in &ranks {
                let text = [None, Some("NaN"), Some("NaN"), Some("0.0"), Some("0.0")]
                    .get(rank)
                    .map_or(Some(format!("{rank}.0")), |text| text.map(Into::into));
                *exact.entry(vec![text]).or_default() += 1;
            }
            let share = |ranks: &[usize]| {
                let (mut counts, values) = (
                    KeyCounts::default(),
                    ranks
                        .iter()
                        .map(|&rank| special.get(rank).copied().unwrap_or(Some(rank as f64))),
                );
                counts.add(&plan, &[Arc::new(values.collect::<Float64Array>())]).unwrap();
                counts
            };
            let mut shares: Vec<_> = ranks.chunks(rng.random_range(50..2000)).map(share).collect();
            while shares.len() > 1 {
                shares.shuffle(rng);
                let other = shares.pop().unwrap();
                shares[0] += other;
            }
            let (top, most_slack) = (
                shares[0].top(usize::MAX, &plan).unwrap(),
                if distinct < 32.0 { 0 } else { 6000 / 33 },
            );
            assert_eq!(shares[0].rows(), 6000);
            for Counted { key, lower, upper } in &top {
                assert!(
                    (*lower..=*upper).contains(&exact[key]) && upper - lower <= most_slack,
                    "seed {seed}: {key:?}"
                );
            }
            assert!(
                exact
                    .iter()
                    .all(|(key, &count)| count <= most_slack
                        || top.iter().any(|kept| kept.key == *key)),
                "seed {seed}"
            );
        }
    }

    #[test]
    fn long_keys_are_told_apart_and_cut() {
        let (plan, mut counts, long) =
            (plan(DataType::String, 8), KeyCounts::default(), "é".repeat(5000));
        let distinct =
            BinaryViewArray::from_iter([Some(long.clone() + "a"), Some(long + "b"), None]);
        let rows = arrow::compute::take(
            &distinct,
            &UInt32Array::from_iter_values((0..100).map(|row| row % 7 % 3)),
            None,
        )
        .unwrap();
        counts.add(&plan, &[rows]).unwrap();
        let top: Vec<_> = counts
            .top(9, &plan)
            .unwrap()
            .into_iter()
            .map(|counted| (counted.key[0].clone(), counted.lower))
            .collect();
        let cut = "é".repeat(100) + "…";
        assert_eq!(top, [(Some(cut.clone()), 43), (Some(cut), 29), (None, 28)]);
    }
}
