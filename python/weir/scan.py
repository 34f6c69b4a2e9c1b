"""A lazy read of a table's rows or changes."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from weir import _native, _progress
from weir._connection import SCAN_BATCH_ROWS, Connection, Json
from weir._native import Rows

if TYPE_CHECKING:
    import pandas
    import pyarrow


class Scan:
    """Rows of one version of a table, for any library that takes an Arrow stream.

    Nothing is read until it is used, and each use reads from the start. Rows come in no fixed order.
    """

    def __init__(self, connection: Connection, members: Json) -> None:
        self._connection, self._members = connection, members
        self._scan: _native.Scan = connection.native(SCAN_BATCH_ROWS).scan(
            connection.request(members)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Scan, (self._connection, self._members)

    def __repr__(self) -> str:
        return f"<weir.Scan of {self._connection.location!r}, version {self._connection.version}>"

    def __arrow_c_schema__(self) -> object:
        return self._scan.schema()

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object:
        return self._scan.stream()

    def __iter__(self) -> Iterator[Rows]:
        """Its batches. Only a few are in memory at once."""
        return filter(len, self._poll())

    def _poll(self) -> Iterator[Rows]:
        """Its batches, with empty ones while it waits, so that the reader can stop."""
        return iter(self._scan.read(with_offsets=False).poll, None)

    def read_all(self) -> Rows:
        return self._read_all(with_offsets=False)

    def _read_all(self, with_offsets: bool) -> Rows:
        with _progress.reporting(self._connection.options.get("progress")) as tick:
            return self._scan.read(with_offsets).read_all(tick)

    def to_pyarrow_table(self) -> "pyarrow.Table":
        """Its strings are `string` and `binary`, where a stream has views."""
        import pyarrow

        return pyarrow.table(self._read_all(with_offsets=True))

    def to_pandas(self, types_mapper: Callable[[Any], Any] | None = None) -> "pandas.DataFrame":
        return self.to_pyarrow_table().to_pandas(types_mapper=types_mapper)

    def advance_cursor(self) -> int:
        """For changes from a cursor: call it once all rows are read and stored. Gives the version."""
        return self._scan.advance_cursor()
