//! One pass over some columns of a row group, in batches of the rows that a mask keeps.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int8Array, Int64Array};

use super::combine::SharedRows;
use super::split::{OpenSplit, Origin};
use crate::batch::{Batch, join, repeat};
use crate::decode::{FusedReader, Leaf, Mapping, NestedReader, StockReader};
use crate::exec::Counter;
use crate::file::{PageIndex, Pages, Together};
use crate::mask::Mask;
use crate::{Error, Result};

/// The target for two sizes: the page bytes that a batch's rows come from, since strings keep their
/// pages alive, and the batch itself, which matters when the table is wide.
const MAX_BATCH_BYTES: usize = 8 << 20;
/// The most bytes that a value takes in a batch, not counting the contents of a long string.
const VALUE_BYTES: usize = 16;

/// The readers of some columns of a row group, which advance together.
pub struct Pass {
    mask: Mask,
    /// The readers by column index, up to the last column that is read.
    readers: Vec<Option<ColumnReader>>,
    batch_rows: usize,
    position: usize,
    left: usize,
}

enum ColumnReader {
    /// A flat column's reader, with any strings that it has read beyond the last batch.
    Fused(Box<FusedReader>, Option<ArrayRef>),
    Nested(NestedReader),
    Pieces(ArrayQueue),
    /// The constant, repeated to the length of a full batch.
    Constant(ArrayRef),
    BySplit(ArrayRef, Arc<SharedRows>),
    RowIndex {
        first: u64,
    },
    Dropped {
        live: Mask,
    },
}

/// A sequence of arrays of kept rows, which are sliced and joined to the lengths that the pass asks for.
struct ArrayQueue {
    source: Box<dyn Iterator<Item = Result<ArrayRef>> + Send>,
    rest: Option<ArrayRef>,
}

impl Pass {
    /// Starts the reads of all `columns` before it waits for any. `saved` holds the values of columns that are already
    /// decoded, which are not read again. `mappings` apply only to flat columns that the fused reader decodes.
    pub fn open(
        split: &OpenSplit,
        group: usize,
        index: &mut PageIndex,
        mask: Mask,
        columns: &BTreeSet<usize>,
        mut saved: BTreeMap<usize, Vec<ArrayRef>>,
        mut mappings: BTreeMap<usize, Mapping>,
    ) -> Result<Self> {
        let (file, context) = (&split.file, &split.context);
        let leaves =
            split.leaves(columns.iter().copied().filter(|column| !saved.contains_key(column)));
        index.load_spans(file, group, &leaves)?;
        let batch_rows = batch_rows(split, group, &leaves, &mask);
        let together = Together::new(file, group, &leaves);
        let pages = |leaf: &Leaf| Pages::open(file, (group, leaf.index), index, &mask, together);
        let mut reader = |column: usize| -> Result<ColumnReader> {
            if let Some(pieces) = saved.remove(&column) {
                return Ok(ColumnReader::pieces(pieces.into_iter().map(Ok)));
            }
            let reading = match &split.columns[column] {
                Origin::Stored(reading) => reading,
                Origin::Dropped => {
                    return Ok(ColumnReader::Dropped { live: split.live_rows(group) });
                }
                Origin::Constant(value) => {
                    return Ok(ColumnReader::Constant(repeat(value, batch_rows)?));
                }
                Origin::BySplit(values) => {
                    let shared = split
                        .shared
                        .clone()
                        .ok_or_else(|| Error::Internal("siblings share no rows".into()))?;
                    return Ok(ColumnReader::BySplit(values.clone(), shared));
                }
                Origin::RowIndex => {
                    return Ok(ColumnReader::RowIndex { first: file.group_rows(group).start });
                }
            };
            let chunk = |leaf: &Leaf| file.chunk(group, leaf.index);
            if let Some(leaf) = FusedReader::accepts(reading, chunk).filter(|_| context.fused) {
                context.metrics.add(Counter::ChunksFused, 1);
                let reader = FusedReader::new(
                    leaf,
                    pages(leaf)?,
                    mask.clone(),
                    mappings.remove(&column),
                    context.simd,
                );
                return Ok(ColumnReader::Fused(reader.into(), None));
            }
            let pages = reading.leaves().into_iter().map(pages).collect::<Result<Vec<_>>>()?;
            if context.fused && NestedReader::accepts(reading, &chunk) {
                context.metrics.add(Counter::ChunksFused, pages.len() as u64);
                return Ok(ColumnReader::Nested(NestedReader::new(
                    reading,
                    pages,
                    &mask,
                    context.simd,
                )));
            }
            context.metrics.add(Counter::ChunksStock, pages.len() as u64);
            StockReader::new((file, group), reading, pages, &mask, batch_rows)
                .map(ColumnReader::pieces)
        };
        let width = columns.last().map_or(0, |last| last + 1);
        let readers =
            (0..width).map(|column| columns.contains(&column).then(|| reader(column)).transpose());
        Ok(Self {
            readers: readers.collect::<Result<_>>()?,
            batch_rows,
            position: 0,
            left: mask.kept(),
            mask,
        })
    }

    pub fn mask(&self) -> &Mask {
        &self.mask
    }

    /// Returns the next batch of kept rows, which is never empty, or `None` after the last. Columns
    /// that the pass does not read are placeholders.
    pub fn next(&mut self) -> Result<Option<Batch>> {
        if self.left == 0 {
            return Ok(None);
        }
        let (rows, kept) = self.read_strings()?;
        (self.position, self.left) = (rows.end, self.left - kept);
        let read = |reader: &mut ColumnReader| reader.read(&self.mask, rows.clone(), kept);
        let columns = self.readers.iter_mut().map(|reader| reader.as_mut().map(read).transpose());
        Ok(Some(Batch::sparse(columns.collect::<Result<Vec<_>>>()?, kept)))
    }

    /// Reads the string columns first, because long strings can shorten the batch. Returns the
    /// range of rows that the batch covers, and how many of them are kept.
    fn read_strings(&mut self) -> Result<(Range<usize>, usize)> {
        let ahead = self.readers.iter().flatten().filter_map(|reader| match reader {
            ColumnReader::Fused(_, ahead) => ahead.as_ref().map(Array::len),
            _ => None,
        });
        let mut kept = ahead.fold(self.left.min(self.batch_rows), usize::min);
        let mut end = self.mask.advance(self.position, kept);
        for reader in self.readers.iter_mut().flatten() {
            if let ColumnReader::Fused(reader, ahead @ None) = reader
                && reader.has_strings()
            {
                let read = ahead.insert(reader.read(end, kept)?).len();
                if read < kept {
                    (kept, end) = (read, self.mask.advance(self.position, read));
                }
            }
        }
        Ok((self.position..end, kept))
    }
}

fn batch_rows(split: &OpenSplit, group: usize, leaves: &[usize], mask: &Mask) -> usize {
    let chunks = leaves.iter().map(|&leaf| split.file.chunk(group, leaf));
    let (stored, values) = chunks.fold((1.0, 0.0), |(stored, values), chunk| {
        (stored + chunk.uncompressed_size() as f64, values + chunk.num_values() as f64)
    });
    let bytes_per_row =
        (stored / mask.kept() as f64).max(values / mask.rows() as f64 * VALUE_BYTES as f64);
    ((MAX_BATCH_BYTES as f64 / bytes_per_row) as usize)
        .clamp(1, split.context.batch_rows.clamp(1, mask.kept()))
}

impl ColumnReader {
    fn pieces(source: impl Iterator<Item = Result<ArrayRef>> + Send + 'static) -> Self {
        Self::Pieces(ArrayQueue { source: Box::new(source), rest: None })
    }

    /// Returns this column's values for the rows in `rows` that `mask` keeps. `kept` is the number of those rows.
    fn read(&mut self, mask: &Mask, rows: Range<usize>, kept: usize) -> Result<ArrayRef> {
        match self {
            Self::Fused(reader, ahead) => match ahead.take() {
                None => reader.read(rows.end, kept),
                Some(strings) if strings.len() == kept => Ok(strings),
                Some(strings) => {
                    *ahead = Some(strings.slice(kept, strings.len() - kept));
                    Ok(strings.slice(0, kept))
                }
            },
            Self::Nested(reader) => reader.read(rows.end, kept),
            Self::Pieces(pieces) => pieces.take(kept),
            Self::Constant(values) => Ok(values.slice(0, kept)),
            Self::BySplit(values, shared) => shared.values_of(values, mask, rows),
            Self::RowIndex { first } => {
                let mut positions = Vec::with_capacity(kept);
                mask.for_each_kept(rows, |row| positions.push(*first as i64 + row as i64));
                Ok(Arc::new(Int64Array::from(positions)))
            }
            Self::Dropped { live } => {
                let mut flags = Vec::with_capacity(kept);
                mask.for_each_kept(rows, |row| flags.push(i8::from(!live.keeps_any(row..row + 1))));
                Ok(Arc::new(Int8Array::from(flags)))
            }
        }
    }
}

impl ArrayQueue {
    fn take(&mut self, mut rows: usize) -> Result<ArrayRef> {
        let mut taken = Vec::new();
        while rows > 0 {
            let piece = self.rest.take().map(Ok).or_else(|| self.source.next());
            let piece = piece
                .ok_or_else(|| Error::corrupt("a column has fewer rows than its row group"))??;
            let length = piece.len().min(rows);
            self.rest = (length < piece.len()).then(|| piece.slice(length, piece.len() - length));
            taken.push(piece.slice(0, length));
            rows -= length;
        }
        join(&taken)
    }
}
