//! Converts a leaf's Parquet statistics to bounds in the table's type. Statistics that cannot be
//! trusted are treated as unknown.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BinaryViewArray, BooleanArray, FixedSizeBinaryArray, Float32Array,
    Float64Array, Int32Array, Int64Array,
};
use arrow::datatypes::Decimal128Type;
use parquet::basic::Type as Physical;
use parquet::file::page_index::column_index::ColumnIndexMetaData as Index;

use super::Leaf;
use crate::expr::{Bounds, Recorded};
use crate::file::{PageIndex, ParquetFile};
use crate::types::DataType;

impl Leaf {
    /// Returns the bounds of the whole column chunk, as one entry. Returns `None` if the chunk has
    /// no statistics, or if its null count is impossible.
    pub fn chunk_bounds(&self, file: &ParquetFile, group: usize) -> Option<Bounds> {
        let chunk = file.chunk(group, self.index);
        let statistics =
            chunk.statistics().filter(|found| self.can_have(found.null_count_opt()))?;
        // The deprecated min and max fields use signed comparison, which is wrong for byte arrays.
        let usable = !(statistics.is_min_max_deprecated() && self.is_bytes());
        let bounds = [statistics.min_bytes_opt(), statistics.max_bytes_opt()];
        let [min, max] = bounds.map(|bound| self.decode_bounds(file, &[bound.filter(|_| usable)]));
        let recorded = Recorded {
            nulls: statistics.null_count_opt(),
            rows: Some(chunk.num_values() as u64),
            has_bounds: bounds.map(|bound| bound.is_some()),
        };
        Some(Bounds::from_statistics(min.zip(max), &[recorded]))
    }

    /// Returns the bounds of each page. Returns `None` if `index` lacks this leaf, or if a page's
    /// null count is impossible.
    pub fn page_bounds(&self, file: &ParquetFile, index: &PageIndex) -> Option<Bounds> {
        let (spans, pages) = (index.spans(self.index)?, index.bounds(self.index)?);
        let [min, max] = [false, true].map(|upper| {
            let bounds: Vec<_> =
                (0..spans.len()).map(|page| page_bound(pages, page, upper)).collect();
            self.decode_bounds(file, &bounds.iter().map(Option::as_deref).collect::<Vec<_>>())
        });
        let recorded = spans.iter().enumerate().map(|(page, span)| {
            let (rows, is_all_null) = (span.rows.len() as u64, pages.is_null_page(page));
            let nulls = pages.null_count(page).and_then(|nulls| u64::try_from(nulls).ok());
            let agrees = !is_all_null || nulls.is_none_or(|nulls| nulls == rows);
            let recorded = Recorded { nulls, rows: Some(rows), has_bounds: [!is_all_null; 2] };
            (agrees && self.can_have(nulls)).then_some(recorded)
        });
        Some(
            Bounds::from_statistics(min.zip(max), &recorded.collect::<Option<Vec<_>>>()?)
                .over_rows(spans.iter().map(|span| span.rows.len()).collect()),
        )
    }

    /// Whether this null count is possible. A required column has no NULLs.
    fn can_have(&self, nulls: Option<u64>) -> bool {
        nulls.unwrap_or(0) == 0 || self.column.max_def_level() > 0
    }

    fn is_bytes(&self) -> bool {
        matches!(self.column.physical_type(), Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY)
    }

    /// Converts plain-encoded bounds in the same way as the column's values. A bound that the
    /// table's type cannot hold becomes NULL.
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
            Physical::INT32 => {
                let fits = |&bound: &i32| match self.conversion.target() {
                    DataType::Byte => i8::try_from(bound).is_ok(),
                    DataType::Short => i16::try_from(bound).is_ok(),
                    _ => true,
                };
                let bounds = numbers(bounds, i32::from_le_bytes).into_iter();
                Arc::new(Int32Array::from_iter(bounds.map(|bound| bound.filter(fits))))
            }
            Physical::INT64 => Arc::new(Int64Array::from(numbers(bounds, i64::from_le_bytes))),
            Physical::FLOAT => Arc::new(Float32Array::from(numbers(bounds, f32::from_le_bytes))),
            Physical::DOUBLE => Arc::new(Float64Array::from(numbers(bounds, f64::from_le_bytes))),
            Physical::BYTE_ARRAY => Arc::new(BinaryViewArray::from_iter(bounds.iter().copied())),
            Physical::FIXED_LEN_BYTE_ARRAY | Physical::INT96 => {
                let (bounds, width) = (bounds.iter().copied(), self.width()? as i32);
                Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(bounds, width).ok()?)
            }
        };
        let converted = self.conversion.apply(physical).ok()?;
        Some(match converted.as_primitive_opt::<Decimal128Type>() {
            Some(decimals) => Arc::new(
                decimals
                    .null_if_overflow_precision(decimals.precision())
                    .with_data_type(converted.data_type().clone()),
            ),
            None => converted,
        })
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
