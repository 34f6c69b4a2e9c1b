"""Prints `weir write` beside polars, from CSV and from JSON lines: bench_text.py WEIR TABLES.

Weir's peak memory is measured first, and the peer is imported only then. After that they take turns,
because this work depends on how fast the kernel hands out memory, and that drifts.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from bench_loads import measure_weir
from bench_process import THREADS
from bench_report import Report, Row

ROWS = 3_000_000
FILES = {"CSV": "rows.csv", "JSON lines": "rows.jsonl"}
TARGET = 1.25
TURNS = 3


def measure_polars(source: Path, output: Path) -> float:
    import polars
    from bench_peers import best_seconds

    def scan() -> polars.LazyFrame:
        if source.suffix == ".csv":
            return polars.scan_csv(source, try_parse_dates=True)
        return polars.scan_ndjson(source)

    return min(
        best_seconds(lambda: scan().sink_parquet(output, compression="snappy"), 3),
        best_seconds(lambda: scan().collect().write_parquet(output, compression="snappy"), 3),
    )


def summary(files: Path) -> object:
    """What both must agree on, whatever types they chose."""
    import polars

    totals = [
        polars.len(),
        polars.col("l_orderkey").sum(),
        (polars.col("l_extendedprice").cast(polars.Float64) * 100).round().cast(polars.Int64).sum(),
        polars.col("l_shipdate").cast(polars.String).max(),
        polars.col("l_comment").str.len_bytes().sum(),
    ]
    return polars.scan_parquet(files).select(totals).collect().rows()


def main() -> None:
    weir, folder = sys.argv[1:]
    os.environ["POLARS_MAX_THREADS"] = str(THREADS)
    with tempfile.TemporaryDirectory(dir=folder) as name:
        scratch, measured = Path(name).resolve(), {}
        for work, file in FILES.items():
            export = ["scan", f"{folder}/plain", f"--limit={ROWS}", f"--output={scratch / file}"]
            subprocess.run([weir, *export], check=True)
            measured[work] = measure_weir(weir, scratch / file, scratch / work, [])
        report, theirs = Report("text"), scratch / "polars.parquet"
        for work, ours in measured.items():
            source = scratch / FILES[work]
            turns = [
                (
                    measure_polars(source, theirs),
                    measure_weir(weir, source, scratch / work, []).seconds,
                )
                for _ in range(TURNS)
            ]
            peers_best, best = map(min, zip(*turns, strict=True))
            if summary(theirs) != summary(scratch / work / "*.parquet"):
                sys.exit("polars and Weir write different rows")
            report.add(Row(work, best, "polars", peers_best, TARGET, ours.peak_bytes))


if __name__ == "__main__":
    main()
