"""Prints `weir skew` beside a group-by in polars: bench_skew.py WEIR.

Each is a process of its own, so that its memory is known. Only polars' query is timed.
"""

import json
import os
import sys
import tempfile

from bench_process import RUNS, THREADS, best_of, run_once
from bench_report import Report, Row

DISTINCT, HOT_ROWS = 10_000_000, 1_000_000


def write_keys(path: str) -> None:
    import polars

    rows = polars.int_range(DISTINCT + HOT_ROWS, eager=True).shuffle(seed=1).alias("number")
    keys = rows.clip(upper_bound=DISTINCT).to_frame()
    keys.with_columns(text="customer-" + polars.col("number").cast(str)).write_parquet(
        path, compression="snappy"
    )


def count_with_polars(path: str, column: str) -> None:
    import polars
    from bench_peers import best_seconds

    query = polars.scan_parquet(path).group_by(column).len().top_k(10, by="len")
    seconds = min(
        best_seconds(lambda: query.collect(engine="streaming"), RUNS),
        best_seconds(lambda: query.collect(engine="in-memory"), RUNS),
    )
    print(json.dumps([seconds, *query.collect().row(0)]))


def main() -> None:
    os.environ["POLARS_MAX_THREADS"] = str(THREADS)
    report = Report("skew")
    with tempfile.NamedTemporaryFile(suffix=".parquet") as file:
        run_once([sys.executable, __file__, "write", file.name])
        for column in ("number", "text"):
            runs = [
                run_once(
                    [
                        sys.argv[1],
                        "skew",
                        file.name,
                        "--by",
                        column,
                        "--json",
                        f"--threads={THREADS}",
                    ]
                )
                for _ in range(RUNS)
            ]
            peer = run_once([sys.executable, __file__, "count", file.name, column])
            (seconds, key, count), hottest = (
                json.loads(peer.output),
                json.loads(runs[0].output)["keys"][0],
            )
            if hottest["key"] != [key] or not hottest["lower"] <= count <= hottest["upper"]:
                sys.exit(f"Weir finds {hottest}, and polars {count} of {key}")
            ours, name = best_of(runs), f"polars, in {peer.peak_bytes / 1e6:.0f} MB"
            report.add(Row(f"{column} keys", ours.seconds, name, seconds, None, ours.peak_bytes))


if __name__ == "__main__":
    if sys.argv[1] == "write":
        write_keys(sys.argv[2])
    elif sys.argv[1] == "count":
        count_with_polars(sys.argv[2], sys.argv[3])
    else:
        main()
