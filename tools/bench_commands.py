"""Prints commands inside Spark, with Weir beside stock Spark: bench_commands.py JAR TABLES WORK..."""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench_history import CHANGED, MERGE, STORED
from bench_merge import UPSERT
from bench_peers import best_seconds
from bench_process import RUNS, THREADS, on_copies, seconds_of
from bench_report import Report, Row
from bench_writes import WORKS
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.functions import col
from spark_session import start_spark

# Each work: its name in the report, its peer, and its target.
ROWS: dict[str, tuple[str, str, float]] = {
    "update": ("update", "Spark", 5),
    "rewrite": ("rewrite", "Spark", 15),
    "delete": ("delete", "Spark", 3),
    "upsert": ("upsert", "Spark", 8),
    "scd2": ("SCD2 batch", "Spark's MERGE", 12),
    "history": ("changes by row tracking", "Delta's reader", 200),
    "join": ("join with the counter", "without", 1.05),
}
# Runs of one join vary by more than the counter may cost, so the two joins take many turns.
JOIN_TURNS = 8
AUTOCDC = {"scd": "2", "keys": "id", "sequenceBy": "seq", "exceptColumns": "seq"}

# Seconds, and a fingerprint of the result.
Result = tuple[float, object]


def fingerprint(rows: DataFrame) -> object:
    return rows.selectExpr("count(*)", "sum(decimal(hash(*)))").collect()


def on_table(
    spark: SparkSession,
    source: Path,
    scratch: Path,
    work: Callable[[Path], object],
    columns: str = "*",
) -> Result:
    """The first run only warms the process."""
    seconds, table = on_copies(
        source, scratch, RUNS + 1, lambda copy: seconds_of(lambda: work(copy))
    )
    return min(seconds[1:]), fingerprint(spark.sql(f"SELECT {columns} FROM delta.`{table}`"))


def statement(name: str, spark: SparkSession, tables: Path, scratch: Path, native: bool) -> Result:
    work = WORKS[name]
    return on_table(
        spark,
        tables / work.table,
        scratch,
        lambda table: spark.sql(work.sql.format(table=f"delta.`{table}`")),
    )


def upsert(spark: SparkSession, tables: Path, scratch: Path, native: bool) -> Result:
    def merge(table: Path) -> None:
        spark.sql(UPSERT.format(table=table, source=tables / "upsert"))

    return on_table(spark, tables / "vectors", scratch, merge)


def scd2(spark: SparkSession, tables: Path, scratch: Path, native: bool) -> Result:
    def apply(source: str, table: Path) -> None:
        events = spark.read.parquet(str(tables / source))
        events.write.format("weir-autocdc").options(**AUTOCDC).save(str(table))

    def merge(table: Path) -> None:
        spark.sql(MERGE.format(table=table, moves=tables / "moves", changed=CHANGED))

    if not native:
        return on_table(spark, tables / "merged", scratch, merge, STORED)
    apply("customers", scratch / "loaded")
    return on_table(spark, scratch / "loaded", scratch, partial(apply, "moves"), STORED)


def drain(query: DataFrame) -> None:
    query.write.format("noop").mode("append").save()


def history(spark: SparkSession, tables: Path, scratch: Path, native: bool) -> Result:
    """It needs Spark 4.2. Delta's reader takes minutes, so it runs once, after its feed has warmed the JVM."""
    table = tables / "history"
    start = max(int(commit.stem) for commit in table.glob("_delta_log/*.json")) - 2

    def read(source: str, option: str) -> DataFrame:
        return (
            spark.read.format(source).option(option, True).load(str(table), startingVersion=start)
        )

    if native:
        ours = partial(read, "weir-changes", "computeUpdates")
        return best_seconds(lambda: fingerprint(ours()), RUNS), fingerprint(ours())
    best_seconds(lambda: drain(read("delta", "readChangeFeed")), RUNS)
    spark.conf.set("spark.databricks.delta.changelogV2.enabled", True)
    rows = spark.sql(
        f"SELECT * FROM delta.`{table}` CHANGES FROM VERSION {start} WITH (computeUpdates = 'true')"
    ).select(read("delta", "readChangeFeed").columns)
    found: list[object] = []
    return seconds_of(lambda: found.append(fingerprint(rows))), found[0]


def join(spark: SparkSession, tables: Path, scratch: Path, native: bool) -> Result:
    """Scans are Spark's in both, so the counter is the only difference."""
    spark.conf.set("spark.weir.scan.enabled", False)
    items = (
        spark.read.format("delta")
        .load(str(tables / "plain"))
        .select("l_partkey", "l_extendedprice")
    )
    joined = items.join(
        spark.read.parquet(str(tables / "customers")).select("id", "city"),
        items.l_partkey == col("id"),
    )
    query = joined.hint("inline_columns_count") if native else joined
    if ("WeirKeyCount" in query._jdf.queryExecution().executedPlan().toString()) != native:
        sys.exit("the counter is not where it should be")
    seconds = seconds_of(lambda: drain(query))
    found = fingerprint(query)
    spark.conf.unset("spark.weir.scan.enabled")
    return seconds, found


def main() -> None:
    jar, folder, *chosen = sys.argv[1:]
    spark = start_spark(THREADS, {"spark.jars": jar}, ["weir.spark.WeirExtension"])
    works: dict[str, Callable[[SparkSession, Path, Path, bool], Result]] = {
        name: partial(statement, name) for name in ("update", "rewrite", "delete")
    }
    works |= {"upsert": upsert, "scd2": scd2, "history": history, "join": join}
    report = Report("commands")
    for name in chosen:
        results = []
        for native in (False, True) * (JOIN_TURNS if name == "join" else 1):
            spark.conf.set("spark.weir.enabled", native)
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                results.append(
                    works[name](spark, Path(folder).resolve(), Path(scratch).resolve(), native)
                )
        theirs, ours = (min(seconds for seconds, _ in results[side::2]) for side in (0, 1))
        if any(found != results[0][1] for _, found in results):
            sys.exit(f"Weir and Spark differ in {name}")
        work, peer, target = ROWS[name]
        report.add(Row(work, ours, peer, theirs, target, is_cost=name == "join"))


if __name__ == "__main__":
    main()
