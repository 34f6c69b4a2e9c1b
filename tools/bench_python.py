"""Prints the Python package beside the command and beside deltalake: bench_python.py WEIR TABLES.

The peak of memory is measured first, and the packages are imported only then.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from bench_loads import anew
from bench_merge import ON
from bench_process import THREADS, Measured, on_copies, run_once, seconds_of
from bench_report import Report, Row

RUNS = 5
MOST_COST = 1.1
LEAD_OVER_DELTALAKE = 10
MEMORY_LIMIT = 256_000_000
BATCH_BYTES = 2_000_000


def upsert(table: Any, source: Any) -> None:
    """The script that both libraries run."""
    table.merge(
        source, ON, "s", "t"
    ).when_matched_update_all().when_not_matched_insert_all().execute()


def generated(size: int) -> Iterator[Any]:
    """Batches of random rows, with this many bytes in all."""
    import pyarrow

    rows = BATCH_BYTES // 200
    for first in range(0, size // 200, rows):
        bodies = pyarrow.py_buffer(os.urandom(rows * 192))
        body = pyarrow.Array.from_buffers(pyarrow.binary(192), rows, [None, bodies])
        yield pyarrow.record_batch({"id": pyarrow.arange(first, first + rows), "body": body})


def merge_from_generator(table: str, size: int) -> None:
    import weir

    weir.write_deltalake(table, generated(BATCH_BYTES))
    target = weir.DeltaTable(table, memory_limit=MEMORY_LIMIT, threads=THREADS)
    merge = target.merge(generated(size), "source.id = target.id")
    merge.when_matched_update_all().when_not_matched_insert_all().execute()


def measure_generator(table: Path) -> Row:
    """The peak is what Weir adds to a process that only runs the generator."""

    def run(script: str) -> Measured:
        python = ["env", f"PYTHONPATH={Path(__file__).parent}", sys.executable, "-c"]
        return run_once([*python, f"from bench_python import *; {script}"])

    size = 10 * MEMORY_LIMIT
    alone, merged = (
        run(f"sum(map(len, generated({size})))"),
        run(f"merge_from_generator({str(table)!r}, {size})"),
    )
    shutil.rmtree(table)
    row = Row(
        "upsert of 2.6 GB in 256 MB",
        merged.seconds,
        "its generator alone",
        alone.seconds,
        is_cost=True,
    )
    row.peak_bytes, row.most_bytes = merged.peak_bytes - alone.peak_bytes, MEMORY_LIMIT * 6 // 5
    return row


def measure(command: str, tables: Path, scratch: Path) -> Iterator[Row]:
    threads, [source] = ["--threads", str(THREADS)], (tables / "upsert").glob("*.parquet")
    stream, written = scratch / "rows.arrows", scratch / "written"
    yield measure_generator(scratch / "generated")

    import deltalake
    import pyarrow
    from bench_peers import fingerprint, fingerprint_of
    from pyarrow import ipc, parquet

    import weir

    def seconds_of_command(*words: str | Path) -> float:
        return seconds_of(
            lambda: subprocess.run(
                [command, *words, *threads], stdout=subprocess.DEVNULL, check=True
            )
        )

    def in_turns(work: str, ours: Callable[[], float], theirs: Callable[[], float]) -> Row:
        own, other = map(min, zip(*[(ours(), theirs()) for _ in range(RUNS)], strict=True))
        return Row(work, own, "the command", other, MOST_COST, is_cost=True)

    def check(found: tuple[int, int], table: Path) -> None:
        if found != fingerprint_of(command, str(table)):
            sys.exit(f"the package's rows differ from those of {table}")

    def batches() -> Any:
        return pyarrow.RecordBatchReader.from_stream(
            weir.DeltaTable(tables / "dv20", threads=THREADS)
        )

    yield in_turns(
        "scan to Arrow",
        lambda: seconds_of(lambda: sum(batch.num_rows for batch in batches())),
        lambda: seconds_of_command("scan", tables / "dv20", "--format", "arrow"),
    )
    check(fingerprint(batches()), tables / "dv20")

    seconds_of_command("scan", tables / "plain", "--format", "arrow", "--output", stream)
    rows = ipc.open_stream(pyarrow.memory_map(str(stream))).read_all()
    yield in_turns(
        "write from Arrow",
        lambda: anew(
            written,
            1,
            lambda: seconds_of(lambda: weir.write_deltalake(written, rows, threads=THREADS)),
        )[0],
        lambda: anew(
            scratch / "other",
            1,
            lambda: seconds_of_command(
                "write", scratch / "other", "--source", stream, "--source-format", "arrow"
            ),
        )[0],
    )
    check(fingerprint_of(command, str(written)), tables / "plain")
    shutil.rmtree(written)

    changes, last = parquet.read_table(source), {}

    def on_a_copy(name: str, work: Callable[[Path], float]) -> float:
        [seconds], last[name] = on_copies(tables / "vectors", scratch, 1, work)
        return seconds

    row = in_turns(
        "upsert",
        lambda: on_a_copy(
            "weir",
            lambda table: seconds_of(
                lambda: upsert(weir.DeltaTable(table, threads=THREADS), changes)
            ),
        ),
        lambda: on_a_copy(
            "command",
            lambda table: seconds_of_command(
                "merge", table, "--source", source, "--keys", "l_orderkey,l_linenumber"
            ),
        ),
    )
    yield row
    seconds = min(
        on_a_copy(
            "deltalake",
            lambda table: seconds_of(lambda: upsert(deltalake.DeltaTable(table), changes)),
        )
        for _ in range(3)
    )
    for other in ("command", "deltalake"):
        check(fingerprint_of(command, str(last["weir"])), last[other])
    yield Row("upsert, the same script", row.seconds, "deltalake", seconds, LEAD_OVER_DELTALAKE)


def main() -> None:
    command, folder = sys.argv[1:]
    os.environ["TOKIO_WORKER_THREADS"] = str(THREADS)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        report = Report("python")
        for row in measure(command, Path(folder).resolve(), Path(scratch).resolve()):
            report.add(row)


if __name__ == "__main__":
    main()
