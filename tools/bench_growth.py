"""Prints what ten times the input costs: bench_growth.py WEIR [WHAT GROWS]...

A command is timed with the default memory limit, and its peak is of one more run under a small one.
Each result is counted against the input.
"""

import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

from bench_process import RUNS, THREADS, Measured, best_of, on_copies, run_once
from bench_report import Report, Row

LIMIT_BYTES = 256_000_000
MOST_GROWTH = 12
# The larger size of each.
SIZES = {"rows": 10**7, "files": 10**4, "commits": 10**4, "columns": 10**3, "versions": 10**6}
AUTOCDC = "autocdc {table} --scd 2 --keys id --sequence-by seq --source"
# Each command: the table that it starts from, its arguments, and the share of the input's rows
# that the table then has.
COMMANDS = {
    "scan": ("table", "scan {table} --format null", 1),
    "update": ("table", "update {table} --set c0=c0+1 --where seq%10=1", 1),
    "delete": ("table", "delete {table} --where seq%10=1", 0.9),
    "changes": ("table", "changes {table} --from-version 0 --reader feed --format null", 1),
    "tracked changes": ("updated", "changes {table} --from-version 1 --format null", 1),
    "optimize": ("updated", "optimize {table} --purge", 1),
    "vacuum": ("updated", "vacuum {table} --retain-hours 0 --no-retention-check", 1),
    "skew": ("table", "skew {table} --by id", 1),
    "first load": ("empty", AUTOCDC + " {folder}/table", 1),
    "late batch": ("loaded", AUTOCDC + " {folder}/late.parquet", 1.1),
}
# The commands whose results later ones start from.
MAKES = {"update": "updated", "first load": "loaded"}
ONLY_FOR = {"versions": ["first load", "late batch"]}


def measure(weir: str, what: str, size: int, folder: Path) -> dict[str, Measured]:
    writer = Path(__file__).with_name("bench_growth_tables.py")
    rows = int(subprocess.check_output([sys.executable, writer, what, str(size), folder]))
    (folder / "empty").mkdir()

    def run(line: str, table: Path) -> Measured:
        return run_once([weir, *(word.format(table=table, folder=folder) for word in line.split())])

    measured = {}
    for name in ONLY_FOR.get(what, COMMANDS):
        start, line, share = COMMANDS[name]

        plain = f"{line} --threads={THREADS}"
        runs, result = on_copies(folder / start, folder, RUNS, partial(run, plain))
        [limited], other = on_copies(
            folder / start, folder, 1, partial(run, f"{plain} --memory-limit={LIMIT_BYTES}")
        )
        if {int(run("scan {table} --format=null", t).output) for t in (result, other)} != {
            round(rows * share)
        }:
            sys.exit(f"{name} leaves the wrong number of rows with {size} {what}")
        if name in MAKES:
            result.rename(folder / MAKES[name])
        measured[name] = replace(best_of(runs), peak_bytes=limited.peak_bytes)
    return measured


def main() -> None:
    weir, *chosen = sys.argv[1:]
    report = Report("growth")
    for what in chosen or SIZES:
        results = []
        for size in (SIZES[what] // 10, SIZES[what]):
            with tempfile.TemporaryDirectory() as folder:
                results.append(measure(weir, what, size, Path(folder)))
        for name, large in results[1].items():
            work, small = f"{SIZES[what]:,} {what}: {name}", results[0][name].seconds
            row = Row(work, large.seconds, "a tenth", small, MOST_GROWTH, is_cost=True)
            row.peak_bytes, row.most_bytes = large.peak_bytes, LIMIT_BYTES * 6 // 5
            report.add(row)


if __name__ == "__main__":
    main()
