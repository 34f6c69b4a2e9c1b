"""Turns Weir's plugin on in PySpark. The jars come with the extra `weir-delta[spark]`."""

import os
from importlib import resources
from typing import TYPE_CHECKING

from weir import _native
from weir.exceptions import UnsupportedError

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

EXTENSIONS = ["io.delta.sql.DeltaSparkSessionExtension", "weir.spark.WeirExtension"]
CATALOG = "spark.sql.catalog.spark_catalog"
# For each Spark, its Scala and the Delta that Weir's jar is built against.
RELEASES = {
    "3.5": ("2.12", "io.delta:delta-spark_2.12:3.3.2"),
    "4.0": ("2.13", "io.delta:delta-spark_4.0_2.13:4.4.1"),
    "4.1": ("2.13", "io.delta:delta-spark_4.1_2.13:4.4.1"),
    "4.2": ("2.13", "io.delta:delta-spark_4.2_2.13:4.4.1"),
}


def configure(builder: "SparkSession.Builder") -> "SparkSession.Builder":
    """Adds Weir's jar and extension to the builder's, and Delta's where the builder lacks them.

    Call it last, since a later `config` of the same keys would replace them.
    """
    import pyspark

    options = builder._options
    if "spark.remote" in options or "SPARK_REMOTE" in os.environ:
        raise UnsupportedError(
            "Weir cannot be turned on through Spark Connect. Give the server its jar and its extension"
        )
    if pyspark.SparkContext._gateway is not None or "PYSPARK_GATEWAY_PORT" in os.environ:
        raise UnsupportedError(
            "Spark's JVM is running, so it is too late to add a jar. Call configure before the first "
            f"session, or pass --jars {jar()} and --conf spark.sql.extensions={','.join(EXTENSIONS)} to spark-submit"
        )

    def append(key: str, *added: str) -> None:
        present = [own.strip() for own in options.get(key, "").split(",") if own.strip()]
        builder.config(key, ",".join(dict.fromkeys([*present, *added])))

    if not any(
        "delta-spark" in options.get(key, "") for key in ("spark.jars", "spark.jars.packages")
    ):
        append("spark.jars.packages", RELEASES[release()][1])
    append("spark.jars", jar())
    append("spark.sql.extensions", *EXTENSIONS)
    return builder.config(
        CATALOG, options.get(CATALOG, "org.apache.spark.sql.delta.catalog.DeltaCatalog")
    )


def release() -> str:
    """The installed PySpark's, such as `4.1`."""
    import pyspark

    installed = ".".join(pyspark.__version__.split(".")[:2])
    if installed not in RELEASES:
        raise UnsupportedError(
            f"Weir does not support Spark {installed}. It has jars for {', '.join(RELEASES)}"
        )
    return installed


def jar() -> str:
    """The path of Weir's jar for the installed PySpark."""
    name = f"weir-spark-{release()}_{RELEASES[release()][0]}-{_native.VERSION}.jar"
    try:
        path = resources.files("weir_spark_jars") / name
    except ModuleNotFoundError:
        raise ModuleNotFoundError(
            "Weir's jars are not installed. Install weir-delta[spark]"
        ) from None
    if not path.is_file():
        raise FileNotFoundError(
            f"the package weir-delta-spark lacks {name}. Install the one of Weir's version"
        )
    return str(path)
