//! Builds a column chunk's metadata: its encodings, its statistics, and its column and offset indexes.

use parquet::basic::{BoundaryOrder, Encoding, PageType};
use parquet::column::writer::ColumnCloseResult;
use parquet::data_type::ByteArray;
use parquet::file::metadata::{
    ColumnChunkMetaData, ColumnIndexBuilder, LevelHistogram, OffsetIndexBuilder, PageEncodingStats,
};
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::schema::types::ColumnDescPtr;

use super::FlatType;
use super::summary::{Bound, Bounds, ValueSummary};
use crate::Result;
use crate::write::Codec;

/// A longer string is cut to this length as a bound, as the parquet crate cuts it.
const MAX_BOUND_BYTES: usize = 64;

/// Collects the statistics and the page indexes of a column chunk while its pages are written.
pub struct ChunkMetadata {
    kind: FlatType,
    column: ColumnDescPtr,
    /// The summary of all finished pages.
    summary: ValueSummary,
    page_counts: Vec<PageEncodingStats>,
    column_index: ColumnIndexBuilder,
    offset_index: OffsetIndexBuilder,
    /// The bounds that the column index has for the last page with values.
    last_bounds: Option<Bounds>,
    is_ascending: bool,
    is_descending: bool,
}

impl ChunkMetadata {
    pub fn new(kind: FlatType, column: ColumnDescPtr) -> Self {
        Self {
            kind,
            summary: ValueSummary::default(),
            page_counts: Vec::new(),
            column_index: ColumnIndexBuilder::new(column.physical_type()),
            offset_index: OffsetIndexBuilder::new(),
            last_bounds: None,
            is_ascending: true,
            is_descending: true,
            column,
        }
    }

    /// Returns the summary of the finished pages, without the open page.
    pub fn summary(&self) -> &ValueSummary {
        &self.summary
    }

    pub fn memory_bytes(&self) -> usize {
        self.summary.memory_bytes()
    }

    /// Records the dictionary page, which is listed first although it is finished after its data pages.
    pub fn add_dictionary_page(&mut self) {
        let (page_type, encoding) = (PageType::DICTIONARY_PAGE, Encoding::PLAIN);
        self.page_counts.insert(0, PageEncodingStats { page_type, encoding, count: 1 });
    }

    /// Records a finished data page in the page indexes and in the chunk's statistics.
    pub fn add_data_page(&mut self, encoding: Encoding, page: ValueSummary) {
        let page_type = PageType::DATA_PAGE;
        match self.page_counts.last_mut() {
            Some(last) if last.encoding == encoding => last.count += 1,
            _ => self.page_counts.push(PageEncodingStats { page_type, encoding, count: 1 }),
        }
        let bounds = page.parquet_bounds().map(|bounds| self.shortened(bounds));
        let [min, max] = match &bounds {
            Some(bounds) => bounds.each_ref().map(|bound| self.kind.to_parquet(bound)),
            None => Default::default(),
        };
        let nans = self.kind.is_floating().then_some(page.nans as i64);
        self.column_index.append(bounds.is_none(), min, max, page.nulls as i64, nans);
        self.column_index.append_histograms(&None, &self.level_counts(&page));
        if let (Some([min, max]), Some([last_min, last_max])) = (&bounds, &self.last_bounds) {
            self.is_ascending &= last_min <= min && last_max <= max;
            self.is_descending &= last_min >= min && last_max >= max;
        }
        self.last_bounds = bounds.or(self.last_bounds.take());
        self.offset_index.append_row_count(page.rows as i64);
        self.offset_index.append_offset_and_size(0, 0);
        self.offset_index.append_unencoded_byte_array_data_bytes(self.string_bytes(&page));
        self.summary.merge(page);
    }

    /// Returns the chunk's metadata and page indexes. All sizes and offsets are zero, and
    /// `Chunk::append_to` fills them in.
    pub fn finish(mut self, codec: Codec) -> Result<ColumnCloseResult> {
        let level_counts = self.level_counts(&self.summary);
        let encodings = self.page_counts.iter().map(|pages| pages.encoding);
        let encodings = encodings.chain(level_counts.as_ref().map(|_| Encoding::RLE));
        let metadata = ColumnChunkMetaData::builder(self.column.clone())
            .set_compression_codec(codec)
            .set_encodings(encodings.collect())
            .set_num_values(self.summary.rows as i64)
            .set_statistics(self.statistics())
            .set_unencoded_byte_array_data_bytes(self.string_bytes(&self.summary))
            .set_definition_level_histogram(level_counts)
            .set_page_encoding_stats(self.page_counts)
            .build()?;
        self.column_index.set_boundary_order(match (self.is_ascending, self.is_descending) {
            (true, _) => BoundaryOrder::ASCENDING,
            (false, true) => BoundaryOrder::DESCENDING,
            (false, false) => BoundaryOrder::UNORDERED,
        });
        Ok(ColumnCloseResult {
            bytes_written: 0,
            rows_written: self.summary.rows as u64,
            metadata,
            bloom_filter: None,
            column_index: Some(self.column_index.build()?),
            offset_index: Some(self.offset_index.build()),
        })
    }

    fn level_counts(&self, summary: &ValueSummary) -> Option<LevelHistogram> {
        let counts = [summary.nulls, summary.rows - summary.nulls].map(|count| count as i64);
        (self.column.max_def_level() > 0).then(|| counts.to_vec().into())
    }

    fn string_bytes(&self, summary: &ValueSummary) -> Option<i64> {
        matches!(self.kind, FlatType::Bytes { .. }).then_some(summary.string_bytes as i64)
    }

    fn statistics(&self) -> Statistics {
        let number = |bound: &Bound| match bound {
            Bound::Number(number) => self.kind.flip_order(*number),
            Bound::Bytes(_) => 0,
        };
        let bytes = |bound: &Bound| ByteArray::from(self.kind.to_parquet(bound));
        match self.kind {
            FlatType::Boolean => Statistics::Boolean(self.typed(|bound| number(bound) != 0)),
            FlatType::Int32 => Statistics::Int32(self.typed(|bound| number(bound) as i32)),
            FlatType::Int64 => Statistics::Int64(self.typed(|bound| number(bound) as i64)),
            FlatType::Float => {
                Statistics::Float(self.typed(|bound| f32::from_bits(number(bound) as u32)))
            }
            FlatType::Double => {
                Statistics::Double(self.typed(|bound| f64::from_bits(number(bound) as u64)))
            }
            FlatType::WideDecimal { .. } => {
                Statistics::FixedLenByteArray(self.typed(|bound| bytes(bound).into()))
            }
            FlatType::Bytes { .. } => Statistics::ByteArray(self.typed(bytes)),
        }
    }

    fn typed<T>(&self, convert: impl Fn(&Bound) -> T) -> ValueStatistics<T> {
        let exact = self.summary.parquet_bounds();
        let stored = exact.map(|bounds| self.shortened(bounds));
        let [min, max] = [0, 1].map(|end| stored.as_ref().map(|bounds| convert(&bounds[end])));
        let is_exact =
            |end: usize| exact.zip(stored.as_ref()).is_some_and(|(a, b)| a[end] == b[end]);
        let counts_nans = self.kind.is_floating() && exact.is_some();
        ValueStatistics::new(min, max, None, Some(self.summary.nulls as u64), false)
            .with_min_is_exact(is_exact(0))
            .with_max_is_exact(is_exact(1))
            .with_nan_count(counts_nans.then_some(self.summary.nans as u64))
            .with_backwards_compatible_min_max(self.column.sort_order().is_signed())
    }

    /// Returns the bounds to store. Long strings are replaced by shorter ones that still enclose all values.
    fn shortened(&self, bounds: &Bounds) -> Bounds {
        match (self.kind, bounds) {
            (FlatType::Bytes { is_text }, [Bound::Bytes(min), Bound::Bytes(max)]) => {
                [lower_bound(min, is_text), upper_bound(max, is_text)].map(Bound::Bytes)
            }
            _ => bounds.clone(),
        }
    }
}

/// The whole characters at the start of `value` that fit in a bound, if `value` is valid text.
fn leading_text(value: &[u8], is_text: bool) -> Option<&str> {
    let text = is_text.then(|| str::from_utf8(value).ok())??;
    text.get(..text.floor_char_boundary(MAX_BOUND_BYTES))
}

fn lower_bound(value: &[u8], is_text: bool) -> Vec<u8> {
    let length = leading_text(value, is_text).map_or(value.len().min(MAX_BOUND_BYTES), str::len);
    value[..length].into()
}

/// Cuts a long `value`, and raises the last character or byte that can be raised without growing.
/// If there is none, `value` is kept whole.
fn upper_bound(value: &[u8], is_text: bool) -> Vec<u8> {
    if value.len() <= MAX_BOUND_BYTES {
        return value.into();
    }
    let raised = match leading_text(value, is_text) {
        Some(text) => text.char_indices().rev().find_map(|(position, last)| {
            let next = char::from_u32(u32::from(last) + 1)?;
            (next.len_utf8() == last.len_utf8())
                .then(|| format!("{}{next}", &text[..position]).into_bytes())
        }),
        None => value[..MAX_BOUND_BYTES].iter().rposition(|&byte| byte < u8::MAX).map(|last| {
            let mut bytes = [&value[..last], &[value[last] + 1]].concat();
            bytes.resize(MAX_BOUND_BYTES, 0);
            bytes
        }),
    };
    raised.unwrap_or_else(|| value.into())
}
