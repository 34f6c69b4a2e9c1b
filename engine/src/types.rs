//! Spark's data types, and the Arrow types that hold them.
//!
//! Inside the engine a string is a `BinaryView`, because Spark keeps bytes that are not UTF-8.
//! It becomes a `Utf8View` only on the way out, in [`Exporter`](crate::batch::Exporter).

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{
    DataType as ArrowType, Field as ArrowField, FieldRef, Fields as ArrowFields, TimeUnit,
};

/// The most digits that a Spark decimal can have.
pub const MAX_PRECISION: u8 = 38;

/// The type of a column or an expression, as Spark has it.
#[derive(Debug, Clone, PartialEq)]
pub enum DataType {
    Void,
    Boolean,
    Byte,
    Short,
    Int,
    Long,
    Float,
    Double,
    Decimal(Decimal),
    String,
    Binary,
    Date,
    Timestamp,
    TimestampNtz,
    Variant,
    Array(Arc<DataType>),
    Map(Arc<DataType>, Arc<DataType>),
    Struct(Arc<[Field]>),
    /// A type that Weir cannot read. Its column is refused only when a request names it.
    Unsupported(String),
}

/// The precision and the scale of a decimal type.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Decimal {
    pub precision: u8,
    pub scale: u8,
}

/// A column or a struct's field, with its logical name and the name and id under which files store it.
#[derive(Debug, Clone, PartialEq)]
pub struct Field {
    pub name: String,
    pub data_type: DataType,
    /// The name in data files and in the log's statistics.
    pub physical_name: String,
    /// The Parquet field id. If present, the column is found by this id, and names are ignored.
    pub id: Option<i32>,
    /// The Parquet field ids of the field's array elements, map keys and map values, parents first,
    /// down to the next struct.
    pub part_ids: Box<[i32]>,
    pub string_rule: StringRule,
}

/// How a field's strings compare. This applies to the field itself, to its array's elements, or to its map's values.
#[derive(Debug, Clone, PartialEq, Default)]
pub enum StringRule {
    #[default]
    Bytes,
    /// `CHAR(n)`: padded with spaces.
    Char(usize),
    Collated(String),
}

/// Chooses the Arrow types that hold strings and binary values.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Strings {
    /// `BinaryView` for both, as inside the engine.
    Bytes,
    /// `Utf8View` and `BinaryView`.
    Views,
    /// `Utf8` and `Binary`.
    Offsets,
    /// Like `Bytes`, but a variant's two fields are not nullable, as Spark requires in a file.
    Stored,
}

impl Field {
    /// Creates a field without column mapping: its physical name is its logical name, and it has no id.
    pub fn new(name: impl Into<String>, data_type: DataType) -> Self {
        let name = name.into();
        Self {
            physical_name: name.clone(),
            name,
            data_type,
            id: None,
            part_ids: Box::default(),
            string_rule: StringRule::Bytes,
        }
    }
}

impl Decimal {
    pub const fn new(precision: u8, scale: u8) -> Self {
        Self { precision, scale }
    }

    /// Validates a precision and a scale from a file or a user. Returns `None` unless the precision
    /// is 1 to 38, and the scale is 0 to the precision.
    pub fn checked(precision: i64, scale: i64) -> Option<Self> {
        let valid = (1..=i64::from(MAX_PRECISION)).contains(&precision);
        (valid && (0..=precision).contains(&scale)).then(|| Self::new(precision as u8, scale as u8))
    }

    /// The number of digits before the decimal point.
    pub fn integer_digits(self) -> u8 {
        self.precision - self.scale
    }

    /// Whether every value of `narrower` is a value of this type.
    pub fn holds(self, narrower: Self) -> bool {
        self.scale >= narrower.scale && self.integer_digits() >= narrower.integer_digits()
    }

    pub(crate) fn to_arrow(self) -> ArrowType {
        ArrowType::Decimal128(self.precision, self.scale as i8)
    }
}

impl DataType {
    /// The fields of a struct, or of the structs in an array or in a map's values. Other types have none.
    pub fn inner_fields(&self) -> &[Field] {
        match self {
            Self::Struct(fields) => fields,
            Self::Array(part) | Self::Map(_, part) => part.inner_fields(),
            _ => &[],
        }
    }

    pub fn is_integral(&self) -> bool {
        matches!(self, Self::Byte | Self::Short | Self::Int | Self::Long)
    }

    pub fn is_floating(&self) -> bool {
        matches!(self, Self::Float | Self::Double)
    }

    pub fn is_numeric(&self) -> bool {
        self.is_integral() || self.is_floating() || matches!(self, Self::Decimal(_))
    }

    /// Whether Delta's file statistics record a minimum and a maximum for this type.
    pub fn has_bounds(&self) -> bool {
        self.is_numeric() || self.is_datetime() || *self == Self::String
    }

    pub fn is_datetime(&self) -> bool {
        matches!(self, Self::Date | Self::Timestamp | Self::TimestampNtz)
    }

    /// Whether the type is supported, and is neither nested nor a variant. Such values have an
    /// order and a plain text form.
    pub fn is_atomic(&self) -> bool {
        !matches!(
            self,
            Self::Variant | Self::Array(_) | Self::Map(..) | Self::Struct(_) | Self::Unsupported(_)
        )
    }

    /// Returns the decimal type to which Spark converts this integral or decimal type, or `None` for any other type.
    pub fn as_decimal(&self) -> Option<Decimal> {
        match self {
            Self::Byte => Some(Decimal::new(3, 0)),
            Self::Short => Some(Decimal::new(5, 0)),
            Self::Int => Some(Decimal::new(10, 0)),
            Self::Long => Some(Decimal::new(20, 0)),
            Self::Decimal(decimal) => Some(*decimal),
            _ => None,
        }
    }

    /// Returns the name of the first type that Weir cannot read, in this type or nested inside it.
    pub fn find_unsupported(&self) -> Option<&str> {
        match self {
            Self::Unsupported(name) => Some(name),
            Self::Array(element) => element.find_unsupported(),
            Self::Map(key, value) => key.find_unsupported().or(value.find_unsupported()),
            Self::Struct(fields) => {
                fields.iter().find_map(|field| field.data_type.find_unsupported())
            }
            _ => None,
        }
    }

    /// The Arrow type of this type's arrays inside the engine.
    pub fn to_arrow(&self) -> ArrowType {
        self.to_arrow_with(Strings::Bytes)
    }

    pub(crate) fn to_arrow_with(&self, strings: Strings) -> ArrowType {
        match self {
            Self::Void | Self::Unsupported(_) => ArrowType::Null,
            Self::Boolean => ArrowType::Boolean,
            Self::Byte => ArrowType::Int8,
            Self::Short => ArrowType::Int16,
            Self::Int => ArrowType::Int32,
            Self::Long => ArrowType::Int64,
            Self::Float => ArrowType::Float32,
            Self::Double => ArrowType::Float64,
            Self::Decimal(decimal) => decimal.to_arrow(),
            Self::String if strings == Strings::Views => ArrowType::Utf8View,
            Self::String if strings == Strings::Offsets => ArrowType::Utf8,
            Self::Binary if strings == Strings::Offsets => ArrowType::Binary,
            Self::String | Self::Binary => ArrowType::BinaryView,
            Self::Date => ArrowType::Date32,
            Self::Timestamp => ArrowType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            Self::TimestampNtz => ArrowType::Timestamp(TimeUnit::Microsecond, None),
            Self::Variant if strings == Strings::Stored => {
                let part = |part: Field| ArrowField::new(part.name, ArrowType::BinaryView, false);
                ArrowType::Struct(variant_fields().map(part).into_iter().collect())
            }
            Self::Variant => ArrowType::Struct(arrow_fields(&variant_fields(), strings)),
            Self::Array(element) => ArrowType::List(element_field(element.to_arrow_with(strings))),
            Self::Map(key, value) => {
                let entries =
                    entry_fields(key.to_arrow_with(strings), value.to_arrow_with(strings));
                ArrowType::Map(entries_field(entries), false)
            }
            Self::Struct(fields) => ArrowType::Struct(arrow_fields(fields, strings)),
        }
    }
}

/// The parts of a variant, in Spark's order.
pub(crate) fn variant_fields() -> [Field; 2] {
    ["value", "metadata"].map(|name| Field::new(name, DataType::Binary))
}

pub(crate) fn arrow_fields(fields: &[Field], strings: Strings) -> ArrowFields {
    let field =
        |field: &Field| ArrowField::new(&field.name, field.data_type.to_arrow_with(strings), true);
    fields.iter().map(field).collect()
}

pub(crate) fn element_field(element: ArrowType) -> FieldRef {
    Arc::new(ArrowField::new("element", element, true))
}

pub(crate) fn entry_fields(key: ArrowType, value: ArrowType) -> ArrowFields {
    [ArrowField::new("key", key, false), ArrowField::new("value", value, true)]
        .into_iter()
        .collect()
}

pub(crate) fn entries_field(entry: ArrowFields) -> FieldRef {
    Arc::new(ArrowField::new("entries", ArrowType::Struct(entry), false))
}

/// Returns the key by which to compare names. Spark ignores case, so two names match if their keys are equal.
pub fn name_key(name: &str) -> String {
    name.to_lowercase()
}

/// Quotes `name` in backticks as a SQL identifier, and escapes any backticks in it.
pub fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Void => "void",
            Self::Boolean => "boolean",
            Self::Byte => "tinyint",
            Self::Short => "smallint",
            Self::Int => "int",
            Self::Long => "bigint",
            Self::Float => "float",
            Self::Double => "double",
            Self::String => "string",
            Self::Binary => "binary",
            Self::Date => "date",
            Self::Timestamp => "timestamp",
            Self::TimestampNtz => "timestamp_ntz",
            Self::Variant => "variant",
            Self::Unsupported(name) => name,
            Self::Decimal(Decimal { precision, scale }) => {
                return write!(f, "decimal({precision},{scale})");
            }
            Self::Array(element) => return write!(f, "array<{element}>"),
            Self::Map(key, value) => return write!(f, "map<{key},{value}>"),
            Self::Struct(fields) => {
                let fields =
                    fields.iter().map(|field| format!("{}:{}", field.name, field.data_type));
                return write!(f, "struct<{}>", fields.collect::<Vec<_>>().join(","));
            }
        })
    }
}
