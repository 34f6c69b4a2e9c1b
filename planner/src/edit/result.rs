//! The actions and the metrics of an UPDATE or a DELETE, as Delta's own commands give them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use weir_engine::edit::TouchedFile;
use weir_engine::exec::Outcome;
use weir_engine::write::FileKind;

use super::{Edit, Method};
use crate::actions::Action;
use crate::commit::{Reads, now_millis};
use crate::job::NewFile;
use crate::{DataFile, Error, Metrics, Result, Selection, TaskReport, Transaction};

/// A file that the command retires. Nothing is known of one that was not opened.
type Retired<'a> = (&'a DataFile, Option<&'a TouchedFile>);

impl Edit {
    /// For a host that has run the plan over `selection` itself, as one task.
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

    /// `elapsed` is the whole command's time so far. The transaction is empty if no row matched.
    pub(crate) fn finish(
        &self,
        selection: &Selection,
        report: &TaskReport,
        elapsed: Duration,
    ) -> Result<Transaction> {
        let files: HashMap<_, _> =
            selection.files.iter().map(|file| (&file.location, file)).collect();
        if files.len() < selection.files.len() {
            return Err(Error::unsupported(
                "changing a table whose log lists one data file twice, with different deletion vectors. Change it with Spark",
            ));
        }
        let retired: Vec<Retired<'_>> = match self.reads_rows {
            false => selection.files.iter().map(|file| (file, None)).collect(),
            true => report
                .totals
                .touched
                .iter()
                .filter_map(|touched| Some((*files.get(&touched.location)?, Some(touched))))
                .collect(),
        };
        let (now, mut actions) = (now_millis(), Vec::<Action>::new());
        for (file, touched) in &retired {
            actions.extend(file.retirement(*touched, now));
        }
        actions.extend(report.actions());
        let predicate = json!(Vec::from_iter(&self.condition)).to_string();
        let operation = if self.updates { "UPDATE" } else { "DELETE" };
        Ok(Transaction {
            parameters: json!({"predicate": predicate}),
            metrics: self.metrics(&retired, report, elapsed)?,
            reads: Reads::of(&self.plan, selection),
            ..Transaction::new(operation, self.target.state.clone(), actions)
        })
    }

    fn metrics(
        &self,
        retired: &[Retired<'_>],
        report: &TaskReport,
        elapsed: Duration,
    ) -> Result<Metrics> {
        let (written, totals) = (|kind| report.written(kind), &report.totals);
        let bytes = |kind| written(kind).map(|file: &NewFile| file.size).sum::<u64>();
        let count = |test: &dyn Fn(bool, bool) -> bool| {
            let stays = |touched: &Option<&TouchedFile>| {
                touched.is_some_and(|touched| touched.deletion_vector.is_some())
            };
            retired
                .iter()
                .filter(|(file, touched)| test(file.add.deletion_vector.is_some(), stays(touched)))
                .count() as u64
        };
        let vectors = self.method == Method::DeletionVectors;
        let matched: Option<u64> = retired
            .iter()
            .map(|(file, touched)| {
                touched.map_or(file.live_rows(), |touched| Some(touched.matched_rows))
            })
            .sum();
        let others = totals.touched.iter().map(|touched| touched.live_rows - touched.matched_rows);
        let copied = if vectors { 0 } else { others.sum() };
        let (expected, found) = (
            copied + matched.filter(|_| self.updates).unwrap_or(0),
            written(FileKind::Data).map(|file| file.rows).sum::<u64>(),
        );
        if found != expected {
            return Err(Error::spark(
                "DELTA_NUM_RECORDS_MISMATCH",
                format!("{found} rows were written in place of {expected}"),
            ));
        }

        let unsized_files = vectors || (self.updates && self.target.settings.deletion_vectors);
        let removed_bytes = if unsized_files {
            0
        } else {
            retired.iter().fold(0, |sum, (file, _)| file.add.size.saturating_add(sum))
        };
        let total = elapsed.as_millis() as u64;
        let share = |part: Duration| {
            if vectors && !self.updates {
                0
            } else {
                (total as f64 * part.div_duration_f64(totals.working)) as u64
            }
        };
        let metrics = [
            (if self.updates { "numUpdatedRows" } else { "numDeletedRows" }, matched),
            ("numCopiedRows", matched.and(Some(copied))),
            ("numAddedFiles", matched.and(Some(written(FileKind::Data).count() as u64))),
            ("numAddedBytes", Some(bytes(FileKind::Data))),
            ("numRemovedFiles", Some(count(&|_, stays| self.updates || !stays))),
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
            ("numDeletionVectorsAdded", Some(count(&|_, stays| stays))),
            (
                "numDeletionVectorsRemoved",
                Some(count(&|had_one, _| had_one && (vectors || !self.updates))),
            ),
            ("numDeletionVectorsUpdated", Some(count(&|had_one, stays| had_one && stays))),
            ("executionTimeMs", Some(total)),
            ("scanTimeMs", Some(share(totals.finding))),
            ("rewriteTimeMs", Some(share(totals.working.saturating_sub(totals.finding)))),
        ];
        Ok(metrics.into_iter().filter_map(|(name, value)| Some((name, value?))).collect())
    }
}
