"""The one Spark session of the tests that put Weir beside it, and the `weir` program."""

import atexit
import functools
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

from pyarrow import ipc

PROJECT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(PROJECT / "tools"))

from spark_session import QUICK, start_spark


@functools.cache
def spark():
    # PySpark leaves the sockets of its results to the garbage collector.
    warnings.simplefilter("ignore", ResourceWarning)
    session = start_spark(1, QUICK)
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


def weir_rows(table, *options):
    return listed(
        ipc.open_stream(weir("scan", table, "--format=arrow", *options).stdout).read_all()
    )


def spark_rows(table, condition="true"):
    return listed(spark().sql(f"SELECT * FROM delta.`{table}` WHERE {condition}").toArrow())
