"""Prints AutoCDC and reads of changes beside Spark: bench_history.py WEIR TABLES scd2|changes..."""

import json
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from bench_process import RUNS, THREADS, Measured, best_of, on_copies, run_once, seconds_of
from bench_report import Report, Row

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


def row_of(work: str, runs: list[Measured], peer: str, seconds: float, target: float | None) -> Row:
    ours = best_of(runs)
    return Row(work, ours.seconds, peer, seconds, target, ours.peak_bytes)


def apply_batch(weir: str, target: Path, source: Path) -> Measured:
    options = f"--scd 2 --keys id --sequence-by seq --except-columns seq --threads {THREADS}"
    return run_once([weir, "autocdc", str(target), "--source", str(source), *options.split()])


def measure_scd2(weir: str, tables: Path, scratch: Path) -> list[tuple[str, list[Measured], Path]]:
    empty = Path(tempfile.mkdtemp(dir=scratch))
    loads, loaded = on_copies(
        empty, scratch, RUNS, lambda t: apply_batch(weir, t, tables / "customers")
    )
    batches, changed = on_copies(
        loaded, scratch, RUNS, lambda t: apply_batch(weir, t, tables / "moves")
    )
    return [("first load", loads, loaded), ("SCD2 batch", batches, changed)]


def compare_scd2(
    weir: str, tables: Path, scratch: Path, work: str, runs: list[Measured], ours: Path
) -> Row:
    from bench_peers import fingerprint_of
    from spark_session import start_spark

    spark, is_load = start_spark(THREADS), work == "first load"

    def with_spark(table: Path) -> float:
        load = f"""CREATE TABLE delta.`{table}` USING delta AS SELECT * EXCEPT (seq), seq AS __START_AT,
            bigint(NULL) AS __END_AT FROM parquet.`{tables / "customers"}`"""
        merge = MERGE.format(table=table, moves=tables / "moves", changed=CHANGED)
        return seconds_of(lambda: spark.sql(load if is_load else merge))

    start = Path(tempfile.mkdtemp(dir=scratch)) if is_load else tables / "merged"
    seconds, theirs = on_copies(start, scratch, RUNS + 1, with_spark)
    if len({fingerprint_of(weir, str(table), "--columns", STORED) for table in (ours, theirs)}) > 1:
        sys.exit(f"Spark and Weir leave different rows after the {work}")
    peer, target = ("Spark's copy", 6) if is_load else ("Spark's MERGE", 50)
    return row_of(work, runs, peer, min(seconds[1:]), target)


def changes_options(weir: str, table: Path, commits: int) -> list[str]:
    latest = json.loads(subprocess.check_output([weir, "count", table, "--json"]))["version"]
    return ["--from-version", str(latest + 1 - commits)]


def measure_changes(weir: str, tables: Path, report: Report) -> list[Measured]:
    def runs(*command: str) -> list[Measured]:
        return [
            run_once([weir, *command, "--format=null", f"--threads={THREADS}"]) for _ in range(RUNS)
        ]

    scan = best_of(runs("scan", str(tables / "plain"))).seconds
    for work, name, commits, target in [
        ("changes by row tracking", "history", 3, 1.5),
        ("the same, of a rewritten file", "history_rewritten", 1, None),
    ]:
        options = changes_options(weir, tables / name, commits)
        ours = runs("changes", str(tables / name), *options, "--compute-updates")
        # The other table's changes are compared with Spark's feed.
        if name == "history_rewritten":
            updated = run_once([weir, "count", tables / name, "--where=l_shipmode = 'DRONE'"])
            if int(ours[0].output) != 2 * int(updated.output):
                sys.exit("the changes of the rewritten file are not its updated rows")
        row = row_of(work, ours, "a full scan", scan, target)
        report.add(replace(row, is_cost=True))
    return runs(
        "changes",
        str(tables / "history"),
        *changes_options(weir, tables / "history", 3),
        "--reader=feed",
    )


def compare_feed(weir: str, table: Path, runs: list[Measured]) -> Row:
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
    return row_of("change feed", runs, f"Spark {spark.version}", seconds, 25)


def main() -> None:
    weir, folder, *chosen = sys.argv[1:]
    tables, groups = Path(folder).resolve(), chosen
    report = Report("history")
    with tempfile.TemporaryDirectory(dir=tables) as name:
        # Weir runs first, and Spark is imported only then.
        scd2 = measure_scd2(weir, tables, Path(name)) if "scd2" in groups else []
        if "changes" in groups:
            feeds = measure_changes(weir, tables, report)
            report.add(compare_feed(weir, tables / "history", feeds))
        for work in scd2:
            report.add(compare_scd2(weir, tables, Path(name), *work))


if __name__ == "__main__":
    main()
