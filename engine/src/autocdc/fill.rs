//! Implements ignore-null. A *leaf* is a column or a struct field that is not itself a struct. An upsert *authors* a
//! leaf if it supplies the leaf's value. A leaf that an upsert did not author inherits its value from the nearest
//! earlier upsert that did, unless a delete lies between them.
//!
//! A stored row holds the filled values, so its version map records what its event authored: `false` for a leaf that is
//! inherited, and `true` for an explicit NULL.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, BooleanArray, UInt32Array};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::compute::take;

use super::Slot;
use super::chunk::{Event, KeyChunk, pick};
use crate::Result;
use crate::batch::{Batch, nested};
use crate::expr::access::field;
use crate::types::{DataType, Field, quoted};

/// The rows' values after ignore-null has filled them, with the event that each leaf's value came from.
pub struct Filled {
    /// The input's columns, with a row for each event.
    pub values: Batch,
    /// For each ignore-null leaf, the index of the row that authored each event's value, or NULL where no row did.
    authors: Vec<UInt32Array>,
    /// For each event, whether it has a NULL that would be misread without a version map. Set only in SCD1, whose
    /// visible rows store no version map.
    needs_map: Vec<bool>,
}

struct FilledLeaf {
    /// The leaf's key in a version map.
    path: String,
    column: usize,
    values: ArrayRef,
    is_selected: bool,
    ignores_null: bool,
    /// The leaf's version map entry for each event, or `None` where the map has none.
    entries: Vec<Option<bool>>,
}

impl Filled {
    /// Fills the values of `events`, which are in order within each key. Without ignore-null, each event
    /// keeps the values of its row.
    pub fn new(chunk: &KeyChunk<'_>, events: &[Event]) -> Result<Self> {
        let (plan, mut authors) = (chunk.plan, Vec::new());
        let mut values = pick(chunk.batch, events.iter().map(|event| event.row))?;
        let Some(selected) = &plan.ignore_null else {
            return Ok(Self { values, authors, needs_map: Vec::new() });
        };
        let mut all = all_leaves(chunk, selected, events.len())?;
        read_entries(chunk, events, &mut all);
        let needs_map = |(number, event): (usize, &Event)| {
            all.iter().any(|leaf| {
                leaf.values.is_null(event.row)
                    && leaf.entries[number].unwrap_or(false) == leaf.ignores_null
            })
        };
        let needs_map =
            events.iter().enumerate().filter(|_| plan.tracked.is_none()).map(needs_map).collect();
        for own in all.chunk_by_mut(|a, b| a.column == b.column).filter(|own| own[0].is_selected) {
            let (column, mut filled) = (own[0].column, Vec::new());
            for leaf in own {
                let rows = leaf.inherit(events, plan.tracked.is_some());
                filled.push(take(&leaf.values, &rows, None)?);
                authors.push(rows);
            }
            values.columns[column] =
                assemble(&values.columns[column], &plan.fields[column], &mut filled.into_iter())?.0;
        }
        values.columns[plan.column(Slot::VersionMap)] = version_maps(events, &all)?;
        Ok(Self { values, authors, needs_map })
    }

    /// Whether SCD1 must keep this event as a hidden row, so that a version map records what its NULLs mean.
    pub fn needs_map(&self, event: usize) -> bool {
        self.needs_map.get(event) == Some(&true)
    }

    /// Returns the indexes of the rows that authored an event's ignore-null leaves. A row may appear several times.
    pub fn authors(&self, event: usize) -> impl Iterator<Item = usize> {
        self.authors
            .iter()
            .filter(move |rows| rows.is_valid(event))
            .map(move |rows| rows.value(event) as usize)
    }
}

/// Returns a version map for each row which says that the row authored every leaf, including its NULLs.
pub fn authored_maps(chunk: &KeyChunk<'_>) -> Result<ArrayRef> {
    maps_of_nulls(chunk, |_, _| true)
}

/// Returns a version map for each row, with an entry for each NULL leaf. `is_meant(column, row)` is true for an
/// explicit NULL, and false for one that means "unchanged".
pub fn maps_of_nulls(
    chunk: &KeyChunk<'_>,
    is_meant: impl Fn(usize, usize) -> bool,
) -> Result<ArrayRef> {
    let events: Vec<_> = (0..chunk.batch.rows).map(|row| chunk.event(row)).collect();
    let mut leaves = all_leaves(chunk, &[], events.len())?;
    for FilledLeaf { column, values, entries, .. } in &mut leaves {
        *entries = (0..events.len())
            .map(|row| values.is_null(row).then(|| is_meant(*column, row)))
            .collect();
    }
    version_maps(&events, &leaves)
}

/// Returns the leaves of all columns except the keys, each with `events` empty entries.
fn all_leaves(chunk: &KeyChunk<'_>, selected: &[usize], events: usize) -> Result<Vec<FilledLeaf>> {
    let (plan, mut all) = (chunk.plan, Vec::new());
    for column in (0..plan.fields.len()).filter(|column| !plan.keys.contains(column)) {
        let (is_selected, ignores_null) = (selected.contains(&column), plan.ignores_null(column));
        let leaf = |(path, values)| FilledLeaf {
            path,
            column,
            values,
            is_selected,
            ignores_null,
            entries: vec![None; events],
        };
        let own = leaves(&chunk.batch.columns[column], &plan.fields[column], "")?;
        all.extend(own.into_iter().map(leaf));
    }
    Ok(all)
}

/// Flattens a column's structs into its leaves, and returns each with its dotted path. `above` is the paths' prefix.
pub fn leaves(values: &ArrayRef, declared: &Field, above: &str) -> Result<Vec<(String, ArrayRef)>> {
    let path = format!("{above}{}", quoted(&declared.name));
    let DataType::Struct(fields) = &declared.data_type else {
        return Ok(vec![(path, values.clone())]);
    };
    let under =
        fields.iter().map(|inner| leaves(&field(values, &inner.name)?, inner, &format!("{path}.")));
    Ok(under.collect::<Result<Vec<_>>>()?.concat())
}

/// Reads each event's version map into the leaves' entries. A row without a map gets the entries that a new event would
/// get under the current options.
fn read_entries(chunk: &KeyChunk<'_>, events: &[Event], leaves: &mut [FilledLeaf]) {
    let maps = chunk.batch.columns[chunk.plan.column(Slot::VersionMap)].as_map();
    let (paths, authored) = (maps.keys().as_binary_view(), maps.values().as_boolean());
    let indexes: HashMap<Vec<u8>, usize> =
        leaves.iter().map(|leaf| leaf.path.clone().into()).zip(0..).collect();
    for (number, Event { row, .. }) in events.iter().enumerate() {
        if maps.is_null(*row) {
            let nulls = leaves.iter_mut().filter(|leaf| leaf.values.is_null(*row));
            nulls.for_each(|leaf| leaf.entries[number] = Some(!leaf.ignores_null));
            continue;
        }
        for entry in maps.value_offsets()[*row] as usize..maps.value_offsets()[row + 1] as usize {
            if let Some(&index) = indexes.get(paths.value(entry)) {
                leaves[index].entries[number] = Some(authored.value(entry));
            }
        }
    }
}

impl FilledLeaf {
    /// Returns the index of the row that authored this leaf for each event, and marks inherited values in `entries`.
    ///
    /// With `anchored`, a key's first event counts as an author if it is stored, because it may have
    /// inherited from rows that were not read.
    fn inherit(&mut self, events: &[Event], anchored: bool) -> UInt32Array {
        let mut author = None;
        let rows = events.iter().zip(&mut self.entries).map(|(event, entry)| {
            // With no entry, a NULL means that the leaf joined the table after the row was written.
            if entry.unwrap_or(self.values.is_valid(event.row))
                || (anchored && event.begins_key && event.is_stored)
            {
                author = Some(event.row as u32);
            } else if event.begins_key {
                author = None;
            } else if author.is_some_and(|row| self.values.is_valid(row as usize)) {
                *entry = Some(false);
            }
            author = author.filter(|_| !event.is_delete);
            author
        });
        rows.collect()
    }
}

/// Rebuilds a column from its filled leaves. Also returns two masks: the rows in which any leaf has a value now, and
/// the rows in which any had a value before.
fn assemble(
    old: &ArrayRef,
    declared: &Field,
    filled: &mut impl Iterator<Item = ArrayRef>,
) -> Result<(ArrayRef, BooleanBuffer, BooleanBuffer)> {
    let valid = |array: &ArrayRef| {
        array.nulls().map_or(BooleanBuffer::new_set(array.len()), |nulls| nulls.inner().clone())
    };
    let DataType::Struct(fields) = &declared.data_type else {
        let leaf = filled.next().unwrap_or_else(|| old.clone());
        return Ok((leaf.clone(), valid(&leaf), valid(old)));
    };
    let (mut children, mut has, mut had) =
        (Vec::new(), BooleanBuffer::new_unset(old.len()), BooleanBuffer::new_unset(old.len()));
    for inner in fields.iter() {
        let (child, child_has, child_had) = assemble(&field(old, &inner.name)?, inner, filled)?;
        (has, had) = (&has | &child_has, &had | &child_had);
        children.push(child);
    }
    // A struct that held only inherited values becomes NULL when it loses them.
    let nulls = NullBuffer::new(&has | &(&valid(old) & &!&had));
    Ok((nested::structs(fields, children, Some(&nulls), old.len())?, has, had))
}

fn version_maps(events: &[Event], leaves: &[FilledLeaf]) -> Result<ArrayRef> {
    let (mut lengths, mut indexes, mut authored) = (Vec::new(), Vec::new(), Vec::new());
    for (number, event) in events.iter().enumerate() {
        let before = indexes.len();
        for (leaf, index) in leaves.iter().zip(0u32..).filter(|_| !event.is_delete) {
            indexes.extend(leaf.entries[number].map(|_| index));
            authored.extend(leaf.entries[number]);
        }
        lengths.push(indexes.len() - before);
    }
    let paths = BinaryViewArray::from_iter_values(leaves.iter().map(|leaf| &leaf.path));
    let (paths, upserts) = (
        take(&paths, &UInt32Array::from(indexes), None)?,
        events.iter().map(|event| !event.is_delete).collect(),
    );
    nested::maps(
        &OffsetBuffer::from_lengths(lengths),
        paths,
        Arc::new(BooleanArray::from(authored)),
        Some(&upserts),
    )
}
