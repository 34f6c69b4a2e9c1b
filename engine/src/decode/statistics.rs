//! A leaf's statistics as bounds in the table's type. What cannot be trusted is left unknown.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryViewArray, BooleanArray, FixedSizeBinaryArray, Float32Array, Float64Array,
    Int32Array, Int64Array,
};
use parquet::basic::Type as Physical;
use parquet::file::page_index::column_index::ColumnIndexMetaData as Index;

use super::Leaf;
use crate::expr::Bounds;
use crate::file::{PageIndex, ParquetFile};
use crate::types::DataType;

impl Leaf {
    /// One entry, for the whole column chunk.
    pub fn chunk_bounds(&self, file: &ParquetFile, group: usize) -> Option<Bounds> {
        let chunk = file.chunk(group, self.index);
        let statistics = chunk.statistics()?;
        // The deprecated fields compare bytes as signed, which is right for numbers alone.
        let usable = !(statistics.is_min_max_deprecated() && self.is_bytes());
        let [min, max] = [statistics.min_bytes_opt(), statistics.max_bytes_opt()]
            .map(|bound| self.decode_bounds(file, &[bound.filter(|_| usable)]));
        let nulls = statistics.null_count_opt();
        Some(Bounds::from_counts(min.zip(max), [(nulls, Some(chunk.num_values() as u64))]))
    }

    /// One entry for each page.
    pub fn page_bounds(&self, file: &ParquetFile, index: &PageIndex) -> Option<Bounds> {
        let (spans, pages) = (index.spans(self.index)?, index.bounds(self.index)?);
        let [min, max] = [false, true].map(|upper| {
            let bounds: Vec<_> =
                (0..spans.len()).map(|page| page_bound(pages, page, upper)).collect();
            self.decode_bounds(file, &bounds.iter().map(Option::as_deref).collect::<Vec<_>>())
        });
        let counts = spans.iter().enumerate().map(|(page, span)| {
            (
                pages.null_count(page).and_then(|nulls| u64::try_from(nulls).ok()),
                Some(span.rows.len() as u64),
            )
        });
        Some(
            Bounds::from_counts(min.zip(max), counts)
                .over_rows(spans.iter().map(|span| span.rows.len()).collect()),
        )
    }

    fn is_bytes(&self) -> bool {
        matches!(self.column.physical_type(), Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY)
    }

    /// Converts plain-encoded bounds as the values themselves are converted.
    fn decode_bounds(&self, file: &ParquetFile, bounds: &[Option<&[u8]>]) -> Option<ArrayRef> {
        fn numbers<T, const N: usize>(
            bounds: &[Option<&[u8]>],
            from: fn([u8; N]) -> T,
        ) -> Vec<Option<T>> {
            bounds.iter().map(|bytes| Some(from((*bytes)?.try_into().ok()?))).collect()
        }
        let decimal_bytes =
            self.is_bytes() && matches!(self.conversion.target(), DataType::Decimal(_));
        if !self.conversion.keeps_order || (decimal_bytes && !file.orders_decimal_bytes()) {
            return None;
        }
        let physical: ArrayRef = match self.column.physical_type() {
            Physical::BOOLEAN => Arc::new(BooleanArray::from(numbers(bounds, |[byte]| byte != 0))),
            Physical::INT32 => Arc::new(Int32Array::from(numbers(bounds, i32::from_le_bytes))),
            Physical::INT64 => Arc::new(Int64Array::from(numbers(bounds, i64::from_le_bytes))),
            Physical::FLOAT => Arc::new(Float32Array::from(numbers(bounds, f32::from_le_bytes))),
            Physical::DOUBLE => Arc::new(Float64Array::from(numbers(bounds, f64::from_le_bytes))),
            Physical::BYTE_ARRAY => Arc::new(BinaryViewArray::from_iter(bounds.iter().copied())),
            Physical::FIXED_LEN_BYTE_ARRAY | Physical::INT96 => {
                let (bounds, width) = (bounds.iter().copied(), self.width()? as i32);
                Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(bounds, width).ok()?)
            }
        };
        self.conversion.apply(physical).ok()
    }
}

fn page_bound(index: &Index, page: usize, upper: bool) -> Option<Vec<u8>> {
    macro_rules! bound {
        ($pages:ident) => {
            if upper { $pages.max_value(page) } else { $pages.min_value(page) }?
        };
    }
    Some(match index {
        Index::BOOLEAN(pages) => vec![u8::from(*bound!(pages))],
        Index::INT32(pages) => bound!(pages).to_le_bytes().into(),
        Index::INT64(pages) => bound!(pages).to_le_bytes().into(),
        Index::FLOAT(pages) => bound!(pages).to_le_bytes().into(),
        Index::DOUBLE(pages) => bound!(pages).to_le_bytes().into(),
        Index::BYTE_ARRAY(pages) | Index::FIXED_LEN_BYTE_ARRAY(pages) => bound!(pages).into(),
        Index::INT96(_) => return None,
    })
}
