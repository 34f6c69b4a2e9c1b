"""Functions that create a table or add rows to it."""

from collections.abc import Iterable, Mapping
from typing import Literal, Unpack

from weir import _sql
from weir._connection import Connection, Json, Location, Options
from weir._refusals import refuse_options
from weir._sources import Data, Source
from weir.exceptions import DeltaError, TableNotFoundError
from weir.schema import ArrowSchema, Schema
from weir.table import DeltaTable, check_choice, definition_members
from weir.transaction import CommitProperties, WriterProperties, commit_members, warn_if_skipped


def write_deltalake(
    table_or_uri: Location | DeltaTable,
    data: Data,
    *,
    partition_by: str | Iterable[str] | None = None,
    mode: Literal["error", "append", "overwrite", "ignore"] = "error",
    name: str | None = None,
    description: str | None = None,
    configuration: Mapping[str, str | None] | None = None,
    schema_mode: Literal["merge", "overwrite"] | None = None,
    storage_options: Mapping[str, str] | None = None,
    predicate: str | None = None,
    target_file_size: int | None = None,
    writer_properties: WriterProperties | None = None,
    commit_properties: CommitProperties | None = None,
    cluster_by: str | Iterable[str] | None = None,
    schema: str | None = None,
    source_options: Mapping[str, str] | None = None,
    cast: bool = False,
    **options: Unpack[Options],
) -> None:
    """Writes `data` in one commit, and creates the table if it is missing.

    `data` is Arrow data, an iterable of it, or the path of Parquet, CSV or JSON files. Its values
    are converted to the table's types, and one that would change is an error unless `cast` is true.
    With mode="overwrite", `predicate` chooses the rows that are replaced. With schema_mode="overwrite",
    the table keeps its partition columns unless `partition_by` is given.
    For files, `schema` gives some columns' types, as in "price decimal(10,2)".
    """
    check_choice("mode", mode, "error", "append", "overwrite", "ignore")
    check_choice("schema_mode", schema_mode, None, "merge", "overwrite")
    source = Source.of(data)
    predicate = predicate if mode == "overwrite" else None
    keeps_partitions = schema_mode == "overwrite" and partition_by is None and cluster_by is None
    needs_table = keeps_partitions or '"' in (predicate or "")
    old = existing(table_or_uri, storage_options, options) if needs_table else None
    if old and keeps_partitions:
        partition_by = old.metadata().partition_columns
    request = definition_members(partition_by, cluster_by, name, description, configuration) | {
        "source": source.location,
        "source_options": dict(source_options or {}),
        "schema": source.declared(schema) or (source.schema and source.schema.to_json()),
        "mode": mode if mode in ("append", "overwrite") else None,
        "replace_where": _sql.condition(
            predicate, source.names_beside(old.schema().names if old else [])
        ),
        "evolve": schema_mode == "merge",
        "overwrite_schema": schema_mode == "overwrite",
        "require_all_columns": schema_mode is None,
        "cast": cast,
        "cast_losslessly": True,
    }
    version = table_or_uri.version() if isinstance(table_or_uri, DeltaTable) else None
    members = commit_members(
        commit_properties, writer_properties, target_size=target_file_size, read_version=version
    )
    try:
        warn_if_skipped(
            run(table_or_uri, {"write": request} | members, source, storage_options, options)
        )
    except DeltaError as error:
        if mode != "ignore" or error.error_class != "DELTA_PATH_EXISTS":
            raise


def convert_to_deltalake(
    uri: Location,
    mode: Literal["error", "ignore"] = "error",
    partition_by: Schema | ArrowSchema | None = None,
    partition_strategy: Literal["hive"] | None = None,
    name: None = None,
    description: None = None,
    configuration: Mapping[str, str | None] | None = None,
    storage_options: Mapping[str, str] | None = None,
    *,
    commit_properties: CommitProperties | None = None,
    **options: Unpack[Options],
) -> None:
    """Makes a table of a folder of Parquet files, where they are."""
    check_choice("mode", mode, "error", "ignore")
    check_choice("partition_strategy", partition_strategy, None, "hive")
    refuse_options("convert_to_deltalake", name=name, description=description)
    if DeltaTable.is_deltatable(uri, storage_options, **options):
        if mode == "ignore":
            return
        raise DeltaError(f"[DELTA_PATH_EXISTS] {uri} is a table already")
    request = {
        "partition_by": partition_by and Schema.from_arrow(partition_by).to_json(),
        "properties": definition_members(None, None, None, None, configuration)["properties"],
    }
    Connection.to(uri, storage_options, options).write(
        {"convert": request} | commit_members(commit_properties)
    )


def existing(
    table: Location | DeltaTable, storage_options: Mapping[str, str] | None, options: Options
) -> DeltaTable | None:
    if isinstance(table, DeltaTable):
        return table
    try:
        return DeltaTable(table, storage_options=storage_options, **options)
    except TableNotFoundError:
        return None


def run(
    table: Location | DeltaTable,
    members: Json,
    source: Source,
    storage_options: Mapping[str, str] | None,
    options: Options,
) -> Json:
    """Runs a command on a table that is loaded, or on one that may not exist yet."""
    if isinstance(table, DeltaTable):
        return table._run(
            members, source.stream, table._connection.updated(storage_options, options)
        )
    return Connection.to(table, storage_options, options).write(members, source.stream)
