"""The data of a write, a MERGE or a batch of events: Arrow data in memory or in a stream, or files."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, Self, TypeAlias

from weir import _native
from weir._connection import Location, path_text
from weir.schema import Schema


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class ArrowBatch(Protocol):
    def __arrow_c_array__(self, requested_schema: Any = None) -> tuple[object, object]: ...


ArrowData: TypeAlias = ArrowStream | ArrowBatch | Iterable[ArrowStream | ArrowBatch]
Data: TypeAlias = ArrowData | Location


@dataclass(frozen=True)
class Source:
    """It has a stream, which can be read once, or else the location of files or of a table."""

    stream: _native.Source | None = None
    location: str | None = None

    @classmethod
    def of(cls, data: Any) -> Self:
        if isinstance(data, str | os.PathLike):
            return cls(location=path_text(data))
        # A reader may wrap a generator, whose exceptions would be lost in a C stream.
        if hasattr(type(data), "read_next_batch"):
            return cls(_native.Source(iter(data), data.schema))
        if hasattr(type(data), "collect_batches"):
            return cls(_native.Source(iter(data.collect_batches()), data.collect_schema()))
        is_arrow = hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__")
        has_parts = isinstance(data, Iterable) and not (is_arrow or isinstance(data, Mapping))
        return cls(_native.Source(iter(data if has_parts else [data]), None))

    @property
    def schema(self) -> Schema | None:
        """That of files is unknown until a command reads them."""
        return Schema.from_json(self.stream.schema()) if self.stream else None

    def declared(self, schema: str | None) -> str | None:
        """Checks the argument `schema`, which gives the types of a file's columns."""
        if schema is not None and (self.location is None or not isinstance(schema, str)):
            raise TypeError(
                "`schema` is text such as 'id bigint', and only for files. Cast Arrow data first"
            )
        return schema

    def names_beside(self, others: Iterable[str]) -> list[str] | None:
        """Its columns' names and these others, or `None` if its own are unknown."""
        schema = self.schema
        return [*schema.names, *others] if schema else None
