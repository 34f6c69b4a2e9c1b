"""Prints AutoCDC and reads of changes beside Spark: bench_history.py WEIR TABLES [scd2] [changes]."""

import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from bench import RUNS, THREADS, Measured, print_row, run_once
from bench_writes import on_copies, seconds_of

HEADER = ["Work", "Weir", "Peak MB", "Compared with", "Its time", "Lead", "Target"]
TARGETS = {"SCD2 batch": "20x", "Tracked": "1x", "Feed": "20x"}
SMALL_BATCHES, SMALL_ROWS, CUSTOMERS = 200, 1000, 5_000_000
STORED = "id,name,city,address,balance,__START_AT,__END_AT"
# Each changed row comes twice: with its key, to close the open row, and without, to be inserted.
MERGE = """MERGE INTO delta.`{table}` t USING (
      SELECT id AS merge_key, * FROM parquet.`{moves}`
      UNION ALL SELECT NULL, s.* FROM parquet.`{moves}` s JOIN delta.`{table}` t
      ON s.id = t.id AND t.__END_AT IS NULL AND ({changed})
    ) s ON t.id = s.merge_key AND t.__END_AT IS NULL
    WHEN MATCHED AND ({changed}) THEN UPDATE SET __END_AT = s.seq
    WHEN NOT MATCHED THEN INSERT (id, name, city, address, balance, __START_AT, __END_AT)
      VALUES (s.id, s.name, s.city, s.address, s.balance, s.seq, NULL)"""
CHANGED = "(s.name, s.city, s.address, s.balance) <> (t.name, t.city, t.address, t.balance)"


def print_result(work: str, runs: list[Measured], peer: str, seconds: float) -> None:
    best, peak = min(run.seconds for run in runs), max(run.peak_bytes for run in runs)
    times = [f"{best * 1000:.0f}", f"{peak / 1e6:.0f}", peer, f"{seconds * 1000:.0f}"]
    print_row([work, *times, f"{seconds / best:.2f}x", TARGETS.get(work, "")], HEADER)


def apply_batch(weir: str, target: Path, source: Path) -> Measured:
    options = f"--scd 2 --keys id --sequence-by seq --except-columns seq --threads {THREADS}"
    return run_once([weir, "autocdc", str(target), "--source", str(source), *options.split()])


def small_batch(folder: Path, number: int) -> Path:
    """Its keys are scattered, so that no file can be skipped."""
    keys = random.Random(number).sample(range(CUSTOMERS), SMALL_ROWS)
    lines = [
        f"{key},Customer {key},City {number},Street {number},1.50,{number + 1}" for key in keys
    ]
    (folder / "small.csv").write_text("\n".join(["id,name,city,address,balance,seq", *lines]))
    return folder / "small.csv"


def measure_scd2(weir: str, tables: Path, scratch: Path) -> list[tuple[str, list[Measured], Path]]:
    empty = Path(tempfile.mkdtemp(dir=scratch))
    loads, loaded = on_copies(
        empty, scratch, RUNS, lambda t: apply_batch(weir, t, tables / "customers")
    )
    batches, changed = on_copies(
        loaded, scratch, RUNS, lambda t: apply_batch(weir, t, tables / "moves")
    )
    source = small_batch(scratch, 1)
    firsts, aged = on_copies(loaded, scratch, RUNS, lambda t: apply_batch(weir, t, source))
    for number in range(2, SMALL_BATCHES):
        apply_batch(weir, aged, small_batch(scratch, number))
    source = small_batch(scratch, SMALL_BATCHES)
    lasts, _ = on_copies(aged, scratch, RUNS, lambda t: apply_batch(weir, t, source))
    print_result(
        f"Small batch {SMALL_BATCHES}", lasts, "The first", min(run.seconds for run in firsts)
    )
    return [("First load", loads, loaded), ("SCD2 batch", batches, changed)]


def compare_scd2(
    weir: str, tables: Path, scratch: Path, work: str, runs: list[Measured], ours: Path
) -> None:
    from bench_peers import fingerprint_of
    from spark_session import start_spark

    spark, is_load = start_spark(THREADS), work == "First load"

    def with_spark(table: Path) -> float:
        load = f"""CREATE TABLE delta.`{table}` USING delta AS SELECT * EXCEPT (seq), seq AS __START_AT,
            bigint(NULL) AS __END_AT FROM parquet.`{tables / "customers"}`"""
        merge = MERGE.format(table=table, moves=tables / "moves", changed=CHANGED)
        return seconds_of(lambda: spark.sql(load if is_load else merge))

    start = Path(tempfile.mkdtemp(dir=scratch)) if is_load else tables / "merged"
    seconds, theirs = on_copies(start, scratch, RUNS + 1, with_spark)
    if len({fingerprint_of(weir, str(table), "--columns", STORED) for table in (ours, theirs)}) > 1:
        sys.exit(f"Spark and Weir leave different rows after the {work}")
    print_result(work, runs, "Spark's copy" if is_load else "Spark's MERGE", min(seconds[1:]))


def changes_options(weir: str, table: Path, commits: int) -> list[str]:
    latest = json.loads(subprocess.check_output([weir, "count", table, "--json"]))["version"]
    return ["--from-version", str(latest + 1 - commits)]


def measure_changes(weir: str, tables: Path) -> list[Measured]:
    def runs(*command: str) -> list[Measured]:
        return [
            run_once([weir, *command, "--format=null", f"--threads={THREADS}"]) for _ in range(RUNS)
        ]

    scan = min(run.seconds for run in runs("scan", str(tables / "plain")))
    for work, name, commits in [
        ("Tracked", "history", 3),
        ("Rewritten file", "history_rewritten", 1),
    ]:
        options = changes_options(weir, tables / name, commits)
        print_result(
            work,
            runs("changes", str(tables / name), *options, "--compute-updates"),
            "3 full scans",
            3 * scan,
        )
    return runs(
        "changes",
        str(tables / "history"),
        *changes_options(weir, tables / "history", 3),
        "--reader=feed",
    )


def compare_feed(weir: str, table: Path, runs: list[Measured]) -> None:
    from bench_peers import best_seconds, fingerprint, fingerprint_of
    from spark_session import start_spark

    spark, options = start_spark(THREADS), changes_options(weir, table, 3)

    feed = (
        spark.read.format("delta")
        .option("readChangeFeed", "true")
        .option("startingVersion", options[1])
    )
    seconds = best_seconds(
        lambda: feed.load(str(table)).write.format("noop").mode("append").save(), RUNS
    )
    rows = feed.load(str(table)).drop("_commit_timestamp")
    options += ["--columns", ",".join(rows.columns)]
    ours = [
        fingerprint_of(weir, str(table), *options, mode, command="changes")
        for mode in ("--reader=feed", "--compute-updates")
    ]
    if ours != [fingerprint([rows.toArrow()])] * 2:
        sys.exit("Spark's feed and Weir's changes differ")
    print_result("Feed", runs, "Spark's feed", seconds)


def main() -> None:
    weir, folder, *chosen = sys.argv[1:]
    tables, groups = Path(folder).resolve(), chosen or ["scd2", "changes"]
    print(f"Milliseconds, best of {RUNS}.\n")
    print_row(HEADER, HEADER)
    print_row(["---:"] * len(HEADER), HEADER)
    with tempfile.TemporaryDirectory(dir=tables) as name:
        # Weir runs first, while this process is small: a child inherits its parent's memory as its peak.
        scd2 = measure_scd2(weir, tables, Path(name)) if "scd2" in groups else []
        if "changes" in groups:
            compare_feed(weir, tables / "history", measure_changes(weir, tables))
        for work in scd2:
            compare_scd2(weir, tables, Path(name), *work)


if __name__ == "__main__":
    main()
