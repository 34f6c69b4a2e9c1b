//! Decodes a column chunk and drops the masked rows in the same pass.

use arrow::array::{ArrayRef, new_null_array};
use parquet::basic::{Encoding, Type as Physical};
use parquet::column::page::Page;
use parquet::file::metadata::ColumnChunkMetaData;

use super::kept::Kept;
use super::levels::{ArraySlots, Depth, LevelReader, WINDOW};
use super::page::{PageLevels, Values, split_levels};
use super::reading::{Kind, Leaf, Reading};
use crate::batch::join;
use crate::file::Pages;
use crate::kernels::Simd;
use crate::mask::Mask;
use crate::{Error, Result};

/// The most page bytes that the strings of one array may keep alive before the array ends early. Batches are
/// sized by a chunk's average row, and a cluster of long strings can exceed that average many times over.
const MAX_VIEWED_BYTES: usize = 12 << 20;
/// The most DELTA_BYTE_ARRAY entries to decode between size checks. Strings that share prefixes can
/// expand to far more than the size of their page.
const PREFIXED_WINDOW: usize = 1 << 10;

/// An element-wise function of a column's values. For dictionary-encoded pages, it runs once on the
/// dictionary instead of on every row.
pub type Mapping = Box<dyn Fn(ArrayRef) -> Result<ArrayRef> + Send>;

/// The reader of one leaf: a flat column, or a part of a nested one.
pub struct FusedReader {
    pages: Pages,
    leaf: Leaf,
    simd: Simd,
    mapping: Mapping,
    /// The chunk's dictionary, already converted and mapped, so that this work is done once per
    /// entry and not once per row.
    dictionary: Option<ArrayRef>,
    page: Option<(PageLevels, Values)>,
    levels: LevelReader,
    kept: Kept,
    from_dictionary: bool,
    /// The length of the last array, which is the best guess at that of the next.
    last_length: usize,
}

impl FusedReader {
    /// Returns the leaf to read, if `reading` is a flat column whose chunk the kernels can decode.
    pub fn accepts<'a, 'b>(
        reading: &'a Reading,
        chunk: impl FnOnce(&Leaf) -> &'b ColumnChunkMetaData,
    ) -> Option<&'a Leaf> {
        let Kind::Leaf(leaf) = &reading.kind else { return None };
        Self::decodes(chunk(leaf)).then_some(leaf)
    }

    /// Whether the kernels support all of the chunk's encodings, and its levels fit in a byte.
    pub(super) fn decodes(chunk: &ColumnChunkMetaData) -> bool {
        use Encoding::*;
        #[expect(deprecated, reason = "Spark's files still list BIT_PACKED for absent levels")]
        let is_known = |encoding| match encoding {
            PLAIN_DICTIONARY | RLE_DICTIONARY => chunk.column_type() != Physical::BOOLEAN,
            DELTA_BINARY_PACKED | DELTA_LENGTH_BYTE_ARRAY | DELTA_BYTE_ARRAY => true,
            _ => matches!(encoding, PLAIN | RLE | BIT_PACKED | BYTE_STREAM_SPLIT),
        };
        chunk.encodings().all(is_known) && chunk.column_descr().max_def_level() < u8::MAX.into()
    }

    /// Opens a reader for a flat column. `mapping`, if any, is applied to the values after their conversion.
    pub fn new(
        leaf: &Leaf,
        pages: Pages,
        mask: Mask,
        mapping: Option<Mapping>,
        simd: Simd,
    ) -> Self {
        let depth = Depth::default().of_child(leaf.column.max_def_level() > 0);
        let reader = Self::under(leaf, (Vec::new(), depth), pages, mask, simd);
        Self { mapping: mapping.unwrap_or(reader.mapping), ..reader }
    }

    /// Opens a reader for a leaf at `depth` in a nested column. It also fills in the NULLs and
    /// offsets of the enclosing arrays in `above`.
    pub(super) fn under(
        leaf: &Leaf,
        (above, depth): (Vec<ArraySlots>, Depth),
        pages: Pages,
        mask: Mask,
        simd: Simd,
    ) -> Self {
        Self {
            pages,
            leaf: leaf.clone(),
            simd,
            mapping: Box::new(Ok),
            dictionary: None,
            page: None,
            levels: LevelReader::new(above, depth, mask, simd),
            kept: Kept::new(leaf.physical_type(), simd),
            from_dictionary: false,
            last_length: 0,
        }
    }

    /// Whether the values are byte arrays. These keep their pages alive, so [`Self::read`] may
    /// return fewer rows than requested.
    pub fn has_strings(&self) -> bool {
        self.leaf.column.physical_type() == Physical::BYTE_ARRAY
    }

    /// Returns the kept rows from where the last call ended up to row `end`. `kept` is the number of those
    /// rows. An array of strings ends early once it keeps more than [`MAX_VIEWED_BYTES`] of pages alive.
    pub fn read(&mut self, end: usize, kept: usize) -> Result<ArrayRef> {
        self.read_until(end, kept, MAX_VIEWED_BYTES)
    }

    /// Returns the leaf's values in all remaining kept rows before row `end`, and the slots of the
    /// enclosing arrays that this leaf fills in.
    pub(super) fn read_nested(&mut self, end: usize) -> Result<(ArrayRef, &mut [ArraySlots])> {
        let values = self.read_until(end, self.last_length + self.last_length / 8, usize::MAX)?;
        self.last_length = values.len();
        Ok((values, &mut self.levels.above))
    }

    fn read_until(&mut self, end: usize, expected: usize, most_bytes: usize) -> Result<ArrayRef> {
        let mut pieces = Vec::new();
        while self.levels.has_more_before(end) && self.kept.viewed_bytes() <= most_bytes {
            let Some((_, values)) = self.page.as_ref().filter(|(levels, _)| levels.entries > 0)
            else {
                self.next_page()?;
                continue;
            };
            let from_dictionary = matches!(values, Values::Indices(_));
            if from_dictionary != self.from_dictionary && self.levels.leaf.len() > 0 {
                pieces.push(self.finish()?);
            }
            self.from_dictionary = from_dictionary;
            if !from_dictionary {
                self.kept.reserve(expected);
            }
            self.decode(end)?;
        }
        pieces.push(self.finish()?);
        join(&pieces)
    }

    /// Collects the kept values of some of the current page's entries.
    fn decode(&mut self, end: usize) -> Result<()> {
        let Some((levels, values)) = &mut self.page else { return Ok(()) };
        let most = if matches!(values, Values::Prefixed(_)) { PREFIXED_WINDOW } else { WINDOW };
        let (count, keep) = self.levels.read(levels, end, most)?;
        self.kept.append(values, count, keep)
    }

    /// Reads or skips one page, or finds that the chunk has ended.
    fn next_page(&mut self) -> Result<()> {
        self.page = None;
        let Some(next) = self.pages.peek()? else { return self.levels.end_chunk() };
        // Only the page index says reliably how many rows begin in a page of lists.
        let rows = match self.levels.is_repeated() {
            true => self
                .pages
                .indexed_rows()
                .filter(|rows| rows.start == self.levels.rows())
                .map(|rows| rows.len()),
            false => next.num_rows,
        };
        if let Some(rows) = rows
            && self.levels.skip_if_unwanted(rows)?
        {
            return self.pages.skip();
        }
        let Some(page) = self.pages.read()? else { return self.levels.end_chunk() };
        if next.is_dict {
            self.dictionary = Some(self.decode_dictionary(&page)?);
            return Ok(());
        }
        let (levels, bytes) = split_levels(&page, &self.leaf.column)?;
        self.page =
            Some((levels, Values::new(bytes, page.encoding(), self.leaf.column.physical_type())?));
        Ok(())
    }

    fn decode_dictionary(&self, page: &Page) -> Result<ArrayRef> {
        let (mut entries, count) =
            (Kept::new(self.leaf.physical_type(), self.simd), page.num_values() as usize);
        let mut values =
            Values::new(page.buffer().clone(), Encoding::PLAIN, self.leaf.column.physical_type())?;
        entries.append(&mut values, count, None)?;
        (self.mapping)(self.leaf.conversion.apply(entries.take_plain(count, None)?)?)
    }

    fn finish(&mut self) -> Result<ArrayRef> {
        let valid = self.levels.leaf.take_valid();
        let (rows, values) = (valid.len(), self.simd.count_ones(valid.as_slice()));
        let valid = (values < rows).then_some(valid);
        if values == 0 {
            self.kept.release_pages();
            return (self.mapping)(new_null_array(&self.leaf.conversion.target().to_arrow(), rows));
        }
        if !self.from_dictionary {
            return (self.mapping)(self.leaf.conversion.apply(self.kept.take_plain(rows, valid)?)?);
        }
        let dictionary = self
            .dictionary
            .as_ref()
            .ok_or_else(|| Error::corrupt("a column lacks its dictionary page"))?;
        self.kept.take_entries(dictionary, valid)
    }
}
