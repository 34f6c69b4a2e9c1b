"""The one way that the project's scripts start Spark."""

import re
from collections.abc import Mapping, Sequence

from delta import configure_spark_with_delta_pip
from pyspark.sql import SparkSession

# For small tables, on which the JVM's optimizing compiler costs more than it saves.
QUICK = {
    # With only the first compiler, the code cache would default to 48 MB, which Spark outgrows.
    "spark.driver.extraJavaOptions": "-Duser.timezone=UTC -Xms2g -XX:+UseSerialGC "
    "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=512m",
    # VACUUM would list a table's folder in 10,000 tasks.
    "spark.sql.sources.parallelPartitionDiscovery.parallelism": "2",
    "spark.sql.codegen.cache.maxEntries": "2000",
    "spark.databricks.delta.retentionDurationCheck.enabled": "false",
}


def start_spark(
    cores: int, settings: Mapping[str, str] = {}, extensions: Sequence[str] = ()
) -> SparkSession:
    """A local session with Delta, in UTC, with ANSI mode on."""
    builder = (
        SparkSession.builder.master(f"local[{cores}]")
        .config(
            "spark.sql.extensions",
            ",".join(["io.delta.sql.DeltaSparkSessionExtension", *extensions]),
        )
        .config(
            "spark.sql.catalog.spark_catalog", "org.apache.spark.sql.delta.catalog.DeltaCatalog"
        )
        .config("spark.driver.memory", "4g")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.driver.bindAddress", "127.0.0.1")
        .config("spark.driver.extraJavaOptions", "-Duser.timezone=UTC")
        .config("spark.sql.session.timeZone", "UTC")
        .config("spark.sql.shuffle.partitions", str(cores))
        .config("spark.databricks.delta.snapshotPartitions", str(cores))
        .config("spark.ui.enabled", "false")
        .config("spark.ui.showConsoleProgress", "false")
    )
    for key, value in settings.items():
        builder = builder.config(key, value)
    spark: SparkSession = configure_spark_with_delta_pip(builder).getOrCreate()
    spark.sparkContext.setLogLevel("OFF")
    return spark


def error_class(error: Exception) -> str | None:
    """The class of the failure itself, and not of the job or the write that it ended."""
    classes = re.findall(r"\[([A-Z][A-Z_.]+)\]", str(error))
    return next((name for name in classes if name != "TASK_WRITE_FAILED"), None)
