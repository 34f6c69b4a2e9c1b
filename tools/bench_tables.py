"""Writes the benchmarks' tables, nearly all with Spark: bench_tables.py FOLDER."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from bench_other_writers import write_events, write_logs
from pyspark.sql import DataFrame, SparkSession, functions
from spark_session import start_spark

SCALE = 2
FILES = 8
SCATTERED = "pmod(xxhash64(l_orderkey, l_linenumber), 100) < {}"
KEYS = ("l_orderkey", "l_linenumber")

# Each copy: the table it starts from, and the rows that it deletes through deletion vectors.
COPIES = {
    "dv1": ("plain", SCATTERED.format(1)),
    "dv20": ("plain", SCATTERED.format(20)),
    "dv50": ("plain", SCATTERED.format(50)),
    "runs": ("plain", "pmod(l_orderkey div 100000, 8) <> 0"),
    "zstd_nulls_dv20": ("zstd_nulls", SCATTERED.format(20)),
    "nested_dv20": ("nested", "pmod(xxhash64(l_orderkey), 100) < 20"),
    "events_dv5": ("events", "pmod(xxhash64(id), 100) < 5"),
    "logs_dv5": ("logs", "pmod(xxhash64(id), 100) < 5"),
}
VECTORS = "delta.enableDeletionVectors = true"
TO_CHANGE = {"vectors": VECTORS, "vectors_feed": f"{VECTORS}, delta.enableChangeDataFeed = true"}

TRACKED = "delta.enableRowTracking = true"
# Each table with a history: its properties, and the statements of its last commits.
HISTORIES = {
    "history": (
        f"{TO_CHANGE['vectors_feed']}, {TRACKED}",
        [
            "UPDATE {} SET l_discount = l_discount + 0.01 WHERE l_partkey % 100 = 7",
            "UPDATE {} SET l_shipmode = 'DRONE' WHERE l_partkey % 100 = 8",
            "DELETE FROM {} WHERE l_partkey % 100 = 9",
        ],
    ),
    "history_rewritten": (
        TRACKED,
        ["UPDATE {} SET l_shipmode = 'DRONE' WHERE l_partkey % 100 = 7 AND l_orderkey < 1000000"],
    ),
}
CUSTOMERS = """SELECT id, concat('Customer ', id) AS name,
    concat('City ', pmod(xxhash64(id, {seq}), 1000)) AS city, sha1(string(id + {seq})) AS address,
    cast(pmod(xxhash64(id), 10000000) / 100 AS decimal(12,2)) AS balance, {seq}L AS seq
    FROM range(0, 5000000, {step}, {files})"""
# TPC-H's tables other than lineitem, each with its number of files.
TPCH = {
    "orders": 4,
    "partsupp": 2,
    "part": 2,
    "customer": 2,
    "supplier": 1,
    "nation": 1,
    "region": 1,
}


def generated(spark: SparkSession, table: str, files: int, folder: str) -> DataFrame:
    """A table of TPC-H, from Parquet files that it leaves in `folder`."""
    generator = Path(sys.executable).parent / "tpchgen-cli"
    options = [f"--scale-factor={SCALE}", f"--parts={files}", f"--output-dir={folder}/{table}"]
    subprocess.run([generator, "parquet", f"--tables={table}", *options], check=True)
    return spark.read.option("recursiveFileLookup", True).parquet(f"{folder}/{table}")


def with_nulls(rows: DataFrame) -> DataFrame:
    """Makes 30% of each column NULL, except for the keys, independently per column."""
    kept = "if(pmod(xxhash64(l_orderkey, l_linenumber, '{0}'), 100) < 30, NULL, {0}) AS {0}"
    return rows.select(
        [name if name in KEYS else functions.expr(kept.format(name)) for name in rows.columns]
    )


def by_order(rows: DataFrame) -> DataFrame:
    """A row for each order, with a struct, an array of numbers and an array of structs."""
    columns = [
        "struct(min(l_shipdate) AS first, max(l_shipdate) AS last, max(l_shipmode) AS mode) AS shipped",
        "collect_list(l_partkey) AS parts",
        "collect_list(struct(l_linenumber, l_quantity, l_extendedprice, l_comment)) AS items",
    ]
    return rows.repartition(FILES, KEYS[0]).groupBy(KEYS[0]).agg(*map(functions.expr, columns))


def write_table(rows: DataFrame, table: Path, codec: str) -> None:
    rows.write.format("delta").option("compression", codec).save(str(table))


def quoted(path: Path) -> str:
    return "`{}`".format(str(path).replace("`", "``"))


def copy_table(spark: SparkSession, source: Path, table: Path, properties: str) -> str:
    """Gives the copy's name in SQL."""
    shutil.copytree(source, table, copy_function=os.link)
    name = f"delta.{quoted(table)}"
    spark.sql(f"ALTER TABLE {name} SET TBLPROPERTIES ({properties})")
    return name


def write_dimension(spark: SparkSession, folder: Path) -> None:
    """The first load and a batch, as Parquet, and the table that a hand-written MERGE keeps."""
    first = spark.sql(CUSTOMERS.format(seq=1, step=1, files=FILES))
    first.write.parquet(str(folder / "customers"))
    spark.sql(CUSTOMERS.format(seq=2, step=50, files=1)).write.parquet(str(folder / "moves"))
    rows = first.selectExpr("* EXCEPT (seq)", "seq AS __START_AT", "bigint(NULL) AS __END_AT")
    writer = rows.write.format("delta").option("delta.enableDeletionVectors", "true")
    writer.save(str(folder / "merged"))


def write_upserts(spark: SparkSession, folder: Path) -> None:
    """The sources of a MERGE into lineitem, each as one file."""
    rows = spark.read.format("delta").load(str(folder / "plain"))
    rows = rows.withColumn("l_discount", functions.expr("cast(l_discount + 0.01 AS decimal(15,2))"))
    changed = rows.where("l_partkey % 100 = 7")
    new = changed.withColumn("l_orderkey", functions.expr("l_orderkey + 100000000"))
    changed.union(new).repartition(1).write.parquet(str(folder / "upsert"))
    shuffled = rows.orderBy(functions.xxhash64(*KEYS)).coalesce(1)
    shuffled.write.parquet(str(folder / "large_upsert"))


def write_tpch(spark: SparkSession, folder: Path) -> None:
    """Lineitem is `dv1`, and orders has as many of its rows deleted."""
    with tempfile.TemporaryDirectory() as scratch:
        for name, files in TPCH.items():
            write_table(generated(spark, name, files, scratch), folder / "tpch" / name, "snappy")
    orders = copy_table(spark, folder / "tpch/orders", folder / "tpch/orders_dv1", VECTORS)
    spark.sql(f"DELETE FROM {orders} WHERE pmod(xxhash64(o_orderkey), 100) < 1")


def main() -> None:
    folder = Path(sys.argv[1]).resolve()
    folder.mkdir(parents=True)
    spark = start_spark(cores=2)
    # One task, and so one file, for each generated part.
    spark.conf.set("spark.sql.files.openCostInBytes", "128m")
    with tempfile.TemporaryDirectory() as scratch:
        lineitem = generated(spark, "lineitem", FILES, scratch)
        write_table(lineitem, folder / "plain", "snappy")
        write_table(with_nulls(lineitem), folder / "zstd_nulls", "zstd")
        write_table(by_order(lineitem), folder / "nested", "snappy")
    write_events(folder / "events")
    write_logs(folder / "logs")
    # Spark's vectorized reader, which would compute them, lacks BYTE_STREAM_SPLIT.
    spark.sql(f"CONVERT TO DELTA parquet.{quoted(folder / 'logs')} NO STATISTICS")
    for name, (source, condition) in COPIES.items():
        table = copy_table(spark, folder / source, folder / name, VECTORS)
        spark.sql(f"DELETE FROM {table} WHERE {condition}")
    for name, properties in TO_CHANGE.items():
        copy_table(spark, folder / "plain", folder / name, properties)
    for name, (properties, statements) in HISTORIES.items():
        table = copy_table(spark, folder / "plain", folder / name, properties)
        for statement in statements:
            spark.sql(statement.format(table))
    write_dimension(spark, folder)
    write_upserts(spark, folder)
    write_tpch(spark, folder)


if __name__ == "__main__":
    main()
