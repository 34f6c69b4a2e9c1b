//! An AutoCDC target that takes its events, and shows its rows and its hidden state, as JSON.

use std::cell::Cell;
use std::fs;

use serde_json::{Map, Value, json};
use weir_table::{Session, Written};

use super::tables::{Scratch, copy_folder};
use super::writing::field;
use super::{Weir, session, weir};

pub struct Dimension {
    pub table: Scratch,
    pub sources: Scratch,
    pub files: Cell<usize>,
    /// The members of the request, but for its source.
    pub arguments: Value,
}

impl Dimension {
    /// By default SCD2 on `id` and `seq`, in which `op` marks deletes. Neither of those two is stored.
    pub fn new(schema: &str, changes: Value) -> Self {
        let mut arguments = json!({
            "scd": 2, "keys": ["id"], "sequence_by": "seq", "delete_when": "op = 'D'", "except_columns": ["seq", "op"],
            "schema": format!("id long, {schema}, seq long, op string"),
        });
        merge(&mut arguments, &changes);
        Self { table: Scratch::empty(), sources: Scratch::empty(), files: Cell::new(0), arguments }
    }

    pub fn copy(&self) -> Self {
        Self {
            table: Scratch::copy_of(self.table.path()),
            arguments: self.arguments.clone(),
            ..Self::new("", json!({}))
        }
    }

    /// `changes` are to the arguments, and its member `commit` has the commit's options.
    pub fn request(&self, events: &[Value], changes: Value) -> Value {
        let source =
            self.sources.join(&format!("{}.jsonl", self.files.replace(self.files.get() + 1)));
        fs::write(&source, events.iter().map(|event| format!("{event}\n")).collect::<String>())
            .unwrap();
        let mut arguments = self.arguments.clone();
        arguments["source"] = source.to_str().into();
        merge(&mut arguments, &changes);
        let commit = arguments.as_object_mut().unwrap().remove("commit");
        json!({"autocdc": arguments, "commit": commit})
    }

    pub fn try_apply(
        &self,
        events: &[Value],
        changes: Value,
        session: &Session,
    ) -> weir_table::Result<Written> {
        self.table.plan(self.request(events, changes), session)?.run()
    }

    #[track_caller]
    pub fn apply(&self, events: &[Value]) -> Written {
        self.apply_with(events, json!({}))
    }

    #[track_caller]
    pub fn apply_with(&self, events: &[Value], changes: Value) -> Written {
        self.try_apply(events, changes, &session(2)).unwrap()
    }

    /// Checks that the message has each of `words`, and that nothing is written.
    #[track_caller]
    pub fn refuses(&self, events: &[Value], changes: Value, words: &[&str]) {
        let files = self.table.listing();
        let message = self.try_apply(events, changes, &session(2)).unwrap_err().to_string();
        words.iter().for_each(|word| assert!(message.contains(word), "no `{word}` in: {message}"));
        assert_eq!(self.table.listing(), files);
    }

    /// With the fields of the metadata struct as columns, and without NULLs.
    pub fn rows(&self) -> Vec<Value> {
        let lift = |mut row: Value| {
            let metadata = row.as_object_mut().unwrap().remove("__spark_autocdc_metadata").unwrap();
            merge(&mut row, &metadata);
            row
        };
        sorted(json_rows(weir("scan", &self.table)).into_iter().map(lift))
    }

    pub fn manifest(&self) -> Value {
        let commits = (0..=self.table.open().version().unwrap())
            .rev()
            .flat_map(|version| self.table.actions(version));
        let domain = commits
            .map(|action| action["domainMetadata"].clone())
            .find(|domain| domain["domain"] == "weir.autocdc")
            .unwrap();
        let record: Value =
            serde_json::from_str(domain["configuration"].as_str().unwrap()).unwrap();
        serde_json::from_slice(
            &fs::read(self.table.join("_weir_autocdc").join(record["manifest"].as_str().unwrap()))
                .unwrap(),
        )
        .unwrap()
    }

    /// The hidden rows and the tombstones of an SCD2 target, in the form that Spark's tables have.
    pub fn state(&self) -> [Vec<Value>; 2] {
        let schema: Value =
            serde_json::from_str(&self.table.open().head().unwrap().0.metadata.schema_string)
                .unwrap();
        let mut columns: Vec<_> = schema["fields"]
            .as_array()
            .unwrap()
            .iter()
            .map(|field| (field["name"].as_str().unwrap(), field["type"].clone()))
            .collect();
        let sequence = columns.iter().find(|(name, _)| *name == "__START_AT").unwrap().1.clone();
        columns.retain(|(name, _)| !name.starts_with("__"));
        columns.extend([
            ("__spark_autocdc_start", sequence.clone()),
            ("__spark_autocdc_sequence", sequence),
            ("__spark_autocdc_role", json!("byte")),
        ]);
        // Under column mapping, state files have the physical names.
        let stored_name = |name| {
            schema["fields"].as_array().unwrap().iter().find(|field| field["name"] == name)?["metadata"]["delta.columnMapping.physicalName"].as_str()
        };
        let stored: Vec<_> = columns
            .iter()
            .map(|(name, data_type)| (stored_name(*name).unwrap_or(name), data_type.clone()))
            .collect();
        let copy = Scratch::create(&stored, &[]);
        copy_folder(&self.table.join("_weir_autocdc"), copy.path());
        let adds = self.manifest()["files"]
            .as_array()
            .unwrap()
            .iter()
            .map(|add| json!({"add": add}))
            .collect::<Vec<_>>();
        copy.commit(1, &[adds, vec![json!({"commitInfo": {}})]].concat());
        let mut kinds = [Vec::new(), Vec::new()];
        for row in json_rows(weir("scan", &copy)) {
            let mut row: Value = columns
                .iter()
                .zip(&stored)
                .map(|((name, _), (stored, _))| (*name, row[stored].clone()))
                .collect();
            let [start, sequence, role] = ["start", "sequence", "role"].map(|slot| {
                row.as_object_mut().unwrap().remove(&format!("__spark_autocdc_{slot}"))
            });
            let is_tombstone = role.unwrap() == 4;
            merge(
                &mut row,
                &json!({"__START_AT": start.filter(|_| !is_tombstone), "__RECORD_START_AT": sequence}),
            );
            kinds[usize::from(is_tombstone)].push(row);
        }
        kinds.map(sorted)
    }

    /// Makes an empty table first, as a user would who wants partitions or properties.
    pub fn precreate(
        &self,
        columns: &[(&str, &str)],
        partition_columns: &[&str],
        properties: Value,
    ) {
        let fields: Vec<_> =
            columns.iter().map(|(name, data_type)| field(name, data_type)).collect();
        let features = ["deletionVectors", "changeDataFeed", "checkConstraints", "appendOnly"];
        self.table.commit(0, &[
            json!({"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": ["deletionVectors"], "writerFeatures": features}}),
            json!({"metaData": {
                "id": "test", "format": {"provider": "parquet", "options": {}}, "partitionColumns": partition_columns,
                "schemaString": json!({"type": "struct", "fields": fields}).to_string(), "configuration": properties,
            }}),
        ]);
    }
}

pub fn merge(object: &mut Value, changes: &Value) {
    changes.as_object().unwrap().iter().for_each(|(name, value)| object[name] = value.clone());
}

pub fn json_rows(command: Weir) -> Vec<Value> {
    command
        .args(&["--format", "jsonl"])
        .text()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// Rows in one order, with their members in one order and without the NULL ones.
pub fn sorted(rows: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let mut rows: Vec<_> = rows.into_iter().map(without_nulls).collect();
    rows.sort_by_cached_key(Value::to_string);
    rows
}

pub fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(members) => {
            let members = members.into_iter().filter(|(_, value)| !value.is_null());
            let mut members: Map<_, _> =
                members.map(|(name, value)| (name, without_nulls(value))).collect();
            members.sort_keys();
            members.into()
        }
        Value::Array(elements) => elements.into_iter().map(without_nulls).collect(),
        other => other,
    }
}

/// Events of the key 1, from the notation `U10 a1, D20`. The letter is `c`, the digit is `p`, and a
/// dash is NULL.
pub fn events(text: &str) -> Vec<Value> {
    let event = |text: &str| {
        let (head, values) = text.split_once(' ').unwrap_or((text, ""));
        let value = |index| values.get(index..=index).filter(|&value| value != "-");
        json!({"id": 1, "op": &head[..1], "seq": head[1..].parse::<i64>().unwrap(), "c": value(0), "p": value(1)})
    };
    text.split(", ").map(event).collect()
}

/// Rows in the notation `a1[10,20)@10`, by their sequences.
pub fn spelled(mut rows: Vec<Value>) -> String {
    rows.sort_by_key(|row| row["__RECORD_START_AT"].as_i64());
    let row = |row: &Value| {
        let [start, end, own] = ["__START_AT", "__END_AT", "__RECORD_START_AT"]
            .map(|name| row.get(name).map_or(String::new(), Value::to_string));
        let [c, p] = ["c", "p"].map(|name| row[name].as_str().unwrap_or("-"));
        let inherited = row["__VERSION_MAP"]
            .as_object()
            .map(|map| map.iter().filter(|(_, authored)| **authored == false));
        let inherited = inherited.map(|entries| {
            format!("{{{}}}", entries.map(|(path, _)| path.as_str()).collect::<Vec<_>>().join(","))
        });
        if start.is_empty() {
            format!("T{own}")
        } else {
            format!("{c}{p}[{start},{end})@{own}{}", inherited.unwrap_or_default())
        }
    };
    rows.iter().map(row).collect::<Vec<_>>().join(" ")
}

pub fn metric(written: &Written, name: &str) -> u64 {
    written.metric(name).unwrap()
}

/// A target that the `weir` command feeds from files with the given text.
pub struct FileFed {
    pub table: Scratch,
    pub sources: Scratch,
    options: Vec<&'static str>,
}

impl FileFed {
    pub fn new(options: &[&'static str]) -> Self {
        Self { table: Scratch::empty(), sources: Scratch::empty(), options: options.into() }
    }

    /// A batch from a file of this name.
    pub fn batch(&self, name: &str, text: &str) -> Weir {
        fs::create_dir_all(self.sources.join(name).parent().unwrap()).unwrap();
        fs::write(self.sources.join(name), text).unwrap();
        self.batch_from(name)
    }

    pub fn batch_from(&self, name: &str) -> Weir {
        let source = self.sources.join(name);
        weir("autocdc", &self.table)
            .args(&self.options)
            .args(&["--source", source.to_str().unwrap()])
    }

    /// The lines of CSV, in order and without the header.
    pub fn lines(&self, columns: &str) -> Vec<String> {
        let text = weir("scan", &self.table).args(&["--columns", columns]).text();
        let mut lines: Vec<_> = text.lines().skip(1).map(str::to_owned).collect();
        lines.sort();
        lines
    }
}
