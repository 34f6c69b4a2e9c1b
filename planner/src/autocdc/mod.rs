//! Plans one batch of AutoCDC. `job.rs` lists its stages, and `result.rs` builds its commit.

mod arguments;
mod columns;
mod envelope;
mod events;
mod job;
mod layout;
mod outside;
mod result;
mod selection;
mod stages;
mod target;

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::ArrayRef;
use weir_engine::autocdc::{AbsentField, SourceKind};
use weir_engine::expr::Expr;
use weir_engine::types::{DataType, name_key};

pub use crate::request::Envelope;
pub use crate::target_record::{
    DOMAIN, HiddenState, MISSING_STATE, Manifest, Record, STATE_FOLDER, SourceVersion, Taken,
    TimeUnits,
};
pub use arguments::AutoCdcOptions;
pub use columns::PRESENT;
pub use outside::{LaterCommit, RESTORES_STATE, changed_paths};
pub use target::Existing;

use crate::schema::diff::SchemaChange;
use crate::scope::index_of;
use crate::sql::{Builder, Clock};
use crate::target_record::decode_sequence;
use crate::write::Target;
use crate::{
    CommitOptions, DataFile, Error, Lines, Plan, Presence, Request, Result, TableSchema, TableState,
};
use arguments::Chosen;
use columns::is_orderable;
use events::{Events, Origins};
use layout::MergeLayout;
use target::Barriers;

/// Hidden state files are compacted once this many are in one size tier. Each row is then rewritten only a few times,
/// and a batch opens few files.
const FILES_PER_TIER: usize = 8;
const SMALLEST_TIER_BYTES: u64 = 8 << 10;
/// A hidden state file of at least this size is not compacted until most of its rows are deleted.
const SETTLED_BYTES: u64 = 32 << 20;

/// A planned batch of AutoCDC, `adopt` or `forget`.
#[derive(Debug, Clone)]
pub struct AutoCdc {
    /// The scan of the source. If the source is not a table, the host supplies rows with this scan's columns.
    pub events: Plan,
    arguments: AutoCdcOptions,
    chosen: Chosen,
    /// For each chosen column, what it is computed from.
    origins: Vec<Origins>,
    lines: Option<Lines>,
    barriers: Barriers,
    /// The sequence, if it is a constant.
    constant_sequence: Option<ArrayRef>,
    /// The schema that the manifest records, so that later text sources are read with the same columns.
    source: TableSchema,
    existing: Option<Existing>,
    /// The target as it will be after the batch, and its hidden state, which is written as a separate table.
    target: Target,
    hidden: Target,
    schema_changes: Vec<SchemaChange>,
    layout: MergeLayout,
    clock: Clock,
    commit: CommitOptions,
}

impl AutoCdc {
    /// Plans a batch for the target at `root`. Fails if the options or the source do not fit the existing target.
    ///
    /// A new schema contains random names. A host that plans the batch more than once must therefore pass the first
    /// plan's [`state`](Self::state) to the others as `settled`.
    pub fn new(
        request: &Request,
        given: AutoCdcOptions,
        source: TableSchema,
        existing: Option<Existing>,
        settled: Option<TableState>,
        root: &str,
    ) -> Result<Self> {
        let clock = request.clock()?;
        let build = Builder::new(&clock);
        let mut events = Events::new(&source, &given, build)?;
        let (mut sequence, sequence_by) = events.sequence(build)?;
        let mut arguments = given.clone();
        arguments.sequence_by = sequence_by;
        if arguments.source == SourceKind::History
            && existing.as_ref().is_some_and(|old| old.record.is_some() || !old.files.is_empty())
        {
            return Err(Error::Request(
                "the target has a history already. Name a new or empty folder".into(),
            ));
        }
        let continued = existing.as_ref().filter(|_| !arguments.full_refresh);
        // An INT literal as a snapshot's sequence is cast to the stored sequences' integer type, or else to BIGINT.
        if arguments.source == SourceKind::Snapshot
            && sequence.as_literal().is_some()
            && sequence.data_type == DataType::Int
        {
            let stored = continued.map(Existing::sequence_type).transpose()?.flatten();
            sequence = build
                .cast(sequence, &stored.filter(DataType::is_integral).unwrap_or(DataType::Long))?;
        }
        let stored = continued.map(Existing::own_columns).transpose()?.unwrap_or_default();
        let mut chosen = arguments.choose(events.fields(), &stored)?;
        let origins = chosen.columns.iter().map(|field| events.origins(&field.name)).collect();
        check_sequence(&sequence.data_type)?;

        if let Some(existing) = continued {
            existing.check_continues(&arguments, &mut chosen, &sequence.data_type)?;
        }
        let refreshed = existing.as_ref().filter(|_| arguments.full_refresh);
        let barriers = refreshed.map_or(Ok(Barriers::Kept), |existing| {
            existing.barriers_after_refresh(&arguments, &chosen, &sequence.data_type)
        })?;
        let old = existing.as_ref().map(|existing| &existing.state);
        let (state, schema_changes) =
            target::evolved(old, &chosen, &sequence.data_type, &arguments)?;
        let mut target = Target::new(request, settled.unwrap_or(state), root)?;
        if let Some(existing) = existing.as_ref().filter(|_| !arguments.full_refresh) {
            target.spell_as(&existing.files, &clock.zone)?;
        }
        target.check_all_given(|name| crate::scope::index_of(&chosen.columns, name).is_some())?;
        let layout = MergeLayout::new(&target.schema.fields, &chosen, &arguments, continued)?;
        let hidden = target.beside(STATE_FOLDER, layout.state_fields(), &layout.plan.keys);
        let constant_sequence = sequence.as_literal().cloned();
        let events = events.into_changes(&chosen.columns, sequence, &layout, &target, &clock)?;
        let mut fields =
            if arguments.interval.is_some() { chosen.columns.clone() } else { source.fields };
        fields.retain(|field| field.name != PRESENT);

        Ok(Self {
            events,
            arguments,
            chosen,
            origins,
            barriers,
            lines: None,
            constant_sequence,
            source: TableSchema::of_fields(fields),
            existing,
            target,
            hidden,
            schema_changes,
            layout,
            clock,
            commit: request.commit.clone(),
        })
    }

    /// Plans a `forget` batch, which erases the keys that `source` lists. Fails if the table is not an AutoCDC target.
    pub fn to_forget(
        request: &Request,
        arguments: AutoCdcOptions,
        source: TableSchema,
        existing: Existing,
        root: &str,
    ) -> Result<Self> {
        existing.check_unchanged(&arguments)?;
        let (chosen, target, clock) = (
            existing.recorded()?,
            Target::new(request, existing.state.clone(), root)?,
            request.clock()?,
        );
        let layout = MergeLayout::new(&target.schema.fields, &chosen, &arguments, Some(&existing))?;
        let hidden = target.beside(STATE_FOLDER, layout.state_fields(), &layout.plan.keys);
        let sequence_type = &layout.plan.sequence_type;
        let last = existing.record.as_ref().and_then(|record| record.last_sequence.as_ref());
        let last = last.and_then(|text| decode_sequence(text, sequence_type));
        let last = last.map(|value| Expr::literal(value, sequence_type.clone()));
        let events = events::erasures(&source, last, &layout, &clock)?;
        Ok(Self {
            events,
            arguments,
            chosen,
            origins: Vec::new(),
            barriers: Barriers::Kept,
            lines: None,
            constant_sequence: None,
            source,
            existing: Some(existing),
            target,
            hidden,
            schema_changes: Vec::new(),
            layout,
            clock,
            commit: request.commit.clone(),
        })
    }

    /// Records which source files contain which columns and fields, so that SCD1 can tell a missing one from a NULL.
    /// Also records the files' locations and line numbers, for error messages.
    pub fn with_presence(mut self, presence: Presence) -> Self {
        let plan = Arc::make_mut(&mut self.layout.plan);
        for (field, origins) in
            self.chosen.columns.iter().zip(&self.origins).filter(|_| plan.tracked.is_none())
        {
            let Some(column) =
                index_of(&plan.fields, &field.name).filter(|&own| !plan.ignores_null(own))
            else {
                continue;
            };
            // Each entry is a path of field indexes under the column, the type there, and its paths in the source.
            let mut waiting =
                vec![(Vec::new(), &plan.fields[column].data_type, origins.paths.clone())];
            while let Some((path, data_type, paths)) = waiting.pop() {
                for (index, inner) in
                    data_type.inner_fields().iter().enumerate().filter(|_| origins.is_copy)
                {
                    let origin = [&paths[0][..], &[name_key(&inner.name)]].concat();
                    waiting.push(([&path[..], &[index]].concat(), &inner.data_type, vec![origin]));
                }
                let present_in = presence.files_with_any(&paths);
                plan.absent.extend(present_in.map(|present_in| AbsentField {
                    column,
                    path,
                    present_in,
                }));
            }
        }
        (plan.source_files, self.lines) = (presence.locations, presence.lines);
        self
    }

    /// Whether the hidden state must be written again, even if the batch has no events.
    fn repairs_state(&self) -> bool {
        let is_changed =
            |old: &Existing| old.outside_change.is_some() || !old.changed_files.is_empty();
        !self.barrier_files().is_empty() || self.continued().is_some_and(is_changed)
    }

    /// Whether the batch has a snapshot or a truncate, which affects every key. Valid only after `take_snapshots`.
    fn concerns_all_keys(&self) -> bool {
        self.layout.plan.snapshots.get().is_some_and(|own| own.new_count() > 0)
    }

    /// The target's protocol and metadata after the batch.
    pub fn state(&self) -> &TableState {
        &self.target.state
    }

    /// Returns the existing target whose history this batch continues. `None` for a new target or a full refresh.
    fn continued(&self) -> Option<&Existing> {
        self.existing.as_ref().filter(|_| !self.arguments.full_refresh)
    }

    /// Returns the target's data files and its hidden state files. Both are empty if the history starts here.
    fn stored_files(&self) -> (&[DataFile], &[DataFile]) {
        self.continued().map_or((&[], &[]), |existing| (&existing.files, &existing.state_files))
    }

    fn barrier_files(&self) -> &[DataFile] {
        let existing = self.existing.as_ref().filter(|_| self.barriers != Barriers::Dropped);
        existing.map_or(&[], |existing| &existing.barrier_files)
    }

    /// Splits the hidden state files into those that a batch with events compacts, and the rest. A `forget` or a repair
    /// compacts all of them, since any may hold a row that is erased or that an outside change overrules.
    fn state_files(&self) -> (Vec<DataFile>, Vec<DataFile>) {
        let files = self.stored_files().1;
        let tier = |file: &DataFile| {
            (file.add.size / SMALLEST_TIER_BYTES).checked_ilog(FILES_PER_TIER as u64)
        };
        let mut counts = BTreeMap::<_, usize>::new();
        files.iter().for_each(|file| *counts.entry(tier(file)).or_default() += 1);
        files.iter().cloned().partition(|file| {
            self.arguments.forgets
                || self.repairs_state()
                || (file.add.size < SETTLED_BYTES && counts[&tier(file)] >= FILES_PER_TIER)
                || file.deleted_rows() > file.live_rows()
        })
    }
}

fn check_sequence(data_type: &DataType) -> Result<()> {
    if let Some(name) = data_type.find_unsupported() {
        return Err(Error::unsupported(format!(
            "the type {name}, which the sequence has. Write the source with a type of Spark's"
        )));
    }
    match data_type {
        DataType::Void => Err(Error::spark(
            "AUTOCDC_MICROBATCH_VALIDATION.NULL_SEQUENCE",
            "the sequence is NULL in every event",
        )),
        _ if is_orderable(data_type) => Ok(()),
        _ => Err(Error::spark(
            "AUTOCDC_MICROBATCH_VALIDATION.NON_ORDERABLE_SEQUENCE",
            format!("the sequence is {data_type}, which has no order"),
        )),
    }
}
