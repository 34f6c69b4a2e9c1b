//! The actions and the metrics of a write, matching those of Delta's own command.

use std::collections::BTreeSet;

use serde_json::json;
use weir_engine::exec::FileKind;

use super::Insert;
use crate::actions::Action;
use crate::commit::{ReadSet, now_millis};
use crate::write::PartitionSet;
use crate::{DataFile, Metrics, Result, TaskReport, Transaction, WriteMode};

impl Insert {
    /// Builds the transaction, which has no actions if nothing changes. `report` is the writing stage's, and `deleted`
    /// is the transaction of the DELETE that `replace_where` implies.
    pub(super) fn finish(
        &self,
        report: &TaskReport,
        deleted: Option<Transaction>,
    ) -> Result<Transaction> {
        let (now, written) = (now_millis(), report.written(FileKind::Data));
        let mut actions: Vec<_> = report.actions().collect();
        let mut metrics = vec![
            ("numFiles", written.clone().count() as u64),
            ("numOutputRows", written.clone().map(|file| file.rows).sum()),
            ("numOutputBytes", written.map(|file| file.size).sum()),
        ];
        let reads = match (deleted, self.options.mode) {
            (Some(deleted), _) => {
                let is_kept = |name: &str| {
                    name.starts_with("num") && !["numAddedFiles", "numAddedBytes"].contains(&name)
                };
                metrics.extend(deleted.metrics.into_iter().filter(|(name, _)| is_kept(name)));
                actions.extend(deleted.actions);
                deleted.reads
            }
            (None, Some(WriteMode::Overwrite)) => {
                let (removed, reads) = self.overwritten(&actions)?;
                metrics.extend(removal_metrics(&removed));
                actions.extend(removed.iter().map(|file| file.removal(now).into()));
                reads
            }
            (None, _) => ReadSet::Nothing,
        };

        let mode = self.options.mode.map_or("ErrorIfExists".into(), |mode| format!("{mode:?}"));
        let partitions = json!(self.target.state.metadata.partition_columns).to_string();
        let mut parameters = json!({"mode": mode, "partitionBy": partitions});
        self.options
            .replace_where
            .iter()
            .for_each(|text| parameters["predicate"] = text.as_str().into());
        let state = self.target.with_identity_marks(&self.numbered, report.totals.row_numbers);
        Ok(Transaction {
            parameters,
            metrics,
            reads,
            ..Transaction::redefining("WRITE", self.old.as_ref(), state, actions)
        })
    }

    /// Returns the files that an overwrite without a condition removes, and the read set that chose them.
    fn overwritten(&self, added: &[Action]) -> Result<(Vec<&DataFile>, ReadSet)> {
        if !self.options.dynamic_partitions || self.target.data.partitions.is_empty() {
            return Ok((self.old_files.iter().collect(), ReadSet::Everything));
        }
        let new = added.iter().filter_map(|action| Some(&action.add.as_ref()?.partition_values));
        let partitions = PartitionSet::new(&self.target, self.zone.clone(), new)?;
        let mut replaced = BTreeSet::new();
        for values in
            BTreeSet::from_iter(self.old_files.iter().map(|file| &file.add.partition_values))
        {
            replaced.extend(partitions.contains(values)?.then_some(values));
        }
        let removed: Vec<_> = self
            .old_files
            .iter()
            .filter(|file| replaced.contains(&file.add.partition_values))
            .collect();
        let paths = removed.iter().map(|file| file.add.path.clone()).collect();
        Ok((removed, ReadSet::Partitions { partitions: partitions.into(), paths }))
    }
}

fn removal_metrics(removed: &[&DataFile]) -> Metrics {
    let bytes = removed.iter().fold(0, |sum, file| file.add.size.saturating_add(sum));
    let rows: Option<u64> =
        removed.iter().try_fold(0, |sum, file| file.live_rows()?.checked_add(sum));
    let metrics = [("numRemovedFiles", removed.len() as u64), ("numRemovedBytes", bytes)];
    metrics.into_iter().chain(rows.map(|rows| ("numDeletedRows", rows))).collect()
}
