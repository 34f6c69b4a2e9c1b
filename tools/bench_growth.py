"""Prints what ten times the input costs: bench_growth.py WEIR [WHAT GROWS]...

A command is timed with the default memory limit, and its peak is of one more run under a small one.
Each result is counted against the input.
"""

import re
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
# Each command: the table that it starts from, and its arguments. Then, as shares of the input's
# rows, those that the table has afterwards and a number that the command must print.
COMMANDS = {
    "scan": ("table", "scan {table} --format null", 1, 1),
    "update": ("table", "update {table} --set c0=c0+1 --where seq%10=1 --json", 1, 0.1),
    "delete": ("table", "delete {table} --where seq%10=1 --json", 0.9, 0.1),
    "changes": ("table", "changes {table} --from-version 0 --reader feed --format null", 1, 1),
    "tracked changes": (
        "updated",
        "changes {table} --from-version {commits} --format null",
        1,
        0.2,
    ),
    "optimize": ("updated", "optimize {table} --purge", 1, None),
    "vacuum": ("updated", "vacuum {table} --retain-hours 0 --no-retention-check", 1, None),
    "skew": ("table", "skew {table} --by id --json", 1, 1),
    "first load": ("empty", AUTOCDC + " {folder}/table --json", 1, 1),
    "late batch": ("loaded", AUTOCDC + " {folder}/late.parquet --json", 1.1, 0.1),
    "forget": ("loaded", "forget {table} --keys-from {folder}/late.parquet --json", 0.9, 0.1),
}
# The commands whose results later ones start from.
MAKES = {"update": "updated", "first load": "loaded"}
ONLY_FOR = {"versions": ["first load", "late batch"]}


def limit_bytes(what: str) -> int:
    """A key's versions cannot spill, and a million of them are refused under the usual limit."""
    return 4 * LIMIT_BYTES if what == "versions" else LIMIT_BYTES


def measure(weir: str, what: str, size: int, folder: Path) -> dict[str, Measured]:
    writer = Path(__file__).with_name("bench_growth_tables.py")
    rows = int(subprocess.check_output([sys.executable, writer, what, str(size), folder]))
    (folder / "empty").mkdir()

    commits = size if what == "commits" else 1

    def run(line: str, table: Path) -> Measured:
        return run_once(
            [
                weir,
                *(
                    word.format(table=table, folder=folder, commits=commits)
                    for word in line.split()
                ),
            ]
        )

    measured = {}
    for name in ONLY_FOR.get(what, COMMANDS):
        start, line, share, printed = COMMANDS[name]

        plain = f"{line} --threads={THREADS}"
        runs, result = on_copies(folder / start, folder, RUNS, partial(run, plain))
        limit = f"--memory-limit={limit_bytes(what)}"
        [limited], other = on_copies(folder / start, folder, 1, partial(run, f"{plain} {limit}"))
        if {int(run("scan {table} --format=null", t).output) for t in (result, other)} != {
            round(rows * share)
        }:
            sys.exit(f"{name} leaves the wrong number of rows with {size} {what}")
        if printed and not re.search(rb"\b%d\b" % round(rows * printed), runs[0].output):
            sys.exit(f"{name} with {size} {what} printed {runs[0].output!r}")
        if name in MAKES:
            result.rename(folder / MAKES[name])
        # A scan must be small without being told to.
        peak = best_of(runs if name == "scan" else [limited]).peak_bytes
        measured[name] = replace(best_of(runs), peak_bytes=peak)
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
            row.peak_bytes = large.peak_bytes
            row.most_bytes = LIMIT_BYTES if name == "scan" else limit_bytes(what) * 6 // 5
            report.add(row)


if __name__ == "__main__":
    main()
