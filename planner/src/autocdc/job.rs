//! The stages of a batch.
//!
//! ```text
//! events ──┬── their keys ──▶ stored rows ──┐
//!          └────────────────────────────────┴── by key ──▶ merge ── by file ──▶ retire
//! ```

use std::collections::BTreeMap;
use std::sync::Arc;

use weir_engine::autocdc::{Slot, Snapshots, SourceKind};
use weir_engine::exec::{Overlaps, Survey};
use weir_engine::task::BroadcastPlan;

use super::stages::Stored;
use super::{AutoCdc, Taken};
use crate::target_record::decode_sequences;
use crate::write::Target;
use crate::{
    DataFile, Error, FileScan, JobPlan, JobStage, Received, Result, StageOutput, TaskReport,
    numbered,
};

impl AutoCdc {
    /// Returns the batch's stages and its commit. If `taken` is given, it replaces the manifest's list of the source
    /// files that have been read.
    pub fn job(self, taken: Option<BTreeMap<String, Taken>>) -> Result<JobPlan> {
        let batch = Arc::new(self);
        let (checked, finished) = (batch.clone(), batch.clone());
        let check_source = move |report: &TaskReport| {
            checked.check_events(&report.totals.survey)?;
            checked.take_snapshots(report)?;
            Ok(report.totals.survey.events > 0
                || checked.concerns_all_keys()
                || checked.repairs_state())
        };
        let finish = move |reports: Vec<TaskReport>, elapsed| {
            let report: TaskReport = reports.into_iter().sum();
            finished.take_snapshots(&report)?;
            check_no_overlaps(&report.totals.merged.overlaps)?;
            finished.finish(&report, taken.clone(), elapsed)
        };
        Ok(JobPlan {
            stages: batch.stages()?,
            notes: batch.notes(),
            targets: vec![batch.target.clone(), batch.hidden.clone()],
            check_source: Some(Box::new(check_source)),
            finish: Some(Box::new(finish)),
            ..JobPlan::default()
        })
    }

    fn stages(self: &Arc<Self>) -> Result<Vec<JobStage>> {
        let (plan, events) = (&self.layout.plan, self.events.clone());
        let by_key = StageOutput::by_key(plan.keys.clone());
        let events = JobStage::of_source(events, by_key.clone());
        let merge = |output| {
            Ok::<_, Error>(JobStage::of_rows("merge", self.merge_operators()?, [].into(), output))
        };
        let (visible, (small, others)) =
            (numbered(self.stored_files().0.into(), 0), self.state_files());
        let (hidden, barriers) = (numbered(others, visible.len()), self.barrier_files().to_vec());
        if [&visible, &hidden, &small, &barriers].iter().all(|files| files.is_empty()) {
            return Ok(vec![events, merge(StageOutput::Nothing)?]);
        }

        let retire = |table: &Target, files: &[DataFile]| {
            let (plan, files) =
                (self.retire_plan(table), files.iter().cloned().map(DataFile::awaiting_positions));
            FileScan::awaiting(move |_| Ok(plan.clone()), files.collect(), &table.data.root)
        };
        let retirements = vec![retire(&self.target, &visible), retire(&self.hidden, &hidden)];
        let read = |from, table: &Target, files| {
            let batch = self.clone();
            let plan = move |sent: &Received| {
                batch.stored_scan(
                    from,
                    sent.broadcast.keys.as_ref().filter(|_| !batch.concerns_all_keys()),
                )
            };
            FileScan::awaiting(plan, files, &table.data.root)
        };
        let reads = vec![
            read(Stored::Target, &self.target, visible),
            read(Stored::State, &self.hidden, hidden),
            read(Stored::SmallState, &self.hidden, small),
            read(Stored::Barriers, &self.hidden, barriers),
        ];
        let keys =
            BroadcastPlan::KeysFrom { keys: plan.keys.clone(), start: plan.column(Slot::Sequence) };
        Ok(vec![
            JobStage { broadcast: (plan.source == SourceKind::Events).then_some(keys), ..events },
            JobStage::of_files("stored rows", reads, by_key),
            merge(StageOutput::ByFile)?,
            JobStage::of_files("retire", retirements, StageOutput::Nothing),
        ])
    }

    /// Stores the sequences of all snapshots and truncates, earlier and new, in the merge plan for the later stages.
    /// Rejects an invalid snapshot, such as one with several sequences.
    fn take_snapshots(&self, report: &TaskReport) -> Result<()> {
        let (plan, is_snapshot) =
            (&self.layout.plan, self.arguments.source == SourceKind::Snapshot);
        let decode = |text: &String| {
            decode_sequences(text, &plan.sequence_type)
                .ok_or_else(|| Error::Schema("the sequences of its snapshots are damaged".into()))
        };
        let refuse = |cause: &str| {
            Err(Error::spark(
                "AUTOCDC_MICROBATCH_VALIDATION.INVALID_SNAPSHOT",
                format!("{cause}. Nothing was written"),
            ))
        };
        let mut new = report.snapshots.iter().map(decode).collect::<Result<Vec<_>>>()?;
        if is_snapshot && report.totals.survey.events == 0 {
            match &self.constant_sequence {
                _ if !self.arguments.allows_empty && !self.stored_files().0.is_empty() => {
                    return refuse(
                        "the snapshot has no rows, so it would delete every key. If that is meant, pass --allow-empty",
                    );
                }
                None if self.arguments.allows_empty => {
                    return refuse("the snapshot has no rows, so its sequence must be a constant");
                }
                constant => new = Vec::from_iter(constant.clone()),
            }
        }
        let earlier = self.continued().and_then(|old| old.record.as_ref()?.snapshots.as_ref());
        match Snapshots::new(earlier.map(decode).transpose()?, &new)? {
            Some(all) if is_snapshot && all.new_count() > 1 => refuse(&format!(
                "a snapshot has one sequence, and {} has several values",
                self.arguments.sequence_by
            )),
            Some(all) if is_snapshot && self.arguments.new_files && all.repeats() => refuse(
                "earlier files had this snapshot's sequence, so the new ones may be only a part of it. Apply all of its files together, without --new-files",
            ),
            all => {
                all.into_iter().for_each(|all| _ = plan.snapshots.set(all));
                Ok(())
            }
        }
    }

    /// Rejects a batch with a NULL key or sequence, or whose upserts lack a tracked column.
    fn check_events(&self, survey: &Survey) -> Result<()> {
        if survey.upserts > 0 && !self.chosen.untracked.is_empty() {
            let message = format!(
                "the batch lacks the tracked columns `{}`, which would be NULL in its rows. Nothing was written. If that is meant, pass --evolve",
                self.chosen.untracked.join("`, `")
            );
            return Err(Error::spark("AUTOCDC_INVALID_STATE.TRACK_HISTORY_DRIFT", message));
        }
        let first = survey.first_null.and_then(|(file, position)| {
            let (file, row) = (usize::try_from(file).ok()?, usize::try_from(position).ok()?);
            let whereabouts = match self.lines.as_ref().and_then(|lines| lines.0(file, row)) {
                Some(line) => format!("on line {line}"),
                None => format!("in row {}", row + 1),
            };
            Some(format!(", first {whereabouts} of {}", self.layout.plan.source_files.get(file)?))
        });
        let rejected = |class, counts: String| {
            let first = first.as_deref().unwrap_or_default();
            Err(Error::spark(
                class,
                format!("{counts}, of {} in the batch{first}. Nothing was written", survey.events),
            ))
        };
        if survey.null_sequences > 0 && !self.arguments.forgets {
            let counts = format!(
                "the sequence {} is NULL in {}",
                self.arguments.sequence_by,
                events(survey.null_sequences)
            );
            return rejected("AUTOCDC_MICROBATCH_VALIDATION.NULL_SEQUENCE", counts);
        }
        let null_keys =
            self.chosen.keys.iter().zip(&survey.null_keys).filter(|(_, count)| **count > 0);
        let null_keys: Vec<_> = null_keys
            .map(|(key, &count)| format!("the key `{key}` is NULL in {}", events(count)))
            .collect();
        if !null_keys.is_empty() {
            return rejected("AUTOCDC_MICROBATCH_VALIDATION.NULL_KEY", null_keys.join(" and "));
        }
        Ok(())
    }

    fn notes(&self) -> Vec<String> {
        let (files, state_files) = self.stored_files();
        let summary = match &self.existing {
            None => "create the target".into(),
            Some(_) if self.arguments.full_refresh => {
                "replace the target's rows and its hidden state".into()
            }
            Some(_) => format!(
                "read the batch's keys from up to {} files, and {} of hidden state",
                files.len(),
                state_files.len()
            ),
        };
        [summary]
            .into_iter()
            .chain(self.schema_changes.iter().map(|change| format!("  {change}")))
            .collect()
    }
}

fn check_no_overlaps(Overlaps { keys, examples }: &Overlaps) -> Result<()> {
    let which = if *keys == 1 { "1 key".into() } else { format!("{keys} keys") };
    let message = format!(
        "the intervals of {which} are no history: {}. Nothing was written",
        examples.join("; ")
    );
    if *keys == 0 { Ok(()) } else { Err(Error::spark("AUTOCDC_INVALID_HISTORY", message)) }
}

fn events(count: u64) -> String {
    format!("{count} {}", if count == 1 { "event" } else { "events" })
}
