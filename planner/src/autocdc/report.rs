//! What a batch's tasks did, in a form that can cross between machines and be added up.

use serde::{Deserialize, Serialize};
use weir_engine::autocdc::{EventCounts, Role};
use weir_engine::edit::TouchedFile;
use weir_engine::exec::Outcome;
use weir_engine::write::FileKind;

use super::AutoCdc;
use super::record::encode_sequence;
use crate::Result;
use crate::actions::{Action, Add};
use crate::commit::now_millis;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Report {
    pub(super) events: u64,
    pub(super) null_sequences: u64,
    /// For each key column.
    pub(super) null_keys: Vec<u64>,
    /// The new rows that are visible, updated, hidden and tombstones, the deleted ones, and the keys
    /// to erase that had none.
    pub(super) rows: [u64; 6],
    pub(super) counts: EventCounts,
    /// The greatest sequence that each task saw, as the record stores one.
    pub(super) last_sequences: Vec<String>,
    pub(super) files: Vec<Action>,
    pub(super) state_files: Vec<Add>,
    pub(super) touched: Vec<TouchedFile>,
}

impl AutoCdc {
    pub fn report(&self, outcome: &Outcome) -> Result<Report> {
        let (state_files, files): (Vec<_>, Vec<_>) =
            outcome.files.iter().partition(|file| file.kind == FileKind::State);
        let now = now_millis();
        let last_sequences = outcome.survey.last_sequence.iter().cloned().map(encode_sequence);
        Ok(Report {
            events: outcome.survey.events,
            null_sequences: outcome.survey.null_sequences,
            null_keys: outcome.survey.null_keys.clone(),
            rows: [
                Role::Visible,
                Role::Updated,
                Role::Hidden,
                Role::Tombstone,
                Role::Deleted,
                Role::Forget,
            ]
            .map(|role| outcome.merged.rows(role)),
            counts: outcome.merged.counts,
            last_sequences: last_sequences.collect::<Result<_>>()?,
            files: files.into_iter().map(|file| self.target.publish(file, None, now)).collect(),
            state_files: state_files
                .into_iter()
                .filter_map(|file| self.hidden.publish(file, None, now).add)
                .collect(),
            touched: outcome.touched.clone(),
        })
    }
}

impl std::iter::Sum for Report {
    fn sum<I: Iterator<Item = Self>>(reports: I) -> Self {
        reports.fold(Self::default(), |mut sum, report| {
            let add = |sums: &mut [u64], counts: &[u64]| {
                sums.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count)
            };
            sum.null_keys.resize(sum.null_keys.len().max(report.null_keys.len()), 0);
            add(&mut sum.null_keys, &report.null_keys);
            add(&mut sum.rows, &report.rows);
            sum.events += report.events;
            sum.null_sequences += report.null_sequences;
            sum.counts += report.counts;
            sum.last_sequences.extend(report.last_sequences);
            sum.files.extend(report.files);
            sum.state_files.extend(report.state_files);
            sum.touched.extend(report.touched);
            sum
        })
    }
}
