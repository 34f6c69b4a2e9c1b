"""Prints how small batches fare over a long time, with upkeep between them: bench_upkeep.py WEIR."""

import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from bench import THREADS, print_row, run_once

HEADER = ["Batches", "Mean time", "Mean upkeep", "Most live files", "Most files on disk", "Rows"]
BATCHES, GROUP, UPKEEP_EVERY, EVENTS, CUSTOMERS = 2000, 100, 50, 100, 200_000


def land(folder: Path, number: int) -> None:
    """The first file has every customer. Later keys are scattered, so that no file can be skipped."""
    keys = random.Random(number).sample(range(CUSTOMERS), EVENTS if number else CUSTOMERS)
    lines = [f"{key},Customer {key},City {number % 3},{number}" for key in keys]
    (folder / f"{number}.csv").write_text("\n".join(["id,name,city,seq", *lines]))


def main() -> None:
    weir = sys.argv[1]
    print(f"Milliseconds. {EVENTS} events in a batch, and upkeep after every {UPKEEP_EVERY}.\n")
    print_row(HEADER, HEADER)
    print_row(["---:"] * len(HEADER), HEADER)
    with tempfile.TemporaryDirectory() as table, tempfile.TemporaryDirectory() as landing:

        def seconds(command: str, options: str) -> float:
            return run_once(
                [weir, command, table, *options.split(), f"--threads={THREADS}"]
            ).seconds

        def batch(number: int) -> float:
            land(Path(landing), number)
            options = "--new-files --scd 2 --keys id --sequence-by seq --except-columns seq"
            return seconds("autocdc", f"--source {landing} {options}")

        batch(0)
        for first in range(1, BATCHES, GROUP):
            batches, upkeep, live, stored = 0.0, 0.0, 0, 0
            for number in range(first, first + GROUP):
                batches += batch(number)
                if number % UPKEEP_EVERY == 0:
                    found = json.loads(subprocess.check_output([weir, "inspect", table, "--json"]))
                    paths = [
                        path for path in Path(table).rglob("*") if "_delta_log" not in path.parts
                    ]
                    live, stored = max(live, found["files"]), max(stored, len(paths))
                    upkeep += seconds("optimize", "--purge")
                    upkeep += seconds("vacuum", "--retain-hours 0 --no-retention-check")
            if first in (1, BATCHES // 2 + 1, BATCHES - GROUP + 1):
                means = [
                    f"{batches * 1000 / GROUP:.0f}",
                    f"{upkeep * 1000 * UPKEEP_EVERY / GROUP:.0f}",
                ]
                rows = subprocess.check_output([weir, "count", table], text=True).strip()
                print_row([f"{first}-{number}", *means, str(live), str(stored), rows], HEADER)


if __name__ == "__main__":
    main()
