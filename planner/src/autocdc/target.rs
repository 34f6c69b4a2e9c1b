//! The existing target: whether a batch may continue its history, and how the batch changes its schema.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use serde::{Deserialize, Serialize};
use weir_engine::autocdc::SourceKind;
use weir_engine::exec::FileId;
use weir_engine::types::{DataType, Field, name_key, quoted};

use super::arguments::{AutoCdcOptions, Chosen};
use super::columns::{END, START, added_columns, is_own, kind_of};
use crate::actions::Metadata;
use crate::definition::{Redefinition, needs_mapping};
use crate::schema::MAPPING_MODE;
use crate::schema::diff::{ChangeKind, SchemaChange, diff};
use crate::schema::widening::widens;
use crate::scope::index_of;
use crate::settings::{STATISTICS_COLUMNS, TYPE_WIDENING};
use crate::target_record::{MISSING_STATE, Manifest, Record};
use crate::{
    DataFile, Error, Feature, KeyListFilter, Result, Schema, TableSchema, TableState, Type,
};

const INDEXED_COUNT: &str = "delta.dataSkippingNumIndexedCols";
const RESTART: &str = "Discard the history and start again with --full-refresh";

/// An existing target and its hidden state, as the host read them before the batch.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Existing {
    pub version: u64,
    pub state: TableState,
    pub files: Vec<DataFile>,
    pub record: Option<Record>,
    pub manifest: Manifest,
    /// The hidden state files that the batch continues from.
    pub state_files: Vec<DataFile>,
    /// Hidden state files in which only the forgotten keys are still valid, after a full refresh or a RESTORE.
    pub barrier_files: Vec<DataFile>,
    /// The indexes of the `files` that may have rows that no batch wrote. These files come last.
    pub changed_files: Range<FileId>,
    /// The sequence expression in the last batch's `commitInfo`, for an older record that does not store it.
    pub logged_sequence_by: Option<String>,
    /// How another writer changed the rows since the last batch, as a clause for an error message.
    pub outside_change: Option<String>,
}

impl Existing {
    /// Leaves the manifest, the hidden state files and the outside changes empty. The host fills those in next.
    pub fn new(
        version: u64,
        state: TableState,
        files: Vec<DataFile>,
        record: Option<Record>,
    ) -> Self {
        Self {
            version,
            state,
            files,
            record,
            manifest: Manifest::default(),
            state_files: Vec::new(),
            barrier_files: Vec::new(),
            changed_files: 0..0,
            logged_sequence_by: None,
            outside_change: None,
        }
    }

    /// Drops all files but those needed to plan the same stages again, so that a task's description stays small. The
    /// stages depend only on which kinds of file exist, and on how the log spells partition values.
    pub fn forget_files(&mut self) {
        let mut spellings = BTreeSet::new();
        self.files.retain(|file| spellings.insert(file.add.partition_values.clone()));
        self.state_files.truncate(1);
        self.barrier_files.truncate(1);
        self.files.iter_mut().for_each(|file| file.add.stats = None);
        self.manifest.files.clear();
        self.manifest.taken.clear();
    }

    /// Returns the columns whose types are known for a text source: the last source's, then the target's others. The
    /// number says how many of the first ones the source is taken to have, even if no line contains them.
    pub fn known_columns(&self, arguments: &AutoCdcOptions) -> Result<(Vec<Field>, usize)> {
        // A selected column may have another type than the source's column of its name.
        let own = if arguments.takes_source_as_it_is() { self.own_columns()? } else { Vec::new() };
        let own = Schema::of_fields(&own).fields();
        let mut known = self.manifest.source_fields();
        let indexes: HashMap<_, usize> =
            known.iter().map(|field| name_key(&field.name)).zip(0..).collect();
        for field in own {
            match indexes.get(&name_key(&field.name)) {
                Some(&index) => known[index] = field,
                None => known.push(field),
            }
        }
        let expected = if indexes.is_empty() { known.len() } else { indexes.len() };
        Ok((known, if arguments.full_refresh { 0 } else { expected }))
    }

    /// Returns the key columns and the tracked names from the record. Fails if the table has no record.
    pub fn recorded(&self) -> Result<Chosen> {
        let Record { keys, tracked, .. } = self.record.clone().ok_or_else(|| {
            missing_state(
                "the table is no AutoCDC target. `weir delete --keys-from` deletes from any table"
                    .into(),
            )
        })?;
        let names: Vec<_> = keys.iter().map(|key| quoted(key)).collect();
        Ok(Chosen {
            columns: KeyListFilter::fields(&TableSchema::of_delta(&self.state.metadata)?, &names)?,
            keys,
            tracked,
            ignore_null: None,
            lacking: Vec::new(),
            untracked: Vec::new(),
        })
    }

    pub(super) fn sequence_type(&self) -> Result<Option<DataType>> {
        Ok(kind_of(&TableSchema::of_delta(&self.state.metadata)?.fields)
            .map(|(_, own)| own.clone()))
    }

    /// Returns the target's data columns, without those that AutoCDC adds.
    pub(super) fn own_columns(&self) -> Result<Vec<Field>> {
        let mut fields = TableSchema::of_delta(&self.state.metadata)?.fields;
        let scd = kind_of(&fields).map_or(2, |(scd, _)| scd);
        fields.retain(|field| is_own(field, scd));
        Ok(fields)
    }

    /// Whether another writer may have deleted rows, so that a key's stored rows may not show its last event.
    pub(super) fn has_lost_rows(&self) -> bool {
        self.outside_change.is_some()
            || self.record.as_ref().map_or(!self.files.is_empty(), |record| record.has_lost_rows)
    }

    /// Returns the last batch's sequence expression and this batch's, if they are known to differ.
    fn changed_sequence(&self, arguments: &AutoCdcOptions) -> Result<Option<[String; 2]>> {
        let logged = self.logged_sequence_by.as_ref().map(|text| arguments.recorded_form(text));
        let recorded = self.record.as_ref().and_then(|record| record.sequence_by.clone());
        let new = arguments.recorded_form(&arguments.sequence_by)?;
        Ok(recorded.or(logged.and_then(Result::ok)).filter(|old| *old != new).map(|old| [old, new]))
    }

    /// Fails if the sequence or the ignore-null columns differ from the last batch's, unless the user confirms it.
    fn check_same_options(&self, arguments: &AutoCdcOptions) -> Result<()> {
        let refuse = |class, change: String| {
            let message = format!(
                "{change}. Keep to the old option, or confirm the change with --accept-changed-options"
            );
            if arguments.accept_changed_options {
                Ok(())
            } else {
                Err(Error::spark(class, message))
            }
        };
        if let Some([old, new]) =
            self.changed_sequence(arguments)?.filter(|_| arguments.source == SourceKind::Events)
        {
            let change = format!(
                "the stored events are ordered by {old}, and this batch's by {new}, whose values may not be comparable"
            );
            refuse("AUTOCDC_INVALID_STATE.SEQUENCING_DRIFT", change)?;
        }
        let record = self.record.as_ref().filter(|_| arguments.source == SourceKind::Events);
        let Some(Record { ignore_null: Some(old), keys, .. }) = record else { return Ok(()) };
        let (new, mut values) = (arguments.ignore_null_choice(), self.own_columns()?);
        values.retain(|field| !keys.iter().any(|key| name_key(key) == name_key(&field.name)));
        let [old, new] = [old, &new].map(|choice| {
            let names = values.iter().map(|field| field.name.clone());
            as_set(&names.filter(|name| choice.includes(name)).collect::<Vec<_>>())
        });
        if old != new {
            let change =
                format!("earlier batches ignored NULLs in {old}, and this one does in {new}");
            refuse("AUTOCDC_INVALID_STATE.IGNORE_NULL_DRIFT", change)?;
        }
        Ok(())
    }

    /// Decides what a full refresh can keep of the forgotten keys, given its key columns and its sequence's type.
    pub(super) fn barriers_after_refresh(
        &self,
        arguments: &AutoCdcOptions,
        chosen: &Chosen,
        sequence: &DataType,
    ) -> Result<Barriers> {
        let fields = TableSchema::of_delta(&self.state.metadata)?.fields;
        let keeps_keys =
            self.record.as_ref().is_some_and(|old| as_set(&old.keys) == as_set(&chosen.keys))
                && changed_key(&fields, chosen).is_none();
        let keeps_order = kind_of(&fields)
            .is_some_and(|(_, old)| type_name(old) == type_name(sequence))
            && self.changed_sequence(arguments)?.is_none();
        Ok(match (keeps_keys, keeps_order, arguments.accept_changed_options) {
            (true, true, _) => Barriers::Kept,
            (_, _, false) => Barriers::Refused,
            (true, false, true) => Barriers::KeysOnly,
            (false, _, true) => Barriers::Dropped,
        })
    }

    /// Fails if the target has rows but no record, or was changed by another writer, unless the user accepts that.
    pub(super) fn check_unchanged(&self, arguments: &AutoCdcOptions) -> Result<()> {
        let unrecorded = (!self.files.is_empty() && self.record.is_none())
            .then_some("has rows, but no record of the batches that made them, as after a clone");
        if let Some(cause) = unrecorded
            .or(self.outside_change.as_deref())
            .filter(|_| !arguments.accept_outside_changes)
        {
            let message = format!(
                "the target {cause}, so its rows may disagree with its hidden state. {RESTART}, or go on from the rows as they are with --accept-outside-changes"
            );
            return Err(if unrecorded.is_some() {
                missing_state(message)
            } else {
                Error::spark("AUTOCDC_INVALID_STATE.OUTSIDE_CHANGE", message)
            });
        }
        Ok(())
    }

    /// Fails unless the batch has the same SCD type, keys, sequence and tracked columns as the stored history. Tracked
    /// columns that the source lacks are added to `chosen`, so that they stay tracked.
    pub(super) fn check_continues(
        &self,
        arguments: &AutoCdcOptions,
        chosen: &mut Chosen,
        sequence: &DataType,
    ) -> Result<()> {
        let fields = TableSchema::of_delta(&self.state.metadata)?.fields;
        let has_rows = !self.files.is_empty();
        let Some((scd, old_sequence)) = kind_of(&fields) else {
            let message = format!(
                "the target has rows, and lacks the columns that AutoCDC adds. {RESTART}, which deletes them, or name another target"
            );
            return if has_rows { Err(missing_state(message)) } else { Ok(()) };
        };
        self.check_unchanged(arguments)?;
        unchanged("AUTOCDC_INVALID_STATE.SCD_TYPE_DRIFT", "the SCD type", scd, chosen.scd())?;
        if let Some(record) = &self.record {
            unchanged(
                "AUTOCDC_INVALID_STATE.KEY_SCHEMA_DRIFT",
                "the keys",
                as_set(&record.keys),
                as_set(&chosen.keys),
            )?;
        }
        if let Some(change) = changed_key(&fields, chosen) {
            let message = format!("the source would {change}, and a key cannot change. {RESTART}");
            return Err(Error::spark("AUTOCDC_INVALID_STATE.KEY_SCHEMA_DRIFT", message));
        }
        unchanged(
            "AUTOCDC_INVALID_STATE.SEQUENCING_TYPE_DRIFT",
            "the sequence's type",
            type_name(old_sequence),
            type_name(sequence),
        )?;
        self.check_same_options(arguments)?;
        let (Some(mut old), Some(new)) =
            (self.record.as_ref().and_then(|record| record.tracked.clone()), &mut chosen.tracked)
        else {
            return Ok(());
        };
        // A column is NULL in all events that lack it, so tracking it opens no extra history rows among them.
        let lacking = Vec::from_iter(
            old.iter().filter(|name| index_of(&chosen.columns, name).is_none()).cloned(),
        );
        new.extend(lacking.clone());
        if !arguments.evolves && !arguments.ignores_absent {
            chosen.untracked = lacking;
        } else if arguments.evolves {
            old.extend(new.iter().filter(|name| index_of(&fields, name).is_none()).cloned());
        }
        unchanged(
            "AUTOCDC_INVALID_STATE.TRACK_HISTORY_DRIFT",
            "the tracked columns, which only --evolve lets a new column join,",
            as_set(&old),
            as_set(new),
        )
    }
}

/// What a full refresh does with barriers: the hidden rows that block the old events of forgotten keys.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Barriers {
    Kept,
    /// The old sequences are not comparable with the new ones, so each barrier blocks all events of its key.
    KeysOnly,
    Dropped,
    /// The batch fails if the target has any barriers.
    Refused,
}

fn changed_key(stored: &[Field], chosen: &Chosen) -> Option<SchemaChange> {
    let mut changes = diff(stored, &chosen.columns).into_iter();
    changes.find(|change| chosen.keys.iter().any(|key| change.concerns(key)))
}

fn type_name(data_type: &DataType) -> String {
    name_key(&data_type.to_string())
}

impl Chosen {
    pub(super) fn scd(&self) -> u8 {
        if self.tracked.is_some() { 2 } else { 1 }
    }
}

/// Returns the target's protocol and metadata after the batch, and the changes to its schema. `old` is `None` if the
/// batch creates the target.
pub(super) fn evolved(
    old: Option<&TableState>,
    chosen: &Chosen,
    sequence: &DataType,
    arguments: &AutoCdcOptions,
) -> Result<(TableState, Vec<SchemaChange>)> {
    let restarts = arguments.full_refresh;
    let mut table = Redefinition::of(old)?;
    if old.is_none() {
        table.set_property("delta.enableDeletionVectors", "true")?;
        table.set_property("delta.enableRowTracking", "true")?;
    } else if !table.state.writes_deletion_vectors() {
        return Err(Error::unsupported(
            "AutoCDC into a table without deletion vectors. Set delta.enableDeletionVectors = true",
        ));
    }
    table.state.protocol.add([Feature::DomainMetadata]);
    let wanted = [chosen.columns.clone(), added_columns(chosen.scd(), sequence)].concat();
    let fields = TableSchema::of_delta(&table.state.metadata)?.fields;
    let mut changes = diff(&fields, &wanted);
    if restarts {
        table.schema = restarted(&table.schema, &wanted, &changes);
    } else {
        // A source type that is narrower than the target's, as in a late file, is not a schema change.
        changes.retain(|change| {
            !((arguments.evolves || arguments.envelope.is_some())
                && matches!(&change.kind, ChangeKind::Retyped { from, to } if widens(to, from)))
        });
        for change in &changes {
            check_dropped(change, chosen, &fields)?;
            match &change.kind {
                ChangeKind::Retyped { from, to } if widens(from, to) => {
                    widen(&mut table, change, to, arguments.evolves)?
                }
                _ => change.unite(&mut table.schema)?,
            }
        }
        changes.retain(|change| change.kind != ChangeKind::Dropped);
    }
    changes.iter().try_for_each(SchemaChange::check_storable)?;
    // In Spark, the catalog creates the table first, with no columns.
    let metadata = &mut table.state.metadata;
    let is_new = fields.is_empty() && metadata.property(INDEXED_COUNT).is_none();
    if is_new || (restarts && metadata.property(STATISTICS_COLUMNS).is_some()) {
        index_keys(metadata, chosen, &wanted);
    }
    if changes.is_empty() {
        return Ok((table.state, changes));
    }
    // The target's readers must already support deletion vectors, so these two features exclude no further reader.
    if old.is_none() && needs_mapping(&table.schema).is_some() {
        table.set_property(MAPPING_MODE, "name")?;
    }
    if table.schema.has_type(&|part| *part == Type::Atomic(DataType::TimestampNtz)) {
        table.state.protocol.add([Feature::TimestampNtz]);
    }
    Ok((table.finish()?, changes))
}

/// Widens a column with Delta's type widening. Old data files and hidden state files are then read as the new type.
fn widen(
    table: &mut Redefinition,
    change: &SchemaChange,
    to: &DataType,
    evolves: bool,
) -> Result<()> {
    if !evolves {
        let message = format!("the source would {change}. Pass --evolve to widen the column");
        return Err(Error::spark("CANNOT_MERGE_INCOMPATIBLE_DATA_TYPE", message));
    }
    table.set_property(TYPE_WIDENING, "true")?;
    table.widen(&change.path, Type::of(to))
}

/// Only keys and intervals get statistics, so that the log never holds a value that must be erased.
fn index_keys(metadata: &mut Metadata, chosen: &Chosen, fields: &[Field]) {
    let indexed = fields.iter().filter(|field| {
        field.data_type.has_bounds()
            && (chosen.keys.contains(&field.name) || [START, END].contains(&&*field.name))
    });
    metadata.unset(STATISTICS_COLUMNS);
    match indexed.map(|field| quoted(&field.name)).collect::<Vec<_>>().join(",") {
        none if none.is_empty() => metadata.set(INDEXED_COUNT, 0),
        names => metadata.set(STATISTICS_COLUMNS, names),
    }
}

/// Returns the schema after a full refresh: exactly `wanted`. An unchanged column keeps its comment and constraints.
fn restarted(old: &Schema, wanted: &[Field], changes: &[SchemaChange]) -> Schema {
    let old: HashMap<_, _> =
        old.columns.iter().map(|column| (name_key(&column.name), column)).collect();
    let mut schema = Schema::of_fields(wanted);
    for column in &mut schema.columns {
        let is_unchanged = !changes.iter().any(|change| change.concerns(&column.name));
        if let Some(&kept) = old.get(&name_key(&column.name)).filter(|_| is_unchanged) {
            column.clone_from(kept);
        }
    }
    schema
}

/// As in Spark, SCD1 refuses a source that lacks a stored struct field, which would overwrite that field with NULL.
fn check_dropped(change: &SchemaChange, chosen: &Chosen, fields: &[Field]) -> Result<()> {
    let is_ignored = chosen.ignore_null.iter().flatten().any(|name| change.concerns(name));
    let is_selected = fields.iter().any(|field| change.concerns(&field.name) && is_own(field, 1));
    if chosen.scd() == 1
        && change.kind == ChangeKind::Dropped
        && change.path.len() > 1
        && is_selected
        && !is_ignored
    {
        let message =
            format!("the source would {change}, which SCD type 1 allows only under ignore-null");
        return Err(Error::spark("INCOMPATIBLE_DATA_FOR_TABLE.CANNOT_FIND_DATA", message));
    }
    Ok(())
}

fn missing_state(message: String) -> Error {
    Error::spark(MISSING_STATE, message)
}

fn unchanged<T: PartialEq + std::fmt::Display>(
    class: &'static str,
    what: &str,
    old: T,
    new: T,
) -> Result<()> {
    if old == new {
        return Ok(());
    }
    Err(Error::spark(
        class,
        format!("{what} would change from {old} to {new}. {RESTART}, or keep to the old"),
    ))
}

fn as_set(names: &[String]) -> String {
    let names: BTreeSet<_> = names.iter().map(|name| name_key(name)).collect();
    format!("({})", Vec::from_iter(names).join(", "))
}
