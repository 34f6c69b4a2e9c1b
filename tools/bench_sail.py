"""Runs statements in Sail, in an environment of its own.

Each line of standard input is a statement, and is answered with the seconds that it took.
"""

import sys
from functools import partial

from bench_process import seconds_of
from pysail.spark import SparkConnectServer
from pyspark.sql import SparkSession


def run(spark: SparkSession, statement: str) -> None:
    spark.sql(statement).collect()


def main() -> None:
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
