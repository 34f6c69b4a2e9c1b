//! Checks that a source fits its table, and computes the table's definition after the write.

use weir_engine::expr::Cast;
use weir_engine::types::{DataType, Field, name_key, quoted};

use crate::definition::{Redefinition, check_unique_names, clustering_path, logical_path};
use crate::schema::declared::{DEFAULT, GENERATION};
use crate::schema::diff::{ChangeKind, SchemaChange, diff};
use crate::schema::widening::widens;
use crate::settings::TYPE_WIDENING;
use crate::syntax::split_path;
use crate::{Definition, Error, Result, Schema, TableSchema, TableState, WriteRequest};

const MISMATCH: &str = "DELTA_METADATA_MISMATCH";

/// Returns the table's columns that a source may supply, so that a text source can be read with their types. The list
/// is empty for a new table, or if the schema is overwritten.
pub fn given_columns(options: &WriteRequest, table: Option<&TableState>) -> Result<Vec<Field>> {
    let table = table.filter(|_| !options.overwrite_schema);
    let mut schema = table.map(|table| table.metadata.schema()).transpose()?.unwrap_or_default();
    schema.columns.retain(|column| column.identity().is_none_or(|own| own.allows_explicit));
    Ok(Schema::of_fields(&schema.fields()).fields())
}

/// Returns the table's state after the write: created, replaced, evolved or unchanged. Fails if the source or the
/// options do not fit the existing table.
pub(super) fn table_after(
    options: &WriteRequest,
    source: &TableSchema,
    old: Option<&TableState>,
) -> Result<TableState> {
    check_unique_names(&Schema::of_fields(&source.fields))?;
    let Some(old) = old else {
        let definition = Definition {
            schema: schema_of(options, source)?,
            partition_by: options.partition_by.clone(),
            cluster_by: options.cluster_by.clone(),
            properties: options.properties.clone(),
            name: options.name.clone(),
            description: options.description.clone(),
            allows_any_names: options.allow_any_names,
        };
        return definition.create();
    };
    let mut table = Redefinition::of(Some(old))?;
    table.allows_any_names |= options.allow_any_names;
    let clustering = old.clustering.iter().filter_map(|path| logical_path(&table.schema, path));
    let clustering: Vec<_> = clustering.collect();
    options.properties.iter().try_for_each(|(key, value)| check_property(old, key, value))?;
    if options.overwrite_schema {
        replace_schema(&mut table, schema_of(options, source)?);
        table.state.metadata.partition_columns = options.partition_by.clone();
        let kept = clustering
            .iter()
            .map(|path| Vec::from_iter(path.iter().map(|name| quoted(name))).join("."));
        let is_lost = |name: &String| {
            options.cluster_by.is_empty() && clustering_path(&table.schema, name).is_err()
        };
        if let Some(name) = kept.clone().find(is_lost) {
            let message = format!(
                "the table is clustered by {name}, which the new schema cannot be. Pass --cluster-by with other columns, or first end the clustering with `weir alter --cluster-by ''`"
            );
            return Err(Error::spark("DELTA_COLUMN_NOT_FOUND_IN_SCHEMA", message));
        }
        table.cluster_by = Some(if options.cluster_by.is_empty() {
            kept.collect()
        } else {
            options.cluster_by.clone()
        });
        return table.finish();
    }
    let partitions: Vec<_> =
        old.metadata.partition_columns.iter().map(|name| vec![name.clone()]).collect();
    check_layout("partitioned", &options.partition_by, &partitions)?;
    check_layout("clustered", &options.cluster_by, &clustering)?;
    let unchanged = table.schema.clone();
    diff(&unchanged.fields(), &source.fields)
        .iter()
        .try_for_each(|change| absorb(change, options, &mut table))?;
    if table.schema == unchanged { Ok(old.clone()) } else { table.finish() }
}

/// Returns the source's schema, in which a column that `--schema` declares has that declaration.
fn schema_of(options: &WriteRequest, source: &TableSchema) -> Result<Schema> {
    diff(&[], &source.fields).iter().try_for_each(|change| check_storable(change, options))?;
    let declared = options.schema.as_deref().map(Schema::of_ddl).transpose()?.unwrap_or_default();
    let mut schema = Schema::of_fields(&source.fields);
    for column in &mut schema.columns {
        declared.column(&column.name).into_iter().for_each(|own| column.clone_from(own));
    }
    Ok(schema)
}

/// Replaces the table's schema. A column that keeps its name and its type also keeps its column mapping.
fn replace_schema(table: &mut Redefinition<'_>, mut schema: Schema) {
    for column in &mut schema.columns {
        let old = table.schema.column(&column.name).filter(|old| old.data_type == column.data_type);
        old.into_iter().for_each(|old| column.keep_mapping_of(old));
    }
    table.schema = schema;
}

/// Handles one difference between the table and the source: evolves the table, accepts the difference, or fails.
fn absorb(
    change: &SchemaChange,
    options: &WriteRequest,
    table: &mut Redefinition<'_>,
) -> Result<()> {
    let path = change.path.join("`.`");
    match &change.kind {
        ChangeKind::Dropped if options.require_all_columns && !is_filled(&table.schema, change) => {
            let message = format!(
                "the table has `{path}`, and the source does not. Pass --evolve to leave it NULL"
            );
            Err(Error::spark(MISMATCH, message))
        }
        ChangeKind::Dropped => Ok(()),
        ChangeKind::Added(_) if options.evolve => {
            check_storable(change, options).and_then(|()| change.unite(&mut table.schema))
        }
        ChangeKind::Retyped { from: DataType::Void, .. }
            if options.evolve || options.cast_losslessly =>
        {
            change.check_storable().and_then(|()| change.unite(&mut table.schema))
        }
        ChangeKind::Added(given) => Err(Error::spark(
            MISMATCH,
            format!(
                "the source has `{path}`, of type {given}, and the table does not. Pass --evolve to add it"
            ),
        )),
        ChangeKind::Retyped { from: own, to: given } if widens(given, own) => Ok(()),
        ChangeKind::Retyped { from: own, to: given }
            if options.evolve && table.can_widen(own, given) =>
        {
            table.widen(&change.path, crate::Type::of(given))
        }
        ChangeKind::Retyped { from: own, to: given } => {
            let can_cast = Cast::exists(given, own);
            if (options.cast && can_cast)
                || (options.cast_losslessly && Cast::keeps_meaning(given, own))
            {
                return Ok(());
            }
            let widening = match table.can_widen(own, given) {
                true => "--evolve to widen the column, ".into(),
                false if widens(own, given) => format!(
                    "--evolve, once the table has {TYPE_WIDENING}=true, to widen the column, "
                ),
                false => String::new(),
            };
            let casting = if can_cast { "--cast to convert the values, or " } else { "" };
            let message = format!(
                "`{path}` is {own} in the table, and {given} in the source. \
                 Pass {widening}{casting}--mode overwrite --overwrite-schema to replace the table's rows and schema"
            );
            Err(Error::spark("DELTA_FAILED_TO_MERGE_FIELDS", message))
        }
    }
}

/// Fails if Delta cannot store the type. A lossless write may add a top-level VOID column, which gets its type from the
/// first write that has values for it.
fn check_storable(change: &SchemaChange, options: &WriteRequest) -> Result<()> {
    match (&change.kind, change.path.len()) {
        (ChangeKind::Added(DataType::Void), 1) if options.cast_losslessly => Ok(()),
        _ => change.check_storable(),
    }
}

/// Whether the table fills in the column that the source lacks, with a default, an identity or a generated value.
fn is_filled(schema: &Schema, lacking: &SchemaChange) -> bool {
    let column = schema.column(&lacking.path[0]).filter(|_| lacking.path.len() == 1);
    column.is_some_and(|column| {
        column.identity().is_some() || column.text(DEFAULT).or(column.text(GENERATION)).is_some()
    })
}

/// Fails if the given partitioning or clustering differs from the table's. A job may repeat the options that created
/// its table, but cannot change the table with them.
fn check_layout(kind: &str, given: &[String], own: &[Vec<String>]) -> Result<()> {
    let names = |paths: &[Vec<String>]| {
        Vec::from_iter(paths.iter().map(|path| name_key(&path.join(".")))).join(", ")
    };
    let (given, own) =
        (names(&Vec::from_iter(given.iter().map(|text| split_path(text)))), names(own));
    if given.is_empty() || given == own {
        return Ok(());
    }
    let table = if own.is_empty() { format!("not {kind}") } else { format!("{kind} by {own}") };
    let remedy =
        if kind == "clustered" { "`weir alter --cluster-by`" } else { "Only --overwrite-schema" };
    let message =
        format!("the table is {table}, so rows cannot be {kind} by {given}. {remedy} changes that");
    Err(Error::spark(MISMATCH, message))
}

fn check_property(old: &TableState, key: &str, value: &str) -> Result<()> {
    let own = old.metadata.property(key);
    let mut probe = Redefinition::of(Some(old))?;
    let is_set = own.is_some_and(|own| own.eq_ignore_ascii_case(value));
    if is_set || probe.set_property(key, value).is_ok_and(|()| probe.state == *old) {
        return Ok(());
    }
    let own = own.map_or("is not set".into(), |own| format!("is '{own}'"));
    let message = format!(
        "the table exists, and its property {key} {own}. Change it with `weir alter --set`"
    );
    Err(Error::spark(MISMATCH, message))
}
