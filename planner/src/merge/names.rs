//! Resolves names against the two sides of a MERGE.

use std::collections::HashMap;

use weir_engine::expr::Expr;
use weir_engine::types::{DataType, Field, name_key};

use crate::scope::index_of;
use crate::sql::{Builder, Columns, When, WhenClause, as_read, literal, suggest};
use crate::write::conform;
use crate::{Error, Result, TableSchema};

/// The target's and the source's columns, numbered as one row with the target first.
pub(super) struct Sides {
    pub target: Side,
    pub source: Side,
    /// The index of the source's first column.
    pub target_width: usize,
}

/// One side's alias and columns.
pub(super) struct Side {
    pub alias: String,
    pub fields: Vec<Field>,
    values: Vec<Expr>,
    indexes: HashMap<String, usize>,
}

/// Resolves names against the sides that ON, or one kind of clause, may read.
pub(super) struct InReach<'a> {
    sides: &'a Sides,
    when: When,
}

impl Sides {
    /// `before` is the target's schema before the command, and `values` has a value for each column after schema
    /// evolution. Expressions can read only the old columns, with their old types.
    pub fn new(
        (before, values): (&TableSchema, &[Expr]),
        source: &TableSchema,
        [target_alias, source_alias]: [&str; 2],
        target_width: usize,
        build: Builder<'_>,
    ) -> Result<Self> {
        let column = |(field, number): (&Field, usize)| {
            Expr::column(number, format!("{source_alias}.{}", field.name), field.data_type.clone())
        };
        let source_values = source.fields.iter().zip(target_width..).map(column).collect();
        let as_before = |(field, value): (&Field, &Expr)| match &field.data_type {
            DataType::Void => Ok(literal::null()),
            old => conform(value.clone(), old, &field.name, build),
        };
        let target_values =
            before.fields.iter().zip(values).map(as_before).collect::<Result<_>>()?;
        Ok(Self {
            target: Side::new(target_alias, &before.fields, target_values),
            source: Side::new(source_alias, &source.fields, source_values),
            target_width,
        })
    }

    /// Returns the name resolver for a kind of clause. ON uses that of `When::Matched`, which sees both sides.
    pub fn in_reach(&self, when: When) -> InReach<'_> {
        InReach { sides: self, when }
    }
}

impl Side {
    fn new(alias: &str, fields: &[Field], values: Vec<Expr>) -> Self {
        let indexes = fields.iter().map(|field| name_key(&field.name)).zip(0..).collect();
        Self { alias: alias.into(), fields: fields.into(), values, indexes }
    }

    /// The value of the column with this name.
    pub fn value(&self, name: &str) -> Option<Expr> {
        self.column(name).map(|(value, field)| as_read(value, &field))
    }

    fn column(&self, name: &str) -> Option<(Expr, Field)> {
        let index = *self.indexes.get(&name_key(name))?;
        Some((self.values[index].clone(), self.fields[index].clone()))
    }

    fn qualified(&self, path: &[String]) -> Option<(Expr, Field)> {
        let [alias, name, ..] = path else { return None };
        self.column(name).filter(|_| self.is_called(alias))
    }

    fn is_called(&self, name: &str) -> bool {
        name_key(name) == name_key(&self.alias)
    }
}

impl Columns for InReach<'_> {
    fn resolve(&mut self, path: &[String]) -> Result<(Expr, Field, usize)> {
        let Sides { target, source, .. } = self.sides;
        let sides = match self.when {
            When::Matched => &[target, source][..],
            When::NotMatched => &[source],
            When::NotMatchedBySource => &[target],
        };
        if let Some((value, field)) = sides.iter().find_map(|side| side.qualified(path)) {
            return Ok((value, field, 2));
        }
        let (name, mut found) = (&path[0], sides.iter().filter_map(|side| side.column(&path[0])));
        match (found.next(), found.next()) {
            (Some((value, field)), None) => Ok((value, field, 1)),
            (Some(_), Some(_)) => Err(Error::spark(
                "AMBIGUOUS_REFERENCE",
                format!(
                    "both sides have `{name}`. Write {}.{name} for the table's, or {}.{name} for the source's",
                    target.alias, source.alias
                ),
            )),
            _ => Err(self.unknown(path)),
        }
    }
}

impl InReach<'_> {
    fn unknown(&self, path: &[String]) -> Error {
        let (Sides { target, source, .. }, words) = (self.sides, self.when.words());
        let exists = |side: &Side| side.qualified(path).or_else(|| side.column(&path[0])).is_some();
        let named = [target, source].into_iter().find(|side| side.is_called(&path[0]));
        let cause = match (named, path) {
            _ if exists(target) => format!("A {words} clause has no row of the table"),
            _ if exists(source) => format!("A {words} clause has no row of the source"),
            (Some(side), [_, name, ..]) => suggest(&side.fields, name),
            (_, [_, _, ..]) => {
                format!("The table is called {}, and the source {}", target.alias, source.alias)
            }
            _ => suggest(&[&target.fields[..], &source.fields].concat(), &path[0]),
        };
        unresolved(&path.join("."), &cause)
    }
}

pub(super) fn unresolved(name: &str, cause: &str) -> Error {
    Error::spark(
        "DELTA_MERGE_UNRESOLVED_EXPRESSION",
        format!("`{name}` cannot be resolved. {cause}"),
    )
}

/// Strips the target's alias from the path that a clause assigns, if the next name in the path is one of `columns`.
pub(super) fn unqualified<'a>(
    path: &'a [String],
    target_alias: &str,
    columns: &[Field],
) -> &'a [String] {
    match path {
        [alias, name, ..]
            if name_key(alias) == name_key(target_alias) && index_of(columns, name).is_some() =>
        {
            &path[1..]
        }
        _ => path,
    }
}

/// A clause with its expressions as text.
pub(super) type Outline = WhenClause<String>;
