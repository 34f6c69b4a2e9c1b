"""`DeltaTable`: one version of a table, and the commands that lead to the next."""

import json
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, NoReturn, Self, Unpack

from weir import _native, _notebook, _results, _sql
from weir._connection import Connection, Json, Location, Options, path_text, setting_text, time_text
from weir._refusals import refuse_attribute, refuse_options
from weir._sources import Data, Source
from weir.exceptions import (
    CommitFailedError,
    DeltaError,
    DeltaProtocolError,
    TableNotFoundError,
    UnsupportedError,
)
from weir.merge import TableMerger
from weir.scan import Scan
from weir.schema import ArrowSchema, Schema
from weir.transaction import CommitProperties, WriterProperties, commit_members
from weir.upkeep import TableAlterer, TableOptimizer

if TYPE_CHECKING:
    import pandas
    import pyarrow

CHANGE_COLUMNS = ["_change_type", "_commit_version", "_commit_timestamp"]
AFTER_LATEST = "DELTA_TIMESTAMP_GREATER_THAN_COMMIT"
STARTS_TOO_LATE = {"DELTA_CDC_START_VERSION_AFTER_LATEST", AFTER_LATEST}


@dataclass(frozen=True)
class Metadata:
    id: str
    name: str | None
    description: str | None
    partition_columns: list[str]
    created_time: int | None
    configuration: dict[str, str]


class ProtocolVersions(NamedTuple):
    min_reader_version: int
    min_writer_version: int
    writer_features: list[str] | None
    reader_features: list[str] | None


class History(list[Json]):
    """Commits, the latest first. `next` takes the first, as it does from deltalake's iterator."""

    def __next__(self) -> Json:
        if not self:
            raise StopIteration
        return self.pop(0)


class DeltaTable:
    """A Delta table at the version that was loaded.

    Reads see that version. A change through this object starts from it too, fails with
    `CommitFailedError` if a later commit conflicts, and then moves the object to the latest version.
    """

    def __init__(
        self,
        table_uri: Location,
        version: int | None = None,
        storage_options: Mapping[str, str] | None = None,
        without_files: bool = False,
        log_buffer_size: int | None = None,
        skip_stats: bool = False,
        **options: Unpack[Options],
    ) -> None:
        """Loading lists no files, so the three options that tune deltalake's loading change nothing."""
        self._load(Connection.to(table_uri, storage_options, options).at(version))

    @classmethod
    def _of(cls, connection: Connection) -> Self:
        table = cls.__new__(cls)
        table._load(connection)
        return table

    def _load(self, connection: Connection) -> None:
        try:
            self._head: Json = json.loads(connection.native().describe())
        except DeltaError as error:
            # Spark refuses a time after the latest commit, and deltalake takes that commit.
            if error.error_class != AFTER_LATEST:
                raise
            return self._load(connection.at(None))
        self._connection = replace(
            connection.at(self._head["version"]),
            location=self._head["location"],
            table_id=self._head["metadata"]["id"],
        )

    def __getstate__(self) -> Connection:
        return self._connection

    def __setstate__(self, connection: Connection) -> None:
        self._load(connection)

    def __repr__(self) -> str:
        return f"DeltaTable({self._connection.location!r}, version={self.version()})"

    def _repr_html_(self) -> str:
        return _notebook.table_html(self._connection, self.schema())

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            refuse_attribute("DeltaTable", name)

    @staticmethod
    def is_deltatable(
        table_uri: Location,
        storage_options: Mapping[str, str] | None = None,
        **options: Unpack[Options],
    ) -> bool:
        try:
            DeltaTable(table_uri, storage_options=storage_options, **options)
        except TableNotFoundError:
            return False
        except DeltaProtocolError:
            pass
        return True

    @classmethod
    def create(
        cls,
        table_uri: Location,
        schema: Schema | ArrowSchema | str,
        mode: Literal["error", "append", "overwrite", "ignore"] = "error",
        partition_by: str | Iterable[str] | None = None,
        name: str | None = None,
        description: str | None = None,
        configuration: Mapping[str, str | None] | None = None,
        storage_options: Mapping[str, str] | None = None,
        *,
        cluster_by: str | Iterable[str] | None = None,
        commit_properties: CommitProperties | None = None,
        raise_if_key_not_exists: bool = True,
        **options: Unpack[Options],
    ) -> Self:
        """Creates a table without rows. `schema` may be DDL, such as "id bigint not null, city string"."""
        check_choice("mode", mode, "error", "append", "overwrite", "ignore")
        if not isinstance(schema, str):
            schema = (schema if isinstance(schema, Schema) else Schema.from_arrow(schema)).to_json()
        definition = definition_members(partition_by, cluster_by, name, description, configuration)
        members = {"create": {"schema": schema} | definition} | commit_members(commit_properties)
        try:
            Connection.to(table_uri, storage_options, options).write(members)
        except DeltaError as error:
            if error.error_class != "DELTA_PATH_EXISTS" or mode in ("error", "append"):
                raise
            if mode == "overwrite":
                raise UnsupportedError(
                    'Weir does not support `create` with mode="overwrite" over a table. '
                    'Pass an empty table to write_deltalake, with schema_mode="overwrite"'
                ) from None
        return cls(table_uri, storage_options=storage_options, **options)

    @property
    def table_uri(self) -> str:
        location = self._connection.location
        return (location if "://" in location else Path(location).as_uri()) + "/"

    def version(self) -> int:
        return int(self._head["version"])

    def schema(self) -> Schema:
        return Schema.from_json(self._head["metadata"]["schemaString"])

    def metadata(self) -> Metadata:
        own = self._head["metadata"]
        return Metadata(
            own["id"],
            own.get("name"),
            own.get("description"),
            list(own["partitionColumns"]),
            own.get("createdTime"),
            dict(own["configuration"]),
        )

    def protocol(self) -> ProtocolVersions:
        own = self._head["protocol"]
        return ProtocolVersions(
            own["minReaderVersion"],
            own["minWriterVersion"],
            own.get("writerFeatures"),
            own.get("readerFeatures"),
        )

    def history(self, limit: int | None = None) -> History:
        """Each commit's `commitInfo`, with its `version`."""
        return History(self._connection.ask({"history": {"limit": limit}}))

    def transaction_version(self, app_id: str) -> int | None:
        return self._connection.native().last_batch(app_id)

    def load_as_version(self, version: int | str | datetime) -> None:
        """Moves to a version, or to the last one at or before a time."""
        self._load(self._connection.at(version))

    def update_incremental(self) -> None:
        """Moves to the latest version."""
        self._load(self._connection.at(None))

    def file_uris(
        self,
        partition_filters: _sql.Filters | None = None,
        *,
        file_pruning_predicate: str | _sql.Filters | None = None,
    ) -> list[str]:
        """The data files. They may hold rows that deletion vectors hide."""
        return [file["location"] for file in self._files(partition_filters, file_pruning_predicate)]

    def partitions(
        self,
        partition_filters: _sql.Filters | None = None,
        *,
        file_pruning_predicate: str | _sql.Filters | None = None,
    ) -> list[dict[str, str]]:
        stored = {
            own.metadata.get("delta.columnMapping.physicalName", own.name): own.name
            for own in self.schema().fields
        }
        files = self._files(partition_filters, file_pruning_predicate)
        distinct = {tuple(file["partition"].items()): None for file in files if file["partition"]}
        return [{stored.get(name, name): value for name, value in values} for values in distinct]

    def _files(self, *filters: str | _sql.Filters | None) -> list[Json]:
        schema = self.schema()
        parts = [
            _sql.checked(own, schema.names)
            if isinstance(own, str)
            else _sql.of_partition_filters(own or [], schema)
            for own in filters
        ]
        return self._connection.files(_sql.all_of(parts))

    def count(self, predicate: str | None = None) -> int:
        """The exact number of rows. It reads only the files that the log cannot answer for."""
        return int(self._connection.ask({"count": {"where": self._condition(predicate)}}))

    def skew(self, by: str | Iterable[str], top: int = 10, predicate: str | None = None) -> Json:
        """The most frequent values of the columns `by`, with bounds on their counts."""
        request = {
            "by": _sql.columns(by, self.schema()),
            "top": top,
            "where": self._condition(predicate),
        }
        return dict(self._connection.ask({"skew": request}))

    def scan(
        self,
        columns: Iterable[str] | None = None,
        predicate: str | None = None,
        *,
        limit: int | None = None,
    ) -> Scan:
        request = {
            "columns": _sql.columns(columns, self.schema()),
            "where": self._condition(predicate),
            "limit": limit,
        }
        return Scan(self._connection, {"scan": request})

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object:
        return self.scan().__arrow_c_stream__()

    def to_pyarrow_table(
        self,
        partitions: _sql.Filters | None = None,
        columns: Iterable[str] | None = None,
        filesystem: None = None,
        filters: str | _sql.Filters | None = None,
        engine: Literal["pyarrow", "datafusion"] = "pyarrow",
    ) -> "pyarrow.Table":
        """`engine` says only whose rules for NULL and NaN the tuples in `filters` follow."""
        refuse_options("to_pyarrow_table", filesystem=filesystem is not None)
        check_choice("engine", engine, "pyarrow", "datafusion")
        schema = self.schema()
        if filters is not None and not isinstance(filters, str):
            filters = _sql.of_filters(filters, schema, as_pyarrow=engine == "pyarrow")
        where = _sql.all_of([_sql.of_partition_filters(partitions or [], schema), filters])
        return with_nullability(self.scan(columns, where).to_pyarrow_table(), schema)

    def to_pandas(
        self,
        partitions: _sql.Filters | None = None,
        columns: Iterable[str] | None = None,
        filesystem: None = None,
        filters: str | _sql.Filters | None = None,
        types_mapper: Callable[[Any], Any] | None = None,
        engine: Literal["pyarrow", "datafusion"] = "pyarrow",
    ) -> "pandas.DataFrame":
        table = self.to_pyarrow_table(partitions, columns, filesystem, filters, engine)
        return table.to_pandas(types_mapper=types_mapper)

    def load_cdf(
        self,
        starting_version: int | None = None,
        ending_version: int | None = None,
        starting_timestamp: str | datetime | None = None,
        ending_timestamp: str | datetime | None = None,
        columns: Iterable[str] | None = None,
        predicate: str | None = None,
        allow_out_of_range: bool = False,
    ) -> Scan:
        """The change data feed, from version 0 to the table's latest unless a range is given."""
        if starting_version:
            starting_timestamp = None
        starts = (
            {"from_timestamp": starting_timestamp}
            if starting_timestamp
            else {"from_version": starting_version or 0}
        )
        ends = (
            {"to_timestamp": ending_timestamp}
            if ending_version is None
            else {"to_version": ending_version}
        )
        try:
            return self._changes({"reader": "feed"} | starts | ends, columns, predicate)
        except DeltaError as error:
            may_end_late = error.error_class == AFTER_LATEST and ends.get("to_timestamp")
            if not (may_end_late or (allow_out_of_range and error.error_class in STARTS_TOO_LATE)):
                raise
        # If it was the end that lay after the latest commit, the feed goes up to that commit.
        if any(ends.values()):
            return self.load_cdf(
                starting_version,
                None,
                starting_timestamp,
                None,
                columns,
                predicate,
                allow_out_of_range,
            )
        return self._changes(
            {"reader": "feed", "from_version": self._latest().version(), "limit": 0},
            columns,
            predicate,
        )

    def changes(
        self,
        from_version: int | None = None,
        to_version: int | None = None,
        *,
        from_timestamp: str | datetime | None = None,
        to_timestamp: str | datetime | None = None,
        cursor: Location | None = None,
        reader: Literal["tracked", "feed"] = "tracked",
        dedup: Literal["drop-carryovers", "net-changes", "none"] | None = None,
        compute_updates: bool = False,
        columns: Iterable[str] | None = None,
        predicate: str | None = None,
    ) -> Scan:
        """What commits changed, by row tracking or from the feed, as `weir changes` gives it."""
        request = {
            "from_version": from_version,
            "to_version": to_version,
            "from_timestamp": from_timestamp,
            "to_timestamp": to_timestamp,
            "cursor": cursor and path_text(cursor),
            "reader": reader,
            "dedup": dedup,
            "compute_updates": compute_updates,
        }
        return self._changes(request, columns, predicate)

    def _changes(self, request: Json, columns: Iterable[str] | None, predicate: str | None) -> Scan:
        latest = self._latest()
        schema = latest.schema()
        request = {
            name: time_text(own) if isinstance(own, datetime) else own
            for name, own in request.items()
        }
        where = _sql.condition(predicate, schema.names + CHANGE_COLUMNS)
        return Scan(
            latest._connection,
            {"changes": request | {"columns": _sql.columns(columns, schema), "where": where}},
        )

    def _latest(self) -> Self:
        return self._of(self._connection.at(None))

    def update(
        self,
        updates: Mapping[str, str] | None = None,
        new_values: Mapping[str, object] | None = None,
        predicate: str | None = None,
        writer_properties: WriterProperties | None = None,
        error_on_type_mismatch: bool = True,
        *,
        commit_properties: CommitProperties | None = None,
    ) -> Json:
        """Sets columns to the SQL in `updates`, or to the Python values in `new_values`."""
        refuse_options("update", error_on_type_mismatch=not error_on_type_mismatch)
        if bool(updates) == bool(new_values):
            raise ValueError("pass either `updates` or `new_values`")
        schema = self.schema()
        values = {name: _sql.checked(sql, schema.names) for name, sql in (updates or {}).items()}
        values |= {name: _sql.literal(value) for name, value in (new_values or {}).items()}
        assignments = [
            f"{_sql.column(name, schema)} = {_sql.enclosed(sql)}" for name, sql in values.items()
        ]
        request = {"update": {"set": assignments, "where": self._condition(predicate)}}
        members = commit_members(commit_properties, writer_properties, read_version=self.version())
        return _results.of_edit(_results.UPDATE, self._run(request | members))

    def delete(
        self,
        predicate: str | None = None,
        writer_properties: WriterProperties | None = None,
        *,
        commit_properties: CommitProperties | None = None,
    ) -> Json:
        """Deletes the rows for which `predicate` is true. Without one, it deletes all."""
        request = {"delete": {"where": self._condition(predicate), "all": predicate is None}}
        members = commit_members(commit_properties, writer_properties, read_version=self.version())
        return _results.of_edit(_results.DELETE, self._run(request | members))

    def merge(
        self,
        source: Data,
        predicate: str,
        source_alias: str | None = None,
        target_alias: str | None = None,
        merge_schema: bool = False,
        error_on_type_mismatch: bool = True,
        writer_properties: WriterProperties | None = None,
        streamed_exec: bool = True,
        max_spill_size: int | None = None,
        max_temp_directory_size: int | None = None,
        *,
        commit_properties: CommitProperties | None = None,
        schema: str | None = None,
        source_options: Mapping[str, str] | None = None,
    ) -> TableMerger:
        """Begins a MERGE. The source is always streamed, and spills beyond the memory limit."""
        refuse_options(
            "merge",
            error_on_type_mismatch=not error_on_type_mismatch,
            max_temp_directory_size=max_temp_directory_size,
        )
        rows, connection = Source.of(source), self._connection.limited(memory_limit=max_spill_size)
        members = commit_members(commit_properties, writer_properties, read_version=self.version())
        request = {
            "source": rows.location,
            "schema": rows.declared(schema),
            "source_options": dict(source_options or {}),
            "on": predicate,
            "source_alias": source_alias or "source",
            "target_alias": target_alias or "target",
            "evolve": merge_schema,
        }
        return TableMerger(
            request,
            self.schema(),
            rows,
            lambda merge: self._run({"merge": merge} | members, rows.stream, connection),
        )

    def restore(
        self,
        target: int | str | datetime,
        *,
        ignore_missing_files: bool = False,
        protocol_downgrade_allowed: bool = False,
        commit_properties: CommitProperties | None = None,
        undo_forget: bool = False,
    ) -> Json:
        """Commits the rows and the schema that the table had at a version or a time."""
        refuse_options(
            "restore",
            ignore_missing_files=ignore_missing_files,
            protocol_downgrade_allowed=protocol_downgrade_allowed,
        )
        wanted = self._connection.at(target)
        request = {
            "version": wanted.version,
            "timestamp": wanted.timestamp,
            "undo_forget": undo_forget,
        }
        return _results.of_restore(
            self._run({"restore": request} | commit_members(commit_properties))
        )

    def vacuum(
        self,
        retention_hours: int | None = None,
        dry_run: bool = True,
        enforce_retention_duration: bool = True,
        *,
        full: bool = False,
        keep_versions: None = None,
        commit_properties: None = None,
    ) -> list[str]:
        """Lists the files that no retained version needs, and deletes them if `dry_run` is false.

        It always lists the table's folder, as deltalake does with `full`.
        """
        refuse_options("vacuum", keep_versions=keep_versions, commit_properties=commit_properties)
        request = {
            "retain_hours": retention_hours,
            "no_retention_check": not enforce_retention_duration,
        }
        members = {"vacuum": request, "commit": {"dry_run": dry_run}}
        if dry_run:
            return list(self._connection.write(members)["files"])
        return list(self._run(members)["deleted_files"])

    @property
    def optimize(self) -> TableOptimizer:
        return TableOptimizer(
            self._connection,
            self.schema(),
            lambda connection, members: self._run(members, None, connection),
        )

    @property
    def alter(self) -> TableAlterer:
        return TableAlterer(self.schema(), self._run)

    def _condition(self, predicate: str | None) -> str | None:
        return _sql.condition(predicate, self.schema().names)

    def _run(
        self,
        members: Json,
        source: _native.Source | None = None,
        connection: Connection | None = None,
    ) -> Json:
        """Runs a command that writes, and moves to the latest version."""
        try:
            result = (connection or self._connection).write(members, source)
        except CommitFailedError as error:
            error.add_note(
                f"This DeltaTable is at version {self.version()}. Call update_incremental() first."
            )
            raise
        try:
            self.update_incremental()
        except DeltaError as error:
            # An exception would tell the caller that a command failed which has committed.
            warnings.warn(
                f"the command is done, but the table was not loaded again: {error}", stacklevel=3
            )
        return result


def with_nullability(table: "pyarrow.Table", schema: Schema) -> "pyarrow.Table":
    """Marks the NOT NULL columns, which a scan does not, so that a copy of the table has them too."""
    required = {own.name for own in schema.fields if not own.nullable}
    for index, field in enumerate(table.schema):
        if field.name in required and table.column(index).null_count == 0:
            table = table.set_column(index, field.with_nullable(False), table.column(index))
    return table


def check_choice(option: str, value: object, *choices: object) -> None:
    if value not in choices:
        raise ValueError(
            f"`{option}` is {value!r}, and must be one of {', '.join(map(repr, choices))}"
        )


def definition_members(
    partition_by: str | Iterable[str] | None,
    cluster_by: str | Iterable[str] | None,
    name: str | None,
    description: str | None,
    configuration: Mapping[str, str | None] | None,
) -> Json:
    """The members of a request that define a new table."""
    given = (configuration or {}).items()
    return {
        "partition_by": _sql.listed(partition_by),
        "cluster_by": _sql.listed(cluster_by),
        "name": name,
        "description": description,
        "allow_any_names": True,
        "properties": {key: setting_text(value) for key, value in given if value is not None},
    }
