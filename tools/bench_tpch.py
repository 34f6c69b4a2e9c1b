"""Prints TPC-H inside Spark, with Weir alone and with Comet, beside stock Spark and Comet on Parquet.

bench_tpch.py WEIR_JAR COMET_JAR TABLES [RUNS]

Every answer from Delta tables must be stock Spark's, with AQE and without. Comet on Parquet applies no
deletion vectors, so its answers differ.
"""

import sys
import time
from pathlib import Path

from bench_report import Report, Row
from bench_spark import start_with_comet
from bench_tables import TPCH
from pyspark.sql import SparkSession

QUERIES = (Path(__file__).parent / "tpch.sql").read_text().split(";")[:-1]
# Each engine: whether Weir is on, whether Comet is, and the format that it reads.
ENGINES = {
    "Spark": (False, False, "delta"),
    "Weir": (True, False, "delta"),
    "Weir with Comet": (True, True, "delta"),
    "Comet on Parquet": (False, True, "parquet"),
}
# No query may take more than this times as long as in stock Spark.
MOST_COST = 1.05


def switch_to(spark: SparkSession, engine: str, tables: Path) -> None:
    weir, comet, source = ENGINES[engine]
    spark.conf.set("spark.weir.enabled", weir)
    spark.conf.set("spark.comet.enabled", comet)
    folders = {name: f"tpch/{name}" for name in TPCH} | {"lineitem": "plain"}
    if source == "delta":
        folders |= {"lineitem": "dv1", "orders": "tpch/orders_dv1"}
    for name, folder in folders.items():
        spark.read.format(source).load(str(tables / folder)).createOrReplaceTempView(name)


def run(spark: SparkSession, query: str) -> tuple[float, object]:
    """The seconds, and the rows in an order that no tie decides."""
    started = time.perf_counter()
    rows = spark.sql(query).collect()
    return time.perf_counter() - started, sorted(map(repr, map(tuple, rows)))


def main() -> None:
    weir, comet, folder, *options = sys.argv[1:]
    spark, tables = start_with_comet(weir, comet), Path(folder).resolve()
    seconds: dict[str, list[float]] = {}
    expected: list[object] = []
    for engine, (is_weir, _, _) in ENGINES.items():
        switch_to(spark, engine, tables)
        # The run without AQE is not timed, and warms the JVM as Spark's first run does for Spark.
        runs = [False] * is_weir + [True] * int(options[0] if options else 3)
        for is_adaptive in runs:
            spark.conf.set("spark.sql.adaptive.enabled", is_adaptive)
            times, answers = zip(*(run(spark, query) for query in QUERIES), strict=True)
            expected = expected or list(answers)
            wrong = [f"Q{n + 1}" for n, answer in enumerate(answers) if answer != expected[n]]
            if is_weir and wrong:
                sys.exit(f"{engine} differs from Spark in {wrong}, with AQE {is_adaptive}")
            if is_adaptive:
                seconds[engine] = list(map(min, times, seconds.get(engine, times)))

    print(f"\nquery {' '.join(f'{engine:>17}' for engine in seconds)}")
    for number, row in enumerate(zip(*seconds.values(), strict=True), 1):
        print(f"Q{number:<4} {' '.join(f'{own * 1000:17.0f}' for own in row)}")
    report, total = Report("tpch"), {engine: sum(own) for engine, own in seconds.items()}
    report.add(Row("TPC-H, Weir alone", total["Weir"], "Spark", total["Spark"], 2))
    ours, theirs = total["Weir with Comet"], total["Comet on Parquet"]
    report.add(Row("TPC-H, Weir with Comet", ours, "Comet on Parquet", theirs, 1))
    for engine in ("Weir", "Weir with Comet"):
        pairs = zip(seconds[engine], seconds["Spark"], strict=True)
        ours, theirs = max(pairs, key=lambda pair: pair[0] / pair[1])
        report.add(
            Row(f"its worst query, {engine}", ours, "Spark", theirs, MOST_COST, is_cost=True)
        )


if __name__ == "__main__":
    main()
