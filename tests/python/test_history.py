"""What only Weir has: AutoCDC, changes, erasure and the key counter."""

import pyarrow
from support import VECTORS, TableTest, rows_of

import weir


def events(*rows):
    return pyarrow.Table.from_pylist(
        [dict(zip(["id", "city", "at", "op"], row, strict=True)) for row in rows]
    )


class AutoCdc(TableTest):
    def stored(self):
        return rows_of(weir.DeltaTable(self.path).scan(["id", "city", "__START_AT", "__END_AT"]))

    def apply(self, *rows, **options):
        return weir.autocdc(
            self.path,
            events(*rows),
            keys="id",
            scd=2,
            sequence_by="at",
            delete_when="op = 'D'",
            except_columns=["at", "op"],
            **options,
        )

    def test_a_late_event_takes_its_place_in_the_history(self):
        self.assertEqual(self.apply((1, "Oslo", 1, "U"), (1, "Oslo", 9, "D"))["version"], 0)
        self.apply((1, "Quito", 5, "U"))
        self.assertEqual(self.stored(), [(1, "Oslo", 1, 5), (1, "Quito", 5, 9)])

    def test_a_dry_run_and_a_repeated_batch_commit_nothing(self):
        self.apply((1, "Oslo", 1, "U"), app_id="feed", batch_id=1)
        self.assertEqual(
            self.apply((2, "Lima", 1, "U"), app_id="feed", batch_id=1)["applied_batch_id"], 1
        )
        self.assertIsNone(self.apply((2, "Lima", 1, "U"), dry_run=True)["version"])
        self.assertEqual(self.stored(), [(1, "Oslo", 1, None)])

    def test_a_forgotten_key_does_not_come_back(self):
        self.apply((1, "Oslo", 1, "U"), (2, "Lima", 2, "U"))
        weir.forget(self.path, pyarrow.table({"id": [1]}))
        self.apply((1, "Oslo", 1, "U"))
        self.assertEqual(self.stored(), [(2, "Lima", 2, None)])

    def test_an_adopted_history_takes_events(self):
        history = pyarrow.table(
            {"id": [1, 1], "city": ["Oslo", "Lima"], "since": [1, 5], "until": [5, None]}
        )
        weir.adopt(self.path, history, keys="id", start="since", end="until")
        self.apply((1, "Quito", 3, "U"))
        self.assertEqual(
            self.stored(), [(1, "Lima", 5, None), (1, "Oslo", 1, 3), (1, "Quito", 3, 5)]
        )


class Changes(TableTest):
    def setUp(self):
        super().setUp()
        self.tracked = self.table(VECTORS | {"delta.enableRowTracking": "true"}, id=[1, 2, 3])

    def changes(self, *versions, **options):
        return self.tracked.changes(*versions, columns=["id", "_change_type"], **options)

    def test_row_tracking_pairs_the_two_sides_of_an_update(self):
        self.tracked.update({"id": "20"}, predicate="id = 2")
        self.assertEqual(
            rows_of(self.changes(1, compute_updates=True)),
            [(2, "update_preimage"), (20, "update_postimage")],
        )

    def test_a_cursor_moves_only_after_all_rows_are_read(self):
        cursor = self.folder / "cursor.json"
        first = self.changes(cursor=cursor)
        with self.assertRaisesRegex(weir.DeltaError, "not all been read"):
            first.advance_cursor()
        self.assertEqual(len(first.read_all()), 3)
        self.assertEqual(first.advance_cursor(), 0)
        self.tracked.delete("id = 3")
        self.assertEqual(rows_of(self.changes(cursor=cursor)), [(3, "delete")])


class Skew(TableTest):
    def test_the_most_frequent_key_comes_first(self):
        report = self.table(key=[7] * 90 + list(range(10, 20))).skew("key", top=1)
        self.assertEqual(
            (report["rows"], report["keys"]), (100, [{"key": [7], "lower": 90, "upper": 90}])
        )
