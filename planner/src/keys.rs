//! Choosing rows by a list of keys in a file. The host reads the list with a plan from here.

use std::sync::Arc;

use weir_engine::exec::{Input, OperatorPlan, Stage};
use weir_engine::expr::{Expr, KeySet, Op, ValueSet};
use weir_engine::types::{DataType, Field};

use crate::scope::{Scope, unresolved};
use crate::sql::{Builder, as_read, literal, split_path};
use crate::write::store;
use crate::{Command, Error, Plan, Request, Result, ScanRequest, TableSchema};

/// The table's columns, and the keys that are wanted in them.
#[derive(Debug, Clone)]
pub struct Keys {
    pub fields: Vec<Field>,
    pub set: Arc<KeySet>,
}

impl Keys {
    pub fn fields(table: &TableSchema, names: &[String]) -> Result<Vec<Field>> {
        let (scope, names) =
            (Scope::new(table), names.iter().map(|name| split_path(name).join(".")));
        let field = |name: String| {
            Ok(table.fields
                [scope.place_of(&name).ok_or_else(|| unresolved(&table.fields, &name))?]
            .clone())
        };
        let fields: Vec<_> = names.map(field).collect::<Result<_>>()?;
        if fields.is_empty() {
            Err(Error::Request("its list of key columns is empty".into()))
        } else {
            Ok(fields)
        }
    }

    /// Gives the file's columns of those names, with the table's types.
    pub fn plan(request: &Request, file: &TableSchema, fields: &[Field]) -> Result<Plan> {
        let (clock, mut scope) = (request.clock()?, Scope::new(file));
        let row: Vec<_> = fields
            .iter()
            .map(|field| scope.key_column(field, Builder::new(&clock)))
            .collect::<Result<_>>()?;
        scope.prune_fields(row.iter())?;
        let (scan, constants) =
            scope.into_scan(None, row.iter().flat_map(Expr::columns).collect(), clock.zone);
        let stage = Stage {
            name: "keys",
            input: Input::Splits(scan.clone()),
            operators: vec![OperatorPlan::Project(row.into())],
            output: fields.into(),
        };
        Ok(Plan {
            stages: vec![stage],
            scan,
            constants,
            command: Command::Scan(ScanRequest::default()),
        })
    }
}

impl Scope<'_> {
    /// The column of a file of keys that stands for a table's `key`.
    pub(crate) fn key_column(&mut self, key: &Field, build: Builder<'_>) -> Result<Expr> {
        let place = self.place_of(&key.name).ok_or_else(|| {
            Error::spark(
                "UNRESOLVED_COLUMN.WITHOUT_SUGGESTION",
                format!("the file of keys has no column `{}`. CSV needs a header", key.name),
            )
        })?;
        let column = self.column_as_read(place);
        if !stays_exact(&column.data_type, &key.data_type) {
            let message = format!(
                "`{}` is {} in the file of keys, and {} in the table, so it could match another key. Write the file with the table's type, or as CSV",
                key.name, column.data_type, key.data_type
            );
            return Err(Error::spark("DATATYPE_MISMATCH", message));
        }
        Ok(as_read(store(column, &key.data_type, &key.name, build)?, key))
    }

    /// Conditions that rule out files and pages by the keys' values, and that no row pays for.
    pub(crate) fn skipping(&self, keys: &[Expr], values: &[Option<ValueSet>]) -> Vec<Expr> {
        let tests = keys.iter().zip(values).filter_map(|(key, set)| {
            let test = Expr::new(Op::In(set.clone()?), vec![key.clone()], DataType::Boolean);
            Some(if self.is_constant(key) {
                test
            } else {
                Expr::new(Op::Hint, vec![test], DataType::Boolean)
            })
        });
        tests.collect()
    }

    /// `condition`, for the rows that have one of the request's keys.
    pub(crate) fn with_keys(
        &mut self,
        condition: Option<Expr>,
        request: &Request,
        keys: Option<&Keys>,
    ) -> Result<Option<Expr>> {
        let Some(keys) = keys else {
            let refusal =
                || Err(Error::Request("`keys` is for a table that Weir opens itself".into()));
            return if request.keys.is_some() { refusal() } else { Ok(condition) };
        };
        if keys.set.count() == 0 {
            return Ok(Some(literal::boolean(false)));
        }
        let places: Vec<_> =
            keys.fields.iter().filter_map(|field| self.place_of(&field.name)).collect();
        let mut columns: Vec<_> =
            places.into_iter().map(|place| self.column_as_read(place)).collect();
        let skipping = self.skipping(&columns, &keys.set.values);
        // With the position it is a test of live rows, even for keys that are all partition columns.
        columns.push(self.metadata("row_index")?);
        let listed = Expr::new(Op::Listed(keys.set.clone()), columns, DataType::Boolean);
        Ok(Some(Expr::new(
            Op::And,
            skipping.into_iter().chain(condition).chain([listed]).collect(),
            DataType::Boolean,
        )))
    }
}

/// Whether a cast keeps each value, or else fails. It must not round or cut one.
fn stays_exact(from: &DataType, to: &DataType) -> bool {
    match (from, to) {
        (DataType::Void, _) => true,
        (DataType::String, other) | (other, DataType::String) if other.is_integral() => true,
        _ => match from.as_decimal().zip(to.as_decimal()) {
            Some((from, to)) => from.scale <= to.scale,
            None => from.to_string() == to.to_string(),
        },
    }
}
