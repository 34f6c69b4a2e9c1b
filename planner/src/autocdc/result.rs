//! The actions, the manifest and the metrics of a batch.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use serde_json::json;
use serde_json::value::to_raw_value;
use weir_engine::autocdc::{Role, SourceKind, greatest};
use weir_engine::exec::{FileKind, TouchedFile};

use super::{AutoCdc, Manifest, Record, Taken};
use crate::actions::Action;
use crate::commit::now_millis;
use crate::schema::Schema;
use crate::schema::diff::diff;
use crate::target_record::{FORMAT, HiddenState, OPERATION, decode_sequence, encode_sequence};
use crate::{DataFile, Finished, Metrics, Result, SOURCE_FILES, TaskReport, Transaction};

type Touched<'a> = HashMap<&'a str, &'a TouchedFile>;

impl AutoCdc {
    /// Builds the batch's transaction and its hidden state. `report` is the sum of all stages' reports.
    pub(super) fn finish(
        &self,
        report: &TaskReport,
        taken: Option<BTreeMap<String, Taken>>,
        elapsed: Duration,
    ) -> Result<Finished> {
        let batch = self.commit.batch()?;
        let touched: Touched<'_> =
            report.totals.touched.iter().map(|file| (file.location.as_str(), file)).collect();
        let mut actions = self.file_actions(report, &touched)?;
        let metrics = self.metrics(report, &actions, elapsed);
        let (old, state) = (self.existing.as_ref(), &self.target.state);
        actions.splice(0..0, state.actions_since(old.map(|old| &old.state)));

        let manifest = self.manifest(report, &touched, taken);
        let past = self.continued().and_then(|old| Some((old, old.record.as_ref()?)));
        // Only a batch of events sets the options that later batches must match. Others keep the recorded ones.
        let has_events = self.arguments.source == SourceKind::Events;
        let (sequence_by, ignore_null) = match has_events && !self.arguments.forgets {
            true => (
                Some(self.arguments.recorded_form(&self.arguments.sequence_by)?),
                Some(self.arguments.ignore_null_choice()),
            ),
            false => past.map_or((None, None), |(_, own)| {
                (own.sequence_by.clone(), own.ignore_null.clone())
            }),
        };
        let kept_name = past
            .filter(|(old, _)| json!(old.manifest) == json!(manifest))
            .map(|(_, record)| record.manifest.clone());
        let time_units = self.arguments.time_units.clone();
        let time_units = time_units.or_else(|| Some(past?.1.time_units.clone()));
        let mut record = Record {
            format: FORMAT,
            manifest: kept_name.clone().unwrap_or_else(Manifest::new_name),
            table_id: state.metadata.id.clone(),
            read_version: old.map(|old| old.version),
            keys: self.chosen.keys.clone(),
            tracked: self.chosen.tracked.clone(),
            batches: past.map(|(_, record)| record.batches.clone()).unwrap_or_default(),
            sequence_by,
            ignore_null,
            last_sequence: self.last_sequence(report)?,
            has_lost_rows: self.layout.plan.has_lost_rows,
            snapshots: self
                .layout
                .plan
                .snapshots
                .get()
                .map(|own| encode_sequence(own.sequences.clone()))
                .transpose()?,
            inherits: self.layout.inherits,
            followed: self.arguments.followed.clone().or_else(|| past?.1.followed.clone()),
            time_units: time_units.unwrap_or_default(),
        };
        record.batches.extend(batch.map(|(app_id, batch_id)| (app_id.into(), batch_id)));
        let accepts = past.is_some_and(|(old, last)| {
            let has_new_options = (&last.sequence_by, &last.ignore_null)
                != (&record.sequence_by, &record.ignore_null);
            old.outside_change.is_some()
                || last.followed != record.followed
                || (self.concerns_all_keys() && last.snapshots != record.snapshots)
                || (has_new_options && self.arguments.accept_changed_options)
        });
        if !actions.is_empty() || kept_name.is_none() || batch.is_some() || accepts {
            actions.push(record.action());
        }
        let mut parameters = json!({
            "scdType": self.chosen.scd().to_string(),
            "keys": json!(self.chosen.keys).to_string(),
            "sequenceBy": self.arguments.sequence_by,
            "fullRefresh": self.arguments.full_refresh.to_string(),
            "forget": self.arguments.forgets.to_string(),
        });
        if let Some(all) = parameters.as_object_mut().filter(|_| !has_events) {
            let name = if self.arguments.interval.is_some() { "adoptedFrom" } else { "snapshotAt" };
            let sequence = all.remove("sequenceBy");
            all.extend(sequence.map(|own| (name.into(), own)));
        }
        if !self.layout.plan.source_files.is_empty() {
            parameters[SOURCE_FILES] = json!(self.layout.plan.source_files).to_string().into();
        }
        let transaction = Transaction {
            parameters,
            metrics,
            ..Transaction::new(OPERATION, state.clone(), actions)
        };
        let hidden_state = HiddenState { record, manifest, is_manifest_new: kept_name.is_none() };
        Ok(Finished { transaction, hidden_state: Some(hidden_state) })
    }

    /// Returns the greatest sequence of all events so far, encoded. Once it is unknown for a history, it stays unknown.
    fn last_sequence(&self, report: &TaskReport) -> Result<Option<String>> {
        let earlier = self.continued().and_then(|old| old.record.as_ref()?.last_sequence.as_ref());
        let (files, state_files) = self.stored_files();
        let is_first = files.is_empty()
            && state_files.is_empty()
            && !self.layout.plan.has_lost_rows
            && self.arguments.interval.is_none();
        if self.arguments.forgets || (earlier.is_none() && !is_first) {
            return Ok(earlier.cloned());
        }
        let decode = |text: &String| decode_sequence(text, &self.layout.plan.sequence_type);
        let all: Option<Vec<_>> =
            earlier.into_iter().chain(&report.last_sequences).map(decode).collect();
        greatest(&all.unwrap_or_default())?.map(encode_sequence).transpose()
    }

    fn file_actions(&self, report: &TaskReport, touched: &Touched<'_>) -> Result<Vec<Action>> {
        let (now, mut actions) = (now_millis(), Vec::new());
        for file in self.existing.iter().flat_map(|old| &old.files) {
            let touched = touched.get(file.location.as_str()).copied();
            if touched.is_some() || self.arguments.full_refresh {
                self.target.state.check_removable()?;
                actions.extend(file.retirement(touched, now));
            }
        }
        actions.extend(report.actions());
        Ok(actions)
    }

    fn manifest(
        &self,
        report: &TaskReport,
        touched: &Touched<'_>,
        taken: Option<BTreeMap<String, Taken>>,
    ) -> Manifest {
        let is_idle =
            report.totals.survey.events == 0 && !self.concerns_all_keys() && !self.repairs_state();
        let kept = if is_idle { self.stored_files().1.to_vec() } else { self.state_files().1 };
        let remainder = |file: DataFile| match touched.get(file.location.as_str()) {
            Some(touched) => file.with_new_vector(touched),
            None => Some(file.add),
        };
        let written = report.written(FileKind::State).filter_map(|file| file.action.add.clone());
        // Keep the stored schema if only the columns' order or case changed, so that this alone causes no commit.
        let is_same = |old: &&Manifest| {
            self.arguments.forgets || diff(&old.source_fields(), &self.source.fields).is_empty()
        };
        let source = match self.existing.as_ref().map(|old| &old.manifest).filter(is_same) {
            Some(old) => old.source.clone(),
            None => to_raw_value(&Schema::of_fields(&self.source.fields)).unwrap_or_default(),
        };
        Manifest {
            format: FORMAT,
            source,
            taken: taken
                .or_else(|| Some(self.existing.as_ref()?.manifest.taken.clone()))
                .unwrap_or_default(),
            files: kept.into_iter().filter_map(remainder).chain(written).collect(),
        }
    }

    /// The metrics that Delta's MERGE also reports come first, under Delta's names.
    fn metrics(&self, report: &TaskReport, actions: &[Action], elapsed: Duration) -> Metrics {
        let merged = &report.totals.merged;
        let [inserted, updated, hidden, tombstones, deleted, unmatched] = [
            Role::Visible,
            Role::Updated,
            Role::Hidden,
            Role::Tombstone,
            Role::Deleted,
            Role::Forget,
        ]
        .map(|role| merged.rows(role));
        let count =
            |test: fn(&Action) -> bool| actions.iter().filter(|action| test(action)).count() as u64;
        let added = || report.written(FileKind::Data);
        let vectors =
            count(|action| action.add.as_ref().is_some_and(|add| add.deletion_vector.is_some()));
        let replaced =
            self.existing.iter().filter(|_| self.arguments.full_refresh).flat_map(|old| &old.files);
        let mut metrics = vec![
            ("numSourceRows", report.totals.survey.events),
            ("numTargetRowsInserted", inserted),
            ("numTargetRowsUpdated", updated),
            (
                "numTargetRowsDeleted",
                replaced.filter_map(DataFile::live_rows).fold(deleted, u64::saturating_add),
            ),
            ("numTargetFilesAdded", added().count() as u64),
            ("numTargetBytesAdded", added().map(|file| file.size).sum()),
            ("numTargetFilesRemoved", count(|action| action.remove.is_some()) - vectors),
            ("numTargetChangeFilesAdded", count(|action| action.cdc.is_some())),
            ("numTargetDeletionVectorsAdded", vectors),
            ("numEqualSequences", merged.counts.ties),
            ("numDuplicateEvents", merged.counts.duplicates),
            ("numStaleEvents", merged.counts.stale),
            ("numHiddenRowsWritten", hidden),
            ("numTombstonesWritten", tombstones),
            ("executionTimeMs", elapsed.as_millis() as u64),
        ];
        metrics.extend(self.arguments.forgets.then_some(("numKeysUnmatched", unmatched)));
        metrics
    }
}
