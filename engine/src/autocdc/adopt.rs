//! Checks a history that another tool kept, before a new target adopts it. Its rows arrive as visible
//! rows, and are stored unchanged.

use std::ops::Range;

use super::checks::{spell_key, spell_sequence};
use super::chunk::KeyChunk;
use crate::exec::Overlaps;

/// Finds the keys whose intervals are empty or overlap. `groups` has the row range of each key.
pub fn overlaps(chunk: &KeyChunk<'_>, groups: &[Range<usize>]) -> Overlaps {
    let (start, mut found) = (|row| chunk.order(chunk.start(row)), Overlaps::default());
    let spelled = |row| spell_sequence(chunk, chunk.start(row));
    for rows in groups {
        let mut rows = Vec::from_iter(rows.clone());
        rows.sort_unstable_by_key(|&row| start(row));
        let is_empty =
            |&&row: &&usize| chunk.end(row).is_some_and(|end| chunk.order(end) <= start(row));
        let overlap =
            |&&[a, b]: &&[usize; 2]| chunk.end(a).is_none_or(|end| chunk.order(end) > start(b));
        let fault = match (rows.iter().find(is_empty), rows.array_windows().find(overlap)) {
            (Some(&row), _) => format!("a row from {} that does not end after that", spelled(row)),
            (_, Some(&[a, b])) if chunk.end(a).or(chunk.end(b)).is_none() => {
                format!("two current rows, from {} and {}", spelled(a), spelled(b))
            }
            (_, Some(&[a, b])) => {
                format!("rows from {} and {} that overlap", spelled(a), spelled(b))
            }
            _ => continue,
        };
        let example = format!("{} has {fault}", spell_key(chunk, rows[0]));
        found += Overlaps { keys: 1, examples: vec![example] };
    }
    found
}
