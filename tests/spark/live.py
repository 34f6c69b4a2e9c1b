"""The one Spark session of the tests that put Weir beside it, and the `weir` program."""

import atexit
import contextlib
import functools
import json
import logging
import os
import subprocess
import sys
import tempfile
import unittest
import warnings
from pathlib import Path

from pyarrow import ipc

PROJECT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(PROJECT / "tools"))

from spark_session import QUICK, start_spark


def jar_for(spark):
    [jar] = (PROJECT / "spark" / "target" / spark).glob("weir-spark-*.jar")
    return jar


def oracle():
    folder = Path(os.environ.get("WEIR_TEST_DATA", PROJECT.parent / "shared")).resolve() / "oracle"
    absent = f"no oracle in {folder.parent}; set WEIR_TEST_DATA"
    if not folder.is_dir():
        raise AssertionError(absent) if "CI" in os.environ else unittest.SkipTest(absent)
    return folder


def cases(name):
    return [json.loads(line) for line in (oracle() / f"{name}.jsonl").read_text().splitlines()]


@contextlib.contextmanager
def with_weir():
    spark().conf.set("spark.weir.enabled", "true")
    yield
    spark().conf.set("spark.weir.enabled", "false")


@functools.cache
def spark():
    """The plugin is loaded, but switched off."""
    # PySpark leaves the sockets of its results to the garbage collector.
    warnings.simplefilter("ignore", ResourceWarning)
    # It also logs each error that a test expects.
    logging.disable(logging.ERROR)
    warehouse = tempfile.TemporaryDirectory()
    atexit.register(warehouse.cleanup)
    settings = {
        "spark.jars": str(jar_for("4.1")),
        "spark.driver.extraClassPath": str(PROJECT / "target" / "s3a" / "*"),
        "spark.weir.enabled": "false",
        "spark.sql.warehouse.dir": warehouse.name,
    }
    session = start_spark(2, QUICK | settings, ["weir.spark.WeirExtension"])
    atexit.register(session.stop)
    return session


def new_folder(test_class):
    return Path(test_class.enterClassContext(tempfile.TemporaryDirectory()))


def weir(*arguments):
    command = [PROJECT / "target" / "debug" / "weir", *arguments]
    return subprocess.run(command, capture_output=True, check=False, timeout=60)


def listed(rows):
    return sorted(
        repr(row).replace("zoneinfo.ZoneInfo(key='UTC')", "datetime.timezone.utc")
        for row in rows.to_pylist()
    )


def weir_rows(table, *options, command="scan"):
    return listed(
        ipc.open_stream(weir(command, table, "--format=arrow", *options).stdout).read_all()
    )


def spark_rows(table, condition="true"):
    return listed(spark().sql(f"SELECT * FROM delta.`{table}` WHERE {condition}").toArrow())
