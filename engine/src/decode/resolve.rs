//! Finds the table's columns in a file: by field id if the column has one, or else by physical name, ignoring case.

use std::collections::HashMap;
use std::sync::Arc;

use super::reading::{Kind, Leaf, Reading};
use super::{Calendar, Conversion, ReadRules, shredded};
use crate::file::layout::{Node, Shape, in_microseconds};
use crate::types::{DataType, Field, name_key, variant_fields};
use crate::{Error, Result};

/// Matches the table's fields to the fields of a file, or of one struct in it.
pub struct Resolver<'a> {
    nodes: &'a [Node],
    calendar: &'a Calendar,
    rules: &'a ReadRules,
    by_name: HashMap<String, Vec<&'a Node>>,
    by_id: HashMap<i32, Vec<&'a Node>>,
}

impl<'a> Resolver<'a> {
    pub fn new(nodes: &'a [Node], calendar: &'a Calendar, rules: &'a ReadRules) -> Self {
        let (mut by_name, mut by_id) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for node in nodes {
            by_name.entry(name_key(&node.name)).or_default().push(node);
            if let Some(id) = node.id {
                by_id.entry(id).or_default().push(node);
            }
        }
        Self { nodes, calendar, rules, by_name, by_id }
    }

    /// Returns how to read a top-level column, or `None` if the file does not have it. Fails if the match is ambiguous,
    /// if the stored type cannot be read as the table's, or if the table maps columns by id and the file has no ids.
    pub fn column(&self, field: &Field) -> Result<Option<Reading>> {
        if field.id.is_some() && self.by_id.is_empty() && !self.nodes.iter().any(Node::has_ids) {
            return Err(Error::corrupt(
                "the table maps its columns by id, but the file has no field ids",
            ));
        }
        self.field(field, &field.name)
    }

    fn field(&self, field: &Field, path: &str) -> Result<Option<Reading>> {
        let found = match field.id {
            Some(id) => self.by_id.get(&id),
            None => self.by_name.get(&name_key(&field.physical_name)),
        };
        match found.map_or(&[][..], Vec::as_slice) {
            _ if field.data_type == DataType::Void => Ok(None),
            [] => Ok(None),
            [node] => {
                let reading = self.reading(node, &field.data_type, path)?;
                let absent = || {
                    reading.leaves().iter().all(|leaf| *leaf.conversion.target() == DataType::Void)
                };
                Ok((!(self.rules.absent_fields_null_the_struct && absent())).then_some(reading))
            }
            [first, second, ..] => Err(Error::spark(
                "AMBIGUOUS_COLUMN_OR_FIELD",
                format!("column `{path}` matches both `{}` and `{}`", first.name, second.name),
            )),
        }
    }

    fn reading(&self, node: &Node, wanted: &DataType, path: &str) -> Result<Reading> {
        let mismatch = || {
            let message = format!(
                "column `{path}` is {wanted} in the table, but {} in the file",
                node.inferred_type()
            );
            Error::spark("FAILED_READ_FILE.PARQUET_COLUMN_DATA_TYPE_MISMATCH", message)
                .with("column", path)
                .with("expectedType", wanted)
                .with("actualType", node.inferred_type())
        };
        let kind = match (&node.shape, wanted) {
            (Shape::Leaf(index, column), _) => {
                let of_nanoseconds = || {
                    in_microseconds(&node.inferred_type())
                        .filter(|_| self.rules.takes_nanoseconds)?;
                    Conversion::of_nanoseconds(wanted)
                };
                let conversion = Conversion::new(column, wanted, self.calendar)
                    .or_else(of_nanoseconds)
                    .ok_or_else(mismatch)?;
                Kind::Leaf(Leaf { index: *index, column: column.clone(), conversion })
            }
            (Shape::Struct(nodes), DataType::Struct(fields)) => {
                self.structure(nodes, fields.clone(), path)?
            }
            (Shape::Struct(nodes) | Shape::Variant(nodes), DataType::Variant) => {
                let has = |name| nodes.iter().any(|node| node.name == name);
                if has("metadata") && has(shredded::TYPED_VALUE) {
                    let parts = shredded::parts(node, self.calendar).ok_or_else(mismatch)?;
                    Kind::Shredded { parts: Box::new(parts), path: path.into() }
                } else if has("metadata") && has("value") {
                    self.structure(nodes, variant_fields().into(), path)?
                } else {
                    return Err(mismatch());
                }
            }
            (Shape::List(element), DataType::Array(wanted)) => {
                Kind::List(Box::new(self.reading(element, wanted, path)?))
            }
            (Shape::Map(key, value), DataType::Map(wanted_key, wanted_value)) => {
                Kind::Map(Box::new([
                    self.reading(key, wanted_key, path)?,
                    self.reading(value, wanted_value, path)?,
                ]))
            }
            _ => return Err(mismatch()),
        };
        Ok(Reading { optional: node.optional, kind })
    }

    fn structure(&self, nodes: &[Node], fields: Arc<[Field]>, path: &str) -> Result<Kind> {
        let inner = Resolver::new(nodes, self.calendar, self.rules);
        let (mut indexes, mut stored) = (Vec::new(), Vec::new());
        for field in fields.iter() {
            let reading = inner.field(field, &format!("{path}.{}", field.name))?;
            indexes.push(reading.is_some().then_some(stored.len()));
            stored.extend(reading);
        }
        if stored.is_empty() {
            let unreadable =
                || Error::Unsupported(format!("the Parquet layout of column `{path}`"));
            stored.push(nodes.iter().find_map(any_leaf).ok_or_else(unreadable)?);
        }
        Ok(Kind::Struct { fields, indexes, stored })
    }
}

/// Returns a reading of the first readable leaf under `node`. Its values are discarded, but its
/// levels show which of its ancestors are NULL.
fn any_leaf(node: &Node) -> Option<Reading> {
    let kind = match &node.shape {
        Shape::Leaf(index, column) => Kind::Leaf(Leaf {
            index: *index,
            column: column.clone(),
            conversion: Conversion::discarding(),
        }),
        Shape::Struct(nodes) | Shape::Variant(nodes) => Kind::Struct {
            fields: [].into(),
            indexes: Vec::new(),
            stored: vec![nodes.iter().find_map(any_leaf)?],
        },
        Shape::List(first) | Shape::Map(first, _) => Kind::List(Box::new(any_leaf(first)?)),
        Shape::Unsupported(_) => return None,
    };
    Some(Reading { optional: node.optional, kind })
}
