//! Describes how to build one table column from the leaf columns of one Parquet file.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, new_null_array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::DataType as ArrowType;
use parquet::basic::Type as Physical;
use parquet::schema::types::ColumnDescPtr;

use super::{Conversion, shredded};
use crate::batch::nested;
use crate::types::{DataType, Field};
use crate::{Error, Result};

/// A tree that says which of a file's leaves make up a column, and how they nest.
#[derive(Debug, Clone)]
pub struct Reading {
    pub(super) optional: bool,
    pub(super) kind: Kind,
}

#[derive(Debug, Clone)]
pub(super) enum Kind {
    Leaf(Leaf),
    Struct {
        fields: Arc<[Field]>,
        /// For each field, its index in `stored`, or `None` if the file does not have it.
        indexes: Vec<Option<usize>>,
        /// The children to read. Never empty: if the file has none of the requested fields, another
        /// field is read to find out which structs are NULL.
        stored: Vec<Reading>,
    },
    List(Box<Reading>),
    Map(Box<[Reading; 2]>),
    /// A variant that is rebuilt from `parts`, which reads the same Parquet group as a struct.
    Shredded {
        parts: Box<Reading>,
        path: String,
    },
}

/// A primitive Parquet column, with the conversion of its values.
#[derive(Debug, Clone)]
pub struct Leaf {
    /// The index of the leaf's column chunk in each row group.
    pub index: usize,
    pub(super) column: ColumnDescPtr,
    pub(super) conversion: Conversion,
}

/// What a file holds at a path of struct fields.
pub enum Lookup<'a> {
    Leaf(&'a Leaf),
    /// The file lacks the field, so it is NULL in every row.
    Missing,
    /// The path does not lead to a single leaf through the requested struct fields.
    Nested,
}

impl Reading {
    /// Returns the leaves to read, depth first. The readers expect their pages in this order.
    pub fn leaves(&self) -> Vec<&Leaf> {
        match &self.kind {
            Kind::Leaf(leaf) => vec![leaf],
            _ => self.children().iter().flat_map(Self::leaves).collect(),
        }
    }

    pub(super) fn children(&self) -> &[Reading] {
        match &self.kind {
            Kind::Leaf(_) => &[],
            Kind::Struct { stored, .. } => stored,
            Kind::List(only) | Kind::Shredded { parts: only, .. } => std::slice::from_ref(only),
            Kind::Map(entry) => &entry[..],
        }
    }

    /// Follows `path`, a list of logical field names, down through structs. An empty path means the column itself.
    pub fn lookup(&self, path: &[&str]) -> Lookup<'_> {
        match (&self.kind, path) {
            (Kind::Leaf(leaf), []) => Lookup::Leaf(leaf),
            (Kind::Struct { fields, indexes, stored }, [name, rest @ ..]) => {
                match fields
                    .iter()
                    .position(|field| field.name == *name)
                    .map(|field| indexes[field])
                {
                    Some(Some(index)) => stored[index].lookup(rest),
                    Some(None) => Lookup::Missing,
                    None => Lookup::Nested,
                }
            }
            _ => Lookup::Nested,
        }
    }

    /// Builds the table's column from the stock reader's array, in which a map is a list of key-value pairs.
    pub(super) fn assemble(&self, stored: &ArrayRef) -> Result<ArrayRef> {
        self.assemble_under(stored, None)
    }

    /// `outer` marks the rows in which an enclosing struct is NULL. A required group has no NULLs
    /// of its own, and holds filler in those rows.
    fn assemble_under(&self, stored: &ArrayRef, outer: Option<&NullBuffer>) -> Result<ArrayRef> {
        let absent = stored.nulls().or(outer);
        match &self.kind {
            Kind::Shredded { parts, path } => shredded::rebuild(parts, stored, absent, path),
            Kind::Leaf(leaf) => leaf.conversion.apply(stored.clone()),
            Kind::Struct { fields, indexes, stored: readings } => {
                let children = readings.iter().zip(stored.as_struct().columns());
                let children =
                    children.map(|(reading, child)| reading.assemble_under(child, absent));
                assemble_structs(
                    fields,
                    indexes,
                    &children.collect::<Result<Vec<_>>>()?,
                    stored.nulls(),
                    stored.len(),
                )
            }
            Kind::List(element) => {
                let lists = stored.as_list::<i32>();
                nested::lists(lists.offsets(), element.assemble(lists.values())?, lists.nulls())
            }
            Kind::Map(entry) => {
                let lists = stored.as_list::<i32>();
                let [keys, values] = [0, 1]
                    .map(|part| entry[part].assemble(lists.values().as_struct().column(part)));
                assemble_maps(lists.offsets(), [keys?, values?], lists.nulls())
            }
        }
    }
}

/// Builds a struct array of `fields`. `indexes` has each field's index in `stored`. A field that the
/// file lacks is all NULL.
pub(super) fn assemble_structs(
    fields: &[Field],
    indexes: &[Option<usize>],
    stored: &[ArrayRef],
    nulls: Option<&NullBuffer>,
    rows: usize,
) -> Result<ArrayRef> {
    let children = fields.iter().zip(indexes).map(|(field, index)| match *index {
        Some(index) => stored[index].clone(),
        None => new_null_array(&field.data_type.to_arrow(), rows),
    });
    nested::structs(fields, children.collect(), nulls, rows)
}

/// Builds a map array. Fails with Spark's `NULL_MAP_KEY` if a key is NULL.
pub(super) fn assemble_maps(
    offsets: &OffsetBuffer<i32>,
    [keys, values]: [ArrayRef; 2],
    nulls: Option<&NullBuffer>,
) -> Result<ArrayRef> {
    if keys.logical_null_count() > 0 {
        return Err(Error::spark("NULL_MAP_KEY", "a map has a NULL key"));
    }
    nested::maps(offsets, keys, values, nulls)
}

impl Leaf {
    /// The type of the leaf's values after conversion.
    pub fn data_type(&self) -> &DataType {
        self.conversion.target()
    }

    /// The Arrow type of the values before their conversion. INT96 is twelve plain bytes.
    pub(super) fn physical_type(&self) -> ArrowType {
        match self.column.physical_type() {
            Physical::BOOLEAN => ArrowType::Boolean,
            Physical::INT32 => ArrowType::Int32,
            Physical::INT64 => ArrowType::Int64,
            Physical::FLOAT => ArrowType::Float32,
            Physical::DOUBLE => ArrowType::Float64,
            Physical::BYTE_ARRAY => ArrowType::BinaryView,
            Physical::INT96 => ArrowType::FixedSizeBinary(12),
            Physical::FIXED_LEN_BYTE_ARRAY => ArrowType::FixedSizeBinary(self.column.type_length()),
        }
    }

    /// The size of each physical value in bytes, or `None` for booleans and variable-length values.
    pub(super) fn width(&self) -> Option<usize> {
        match self.physical_type() {
            ArrowType::FixedSizeBinary(width) => Some(width as usize),
            other => other.primitive_width(),
        }
    }
}
