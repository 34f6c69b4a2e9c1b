"""Real Spark on a table that Weir has optimized and vacuumed."""

import os
import unittest

from live import listed, new_folder, spark, weir


class Upkeep(unittest.TestCase):
    def test_spark_reads_every_retained_version_and_the_same_changes(self):
        table = new_folder(type(self)) / "t"
        name = f"delta.`{table}`"
        spark().sql(f"""CREATE TABLE {name} (id BIGINT, part BIGINT, text STRING) USING delta
            PARTITIONED BY (part) TBLPROPERTIES (
            delta.enableDeletionVectors = true, delta.enableRowTracking = true,
            delta.enableChangeDataFeed = true, delta.columnMapping.mode = 'name')""")
        spark().sql(f"INSERT INTO {name} SELECT id, id % 2, 'a' FROM range(0, 20, 1, 2)")
        weir("update", table, "--set=text = 'b'", "--where=id < 3").check_returncode()
        weir("delete", table, "--where=id % 7 = 1").check_returncode()

        def rows(version):
            identity = "_metadata.row_id, _metadata.row_commit_version"
            query = f"SELECT *, {identity} FROM {name} VERSION AS OF {version}"
            return listed(spark().sql(query).toArrow())

        def feed():
            query = f"SELECT * EXCEPT (_commit_timestamp) FROM table_changes_by_path('{table}', 0)"
            return listed(spark().sql(query).toArrow())

        versions, changes = [rows(version) for version in range(4)], feed()
        weir("optimize", table, "--purge").check_returncode()
        for path in table.rglob("*"):
            if "_delta_log" not in path.parts:
                os.utime(path, (0, 0))
        weir("vacuum", table).check_returncode()
        self.assertEqual([rows(version) for version in range(5)], [*versions, versions[3]])
        self.assertEqual(feed(), changes)

        weir("vacuum", table, "--retain-hours=0", "--no-retention-check").check_returncode()
        self.assertEqual(len(list(table.rglob("*.parquet"))), 2)
        self.assertEqual(rows(5), versions[3])
