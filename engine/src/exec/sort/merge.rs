//! Merges the rows of one range of keys from sorted runs.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::vec::IntoIter;

use arrow::row::Rows;

use super::run::{Piece, SortedRun};
use crate::Result;
use crate::batch::keys::leading;
use crate::batch::{Batch, keys};
use crate::kernels::prefetch;

/// An output batch ends once it has used up this many pieces, because it keeps them all in memory.
const MAX_ENDED_PIECES: usize = 32;
/// After this many consecutive rows from one run, the merge searches for the end of the streak instead of
/// using the heap for each row.
const STREAK_ROWS: usize = 8;
const PREFETCHED_KEYS: usize = 8;
const PREFIX_BYTES: usize = size_of::<u128>();

/// A range of encoded keys, from `start` inclusive to `end` exclusive. The default range has all keys.
#[derive(Debug, Clone, Default)]
pub struct KeyRange {
    start: Box<[u8]>,
    end: Option<Box<[u8]>>,
}

/// A k-way merge of sorted runs, which returns the rows of one range of keys in order.
pub struct RunMerge {
    key_columns: Vec<usize>,
    range: KeyRange,
    /// For each run, the unread pieces that may have keys of the range.
    unread: Vec<IntoIter<Piece>>,
    /// The cursor of each run, or `None` once the run has ended. The first call to `next` opens the cursors,
    /// so that the reads happen on the thread that runs the merge.
    cursors: Vec<Option<RunCursor>>,
    heads: BinaryHeap<Reverse<RunHead>>,
}

/// A cursor's next key, as a heap entry. Most comparisons need only the inline prefix, and follow no pointer.
#[derive(Default, PartialEq, Eq)]
struct RunHead {
    prefix: u128,
    rest: Vec<u8>,
    run: usize,
}

/// A position in a run. It always points at a row in the merge's key range.
struct RunCursor {
    batch: Batch,
    keys: Rows,
    row: usize,
    /// The index in `batch` at which the key range ends.
    end: usize,
    /// The index of `batch` among the sources of the output batch that is being built.
    source: Option<usize>,
}

impl KeyRange {
    pub fn starting_at(start: &[u8]) -> Self {
        Self { start: start.into(), end: None }
    }

    /// Removes the last BIGINT from both bounds, so that rows which differ only in that column fall in the
    /// same range.
    pub fn without_last_bigint(self) -> Self {
        // An encoded BIGINT is a NULL marker byte, then the value.
        let cut =
            |bound: Box<[u8]>| bound[..bound.len().saturating_sub(1 + size_of::<i64>())].into();
        Self { start: cut(self.start), end: self.end.map(cut) }
    }

    /// Divides all keys into at most `count` ascending ranges that have about equal numbers of rows.
    pub fn evenly(runs: &[SortedRun], count: usize) -> Vec<Self> {
        let mut pieces: Vec<_> = runs.iter().flat_map(|run| run.pieces.iter()).collect();
        pieces.sort_unstable_by_key(|piece| &piece.first_key);
        let total: usize = pieces.iter().map(|piece| piece.rows).sum();
        let (mut ranges, mut start, mut rows) = (Vec::new(), Box::default(), 0);
        for (earlier, piece) in pieces.iter().zip(pieces.iter().skip(1)) {
            rows += earlier.rows;
            if rows * count >= total * (ranges.len() + 1) && piece.first_key != earlier.first_key {
                let end = piece.first_key.clone();
                ranges.push(Self {
                    start: std::mem::replace(&mut start, end.clone()),
                    end: Some(end),
                });
            }
        }
        ranges.push(Self { start, end: None });
        ranges
    }

    /// The pieces of `run` that may have keys of this range.
    fn pieces_of<'a>(&self, run: &'a SortedRun) -> &'a [Piece] {
        let before = |key: &[u8]| run.pieces.partition_point(|piece| *piece.first_key < *key);
        // The last piece that starts before the range may reach into it.
        let first = before(&self.start).saturating_sub(1);
        let end = self.end.as_deref().map_or(run.pieces.len(), before);
        run.pieces.get(first..end).unwrap_or_default()
    }
}

impl RunMerge {
    pub fn new(runs: &[SortedRun], key_columns: &[usize], range: KeyRange) -> Self {
        let pieces = |run| Vec::from(range.pieces_of(run)).into_iter();
        Self {
            key_columns: key_columns.into(),
            unread: runs.iter().map(pieces).collect(),
            range,
            cursors: Vec::new(),
            heads: BinaryHeap::new(),
        }
    }

    /// Returns the next batch, of at most `rows` rows, or `None` at the end.
    pub fn next(&mut self, rows: usize) -> Result<Option<Batch>> {
        self.open()?;
        let (mut sources, mut indexes, mut ended) = (Vec::new(), Vec::with_capacity(rows), 0);
        self.cursors.iter_mut().flatten().for_each(|cursor| cursor.source = None);
        let (mut last_run, mut streak) = (0, 0);
        while indexes.len() < rows
            && ended < MAX_ENDED_PIECES
            && let Some(run) = self.heads.peek().map(|head| head.0.run)
        {
            streak = if run == last_run { streak + 1 } else { 1 };
            last_run = run;
            let count = if streak < STREAK_ROWS { 1 } else { self.stretch(rows - indexes.len()) };
            let (Some(cursor), Some(mut head)) = (&mut self.cursors[run], self.heads.peek_mut())
            else {
                break;
            };
            let source = *cursor.source.get_or_insert_with(|| {
                sources.push(cursor.batch.clone());
                sources.len() - 1
            });
            indexes.extend((cursor.row..cursor.row + count).map(|row| (source, row)));
            cursor.row += count;
            if cursor.row < cursor.end {
                head.0.move_to(cursor);
                continue;
            }
            self.cursors[run] =
                RunCursor::next(&mut self.unread[run], &self.key_columns, &self.range)?;
            match &self.cursors[run] {
                Some(next) => head.0.move_to(next),
                None => drop(PeekMut::pop(head)),
            }
            // Where runs do not overlap, whole pieces pass without a copy.
            ended +=
                if sources.len() == 1 && indexes.len() > rows / 8 { MAX_ENDED_PIECES } else { 1 };
        }
        match (&sources[..], indexes.first()) {
            ([only], Some(&(_, first))) => Ok(Some(only.slice(first, indexes.len()))),
            _ => Batch::gather(&sources, indexes),
        }
    }

    /// Counts the rows of the leading run's current piece that come before every other run's next row, up to
    /// `most`.
    fn stretch(&mut self, most: usize) -> usize {
        let Some(first) = self.heads.pop() else { return 0 };
        let cursor_of =
            |head: &Reverse<RunHead>| Some((self.cursors[head.0.run].as_ref()?, head.0.run));
        let count = cursor_of(&first).map_or(0, |(own, run)| {
            let rival = self.heads.peek().and_then(cursor_of);
            let rival = rival.map(|(other, run)| (other.key(other.row), run));
            let rows = own.row..own.end.min(own.row + most);
            leading(rows, |row| rival.is_none_or(|rival| (own.key(row), run) < rival))
        });
        self.heads.push(first);
        count.max(1)
    }

    fn open(&mut self) -> Result<()> {
        for run in self.cursors.len()..self.unread.len() {
            let cursor = RunCursor::next(&mut self.unread[run], &self.key_columns, &self.range)?;
            if let Some(cursor) = &cursor {
                let mut head = RunHead { run, ..RunHead::default() };
                head.move_to(cursor);
                self.heads.push(Reverse(head));
            }
            self.cursors.push(cursor);
        }
        Ok(())
    }
}

impl RunHead {
    fn move_to(&mut self, cursor: &RunCursor) {
        // A merge reads from more places than the processor's own prefetcher follows.
        cursor
            .key((cursor.row + PREFETCHED_KEYS).min(cursor.end - 1))
            .first()
            .inspect(|byte| prefetch(*byte));
        let key = cursor.key(cursor.row);
        self.prefix = keys::prefix(key);
        key.get(PREFIX_BYTES..).unwrap_or_default().clone_into(&mut self.rest);
    }
}

impl Ord for RunHead {
    fn cmp(&self, other: &Self) -> Ordering {
        // An empty `Vec` points to no mapped page, and there glibc's `memcmp` for AVX-512 takes over 100 ns.
        let by_rest = || match self.rest.is_empty() || other.rest.is_empty() {
            true => self.rest.len().cmp(&other.rest.len()),
            false => self.rest.cmp(&other.rest),
        };
        self.prefix.cmp(&other.prefix).then_with(by_rest).then(self.run.cmp(&other.run))
    }
}

impl PartialOrd for RunHead {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl RunCursor {
    /// Returns a cursor at the first row of `pieces` that is in `range`, or `None` if there is no such row.
    fn next(
        pieces: &mut IntoIter<Piece>,
        key_columns: &[usize],
        range: &KeyRange,
    ) -> Result<Option<Self>> {
        for piece in pieces {
            let batch = piece.read()?;
            let keys = keys::encode(&batch.select(key_columns))?;
            let rows_before =
                |bound: &[u8]| leading(0..batch.rows, |row| keys.row(row).data() < bound);
            let (row, end) =
                (rows_before(&range.start), range.end.as_deref().map_or(batch.rows, rows_before));
            if row < end {
                return Ok(Some(Self { batch, keys, row, end, source: None }));
            }
        }
        Ok(None)
    }

    fn key(&self, row: usize) -> &[u8] {
        self.keys.row(row).data()
    }
}
