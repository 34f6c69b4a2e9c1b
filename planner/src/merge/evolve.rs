//! Schema evolution: the table gains the source's columns and fields that the clauses assign.

use weir_engine::expr::{Expr, Op};
use weir_engine::types::{DataType, Field, name_key};

use super::names::{Outline, unqualified};
use crate::definition::Redefinition;
use crate::schema::diff::{ChangeKind, SchemaChange, diff};
use crate::schema::widening::widens;
use crate::scope::index_of;
use crate::settings::TYPE_WIDENING;
use crate::sql::nested::field_of;
use crate::sql::{Builder, Then, When, literal};
use crate::write::{conform, store};
use crate::{Error, Result, TableSchema, TableState, Type};

/// Returns the table's state after schema evolution. Fails if a source type cannot be reconciled with the table's.
pub(super) fn table_after(
    clauses: &[Outline],
    target_alias: &str,
    source: &TableSchema,
    old: &TableState,
) -> Result<TableState> {
    let (mut table, mut paths) = (Redefinition::of(Some(old))?, Vec::new());
    let unchanged = table.schema.clone();
    let known = [unchanged.fields(), source.fields.clone()].concat();
    for clause in clauses.iter().filter(|clause| clause.when != When::NotMatchedBySource) {
        match &clause.then {
            Then::Delete => {}
            Then::AllColumns => paths.push(&[][..]),
            Then::Values(values) => {
                paths
                    .extend(values.iter().map(|(path, _)| unqualified(path, target_alias, &known)));
            }
        }
    }
    for change in diff(&unchanged.fields(), &assigned(&source.fields, &paths)) {
        absorb(&change, &mut table)?;
    }
    if table.schema == unchanged { Ok(old.clone()) } else { table.finish() }
}

/// Prunes `fields` to the parts that lie on or under one of `paths`. An empty path keeps everything.
fn assigned(fields: &[Field], paths: &[&[String]]) -> Vec<Field> {
    if paths.iter().any(|path| path.is_empty()) {
        return fields.into();
    }
    let narrowed = |field: &Field| {
        let own = paths.iter().filter(|path| name_key(&path[0]) == name_key(&field.name));
        let below: Vec<_> = own.map(|path| &path[1..]).collect();
        let data_type = match &field.data_type {
            DataType::Struct(inner) if !below.is_empty() => {
                DataType::Struct(assigned(inner, &below).into())
            }
            whole => below.iter().any(|path| path.is_empty()).then(|| whole.clone())?,
        };
        Some(Field { data_type, ..field.clone() })
    };
    fields.iter().filter_map(narrowed).collect()
}

fn absorb(change: &SchemaChange, table: &mut Redefinition<'_>) -> Result<()> {
    match &change.kind {
        ChangeKind::Dropped => Ok(()),
        ChangeKind::Added(_) | ChangeKind::Retyped { from: DataType::Void, .. } => {
            change.check_storable().and_then(|()| change.unite(&mut table.schema))
        }
        ChangeKind::Retyped { from: own, to: given }
            if widens(own, given) && table.state.metadata.is_on(TYPE_WIDENING) =>
        {
            table.widen(&change.path, Type::of(given))
        }
        ChangeKind::Retyped { from: own, to: given } if casts_implicitly(given, own) => Ok(()),
        ChangeKind::Retyped { from: own, to: given } => Err(Error::spark(
            "DELTA_FAILED_TO_MERGE_FIELDS",
            format!(
                "`{}` is {own} in the table and {given} in the source, and evolution cannot reconcile those. Give the source the table's type, or merge without evolution",
                change.path.join("`.`")
            ),
        )),
    }
}

/// Whether Spark's non-ANSI rules allow this implicit cast. Delta uses those here, whatever the session's mode.
fn casts_implicitly(from: &DataType, to: &DataType) -> bool {
    match (from, to) {
        (DataType::String, _) => to.is_numeric() || to.is_datetime() || *to == DataType::Binary,
        (_, DataType::String) => from.is_atomic(),
        _ => (from.is_numeric() && to.is_numeric()) || (from.is_datetime() && to.is_datetime()),
    }
}

/// Casts a value to its column's type. Struct fields that the value lacks become NULL, and extra fields are an error.
pub(super) fn store_evolved(
    value: Expr,
    to: &DataType,
    column: &str,
    build: Builder<'_>,
) -> Result<Expr> {
    let [own, given] = [to, &value.data_type].map(|own| [Field::new(column, own.clone())]);
    match diff(&own, &given).iter().any(|change| matches!(change.kind, ChangeKind::Added(_))) {
        true => store(value, to, column, build),
        false => conform(value, to, column, build),
    }
}

/// Returns the value that `UPDATE SET *` assigns: the source's, with `old` values for the struct fields that it lacks.
pub(super) fn overlaid(value: Expr, old: Expr, column: &str, build: Builder<'_>) -> Result<Expr> {
    let to = old.data_type.clone();
    let (DataType::Struct(given), DataType::Struct(own)) = (&value.data_type, &to) else {
        return store_evolved(value, &to, column, build);
    };
    if !lacks_fields(given, own) {
        return store_evolved(value, &to, column, build);
    }
    let part = |field: &Field| {
        let old = field_of(old.clone(), field);
        let Some(index) = index_of(given, &field.name) else { return Ok(old) };
        overlaid(field_of(value.clone(), &given[index]), old, column, build)
    };
    let whole = Expr::new(Op::Construct, own.iter().map(part).collect::<Result<_>>()?, to.clone());
    let are_null = vec![build.is_null(value)?, build.is_null(old)?];
    let are_null = Expr::new(Op::And, are_null, DataType::Boolean);
    Ok(Expr::new(Op::Case, vec![are_null, literal::null_of(&to), whole], to))
}

/// Whether `given` lacks any field of `own`. Arrays and maps are not searched, as their elements have no old values.
fn lacks_fields(given: &[Field], own: &[Field]) -> bool {
    own.iter().any(|field| {
        let given = index_of(given, &field.name).map(|index| &given[index].data_type);
        match (given, &field.data_type) {
            (Some(DataType::Struct(given)), DataType::Struct(own)) => lacks_fields(given, own),
            (given, _) => given.is_none(),
        }
    })
}
