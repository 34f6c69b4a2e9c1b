"""Prints Weir's scans beside its peers: bench.py BINARIES TABLES [TABLE]...

The peers run in processes of their own. Were they loaded here, each child would inherit their
memory as its peak.
"""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

RUNS = 3
THREADS = 2
TABLES = ["plain", "dv1", "dv20", "dv50", "runs", "zstd_nulls", "zstd_nulls_dv20"]
PROJECTIONS: dict[str, list[str]] = {
    "16": [],
    "4": ["l_shipdate", "l_discount", "l_quantity", "l_extendedprice"],
}
# The leads that are aimed at, with 16 columns and with 4.
TARGETS = {"plain": ("1.25x", "1.25x"), "runs": ("5x", "5x")}
TARGETS |= dict.fromkeys(["dv1", "dv20", "dv50"], ("1.75x", "2.5x"))
HEADER = [
    *["Table", "Columns", "Weir", "polars", "delta-rs", "Lead", "Target", "Peak MB"],
    *["Weir, 1 thread", "Stock reader", "Floor", "Lead, 1 thread"],
]


@dataclass
class Measured:
    seconds: float
    peak_bytes: int
    output: bytes


def run_once(command: list[str]) -> Measured:
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        if status != 0 or process.stdout is None:
            sys.exit(f"{command} failed")
        return Measured(seconds, usage.ru_maxrss * 1024, process.stdout.read())


def measure_weir(weir: Path, table: Path, columns: list[str], threads: int) -> Measured:
    command = [str(weir), "scan", str(table), "--format", "null", "--threads", str(threads)]
    command += ["--columns", ",".join(columns)] if columns else []
    runs = [run_once(command) for _ in range(RUNS)]
    return Measured(min(r.seconds for r in runs), max(r.peak_bytes for r in runs), runs[0].output)


def json_from(command: list[str | Path]) -> dict[str, float]:
    threads = {"POLARS_MAX_THREADS": str(THREADS), "TOKIO_WORKER_THREADS": str(THREADS)}
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True, env=os.environ | threads)
    result: dict[str, float] = json.loads(output.stdout)
    return result


def measure_row(binaries: Path, table: Path, columns: list[str]) -> list[str]:
    weir, job = binaries / "weir", [str(table), str(RUNS), *columns]
    peers = json_from([sys.executable, Path(__file__).with_name("bench_peers.py"), weir, *job])
    both = measure_weir(weir, table, columns, THREADS)
    yardsticks = json_from([binaries / "weir-yardsticks", *job])
    single = measure_weir(weir, table, columns, 1)
    if not int(both.output) == int(single.output) == yardsticks["rows"]:
        sys.exit(f"the stock reader and Weir count different rows in {table}")
    return [
        *[f"{s * 1000:.0f}" for s in (both.seconds, peers["polars"], peers["delta-rs"])],
        f"{min(peers.values()) / both.seconds:.2f}x",
        TARGETS.get(table.name, ("", ""))[bool(columns)],
        f"{both.peak_bytes / 1e6:.0f}",
        *[f"{s * 1000:.0f}" for s in (single.seconds, yardsticks["stock"], yardsticks["floor"])],
        f"{yardsticks['stock'] / single.seconds:.2f}x",
    ]


def print_row(cells: list[str], header: list[str] = HEADER) -> None:
    widths = [max(map(len, TABLES)), *[max(len(title), 5) for title in header[1:]]]
    padded = [cell.rjust(width) for cell, width in zip(cells, widths, strict=True)]
    print(f"| {' | '.join(padded)} |", flush=True)


def main() -> None:
    binaries, folder, *chosen = sys.argv[1:]
    print(f"Milliseconds, best of {RUNS}. A lead is over the fastest peer, or the stock reader.\n")
    print_row(HEADER)
    print_row(["---:"] * len(HEADER))
    for label, columns in PROJECTIONS.items():
        for table in chosen or TABLES:
            print_row([table, label, *measure_row(Path(binaries), Path(folder) / table, columns)])


if __name__ == "__main__":
    main()
