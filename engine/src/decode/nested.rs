//! Reads a struct, a list or a map with the fused reader, one leaf at a time.
//!
//! The levels of every leaf under a group encode that group's NULLs and offsets, so they are taken
//! from the first leaf only.

use std::mem::take;

use arrow::array::ArrayRef;
use parquet::file::metadata::ColumnChunkMetaData;

use super::assemble::{assemble_maps, assemble_structs};
use super::fused::FusedReader;
use super::levels::{ArraySlots, Depth};
use super::reading::{Kind, Leaf, Reading};
use crate::batch::nested;
use crate::file::Pages;
use crate::kernels::Simd;
use crate::mask::Mask;
use crate::{Error, Result};

/// Reads one nested column of a row group, and assembles its arrays from the leaves.
pub struct NestedReader {
    reading: Reading,
    /// In the order of [`Reading::leaves`].
    leaves: Vec<FusedReader>,
}

impl NestedReader {
    /// Whether the kernels can decode all of the column's chunks. A shredded variant is left to the stock reader.
    pub fn accepts<'a>(
        reading: &Reading,
        chunk: &impl Fn(&Leaf) -> &'a ColumnChunkMetaData,
    ) -> bool {
        match &reading.kind {
            Kind::Leaf(leaf) => FusedReader::decodes(chunk(leaf)),
            Kind::Shredded { .. } => false,
            _ => reading.children().iter().all(|child| Self::accepts(child, chunk)),
        }
    }

    /// Opens a reader for the rows that `mask` keeps. `pages` has one entry for each of the reading's leaves, in order.
    pub fn new(reading: &Reading, pages: Vec<Pages>, mask: &Mask, simd: Simd) -> Self {
        let mut indexes = Vec::new();
        place_leaves(reading, Depth::default(), &mut Vec::new(), &mut indexes);
        let leaves = reading.leaves().into_iter().zip(indexes).zip(pages);
        let leaves = leaves.map(|((leaf, index), pages)| {
            FusedReader::under(leaf, index, pages, mask.clone(), simd)
        });
        Self { reading: reading.clone(), leaves: leaves.collect() }
    }

    /// Returns the kept rows from where the last call ended up to row `end`. `kept` is the number of those rows.
    pub fn read(&mut self, end: usize, kept: usize) -> Result<ArrayRef> {
        let leaves = self.leaves.iter_mut().map(|leaf| leaf.read_nested(end));
        let (values, groups): (Vec<_>, Vec<_>) = leaves.collect::<Result<_>>()?;
        assemble(&self.reading, kept, &mut values.into_iter(), &mut groups.into_iter().flatten())
    }
}

/// Appends to `indexes`, for each leaf, the groups of which it is the first leaf, and its depth.
/// `unplaced` holds the groups whose first leaf has not been reached yet.
fn place_leaves(
    reading: &Reading,
    parent: Depth,
    unplaced: &mut Vec<ArraySlots>,
    indexes: &mut Vec<(Vec<ArraySlots>, Depth)>,
) {
    let depth = parent.of_child(reading.optional);
    if let Kind::Leaf(_) = reading.kind {
        return indexes.push((take(unplaced), depth));
    }
    let is_list = matches!(reading.kind, Kind::List(_) | Kind::Map(_));
    unplaced.push(ArraySlots::new(depth, is_list));
    let inside = if is_list { depth.inside_list() } else { depth };
    reading.children().iter().for_each(|child| place_leaves(child, inside, unplaced, indexes));
}

/// Builds the array for `reading`, which must have `length` slots. `values` and `groups` yield the
/// leaves' values and the groups' slots in schema order.
fn assemble<'a>(
    reading: &Reading,
    length: usize,
    values: &mut impl Iterator<Item = ArrayRef>,
    groups: &mut impl Iterator<Item = &'a mut ArraySlots>,
) -> Result<ArrayRef> {
    let disagree =
        || Error::corrupt("the parts of a nested column differ in their number of values");
    if let Kind::Leaf(_) = reading.kind {
        return values.next().filter(|values| values.len() == length).ok_or_else(disagree);
    }
    let slots = groups.next().filter(|slots| slots.len() == length).ok_or_else(disagree)?;
    let nulls = slots.take_nulls();
    let mut children = |length| {
        let children =
            reading.children().iter().map(|child| assemble(child, length, values, groups));
        children.collect::<Result<Vec<_>>>()
    };
    if let Kind::Struct { fields, indexes, .. } = &reading.kind {
        return assemble_structs(fields, indexes, &children(length)?, nulls.as_ref(), length);
    }
    let offsets = slots.take_offsets()?;
    match &children(offsets[length] as usize)?[..] {
        [keys, values] => assemble_maps(&offsets, [keys.clone(), values.clone()], nulls.as_ref()),
        [elements] => nested::lists(&offsets, elements.clone(), nulls.as_ref()),
        _ => Err(disagree()),
    }
}
