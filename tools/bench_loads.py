"""Prints `weir write` beside delta-rs, from Parquet files into a new table: bench_loads.py WEIR TABLES.

Weir runs first, and the peer is imported only then.
"""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from bench_process import RUNS, THREADS, Measured, best_of, run_once, seconds_of
from bench_report import Report, Row

PARTITIONS: dict[str, list[str]] = {"write": [], "write partitioned": ["l_shipmode"]}
TARGET = 2
# The most that Weir's files may have of the size of the peer's.
LARGEST_SHARE = 1.1

T = TypeVar("T")


def anew(table: Path, runs: int, work: Callable[[], T]) -> list[T]:
    results = []
    for _ in range(runs):
        shutil.rmtree(table, ignore_errors=True)
        os.sync()
        results.append(work())
    return results


def size_of(table: Path) -> int:
    return sum(file.stat().st_size for file in table.rglob("*.parquet"))


def measure_weir(weir: str, source: Path, table: Path, partitions: list[str]) -> Measured:
    command = [weir, "write", str(table), "--source", str(source), "--threads", str(THREADS)]
    command += [f"--partition-by={name}" for name in partitions]
    return best_of(anew(table, RUNS, lambda: run_once(command)))


def measure_delta_rs(source: Path, table: Path, partitions: list[str]) -> float:
    from deltalake import WriterProperties, write_deltalake
    from pyarrow import dataset

    def write() -> None:
        rows = dataset.dataset(source).scanner().to_reader()
        snappy = WriterProperties(compression="SNAPPY")
        write_deltalake(table, rows, partition_by=partitions, writer_properties=snappy)

    # The first run only warms the process.
    return min(anew(table, RUNS + 1, lambda: seconds_of(write))[1:])


def main() -> None:
    weir, folder = sys.argv[1:]
    os.environ["TOKIO_WORKER_THREADS"] = str(THREADS)
    with tempfile.TemporaryDirectory(dir=folder) as name:
        scratch = Path(name).resolve()
        source, theirs = scratch / "source", scratch / "delta-rs"
        log = shutil.ignore_patterns("_delta_log", ".*")
        shutil.copytree(Path(folder) / "plain", source, ignore=log, copy_function=os.link)
        measured = {
            work: measure_weir(weir, source, scratch / work, partitions)
            for work, partitions in PARTITIONS.items()
        }
        from bench_peers import fingerprint_of

        report = Report("loads")
        for work, ours in measured.items():
            seconds = measure_delta_rs(source, theirs, PARTITIONS[work])
            if fingerprint_of(weir, str(theirs)) != fingerprint_of(weir, str(scratch / work)):
                sys.exit("delta-rs and Weir write different rows")
            share = size_of(scratch / work) / size_of(theirs)
            if share > LARGEST_SHARE:
                sys.exit(f"Weir's files have {share:.0%} of the size of those of delta-rs")
            report.add(Row(work, ours.seconds, "delta-rs", seconds, TARGET, ours.peak_bytes))
            print(f"Weir's files have {share:.0%} of the size of the peer's")


if __name__ == "__main__":
    main()
