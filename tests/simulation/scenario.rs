//! What a seed chooses before the run: the table, and the jobs of each process.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{AsArray, Int64Array};
use arrow::datatypes::Int64Type;
use parquet::arrow::ArrowWriter;
use rand::prelude::*;
use serde_json::{Value, json};
use weir_engine::batch::Exporter;
use weir_planner::{Command, Request, ScanRequest};
use weir_table::{AsOf, Error, Query, Table};

use super::store::Process;
use crate::support::tables::{Scratch, batch};
use crate::support::writing::field;

pub const HOUR: i64 = 3_600_000;
pub const DAY: i64 = 24 * HOUR;
const IDS: i64 = 6;

/// Each row's value, by its id.
pub type Rows = BTreeMap<i64, i64>;

#[derive(Debug)]
pub struct Scenario {
    pub root: String,
    pub start: Start,
    properties: BTreeMap<&'static str, String>,
    pub processes: Vec<Vec<Job>>,
}

/// What the folder holds at first.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Start {
    /// A table of two partitions. The log names the first one's file in this way.
    Rows(Spelling),
    /// A table that AutoCDC has still to give its columns.
    EmptyTarget,
    Nothing,
    /// The same, for jobs that create the table, from DDL or by appending.
    NothingYet,
    /// The files of two partitions, for jobs that convert them to a table.
    Unconverted,
    /// Someone's Parquet files, and no log.
    ForeignFiles,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Spelling {
    Relative,
    /// Through a link to it that has another name. The folder also has a link to its own log.
    Link,
    /// Through a mount that Weir cannot resolve.
    Mount,
}

#[derive(Debug, Clone)]
pub enum Job {
    Add {
        id: i64,
        amount: i64,
    },
    Delete {
        id: i64,
    },
    /// Adds the amount to the rows with these ids, and inserts those that are missing. With `deletes`, it
    /// deletes the first of the two if that exists. The ids are in one partition or in both.
    Merge {
        ids: [i64; 2],
        amount: i64,
        deletes: bool,
    },
    /// Events for SCD1: an id, a sequence that is also the value, and whether it is a delete.
    Apply(Vec<(i64, i64, bool)>),
    /// One row, with an id that no other job has.
    Append {
        id: i64,
    },
    /// This row takes the place of its partition's rows, or of all.
    Overwrite {
        id: i64,
        value: i64,
        reach: Reach,
    },
    Restore {
        version: usize,
    },
    /// It adds a constraint that every row keeps, or switches row tracking on.
    Alter {
        constraint: Option<i64>,
    },
    Create,
    Convert,
    Optimize,
    Vacuum {
        hours: u32,
    },
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Reach {
    Table,
    Condition,
    Partition,
}

impl Scenario {
    pub fn choose(rng: &mut StdRng, folder: &Scratch) -> Self {
        let starts = [
            (Start::Rows(Spelling::Relative), 10),
            (Start::Rows(Spelling::Link), 2),
            (Start::Rows(Spelling::Mount), 1),
            (Start::EmptyTarget, 4),
            (Start::Nothing, 2),
            (Start::NothingYet, 2),
            (Start::Unconverted, 2),
            (Start::ForeignFiles, 1),
        ];
        let start = starts.choose_weighted(rng, |(_, weight)| *weight).unwrap().0;
        let is_local =
            matches!(start, Start::Rows(Spelling::Link | Spelling::Mount)) || rng.random();
        let local = folder.path().canonicalize().unwrap().display().to_string();

        let has_vectors = start == Start::EmptyTarget || rng.random();
        let mut pick = |values: &[&str]| values.choose(rng).unwrap().to_string();
        let properties = BTreeMap::from([
            ("delta.enableDeletionVectors", has_vectors.to_string()),
            ("delta.enableChangeDataFeed", pick(&["false", "false", "true"])),
            ("delta.checkpointInterval", pick(&["1", "2", "2", "10"])),
            ("delta.logRetentionDuration", pick(&["0 seconds", "0 seconds", "1 hour", "30 days"])),
            ("delta.deletedFileRetentionDuration", pick(&["0 seconds", "1 hour", "1 week"])),
        ]);
        let mut serial = 0;
        let mut jobs = |rng: &mut StdRng| {
            (0..rng.random_range(1..=3)).map(|_| Job::choose(rng, start, &mut serial)).collect()
        };
        let processes = (0..3).map(|_| jobs(rng)).collect();
        let root = if is_local { local } else { "gs://bucket/table".into() };
        Self { root, start, properties, processes }
    }

    /// Most of its jobs change a row or two, so that they race within files.
    pub fn choose_races(rng: &mut StdRng, folder: &Scratch) -> Self {
        let (start, mut serial) = (Start::Rows(Spelling::Relative), 0);
        let mut job = |rng: &mut StdRng| match rng.random_range(0..6) {
            0 => Job::choose(rng, start, &mut serial),
            kind => {
                serial += 1;
                // Some ids are new, so that two jobs insert one key.
                let (id, step) = (rng.random_range(-2..IDS), rng.random_range(1..3));
                let (ids, amount) =
                    ([id, id - step].map(|id| id.rem_euclid(1000)), 1 << (serial - 1));
                match kind {
                    1 => Job::Add { id: ids[0], amount },
                    2 => Job::Delete { id: ids[0] },
                    _ => Job::Merge { ids, amount, deletes: rng.random_ratio(1, 4) },
                }
            }
        };
        let processes = (0..3).map(|_| (0..2).map(|_| job(rng)).collect()).collect();
        let mut scenario = Self { start, processes, ..Self::choose(rng, folder) };
        scenario
            .properties
            .insert("delta.enableDeletionVectors", rng.random_ratio(3, 4).to_string());
        scenario
    }

    pub fn first_rows(&self) -> Rows {
        (0..IDS)
            .filter(|_| matches!(self.start, Start::Rows(_) | Start::Unconverted))
            .map(|id| (id, 0))
            .collect()
    }

    pub fn set_up(&self, process: &Process) {
        let at = |path: &str| format!("{}/{path}", self.root);
        let (mut fields, mut files) =
            (vec![field("id", "long"), field("value", "long")], Vec::new());
        match self.start {
            Start::Nothing | Start::NothingYet => return,
            Start::ForeignFiles => {
                let path =
                    "day=1/part-00000-3f1c2a9e-7b1d-4c55-9a10-0e6d2f8b4c71.c000.snappy.parquet";
                return process.put_foreign(&at(path), data_file(0));
            }
            Start::Unconverted => {
                return (0..2).for_each(|part| {
                    process.put(&at(&format!("part={part}/first.parquet")), data_file(part))
                });
            }
            Start::EmptyTarget => {}
            Start::Rows(spelling) => {
                fields.push(field("part", "long"));
                let first = match spelling {
                    Spelling::Relative => "part=0/first.parquet",
                    Spelling::Link => "alias.parquet",
                    Spelling::Mount => "dbfs:/mnt/table/part=0/first.parquet",
                };
                process.link("dbfs:/mnt/table", &self.root);
                if spelling == Spelling::Link {
                    process.link(&at("alias.parquet"), &at("part=0/first.parquet"));
                    process.link(&at("log"), &at("_delta_log"));
                }
                for (part, path) in [(0, first), (1, "part=1/first.parquet")] {
                    let bytes = data_file(part);
                    files.push(json!({"add": {
                        "path": path, "partitionValues": {"part": part.to_string()}, "size": bytes.len(),
                        "dataChange": true, "stats": json!({"numRecords": IDS / 2}).to_string(),
                    }}));
                    process.put(&at(&format!("part={part}/first.parquet")), bytes);
                }
            }
        }
        let features = ["deletionVectors", "changeDataFeed"];
        let head = [
            json!({"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": ["deletionVectors"], "writerFeatures": features}}),
            json!({"metaData": {
                "id": "simulated", "format": {"provider": "parquet", "options": {}}, "configuration": self.properties,
                "partitionColumns": Vec::from_iter((!files.is_empty()).then_some("part")),
                "schemaString": json!({"type": "struct", "fields": fields}).to_string(),
            }}),
        ];
        let lines: String = head.iter().chain(&files).map(|action| format!("{action}\n")).collect();
        process.put(&at(&format!("_delta_log/{:020}.json", 0)), lines.into());
    }

    /// Whether a job may fail in this way although its storage did not.
    pub fn explains(&self, job: &Job, error: &Error) -> bool {
        let is_out_of_reach = [
            "VERSION_NOT_FOUND",
            "RETENTION_DURATION",
            "cannot be restored",
            "If VACUUM removed it",
        ]
        .iter()
        .any(|cause| error.to_string().contains(cause));
        match self.start {
            _ if matches!(job, Job::Restore { .. }) && is_out_of_reach => true,
            Start::Rows(Spelling::Mount) => matches!(error, Error::Unproved { .. }),
            Start::NothingYet if matches!(job, Job::Create) => {
                error.to_string().contains("is a table already")
            }
            Start::Unconverted if matches!(job, Job::Append { .. }) => {
                error.to_string().contains("is in the way")
            }
            Start::Nothing | Start::NothingYet | Start::Unconverted => {
                matches!(error, Error::NotATable { .. })
            }
            Start::ForeignFiles => true,
            _ => false,
        }
    }

    /// The rows of a version, or of the latest.
    pub fn read(&self, version: Option<u64>, process: &Process) -> Result<Rows, String> {
        let read = || -> weir_table::Result<_> {
            let as_of = version.map_or(AsOf::Latest, AsOf::Version);
            let table = Table::open(&self.root, as_of, &process.session())?;
            let query = Query::plan(&table, &Request::new(Command::Scan(ScanRequest::default())))?;
            let mut rows = Vec::new();
            for batch in query.run(Exporter::new(query.output()))? {
                let batch = batch?;
                let [ids, values] =
                    [0, 1].map(|column| batch.column(column).as_primitive::<Int64Type>());
                rows.extend(ids.values().iter().copied().zip(values.values().iter().copied()));
            }
            Ok(rows)
        };
        let rows = read().map_err(|error| error.to_string())?;
        let distinct = Rows::from_iter(rows.clone());
        if distinct.len() == rows.len() { Ok(distinct) } else { Err(format!("doubled: {rows:?}")) }
    }
}

impl Job {
    /// `serial` counts the changes chosen so far, so that no two have the same effect.
    fn choose(rng: &mut StdRng, start: Start, serial: &mut i64) -> Self {
        let mut next = || std::mem::replace(serial, *serial + 1);
        let id = rng.random_range(0..IDS);
        match (rng.random_range(0..16), start) {
            (0..4, _) => Self::Vacuum { hours: *[0, 0, 1, 168].choose(rng).unwrap() },
            (4, _) => Self::Optimize,
            (5..7, _) => Self::Restore { version: rng.random_range(0..3) },
            (7, Start::Rows(_)) => Self::Alter { constraint: rng.random::<bool>().then(next) },
            (8, Start::Rows(_)) => Self::Delete { id },
            (9..11, Start::Rows(_)) => {
                let reach =
                    *[Reach::Table, Reach::Condition, Reach::Partition].choose(rng).unwrap();
                Self::Overwrite { id, value: 1 << next(), reach }
            }
            (7..10, Start::NothingYet) => Self::Create,
            (7..13, Start::Unconverted) => Self::Convert,
            (11..13, Start::Rows(_)) | (13, Start::Unconverted) | (_, Start::NothingYet) => {
                Self::Append { id: IDS + next() }
            }
            (_, Start::Rows(_) | Start::Unconverted) => Self::Add { id, amount: 1 << next() },
            _ => {
                let mut event = |_| {
                    let sequence = rng.random_range(0..10) * 100 + next();
                    (rng.random_range(0..3), sequence, rng.random_ratio(1, 3))
                };
                Self::Apply((0..2).map(&mut event).collect())
            }
        }
    }

    pub fn request(&self, process: &Process) -> Request {
        let row = |id: &i64| format!("part = {} AND id = {id}", id % 2);
        let write = |id: i64, value: i64, mode: &str| {
            let source = format!("gs://bucket/rows/{}.csv", process.job());
            process.put(&source, format!("id,value,part\n{id},{value},{}\n", id % 2).into());
            json!({"write": {"source": source, "mode": mode, "partition_by": ["part"]}})
        };
        let mut request: Value = match self {
            Self::Append { id } => write(*id, 0, "append"),
            Self::Overwrite { id, value, reach } => {
                let mut request = write(*id, *value, "overwrite");
                match reach {
                    Reach::Table => {}
                    Reach::Condition => {
                        request["write"]["replace_where"] = format!("id % 2 = {}", id % 2).into()
                    }
                    Reach::Partition => request["write"]["dynamic_partitions"] = true.into(),
                }
                request
            }
            Self::Restore { version } => json!({"restore": {"version": version}}),
            Self::Alter { constraint: Some(number) } => {
                json!({"alter": {"add_constraints": {format!("rule{number}"): "value >= 0"}}})
            }
            Self::Alter { constraint: None } => {
                json!({"alter": {"set": {"delta.enableRowTracking": "true"}}})
            }
            Self::Add { id, amount } => {
                json!({"update": {"set": [format!("value = value + {amount}")], "where": row(id)}})
            }
            Self::Delete { id } => json!({"delete": {"where": row(id)}}),
            Self::Merge { ids, amount, deletes } => {
                let source = format!("gs://bucket/rows/{}.csv", process.job());
                let lines = ids.map(|id| format!("{id},{amount},{}\n", id % 2));
                process.put(&source, format!("id,value,part\n{}", lines.concat()).into());
                json!({"merge": {"source": source, "keys": ["id"], "when": [
                    format!("MATCHED AND s.id = {} AND {deletes} THEN DELETE", ids[0]),
                    "MATCHED THEN UPDATE SET value = t.value + s.value",
                    "NOT MATCHED THEN INSERT *",
                ]}})
            }
            Self::Apply(events) => {
                let source = format!("gs://bucket/events/{}.csv", process.job());
                let lines = events.iter().map(|(id, value, gone)| format!("{id},{value},{gone}\n"));
                process.put(&source, format!("id,value,gone\n{}", String::from_iter(lines)).into());
                json!({"autocdc": {
                    "source": source, "scd": 1, "keys": ["id"], "sequence_by": "value",
                    "delete_when": "gone", "except_columns": ["gone"],
                }})
            }
            Self::Create => {
                json!({"create": {"schema": "id bigint, value bigint, part bigint", "partition_by": ["part"]}})
            }
            Self::Convert => json!({"convert": {"partition_by": "part bigint"}}),
            Self::Optimize => json!({"optimize": {"purge": true}}),
            Self::Vacuum { hours } => {
                json!({"vacuum": {"retain_hours": hours, "no_retention_check": true}})
            }
        };
        request["version"] = 1.into();
        Request::from_json(request.to_string().as_bytes()).unwrap()
    }

    /// The model: what committing this job does to the rows. `sequences` has each id's latest event.
    /// The ledger, which has the earlier versions, models a restore.
    pub fn apply(&self, rows: &mut Rows, sequences: &mut BTreeMap<i64, i64>) {
        match self {
            Self::Add { id, amount } => _ = rows.entry(*id).and_modify(|value| *value += amount),
            Self::Delete { id } => _ = rows.remove(id),
            Self::Merge { ids, amount, deletes } => {
                for id in ids {
                    if !(*deletes && *id == ids[0] && rows.remove(id).is_some()) {
                        *rows.entry(*id).or_default() += amount;
                    }
                }
            }
            Self::Apply(events) => {
                for &(id, sequence, is_delete) in events {
                    if sequences.get(&id).is_none_or(|&latest| latest < sequence) {
                        sequences.insert(id, sequence);
                        _ = if is_delete { rows.remove(&id) } else { rows.insert(id, sequence) };
                    }
                }
            }
            Self::Append { id } => _ = rows.insert(*id, 0),
            Self::Overwrite { id, value, reach } => {
                rows.retain(|other, _| *reach != Reach::Table && other % 2 != id % 2);
                rows.insert(*id, *value);
            }
            Self::Create
            | Self::Convert
            | Self::Restore { .. }
            | Self::Alter { .. }
            | Self::Optimize
            | Self::Vacuum { .. } => {}
        }
    }
}

/// The rows whose ids leave the remainder `part`.
fn data_file(part: i64) -> Vec<u8> {
    let ids = Int64Array::from_iter_values((part..IDS).step_by(2));
    let values = Int64Array::from_value(0, ids.len());
    let rows = batch(&[("id", Arc::new(ids)), ("value", Arc::new(values))]);
    let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), None).unwrap();
    writer.write(&rows).unwrap();
    writer.into_inner().unwrap()
}
