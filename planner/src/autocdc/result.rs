//! The actions, the manifest and the metrics of a batch.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::{Value, json};
use uuid::Uuid;
use weir_engine::autocdc::Role;
use weir_engine::edit::TouchedFile;
use weir_engine::exec::Outcome;
use weir_engine::write::FileKind;

use super::record::{FORMAT, OPERATION};
use super::{AutoCdc, DOMAIN, Manifest, Record};
use crate::actions::{Action, Domain};
use crate::commit::now_millis;
use crate::evolve::diff;
use crate::schema::declared_struct;
use crate::{DataFile, Metrics, Result, TableSchema, Transaction};

pub struct Finished {
    /// It has no actions when the batch changes nothing.
    pub transaction: Transaction,
    pub record: Record,
    pub manifest: Manifest,
    /// If so, the manifest must be stored under the record's name for it before the commit.
    pub is_manifest_new: bool,
}

type Touched<'a> = HashMap<&'a str, &'a TouchedFile>;

impl AutoCdc {
    /// `outcome` is that of all the stages. `batch` is an application's name and its batch id.
    pub fn finish(
        &self,
        outcome: &Outcome,
        batch: Option<(&str, i64)>,
        elapsed: Duration,
    ) -> Result<Finished> {
        let touched: Touched<'_> =
            outcome.touched.iter().map(|file| (file.location.as_str(), file)).collect();
        let mut actions = self.file_actions(outcome, &touched)?;
        let metrics = self.metrics(outcome, &actions, elapsed);
        let (old, state) = (self.existing.as_ref(), &self.target.state);
        if old.is_none_or(|old| old.state.metadata != state.metadata) {
            actions.insert(0, state.metadata.clone().into());
        }
        if old.is_none_or(|old| old.state.protocol != state.protocol) {
            actions.insert(0, state.protocol.clone().into());
        }

        let manifest = self.manifest(outcome, &touched);
        let past = old
            .filter(|_| !self.arguments.full_refresh)
            .and_then(|old| Some((old, old.record.as_ref()?)));
        let kept_name = past
            .filter(|(old, _)| json!(old.manifest) == json!(manifest))
            .map(|(_, record)| record.manifest.clone());
        let mut record = Record {
            format: FORMAT,
            manifest: kept_name
                .clone()
                .unwrap_or_else(|| format!("manifest-{}.json", Uuid::new_v4())),
            table_id: state.metadata.id.clone(),
            read_version: old.map(|old| old.version),
            keys: self.chosen.keys.clone(),
            tracked: self.chosen.tracked.clone(),
            batches: past.map(|(_, record)| record.batches.clone()).unwrap_or_default(),
        };
        record.batches.extend(batch.map(|(app_id, batch_id)| (app_id.into(), batch_id)));
        let accepts = past.is_some_and(|(old, _)| old.outside_change.is_some());
        if !actions.is_empty() || kept_name.is_none() || batch.is_some() || accepts {
            actions.push(
                Domain {
                    domain: DOMAIN.into(),
                    configuration: json!(record).to_string(),
                    removed: false,
                }
                .into(),
            );
        }
        let parameters = json!({
            "scdType": self.chosen.scd().to_string(),
            "keys": json!(self.chosen.keys).to_string(),
            "sequenceBy": self.arguments.sequence_by,
            "fullRefresh": self.arguments.full_refresh.to_string(),
        });
        let transaction = Transaction {
            parameters,
            metrics,
            ..Transaction::new(OPERATION, state.clone(), actions)
        };
        Ok(Finished { transaction, record, manifest, is_manifest_new: kept_name.is_none() })
    }

    fn file_actions(&self, outcome: &Outcome, touched: &Touched<'_>) -> Result<Vec<Action>> {
        let (now, mut actions) = (now_millis(), Vec::new());
        for file in self.existing.iter().flat_map(|old| &old.files) {
            let touched = touched.get(file.location.as_str()).copied();
            if touched.is_some() || self.arguments.full_refresh {
                self.target.state.check_removable()?;
                actions.extend(file.retirement(touched, now));
            }
        }
        let written = outcome.files.iter().filter(|file| file.kind != FileKind::State);
        actions.extend(written.map(|file| self.target.publish(file, None, now)));
        Ok(actions)
    }

    fn manifest(&self, outcome: &Outcome, touched: &Touched<'_>) -> Manifest {
        let kept = if outcome.survey.events == 0 {
            self.stored_files().1.to_vec()
        } else {
            self.state_files().1
        };
        let remainder = |file: DataFile| match touched.get(file.location.as_str()) {
            Some(touched) => file.with_new_vector(touched),
            None => Some(file.add),
        };
        let written = outcome.files.iter().filter(|file| file.kind == FileKind::State);
        let written = written.filter_map(|file| self.hidden.publish(file, None, now_millis()).add);
        // A source whose columns only changed their order or their case needs no commit.
        let old = self.existing.as_ref().map(|old| &old.manifest.source);
        let is_same = |old: &&Value| {
            TableSchema::of_json(old)
                .is_ok_and(|old| diff(&old.fields, &self.source.fields).is_empty())
        };
        let source =
            old.filter(is_same).cloned().unwrap_or_else(|| declared_struct(&self.source.fields));
        Manifest {
            format: FORMAT,
            source,
            files: kept.into_iter().filter_map(remainder).chain(written).collect(),
        }
    }

    /// The first ones have the names that Delta's MERGE gives them.
    fn metrics(&self, outcome: &Outcome, actions: &[Action], elapsed: Duration) -> Metrics {
        let (merged, count) = (&outcome.merged, |test: fn(&Action) -> bool| {
            actions.iter().filter(|action| test(action)).count() as u64
        });
        let written = |kind| outcome.files.iter().filter(move |file| file.kind == kind);
        let vectors =
            count(|action| action.add.as_ref().is_some_and(|add| add.deletion_vector.is_some()));
        let replaced =
            self.existing.iter().filter(|_| self.arguments.full_refresh).flat_map(|old| &old.files);
        let replaced_rows = replaced.filter_map(DataFile::live_rows).fold(0, u64::saturating_add);
        vec![
            ("numSourceRows", outcome.survey.events),
            ("numTargetRowsInserted", merged.rows(Role::Visible)),
            ("numTargetRowsUpdated", merged.rows(Role::Updated)),
            ("numTargetRowsDeleted", merged.rows(Role::Deleted).saturating_add(replaced_rows)),
            ("numTargetFilesAdded", written(FileKind::Data).count() as u64),
            ("numTargetBytesAdded", written(FileKind::Data).map(|file| file.size).sum()),
            ("numTargetFilesRemoved", count(|action| action.remove.is_some()) - vectors),
            ("numTargetChangeFilesAdded", written(FileKind::Changes).count() as u64),
            ("numTargetDeletionVectorsAdded", vectors),
            ("numEqualSequences", merged.ties),
            ("numHiddenRowsWritten", merged.rows(Role::Hidden)),
            ("numTombstonesWritten", merged.rows(Role::Tombstone)),
            ("executionTimeMs", elapsed.as_millis() as u64),
        ]
    }
}
