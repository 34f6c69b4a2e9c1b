//! Events that share a key and a sequence: which are duplicates, and which of the others wins.

use arrow::array::{Array, ArrayRef, DynComparator};

use super::OnTie;
use super::checks::{spell_key, spell_sequence};
use super::chunk::{Event, KeyChunk};
use super::fill::leaves;
use crate::batch::keys;
use crate::{Error, Result};

/// Compares the events of one chunk. Few chunks have ties, so the comparators are built on first use.
pub struct Ties<'a> {
    chunk: &'a KeyChunk<'a>,
    parts: Option<Vec<TiePart>>,
}

/// A column, or under ignore-null one of its leaves.
struct TiePart {
    order: DynComparator,
    /// The part's values, if a NULL in them means "unchanged".
    ignores_null: Option<ArrayRef>,
    is_tracked: bool,
}

impl<'a> Ties<'a> {
    pub fn new(chunk: &'a KeyChunk<'a>) -> Self {
        Self { chunk, parts: None }
    }

    /// Whether `event` is a duplicate of `other`: both are deletes, or both are upserts with equal values. A NULL in
    /// `event` that means "unchanged" matches any value.
    pub fn repeats(&mut self, event: &Event, other: &Event) -> Result<bool> {
        if event.is_delete || other.is_delete {
            return Ok(event.is_delete == other.is_delete);
        }
        // If `other` is only implied by a row's start, just its tracked columns are known.
        let is_implied = self.chunk.is_start(other.at);
        let parts = match &mut self.parts {
            Some(parts) => parts,
            none => none.insert(parts_of(self.chunk)?),
        };
        Ok(parts.iter().filter(|part| part.is_tracked || !is_implied).all(|part| {
            part.ignores_null.as_ref().is_some_and(|values| values.is_null(event.row))
                || (part.order)(event.row, other.row).is_eq()
        }))
    }

    /// Returns the winner in SCD2 between the target's event at one sequence, `held`, and the batch's events at that
    /// sequence, which are in source order. Fails if they contradict each other and the plan has no `on_tie` rule.
    pub fn winner(&mut self, held: Option<Event>, incoming: &[Event]) -> Result<Option<Event>> {
        let last = |is_delete| incoming.iter().rfind(|event| event.is_delete == is_delete).copied();
        let arriving = match (last(true), last(false), incoming) {
            (Some(delete), Some(_), [first, .., latest]) => {
                let rule = self.rule(&delete, "the batch has both an upsert and a delete")?;
                last(if rule == OnTie::First { first.is_delete } else { latest.is_delete })
            }
            (delete, upsert, _) => delete.or(upsert),
        };
        let (Some(old), Some(new)) = (held, arriving) else { return Ok(held.or(arriving)) };
        let clash = match (old.is_delete, new.is_delete) {
            _ if self.repeats(&new, &old)? => return Ok(held),
            (true, _) => "the batch has an upsert where the target has a delete",
            (_, true) => "the batch has a delete where the target has an upsert",
            _ => "the batch's upsert has other values than the one in the target",
        };
        Ok(if self.rule(&new, clash)? == OnTie::First { held } else { arriving })
    }

    fn rule(&self, event: &Event, clash: &str) -> Result<OnTie> {
        self.chunk.plan.on_tie.ok_or_else(|| {
            let (key, sequence) =
                (spell_key(self.chunk, event.row), spell_sequence(self.chunk, event.at));
            let message = format!(
                "for the key {key} at the sequence {sequence}, {clash}. Nothing was written. Order the events by a finer sequence, or choose the winner with --on-tie last or --on-tie first"
            );
            Error::spark("AUTOCDC_MICROBATCH_VALIDATION.EQUAL_SEQUENCES", message)
        })
    }
}

fn parts_of(chunk: &KeyChunk<'_>) -> Result<Vec<TiePart>> {
    let (plan, mut parts) = (chunk.plan, Vec::new());
    for (column, (field, values)) in plan.fields.iter().zip(&chunk.batch.columns).enumerate() {
        let is_among =
            |columns: &Option<Vec<usize>>| columns.iter().flatten().any(|&own| own == column);
        let (is_tracked, ignores_null) = (is_among(&plan.tracked), plan.ignores_null(column));
        let arrays = match ignores_null {
            true => leaves(values, field, "")?.into_iter().map(|(_, leaf)| leaf).collect(),
            false => vec![values.clone()],
        };
        for array in arrays {
            let order = keys::comparator(&array, &array)?;
            parts.push(TiePart { order, ignores_null: ignores_null.then_some(array), is_tracked });
        }
    }
    Ok(parts)
}
