"""Prints scans inside Spark, with Weir beside stock Spark and Comet.

bench_spark.py WEIR_JAR COMET_JAR TABLES [TABLE...]

One session has both plugins, and each is switched on in turn. Comet leaves Delta scans to Spark, so
it reads the same files as plain Parquet, and only where they have no deletion vectors.
"""

import sys
import time
from pathlib import Path

from bench_report import Report, Row
from pyspark.sql import DataFrame, SparkSession
from spark_session import start_spark

# Q6 is short, and most of its time is planning, which varies.
RUNS = {"Q6": 5, "wide": 3}
TABLES = ["plain", "dv1", "dv20", "dv50", "runs"]
WARMING = {"plain": ["spark", "comet", "weir"], "dv1": ["spark", "weir"]}
# With deletion vectors. Without, the target is to be level with Comet.
TARGETS = {"Q6": 4, "wide": 5}
COMET = {
    "spark.plugins": "org.apache.spark.CometPlugin",
    "spark.shuffle.manager": "org.apache.spark.sql.comet.execution.shuffle.CometShuffleManager",
    "spark.memory.offHeap.enabled": "true",
    "spark.memory.offHeap.size": "4g",
}


def q6(rows: DataFrame) -> DataFrame:
    shipped = "l_shipdate >= date'1994-01-01' AND l_shipdate < date'1995-01-01'"
    chosen = rows.where(f"{shipped} AND l_discount BETWEEN 0.05 AND 0.07 AND l_quantity < 24")
    return chosen.selectExpr("sum(l_extendedprice * l_discount)")


def wide(rows: DataFrame) -> DataFrame:
    values = [f"length({name})" if kind == "string" else name for name, kind in rows.dtypes]
    return rows.selectExpr(*[f"max({value})" for value in values])


def measure(spark: SparkSession, engine: str, table: Path, query: str) -> tuple[float, object]:
    """The best seconds after one warming run, and the answer."""
    spark.conf.set("spark.weir.enabled", engine == "weir")
    spark.conf.set("spark.comet.enabled", engine == "comet")
    source = "parquet" if engine == "comet" else "delta"
    node = {"spark": "FileScan", "comet": "Comet", "weir": "WeirAggregate"}[engine]
    seconds = []
    for _ in range(RUNS[query] + 1):
        started = time.perf_counter()
        result = {"Q6": q6, "wide": wide}[query](spark.read.format(source).load(str(table)))
        answer = result.collect()
        seconds.append(time.perf_counter() - started)
    if node not in result._jdf.queryExecution().executedPlan().toString():
        sys.exit(f"{engine} did not run {query} on {table}")
    return min(seconds[1:]), answer


def start_with_comet(weir: str, comet: str) -> SparkSession:
    # Comet's shuffle manager must be on the class path as the JVM starts.
    settings = COMET | {"spark.driver.extraClassPath": comet, "spark.jars": weir}
    return start_spark(cores=2, settings=settings, extensions=["weir.spark.WeirExtension"])


def main() -> None:
    weir, comet, folder, *chosen = sys.argv[1:]
    spark = start_with_comet(weir, comet)
    # Otherwise whoever comes first would pay for compiling Spark's planner, or Delta's for vectors.
    for name, engines in WARMING.items():
        for engine in engines:
            measure(spark, engine, Path(folder).resolve() / name, "Q6")
    report = Report("spark")
    for query in ("Q6", "wide"):
        for name in chosen or TABLES:
            engines = ["weir", "spark", *(["comet"] if name == "plain" else [])]
            runs = {
                engine: measure(spark, engine, Path(folder).resolve() / name, query)
                for engine in engines
            }
            if any(answer != runs["spark"][1] for _, answer in runs.values()):
                sys.exit(f"the answers to {query} on {name} differ: {runs}")
            times, work = (
                {engine: seconds for engine, (seconds, _) in runs.items()},
                f"{query}, {name}",
            )
            if name == "plain":
                also = {"Spark": times["spark"]}
                report.add(
                    Row(work, times["weir"], "Comet on Parquet", times["comet"], 1, also=also)
                )
            else:
                report.add(Row(work, times["weir"], "Spark", times["spark"], TARGETS[query]))


if __name__ == "__main__":
    main()
