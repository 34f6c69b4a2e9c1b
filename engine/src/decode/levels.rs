//! Turns a leaf's definition and repetition levels into the null buffers and list offsets of the
//! arrays that enclose it, for the rows that a mask keeps.
//!
//! Each test on levels produces a bit string with one bit for each entry, so 64 entries are handled
//! at once. Take the rows `[a, NULL]`, `[]` and `[b]`, of which the mask drops the second:
//!
//! ```text
//! entry          a  NULL  []  b
//! starts a row   1   0    1   1     repetition level 0
//! is kept        1   1    0   1     the row's bit, copied to its other entries
//! is an element  1   1    0   1     definition level 2 or more
//! has a value    1   0    0   1     definition level 3
//! ```
//!
//! The list's offsets count the kept elements before each kept start. The elements' validity is "has a value"
//! at the kept elements. The page stores only values, so it needs "is kept" at the entries that have one.

use std::mem::take;
use std::ops::Range;

use arrow::buffer::{NullBuffer, OffsetBuffer, ScalarBuffer};

use super::page::PageLevels;
use crate::bits::{BitSlice, Bits};
use crate::kernels::{Runs, Simd};
use crate::mask::Mask;
use crate::{Error, Result};

/// The most levels to decode at a time, so that memory does not grow with the size of a page.
pub const WINDOW: usize = 16 << 10;

/// The levels that describe one array on the path from a column's root to a leaf. The default value
/// is the root's parent.
#[derive(Debug, Clone, Copy, Default)]
pub struct Depth {
    /// The number of lists that enclose the array. An entry with a greater repetition level
    /// continues the array's current slot.
    lists: u8,
    /// The lowest definition level at which an entry has a slot in the array. This is the level of
    /// the nearest enclosing list's elements.
    exists: u8,
    /// The lowest definition level at which that slot is not NULL.
    present: u8,
}

impl Depth {
    /// Returns the depth of a child field. An optional child adds one definition level.
    pub fn of_child(self, is_optional: bool) -> Self {
        Self { present: self.present + u8::from(is_optional), ..self }
    }

    /// Returns the depth of the repeated group of a list at this depth. The list's elements are children of that group.
    pub fn inside_list(self) -> Self {
        Self { lists: self.lists + 1, exists: self.present + 1, present: self.present + 1 }
    }
}

/// The validity bits and list offsets of one array, accumulated for the kept rows so far.
pub struct ArraySlots {
    depth: Depth,
    valid: Bits,
    /// For a list, the offset at which each slot's elements start, and the total number of elements.
    lists: Option<(Vec<u32>, usize)>,
}

impl ArraySlots {
    pub fn new(depth: Depth, is_list: bool) -> Self {
        Self { depth, valid: Bits::default(), lists: is_list.then(Default::default) }
    }

    pub fn len(&self) -> usize {
        self.valid.len()
    }

    /// Removes and returns the validity bits, one for each slot.
    pub fn take_valid(&mut self) -> Bits {
        take(&mut self.valid)
    }

    /// Removes the validity bits and returns them as a null buffer, or `None` if no slot is NULL.
    pub fn take_nulls(&mut self) -> Option<NullBuffer> {
        Some(NullBuffer::new(self.take_valid().into())).filter(|nulls| nulls.null_count() > 0)
    }

    /// Removes and returns the list offsets. Fails if the number of elements does not fit in an `i32`.
    pub fn take_offsets(&mut self) -> Result<OffsetBuffer<i32>> {
        let (mut starts, elements) = self.lists.as_mut().map(take).unwrap_or_default();
        let end = i32::try_from(elements)
            .map_err(|_| Error::Unsupported("two billion elements of lists in one batch".into()))?;
        starts.push(end as u32);
        // SAFETY: each offset is a running count of elements, and the last, which is the greatest, fits in an `i32`.
        Ok(unsafe { OffsetBuffer::new_unchecked(ScalarBuffer::from(bytemuck::cast_vec(starts))) })
    }
}

/// The definition or repetition levels of some entries, as one bit string for each threshold that is needed.
#[derive(Default)]
struct Thresholds {
    /// Indexed by level: the entries whose level is at least that. `None` if all entries qualify,
    /// or if the threshold is not needed.
    bits: Vec<Option<Bits>>,
    bytes: Vec<u8>,
}

impl Thresholds {
    fn read(&mut self, runs: &mut Runs, count: usize, asked: &[u8], simd: Simd) -> Result<()> {
        let most = asked.last().copied().unwrap_or(0);
        self.bits.resize(usize::from(most) + 1, None);
        if most == 1 {
            self.bits[1] = Some(runs.read_bits(count)?);
            return Ok(());
        }
        simd.unpack_levels(runs, count, &mut self.bytes)?;
        let levels = &self.bytes[..count];
        if levels.iter().fold(0, |greatest, &level| level.max(greatest)) > most {
            return Err(Error::corrupt("a page has a level that is deeper than its column"));
        }
        asked
            .iter()
            .for_each(|&level| self.bits[usize::from(level)] = Some(simd.at_least(levels, level)));
        Ok(())
    }

    fn get(&self, level: u8) -> Option<BitSlice<'_>> {
        self.bits.get(usize::from(level))?.as_ref().map(Bits::as_slice)
    }
}

/// Reads the levels of one leaf, from the start of a column chunk to its end.
pub struct LevelReader {
    /// The enclosing arrays whose NULLs and offsets come from this leaf, outermost first.
    pub above: Vec<ArraySlots>,
    pub leaf: ArraySlots,
    /// How many rows have begun.
    rows: usize,
    /// Whether the latest row may still have unread entries.
    is_in_row: bool,
    mask: Mask,
    simd: Simd,
    /// The thresholds that the arrays need, ascending. The last is the leaf's maximum level.
    asked_definitions: Vec<u8>,
    asked_repetitions: Vec<u8>,
    definitions: Thresholds,
    /// These bits are inverted: they mark the entries below each level. They are decoded ahead, to find where rows end.
    repetitions: Thresholds,
    /// The entries in `repetitions` that have not been read.
    ahead: Range<usize>,
    keep: Bits,
}

impl LevelReader {
    pub fn new(above: Vec<ArraySlots>, leaf: Depth, mask: Mask, simd: Simd) -> Self {
        let (deepest, leaf) = (leaf.lists, ArraySlots::new(leaf, false));
        let depths = above.iter().chain([&leaf]).flat_map(|array| {
            [Some(array.depth), array.lists.as_ref().map(|_| array.depth.inside_list())]
        });
        let depths = Vec::from_iter(depths.flatten());
        let ascending = |mut levels: Vec<u8>| {
            levels.retain(|&level| level > 0);
            levels.sort_unstable();
            levels.dedup();
            levels
        };
        let repetitions =
            depths.iter().map(|depth| depth.lists + 1).chain([1]).map(|level| level.min(deepest));
        Self {
            asked_definitions: ascending(
                depths.iter().flat_map(|depth| [depth.exists, depth.present]).collect(),
            ),
            asked_repetitions: ascending(repetitions.collect()),
            above,
            leaf,
            rows: 0,
            is_in_row: false,
            mask,
            simd,
            definitions: Thresholds::default(),
            repetitions: Thresholds::default(),
            ahead: 0..0,
            keep: Bits::default(),
        }
    }

    /// Whether the leaf is inside a list or a map, so that a row can have several entries.
    pub fn is_repeated(&self) -> bool {
        !self.asked_repetitions.is_empty()
    }

    /// The number of rows begun so far, including those that were dropped or skipped.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Whether a kept row before `end` may have entries that have not been read.
    pub fn has_more_before(&self, end: usize) -> bool {
        self.rows < end || (self.rows == end && self.is_in_kept_row())
    }

    fn is_in_kept_row(&self) -> bool {
        self.is_in_row && self.mask.keeps_any(self.rows - 1..self.rows)
    }

    /// Skips a page in which `rows` rows begin if none of them is kept, and returns whether it did. Some
    /// writers let a row continue into the next page, so the preceding row must not be kept either.
    pub fn skip_if_unwanted(&mut self, rows: usize) -> Result<bool> {
        if self.rows + rows > self.mask.rows() {
            return Err(wrong_number_of_rows());
        }
        let is_wanted = self.is_in_kept_row() || self.mask.keeps_any(self.rows..self.rows + rows);
        self.rows += if is_wanted { 0 } else { rows };
        Ok(!is_wanted)
    }

    /// Ends the last row, after the last page. Fails if the chunk had fewer rows than its row group.
    pub fn end_chunk(&mut self) -> Result<()> {
        self.is_in_row = false;
        if self.rows < self.mask.rows() { Err(wrong_number_of_rows()) } else { Ok(()) }
    }

    /// Reads at most `most` of the page's entries, and stops before row `end`. Returns the number of stored values
    /// in those entries, and a bit for each value that says whether it is kept. `None` means that all are kept.
    pub fn read(
        &mut self,
        page: &mut PageLevels,
        end: usize,
        most: usize,
    ) -> Result<(usize, Option<BitSlice<'_>>)> {
        let (simd, continues) = (self.simd, self.is_in_kept_row());
        let (entries, rows) = match self.is_repeated() {
            true => self.find_rows(page, end - self.rows, most)?,
            false => {
                let rows = page.entries.min(end - self.rows).min(most);
                (0..rows, rows)
            }
        };
        let (count, deepest) = (entries.len(), self.asked_definitions.last().copied().unwrap_or(0));
        if deepest == 0 || page.definitions.skip_run_of(deepest.into(), count) {
            self.definitions.bits.clear();
        } else {
            self.definitions.read(&mut page.definitions, count, &self.asked_definitions, simd)?;
        }
        page.entries -= count;
        let begins =
            |lists: u8| self.repetitions.get(lists + 1).map(|bits| bits.slice(entries.clone()));
        // The entries may start in the rest of an earlier row, which the mask can drop.
        let first_touched = self.rows.saturating_sub(self.is_repeated().into());
        let kept_rows = self.mask.bits_unless_all(first_touched..self.rows + rows);
        let kept_rows = kept_rows.map(|bits| bits.slice(self.rows - first_touched..bits.len()));
        let mut keep = kept_rows;
        if let (Some(kept_rows), Some(starts)) = (kept_rows, begins(0)) {
            let mut kept_starts = Bits::default();
            simd.deposit_bits(kept_rows, starts, &mut kept_starts);
            self.keep = kept_starts.as_slice().fill_forward(starts, continues);
            keep = Some(self.keep.as_slice());
        }
        self.rows += rows;

        let slots_at = |depth: Depth| {
            Entries::Borrowed(keep).and(self.definitions.get(depth.exists)).and(begins(depth.lists))
        };
        for array in self.above.iter_mut().chain([&mut self.leaf]) {
            let slots = slots_at(array.depth);
            match (self.definitions.get(array.depth.present), slots.bits()) {
                (None, slots) => {
                    array.valid.push_run(true, slots.map_or(count, |own| simd.count_ones(own)))
                }
                (Some(valid), None) => array.valid.push_slice(valid),
                (Some(valid), Some(slots)) => simd.extract_bits(valid, slots, &mut array.valid),
            }
            if let Some((starts, total)) = &mut array.lists {
                let [slots, elements] =
                    [slots, slots_at(array.depth.inside_list())].map(|own| own.into_bits(count));
                simd.ranks(elements.as_slice(), slots.as_slice(), *total as u32, starts);
                *total += simd.count_ones(elements.as_slice());
            }
        }

        let has_value = self.definitions.get(deepest);
        if let (Some(keep), Some(has_value)) = (keep, has_value) {
            let mut among_values = Bits::default();
            simd.extract_bits(keep, has_value, &mut among_values);
            self.keep = among_values;
            return Ok((self.keep.len(), Some(self.keep.as_slice())));
        }
        let keep = match self.is_repeated() {
            true => keep.map(|_| self.keep.as_slice()),
            false => kept_rows,
        };
        Ok((has_value.map_or(count, |own| simd.count_ones(own)), keep))
    }

    /// Takes the next entries, in which at most `wanted` rows begin. Returns their range in
    /// `repetitions`, and the number of rows that begin in them.
    fn find_rows(
        &mut self,
        page: &mut PageLevels,
        wanted: usize,
        most: usize,
    ) -> Result<(Range<usize>, usize)> {
        if self.ahead.is_empty() {
            self.ahead = 0..page.entries.min(most);
            self.repetitions.read(
                &mut page.repetitions,
                self.ahead.end,
                &self.asked_repetitions,
                self.simd,
            )?;
            self.repetitions.bits.iter_mut().flatten().for_each(Bits::invert);
        }
        let starts = self
            .repetitions
            .get(1)
            .ok_or_else(|| Error::Internal("a list has no levels".into()))?;
        let starts = starts.slice(self.ahead.clone());
        if self.rows == 0 && starts.word_at(0, 1) == 0 {
            return Err(Error::corrupt("a column chunk starts in the middle of a row"));
        }
        let rows = self.simd.count_ones(starts);
        self.is_in_row = rows <= wanted;
        let count = if self.is_in_row { starts.len() } else { starts.prefix_with(wanted + 1) - 1 };
        self.ahead.start += count;
        Ok((self.ahead.start - count..self.ahead.start, rows.min(wanted)))
    }
}

fn wrong_number_of_rows() -> Error {
    Error::corrupt("a column's pages and its row group differ in their number of rows")
}

/// A subset of the entries. Only an intersection needs an allocation.
enum Entries<'a> {
    /// `None` means all entries.
    Borrowed(Option<BitSlice<'a>>),
    Owned(Bits),
}

impl<'a> Entries<'a> {
    fn and(self, other: Option<BitSlice<'a>>) -> Self {
        match (self.bits(), other) {
            (_, None) => self,
            (None, other) => Self::Borrowed(other),
            (Some(own), Some(other)) => Self::Owned(own.and(other)),
        }
    }

    fn bits(&self) -> Option<BitSlice<'_>> {
        match self {
            Self::Borrowed(bits) => *bits,
            Self::Owned(bits) => Some(bits.as_slice()),
        }
    }

    fn into_bits(self, count: usize) -> Bits {
        match self {
            Self::Borrowed(None) => Bits::filled(true, count),
            Self::Borrowed(Some(bits)) => bits.to_bits(),
            Self::Owned(bits) => bits,
        }
    }
}
