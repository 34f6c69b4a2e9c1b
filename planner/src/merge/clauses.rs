//! Checks the `WHEN` clauses, and binds their conditions and values.

use weir_engine::expr::Expr;
use weir_engine::types::DataType;
use weir_engine::write::Clause;

use super::evolve::{overlaid, store_evolved};
use super::names::{Outline, Sides, unqualified, unresolved};
use crate::edit::{Assigned, OldRow, RowChange, Store, new_values};
use crate::insert::{given_values, with_generated};
use crate::scope::index_of;
use crate::sql::{Binder, Builder, Then, When, WhenClause, suggest, with_clauses};
use crate::write::{Target, store};
use crate::{Error, Result};

/// What the clauses are bound against.
pub(super) struct ClauseScope<'a> {
    pub target: &'a Target,
    pub row: &'a OldRow,
    pub sides: &'a Sides,
    pub evolves: bool,
    pub build: Builder<'a>,
}

#[derive(Default)]
pub(super) struct BoundClauses {
    pub changes: Vec<RowChange>,
    pub inserts: Vec<Clause>,
    /// The indexes of the identity columns whose values an INSERT generates.
    pub numbered: Vec<usize>,
}

/// Parses the clauses without binding them. Fails if they are out of order, or if no row can reach one of them.
pub(super) fn outlines(texts: &[String]) -> Result<Vec<Outline>> {
    let mut clauses = Vec::new();
    for text in texts {
        clauses.extend(with_clauses(text, |clause| clause.spelled())?);
    }
    for [earlier, later] in clauses.array_windows() {
        let (first, second) = (earlier.when.words(), later.when.words());
        if earlier.when > later.when {
            let message = format!("a {second} clause must come before any {first} clause");
            return Err(Error::spark("PARSE_SYNTAX_ERROR", message));
        }
        if earlier.when == later.when && earlier.condition.is_none() {
            let class = match earlier.when {
                When::Matched => "NON_LAST_MATCHED_CLAUSE_OMIT_CONDITION",
                When::NotMatched => "NON_LAST_NOT_MATCHED_BY_TARGET_CLAUSE_OMIT_CONDITION",
                When::NotMatchedBySource => "NON_LAST_NOT_MATCHED_BY_SOURCE_CLAUSE_OMIT_CONDITION",
            };
            let message = format!(
                "only the last {first} clause may lack a condition, since no row would reach the next"
            );
            return Err(Error::spark(class, message));
        }
    }
    Ok(clauses)
}

impl ClauseScope<'_> {
    /// Binds the clauses, and numbers them in statement order. An error names the clause that caused it.
    pub fn bind(&self, texts: &[String]) -> Result<BoundClauses> {
        let mut bound = BoundClauses::default();
        for text in texts {
            let added = with_clauses(text, |clause| {
                let mut columns = self.sides.in_reach(clause.when);
                self.add(Binder::new(&mut columns, self.build).clause(&clause)?, &mut bound)
            });
            added.map_err(|error| error.in_clause(text))?;
        }
        Ok(bound)
    }

    fn add(&self, clause: WhenClause<Option<Expr>>, bound: &mut BoundClauses) -> Result<()> {
        let (number, condition) =
            (bound.changes.len() + bound.inserts.len(), clause.condition.flatten());
        let values = match clause.then {
            Then::Delete => None,
            Then::AllColumns => Some(self.all_columns(clause.when)?),
            Then::Values(values) => Some(self.named(values)?),
        };
        match values {
            Some(values) if clause.when == When::NotMatched => {
                let insert = self.insert(values, &mut bound.numbered)?;
                bound.inserts.push(Clause { number, condition, ..insert });
            }
            _ => {
                let new = values.map(|values| {
                    new_values(values, &self.row.values, self.store(), self.target, self.build)
                });
                bound.changes.push(RowChange { number, condition, new: new.transpose()? });
            }
        }
        Ok(())
    }

    fn store(&self) -> Store {
        if self.evolves { store_evolved } else { store }
    }

    /// Expands `*` to assignments: of all the table's columns, or with schema evolution, of those that the source has.
    fn all_columns(&self, when: When) -> Result<Vec<Assigned>> {
        let (mut values, source) = (Vec::new(), &self.sides.source);
        for (field, old) in self.target.schema.fields.iter().zip(&self.row.values) {
            let value = match source.value(&field.name) {
                None if self.evolves => continue,
                None => {
                    let cause = "`*` needs each of the table's columns in the source. Name the columns, or allow schema evolution to leave this one out";
                    return Err(unresolved(&field.name, cause));
                }
                Some(value) if self.evolves && when == When::Matched => {
                    overlaid(value, old.clone(), &field.name, self.build.lazy())?
                }
                Some(value) => value,
            };
            values.push((vec![field.name.clone()], Some(value)));
        }
        Ok(values)
    }

    fn named(&self, values: Vec<Assigned>) -> Result<Vec<Assigned>> {
        let columns = &self.target.schema.fields;
        let resolve =
            |(path, value): Assigned| match unqualified(&path, &self.sides.target.alias, columns) {
                own if index_of(columns, &own[0]).is_some() => Ok((own.into(), value)),
                _ => {
                    let nearest = suggest(columns, &path[path.len().min(2) - 1]);
                    Err(unresolved(
                        &path.join("."),
                        &format!("The table has no such column. {nearest}"),
                    ))
                }
            };
        values.into_iter().map(resolve).collect()
    }

    fn insert(&self, values: Vec<Assigned>, numbered: &mut Vec<usize>) -> Result<Clause> {
        let (target, build) = (self.target, self.build);
        let columns = &target.schema.fields;
        let (mut given, mut is_named) = (vec![None; columns.len()], vec![false; columns.len()]);
        for (path, value) in values {
            let name = path.join(".");
            let Some(index) = index_of(columns, &path[0]).filter(|_| path.len() == 1) else {
                let message = format!("`{name}` is a field, and INSERT takes whole columns");
                return Err(Error::spark("DELTA_UNSUPPORTED_NESTED_FIELD_IN_OPERATION", message));
            };
            if std::mem::replace(&mut is_named[index], true) {
                let message = format!("INSERT names `{name}` twice");
                return Err(Error::spark("DELTA_DUPLICATE_COLUMNS_ON_INSERT", message));
            }
            let store = |value| self.store()(value, &columns[index].data_type, &name, build.lazy());
            given[index] = value.map(store).transpose()?;
        }
        let width = self.sides.target_width + self.sides.source.fields.len();
        let number = Expr::column(width, "row_number", DataType::Long);
        let (row, own) = given_values(target, &given, &number, build)?;
        let row = with_generated(target, &row, &given, build)?.unwrap_or(row);
        let has_feed = target.state.has_change_feed();
        numbered.extend(&own);
        Ok(Clause {
            numbers_rows: !own.is_empty(),
            new_rows: Some(target.new_rows_route(&row, target.checks(&row, build)?)),
            change_rows: Vec::from_iter(has_feed.then(|| target.change_route(&row, "insert"))),
            ..Clause::default()
        })
    }
}
