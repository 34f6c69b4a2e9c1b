"""Prints Weir's writing commands beside its peers': bench_writes.py WEIR TABLES [WORK]...

Weir runs first, while this process is small: a child inherits its parent's memory as its peak.
"""

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench import RUNS, THREADS, print_row, run_once

HEADER = ["Work", "Weir", "Peak MB", "Spark", "Lead", "delta-rs", "Lead", "Target"]
TARGETS = {"update": "10x", "update, feed": "10x", "delete": "20x", "rewrite": "4x"}
SET = {"l_discount": "l_discount + 0.01", "l_shipmode": "'DRONE'"}
WHERE = "l_partkey % 100 = 7"
ASSIGNMENTS = ", ".join(f"{column} = {value}" for column, value in SET.items())


@dataclass
class Work:
    table: str
    command: list[str]
    sql: str
    by_delta_rs: bool = False


UPDATE = ["update", "--set", ASSIGNMENTS, "--where", WHERE]
UPDATE_SQL = f"UPDATE {{table}} SET {ASSIGNMENTS} WHERE {WHERE}"
WORKS = {
    "update": Work("vectors", UPDATE, UPDATE_SQL),
    "update, feed": Work("vectors_feed", UPDATE, UPDATE_SQL),
    "delete": Work("vectors", ["delete", "--where", WHERE], f"DELETE FROM {{table}} WHERE {WHERE}"),
    "rewrite": Work("plain", UPDATE, UPDATE_SQL, by_delta_rs=True),
}


def on_copies(
    source: Path, scratch: Path, runs: int, work: Callable[[Path], Any]
) -> tuple[list[Any], Path]:
    """Each run changes a fresh copy. Gives the runs' results, and the last copy."""
    results, folder = [], Path(tempfile.mkdtemp(dir=scratch))
    for run in range(runs):
        shutil.rmtree(folder / str(run - 1), ignore_errors=True)
        copy = shutil.copytree(source, folder / str(run), copy_function=os.link)
        os.sync()
        results.append(work(copy))
    return results, copy


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def measure_peers(
    weir: str, work: Work, source: Path, ours: Path, scratch: Path
) -> list[float | None]:
    from bench_peers import fingerprint_of
    from deltalake import DeltaTable
    from spark_session import start_spark

    spark = start_spark(THREADS)

    def with_spark(table: Path) -> float:
        return seconds_of(lambda: spark.sql(work.sql.format(table=f"delta.`{table}`")))

    def with_delta_rs(table: Path) -> float:
        return seconds_of(lambda: DeltaTable(table).update(SET, predicate=WHERE))

    def best(peer: Callable[[Path], float]) -> float:
        # The first run only warms the process.
        seconds, theirs = on_copies(source, scratch, RUNS + 1, peer)
        if fingerprint_of(weir, str(theirs)) != fingerprint_of(weir, str(ours)):
            sys.exit(f"{peer.__name__} and Weir leave different rows")
        return float(min(seconds[1:]))

    return [best(with_spark), best(with_delta_rs) if work.by_delta_rs else None]


def main() -> None:
    weir, folder, *chosen = sys.argv[1:]
    tables = Path(folder).resolve()
    os.environ["TOKIO_WORKER_THREADS"] = str(THREADS)

    def measure_weir(work: Work) -> tuple[list[Any], Path]:
        command = [weir, *work.command, "--threads", str(THREADS)]
        return on_copies(
            tables / work.table, scratch, RUNS, lambda table: run_once([*command, str(table)])
        )

    with tempfile.TemporaryDirectory(dir=tables) as name:
        scratch = Path(name)
        measured = {name: measure_weir(WORKS[name]) for name in chosen or WORKS}
        print(f"Milliseconds, best of {RUNS}.\n")
        print_row(HEADER, HEADER)
        print_row(["---:"] * len(HEADER), HEADER)
        for name, (runs, ours) in measured.items():
            seconds, work = min(run.seconds for run in runs), WORKS[name]
            cells = [
                name,
                f"{seconds * 1000:.0f}",
                f"{max(run.peak_bytes for run in runs) / 1e6:.0f}",
            ]
            for peer in measure_peers(weir, work, tables / work.table, ours, scratch):
                cells += [f"{peer * 1000:.0f}", f"{peer / seconds:.1f}x"] if peer else ["", ""]
            print_row([*cells, TARGETS[name]], HEADER)


if __name__ == "__main__":
    main()
