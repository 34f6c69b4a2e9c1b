"""`DeltaTable.optimize` and `DeltaTable.alter`."""

from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, NoReturn

from weir import _results, _sql
from weir._connection import Connection, Json, setting_text
from weir._refusals import refuse_attribute, refuse_options
from weir.exceptions import DeltaError
from weir.schema import Field, Schema
from weir.transaction import CommitProperties, WriterProperties, commit_members


class TableOptimizer:
    """Rewrites small files as large ones, in one commit."""

    def __init__(
        self, connection: Connection, schema: Schema, run: Callable[[Connection, Json], Json]
    ) -> None:
        self._connection, self._schema, self._run = connection, schema, run

    def compact(
        self,
        partition_filters: _sql.Filters | None = None,
        target_size: int | None = None,
        max_concurrent_tasks: int | None = None,
        max_spill_size: int | None = None,
        max_temp_directory_size: int | None = None,
        min_commit_interval: int | timedelta | None = None,
        writer_properties: WriterProperties | None = None,
        *,
        commit_properties: CommitProperties | None = None,
    ) -> Json:
        """It also removes deleted rows from the files that it rewrites, and clusters a clustered table."""
        return self.z_order(
            [],
            partition_filters,
            target_size,
            max_concurrent_tasks,
            max_spill_size,
            max_temp_directory_size,
            min_commit_interval,
            writer_properties,
            commit_properties=commit_properties,
        )

    def z_order(
        self,
        columns: Iterable[str],
        partition_filters: _sql.Filters | None = None,
        target_size: int | None = None,
        max_concurrent_tasks: int | None = None,
        max_spill_size: int | None = None,
        max_temp_directory_size: int | None = None,
        min_commit_interval: int | timedelta | None = None,
        writer_properties: WriterProperties | None = None,
        *,
        commit_properties: CommitProperties | None = None,
    ) -> Json:
        """Rewrites the files so that each has narrow ranges of these columns."""
        refuse_options(
            "optimize",
            max_temp_directory_size=max_temp_directory_size,
            min_commit_interval=min_commit_interval,
        )
        connection = self._connection.limited(
            threads=max_concurrent_tasks, memory_limit=max_spill_size
        )
        where = _sql.of_partition_filters(partition_filters or [], self._schema)
        by = _sql.columns(columns, self._schema)
        members = commit_members(commit_properties, writer_properties, target_size=target_size)
        version = self._run(connection, {"optimize": {"zorder_by": by, "where": where}} | members)[
            "version"
        ]
        after = connection.at(version).files(where)
        before = after if version is None else connection.at(version - 1).files(where)
        return _results.of_optimize(before, after, is_z_order=bool(by))


class TableAlterer:
    """Changes a table's columns, constraints and properties. Each call is one commit."""

    def __init__(self, schema: Schema, run: Callable[[Json], Json]) -> None:
        self._schema, self._run = schema, run

    def add_columns(
        self,
        fields: Field | Iterable[Field] | str,
        *,
        commit_properties: CommitProperties | None = None,
    ) -> None:
        """Adds fields, or the columns of DDL such as "note string after city"."""
        if not isinstance(fields, str):
            fields = Schema([fields] if isinstance(fields, Field) else list(fields)).to_json()
        self._alter({"add_columns": [fields]}, commit_properties)

    def add_constraint(
        self, constraints: Mapping[str, str], *, commit_properties: CommitProperties | None = None
    ) -> None:
        checks = {name: _sql.checked(sql, self._schema.names) for name, sql in constraints.items()}
        self._alter({"add_constraints": checks}, commit_properties)

    def drop_constraint(
        self,
        name: str,
        raise_if_not_exists: bool = True,
        *,
        commit_properties: CommitProperties | None = None,
    ) -> None:
        try:
            self._alter({"drop_constraints": [name]}, commit_properties)
        except DeltaError as error:
            if raise_if_not_exists or error.error_class != "DELTA_CONSTRAINT_DOES_NOT_EXIST":
                raise

    def set_table_properties(
        self,
        properties: Mapping[str, str],
        raise_if_not_exists: bool = True,
        *,
        commit_properties: CommitProperties | None = None,
    ) -> None:
        """As in Spark, an unknown key that starts with `delta.` is an error, and any other is taken."""
        values = {key: setting_text(value) for key, value in properties.items()}
        self._alter({"set": values}, commit_properties)

    def _alter(self, changes: Json, commit_properties: CommitProperties | None) -> None:
        self._run({"alter": changes} | commit_members(commit_properties))

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            refuse_attribute("DeltaTable.alter", name)
