//! The report of the most frequent keys, as the text and JSON that every host shows.

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use weir_engine::skew::{CountPlan, Counted, KeyCounts};
use weir_engine::text::printable;
use weir_engine::time::Zone;
use weir_engine::types::{DataType, Field};

use crate::{Error, Result};

/// Spark's default for `spark.sql.shuffle.partitions`.
pub const SHUFFLE_PARTITIONS: usize = 200;
const DEFAULT_TOP: usize = 10;
const MAX_TOP: usize = 100_000;
const LEAST_COUNTERS: usize = 2048;

/// Which keys are counted, and how many are reported.
#[derive(Debug, Clone)]
pub struct Skew {
    pub plan: CountPlan,
    names: Vec<String>,
    top: usize,
}

/// The most frequent keys with bounds on their counts, and the sizes of a shuffle's partitions.
#[derive(Debug, Clone)]
pub struct SkewReport {
    pub names: Vec<String>,
    types: Vec<DataType>,
    pub rows: u64,
    pub keys: Vec<Counted>,
    pub partitions: PartitionSizes,
}

/// The rows that a shuffle by the keys would put in its partitions.
#[derive(Debug, Clone, Serialize)]
pub struct PartitionSizes {
    count: usize,
    largest: u64,
    median: u64,
}

#[derive(Serialize)]
struct ReportJson<'a> {
    columns: &'a [String],
    rows: u64,
    keys: Vec<KeyJson>,
    partitions: &'a PartitionSizes,
}

#[derive(Serialize)]
struct KeyJson {
    key: Vec<Option<Box<RawValue>>>,
    lower: u64,
    upper: u64,
}

impl Skew {
    /// Plans a count that reports the `top` most frequent keys (10 by default) and models a shuffle into `partitions`.
    /// Fails if `top` exceeds 100,000.
    pub fn new(keys: &[Field], top: Option<usize>, partitions: usize, zone: Zone) -> Result<Self> {
        let top = top.unwrap_or(DEFAULT_TOP);
        if top > MAX_TOP {
            return Err(Error::Request(format!(
                "it asks for the top {top} keys, and the limit is {MAX_TOP}"
            )));
        }
        let (names, types) =
            keys.iter().map(|field| (field.name.clone(), field.data_type.clone())).unzip();
        Ok(Self {
            plan: CountPlan {
                types,
                counters: LEAST_COUNTERS.max(top),
                partitions: partitions.max(1),
                zone,
            },
            names,
            top,
        })
    }

    /// Builds the report from `counts`, which are the merged counts of all tasks.
    pub fn report(&self, counts: &KeyCounts) -> Result<SkewReport> {
        let mut sizes = counts.partition_rows.clone();
        sizes.resize(self.plan.partitions, 0);
        sizes.sort_unstable();
        let partitions = PartitionSizes {
            count: sizes.len(),
            largest: sizes[sizes.len() - 1],
            median: sizes[sizes.len() / 2],
        };
        let keys = counts.top(self.top, &self.plan)?;
        Ok(SkewReport {
            names: self.names.clone(),
            types: self.plan.types.clone(),
            rows: counts.rows(),
            keys,
            partitions,
        })
    }
}

impl SkewReport {
    /// Replaces every key value with a placeholder, so that users' data stays out of logs that others can read.
    pub fn hide_values(&mut self) {
        self.types.fill(DataType::String);
        self.keys.iter_mut().for_each(|counted| counted.key.fill(Some("<hidden>".into())));
    }

    /// Returns the report as JSON. Each key has a `lower` and an `upper` bound on its count.
    pub fn to_json(&self) -> String {
        // Numbers keep all their digits. JSON has no NaN or infinities, so those become strings.
        let value = |(text, data_type): (&Option<String>, &DataType)| {
            let bare =
                text.clone().filter(|_| data_type.is_numeric() || *data_type == DataType::Boolean);
            bare.and_then(|text| RawValue::from_string(text).ok())
                .or_else(|| to_raw_value(text.as_ref()?).ok())
        };
        let keys = self.keys.iter().map(|Counted { key, lower, upper }| KeyJson {
            key: key.iter().zip(&self.types).map(value).collect(),
            lower: *lower,
            upper: *upper,
        });
        serde_json::to_string(&ReportJson {
            columns: &self.names,
            rows: self.rows,
            keys: keys.collect(),
            partitions: &self.partitions,
        })
        .unwrap_or_default()
    }

    /// Returns a heading, then one line for each key. Values are escaped, so that none can break a line.
    pub fn lines(&self) -> Vec<String> {
        let line = |Counted { key, lower, upper }: &Counted| {
            let values = self
                .names
                .iter()
                .zip(key)
                .map(|(name, text)| format!("{name}: {}", text.as_deref().unwrap_or("null")));
            let bound = if lower == upper { String::new() } else { format!(" to {upper}") };
            printable(
                format!(
                    "{} = {lower}{bound} ({}%)",
                    Vec::from_iter(values).join(","),
                    self.percent(*lower)
                )
                .as_bytes(),
            )
        };
        let heading = format!("Column value counts after processing {} rows", self.rows);
        [heading].into_iter().chain(self.keys.iter().map(line)).collect()
    }

    /// Returns `rows` as a percentage of all counted rows, rounded down.
    pub fn percent(&self, rows: u64) -> u64 {
        (u128::from(rows) * 100 / u128::from(self.rows.max(1))) as u64
    }
}

impl std::fmt::Display for PartitionSizes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { count, largest, median } = *self;
        write!(f, "Of {count} shuffle partitions, the largest would have {largest} rows")?;
        match median {
            0 => write!(f, ", and at least half would have none"),
            _ => write!(f, ": {:.1} times the median of {median}", largest as f64 / median as f64),
        }
    }
}
