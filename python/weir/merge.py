"""The builder of a MERGE."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Self

from weir import _results, _sql
from weir._connection import Json
from weir._sources import Source
from weir.exceptions import DeltaError, UnsupportedError
from weir.schema import Schema

MATCHED, NOT_MATCHED, BY_SOURCE = "MATCHED", "NOT MATCHED", "NOT MATCHED BY SOURCE"


class TableMerger:
    """Clauses for `DeltaTable.merge`. Of each kind, a row takes the first whose predicate is true."""

    def __init__(
        self, request: Json, schema: Schema, source: Source, run: Callable[[Json], Json]
    ) -> None:
        self._request, self._schema, self._source, self._run = request, schema, source, run
        aliases = [request["source_alias"], request["target_alias"]]
        self._names = source.names_beside([*schema.names, *aliases])
        _sql.checked(request["on"], self._names)
        # SQL has the kinds in this order, and deltalake takes them in any.
        self._clauses: dict[str, list[str]] = {MATCHED: [], NOT_MATCHED: [], BY_SOURCE: []}
        self._closed: set[str] = set()

    def when_matched_update(self, updates: Mapping[str, str], predicate: str | None = None) -> Self:
        return self._when(MATCHED, predicate, self._update(self._values(updates)))

    def when_matched_update_all(
        self, predicate: str | None = None, except_cols: Iterable[str] | None = None
    ) -> Self:
        values = self._source_values(except_cols)
        return self._when(
            MATCHED, predicate, "UPDATE SET *" if values is None else self._update(values)
        )

    def when_matched_delete(self, predicate: str | None = None) -> Self:
        return self._when(MATCHED, predicate, "DELETE")

    def when_not_matched_insert(
        self, updates: Mapping[str, str], predicate: str | None = None
    ) -> Self:
        return self._when(NOT_MATCHED, predicate, self._insert(self._values(updates)))

    def when_not_matched_insert_all(
        self, predicate: str | None = None, except_cols: Iterable[str] | None = None
    ) -> Self:
        values = self._source_values(except_cols)
        return self._when(
            NOT_MATCHED, predicate, "INSERT *" if values is None else self._insert(values)
        )

    def when_not_matched_by_source_update(
        self, updates: Mapping[str, str], predicate: str | None = None
    ) -> Self:
        return self._when(BY_SOURCE, predicate, self._update(self._values(updates)))

    def when_not_matched_by_source_delete(self, predicate: str | None = None) -> Self:
        return self._when(BY_SOURCE, predicate, "DELETE")

    def execute(self) -> Json:
        """Reads the source, commits, and gives the counts of rows and files."""
        clauses = [clause for kind in self._clauses.values() for clause in kind]
        if not clauses:
            raise DeltaError("a MERGE needs a clause, such as when_matched_update_all()")
        return _results.of_edit(_results.MERGE, self._run(self._request | {"when": clauses}))

    def _when(self, kind: str, predicate: str | None, action: str) -> Self:
        test = (
            ""
            if predicate is None
            else f" AND {_sql.enclosed(_sql.checked(predicate, self._names))}"
        )
        # No row reaches a clause after one without a predicate. deltalake allows it, and SQL does not.
        if kind not in self._closed:
            self._clauses[kind].append(f"{kind}{test} THEN {action}")
        if predicate is None:
            self._closed.add(kind)
        return self

    def _values(self, updates: Mapping[str, str]) -> dict[str, str]:
        return {
            _sql.column(name, self._schema): _sql.enclosed(_sql.checked(value, self._names))
            for name, value in updates.items()
        }

    def _source_values(self, excepted: Iterable[str] | None) -> dict[str, str] | None:
        """In deltalake, "all" is the columns of both sides. `None` where SQL's `*` means the same."""
        source, left_out = self._source.schema, {name.lower() for name in _sql.listed(excepted)}
        if source is None:
            if left_out:
                raise UnsupportedError("Weir does not support `except_cols` with a source of files")
            return None
        own, given = ({name.lower() for name in side.names} for side in (self._schema, source))
        for name in left_out - own - given:
            raise DeltaError(
                f"`except_cols` has `{name}`, which is no column of the table or the source"
            )
        if not left_out and (self._request["evolve"] or own <= given):
            return None
        unknown, lacking = given - own - left_out, own - given - left_out
        if unknown and lacking and not self._request["evolve"]:
            warnings.warn(
                f"the source's {sorted(unknown)} are not stored, and it lacks the table's {sorted(lacking)}. "
                "If no name is misspelled, list the former in `except_cols`",
                stacklevel=3,
            )
        taken = (given if self._request["evolve"] else given & own) - left_out
        names = [_sql.quoted(name) for name in source.names if name.lower() in taken]
        return {name: f"{_sql.quoted(self._request['source_alias'])}.{name}" for name in names}

    @staticmethod
    def _update(values: dict[str, str]) -> str:
        return "UPDATE SET " + ", ".join(f"{name} = {value}" for name, value in values.items())

    @staticmethod
    def _insert(values: dict[str, str]) -> str:
        return f"INSERT ({', '.join(values)}) VALUES ({', '.join(values.values())})"
