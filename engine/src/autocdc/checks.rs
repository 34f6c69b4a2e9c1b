//! Refuses a batch whose events would be applied in the wrong order, or would blank stored values.

use std::cmp::Ordering;
use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, DynComparator};

use super::chunk::{Event, KeyChunk, SequenceIndex};
use super::fill::leaves;
use super::text_order::spelled_order;
use super::{AbsentField, MergePlan};
use crate::batch::keys;
use crate::text::spell;
use crate::types::{DataType, Field};
use crate::{Error, Result};

impl MergePlan {
    /// Whether the sequence contains a string whose type the user did not declare, so that its order must be checked.
    pub fn checks_text_order(&self) -> bool {
        !self.is_order_declared && leaf_types(&self.sequence_type).contains(&&DataType::String)
    }
}

/// Fails if two sequences of one key are numbers, times or log positions that sort wrongly as text, as "999" sorts
/// after "1000". A key whose sequences are of mixed kinds, such as "35", "5" and "a2", passes, because text order is
/// the only order that they have.
pub fn check_text_order(chunk: &KeyChunk<'_>, groups: &[Range<usize>]) -> Result<()> {
    if !chunk.plan.checks_text_order() {
        return Ok(());
    }
    let parts = sequence_leaves(chunk)?;
    let orders: Vec<DynComparator> =
        parts.iter().map(|(values, _)| keys::comparator(values, values)).collect::<Result<_>>()?;
    // If a string leaf decides the order of two sequences, returns its index and the order of the values it spells.
    let spelled = |&[a, b]: &[SequenceIndex; 2]| {
        let part = orders.iter().position(|order| order(a.index(), b.index()).is_ne())?;
        let (texts, _) = parts.get(part).filter(|(_, own)| **own == DataType::String)?;
        let [a, b] = [a, b].map(|at| {
            let text = texts.is_valid(at.index()).then(|| texts.as_binary_view().value(at.index()));
            text.filter(|text| !text.is_empty())
        });
        Some((part, spelled_order(a?, b?)))
    };
    let mut sequences = Vec::new();
    let (mut misordered, mut is_mixed) = (vec![None; parts.len()], vec![false; parts.len()]);
    for rows in groups.iter().filter(|&rows| rows.clone().any(|row| chunk.is_event(row))) {
        sequences.clear();
        sequences.extend(
            rows.clone().flat_map(|row| chunk.end(row).into_iter().chain([chunk.sequence(row)])),
        );
        sequences.sort_unstable_by_key(|&at| chunk.order(at));
        misordered.fill(None);
        is_mixed.fill(false);
        for pair in sequences.array_windows() {
            match spelled(pair) {
                Some((part, None)) => is_mixed[part] = true,
                Some((part, Some(Ordering::Greater))) => misordered[part] = Some(*pair),
                _ => {}
            }
        }
        let mut by_part = misordered.iter().zip(&is_mixed);
        if let Some(pair) = by_part.find_map(|(pair, is_mixed)| pair.filter(|_| !is_mixed)) {
            let ([earlier, later], key) =
                (pair.map(|at| spell_sequence(chunk, at)), spell_key(chunk, rows.start));
            let message = format!(
                "the sequence is text, so for the key {key} {later} would count as later than {earlier}. Nothing was written. Cast it to a number or a timestamp in --sequence-by, or give its parts as a struct; a target that has text sequences needs --full-refresh for that, which discards its history. If the order of text is meant, declare the column in --schema"
            );
            return Err(Error::spark("AUTOCDC_MICROBATCH_VALIDATION.NUMBERS_AS_TEXT", message));
        }
    }
    Ok(())
}

/// Fails if a key's last event comes from a file that lacks a column or a field in which the key had a value. In SCD1
/// that event replaces the row, so the value would be lost. `events` are one key's events, in order.
pub fn check_nothing_blanked(
    chunk: &KeyChunk<'_>,
    events: &[Event],
    visible_row: Option<usize>,
) -> Result<()> {
    let file_of = |event: &Event| chunk.ordinal(event.row).0 as usize;
    for AbsentField { column, path, present_in } in &chunk.plan.absent {
        let lacks = |event: &&Event| {
            !event.is_stored
                && !event.is_delete
                && present_in.binary_search(&file_of(event)).is_err()
        };
        let Some(last) = events.last().filter(lacks) else { continue };
        let before = match events.iter().rfind(|event| !lacks(event)) {
            Some(event) => Some(event.row).filter(|_| !event.is_delete),
            None => visible_row,
        };
        let values = &chunk.batch.columns[*column];
        // If the event's parent struct is NULL, the event clears the field explicitly.
        let has_parent =
            path.split_last().is_none_or(|(_, parent)| has_value(values, last.row, parent));
        if has_parent && before.is_some_and(|row| has_value(values, row, path)) {
            let (Field { name, data_type, .. }, file) =
                (&chunk.plan.fields[*column], chunk.plan.source_files.get(file_of(last)));
            let (mut inner, mut whole) = (data_type, name.clone());
            for &index in path {
                let field = &inner.inner_fields()[index];
                (inner, whole) = (&field.data_type, format!("{whole}`.`{}", field.name));
            }
            let selecting = match path.is_empty() {
                true => format!(
                    " To store NULL, say so: --select '*' --select '`{name}` = CAST(NULL AS {data_type})'."
                ),
                false => String::new(),
            };
            let message = format!(
                "{} lacks the column `{whole}`, so it would blank the value of the key {}. Nothing was written. To keep such values, add `{name}` to --ignore-null.{selecting} In JSON or Parquet, a column that --schema declares is NULL where it is absent",
                file.map_or("the source", String::as_str),
                spell_key(chunk, last.row)
            );
            return Err(Error::spark("INCOMPATIBLE_DATA_FOR_TABLE.CANNOT_FIND_DATA", message));
        }
    }
    Ok(())
}

/// Whether a row has a value at `path`: in any element, where that passes through an array or a map.
fn has_value(values: &ArrayRef, row: usize, path: &[usize]) -> bool {
    let Some((&field, rest)) = path.split_first().filter(|_| values.is_valid(row)) else {
        return path.is_empty() && values.is_valid(row);
    };
    let parts = match (values.as_struct_opt(), values.as_map_opt()) {
        (Some(fields), _) => return has_value(fields.column(field), row, rest),
        (_, Some(map)) => Some(map.value(row).column(1).clone()),
        _ => values.as_list_opt::<i32>().map(|list| list.value(row)),
    };
    parts.is_some_and(|parts| (0..parts.len()).any(|part| has_value(&parts, part, path)))
}

/// Formats a row's key for an error message, such as `id = 7, region = 'east'`.
pub fn spell_key(chunk: &KeyChunk<'_>, row: usize) -> String {
    let part = |&column: &usize| {
        let field = &chunk.plan.fields[column];
        format!(
            "{} = {}",
            field.name,
            spell_value(&chunk.batch.columns[column], row, &field.data_type)
        )
    };
    chunk.plan.keys.iter().map(part).collect::<Vec<_>>().join(", ")
}

/// Formats a sequence for an error message. The parts of a struct or an array go in parentheses.
pub fn spell_sequence(chunk: &KeyChunk<'_>, at: SequenceIndex) -> String {
    spell_value(&chunk.sequences, at.index(), &chunk.plan.sequence_type)
}

fn spell_value(values: &ArrayRef, row: usize, data_type: &DataType) -> String {
    let parts: Vec<_> = match data_type {
        DataType::Struct(fields) if values.is_valid(row) => {
            let children = values.as_struct().columns().iter().zip(fields.iter());
            children.map(|(child, field)| spell_value(child, row, &field.data_type)).collect()
        }
        DataType::Array(element) if values.is_valid(row) => {
            let elements = values.as_list::<i32>().value(row);
            (0..elements.len()).map(|row| spell_value(&elements, row, element)).collect()
        }
        _ => return spell(values, row, data_type),
    };
    format!("({})", parts.join(", "))
}

/// Returns the leaves of the chunk's sequences with their types, the most significant first.
fn sequence_leaves<'a>(chunk: &KeyChunk<'a>) -> Result<Vec<(ArrayRef, &'a DataType)>> {
    let whole = Field::new("sequence", chunk.plan.sequence_type.clone());
    let arrays = leaves(&chunk.sequences, &whole, "")?.into_iter().map(|(_, leaf)| leaf);
    Ok(arrays.zip(leaf_types(&chunk.plan.sequence_type)).collect())
}

fn leaf_types(data_type: &DataType) -> Vec<&DataType> {
    match data_type {
        DataType::Struct(fields) => {
            fields.iter().flat_map(|field| leaf_types(&field.data_type)).collect()
        }
        other => vec![other],
    }
}
