//! Describes how to build one table column from the leaf columns of one Parquet file.

use std::sync::Arc;

use arrow::datatypes::DataType as ArrowType;
use parquet::basic::Type as Physical;
use parquet::schema::types::ColumnDescPtr;

use super::Conversion;
use crate::types::{DataType, Field};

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
