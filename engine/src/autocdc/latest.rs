//! SCD1. A key's row is its latest event.
//!
//! Under ignore-null, a late event can still change that row. So the hidden state keeps the upserts that the row
//! inherits from, the row's own event and the key's last delete. The upserts are stored unfilled.

use std::cmp::Reverse;
use std::ops::Range;

use super::checks::check_nothing_blanked;
use super::chunk::{Event, KeyChunk, NewRow, Results};
use super::fill::Filled;
use super::ties::Ties;
use super::{OnTie, Role};
use crate::Result;

/// Returns each key's stored and new events in sequence order, one for each sequence, and each key's visible row if it
/// has one. A key without new events is in neither list, and its rows are kept.
pub fn events(
    chunk: &KeyChunk<'_>,
    groups: &[Range<usize>],
    results: &mut Results,
) -> Result<(Vec<Event>, Vec<Option<usize>>)> {
    let mut ties = Ties::new(chunk);
    let (mut events, mut visible_rows, mut candidates) = (Vec::new(), Vec::new(), Vec::new());
    let sequence = |row| chunk.order(chunk.sequence(row));
    for rows in groups {
        if !rows.clone().any(|row| chunk.is_event(row)) {
            rows.clone().for_each(|row| chunk.keep(row, results));
            continue;
        }
        let visible = rows
            .clone()
            .filter(|&row| chunk.role(row) == Role::Visible)
            .max_by_key(|&row| sequence(row));
        candidates.clear();
        for row in rows.clone() {
            // Only another writer can leave two visible rows, or a hidden row that is later than the visible one.
            let is_stray = match chunk.role(row) {
                Role::Visible => Some(row) != visible,
                Role::Hidden => visible.is_none_or(|visible| sequence(visible) < sequence(row)),
                _ => false,
            };
            if is_stray { chunk.retire(row, results) } else { candidates.push(row) }
        }
        // Within one sequence, stored rows come first, hidden before visible. New events follow, the latest first.
        candidates.sort_unstable_by_key(|&row| {
            let rank = if chunk.is_event(row) { Role::Upsert } else { chunk.role(row) };
            (sequence(row), Reverse(rank), Reverse(chunk.ordinal(row)))
        });
        let first = events.len();
        let newest_stored = candidates.iter().rfind(|&&row| !chunk.is_event(row));
        for tied in candidates.chunk_by(|&a, &b| sequence(a) == sequence(b)) {
            let (stored, incoming) =
                tied.split_at(tied.partition_point(|&row| !chunk.is_event(row)));
            // As in Spark, an upsert replaces whatever an earlier batch left at its sequence.
            let winner = incoming
                .first()
                .filter(|&&row| {
                    chunk.role(row) == Role::Upsert || chunk.plan.on_tie == Some(OnTie::Last)
                })
                .unwrap_or(&tied[0]);
            results.counts.ties += (incoming.len() + stored.len().min(1) - 1) as u64;
            for row in incoming {
                let other = if row == &incoming[0] { stored.last() } else { incoming.first() };
                let repeats = |&other| ties.repeats(&chunk.event(*row), &chunk.event(other));
                if other.map(repeats).transpose()? == Some(true) {
                    results.counts.duplicates += 1;
                } else if !chunk.is_event(*winner)
                    || newest_stored.is_some_and(|&newest| sequence(*row) < sequence(newest))
                {
                    results.counts.stale += 1;
                }
            }
            stored
                .iter()
                .filter(|&row| row != winner && Some(*row) != visible)
                .for_each(|&row| chunk.retire(row, results));
            events.push(Event { begins_key: events.len() == first, ..chunk.event(*winner) });
        }
        check_nothing_blanked(chunk, &events[first..], visible)?;
        visible_rows.push(visible);
    }
    Ok((events, visible_rows))
}

/// Adds to `results` the changes that make each key's visible row match its last event, and keeps only the hidden rows
/// and tombstones that late events may need. `events` and `visible_rows` come from [`events()`].
pub fn decide(
    chunk: &KeyChunk<'_>,
    events: &[Event],
    visible_rows: &[Option<usize>],
    filled: &Filled,
    results: &mut Results,
) -> Result<()> {
    let has_values =
        chunk.sameness(&Vec::from_iter(0..chunk.plan.fields.len()), &filled.values.columns)?;
    let mut end = 0;
    for (events, &visible) in events.chunk_by(|_, next| !next.begins_key).zip(visible_rows) {
        end += events.len();
        let (number, last) = (end - 1, events[events.len() - 1]);
        let new_row =
            |role| NewRow { event: number, role, start: last.at, end: None, replaces: visible };
        match visible {
            _ if last.is_delete => visible.into_iter().for_each(|row| chunk.retire(row, results)),
            None => results.new.push(new_row(Role::Visible)),
            Some(row)
                if chunk.order(chunk.sequence(row)) == chunk.order(last.at)
                    && has_values(row, number) => {}
            Some(row) => {
                results.relabelled.push((row, Role::Replaced));
                results.new.push(new_row(Role::Updated));
            }
        }
        let last_delete = events.iter().rfind(|event| event.is_delete).map(|event| event.row);
        let authors: Vec<_> = filled.authors(number).filter(|&row| row != last.row).collect();
        for event in events {
            let is_needed = match event.is_delete {
                true => {
                    Some(event.row) == last_delete
                        && (last.is_delete || chunk.plan.ignore_null.is_some())
                }
                false => {
                    authors.contains(&event.row)
                        || (event.row == last.row
                            && (!authors.is_empty() || filled.needs_map(number)))
                }
            };
            let role = if event.is_delete { Role::Tombstone } else { Role::Hidden };
            match (chunk.role(event.row) == role, is_needed) {
                (true, true) => chunk.keep(event.row, results),
                (true, false) => chunk.retire(event.row, results),
                (false, true) => results.relabelled.push((event.row, role)),
                (false, false) => {}
            }
        }
    }
    Ok(())
}
