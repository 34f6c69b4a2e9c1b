"""Times the peers in this process, and compares their rows with Weir's.

bench_peers.py WEIR TABLE [COLUMN]... runs each peer once for each line of its input, and answers with their seconds
as a line of JSON. It compares the rows when its input ends.
"""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any

import polars
from deltalake import DeltaTable, QueryBuilder
from pyarrow import ipc


def seconds_before_freeing(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    _result = work()
    return time.perf_counter() - started


def best_seconds(work: Callable[[], object], runs: int) -> float:
    """The first run only warms the process."""
    return min([seconds_before_freeing(work) for _ in range(runs + 1)][1:])


def fingerprint(batches: Iterable[Any]) -> tuple[int, int]:
    """Equal for the same rows in any order and any batches."""
    rows = hashes = 0
    for frame in map(polars.DataFrame, batches):
        rows += frame.height
        hashes += int(frame.hash_rows().sum())
    return rows, hashes % 2**64


def fingerprint_of(weir: str, table: str, *options: str, command: str = "scan") -> tuple[int, int]:
    arguments = [weir, command, table, "--format", "arrow", *options]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE) as process:
        return fingerprint(ipc.open_stream(process.stdout))


def main() -> None:
    weir, table, *columns = sys.argv[1:]

    def with_polars() -> polars.LazyFrame:
        return polars.scan_delta(table).select(columns or polars.all())

    def with_delta_rs() -> Any:
        session = QueryBuilder().register("t", DeltaTable(table))
        return session.execute(f"SELECT {', '.join(columns) or '*'} FROM t")

    # Each peer gets its fastest way: polars either engine, and both may drop batches as Weir does.
    ways: dict[str, list[Callable[[], object]]] = {
        "polars": [
            lambda: with_polars().collect(engine="in-memory"),
            lambda: with_polars().collect(engine="streaming"),
            lambda: sum(b.height for b in with_polars().collect_batches()),
        ],
        "delta-rs": [lambda: sum(b.num_rows for b in with_delta_rs())],
    }
    for _ in sys.stdin:
        seconds = {peer: min(map(seconds_before_freeing, own)) for peer, own in ways.items()}
        print(json.dumps(seconds), flush=True)

    expected = fingerprint_of(weir, table, *(["--columns", ",".join(columns)] if columns else []))
    if fingerprint([with_polars().collect()]) != expected:
        sys.exit(f"polars and Weir read different rows from {table}")
    if fingerprint(with_delta_rs()) != expected:
        sys.exit(f"delta-rs and Weir read different rows from {table}")


if __name__ == "__main__":
    main()
