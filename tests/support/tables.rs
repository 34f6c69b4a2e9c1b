//! Tables that tests may change: copies, and new ones that are written action by action.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use serde_json::{Value, json};
use tempfile::TempDir;
use weir_engine::dv::{FileEncoder, encode};
use weir_table::{AsOf, Table};

use super::{json_lines, session};

pub struct Scratch {
    folder: TempDir,
}

impl Scratch {
    pub fn empty() -> Self {
        Self { folder: TempDir::new().unwrap() }
    }

    pub fn copy_of(table: &Path) -> Self {
        let scratch = Self::empty();
        copy_folder(table, scratch.path());
        scratch
    }

    /// Version 0 of a table that may have deletion vectors. `columns` are names and JSON types.
    pub fn create(columns: &[(&str, Value)], partition_columns: &[&str]) -> Self {
        let field = |(name, data_type): &(&str, Value)| json!({"name": name, "type": data_type, "nullable": true, "metadata": {}});
        let schema =
            json!({"type": "struct", "fields": columns.iter().map(field).collect::<Value>()});
        let features = ["deletionVectors", "timestampNtz"];
        let scratch = Self::empty();
        scratch.commit(0, &[
            json!({"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": features, "writerFeatures": features}}),
            json!({"metaData": {
                "id": "test", "format": {"provider": "parquet", "options": {}}, "schemaString": schema.to_string(),
                "partitionColumns": partition_columns, "configuration": {},
            }}),
        ]);
        scratch
    }

    /// A table for files of [`numbered`] rows.
    pub fn create_numbered() -> Self {
        Self::create(&[("id", json!("long")), ("text", json!("string"))], &[])
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.path().join(name)
    }

    pub fn commit_path(&self, version: u64) -> PathBuf {
        self.join(&format!("_delta_log/{version:020}.json"))
    }

    pub fn commit(&self, version: u64, actions: &[Value]) {
        fs::create_dir_all(self.join("_delta_log")).unwrap();
        fs::write(
            self.commit_path(version),
            actions.iter().map(|action| format!("{action}\n")).collect::<String>(),
        )
        .unwrap();
    }

    pub fn actions(&self, version: u64) -> Vec<Value> {
        json_lines(&self.commit_path(version))
    }

    pub fn open(&self) -> Table {
        Table::open(self.path().to_str().unwrap(), AsOf::Latest, &session(1)).unwrap()
    }

    /// Every file under the table's folder, with its size.
    pub fn listing(&self) -> BTreeMap<PathBuf, u64> {
        let (mut files, mut folders) = (BTreeMap::new(), vec![self.path().to_owned()]);
        while let Some(folder) = folders.pop() {
            for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                match path.metadata().unwrap() {
                    found if found.is_dir() => folders.push(path),
                    found => drop(files.insert(path, found.len())),
                }
            }
        }
        files
    }

    /// Writes a data file, and gives its `add` action.
    pub fn data_file(
        &self,
        name: &str,
        rows: &RecordBatch,
        properties: WriterPropertiesBuilder,
    ) -> Value {
        let mut writer =
            ArrowWriter::try_new(Vec::new(), rows.schema(), Some(properties.build())).unwrap();
        writer.write(rows).unwrap();
        self.add(name, &writer.into_inner().unwrap(), rows.num_rows())
    }

    pub fn add(&self, name: &str, bytes: &[u8], rows: usize) -> Value {
        fs::write(self.join(name), bytes).unwrap();
        json!({"add": {
            "path": name, "partitionValues": {}, "size": bytes.len(), "modificationTime": 0, "dataChange": true,
            "stats": json!({"numRecords": rows}).to_string(),
        }})
    }

    /// Stores a deletion vector in the table's folder, and attaches it to `add`.
    pub fn delete(
        &self,
        mut add: Value,
        number: u32,
        rows: impl IntoIterator<Item = u64>,
    ) -> Value {
        let rows: roaring::RoaringTreemap = rows.into_iter().collect();
        let (cardinality, payload, mut file) =
            (rows.len(), encode(rows).unwrap(), FileEncoder::default());
        let offset = file.append(&payload).unwrap();
        fs::write(
            self.join(&format!("deletion_vector_00000000-0000-0000-0000-{number:012x}.bin")),
            file.finish(),
        )
        .unwrap();
        add["add"]["deletionVector"] = json!({
            "storageType": "u", "pathOrInlineDv": z85::encode(u128::from(number).to_be_bytes()),
            "offset": offset, "sizeInBytes": payload.len(), "cardinality": cardinality,
        });
        add
    }

    /// Changes the first `from` in a commit, and drops the checksum file that would disagree.
    pub fn edit_commit(&self, version: u64, from: &str, to: &str) {
        let text = fs::read_to_string(self.commit_path(version)).unwrap();
        assert!(text.contains(from), "{text}");
        fs::write(self.commit_path(version), text.replacen(from, to, 1)).unwrap();
        let _ = fs::remove_file(self.commit_path(version).with_extension("crc"));
    }

    /// The first file in `folder` whose name ends so.
    pub fn find(&self, folder: &str, ending: &str) -> PathBuf {
        let paths = fs::read_dir(self.join(folder)).unwrap().map(|entry| entry.unwrap().path());
        paths.filter(|path| path.to_str().unwrap().ends_with(ending)).min().unwrap()
    }
}

impl AsRef<std::ffi::OsStr> for Scratch {
    fn as_ref(&self) -> &std::ffi::OsStr {
        self.path().as_os_str()
    }
}

/// Rows of `id` and `text`.
pub fn numbered(ids: Range<i64>) -> RecordBatch {
    let texts =
        StringArray::from_iter_values(ids.clone().map(|id| format!("the text of row {id}")));
    batch(&[("id", Arc::new(Int64Array::from_iter_values(ids))), ("text", Arc::new(texts))])
}

pub fn batch(columns: &[(&str, ArrayRef)]) -> RecordBatch {
    RecordBatch::try_from_iter(columns.iter().cloned()).unwrap()
}

/// Row groups and pages of these many rows.
pub fn layout(group_rows: usize, page_rows: usize) -> WriterPropertiesBuilder {
    WriterProperties::builder()
        .set_max_row_group_row_count(Some(group_rows))
        .set_data_page_row_count_limit(page_rows)
        .set_write_batch_size(page_rows)
}

pub fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let target = to.join(entry.file_name());
        // Not `fs::copy`, which would keep a read-only mode.
        if entry.path().is_dir() {
            copy_folder(&entry.path(), &target)
        } else {
            fs::write(target, fs::read(entry.path()).unwrap()).unwrap()
        }
    }
}
