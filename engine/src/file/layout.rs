//! A file's schema as Spark understands it, with every legacy form of list and map normalized.

use parquet::basic::{ConvertedType, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor, SchemaDescriptor, Type};

use crate::types::{DataType, Decimal, Field};
use crate::{Error, Result};

const MAX_DEPTH: usize = 100;

/// A column or a nested field in a file's schema.
#[derive(Debug, Clone)]
pub struct Node {
    pub name: String,
    pub id: Option<i32>,
    pub optional: bool,
    pub shape: Shape,
}

/// Whether a node is a leaf, a struct, a list or a map, and what is inside it.
#[derive(Debug, Clone)]
pub enum Shape {
    /// A primitive column, with the index of its column chunk in each row group.
    Leaf(usize, ColumnDescPtr),
    Struct(Vec<Node>),
    Variant(Vec<Node>),
    List(Box<Node>),
    Map(Box<Node>, Box<Node>),
    Unsupported(&'static str),
}

/// The meaning of a leaf's annotation, whether it is a `LogicalType` or a legacy `ConvertedType`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Annotation {
    None,
    Integer { bits: i8, signed: bool },
    Decimal(Decimal),
    Date,
    Timestamp { micros_per_unit: i64, utc: bool },
    Text,
    Uuid,
    AlwaysNull,
    Other,
}

/// Returns the file's top-level columns. Fails if the schema is nested more than `MAX_DEPTH` deep.
pub fn columns(schema: &SchemaDescriptor) -> Result<Vec<Node>> {
    let mut walk = Walk { schema, next_leaf: 0 };
    schema.root_schema().get_fields().iter().map(|field| walk.field(field, 0)).collect()
}

struct Walk<'a> {
    schema: &'a SchemaDescriptor,
    next_leaf: usize,
}

impl Walk<'_> {
    fn field(&mut self, field: &Type, depth: usize) -> Result<Node> {
        let node = self.required(field, depth)?;
        Ok(match repetition(field) {
            Repetition::REQUIRED => node,
            Repetition::OPTIONAL => Node { optional: true, ..node },
            // A repeated field on its own is a list that is never NULL.
            Repetition::REPEATED => {
                Node { name: node.name.clone(), shape: Shape::List(Box::new(node.clone())), ..node }
            }
        })
    }

    /// Builds the node for `field` as if it were required, ignoring its repetition.
    fn required(&mut self, field: &Type, depth: usize) -> Result<Node> {
        if depth > MAX_DEPTH {
            return Err(Error::Unsupported(format!("schemas nested more than {MAX_DEPTH} deep")));
        }
        let info = field.get_basic_info();
        let shape = if field.is_primitive() {
            self.next_leaf += 1;
            Shape::Leaf(self.next_leaf - 1, self.schema.column(self.next_leaf - 1))
        } else {
            self.group(field, depth + 1)?
        };
        Ok(Node {
            name: info.name().into(),
            id: info.has_id().then(|| info.id()),
            optional: false,
            shape,
        })
    }

    fn group(&mut self, group: &Type, depth: usize) -> Result<Shape> {
        let info = group.get_basic_info();
        let repeated = match group.get_fields() {
            [only] if repetition(only) == Repetition::REPEATED => Some(only),
            _ => None,
        };
        let inner =
            repeated.filter(|field| field.is_group()).map_or(&[][..], |field| field.get_fields());
        Ok(match (info.converted_type(), repeated, inner) {
            (ConvertedType::LIST, Some(repeated), [element])
                if repeated.name() != "array"
                    && repeated.name() != format!("{}_tuple", info.name()) =>
            {
                Shape::List(Box::new(self.field(element, depth)?))
            }
            // In the two-level forms, the repeated field is the element.
            (ConvertedType::LIST, Some(element), _) => {
                Shape::List(Box::new(self.required(element, depth)?))
            }
            (ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE, _, [key, value]) => {
                Shape::Map(Box::new(self.field(key, depth)?), Box::new(self.field(value, depth)?))
            }
            (annotation, ..) => {
                let fields = group.get_fields().iter().map(|field| self.field(field, depth));
                let fields = fields.collect::<Result<Vec<_>>>()?;
                match (annotation, info.logical_type_ref()) {
                    _ if fields.is_empty() => Shape::Unsupported("Parquet group without fields"),
                    (_, Some(LogicalType::Variant(_))) => Shape::Variant(fields),
                    (ConvertedType::NONE, _) => Shape::Struct(fields),
                    _ => Shape::Unsupported("irregular Parquet list or map"),
                }
            }
        })
    }
}

fn repetition(field: &Type) -> Repetition {
    let info = field.get_basic_info();
    if info.has_repetition() { info.repetition() } else { Repetition::REQUIRED }
}

impl Node {
    /// Returns a field with the node's name and inferred type. It does not carry the Parquet field id.
    pub fn inferred_field(&self) -> Field {
        Field::new(&self.name, self.inferred_type())
    }

    /// Returns the Spark type that schema inference assigns to this node, or `Unsupported` if there is none.
    pub fn inferred_type(&self) -> DataType {
        match &self.shape {
            Shape::Leaf(_, column) => leaf_type(column),
            Shape::Struct(fields) => {
                DataType::Struct(fields.iter().map(Self::inferred_field).collect())
            }
            Shape::Variant(_) => DataType::Variant,
            Shape::List(element) => DataType::Array(element.inferred_type().into()),
            Shape::Map(key, value) => {
                DataType::Map(key.inferred_type().into(), value.inferred_type().into())
            }
            Shape::Unsupported(what) => DataType::Unsupported((*what).into()),
        }
    }

    pub fn is_uuid(&self) -> bool {
        matches!(&self.shape, Shape::Leaf(_, column) if Annotation::of(column) == Annotation::Uuid)
    }

    /// Whether this node or any node inside it has a Parquet field id.
    pub fn has_ids(&self) -> bool {
        self.id.is_some()
            || match &self.shape {
                Shape::Struct(fields) | Shape::Variant(fields) => fields.iter().any(Self::has_ids),
                Shape::List(element) => element.has_ids(),
                Shape::Map(key, value) => key.has_ids() || value.has_ids(),
                Shape::Leaf(..) | Shape::Unsupported(_) => false,
            }
    }
}

impl Annotation {
    /// Interprets the annotation of `column`. One that has no Spark type, such as TIME, is `Other`.
    pub fn of(column: &ColumnDescriptor) -> Self {
        use ConvertedType as Old;
        let integer = |bits, signed| Self::Integer { bits, signed };
        let timestamp = |micros_per_unit, utc| Self::Timestamp { micros_per_unit, utc };
        match (column.logical_type_ref(), column.converted_type()) {
            (Some(LogicalType::Timestamp(stored)), _) => match stored.unit {
                TimeUnit::MILLIS => timestamp(1000, stored.is_adjusted_to_u_t_c),
                TimeUnit::MICROS => timestamp(1, stored.is_adjusted_to_u_t_c),
                TimeUnit::NANOS => Self::Other,
            },
            (Some(LogicalType::Unknown), _) => Self::AlwaysNull,
            (Some(LogicalType::Uuid), _) if column.type_length() == 16 => Self::Uuid,
            (None, Old::NONE) | (_, Old::BSON) => Self::None,
            (_, Old::TIMESTAMP_MILLIS) => timestamp(1000, true),
            (_, Old::TIMESTAMP_MICROS) => timestamp(1, true),
            (_, Old::UTF8 | Old::ENUM | Old::JSON) => Self::Text,
            (_, Old::DATE) => Self::Date,
            (_, Old::DECIMAL) => {
                Decimal::checked(column.type_precision().into(), column.type_scale().into())
                    .map_or(Self::Other, Self::Decimal)
            }
            (_, Old::INT_8) => integer(8, true),
            (_, Old::INT_16) => integer(16, true),
            (_, Old::INT_32) => integer(32, true),
            (_, Old::INT_64) => integer(64, true),
            (_, Old::UINT_8) => integer(8, false),
            (_, Old::UINT_16) => integer(16, false),
            (_, Old::UINT_32) => integer(32, false),
            (_, Old::UINT_64) => integer(64, false),
            _ => Self::Other,
        }
    }
}

/// If `inferred` is a nanosecond timestamp, which Spark lacks, returns the matching microsecond type.
pub fn in_microseconds(inferred: &DataType) -> Option<DataType> {
    let DataType::Unsupported(name) = inferred else { return None };
    let index = NANOSECOND_TYPES.iter().position(|own| *own == &**name)?;
    Some([DataType::TimestampNtz, DataType::Timestamp][index].clone())
}

const NANOSECOND_TYPES: [&str; 2] =
    ["Parquet TIMESTAMP(NANOS) without a zone", "Parquet TIMESTAMP(NANOS)"];

fn leaf_type(column: &ColumnDescriptor) -> DataType {
    match (Annotation::of(column), column.physical_type()) {
        (Annotation::None, Physical::BOOLEAN) => DataType::Boolean,
        (Annotation::None, Physical::INT32) => DataType::Int,
        (Annotation::None, Physical::INT64) => DataType::Long,
        (Annotation::None, Physical::INT96) => DataType::Timestamp,
        (Annotation::None, Physical::FLOAT) => DataType::Float,
        (Annotation::None, Physical::DOUBLE) => DataType::Double,
        (Annotation::None, _) => DataType::Binary,
        // An unsigned type takes the next wider signed one.
        (Annotation::Integer { bits, signed }, _) => match i32::from(bits) << u8::from(!signed) {
            8 => DataType::Byte,
            16 => DataType::Short,
            32 => DataType::Int,
            64 => DataType::Long,
            _ => DataType::Decimal(Decimal::new(20, 0)),
        },
        (Annotation::Decimal(decimal), _) => DataType::Decimal(decimal),
        (Annotation::Date, _) => DataType::Date,
        (Annotation::Timestamp { utc: true, .. }, _) => DataType::Timestamp,
        (Annotation::Timestamp { utc: false, .. }, _) => DataType::TimestampNtz,
        (Annotation::Text | Annotation::Uuid, _) => DataType::String,
        (Annotation::AlwaysNull, _) => DataType::Void,
        (Annotation::Other, physical) => DataType::Unsupported(match column.logical_type_ref() {
            Some(LogicalType::Timestamp(stored)) => {
                NANOSECOND_TYPES[usize::from(stored.is_adjusted_to_u_t_c)].into()
            }
            Some(LogicalType::Time(_)) => "Parquet TIME".into(),
            Some(logical) => format!("Parquet {physical} ({logical:?})"),
            None => format!("Parquet {physical} ({})", column.converted_type()),
        }),
    }
}
