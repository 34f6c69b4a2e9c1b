"""Real Spark on a target that Weir's AutoCDC keeps."""

import json
import unittest

from live import new_folder, spark, spark_rows, weir, weir_rows


class AutoCdc(unittest.TestCase):
    def apply(self, target, events, *options):
        """An event is its sequence and its city. The note is not tracked, and its name needs mapping."""
        source = target.with_suffix(".jsonl")
        lines = [{"id": 1, "seq": seq, "city": city, "a note": {"n": seq}} for seq, city in events]
        source.write_text("\n".join(map(json.dumps, lines)))
        arguments = "--scd=2 --keys=id --sequence-by=seq --track-history=city --ignore-null-all"
        done = weir("autocdc", target, "--source", source, *arguments.split(), *options)
        return done.stderr.decode()

    def test_spark_reads_and_maintains_a_target(self):
        folder = new_folder(type(self))
        target, name = folder / "t", f"delta.`{folder / 't'}`"
        self.assertEqual(self.apply(target, [(10, "a"), (20, None), (40, "a")]), "")
        self.assertEqual(self.apply(target, [(50, "c")]), "")
        spark().sql(f"OPTIMIZE {name}")
        spark().sql(f"VACUUM {name} RETAIN 0 HOURS")
        self.assertEqual(self.apply(target, [(30, "b")]), "")
        rows = spark().sql(f"SELECT city, seq, __START_AT, __END_AT FROM {name} ORDER BY seq")
        expected = [("a", 20, 10, 30), ("b", 30, 30, 40), ("a", 40, 40, 50), ("c", 50, 50, None)]
        self.assertEqual([tuple(row) for row in rows.collect()], expected)
        self.assertEqual(spark_rows(target), weir_rows(target))

        spark().sql(f"CREATE TABLE delta.`{folder / 'clone'}` SHALLOW CLONE {name}")
        self.assertIn("as after a clone", self.apply(folder / "clone", [(60, "d")]))
        self.assertEqual(self.apply(folder / "clone", [(60, "d")], "--accept-outside-changes"), "")
        self.assertEqual(len(spark_rows(folder / "clone", "__END_AT = 60 OR seq = 60")), 2)

        [[version]] = spark().sql(f"DESCRIBE HISTORY {name} LIMIT 1").select("version").collect()
        spark().sql(f"DELETE FROM {name} WHERE city = 'c'")
        self.assertIn("by DELETE", self.apply(target, [(60, "d")]))
        self.assertEqual(self.apply(target, [(60, "d")], "--accept-outside-changes"), "")
        spark().sql(f"RESTORE {name} TO VERSION AS OF {version}")
        self.assertIn("by RESTORE", self.apply(target, [(70, "e")]))
        self.assertEqual(self.apply(target, [(70, "e")], "--full-refresh"), "")
        self.assertEqual(len(spark_rows(target)), 1)
