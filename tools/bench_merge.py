"""Prints Weir's MERGE beside its peers': bench_merge.py WEIR SAIL_PYTHON TABLES [SOURCE]...

Weir runs first, and the peers are imported only then.
"""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from bench_process import RUNS, THREADS, Measured, best_of, on_copies, run_once, seconds_of
from bench_report import Report, Row

ON = "t.l_orderkey = s.l_orderkey AND t.l_linenumber = s.l_linenumber"
UPSERT = (
    f"MERGE INTO delta.`{{table}}` t USING parquet.`{{source}}` s ON {ON} "
    "WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
)
# For each source: its name in the report, and each target with the peers whose fastest it is against.
SOURCES: dict[str, tuple[str, list[tuple[float, list[str]]]]] = {
    "upsert": ("upsert", [(40, ["Spark"]), (10, ["delta-rs", "Sail"])]),
    "large_upsert": ("large upsert", [(3, ["Spark", "delta-rs", "Sail"])]),
}
MEMORY_LIMIT = 256_000_000
# A peer that takes longer than this runs only once, since warming would change little.
LONG_SECONDS = 100


def measure_peers(
    weir: str, sail_python: str, tables: Path, source: Path, ours: Path, scratch: Path
) -> dict[str, float]:
    """delta-rs and Sail write no deletion vectors, so they get the table without that feature."""
    from bench_peers import fingerprint_of
    from deltalake import DeltaTable
    from pyarrow import parquet
    from spark_session import start_spark

    expected = fingerprint_of(weir, str(ours))

    def best(name: str, start: str, peer: Callable[[Path], float]) -> float:
        [first], theirs = on_copies(tables / start, scratch, 1, peer)
        if fingerprint_of(weir, str(theirs)) != expected:
            sys.exit(f"{name} and Weir leave different rows")
        return (
            first
            if first > LONG_SECONDS
            else min(on_copies(tables / start, scratch, RUNS, peer)[0])
        )

    def with_delta_rs(table: Path) -> float:
        def upsert() -> None:
            merge = DeltaTable(table).merge(parquet.read_table(source), ON, "s", "t")
            merge.when_matched_update_all().when_not_matched_insert_all().execute()

        return seconds_of(upsert)

    command = [sail_python, str(Path(__file__).with_name("bench_sail.py"))]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as sail:

        def with_sail(table: Path) -> float:
            assert sail.stdin and sail.stdout
            print(UPSERT.format(table=table, source=source), file=sail.stdin, flush=True)
            answer = sail.stdout.readline()
            if answer:
                return float(answer)
            # The kernel ends a process that takes all memory with SIGKILL.
            raise MemoryError if sail.wait() == -signal.SIGKILL else SystemExit("Sail failed")

        try:
            seconds = {"Sail": best("Sail", "plain", with_sail)}
        except MemoryError:
            print(f"Sail ran out of memory on {source.parent.name}, and is left out", flush=True)
            seconds = {}
    seconds["delta-rs"] = best("delta-rs", "plain", with_delta_rs)
    spark = start_spark(THREADS)

    def with_spark(table: Path) -> float:
        return seconds_of(lambda: spark.sql(UPSERT.format(table=table, source=source)))

    return seconds | {"Spark": best("Spark", "vectors", with_spark)}


def main() -> None:
    weir, sail_python, folder, *chosen = sys.argv[1:]
    tables = Path(folder).resolve()
    os.environ["TOKIO_WORKER_THREADS"] = str(THREADS)

    def source_of(name: str) -> Path:
        [file] = (tables / name).glob("*.parquet")
        return file

    def measure_weir(name: str, *options: str) -> tuple[Measured, Path]:
        command = [weir, "merge", "--source", str(source_of(name)), "--threads", str(THREADS)]
        command += ["--keys", "l_orderkey,l_linenumber", *options]
        runs, result = on_copies(
            tables / "vectors", scratch, RUNS, lambda table: run_once([*command, str(table)])
        )
        return best_of(runs), result

    with tempfile.TemporaryDirectory(dir=tables) as scratch_name:
        scratch, names = Path(scratch_name), chosen or list(SOURCES)
        measured = {name: measure_weir(name) for name in names}
        limit = ["--memory-limit", str(MEMORY_LIMIT)]
        limited = {name: measure_weir(name, *limit) for name in names if name == "large_upsert"}
        report = Report("merge")
        for name, (ours, result) in measured.items():
            peers = measure_peers(weir, sail_python, tables, source_of(name), result, scratch)
            work, targets = SOURCES[name]
            for target, named in targets:
                rivals = [rival for rival in named if rival in peers]
                peer = min(rivals, key=peers.__getitem__)
                others = {other: peers[other] for other in rivals if other != peer}
                title = work if len(targets) == 1 or peer == "Spark" else f"{work}, without a JVM"
                report.add(
                    Row(title, ours.seconds, peer, peers[peer], target, ours.peak_bytes, others)
                )
            if name in limited:
                from bench_peers import fingerprint_of

                spilling, spilled = limited[name]
                if fingerprint_of(weir, str(spilled)) != fingerprint_of(weir, str(result)):
                    sys.exit("the memory limit changes the rows")
                row = Row(f"{work} in 256 MB", spilling.seconds, peer, peers[peer])
                row.peak_bytes, row.most_bytes = spilling.peak_bytes, MEMORY_LIMIT * 6 // 5
                report.add(row)


if __name__ == "__main__":
    main()
