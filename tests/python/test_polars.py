"""`scan_polars` gives what polars gives for the same frame in memory, and reads less."""

import datetime as dt
import random
from decimal import Decimal
from pathlib import Path

import polars
from polars import col
from polars.testing import assert_frame_equal
from support import VECTORS, TableTest

import weir

VALUES = {
    "whole": [-(2**63), -1, 0, 3, 2**53 + 1],
    "double": [float("nan"), float("-inf"), -0.0, 0.0, 0.1, 3.0],
    "text": ["", "a", "a ", "A", "it's", "a\\", "é", "%"],
    "flag": [True, False],
    "day": [dt.date(1500, 1, 1), dt.date(2026, 1, 1)],
    "at": [dt.datetime(2026, 1, 1, tzinfo=dt.UTC), dt.datetime(2026, 1, 1, 0, 0, 0, 1, dt.UTC)],
    "price": [Decimal("0.10"), Decimal("3.00")],
}


def random_predicate(chance, depth=2):
    if depth and chance.random() < 0.6:
        left, right = (random_predicate(chance, depth - 1) for _ in range(2))
        return chance.choice([left & right, left | right, ~left])
    name = chance.choice(list(VALUES))
    column, (first, second) = (
        col(name),
        (polars.lit(own) for own in chance.choices(VALUES[name], k=2)),
    )
    tests = [
        column == first,
        column != first,
        column < first,
        first <= column,
        column.eq_missing(first),
        column.is_null(),
    ]
    tests += [column.is_between(first, second, chance.choice(["both", "left", "right", "none"]))]
    tests += [column.is_in([*chance.choices(VALUES[name], k=2), None][: chance.randint(1, 3)])]
    tests += [
        col("text").str.starts_with(chance.choice(VALUES["text"])),
        col("whole") > 0.5,
        col("double") >= 3,
        col("whole") % 2 == 1,
    ]
    return chance.choice(tests)


class ScanPolars(TableTest):
    def test_any_predicate_gives_the_rows_that_polars_gives(self):
        chance = random.Random(23)
        frame = polars.DataFrame(
            {name: chance.choices([*own, None], k=60) for name, own in VALUES.items()}
        )
        frame = frame.with_columns(id=polars.int_range(60))
        for part in frame.iter_slices(15):
            weir.write_deltalake(self.path, part, mode="append", configuration=VECTORS)
        weir.DeltaTable(self.path).delete("id % 7 = 0")
        frame, scan = frame.filter(col("id") % 7 != 0), weir.scan_polars(self.path)
        assert_frame_equal(scan.collect().sort("id"), frame)
        for _ in range(200):
            predicate = random_predicate(chance)
            with self.subTest(str(predicate)):
                found = scan.filter(predicate).select("id").collect()["id"].sort()
                self.assertEqual(found.to_list(), frame.filter(predicate)["id"].to_list())

    def test_a_predicate_skips_files(self):
        self.table(id=[1, 2], text=["a", "b"])
        [skipped] = weir.DeltaTable(self.path).file_uris()
        weir.write_deltalake(
            self.path, polars.DataFrame({"id": [8, 9], "text": ["x", "y"]}), mode="append"
        )
        Path(skipped).unlink()
        for predicate in (
            col("id") > 7,
            col("id").is_in([8, 9]),
            col("text").is_between(polars.lit("x"), polars.lit("z")),
            (col("id") > 7) & (col("id") % 1 == 0),
        ):
            with self.subTest(str(predicate)):
                self.assertEqual(weir.scan_polars(self.path).filter(predicate).collect().height, 2)

    def test_other_columns_and_rows_past_the_limit_are_not_read(self):
        table = self.table(id=[1, 2, 3], text=["a", "b", "c"])
        # polars takes no string that is not UTF-8.
        table.update({"text": "CAST(X'ff' AS STRING)"}, predicate="id = 3")
        scan = weir.scan_polars(table)
        self.assertRaisesRegex(Exception, "not UTF-8", scan.collect)
        self.assertEqual(scan.select("id").collect()["id"].to_list(), [1, 2, 3])
        self.assertEqual(scan.head(2).collect()["text"].to_list(), ["a", "b"])

    def test_a_limit_and_a_filter_keep_their_order(self):
        scan = weir.scan_polars(self.table(id=range(10)))
        self.assertEqual(scan.head(3).filter(col("id") > 1).collect()["id"].to_list(), [2])
        self.assertEqual(scan.filter(col("id") > 1).head(3).collect()["id"].to_list(), [2, 3, 4])

    def test_rows_are_counted_without_a_column(self):
        scan = weir.scan_polars(self.table(id=range(10)))
        self.assertEqual(scan.select(polars.len()).collect().item(), 10)
        self.assertEqual(scan.filter(col("id") > 6).select(polars.len()).collect().item(), 3)
