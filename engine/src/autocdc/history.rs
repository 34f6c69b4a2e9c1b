//! SCD2. A key's stored rows are turned back into events, the new events join them, and each run of
//! upserts with equal tracked columns becomes one visible row.

use std::collections::BTreeMap;
use std::ops::Range;

use arrow::array::DynComparator;

use super::chunk::{Event, KeyChunk, NewRow, Results, RowOrigin, SequenceIndex};
use super::fill::{Filled, leaves};
use super::ties::Ties;
use super::{Role, Slot, snapshots};
use crate::Result;
use crate::batch::keys;

/// Returns each key's stored and new events in sequence order, without those that lose a tie or that a snapshot
/// implies. Stored rows that yield no event are kept or retired in `results`.
pub fn events(
    chunk: &KeyChunk<'_>,
    groups: &[Range<usize>],
    results: &mut Results,
) -> Result<Vec<Event>> {
    let (mut events, mut candidates) = (Vec::with_capacity(chunk.batch.rows), Vec::new());
    let mut ties = Ties::new(chunk);
    let is_implied = chunk.has_snapshots().then(|| snapshots::implication(chunk)).transpose()?;
    for rows in groups {
        // A new key's only event has nothing to be ordered against.
        if rows.len() == 1 && chunk.is_event(rows.start) && is_implied.is_none() {
            events.push(Event { begins_key: true, ..chunk.event(rows.start) });
            continue;
        }
        candidates.clear();
        add_candidates(chunk, rows.clone(), &mut candidates, results);
        // Events mostly come in long stretches that are in order, which this sort only merges.
        let tie_break = |(origin, event): &(RowOrigin, Event)| (*origin, chunk.ordinal(event.row));
        let sort = |candidates: &mut [(RowOrigin, Event)]| {
            candidates.sort_by(|a, b| {
                let order = chunk.order(a.1.at).cmp(&chunk.order(b.1.at));
                order.then_with(|| tie_break(a).cmp(&tie_break(b)))
            })
        };
        sort(&mut candidates);
        if is_implied.is_some() {
            snapshots::add_events(chunk, rows.start, &mut candidates);
            sort(&mut candidates);
        }
        let first = events.len();
        for tied in candidates.chunk_by(|a, b| chunk.order(a.1.at) == chunk.order(b.1.at)) {
            let winner = match tied {
                [(_, only)] => Some(*only),
                _ => settle(chunk, tied, &mut ties, results)?,
            };
            let Some(event) = winner else { continue };
            if !is_implied.as_ref().is_some_and(|test| test(events[first..].last(), &event)) {
                events.push(Event { begins_key: events.len() == first, ..event });
            } else if event.is_stored {
                chunk.retire(event.row, results);
            }
        }
    }
    Ok(events)
}

/// Returns the winner among events with the same key and sequence, and retires the stored events that lose.
fn settle(
    chunk: &KeyChunk<'_>,
    tied: &[(RowOrigin, Event)],
    ties: &mut Ties<'_>,
    results: &mut Results,
) -> Result<Option<Event>> {
    let has_row = tied.iter().any(|(_, event)| event.is_stored);
    let has_start = tied.iter().any(|(origin, _)| *origin == RowOrigin::Start);
    let is_held = |origin: RowOrigin| match origin {
        RowOrigin::End => !has_row && !has_start,
        RowOrigin::Start => !has_row,
        other => other != RowOrigin::Batch,
    };
    let held = tied.iter().filter(|(origin, _)| is_held(*origin)).map(|(_, event)| *event);
    let incoming = tied.iter().filter(|(origin, _)| *origin == RowOrigin::Batch);
    let incoming: Vec<_> = incoming.map(|(_, event)| *event).collect();
    let Some(winner) = ties.winner(held.clone().next(), &incoming)? else { return Ok(None) };
    let is_winner =
        |event: &Event| (event.row, event.at.index()) == (winner.row, winner.at.index());
    for loser in held.chain(incoming).filter(|event| !is_winner(event)) {
        if chunk.is_snapshot(loser.at) {
            continue;
        }
        results.counts.ties += 1;
        if loser.is_stored {
            chunk.retire(loser.row, results);
        } else if chunk.is_event(loser.row) {
            let repeats = ties.repeats(&loser, &winner)?;
            results.counts.duplicates += u64::from(repeats);
            results.counts.stale += u64::from(!repeats && !chunk.is_event(winner.row));
        }
    }
    Ok(Some(winner))
}

/// Adds one key's new events to `candidates`, with the events that its stored rows record or imply. A stored row that
/// ends before the key's first new event cannot change, and is kept.
fn add_candidates(
    chunk: &KeyChunk<'_>,
    rows: Range<usize>,
    candidates: &mut Vec<(RowOrigin, Event)>,
    results: &mut Results,
) {
    let (start, sequence) =
        (|row| chunk.order(chunk.start(row)), |row| chunk.order(chunk.sequence(row)));
    let events = rows.clone().filter(|&row| chunk.is_event(row)).map(sequence);
    let Some(least) = events.chain(chunk.new_snapshots.first().map(|&at| chunk.order(at))).min()
    else {
        return rows.for_each(|row| chunk.keep(row, results));
    };
    let is_needed = |row| chunk.end(row).is_none_or(|end| chunk.order(end) >= least);
    // Maps the start of each run that should have hidden rows to its last sequence, and to whether one has been seen.
    let has_hidden_rows =
        |&row: &usize| chunk.role(row) == Role::Visible && start(row) < sequence(row);
    let mut runs: BTreeMap<_, _> = rows
        .clone()
        .filter(has_hidden_rows)
        .map(|row| (start(row), (sequence(row), false)))
        .collect();
    for row in rows.clone() {
        let implied = |at: SequenceIndex, is_delete| Event {
            at,
            is_delete,
            is_stored: false,
            ..chunk.event(row)
        };
        let origin = match chunk.role(row) {
            Role::Upsert | Role::Delete => RowOrigin::Batch,
            _ if !is_needed(row) => {
                chunk.keep(row, results);
                continue;
            }
            Role::Tombstone => RowOrigin::Tombstone,
            Role::Hidden => {
                match runs.get_mut(&start(row)).filter(|(last, _)| sequence(row) < *last) {
                    Some((_, came)) => {
                        *came = true;
                        RowOrigin::Hidden
                    }
                    // Another writer changed or deleted the run's visible row, so its old values must not come back.
                    None => {
                        chunk.retire(row, results);
                        continue;
                    }
                }
            }
            _ => RowOrigin::Visible,
        };
        candidates.push((origin, chunk.event(row)));
        // The end is added after the row, so that sorted stored rows produce sorted candidates.
        let end = chunk.end(row).filter(|_| origin == RowOrigin::Visible);
        candidates.extend(end.map(|end| (RowOrigin::End, implied(end, true))));
    }
    for row in rows.filter(has_hidden_rows).filter(|&row| sequence(row) >= least) {
        if start(row) >= least || runs.get(&start(row)).is_some_and(|(_, came)| !came) {
            candidates.push((
                RowOrigin::Start,
                Event { at: chunk.start(row), is_stored: false, ..chunk.event(row) },
            ));
        }
    }
}

/// Works out the row that each event should have, and compares it with the stored row. The rows to write, replace and
/// retire are added to `results`.
pub fn decide(
    chunk: &KeyChunk<'_>,
    tracked: &[usize],
    events: &[Event],
    filled: &Filled,
    results: &mut Results,
) -> Result<()> {
    let (plan, values) = (chunk.plan, &filled.values.columns);
    let orders = tracked_orders(chunk, tracked, filled)?;
    let filled_columns: Vec<_> = plan
        .ignore_null
        .iter()
        .flat_map(|selected| selected.iter().copied().chain([plan.column(Slot::VersionMap)]))
        .collect();
    let has_values = chunk.sameness(&filled_columns, values)?;
    let mut run_start = None;
    for (number, event) in events.iter().enumerate() {
        let next = events.get(number + 1).filter(|next| !next.begins_key);
        let (role, start, end) = if event.is_delete {
            // After an upsert, a delete is only that row's end.
            let closes = !event.begins_key && !events[number - 1].is_delete;
            ((!closes).then_some(Role::Tombstone), event.at, Some(event.at))
        } else {
            // The first stored row may belong to a run that began among the rows that were not read.
            let own_start =
                if event.begins_key && event.is_stored { chunk.start(event.row) } else { event.at };
            let start = run_start.unwrap_or(own_start);
            let goes_on = next.is_some_and(|next| !next.is_delete)
                && orders.iter().all(|order| order(number, number + 1).is_eq());
            run_start = goes_on.then_some(start);
            (
                Some(if goes_on { Role::Hidden } else { Role::Visible }),
                start,
                next.map(|next| next.at),
            )
        };
        let stored = event.is_stored.then(|| chunk.role(event.row));
        let same = |a: Option<SequenceIndex>, b: Option<SequenceIndex>| {
            a.map(|at| chunk.order(at)) == b.map(|at| chunk.order(at))
        };
        let new_row = |role, replaces| NewRow { event: number, role, start, end, replaces };
        match (stored, role) {
            (Some(old), Some(new))
                if old == new
                    && same(Some(chunk.start(event.row)), Some(start))
                    && same(chunk.end(event.row), end)
                    && (event.is_delete || has_values(event.row, number)) =>
            {
                chunk.keep(event.row, results)
            }
            (Some(Role::Visible), Some(Role::Visible)) => {
                results.relabelled.push((event.row, Role::Replaced));
                results.new.push(new_row(Role::Updated, Some(event.row)));
            }
            _ => {
                stored.into_iter().for_each(|_| chunk.retire(event.row, results));
                results.new.extend(role.map(|role| new_row(role, None)));
            }
        }
    }
    Ok(())
}

/// Returns comparators of the events' tracked values. Under ignore-null, a NULL struct equals a struct of NULLs, so
/// such a column is compared leaf by leaf.
fn tracked_orders(
    chunk: &KeyChunk<'_>,
    tracked: &[usize],
    filled: &Filled,
) -> Result<Vec<DynComparator>> {
    let mut arrays = Vec::new();
    for &column in tracked {
        let values = &filled.values.columns[column];
        match chunk.plan.ignore_null.as_ref().is_some_and(|selected| selected.contains(&column)) {
            true => arrays.extend(
                leaves(values, &chunk.plan.fields[column], "")?.into_iter().map(|(_, leaf)| leaf),
            ),
            false => arrays.push(values.clone()),
        }
    }
    arrays.iter().map(|array| keys::comparator(array, array)).collect()
}
