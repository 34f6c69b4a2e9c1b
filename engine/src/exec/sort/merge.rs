//! Merges the rows of one range of keys from sorted runs.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use arrow::row::Rows;

use super::run::Run;
use crate::Result;
use crate::batch::{Batch, keys};

/// A batch ends once this many pieces have run out in it, since it keeps them all in memory.
const MAX_ENDED_PIECES: usize = 32;
const PREFIX_BYTES: usize = size_of::<u128>();

/// The keys from `start`, and before `end` if there is one. The default has all keys.
#[derive(Debug, Clone, Default)]
pub struct KeyRange {
    start: Box<[u8]>,
    end: Option<Box<[u8]>>,
}

pub struct Merge {
    key_columns: Vec<usize>,
    range: KeyRange,
    /// They are opened by the first call for rows, on the thread that does the work.
    unopened: Vec<Run>,
    cursors: Vec<Cursor>,
    heads: BinaryHeap<Reverse<Head>>,
}

/// A cursor's next key, in a form that mostly compares without reading memory.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Head {
    prefix: u128,
    rest: Vec<u8>,
    cursor: usize,
}

/// A place in a run, at which there is a row of the range.
struct Cursor {
    run: Run,
    piece: usize,
    batch: Batch,
    keys: Rows,
    row: usize,
    /// Where the range ends in the piece.
    end: usize,
    /// The number of `batch` among those that the present output draws on.
    source: Option<usize>,
}

impl KeyRange {
    pub fn starting_at(start: &[u8]) -> Self {
        Self { start: start.into(), end: None }
    }

    /// The same range with shorter bounds, which do not part rows that differ only in a last BIGINT.
    pub fn without_last_bigint(self) -> Self {
        // One byte tells whether it is NULL.
        let cut =
            |bound: Box<[u8]>| bound[..bound.len().saturating_sub(1 + size_of::<i64>())].into();
        Self { start: cut(self.start), end: self.end.map(cut) }
    }

    /// At most `count` ranges that have about as many rows each, and together have all keys.
    pub fn evenly(runs: &[Run], count: usize) -> Vec<Self> {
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
}

impl Merge {
    pub fn new(runs: &[Run], key_columns: &[usize], range: KeyRange) -> Self {
        Self {
            key_columns: key_columns.into(),
            range,
            unopened: runs.into(),
            cursors: Vec::new(),
            heads: BinaryHeap::new(),
        }
    }

    /// The next rows, at most `rows` of them. `None` at the end.
    pub fn next(&mut self, rows: usize) -> Result<Option<Batch>> {
        self.open()?;
        let (mut sources, mut places, mut ended) = (Vec::new(), Vec::with_capacity(rows), 0);
        self.cursors.iter_mut().for_each(|cursor| cursor.source = None);
        while places.len() < rows
            && ended < MAX_ENDED_PIECES
            && let Some(mut head) = self.heads.peek_mut()
        {
            let cursor = &mut self.cursors[head.0.cursor];
            let source = *cursor.source.get_or_insert_with(|| {
                sources.push(cursor.batch.clone());
                sources.len() - 1
            });
            places.push((source, cursor.row));
            cursor.row += 1;
            if cursor.row < cursor.end {
                head.0.move_to(cursor);
                continue;
            }
            match Cursor::at(&cursor.run, cursor.piece + 1, &self.key_columns, &self.range)? {
                Some(next) => {
                    *cursor = next;
                    head.0.move_to(cursor);
                }
                None => drop(PeekMut::pop(head)),
            }
            // Where runs do not overlap, whole pieces pass without a copy.
            ended +=
                if sources.len() == 1 && places.len() > rows / 8 { MAX_ENDED_PIECES } else { 1 };
        }
        match (&sources[..], places.first()) {
            ([only], Some(&(_, first))) => Ok(Some(only.slice(first, places.len()))),
            _ => Batch::gather(&sources, places),
        }
    }

    fn open(&mut self) -> Result<()> {
        for run in std::mem::take(&mut self.unopened) {
            // The last piece that starts before the range may reach into it.
            let first = run
                .pieces
                .partition_point(|piece| piece.first_key < self.range.start)
                .saturating_sub(1);
            if let Some(cursor) = Cursor::at(&run, first, &self.key_columns, &self.range)? {
                let mut head = Head { cursor: self.cursors.len(), ..Head::default() };
                head.move_to(&cursor);
                self.heads.push(Reverse(head));
                self.cursors.push(cursor);
            }
        }
        Ok(())
    }
}

impl Head {
    fn move_to(&mut self, cursor: &Cursor) {
        let key = cursor.keys.row(cursor.row).data();
        self.prefix = keys::prefix(key);
        key.get(PREFIX_BYTES..).unwrap_or_default().clone_into(&mut self.rest);
    }
}

impl Cursor {
    /// At the first row of `range` in the piece `first` or a later one. `None` if there is no such row.
    fn at(
        run: &Run,
        first: usize,
        key_columns: &[usize],
        range: &KeyRange,
    ) -> Result<Option<Self>> {
        for (piece, own) in run.pieces.iter().enumerate().skip(first) {
            if range.end.as_ref().is_some_and(|end| own.first_key >= *end) {
                break;
            }
            let batch = own.read()?;
            let keys = keys::encode(&batch.select(key_columns))?;
            let rows_before = |bound: &[u8]| match keys.row(batch.rows - 1).data() < bound {
                true => batch.rows,
                false => keys.iter().take_while(|key| key.data() < bound).count(),
            };
            let (row, end) =
                (rows_before(&range.start), range.end.as_deref().map_or(batch.rows, rows_before));
            if row < end {
                return Ok(Some(Self {
                    run: run.clone(),
                    piece,
                    batch,
                    keys,
                    row,
                    end,
                    source: None,
                }));
            }
        }
        Ok(None)
    }
}
