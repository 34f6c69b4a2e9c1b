//! A schema as its table declares it: types, nullability, length limits and field metadata.
//!
//! The engine's [`Field`] has only what reading and computing need. Whatever creates, changes or
//! enforces a schema works on a [`Schema`], which loses nothing between the log and back.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use weir_engine::types::{DataType, Field, name_key, quoted};

use crate::Result;

pub(crate) const COMMENT: &str = "comment";
pub(crate) const DEFAULT: &str = "CURRENT_DEFAULT";
pub(crate) const GENERATION: &str = "delta.generationExpression";
pub(crate) const INVARIANTS: &str = "delta.invariants";
const IDENTITY_START: &str = "delta.identity.start";
const IDENTITY_STEP: &str = "delta.identity.step";
const IDENTITY_EXPLICIT: &str = "delta.identity.allowExplicitInsert";
pub(crate) const IDENTITY_MARK: &str = "delta.identity.highWaterMark";

/// The columns of a table, or the fields of a struct. It serializes as Spark's JSON.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Value")]
pub struct Schema {
    pub columns: Vec<Column>,
}

/// A column or a struct's field, as the table's schema declares it.
#[derive(Debug, Clone, PartialEq)]
pub struct Column {
    pub name: String,
    pub data_type: Type,
    pub nullable: bool,
    /// Comments, rules, column mapping, and keys that Weir does not know.
    pub metadata: Map<String, Value>,
}

/// A declared type. Unlike the engine's, it keeps length limits and the nullability of its parts.
#[derive(Debug, Clone, PartialEq)]
pub enum Type {
    Atomic(DataType),
    Char(u32),
    Varchar(u32),
    /// `nullable` is whether an element may be NULL.
    Array {
        element: Box<Type>,
        nullable: bool,
    },
    /// `nullable` is whether a value may be NULL.
    Map {
        key: Box<Type>,
        value: Box<Type>,
        nullable: bool,
    },
    Struct(Schema),
    /// The JSON of a type that Weir does not know.
    Other(Value),
}

/// How an identity column numbers its rows.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Identity {
    pub start: i64,
    pub step: i64,
    /// Whether it is `BY DEFAULT`, so that a source may bring its own values.
    pub allows_explicit: bool,
    /// The last value that was generated.
    pub high_water_mark: Option<i64>,
}

impl Schema {
    /// From a list such as `id bigint not null, name string`.
    pub fn of_ddl(text: &str) -> Result<Self> {
        crate::sql::declared_columns(text)
    }

    /// These names and types, all nullable, with nothing else declared.
    pub fn of_fields(fields: &[Field]) -> Self {
        let column = |field: &Field| Column::new(&field.name, Type::of(&field.data_type));
        Self { columns: fields.iter().map(column).collect() }
    }

    /// The place of the column with this name, in any letter case.
    pub fn place(&self, name: &str) -> Option<usize> {
        let key = name_key(name);
        self.columns.iter().position(|column| name_key(&column.name) == key)
    }

    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.get(self.place(name)?)
    }

    /// The struct at `path`, whose steps are those of [`Type::part_mut`].
    pub(crate) fn struct_mut(&mut self, path: &[String]) -> Option<&mut Schema> {
        match path {
            [] => Some(self),
            _ => match self.type_mut(path)? {
                Type::Struct(fields) => Some(fields),
                _ => None,
            },
        }
    }

    pub(crate) fn type_mut(&mut self, path: &[String]) -> Option<&mut Type> {
        let (first, rest) = path.split_first()?;
        let place = self.place(first)?;
        rest.iter().try_fold(&mut self.columns[place].data_type, |whole, step| whole.part_mut(step))
    }

    /// Each column and each field under it, parents first.
    pub(crate) fn all_columns(&self) -> Vec<&Column> {
        let under = |column| [vec![column], Column::fields_under(column)].concat();
        self.columns.iter().flat_map(under).collect()
    }

    /// Visits the same columns as [`Self::all_columns`].
    pub(crate) fn visit_mut(&mut self, visit: &mut impl FnMut(&mut Column)) {
        for column in &mut self.columns {
            visit(column);
            column.data_type.visit_mut(visit);
        }
    }

    /// Whether any type at any depth passes `test`.
    pub(crate) fn has_type(&self, test: &impl Fn(&Type) -> bool) -> bool {
        self.columns.iter().any(|column| column.data_type.has_type(test))
    }
}

impl Column {
    pub fn new(name: impl Into<String>, data_type: Type) -> Self {
        Self { name: name.into(), data_type, nullable: true, metadata: Map::new() }
    }

    /// The text under a key of the metadata.
    pub(crate) fn text(&self, key: &str) -> Option<&str> {
        self.metadata.get(key)?.as_str()
    }

    pub(crate) fn number(&self, key: &str) -> Option<i64> {
        self.metadata.get(key)?.as_i64()
    }

    pub(crate) fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.metadata.insert(key.into(), value.into());
    }

    pub fn identity(&self) -> Option<Identity> {
        Some(Identity {
            start: self.number(IDENTITY_START)?,
            step: self.number(IDENTITY_STEP).unwrap_or(1),
            allows_explicit: self.metadata.get(IDENTITY_EXPLICIT) == Some(&true.into()),
            high_water_mark: self.number(IDENTITY_MARK),
        })
    }

    pub(crate) fn set_identity(&mut self, identity: Identity) {
        self.set(IDENTITY_START, identity.start);
        self.set(IDENTITY_STEP, identity.step);
        self.set(IDENTITY_EXPLICIT, identity.allows_explicit);
        identity.high_water_mark.into_iter().for_each(|mark| self.set(IDENTITY_MARK, mark));
    }

    fn fields_under(&self) -> Vec<&Column> {
        self.data_type.structs().into_iter().flat_map(Schema::all_columns).collect()
    }
}

impl Type {
    /// Every part is nullable.
    pub fn of(data_type: &DataType) -> Self {
        let part = |part: &DataType| Box::new(Self::of(part));
        match data_type {
            DataType::Struct(fields) => Self::Struct(Schema::of_fields(fields)),
            DataType::Array(element) => Self::Array { element: part(element), nullable: true },
            DataType::Map(key, value) => {
                Self::Map { key: part(key), value: part(value), nullable: true }
            }
            DataType::Unsupported(name) => Self::Other(name.as_str().into()),
            atomic => Self::Atomic(atomic.clone()),
        }
    }

    /// The types of a struct's fields, an array's element, or a map's key and value, and whether
    /// each may be NULL. A key counts as nullable, since no map can hold a NULL there anyway.
    pub(crate) fn parts(&self) -> Vec<(&Type, bool)> {
        match self {
            Self::Struct(fields) => {
                fields.columns.iter().map(|field| (&field.data_type, field.nullable)).collect()
            }
            Self::Array { element, nullable } => vec![(element, *nullable)],
            Self::Map { key, value, nullable } => vec![(key, true), (value, *nullable)],
            _ => Vec::new(),
        }
    }

    /// A struct's field by its name, an array's `element`, or a map's `key` or `value`.
    pub(crate) fn part_mut(&mut self, step: &str) -> Option<&mut Type> {
        match (self, name_key(step).as_str()) {
            (Self::Struct(fields), _) => fields.type_mut(&[step.into()]),
            (Self::Array { element, .. }, "element") => Some(element),
            (Self::Map { key, .. }, "key") => Some(key),
            (Self::Map { value, .. }, "value") => Some(value),
            _ => None,
        }
    }

    pub(crate) fn length_limit(&self) -> Option<u32> {
        match self {
            Self::Char(length) | Self::Varchar(length) => Some(*length),
            _ => None,
        }
    }

    /// Whether this type, or a part of it at any depth, passes `test`.
    pub(crate) fn has_type(&self, test: &impl Fn(&Type) -> bool) -> bool {
        test(self) || self.parts().iter().any(|(part, _)| part.has_type(test))
    }

    /// The outermost structs: the type itself, or those in its arrays and maps.
    pub(crate) fn structs(&self) -> Vec<&Schema> {
        match self {
            Self::Struct(fields) => vec![fields],
            _ => self.parts().into_iter().flat_map(|(part, _)| part.structs()).collect(),
        }
    }

    fn visit_mut(&mut self, visit: &mut impl FnMut(&mut Column)) {
        match self {
            Self::Struct(fields) => fields.visit_mut(visit),
            Self::Array { element, .. } => element.visit_mut(visit),
            Self::Map { key, value, .. } => {
                key.visit_mut(visit);
                value.visit_mut(visit);
            }
            _ => {}
        }
    }
}

/// As DDL spells it, without NOT NULL.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Atomic(atomic) => write!(f, "{atomic}"),
            Self::Char(length) => write!(f, "char({length})"),
            Self::Varchar(length) => write!(f, "varchar({length})"),
            Self::Array { element, .. } => write!(f, "array<{element}>"),
            Self::Map { key, value, .. } => write!(f, "map<{key},{value}>"),
            Self::Struct(fields) => {
                let field = |field: &Column| format!("{}:{}", bare(&field.name), field.data_type);
                write!(f, "struct<{}>", Vec::from_iter(fields.columns.iter().map(field)).join(","))
            }
            Self::Other(json) => write!(f, "{}", super::json::other_name(json)),
        }
    }
}

/// A name with backticks only if it needs them.
pub(crate) fn bare(name: &str) -> String {
    let is_word = name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    if is_word { name.into() } else { quoted(name) }
}
