"""Weir, a native engine for Delta Lake tables, with the everyday interface of deltalake.

Predicates and expressions are Spark SQL, in which "x" is a string and `x` is a column.
"""

from typing import TYPE_CHECKING, NoReturn

from weir import _native, spark
from weir._native import Rows
from weir._polars import scan_polars
from weir._progress import Progress
from weir._refusals import refuse_attribute
from weir.cdc import adopt, autocdc, forget
from weir.exceptions import (
    CommitFailedError,
    CommitOutcomeUnknownError,
    DeltaError,
    DeltaProtocolError,
    SchemaMismatchError,
    TableNotFoundError,
    UnsupportedError,
)
from weir.merge import TableMerger
from weir.scan import Scan
from weir.schema import DataType, Field, Schema
from weir.table import DeltaTable, Metadata
from weir.transaction import CommitProperties, Transaction, WriterProperties
from weir.writer import convert_to_deltalake, write_deltalake

__version__ = _native.VERSION

__all__ = [
    "CommitFailedError",
    "CommitOutcomeUnknownError",
    "CommitProperties",
    "DataType",
    "DeltaError",
    "DeltaProtocolError",
    "DeltaTable",
    "Field",
    "Metadata",
    "Progress",
    "Rows",
    "Scan",
    "Schema",
    "SchemaMismatchError",
    "TableMerger",
    "TableNotFoundError",
    "Transaction",
    "UnsupportedError",
    "WriterProperties",
    "adopt",
    "autocdc",
    "convert_to_deltalake",
    "forget",
    "scan_polars",
    "spark",
    "write_deltalake",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> NoReturn:
        refuse_attribute("deltalake", name)
