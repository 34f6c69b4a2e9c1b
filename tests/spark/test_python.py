"""Real Spark on the tables that only the Python package makes."""

import unittest

import pyarrow
from live import listed, new_folder, spark, spark_rows

from weir import CommitProperties, DeltaTable, write_deltalake


class PythonTables(unittest.TestCase):
    def setUp(self):
        self.table = new_folder(type(self))

    def test_spark_reads_and_appends_to_names_with_spaces(self):
        rows = pyarrow.table({"First Name": ["Ada"], "a,b (c)": [1]})
        own = CommitProperties(custom_metadata={"run": {"id": 7}})
        write_deltalake(self.table, rows, commit_properties=own)
        spark().sql(f"INSERT INTO delta.`{self.table}` VALUES ('Ada', 1)")
        twice = listed(rows) * 2
        self.assertEqual(spark_rows(self.table, "`First Name` = 'Ada'"), twice)
        self.assertEqual(listed(DeltaTable(self.table).to_pyarrow_table()), twice)

    def test_spark_reads_a_column_of_nulls_before_and_after_it_has_a_type(self):
        first, second = (pyarrow.table({"id": [1], "note": [own]}) for own in (None, "a"))
        write_deltalake(self.table, first)
        self.assertEqual(spark_rows(self.table), listed(first))
        write_deltalake(self.table, second, mode="append")
        self.assertEqual(spark_rows(self.table), sorted(listed(first) + listed(second)))
