"""Weir's UPDATE and DELETE beside real Spark's, and other engines on what Weir wrote.

WEIR_SEED and WEIR_STATEMENTS choose other statements, or more of them.
"""

import json
import os
import random
import shutil
import tempfile
import unittest
from pathlib import Path

import pyarrow
from deltalake import DeltaTable, QueryBuilder
from live import listed, new_folder, spark, spark_rows, weir, weir_rows
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException

# isort: split
from dml_cases import statement_sql
from generated_sql import expression
from spark_session import error_class

SEED = int(os.environ.get("WEIR_SEED", "1"))
STATEMENTS = int(os.environ.get("WEIR_STATEMENTS", "4"))
ROWS = """SELECT id, int(id % 7) - 2 AS n, cast(id * 1.37 AS decimal(12,2)) AS m, id / 8 AS d,
    nullif(concat(id % 13, ' é'), '3 é') AS s, id % 3 = 0 AS b, date'1500-01-31' + int(id * 3000) AS day,
    timestamp'2021-03-14' + make_dt_interval(0, id, 0, id / 7) AS at, string(id % 2) AS part,
    if(id % 5 = 0, NULL, named_struct('k', id, 'tags', array('x'))) AS r FROM range(0, 90, 1, 1)"""
KINDS = {
    "int": ["n", "r.k"],
    "decimal": ["m"],
    "double": ["d"],
    "string": ["s", "part"],
    "bool": ["b"],
    "date": ["day"],
    "time": ["at"],
}
FILTERS = ["n = 100", "m > 110", "d < 1", "s = 'a b%&é'", "day < '1600-01-01'", "r.k > 80", "s IS NULL",
           "at >= '2021-03-17 17:00:12.714286'", "part = 'a b%&é'"]  # fmt: skip
# Every feature at once; and what delta-rs knows, under writer version 4.
MODERN = """delta.enableDeletionVectors = true, delta.enableRowTracking = true, delta.checkpointPolicy = 'v2',
    delta.columnMapping.mode = 'id', delta.enableInCommitTimestamps = true"""
CLASSIC = "delta.minWriterVersion = 4"
HISTORY = [
    {"op": "update", "set": ["n = 100", "r.k = 81"], "where": "id % 9 = 1"},
    {"op": "delete", "where": "id % 10 = 2"},
    {"op": "update", "set": ["part = if(b, 'a b%&é', NULL)", "s = 'a b%&é'"], "where": "id > 80"},
]


def weir_statement(table, case):
    options = [f"--set={assignment}" for assignment in case.get("set", [])]
    return weir(case["op"], table, *options, f"--where={case['where']}", "--json")


def random_statement(rng):
    case = {"op": "update", "where": f"id % 4 <> 1 AND ({expression(rng, KINDS, 'bool', 2)})"}
    if rng.random() < 0.2:
        return {"op": "delete", "where": f"id % 3 = 0 AND {case['where']}"}
    kinds = rng.sample(sorted(KINDS), 3)
    values = [f"{rng.choice(KINDS[kind])} = {expression(rng, KINDS, kind, 2)}" for kind in kinds]
    return case | {"set": values}


class Writes(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder, cls.spark = new_folder(cls), spark()
        for name, properties in [("modern", MODERN), ("classic", CLASSIC)]:
            table = f"delta.`{cls.folder / name}`"
            cls.spark.sql(f"""CREATE TABLE {table} USING delta PARTITIONED BY (part)
                TBLPROPERTIES ({properties}, delta.checkpointInterval = 2) AS {ROWS}""")
            cls.spark.sql(
                f"ALTER TABLE {table} SET TBLPROPERTIES (delta.enableChangeDataFeed = true)"
            )

    def copy(self, name):
        return shutil.copytree(self.folder / name, Path(tempfile.mkdtemp(dir=self.folder)) / "t")

    def after_weirs_history(self, name):
        table = self.copy(name)
        for case in HISTORY:
            done = weir_statement(table, case)
            self.assertEqual((done.returncode, done.stderr), (0, b""))
        return table

    def test_generated_statements_do_what_sparks_do(self):
        rng = random.Random(SEED)
        for name in ["modern", "classic"]:
            ours, theirs = self.copy(name), self.copy(name)
            for case in [random_statement(rng) for _ in range(STATEMENTS)]:
                done, sql = weir_statement(ours, case), statement_sql(case, f"delta.`{theirs}`")
                try:
                    [[affected]] = self.spark.sql(sql).collect()
                except (PySparkException, Py4JJavaError) as error:
                    # Several rows may fail in different ways, and either engine names its first.
                    self.assertEqual(done.returncode, 1, f"{sql} fails with {error_class(error)}")
                    continue
                self.assertEqual(done.returncode, 0, f"{sql}: {done.stderr}")
                metrics = json.loads(done.stdout)["metrics"]
                self.assertEqual(
                    metrics.get("numUpdatedRows", metrics.get("numDeletedRows")), affected, sql
                )
                self.assertEqual(weir_rows(ours), weir_rows(theirs), sql)

    def test_spark_reads_and_carries_on(self):
        for name in ["modern", "classic"]:
            table = self.after_weirs_history(name)
            name_in_sql = f"delta.`{table}`"
            feed = self.spark.sql(f"SELECT _change_type FROM table_changes('{name_in_sql}', 2)")
            self.assertEqual(
                dict(feed.groupBy("_change_type").count().collect()),
                {"update_preimage": 18, "update_postimage": 18, "delete": 9},
            )
            # Only Weir's checkpoint can now tell Spark of the first versions.
            for old in table.glob("_delta_log/0000000000000000000[0-3].*"):
                old.unlink()
            self.spark._jvm.org.apache.spark.sql.delta.DeltaLog.clearCache()
            self.assertEqual(spark_rows(table), weir_rows(table))
            for condition in FILTERS[name == "modern" :: 2]:
                self.assertEqual(
                    spark_rows(table, condition), weir_rows(table, "--where", condition)
                )
            self.assertEqual(len(self.spark.table(name_in_sql).where("n > 100").inputFiles()), 0)

            identity = ["--columns", "id,_metadata.row_id" if name == "modern" else "id"]
            before = weir_rows(table, *identity)
            self.spark.sql(f"UPDATE {name_in_sql} SET n = -7 WHERE n = 100")
            self.spark.sql(f"OPTIMIZE {name_in_sql}")
            self.spark.sql(f"VACUUM {name_in_sql} RETAIN 0 HOURS")
            self.assertEqual(weir_rows(table), spark_rows(table))
            self.assertEqual(weir_rows(table, *identity), before)
            self.assertEqual(len(weir_rows(table, "--where", "n = -7")), 9)

    def test_delta_rs_reads(self):
        table = self.after_weirs_history("classic")
        session = QueryBuilder().register("t", DeltaTable(table))
        for condition in ["true", *FILTERS]:
            rows = pyarrow.table(
                session.execute(f"SELECT id, n, m, s, part, r FROM t WHERE {condition}").read_all()
            )
            expected = weir_rows(table, "--columns=id,n,m,s,part,r", "--where", condition)
            self.assertEqual(listed(rows), expected, condition)
            self.assertTrue(expected, condition)
        feed = DeltaTable(table).load_cdf(starting_version=2).read_all()
        self.assertEqual(feed.num_rows, 18 + 18 + 9)
