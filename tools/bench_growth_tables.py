"""Writes one input of the growth benchmark: bench_growth_tables.py WHAT SIZE FOLDER.

It is a Delta table with no checkpoint, and a file of late events for a tenth of its rows. The
number of rows is printed.
"""

import json
import sys
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars

FEATURES = ["deletionVectors", "changeDataFeed", "rowTracking", "domainMetadata"]
PROPERTIES = {
    "delta.enableDeletionVectors": "true",
    "delta.enableChangeDataFeed": "true",
    "delta.enableRowTracking": "true",
    "delta.rowTracking.materializedRowIdColumnName": "_row-id",
    "delta.rowTracking.materializedRowCommitVersionColumnName": "_row-commit-version",
}


@dataclass
class Shape:
    rows: int
    files: int = 4
    commits: int = 1
    columns: int = 4
    has_one_key: bool = False


def shape_of(what: str, size: int) -> Shape:
    return {
        "rows": Shape(size),
        "files": Shape(size * 100, files=size),
        "commits": Shape(size * 100, files=size, commits=size),
        "columns": Shape(40_000, columns=size),
        "versions": Shape(size, has_one_key=True),
    }[what]


def rows_of(shape: Shape) -> Any:
    """Keys and values are in no order. Sequences leave gaps, and a tenth of them end in 1."""
    number = polars.int_range(shape.rows)
    values = {
        f"c{n}": (number.hash(n) % 10 ** (n % 7 + 3)).cast(polars.String if n % 2 else polars.Int64)
        for n in range(shape.columns - 2)
    }
    keys = number * 0 if shape.has_one_key else number.shuffle(seed=1)
    return polars.select(id=keys, seq=number * 3, **values)


def first_actions(rows: Any) -> list[dict[str, Any]]:
    types = {polars.Int64: "long", polars.String: "string"}
    fields = [
        {"name": name, "type": types[kind], "nullable": True, "metadata": {}}
        for name, kind in rows.schema.items()
    ]
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7}
    metadata = {
        "id": str(uuid.uuid4()),
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps({"type": "struct", "fields": fields}),
        "partitionColumns": [],
        "configuration": PROPERTIES,
    }
    features = {"readerFeatures": FEATURES[:1], "writerFeatures": FEATURES}
    return [{"protocol": protocol | features}, {"metaData": metadata}]


def write_table(rows: Any, shape: Shape, table: Path) -> None:
    (table / "_delta_log").mkdir(parents=True)
    actions, version, per_file = first_actions(rows), 0, shape.rows // shape.files
    for number, part in enumerate(rows.iter_slices(per_file), start=1):
        path = table / f"{number}.parquet"
        part.write_parquet(path, compression="snappy")
        add = {"path": path.name, "size": path.stat().st_size, "partitionValues": {}}
        add |= {"stats": json.dumps({"numRecords": per_file}), "modificationTime": number}
        add |= {"baseRowId": (number - 1) * per_file, "defaultRowCommitVersion": version}
        actions.append({"add": add | {"dataChange": True}})
        if number % (shape.files // shape.commits) == 0:
            mark = json.dumps({"rowIdHighWaterMark": number * per_file - 1})
            domain = {"domain": "delta.rowTracking", "configuration": mark, "removed": False}
            lines = map(json.dumps, [*actions, {"domainMetadata": domain}])
            (table / "_delta_log" / f"{version:020}.json").write_text("\n".join(lines))
            actions, version = [], version + 1


def main() -> None:
    what, size, folder = sys.argv[1:]
    shape = shape_of(what, int(size))
    rows = rows_of(shape)
    write_table(rows, shape, Path(folder) / "table")
    late = rows.gather_every(10).with_columns(polars.col("seq") - 1)
    late.write_parquet(Path(folder) / "late.parquet", compression="snappy")
    print(shape.rows)


if __name__ == "__main__":
    main()
