"""Writes each fuzz target's first inputs, from the project's own test data: fuzz_seeds.py FOLDER."""

import io
import json
import sys
from collections.abc import Iterator
from pathlib import Path

from pyarrow import parquet

PROJECT = Path(__file__).resolve().parents[1]
MOST_BYTES = 20_000


def vectors() -> Iterator[bytes]:
    for path in PROJECT.glob("examples/orders/*.bin"):
        file = path.read_bytes()
        yield from (bytes([rows]) + part for rows in range(1, 5) for part in (file, file[5:-4]))


def parquet_files() -> Iterator[bytes]:
    """Without checksums or compression, which would stop most changes before any decoder."""
    for number, path in enumerate(sorted(PROJECT.glob("tests/data/tables/**/part-*.parquet"))):
        file, options = io.BytesIO(), {"data_page_version": ["1.0", "2.0"][number % 2]}
        rows = parquet.ParquetFile(path).read()[:40]
        parquet.write_table(
            rows.select(rows.column_names[number % 3 :: 3] or [0]).replace_schema_metadata(),
            file,
            compression="snappy" if number % 5 == 0 else "none",
            use_dictionary=number % 4 < 2,
            write_page_index=True,
            store_schema=False,
            **options,
        )
        yield file.getvalue()


def main() -> None:
    conditions = [
        "i + 1 > l AND s LIKE 'a%' OR d BETWEEN 1.5 AND 2e3",
        "CASE WHEN p.x IN (1, 2) THEN m['a'] ELSE size(p.y) END = cast('1' AS int) % 2",
        "date_add(DATE '2026-01-31', 3) < TIMESTAMP '2026-01-31 12:00:00+01:00' - INTERVAL 1 DAY",
        "substring(concat('a\\n', upper('b'), x'00'), 2, 3) <=> repeat(string(round(-1.25, 1)), 2)",
        "a struct<b: decimal(5,2), `c d`: map<string, array<char(3)>>>",
    ]
    scans = [
        {"columns": ["p.x", "_metadata.row_index"], "where": c, "limit": 1} for c in conditions
    ]
    seeds = {
        "vector": vectors(),
        "kernels": [bytes([3, 85, 40]) + bytes(range(256)), b"\0\0\x28" + b"\x04ab\x09\x02" * 400],
        "parquet": parquet_files(),
        "request": [
            json.dumps({"version": 1, "time_zone": "UTC", "scan": s}).encode() for s in scans
        ],
        "expression": [condition.encode() for condition in conditions],
    }
    for target, inputs in seeds.items():
        folder = Path(sys.argv[1]) / target
        folder.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seed for seed in inputs if len(seed) < MOST_BYTES):
            (folder / f"seed-{number}").write_bytes(seed)


if __name__ == "__main__":
    main()
