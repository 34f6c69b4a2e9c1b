"""Prints how small batches fare over a long time, with upkeep between them: bench_upkeep.py WEIR."""

import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import mean

from bench_process import THREADS, run_once
from bench_report import Report, Row

BATCHES, GROUP, UPKEEP_EVERY, EVENTS, CUSTOMERS = 2000, 100, 50, 100, 200_000


def land(folder: Path, number: int) -> None:
    """The first file has every customer. Later keys are scattered, so that no file can be skipped."""
    keys = random.Random(number).sample(range(CUSTOMERS), EVENTS if number else CUSTOMERS)
    lines = [f"{key},Customer {key},City {number % 3},{number}" for key in keys]
    (folder / f"{number}.csv").write_text("\n".join(["id,name,city,seq", *lines]))


def main() -> None:
    weir = sys.argv[1]
    report = Report("upkeep")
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
        batches, upkeep, most_files = [], [], 0
        for number in range(1, BATCHES + 1):
            batches.append(batch(number))
            if number % UPKEEP_EVERY == 0:
                found = json.loads(subprocess.check_output([weir, "inspect", table, "--json"]))
                most_files = max(most_files, found["files"])
                purge = seconds("optimize", "--purge")
                upkeep.append(purge + seconds("vacuum", "--retain-hours 0 --no-retention-check"))
        if int(run_once([weir, "count", table, "--where=__END_AT IS NULL"]).output) != CUSTOMERS:
            sys.exit("the dimension does not have one open row for each customer")
        if most_files > 2 * UPKEEP_EVERY:
            sys.exit(f"upkeep let the dimension grow to {most_files} files")
    for work, times, count, target in [
        ("a batch", batches, GROUP, 2),
        ("optimize and vacuum", upkeep, GROUP // UPKEEP_EVERY, None),
    ]:
        report.add(
            Row(work, mean(times[-count:]), "at first", mean(times[:count]), target, is_cost=True)
        )


if __name__ == "__main__":
    main()
