//! Stores a MERGE's source rows in pieces, from which any rows can be gathered by number.
//!
//! Rows are gathered in random order, so columnar storage would cost a cache miss for every value. A piece therefore
//! keeps each row's fixed-width values side by side, as *cells*, where one miss fetches them all. A cell leaves out the
//! high bytes that are zero in all of the piece's values of its column.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, BinaryViewArray, BooleanBufferBuilder, ByteView,
    MAX_INLINE_VIEW_LEN, make_array, new_null_array,
};
use arrow::buffer::{Buffer, MutableBuffer, NullBuffer};
use arrow::compute::interleave;
use arrow::datatypes::DataType;

use super::strings::LongStrings;
use crate::batch::{Batch, join};
use crate::kernels::prefetch;
use crate::{Error, Result};

/// The piece of every row at a multiple of this is recorded, so the search for any row's piece starts close to it.
const LANDMARK_ROWS: usize = 1024;
/// Rows are gathered in blocks of this many, whose cells stay in the L1 cache while each column is extracted.
const BLOCK_ROWS: usize = 64;
const CACHE_LINE_BYTES: usize = 64;
/// The widest value. Cells are read and written at their value's width, so this many bytes follow the last.
const MAX_WIDTH: usize = 16;

/// Pieces whose rows are numbered consecutively from 0.
#[derive(Debug)]
pub(super) struct SourcePieces {
    pieces: Vec<SourcePiece>,
    /// The number of each piece's first row, followed by the total number of rows.
    starts: Vec<usize>,
    /// The piece of each row whose number is a multiple of [`LANDMARK_ROWS`].
    landmarks: Vec<usize>,
}

/// A run of source rows. Each column is stored either row by row, as cells, or as an Arrow array.
#[derive(Debug)]
pub(super) struct SourcePiece {
    pub rows: usize,
    columns: Vec<PieceColumn>,
    row_bytes: usize,
    cells: Vec<u8>,
    /// The bytes of the strings that are too long for their views.
    strings: Buffer,
}

#[derive(Debug)]
enum PieceColumn {
    /// A column that is stored as cells. `width` is the size of a whole value in bytes, which its cell
    /// may be less than.
    Cells {
        cell: Cell,
        width: usize,
        data_type: DataType,
        nulls: Option<NullBuffer>,
    },
    Array(ArrayRef),
}

/// A column's byte offset within a row, and a mask of the bytes from that offset on that belong to the column.
#[derive(Debug, Clone, Copy, Default)]
struct Cell {
    offset: usize,
    mask: [u8; MAX_WIDTH],
}

/// Calls `$work` with the width of a cell as a constant.
macro_rules! by_width {
    ($width:expr, $work:ident($($argument:expr),*)) => {
        match $width {
            1 => $work::<1>($($argument),*),
            2 => $work::<2>($($argument),*),
            4 => $work::<4>($($argument),*),
            8 => $work::<8>($($argument),*),
            _ => $work::<16>($($argument),*),
        }
    };
}

impl SourcePiece {
    /// Wraps a batch's columns without copying them. This suits rows that are gathered while they are
    /// still in the cache.
    pub fn of_columns(batch: Batch) -> Self {
        let columns = batch.columns.into_iter().map(PieceColumn::Array).collect();
        Self {
            rows: batch.rows,
            columns,
            row_bytes: 0,
            cells: Vec::new(),
            strings: Buffer::default(),
        }
    }

    /// Copies the first `width` columns of `batches`, which must not be empty, into a piece that shares no buffers with
    /// them. Fails if their long strings total more than 2 GB.
    pub fn of_rows(batches: &[Batch], width: usize) -> Result<Self> {
        let (mut columns, mut row_bytes) = (Vec::new(), 0);
        for column in 0..width {
            let arrays = batches.iter().map(|batch| &batch.columns[column]);
            let data_type = batches[0].columns[column].data_type().clone();
            columns.push(match cell_width(&data_type) {
                Some(width) => {
                    let used = arrays.clone().map(|own| used_bytes(own, width)).max().unwrap_or(0);
                    let mask = std::array::from_fn(|byte| if byte < used { 0xFF } else { 0 });
                    let cell = Cell { offset: row_bytes, mask };
                    row_bytes += used.max(1);
                    PieceColumn::Cells { cell, width, data_type, nulls: joined_nulls(arrays) }
                }
                None => {
                    let whole = join(&Vec::from_iter(arrays.cloned()))?;
                    let whole = Batch { rows: whole.len(), columns: vec![whole] };
                    PieceColumn::Array(whole.compacted()?.columns.remove(0))
                }
            });
        }
        let rows = batches.iter().map(|batch| batch.rows).sum();
        let views = batches.iter().flat_map(|batch| &batch.columns[..width]);
        let string_bytes = views.filter_map(|own| own.as_binary_view_opt());
        let string_bytes = string_bytes.map(BinaryViewArray::total_buffer_bytes_used).sum();
        if i32::try_from(string_bytes).is_err() {
            return Err(Error::Unsupported(
                "a row with over 2 GB of text in a MERGE's source".into(),
            ));
        }
        let (mut cells, mut strings) =
            (vec![0; rows * row_bytes + MAX_WIDTH], LongStrings::new(width, string_bytes));
        let mut start = 0;
        for batch in batches {
            for (number, (column, array)) in columns.iter().zip(&batch.columns).enumerate() {
                let PieceColumn::Cells { cell, width, .. } = *column else { continue };
                let values = match array.as_binary_view_opt() {
                    Some(views) => strings.add(number, views),
                    None => array.to_data().buffers()[0].clone(),
                };
                by_width!(
                    width,
                    spread(&values, &mut cells[start * row_bytes + cell.offset..], row_bytes)
                );
            }
            start += batch.rows;
        }
        Ok(Self { rows, columns, row_bytes, cells, strings: strings.finish() })
    }

    pub fn memory_bytes(&self) -> usize {
        let others = self.columns.iter().map(|column| match column {
            PieceColumn::Cells { nulls, .. } => {
                nulls.as_ref().map_or(0, |nulls| nulls.buffer().len())
            }
            PieceColumn::Array(array) => array.get_array_memory_size(),
        });
        self.cells.len() + self.strings.len() + others.sum::<usize>()
    }

    /// The row's cells, and the bytes that reading its last one may touch.
    fn row(&self, row: usize) -> &[u8] {
        &self.cells[row * self.row_bytes..][..self.row_bytes + MAX_WIDTH]
    }

    fn cell(&self, column: usize) -> Cell {
        match self.columns[column] {
            PieceColumn::Cells { cell, .. } => cell,
            PieceColumn::Array(_) => Cell::default(),
        }
    }
}

impl SourcePieces {
    pub fn new(pieces: Vec<SourcePiece>) -> Self {
        let (mut starts, mut landmarks, mut rows) = (vec![0], Vec::new(), 0usize);
        for (number, piece) in pieces.iter().enumerate() {
            rows += piece.rows;
            starts.push(rows);
            landmarks.resize(rows.div_ceil(LANDMARK_ROWS), number);
        }
        Self { pieces, starts, landmarks }
    }

    /// Returns the rows with these numbers, in this order. Columns that are not `wanted` are placeholders. If `rows` is
    /// empty, the batch has no columns.
    pub fn gather(&self, rows: &[u32], wanted: impl Fn(usize) -> bool) -> Result<Batch> {
        let (used, indexes) = self.locate(rows);
        let Some(first) = used.first() else { return Ok(Batch { columns: Vec::new(), rows: 0 }) };
        let of_cells = |(number, column): (usize, &PieceColumn)| match *column {
            PieceColumn::Cells { width, .. } if wanted(number) => {
                let cells = Vec::from_iter(used.iter().map(|piece| piece.cell(number)));
                Some((cells, width, MutableBuffer::from_len_zeroed(rows.len() * width)))
            }
            _ => None,
        };
        let mut values: Vec<_> = first.columns.iter().enumerate().map(of_cells).collect();
        if values.iter().any(Option::is_some) {
            let rows = indexes.iter().map(|&(piece, row)| (piece, used[piece].row(row)));
            let rows = Vec::from_iter(rows);
            let mut later = rows.chunks(BLOCK_ROWS).skip(1);
            for (block, start) in rows.chunks(BLOCK_ROWS).zip((0..).step_by(BLOCK_ROWS)) {
                later.next().into_iter().flatten().for_each(|(_, row)| prefetch_all(row));
                for (cells, width, values) in values.iter_mut().flatten() {
                    by_width!(*width, collect(block, cells, &mut values[start * *width..]));
                }
            }
        }
        let column = |(number, values): (usize, Option<(_, _, MutableBuffer)>)| match values {
            _ if !wanted(number) => Ok(None),
            Some((.., values)) => array_of_cells(number, values, &used, &indexes).map(Some),
            None => interleaved(number, &used, &indexes).map(Some),
        };
        let columns = values.into_iter().enumerate().map(column).collect::<Result<Vec<_>>>()?;
        Ok(Batch::sparse(columns, rows.len()))
    }

    /// Returns the pieces that hold any of `rows`, and for each row, its piece's index in that list and
    /// its index there.
    fn locate(&self, rows: &[u32]) -> (Vec<&SourcePiece>, Vec<(usize, usize)>) {
        let (mut used, mut numbers) = (Vec::new(), vec![None; self.pieces.len()]);
        let mut index = |row: usize| {
            let mut piece = self.landmarks[row / LANDMARK_ROWS];
            while self.starts[piece + 1] <= row {
                piece += 1;
            }
            let number = *numbers[piece].get_or_insert_with(|| {
                used.push(&self.pieces[piece]);
                used.len() - 1
            });
            (number, row - self.starts[piece])
        };
        let indexes = rows.iter().map(|&row| index(row as usize)).collect();
        (used, indexes)
    }
}

fn cell_width(data_type: &DataType) -> Option<usize> {
    let is_view = *data_type == DataType::BinaryView;
    data_type
        .primitive_width()
        .or(is_view.then_some(size_of::<u128>()))
        .filter(|&width| width <= MAX_WIDTH)
}

/// How many of a value's `width` bytes, from the lowest, are not zero in some row.
fn used_bytes(array: &ArrayRef, width: usize) -> usize {
    if array.as_binary_view_opt().is_some_and(|own| own.total_buffer_bytes_used() > 0) {
        return width;
    }
    // Every width divides the widest, so the values are united in words of that width first.
    let data = array.to_data();
    let (words, rest) = data.buffers()[0].as_chunks::<MAX_WIDTH>();
    let all = words.iter().fold(0, |all, word| all | u128::from_le_bytes(*word)).to_le_bytes();
    let used = |value: &[u8]| value.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
    all.chunks(width).chain(rest.chunks(width)).map(used).max().unwrap_or(0)
}

fn joined_nulls<'a>(arrays: impl Iterator<Item = &'a ArrayRef> + Clone) -> Option<NullBuffer> {
    arrays.clone().any(|array| array.null_count() > 0).then(|| {
        let mut are_valid = BooleanBufferBuilder::new(0);
        arrays.for_each(|array| match array.nulls() {
            Some(nulls) => are_valid.append_buffer(nulls.inner()),
            None => are_valid.append_n(array.len(), true),
        });
        are_valid.finish().into()
    })
}

/// ORs each of `values` into the start of a row of `cells`. A value's high zero bytes leave the later cells unchanged.
fn spread<const WIDTH: usize>(values: &[u8], cells: &mut [u8], row_bytes: usize) {
    for (value, row) in values.as_chunks::<WIDTH>().0.iter().zip(0..) {
        let cell = &mut cells[row * row_bytes..][..WIDTH];
        let both: [u8; WIDTH] = std::array::from_fn(|byte| cell[byte] | value[byte]);
        cell.copy_from_slice(&both);
    }
}

/// Extracts one column from `rows` into `values`. Each row comes with its piece's index into `cells`.
fn collect<const WIDTH: usize>(rows: &[(usize, &[u8])], cells: &[Cell], values: &mut [u8]) {
    for (&(piece, row), value) in rows.iter().zip(values.as_chunks_mut::<WIDTH>().0) {
        let Cell { offset, mask } = &cells[piece];
        let cell = &row[*offset..][..WIDTH];
        *value = std::array::from_fn(|byte| cell[byte] & mask[byte]);
    }
}

fn prefetch_all(bytes: &[u8]) {
    bytes.iter().step_by(CACHE_LINE_BYTES).chain(bytes.last()).for_each(prefetch);
}

/// Builds a column's array from `values`, the cells that were gathered from `indexes`, adding its NULLs
/// and long strings.
fn array_of_cells(
    column: usize,
    mut values: MutableBuffer,
    pieces: &[&SourcePiece],
    indexes: &[(usize, usize)],
) -> Result<ArrayRef> {
    let parts = pieces.iter().filter_map(|piece| match &piece.columns[column] {
        PieceColumn::Cells { data_type, nulls, .. } => Some((data_type, nulls.as_ref())),
        PieceColumn::Array(_) => None,
    });
    let (types, nulls): (Vec<_>, Vec<_>) = parts.unzip();
    let is_valid =
        |&(piece, row): &(usize, usize)| nulls[piece].is_none_or(|own| own.is_valid(row));
    let nulls = nulls.iter().any(Option::is_some).then(|| indexes.iter().map(is_valid).collect());
    if *types[0] != DataType::BinaryView {
        let data = ArrayData::builder(types[0].clone()).len(indexes.len()).nulls(nulls);
        return Ok(make_array(data.add_buffer(values.into()).build()?));
    }
    let mut has_long = false;
    for (view, &(piece, _)) in values.typed_data_mut::<u128>().iter_mut().zip(indexes) {
        if *view as u32 > MAX_INLINE_VIEW_LEN {
            let long = ByteView::from(*view).with_buffer_index(piece as u32);
            (*view, has_long) = (long.as_u128(), true);
        }
    }
    let strings = pieces.iter().filter(|_| has_long).map(|piece| piece.strings.clone());
    // SAFETY: each view is a copy of a valid one. `LongStrings` pointed a long one into its piece's buffer, whose index
    // it now has. Validating would read every long string, at a cache miss each.
    Ok(Arc::new(unsafe { BinaryViewArray::new_unchecked(values.into(), strings.collect(), nulls) }))
}

fn interleaved(
    column: usize,
    pieces: &[&SourcePiece],
    indexes: &[(usize, usize)],
) -> Result<ArrayRef> {
    let arrays = pieces.iter().filter_map(|piece| match &piece.columns[column] {
        PieceColumn::Array(array) => Some(array.as_ref()),
        PieceColumn::Cells { .. } => None,
    });
    Ok(match arrays.clone().next().map(Array::data_type) {
        Some(DataType::Null) => new_null_array(&DataType::Null, indexes.len()),
        _ => interleave(&Vec::from_iter(arrays), indexes)?,
    })
}

#[cfg(test)]
mod tests {
    use arrow::array::{
        BooleanArray, Decimal128Array, Int8Array, Int16Array, Int32Array, ListArray, NullArray,
        TimestampMicrosecondArray, UInt32Array,
    };
    use arrow::datatypes::Int32Type;
    use rand::prelude::*;

    use super::*;

    /// A slice of columns of every kind. Some batches have no NULL, and some no long string.
    fn random_batch(random: &mut StdRng) -> Batch {
        let (rows, nulls) = (random.random_range(1..900), *[0.0, 0.3].choose(random).unwrap());
        let longest = *[5, 40].choose(random).unwrap();
        let mut numbers = || {
            let number =
                |_| Some(random.random_range(0..100i32)).filter(|_| !random.random_bool(nulls));
            Vec::from_iter((0..rows + 3).map(number)).into_iter()
        };
        let columns: [ArrayRef; 9] = [
            Arc::new(Int8Array::from_iter(numbers().map(|own| Some(own? as i8)))),
            Arc::new(BinaryViewArray::from_iter(
                numbers().map(|own| Some(format!("{:1$}", own?, (own? % longest) as usize))),
            )),
            Arc::new(Int16Array::from_iter(numbers().map(|own| Some(own? as i16 * 300)))),
            Arc::new(BooleanArray::from_iter(numbers().map(|own| Some(own? > 50)))),
            Arc::new(Int32Array::from_iter(numbers().map(|own| Some(own? * (longest - 6))))),
            Arc::new(NullArray::new(rows + 3)),
            Arc::new(
                TimestampMicrosecondArray::from_iter(
                    numbers().map(|own| Some(i64::from(own?) << 40)),
                )
                .with_timezone("UTC"),
            ),
            Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(
                numbers().map(|own| Some([Some(own?), None])),
            )),
            Arc::new(Decimal128Array::from_iter(numbers().map(|own| Some(i128::from(own?) << 90)))),
        ];
        Batch { columns: columns.into(), rows: rows + 3 }.slice(3, rows)
    }

    #[test]
    fn gathered_rows_are_those_that_arrow_takes() {
        for seed in 0..30 {
            let random = &mut StdRng::seed_from_u64(seed);
            let batches = Vec::from_iter((0..9).map(|_| random_batch(random)));
            let pieces = batches
                .chunks(random.random_range(1..4))
                .map(|own| SourcePiece::of_rows(own, 9).unwrap());
            let (pieces, all) =
                (SourcePieces::new(pieces.collect()), Batch::concat(&batches).unwrap().unwrap());
            let count = random.random_range(1..700);
            let rows = Vec::from_iter((0..count).map(|_| random.random_range(0..all.rows as u32)));
            let unwanted = seed as usize % 12;

            let found = pieces.gather(&rows, |column| column != unwanted).unwrap();
            found.columns.iter().for_each(|column| column.to_data().validate_full().unwrap());
            let expected = all.take(&UInt32Array::from(rows)).unwrap();
            let expected = expected.keeping(&(0..9).filter(|&column| column != unwanted).collect());
            assert_eq!(found.columns, expected.columns, "seed {seed}");
        }
    }
}
