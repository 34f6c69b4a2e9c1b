"""Spark SQL from Python's names, values and tuple filters. A value never becomes code."""

import math
import numbers
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from weir import _native
from weir._connection import time_text
from weir.exceptions import UnsupportedError
from weir.schema import Schema

Filter = tuple[str, str, Any]
# A list of filters is their AND, and a list of such lists is the OR of those.
Filters = Sequence[Filter] | Sequence[Sequence[Filter]]

COMPARISONS = {"=", "==", "!=", "<", "<=", ">", ">="}


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def column(name: str, schema: Schema) -> str:
    """A column's exact name, or else a path with dots, in which a part may be quoted."""
    if name in schema.names:
        return quoted(name)
    return ".".join(quoted(part.strip('"')) for part in _native.split_path(name))


def columns(names: str | Iterable[str] | None, schema: Schema) -> list[str] | None:
    return None if names is None else [column(name, schema) for name in listed(names)]


def listed(names: str | Iterable[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or [])


def checked(sql: str, names: Sequence[str] | None) -> str:
    """The user's SQL, unless it has double quotes around what may be one of these columns."""
    _native.refuse_quoted_columns(sql, names)
    return sql


def condition(sql: str | None, names: Sequence[str] | None) -> str | None:
    return None if sql is None else checked(sql, names)


def enclosed(sql: str) -> str:
    # A comment in it ends at the line's end.
    return f"({sql}\n)" if "--" in sql else f"({sql})"


def all_of(conditions: Iterable[str | None]) -> str | None:
    return " AND ".join(enclosed(own) for own in conditions if own is not None) or None


def literal(value: object) -> str:
    match value:
        case None:
            return "NULL"
        case bool():
            return str(value).upper()
        case numbers.Integral():
            return str(int(value))
        case float() if math.isfinite(value):
            return f"{float(value)!r}D"
        case float():
            return f"CAST('{float(value)}' AS DOUBLE)"
        case Decimal() if value.is_finite():
            return f"{value:f}BD"
        case str():
            return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"
        case bytes():
            return f"X'{value.hex()}'"
        case datetime() if value.utcoffset() is None:
            return f"TIMESTAMP_NTZ '{value.isoformat()}'"
        case datetime():
            return f"TIMESTAMP '{time_text(value)}'"
        case date():
            return f"DATE '{value.isoformat()}'"
        case list() | tuple():
            return f"array({', '.join(map(literal, value))})"
        case Mapping():
            parts = (f"{literal(name)}, {literal(part)}" for name, part in value.items())
            return f"named_struct({', '.join(parts)})"
        # NumPy's times would become numbers of nanoseconds.
        case _ if type(value).__name__ == "datetime64" and hasattr(value, "astype"):
            return literal(value.astype("datetime64[us]").item())
        case _ if type(value).__module__ == "numpy" and hasattr(value, "tolist"):
            return literal(value.tolist())
        case _ if hasattr(value, "as_py"):
            return literal(value.as_py())
    raise TypeError(f"a {type(value).__name__} cannot be written as a value in SQL")


def of_filters(filters: Filters, schema: Schema, *, as_pyarrow: bool) -> str | None:
    """pyarrow's filters differ from SQL's: a NULL is in a list or is not, and NaN has no order."""
    tests = [[test(own, schema, as_pyarrow) for own in group] for group in groups(filters)]
    return " OR ".join(f"({' AND '.join(group) or 'TRUE'})" for group in tests) or None


def of_partition_filters(filters: Filters, schema: Schema) -> str | None:
    """Values compare as the column's type, and '' stands for NULL."""

    def typed(name: str, value: Any) -> Any:
        if isinstance(value, list | tuple | set | frozenset):
            return [typed(name, own) for own in value]
        return None if value == "" else str(value) if schema.type_name(name) == "string" else value

    def rewritten(name: str, operator: str, value: Any) -> Filter:
        if value == "" and operator in ("=", "==", "!="):
            return (name, "not in" if operator == "!=" else "in", [None])
        return (name, operator, typed(name, value))

    return of_filters(
        [[rewritten(*own) for own in group] for group in groups(filters)], schema, as_pyarrow=True
    )


def groups(filters: Any) -> Sequence[Sequence[Filter]]:
    if not isinstance(filters, list | tuple):
        raise UnsupportedError(
            f"Weir does not support a {type(filters).__name__} as a filter. Pass SQL, or a list of (column, operator, value)"
        )
    is_flat = filters and filters[0] and isinstance(filters[0][0], str)
    return [filters] if is_flat else filters


def test(own: Filter, schema: Schema, as_pyarrow: bool) -> str:
    name, operator, value = own
    subject, operator = column(name, schema), operator.lower()
    if operator in COMPARISONS:
        sql = f"{subject} {operator} {literal(value)}"
        is_float = schema.type_name(name) in ("float", "double")
        skips_nan = as_pyarrow and is_float and operator.startswith(">")
        return f"{sql} AND NOT isnan({subject})" if skips_nan else sql
    if operator not in ("in", "not in"):
        raise ValueError(f"{operator!r} is not one of {sorted(COMPARISONS)}, 'in' and 'not in'")
    if isinstance(value, str | bytes) or not isinstance(value, Collection):
        raise TypeError(f"the value for {operator!r} must be a list, a tuple or a set")
    values = [literal(own) for own in value if own is not None or not as_pyarrow]
    sql = (
        f"{subject} {operator.upper()} ({', '.join(values)})"
        if values
        else literal(operator != "in")
    )
    if not as_pyarrow:
        return sql
    keeps_null = any(own is None for own in value) == (operator == "in")
    return f"({sql} OR {subject} IS NULL)" if keeps_null else f"{sql} AND {subject} IS NOT NULL"
