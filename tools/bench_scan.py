"""Prints Weir's scans beside its peers': bench_scan.py BINARIES TABLES [TABLE]..."""

import json
import os
import subprocess
import sys
from pathlib import Path

from bench_process import THREADS, Measured, best_of, run_once
from bench_report import Report, Row

# A scan is short enough for one busy moment of the machine to spoil several runs.
RUNS = 5
MOST_BYTES = 256_000_000
# Each table with scattered deletions, and the same table without them.
WITHOUT_VECTORS = dict.fromkeys(["dv1", "dv20", "dv50"], "plain") | {
    "zstd_nulls_dv20": "zstd_nulls",
    "nested_dv20": "nested",
    "events_dv5": "events",
    "logs_dv5": "logs",
}
Q6 = ["l_shipdate", "l_discount", "l_quantity", "l_extendedprice"]


def lineitem(scattered: float) -> dict[str, float]:
    return (
        {"plain": 1.8}
        | dict.fromkeys(["dv1", "dv20", "dv50"], scattered)
        | {"runs": 8}
        | other("zstd_nulls")
    )


def other(*tables: str) -> dict[str, float]:
    deleted = {whole: name for name, whole in WITHOUT_VECTORS.items()}
    return {
        name: target for table in tables for name, target in [(table, 1.6), (deleted[table], 2.5)]
    }


# Each projection: its columns, and the tables to read with their targets.
PROJECTIONS: dict[str, tuple[list[str], dict[str, float]]] = {
    "16 columns": ([], lineitem(2.75)),
    "4 columns": (Q6, lineitem(3)),
    "all columns": ([], other("nested", "events", "logs")),
}


def scan(weir: Path, table: Path | str, columns: list[str], threads: int) -> Measured:
    command = [str(weir), "scan", str(table), "--format", "null", "--threads", str(threads)]
    return run_once(command + (["--columns", ",".join(columns)] if columns else []))


def take_turns(
    weir: Path, table: Path | str, columns: list[str]
) -> tuple[Measured, dict[str, float]]:
    """Returns Weir's best run, and each peer's best seconds. They take turns, so that a slow spell hits all."""
    script = Path(__file__).with_name("bench_peers.py")
    threads = {"POLARS_MAX_THREADS": str(THREADS), "TOKIO_WORKER_THREADS": str(THREADS)}
    ours, theirs = [], []
    with subprocess.Popen(
        [sys.executable, script, weir, table, *columns],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | threads,
    ) as peers:
        assert peers.stdin and peers.stdout
        for _ in range(RUNS + 1):
            print(file=peers.stdin, flush=True)
            theirs.append(json.loads(peers.stdout.readline()))
            ours.append(scan(weir, table, columns, THREADS))
    if peers.returncode != 0:
        sys.exit(f"the peers failed on {table}")
    # The first turn only warms the peers' process.
    return best_of(ours[1:]), {peer: min(turn[peer] for turn in theirs[1:]) for peer in theirs[0]}


def against_peers(weir: Path, table: Path | str, label: str) -> Row:
    columns, targets = PROJECTIONS[label]
    ours, peers = take_turns(weir, table, columns)
    fastest = min(peers, key=peers.__getitem__)
    name = Path(table).name
    row = Row(f"{name}, {label}", ours.seconds, fastest, peers.pop(fastest), also=peers)
    row.target, row.peak_bytes, row.most_bytes = targets[name], ours.peak_bytes, MOST_BYTES
    return row


def against_stock_reader(weir: Path, table: Path, label: str) -> Row:
    columns = PROJECTIONS[label][0]
    yardsticks = weir.with_name("weir-yardsticks")
    stock = json.loads(subprocess.check_output([yardsticks, table, str(RUNS), *columns]))
    ours = best_of([scan(weir, table, columns, 1) for _ in range(RUNS)])
    if int(ours.output) != stock["rows"]:
        sys.exit(f"the stock reader and Weir count different rows in {table}")
    row = Row(f"{table.name}, {label}", ours.seconds, "stock reader", stock["stock"])
    row.target, row.also = (
        1.3 if table.name in [*WITHOUT_VECTORS, "runs"] else None,
        {"floor": stock["floor"]},
    )
    return row


def against_plain(weir: Path, table: Path, label: str) -> Row:
    """The two take turns, since a few percent is less than the machine drifts."""
    columns, tables = PROJECTIONS[label][0], (table, table.with_name(WITHOUT_VECTORS[table.name]))
    turns = [[scan(weir, each, columns, 1) for each in tables] for _ in range(2 * RUNS)]
    ours, plain = (best_of(runs).seconds for runs in zip(*turns, strict=True))
    return Row(f"{table.name}, {label}", ours, tables[1].name, plain, 1.05, is_cost=True)


def main() -> None:
    binaries, folder, *chosen = sys.argv[1:]
    cells = [
        (name, label)
        for label, (_, targets) in PROJECTIONS.items()
        for name in targets
        if name in chosen or not chosen
    ]
    for group, measure, wanted in [
        ("scan", against_peers, cells),
        ("one-thread", against_stock_reader, cells),
        ("vector-cost", against_plain, [cell for cell in cells if cell[0] in WITHOUT_VECTORS]),
    ]:
        report = Report(group)
        for name, label in wanted:
            report.add(measure(Path(binaries) / "weir", Path(folder) / name, label))


if __name__ == "__main__":
    main()
