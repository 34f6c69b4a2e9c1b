//! Tables of accounts that Weir's own commit path creates, and commands run without a process.

use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arrow::array::{Int64Array, StringArray};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use serde_json::{Value, json};
use weir_planner::actions::Action;
use weir_planner::commit::LogHead;
use weir_planner::{Request, TableState, Transaction};
use weir_table::{Session, WriteCommand, Written, commit};

use super::session;
use super::tables::{Scratch, batch, layout};

pub const VECTORS: (&str, &str) = ("delta.enableDeletionVectors", "true");
pub const CHANGE_FEED: (&str, &str) = ("delta.enableChangeDataFeed", "true");
pub const ROW_TRACKING: (&str, &str) = ("delta.enableRowTracking", "true");
pub const TIMESTAMPS: (&str, &str) = ("delta.enableInCommitTimestamps", "true");

pub fn action(json: Value) -> Action {
    serde_json::from_value(json).unwrap()
}

pub fn field(name: &str, data_type: &str) -> Value {
    json!({"name": name, "type": data_type, "nullable": true, "metadata": {}})
}

/// The columns are `id`, `balance`, `note`, and `region`, which partitions the table.
pub fn creation(properties: &[(&str, &str)]) -> (Transaction, LogHead) {
    let mut configuration = json!({
        "delta.rowTracking.materializedRowIdColumnName": "_row-id",
        "delta.rowTracking.materializedRowCommitVersionColumnName": "_row-version",
    });
    properties.iter().for_each(|&(key, value)| configuration[key] = value.into());
    let fields = [
        field("id", "long"),
        field("balance", "long"),
        field("note", "string"),
        field("region", "string"),
    ];
    let features = [
        "deletionVectors",
        "changeDataFeed",
        "rowTracking",
        "domainMetadata",
        "inCommitTimestamp",
        "checkConstraints",
    ];
    let protocol = json!({"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": ["deletionVectors"], "writerFeatures": features});
    let metadata = json!({
        "id": "accounts", "format": {"provider": "parquet", "options": {}}, "partitionColumns": ["region"],
        "schemaString": json!({"type": "struct", "fields": fields}).to_string(), "configuration": configuration,
    });
    let state = TableState::new(
        serde_json::from_value(protocol).unwrap(),
        serde_json::from_value(metadata).unwrap(),
        None,
    );
    let actions = vec![state.protocol.clone().into(), state.metadata.clone().into()];
    (Transaction::new("CREATE TABLE", state, actions), LogHead::default())
}

impl Scratch {
    pub fn accounts(properties: &[(&str, &str)]) -> Self {
        let table = Self::empty();
        table.try_commit(creation(properties)).unwrap();
        table
    }

    /// Ids from 0 to 20 in the region `east`, and from 20 to 40 in `west`, at version 2.
    pub fn two_regions(properties: &[(&str, &str)]) -> Self {
        let table = Self::accounts(properties);
        table.append(0..20, "east");
        table.append(20..40, "west");
        table
    }

    /// Each new row has a balance of 0, and its id as its note.
    pub fn append(&self, ids: Range<i64>, region: &str) -> u64 {
        let rows = batch(&[
            ("id", Arc::new(Int64Array::from_iter_values(ids.clone()))),
            ("balance", Arc::new(Int64Array::from_iter_values(ids.clone().map(|_| 0)))),
            ("note", Arc::new(StringArray::from_iter_values(ids.clone().map(|id| id.to_string())))),
        ]);
        let length = rows.num_rows();
        let mut add = self.data_file(
            &format!("from-{}.parquet", ids.start),
            &rows,
            layout(length / 3 + 1, length / 9 + 1),
        );
        add["add"]["partitionValues"] = json!({"region": region});
        self.commit_actions(vec![action(add)])
    }

    /// The bodies of a commit's actions of one kind, such as `add`.
    pub fn of_kind(&self, version: u64, kind: &str) -> Vec<Value> {
        self.actions(version).iter().filter_map(|action| action.get(kind).cloned()).collect()
    }

    pub fn transaction(&self, actions: Vec<Action>) -> (Transaction, LogHead) {
        let (mut state, log_head) = self.open().head().unwrap();
        actions
            .iter()
            .flat_map(|action| &action.meta_data)
            .for_each(|new| state.metadata = new.clone());
        (Transaction::new("WRITE", state, actions), log_head)
    }

    pub fn commit_actions(&self, actions: Vec<Action>) -> u64 {
        let (mut transaction, log_head) = self.transaction(actions);
        transaction.readds_files = true;
        self.try_commit((transaction, log_head)).unwrap()
    }

    pub fn try_commit(
        &self,
        (transaction, log_head): (Transaction, LogHead),
    ) -> Result<u64, String> {
        let adds = transaction.actions.iter().flat_map(|action| &action.add);
        let new_files: Vec<_> =
            adds.map(|add| self.join(&add.path).display().to_string()).collect();
        let written =
            commit(self.path().to_str().unwrap(), transaction, log_head, &new_files, &session(1))
                .map_err(|error| error.to_string())?;
        assert_eq!(written.warning, None);
        Ok(written.version.unwrap())
    }

    /// `request` lacks only its version.
    pub fn plan(&self, mut request: Value, session: &Session) -> weir_table::Result<WriteCommand> {
        request["version"] = 1.into();
        WriteCommand::plan(
            self.path().to_str().unwrap(),
            &Request::from_json(request.to_string().as_bytes())?,
            session,
        )
    }

    pub fn run(&self, request: Value) -> Written {
        self.plan(request, &session(2)).unwrap().run().unwrap()
    }
}

pub fn footer(file: &Path) -> ParquetMetaData {
    ParquetMetaDataReader::new().parse_and_finish(&std::fs::File::open(file).unwrap()).unwrap()
}

pub fn update(assignment: &str, condition: &str) -> Value {
    json!({"update": {"set": [assignment], "where": condition}})
}

pub fn delete(condition: &str) -> Value {
    json!({"delete": {"where": condition}})
}

pub fn vacuum_all() -> Value {
    json!({"vacuum": {"retain_hours": 0, "no_retention_check": true}})
}

/// Makes a file or a folder look so many days old.
pub fn age(path: &Path, days: u64) {
    File::open(path)
        .unwrap()
        .set_modified(SystemTime::now() - Duration::from_secs(days * 86_400))
        .unwrap();
}
