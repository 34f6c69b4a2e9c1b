//! Summarizes a commit for `history`, in the same form whichever engine wrote it.

use std::collections::HashMap;

use serde_json::{Map, Value, json};
use weir_engine::text::write_iso_instant;
use weir_engine::time::Zone;

use crate::DataFile;
use crate::actions::{Action, Add};

/// The operation parameter in which an AutoCDC batch lists the source files that it consumed, as JSON.
pub const SOURCE_FILES: &str = "sourceFiles";

/// The names of the metrics that count inserted, updated and deleted rows. They are in lower case and without
/// underscores, so that they match both Spark's names and those of delta-rs.
const ROW_METRICS: [[&str; 2]; 3] = [
    ["numtargetrowsinserted", "numinsertedrows"],
    ["numtargetrowsupdated", "numupdatedrows"],
    ["numtargetrowsdeleted", "numdeletedrows"],
];

/// One commit, as `weir history` shows it.
#[derive(Debug, Clone, PartialEq)]
pub struct HistoryEntry {
    pub version: u64,
    /// The timestamp that time travel uses for this version, in milliseconds since 1970.
    pub timestamp: i64,
    pub operation: Option<String>,
    pub engine: Option<String>,
    pub parameters: Map<String, Value>,
    pub metrics: Map<String, Value>,
    /// The numbers of inserted, updated and deleted rows. Each is `None` if the log does not reveal it.
    pub rows: [Option<u64>; 3],
    /// The numbers of added and removed files.
    pub files: [usize; 2],
    pub source_files: Vec<String>,
    pub user_metadata: Option<String>,
    /// The commit's `commitInfo`, unchanged.
    pub info: Map<String, Value>,
}

impl HistoryEntry {
    /// Summarizes a commit from its actions. Anything missing or malformed in `commitInfo` is left empty.
    pub fn new(version: u64, timestamp: i64, actions: &[Action]) -> Self {
        let info =
            actions.iter().find_map(|action| action.commit_info.as_ref()).unwrap_or(&Value::Null);
        let text = |key: &str| info[key].as_str().map(String::from);
        let object = |key: &str| info[key].as_object().cloned().unwrap_or_default();
        let (mut parameters, mut metrics) =
            (object("operationParameters"), object("operationMetrics"));
        for value in metrics.values_mut() {
            *value = value
                .as_str()
                .and_then(|text| text.parse::<u64>().ok())
                .map_or(value.clone(), Into::into);
        }
        let source_files = parameters.shift_remove(SOURCE_FILES);
        let source_files = source_files.and_then(|list| serde_json::from_str(list.as_str()?).ok());
        let count =
            |test: fn(&Action) -> bool| actions.iter().filter(|action| test(action)).count();
        Self {
            version,
            timestamp,
            operation: text("operation"),
            engine: text("engineInfo").or_else(|| text("clientVersion")),
            rows: counted_rows(&metrics, info["operation"] == "WRITE", actions),
            parameters,
            metrics,
            files: [count(|action| action.add.is_some()), count(|action| action.remove.is_some())],
            source_files: source_files.unwrap_or_default(),
            user_metadata: text("userMetadata"),
            info: info.as_object().cloned().unwrap_or_default(),
        }
    }

    /// Formats the timestamp in ISO 8601, with the offset of `zone`.
    pub fn time(&self, zone: &Zone) -> String {
        let mut text = Vec::new();
        write_iso_instant(self.timestamp.saturating_mul(1000), zone, &mut text);
        String::from_utf8_lossy(&text).into()
    }

    /// Returns the entry's public JSON form, which the CLI and the C library share.
    pub fn to_json(&self, zone: &Zone) -> Value {
        let ([inserted, updated, deleted], [added, removed]) = (self.rows, self.files);
        let mut json = json!({
            "version": self.version,
            "timestamp": self.time(zone),
            "operation": self.operation,
            "engine": self.engine,
            "rows": {"inserted": inserted, "updated": updated, "deleted": deleted},
            "files": {"added": added, "removed": removed},
            "parameters": self.parameters,
            "metrics": self.metrics,
        });
        if !self.source_files.is_empty() {
            json["source_files"] = self.source_files.clone().into();
        }
        self.user_metadata.iter().for_each(|text| json["user_metadata"] = text.as_str().into());
        json
    }
}

/// Returns the numbers of inserted, updated and deleted rows. Only the metrics can tell them for a command that
/// rewrites files. Without such metrics, they are derived from the added and removed files.
fn counted_rows(
    metrics: &Map<String, Value>,
    is_write: bool,
    actions: &[Action],
) -> [Option<u64>; 3] {
    let metrics: HashMap<_, _> =
        metrics.iter().map(|(name, value)| (name.replace('_', "").to_lowercase(), value)).collect();
    let metric = |names: [&str; 2]| names.iter().find_map(|name| metrics.get(*name)?.as_u64());
    let [inserted, updated, deleted] = ROW_METRICS.map(metric);
    let [gained, lost] = net_rows(actions);
    match () {
        () if is_write => {
            [metric(["numoutputrows", "numaddedrows"]).or(gained), Some(0), deleted.or(lost)]
        }
        () if inserted.or(updated).or(deleted).is_some() => {
            [inserted, updated, deleted].map(|rows| rows.or(Some(0)))
        }
        () => [gained, Some(0), lost],
    }
}

/// Returns the numbers of rows that the commit's files gained and lost, from their statistics and deletion vectors.
fn net_rows(actions: &[Action]) -> [Option<u64>; 2] {
    // For each path: its physical row count, and its deleted row counts before and after (`None` when not live).
    let mut files = HashMap::<&str, (Option<u64>, [Option<u64>; 2])>::new();
    for Action { add, remove, .. } in actions.iter().filter(|action| action.changes_data()) {
        let before = remove.iter().map(|old| (0, &old.path, &old.stats, &old.deletion_vector));
        let after = add.iter().map(|new| (1, &new.path, &new.stats, &new.deletion_vector));
        for (side, path, stats, vector) in before.chain(after) {
            let add = Add {
                stats: stats.clone(),
                deletion_vector: vector.clone(),
                size: u64::MAX,
                ..Add::default()
            };
            let (file, (rows, deleted)) =
                (DataFile { add, ..DataFile::default() }, files.entry(path).or_default());
            (*rows, deleted[side]) = (rows.or(file.physical_rows()), file.deleted_rows());
        }
    }
    let gain = |from: usize, to: usize| {
        files.values().try_fold(0u64, |sum, (rows, deleted)| {
            let gained = match (deleted[from], deleted[to]) {
                (_, None) => 0,
                (Some(old), Some(new)) => old.saturating_sub(new),
                (None, Some(new)) => (*rows)?.saturating_sub(new),
            };
            sum.checked_add(gained)
        })
    };
    [gain(0, 1), gain(1, 0)]
}
