"""Runs statements in Sail, in an environment of its own.

Each line of standard input is a statement, and is answered with the seconds that it took.
"""

import os
import resource
import signal
import sys
import threading
import time
from functools import partial

from bench_process import seconds_of
from pysail.spark import SparkConnectServer
from pyspark.sql import SparkSession

MEMORY_SHARE = 0.8


def watch_memory() -> None:
    """Ends this process as the kernel would, but before the machine has no memory left."""
    most = MEMORY_SHARE * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    while resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 < most:
        time.sleep(0.1)
    os.kill(os.getpid(), signal.SIGKILL)


def run(spark: SparkSession, statement: str) -> None:
    spark.sql(statement).collect()


def main() -> None:
    threading.Thread(target=watch_memory, daemon=True).start()
    server = SparkConnectServer(ip="127.0.0.1")
    server.start()
    spark = SparkSession.builder.remote(
        f"sc://127.0.0.1:{server.listening_address[1]}"
    ).getOrCreate()
    for statement in sys.stdin:
        print(seconds_of(partial(run, spark, statement)), flush=True)
    spark.stop()
    server.stop()


if __name__ == "__main__":
    main()
