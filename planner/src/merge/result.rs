//! The actions and the metrics of a MERGE, matching those of Delta's own command.

use std::time::Duration;

use serde_json::{Value, json};
use weir_engine::exec::FileKind;

use super::Merge;
use crate::commit::ReadSet;
use crate::edit::Retired;
use crate::sql::{Then, When};
use crate::{Metrics, Plan, Result, Selection, TaskReport, Transaction};

impl Merge {
    /// Builds the transaction, which has no actions if nothing changes. `choosing` is the plan that selected
    /// `candidates`.
    pub(super) fn finish(
        &self,
        choosing: &Plan,
        candidates: &Selection,
        report: &TaskReport,
        elapsed: Duration,
    ) -> Result<Transaction> {
        let retired = Retired::new(candidates, Some(&report.totals.touched))?;
        // Under Spark, Delta's commit makes the append-only check, and throws its own exception.
        if retired.counts().files > 0 && !self.target.is_under_spark {
            self.old.check_removable()?;
        }
        let actions = retired.actions().chain(report.actions()).collect();
        let state = self.target.with_identity_marks(&self.numbered, report.totals.row_numbers);
        let mut transaction = Transaction {
            parameters: self.parameters(),
            metrics: self.metrics(&retired, report, elapsed)?,
            reads: ReadSet::of(choosing, candidates),
            ..Transaction::redefining("MERGE", Some(&self.old), state, actions)
        };
        transaction.record_batch(&self.commit)?;
        Ok(transaction)
    }

    fn parameters(&self) -> Value {
        let listed = |when: When| {
            let clauses = self.outlines.iter().filter(|clause| clause.when == when).map(|clause| {
                let action = match (&clause.then, when) {
                    (Then::Delete, _) => "delete",
                    (_, When::NotMatched) => "insert",
                    _ => "update",
                };
                match &clause.condition {
                    Some(condition) => json!({"predicate": condition, "actionType": action}),
                    None => json!({"actionType": action}),
                }
            });
            Value::from_iter(clauses).to_string()
        };
        json!({
            "predicate": json!([self.on.text]).to_string(),
            "matchedPredicates": listed(When::Matched),
            "notMatchedPredicates": listed(When::NotMatched),
            "notMatchedBySourcePredicates": listed(When::NotMatchedBySource),
        })
    }

    fn metrics(
        &self,
        retired: &Retired<'_>,
        report: &TaskReport,
        elapsed: Duration,
    ) -> Result<Metrics> {
        let totals = &report.totals;
        let rows = |when: When, deletes: bool| -> u64 {
            let taken = totals.clause_rows.iter().filter(|(number, _)| {
                let clause = &self.outlines[**number];
                clause.when == when && matches!(clause.then, Then::Delete) == deletes
            });
            taken.map(|(_, rows)| rows).sum()
        };
        let [[matched_updated, unmatched_updated], [matched_deleted, unmatched_deleted]] =
            [false, true].map(|deletes| {
                [When::Matched, When::NotMatchedBySource].map(|when| rows(when, deletes))
            });
        let (inserted, updated) =
            (rows(When::NotMatched, false), matched_updated + unmatched_updated);
        let (files, rewrites) = (retired.counts(), self.rewrite.is_some());
        let copied = if rewrites { retired.other_rows() } else { 0 };
        report.check_rows_written(inserted + updated + copied)?;

        let written = |kind| report.written(kind);
        let total = elapsed.as_millis() as u64;
        let finding = totals.share_millis(totals.finding, elapsed);
        Ok(vec![
            ("numSourceRows", totals.source_rows),
            ("numOutputRows", inserted + updated + copied),
            ("numTargetRowsInserted", inserted),
            ("numTargetRowsUpdated", updated),
            ("numTargetRowsDeleted", matched_deleted + unmatched_deleted),
            ("numTargetRowsCopied", copied),
            ("numTargetRowsMatchedUpdated", matched_updated),
            ("numTargetRowsMatchedDeleted", matched_deleted),
            ("numTargetRowsNotMatchedBySourceUpdated", unmatched_updated),
            ("numTargetRowsNotMatchedBySourceDeleted", unmatched_deleted),
            ("numTargetFilesAdded", written(FileKind::Data).count() as u64),
            ("numTargetFilesRemoved", files.files - files.kept),
            ("numTargetBytesAdded", written(FileKind::Data).map(|file| file.size).sum()),
            ("numTargetBytesRemoved", files.bytes - files.kept_bytes),
            ("numTargetChangeFilesAdded", written(FileKind::Changes).count() as u64),
            ("numTargetDeletionVectorsAdded", files.kept),
            ("numTargetDeletionVectorsRemoved", if rewrites { 0 } else { files.had_vector }),
            ("numTargetDeletionVectorsUpdated", files.had_vector_and_kept),
            ("executionTimeMs", total),
            ("materializeSourceTimeMs", 0),
            ("scanTimeMs", finding),
            ("rewriteTimeMs", total.saturating_sub(finding)),
        ])
    }
}
