"""The plugin over Hadoop's s3a://, and the command line on the same table."""

import subprocess
import sys
import unittest

from live import PROJECT, spark, with_weir

sys.path.insert(0, str(PROJECT / "tests" / "storage"))

from s3 import KEY_ID, REGION, SECRET, Bucket


class OverS3a(unittest.TestCase):
    def test_scans_and_commands_take_turns_with_the_command_line(self):
        bucket = Bucket()
        self.addCleanup(bucket.close)
        for name, value in {
            "endpoint": bucket.endpoint,
            "endpoint.region": REGION,
            "path.style.access": "true",
            "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
            "access.key": KEY_ID,
            "secret.key": SECRET,
        }.items():
            spark().sparkContext._jsc.hadoopConfiguration().set(f"fs.s3a.{name}", value)
        table = f"s3a://{bucket.name}/t"

        def sql(text, node):
            rows = spark().sql(text.format(f"delta.`{table}`"))
            found = [tuple(row) for row in rows.collect()]
            # AQE gives a stage to Weir only as the stage starts.
            plan = rows._jdf.queryExecution().executedPlan().toString()
            self.assertIn(node, plan.split("== Initial Plan ==")[0])
            return found

        def weir(*arguments):
            command = [PROJECT / "target" / "debug" / "weir", *arguments]
            return subprocess.run(
                command, capture_output=True, env=bucket.environment(), check=False
            )

        with with_weir():
            events = spark().range(1000).selectExpr("id", "id AS n", "1 AS seq")
            events.write.format("weir-autocdc").save(table, scd=1, keys="id", sequenceBy="seq")
            self.assertEqual(sql("DELETE FROM {} WHERE id % 10 = 0", "WeirDelete"), [(100,)])
            self.assertEqual(sql("UPDATE {} SET n = 0 WHERE id > 99", "WeirUpdate"), [(810,)])
            self.assertIn(b"another engine", weir("delete", table, "--where=id > 499").stderr)
            weir("delete", table, "--where=id > 499", "--storage-option=allow_other_writers=true")
            self.assertEqual(sql("SELECT count(n), sum(n) FROM {}", "WeirDeltaScan"), [(450, 4500)])
            changes = spark().read.format("weir-changes").load(table, startingVersion=3)
            self.assertEqual(changes.where("_change_type = 'delete'").count(), 450)
        self.assertEqual(sql("SELECT count(n), sum(n) FROM {}", "FileScan"), [(450, 4500)])
