"""Prints Weir's writing commands beside its peers': bench_writes.py WEIR TABLES [WORK]...

Weir runs first, and the peers are imported only then.
"""

import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench_process import RUNS, THREADS, Measured, best_of, on_copies, run_once, seconds_of
from bench_report import Report, Row

SET = {"l_discount": "l_discount + 0.01", "l_shipmode": "'DRONE'"}
WHERE = "l_partkey % 100 = 7"
ASSIGNMENTS = ", ".join(f"{column} = {value}" for column, value in SET.items())


@dataclass
class Work:
    table: str
    command: list[str]
    sql: str
    target: float | None
    peer: str = "Spark"


UPDATE = ["update", "--set", ASSIGNMENTS, "--where", WHERE]
UPDATE_SQL = f"UPDATE {{table}} SET {ASSIGNMENTS} WHERE {WHERE}"
WORKS = {
    "update": Work("vectors", UPDATE, UPDATE_SQL, 25),
    "update with feed": Work("vectors_feed", UPDATE, UPDATE_SQL, None),
    "delete": Work(
        "vectors", ["delete", "--where", WHERE], f"DELETE FROM {{table}} WHERE {WHERE}", 50
    ),
    "rewrite": Work("plain", UPDATE, UPDATE_SQL, 12, "delta-rs"),
}


def measure_peers(
    weir: str, work: Work, source: Path, ours: Path, scratch: Path
) -> dict[str, float]:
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

    peers = {"Spark": with_spark, "delta-rs": with_delta_rs}
    return {name: best(peer) for name, peer in peers.items() if name in ("Spark", work.peer)}


def main() -> None:
    weir, folder, *chosen = sys.argv[1:]
    tables = Path(folder).resolve()
    os.environ["TOKIO_WORKER_THREADS"] = str(THREADS)

    def measure_weir(work: Work) -> tuple[list[Measured], Path]:
        command = [weir, *work.command, "--threads", str(THREADS)]
        return on_copies(
            tables / work.table, scratch, RUNS, lambda table: run_once([*command, str(table)])
        )

    with tempfile.TemporaryDirectory(dir=tables) as name:
        scratch = Path(name)
        measured = {name: measure_weir(WORKS[name]) for name in chosen or WORKS}
        report = Report("writes")
        for name, (runs, result) in measured.items():
            ours, work = best_of(runs), WORKS[name]
            peers = measure_peers(weir, work, tables / work.table, result, scratch)
            theirs = peers.pop(work.peer)
            report.add(
                Row(name, ours.seconds, work.peer, theirs, work.target, ours.peak_bytes, peers)
            )


if __name__ == "__main__":
    main()
