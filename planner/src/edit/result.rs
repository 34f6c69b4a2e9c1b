//! The actions and the metrics of an UPDATE or a DELETE, matching those of Delta's own commands.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use weir_engine::exec::{FileKind, Outcome};

use super::{Edit, Method, Retired};
use crate::commit::ReadSet;
use crate::job::NewFile;
use crate::{Metrics, Result, Selection, TaskReport, Transaction};

impl Edit {
    /// Builds the transaction for a host that has run the plan over `selection` itself, as a single task.
    pub fn finish_task(
        &self,
        selection: Selection,
        outcome: Outcome,
        elapsed: Duration,
    ) -> Result<Transaction> {
        let selection = [Arc::new(selection)];
        let report = TaskReport::new(outcome, std::slice::from_ref(&self.target), &selection)?;
        self.finish(&selection[0], &report, elapsed)
    }

    /// Builds the transaction, which has no actions if no row matched. `elapsed` is the whole command's time so far.
    pub(crate) fn finish(
        &self,
        selection: &Selection,
        report: &TaskReport,
        elapsed: Duration,
    ) -> Result<Transaction> {
        let retired = Retired::new(selection, self.reads_rows.then_some(&report.totals.touched))?;
        let actions = retired.actions().chain(report.actions()).collect();
        let predicate = json!(Vec::from_iter(&self.condition)).to_string();
        let operation = if self.updates { "UPDATE" } else { "DELETE" };
        Ok(Transaction {
            parameters: json!({"predicate": predicate}),
            metrics: self.metrics(&retired, report, elapsed)?,
            reads: ReadSet::of(&self.plan, selection),
            ..Transaction::new(operation, self.target.state.clone(), actions)
        })
    }

    fn metrics(
        &self,
        retired: &Retired<'_>,
        report: &TaskReport,
        elapsed: Duration,
    ) -> Result<Metrics> {
        let (written, totals) = (|kind| report.written(kind), &report.totals);
        let bytes = |kind| written(kind).map(|file: &NewFile| file.size).sum::<u64>();
        let (files, matched) = (retired.counts(), retired.taken_rows());
        let vectors = self.method == Method::DeletionVectors;
        let copied = if vectors { 0 } else { retired.other_rows() };
        report.check_rows_written(copied + matched.filter(|_| self.updates).unwrap_or(0))?;

        let unsized_files = vectors || (self.updates && self.target.settings.deletion_vectors);
        let removed_bytes = if unsized_files { 0 } else { files.bytes };
        let total = elapsed.as_millis() as u64;
        let share = |part: Duration| {
            if vectors && !self.updates { 0 } else { totals.share_millis(part, elapsed) }
        };
        let metrics = [
            (if self.updates { "numUpdatedRows" } else { "numDeletedRows" }, matched),
            ("numCopiedRows", matched.and(Some(copied))),
            ("numAddedFiles", matched.and(Some(written(FileKind::Data).count() as u64))),
            ("numAddedBytes", Some(bytes(FileKind::Data))),
            ("numRemovedFiles", Some(files.files - if self.updates { 0 } else { files.kept })),
            // Delta's UPDATE counts its change files here too.
            (
                "numRemovedBytes",
                Some(removed_bytes.saturating_add(if self.updates {
                    bytes(FileKind::Changes)
                } else {
                    0
                })),
            ),
            ("numAddedChangeFiles", Some(written(FileKind::Changes).count() as u64)),
            ("numDeletionVectorsAdded", Some(files.kept)),
            (
                "numDeletionVectorsRemoved",
                Some(if vectors || !self.updates { files.had_vector } else { 0 }),
            ),
            ("numDeletionVectorsUpdated", Some(files.had_vector_and_kept)),
            ("executionTimeMs", Some(total)),
            ("scanTimeMs", Some(share(totals.finding))),
            ("rewriteTimeMs", Some(share(totals.working.saturating_sub(totals.finding)))),
        ];
        Ok(metrics.into_iter().filter_map(|(name, value)| Some((name, value?))).collect())
    }
}
