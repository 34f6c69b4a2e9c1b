//! The columns of events: the source's own or those in its envelope, reshaped by `--select`.

use weir_engine::expr::Expr;
use weir_engine::types::{DataType, Field};

use super::AutoCdcOptions;
use crate::scope::{Scope, index_of};
use crate::sql::{Binder, Builder, Columns, struct_field};
use crate::{Error, Result};

/// The events' columns, each with the expression that computes it.
#[derive(Clone, Default)]
pub struct EventColumns {
    pub fields: Vec<Field>,
    /// `None` for a column of the source, which is read only if something uses it.
    pub values: Vec<Option<Expr>>,
}

/// Resolves a name in each of `selections` in turn, and then in the source.
pub struct Names<'s, 'a> {
    pub selections: &'s [&'s EventColumns],
    pub scope: &'s mut Scope<'a>,
}

impl Columns for Names<'_, '_> {
    fn resolve(&mut self, path: &[String]) -> Result<(Expr, Field, usize)> {
        let found = self.selections.iter().find_map(|own| {
            let index = index_of(&own.fields, &path[0])?;
            Some((own.values[index].clone()?, own.fields[index].clone(), 1))
        });
        found.map_or_else(|| self.scope.resolve(path), Ok)
    }
}

impl FromIterator<(Field, Option<Expr>)> for EventColumns {
    fn from_iter<I: IntoIterator<Item = (Field, Option<Expr>)>>(columns: I) -> Self {
        let (fields, values) = columns.into_iter().unzip();
        Self { fields, values }
    }
}

impl EventColumns {
    /// Returns the expression that computes a column. `None` for an unknown name or a plain source column.
    pub fn value_of(&self, name: &str) -> Option<&Expr> {
        self.values[index_of(&self.fields, name)?].as_ref()
    }

    /// Applies `--select` to these columns. An assigned column replaces one of the same name that a star produced.
    pub fn select(
        &self,
        arguments: &AutoCdcOptions,
        scope: &mut Scope<'_>,
        build: Builder<'_>,
    ) -> Result<Self> {
        let mut all = if arguments.takes_all_columns() { self.clone() } else { Self::default() };
        let mut names = Names { selections: &[self], scope };
        for path in arguments.starred_structs() {
            let whole = Binder::new(&mut names, build).value(path)?;
            let DataType::Struct(fields) = whole.data_type.clone() else {
                let message = format!("{path} is {}, so {path}.* has no fields", whole.data_type);
                return Err(Error::spark("INVALID_EXTRACT_BASE_FIELD_TYPE", message));
            };
            for Field { name, .. } in fields.iter() {
                all.add(name, struct_field(whole.clone(), name)?.0, &mut Vec::new());
            }
        }
        let mut are_starred = vec![true; all.fields.len()];
        for text in arguments.assignments() {
            for (path, value) in Binder::new(&mut names, build).assignments(&text)? {
                let [name] = &*path else {
                    let message = format!("{text} does not name a top-level column");
                    return Err(Error::spark("AUTOCDC_MULTIPART_COLUMN_IDENTIFIER", message));
                };
                let value = value.ok_or_else(|| {
                    Error::Request(format!("{text} selects no column of the source"))
                })?;
                all.add(name, value, &mut are_starred);
            }
        }
        Ok(all)
    }

    /// Appends a column, or replaces the column of the same name if that one is marked in `replaceable`.
    fn add(&mut self, name: &str, value: Expr, replaceable: &mut [bool]) {
        let field = Field::new(name, value.data_type.clone());
        match index_of(&self.fields, name).filter(|&index| replaceable.get(index) == Some(&true)) {
            Some(index) => {
                (self.fields[index], self.values[index], replaceable[index]) =
                    (field, Some(value), false)
            }
            None => {
                self.fields.push(field);
                self.values.push(Some(value));
            }
        }
    }
}
