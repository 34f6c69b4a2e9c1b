"""What Spark's change feed gives for the shared corpus. Its rows are not the project's to keep, so
each range is recorded as their number and a checksum."""

import os
import shutil
import tempfile
import zlib
from pathlib import Path
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession
from spark_session import error_class

SHARED = Path(os.environ.get("WEIR_TEST_DATA", Path(__file__).resolve().parents[2] / "shared"))


def record_range(spark: SparkSession, table: Path, start: int) -> dict[str, Any]:
    """The checksum is the sum of each row's CRC-32, with its values as text between bars."""
    case = {"table": table.name, "from": start}
    try:
        reader = spark.read.format("delta").option("readChangeFeed", "true")
        rows = reader.option("startingVersion", start).load(str(table)).drop("_commit_timestamp")
        columns = [
            "{}(`{}`)".format(
                "to_json" if kind.startswith("struct") else "string", name.replace("`", "``")
            )
            for name, kind in rows.dtypes
        ]
        texts = [
            "|".join(value or "" for value in row) for row in rows.selectExpr(*columns).collect()
        ]
    except (PySparkException, Py4JJavaError) as error:
        return case | {"error": error_class(error)}
    return case | {"rows": len(texts), "checksum": sum(zlib.crc32(t.encode()) for t in texts)}


def record_feeds(spark: SparkSession) -> list[dict[str, Any]]:
    # Some commits have timestamps of their own, which are long past any retention.
    setting = "spark.databricks.delta.vacuum.enforceTimeTravelWithinDeletedFileRetentionDuration"
    spark.conf.set(setting, "false")
    cases = []
    for table in sorted(SHARED.glob("corpus/delta/*")):
        commits = sorted(table.glob("_delta_log/" + "?" * 20 + ".json"))
        if not any("enableChangeDataFeed" in commit.read_text() for commit in commits):
            continue
        first, last = int(commits[0].stem), int(commits[-1].stem)
        with tempfile.TemporaryDirectory() as folder:
            copy = shutil.copytree(table, Path(folder) / table.name, copy_function=shutil.copyfile)
            starts = sorted({first, (first + last + 1) // 2, last})
            cases += [record_range(spark, copy, start) for start in starts]
    return cases
