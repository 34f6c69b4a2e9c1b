//! The stages of a batch.
//!
//! ```text
//! events ──┬── their keys ──▶ stored rows ──┐
//!          └────────────────────────────────┴── by key ──▶ merge ── by file ──▶ retire
//! ```

use std::collections::BTreeMap;
use std::sync::Arc;

use weir_engine::autocdc::{Slot, Survey};
use weir_engine::exec::{BroadcastPlan, OperatorPlan};

use super::stages::Stored;
use super::{AutoCdc, Taken};
use crate::write::Target;
use crate::{
    DataFile, Error, FileScan, JobPlan, JobStage, Received, Result, StageOutput, TaskReport,
    numbered,
};

impl AutoCdc {
    /// `taken` replaces the manifest's list of the source's files.
    pub fn job(self, taken: Option<BTreeMap<String, Taken>>) -> Result<JobPlan> {
        let batch = Arc::new(self);
        let (checked, finished) = (batch.clone(), batch.clone());
        let check_source = move |report: &TaskReport| {
            checked.check_events(&report.totals.survey)?;
            Ok(report.totals.survey.events > 0 || checked.repairs_state())
        };
        let finish = move |reports: Vec<TaskReport>, elapsed| {
            finished.finish(&reports.into_iter().sum(), taken.clone(), elapsed)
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
        let (plan, mut events) = (&self.layout.plan, self.events.clone());
        let by_key = StageOutput::by_key(plan.keys.clone());
        events.stage.operators.push(OperatorPlan::Survey(plan.clone()));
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
            let plan = move |sent: &Received| batch.stored_scan(from, sent.broadcast.keys.as_ref());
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
            JobStage { broadcast: Some(keys), ..events },
            JobStage::of_files("stored rows", reads, by_key),
            merge(StageOutput::ByFile)?,
            JobStage::of_files("retire", retirements, StageOutput::Nothing),
        ])
    }

    /// Rejects a batch with a NULL key or sequence.
    fn check_events(&self, survey: &Survey) -> Result<()> {
        let rejected = |class, counts: String| {
            Err(Error::spark(
                class,
                format!("{counts}, of {} in the batch. Nothing was written", survey.events),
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

fn events(count: u64) -> String {
    format!("{count} {}", if count == 1 { "event" } else { "events" })
}
