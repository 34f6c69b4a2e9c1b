"""Random tables, sources and MERGE statements, each from a seed."""

import datetime
import decimal
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

PROPERTIES = ["enableDeletionVectors", "enableChangeDataFeed", "enableRowTracking"]
DAY = datetime.date(2026, 1, 1)
# For each kind of key: its type in the table, the types that a source may give it, and its values.
KEYS: list[tuple[pa.DataType, list[pa.DataType], list[Any]]] = [
    (pa.int32(), [pa.int32(), pa.int64(), pa.int8(), pa.string()], list(range(-3, 30))),
    (pa.int64(), [pa.int64(), pa.float64(), pa.decimal128(22, 2)], list(range(30))),
    (pa.string(), [pa.string()], ["", " ", "a", "A", *(f"a longer key {n}" for n in range(25))]),
    (pa.float64(), [pa.float64(), pa.float32()], [float("nan"), -0.0, 0.0, *range(1, 28)]),
    (
        pa.date32(),
        [pa.date32(), pa.timestamp("us", "UTC")],
        [DAY + datetime.timedelta(n) for n in range(30)],
    ),
    (pa.decimal128(6, 1), [pa.decimal128(9, 3)], [decimal.Decimal(n) / 2 for n in range(30)]),
]
ON_KEYS = ["t.k = s.k"] * 4 + [
    "s.k <=> t.k",
    "t.k = s.k AND t.part = s.part",
    "(t.k = s.k OR (t.k IS NULL AND s.k IS NULL))",
]
ON_MORE = [""] * 6 + [
    " AND t.part = 'x'",
    " AND s.n > 2",
    " AND t.n < s.n + 3",
    " AND (t.box.a = s.n OR s.text IS NULL OR t.n > 1)",
]
ON_WITHOUT_KEYS = ["t.n = s.n + 8 OR t.box.a = s.n + 8", "t.n BETWEEN s.n + 7 AND s.n + 8", "false"]
CONDITIONS = {
    "t": ["t.n % 2 = 0", "t.part = 'y'", "t.text IS NULL", "t.box.a > 3", "t.n > 100"],
    "s": ["s.n > 4", "s.text = 'two'", "s.part IS NOT NULL", "s.box IS NULL"],
    "both": ["t.n < s.n", "t.text <> s.text", "t.n > 2 AND s.n < 7"],
}
VALUES = {
    "t": {"n": "t.n + 1", "text": "upper(t.text)", "part": "'z'", "box.a": "-t.n", "tags": "NULL"},
    "s": {"n": "s.n", "text": "s.text", "part": "s.part", "box": "s.box", "tags": "s.tags"},
    "both": {"n": "t.n * 10 + s.n", "text": "concat(t.text, s.text)", "box.b": "s.text"},
}


@dataclass
class Case:
    """The table has one file or more for each of `loads`, and then loses the rows that meet `deleted`."""

    loads: list[pa.Table]
    options: list[str]
    deleted: str
    source: pa.Table
    on: str
    when: list[str]
    evolve: bool

    def sql(self, table: str, source: str) -> str:
        start = "MERGE WITH SCHEMA EVOLUTION" if self.evolve else "MERGE"
        clauses = " ".join(f"WHEN {clause}" for clause in self.when)
        return f"{start} INTO {table} t USING {source} s ON {self.on} {clauses}"


def rows(rng: random.Random, keys: pa.Array, box: Sequence[str] = "ab") -> pa.Table:
    def column(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
        return pa.array([rng.choice([None, *values, *values]) for _ in keys], kind)

    fields = {"a": pa.int32(), "b": pa.string(), "c": pa.int64()}
    boxes = [{"a": n, "b": rng.choice([None, "in"]), "c": n} for n in range(6)]
    return pa.table(
        {
            "k": keys,
            "n": column(range(10), pa.int32()),
            "text": column(["one", "two", "a text of many bytes"], pa.string()),
            "part": column(["x", "y"], pa.string()),
            "box": column(boxes, pa.struct([(name, fields[name]) for name in box])),
            "tags": column([[], [1, None], [2, 3]], pa.list_(pa.int32())),
        }
    )


def clause(rng: random.Random, kind: str, is_last: bool) -> str:
    sides = {"MATCHED": ["t", "s", "both"], "NOT MATCHED": ["s"]}.get(kind, ["t"])
    has_condition = not is_last or rng.random() < 0.4
    condition = f" AND {rng.choice(CONDITIONS[rng.choice(sides)])}" if has_condition else ""
    choices = VALUES[rng.choice(sides)]
    values = {name: choices[name] for name in rng.sample(sorted(choices), rng.randint(1, 3))}
    if kind == "NOT MATCHED":
        named = f"INSERT (k, {', '.join(values)}) VALUES (s.k, {', '.join(values.values())})"
        actions = ["INSERT *", named]
    else:
        named = "UPDATE SET " + ", ".join(f"t.{name} = {value}" for name, value in values.items())
        actions = ["DELETE", named, "UPDATE SET *" if kind == "MATCHED" else named]
    return f"{kind}{condition} THEN {rng.choice(actions)}"


def case(seed: int) -> Case:
    rng = random.Random(seed)
    own_type, source_types, values = rng.choice(KEYS)
    keys = [None, *values]
    loads = [rows(rng, pa.array(rng.choices(keys, k=rng.randint(1, 12)), own_type)) for _ in "abc"]
    options = [f"--property=delta.{name}=true" for name in PROPERTIES if rng.random() < 0.55]
    options += rng.choice([[], ["--partition-by=part"]])
    options += rng.choice([[], [], ["--property=delta.columnMapping.mode=name"]])

    evolve = rng.random() < 0.25
    chosen = rng.sample(keys, rng.choice([0, 3, 10, 10, 20]))
    chosen += chosen[: rng.choice([0, 0, 0, 0, 2])]
    source_keys = pa.array(chosen, own_type).cast(rng.choice(source_types))
    source = rows(rng, source_keys, rng.choice(["ba", "ac", "abc"] if evolve else ["ab", "ba"]))
    source = source.append_column("more", source["n"])

    on = rng.choice(ON_KEYS) + rng.choice(ON_MORE)
    on = rng.choice(ON_WITHOUT_KEYS) if rng.random() < 0.1 else on
    counts = {
        "MATCHED": rng.choice([0, 1, 1, 2, 3]),
        "NOT MATCHED": rng.choice([0, 1, 1, 2]),
        "NOT MATCHED BY SOURCE": rng.choice([0, 0, 0, 1, 2]),
    }
    when = [
        clause(rng, kind, n == count - 1) for kind, count in counts.items() for n in range(count)
    ]
    when = when or ["MATCHED THEN DELETE"]
    return Case(loads, options, rng.choice(["n = 3", "n > 6", "false"]), source, on, when, evolve)
