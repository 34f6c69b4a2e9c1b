//! Numbered rows in many batches, from which any rows can be gathered.

use arrow::array::{Array, ArrayRef, AsArray, ByteView, MAX_INLINE_VIEW_LEN, new_null_array};
use arrow::buffer::Buffer;
use arrow::compute::interleave;
use arrow::datatypes::DataType;

use crate::Result;
use crate::batch::Batch;
use crate::kernels::prefetch;

/// The search for a row's batch starts at that of the nearest multiple of this.
const STRIDE: usize = 1024;

#[derive(Debug)]
pub(super) struct Pieces {
    batches: Vec<Batch>,
    /// The number of each batch's first row, and last the number of rows.
    starts: Vec<usize>,
    /// The batch of each row whose number is a multiple of [`STRIDE`].
    landmarks: Vec<usize>,
    /// For each column whose values have one width, that width and each batch's values.
    values: Vec<Option<(usize, Vec<Buffer>)>>,
}

impl Pieces {
    pub fn new(batches: Vec<Batch>) -> Self {
        let (mut starts, mut landmarks, mut rows) = (vec![0], Vec::new(), 0usize);
        for (number, batch) in batches.iter().enumerate() {
            rows += batch.rows;
            starts.push(rows);
            landmarks.resize(rows.div_ceil(STRIDE), number);
        }
        let values = |(column, first): (usize, &ArrayRef)| {
            let is_view = *first.data_type() == DataType::BinaryView;
            let width =
                first.data_type().primitive_width().or(is_view.then_some(size_of::<u128>()))?;
            let buffer = |batch: &Batch| batch.columns[column].to_data().buffers()[0].clone();
            Some((width, batches.iter().map(buffer).collect()))
        };
        let columns =
            batches.first().into_iter().flat_map(|first| first.columns.iter().enumerate());
        Self { values: columns.map(values).collect(), batches, starts, landmarks }
    }

    /// Each batch, with the number of its first row.
    pub fn iter(&self) -> impl Iterator<Item = (usize, &Batch)> {
        self.starts.iter().copied().zip(&self.batches)
    }

    /// Rows in no order lie all over memory. Arrow would wait for a few values at a time, so all of a column's
    /// are asked for first.
    pub fn gather(&self, rows: &[u32]) -> Result<Batch> {
        let (mut used, mut numbers) = (Vec::new(), vec![None; self.batches.len()]);
        let mut place = |row: usize| {
            let mut batch = self.landmarks[row / STRIDE];
            while self.starts[batch + 1] <= row {
                batch += 1;
            }
            let number = *numbers[batch].get_or_insert_with(|| {
                used.push(batch);
                used.len() - 1
            });
            (number, row - self.starts[batch])
        };
        let places: Vec<_> = rows.iter().map(|&row| place(row as usize)).collect();
        let Some(&first) = used.first() else { return Ok(Batch { columns: Vec::new(), rows: 0 }) };
        let column = |(column, own): (usize, &ArrayRef)| {
            if own.data_type().is_null() {
                return Ok(new_null_array(own.data_type(), rows.len()));
            }
            if let Some((width, buffers)) = &self.values[column] {
                let bytes: Vec<_> = used.iter().map(|&batch| buffers[batch].as_slice()).collect();
                places.iter().for_each(|&(batch, row)| prefetch(&bytes[batch][row * width]));
            }
            let arrays = used.iter().map(|&batch| self.batches[batch].columns[column].as_ref());
            interleave(&arrays.collect::<Vec<_>>(), &places).inspect(prefetch_strings)
        };
        let columns = self.batches[first].columns.iter().enumerate().map(column);
        Ok(Batch { columns: columns.collect::<Result<_, _>>()?, rows: rows.len() })
    }
}

/// For whoever reads them next.
fn prefetch_strings(column: &ArrayRef) {
    let Some(strings) = column.as_binary_view_opt() else { return };
    for view in strings.views().iter().map(|&view| ByteView::from(view)) {
        if view.length > MAX_INLINE_VIEW_LEN {
            let bytes = &strings.data_buffers()[view.buffer_index as usize][view.offset as usize..];
            prefetch(&bytes[0]);
            prefetch(&bytes[view.length as usize - 1]);
        }
    }
}
