"""`scan_polars`: a table as a polars LazyFrame, whose columns, predicates and limits reach the scan."""

import io
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

from weir import _sql
from weir._connection import Connection, Location, Options
from weir.table import DeltaTable

if TYPE_CHECKING:
    import polars

COMPARISONS = {
    "Eq": "=",
    "NotEq": "!=",
    "Lt": "<",
    "LtEq": "<=",
    "Gt": ">",
    "GtEq": ">=",
    "EqValidity": "<=>",
}
CONNECTIVES = {"And": "AND", "LogicalAnd": "AND", "Or": "OR", "LogicalOr": "OR"}
BOUNDS = {"Both": (">=", "<="), "Left": (">=", "<"), "Right": (">", "<="), "None": (">", "<")}
# Spark pads a CHAR(n) to compare it, and a collation has an order of its own.
OTHER_ORDERS = ("__CHAR_VARCHAR_TYPE_STRING", "__COLLATIONS")


def scan_polars(
    table: Location | DeltaTable,
    version: int | str | datetime | None = None,
    storage_options: Mapping[str, str] | None = None,
    **options: Unpack[Options],
) -> "polars.LazyFrame":
    """One version of a table. Its rows come in no fixed order."""
    import polars
    from polars.io.plugins import register_io_source

    if isinstance(table, DeltaTable):
        connection = table._connection.updated(storage_options, options)
    else:
        connection = Connection.to(table, storage_options, options)
    pinned = DeltaTable._of(connection if version is None else connection.at(version))
    schema = polars.DataFrame(pinned.scan(limit=0)).schema
    return register_io_source(partial(frames, pinned, schema), schema=schema, is_pure=True)


def frames(
    table: DeltaTable,
    schema: "polars.Schema",
    columns: list[str] | None,
    predicate: "polars.Expr | None",
    limit: int | None,
    batch_size: int | None,
) -> Iterator["polars.DataFrame"]:
    """The source that polars calls. Its limit comes before its predicate."""
    import polars

    where = (
        None if predicate is None or limit is not None else pushed_down(predicate, table, schema)
    )
    wanted = schema.names() if columns is None else columns
    tested = [] if predicate is None else predicate.meta.root_names()
    # With no columns, polars wants only the number of rows.
    read = list(dict.fromkeys([*wanted, *tested])) or schema.names()[:1]
    for rows in table.scan(read, where, limit=limit)._poll():
        frame = polars.DataFrame(rows)
        frame = frame if predicate is None else frame.filter(predicate)
        yield frame.select(wanted) if wanted else frame.drop(read)


def pushed_down(predicate: "polars.Expr", table: DeltaTable, schema: "polars.Schema") -> str | None:
    """SQL for those conjuncts of the predicate that mean the same in both languages."""
    import polars

    plain = [own.name for own in table.schema().fields if not own.metadata.keys() & OTHER_ORDERS]
    translator = Translator({name: schema[name] for name in plain})
    # polars does not promise to keep this form, so whatever is not understood is left to it.
    unknown = (
        Untranslated,
        LookupError,
        TypeError,
        ValueError,
        OverflowError,
        polars.exceptions.PolarsError,
    )
    parts = []
    with suppress(*unknown):
        for part in conjuncts(json.loads(predicate.meta.serialize(format="json"))):
            with suppress(*unknown):
                parts.append(translator.condition(part))
    return _sql.all_of(parts)


def conjuncts(node: Any) -> list[Any]:
    match node:
        case {"BinaryExpr": {"left": left, "op": "And" | "LogicalAnd", "right": right}}:
            return conjuncts(left) + conjuncts(right)
    return [node]


class Untranslated(Exception):
    """An expression has no exact counterpart in SQL."""


class Translator:
    """Turns polars' serialized expressions into SQL that is true, false and NULL for the same rows."""

    def __init__(self, types: Mapping[str, "polars.DataType"]) -> None:
        self.types = types

    def condition(self, node: Any) -> str:
        import polars

        match node:
            case {"Column": name} if self.types[name] == polars.Boolean:
                return _sql.quoted(name)
            case {"BinaryExpr": {"left": left, "op": op, "right": right}} if op in CONNECTIVES:
                return f"({self.condition(left)} {CONNECTIVES[op]} {self.condition(right)})"
            case {"BinaryExpr": {"left": {"Column": name}, "op": op, "right": value}}:
                return f"{_sql.quoted(name)} {COMPARISONS[op]} {self.value(name, value)}"
            case {"BinaryExpr": {"left": value, "op": op, "right": {"Column": name}}}:
                return f"{self.value(name, value)} {COMPARISONS[op]} {_sql.quoted(name)}"
            case {"Function": {"input": [operand], "function": {"Boolean": "Not"}}}:
                return f"(NOT ({self.condition(operand)}))"
            case {"Function": {"input": [{"Column": name}, *values], "function": function}}:
                return self.test(name, function, values)
        raise Untranslated

    def test(self, name: str, function: Any, values: list[Any]) -> str:
        column = _sql.quoted(name)
        match function, values:
            case {"Boolean": "IsNull"}, []:
                return f"{column} IS NULL"
            case {"Boolean": "IsNotNull"}, []:
                return f"{column} IS NOT NULL"
            case {"Boolean": {"IsBetween": {"closed": closed}}}, [low, high]:
                above, below = BOUNDS[closed]
                return f"({column} {above} {self.value(name, low)} AND {column} {below} {self.value(name, high)})"
            case {"Boolean": {"IsIn": {"nulls_equal": False}}}, [listed]:
                (members,) = constant(listed)
                if literals := self.literals(name, members.drop_nulls()):
                    return f"{column} IN ({', '.join(literals)})"
            case {"StringExpr": "StartsWith"}, [prefix]:
                return f"startswith({column}, {self.value(name, prefix)})"
        raise Untranslated

    def value(self, name: str, node: Any) -> str:
        (literal,) = self.literals(name, constant(node))
        return literal

    def literals(self, name: str, values: "polars.Series") -> list[str]:
        """The values, if they have the column's type, so that neither language converts one."""
        import polars

        own = self.types[name]
        are_whole = values.dtype.is_integer() and own.is_integer()
        are_doubles = (
            values.dtype.is_numeric() and not values.dtype.is_decimal() and own == polars.Float64
        )
        if own.is_nested() or not (values.dtype == own or are_whole or are_doubles):
            raise Untranslated
        return [_sql.literal(value) for value in (values.cast(own) if are_doubles else values)]


def constant(node: Any) -> "polars.Series":
    """The value of an expression without columns, as polars itself reads it."""
    import polars

    if not isinstance(node, dict) or node.keys() != {"Literal"}:
        raise Untranslated
    return polars.select(
        polars.Expr.deserialize(io.StringIO(json.dumps(node)), format="json")
    ).to_series()
