"""Times the peers in this process, and compares their rows with Weir's.

bench_peers.py WEIR TABLE RUNS [COLUMN]... prints the best seconds of each as JSON.
"""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import polars
from deltalake import DeltaTable, QueryBuilder


def best_seconds(work: Callable[[], object], runs: int) -> float:
    """The first run only warms the process."""
    seconds = []
    for _ in range(runs + 1):
        started = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - started)
        del result
    return min(seconds[1:])


def fingerprint(rows: polars.DataFrame) -> tuple[object, ...]:
    """Equal for the same rows in any order."""
    return rows.schema, rows.height, rows.hash_rows().sum()


def main() -> None:
    weir, table, runs, *columns = sys.argv[1:]

    def with_polars() -> polars.LazyFrame:
        return polars.scan_delta(table).select(columns or polars.all())

    def with_delta_rs() -> Any:
        session = QueryBuilder().register("t", DeltaTable(table))
        return session.execute(f"SELECT {', '.join(columns) or '*'} FROM t")

    # Each peer gets its fastest way: polars either engine, and delta-rs drops batches as Weir does.
    seconds = {
        "polars": min(
            best_seconds(lambda: with_polars().collect(engine="in-memory"), int(runs)),
            best_seconds(lambda: with_polars().collect(engine="streaming"), int(runs)),
        ),
        "delta-rs": best_seconds(lambda: sum(b.num_rows for b in with_delta_rs()), int(runs)),
    }

    projection = ["--columns", ",".join(columns)] if columns else []
    command = [weir, "scan", table, "--format", "arrow", *projection]
    stream = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    expected = fingerprint(polars.read_ipc_stream(stream))
    if fingerprint(with_polars().collect()) != expected:
        sys.exit(f"polars and Weir read different rows from {table}")
    if fingerprint(polars.DataFrame(with_delta_rs().read_all())) != expected:
        sys.exit(f"delta-rs and Weir read different rows from {table}")
    print(json.dumps(seconds))


if __name__ == "__main__":
    main()
