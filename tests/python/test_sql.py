"""Predicates and values: users' text stays text, and double quotes never match the wrong rows."""

import datetime as dt
import random
from decimal import Decimal

import pyarrow
from support import TableTest, rows_of

import weir


class DoubleQuotes(TableTest):
    def test_a_quoted_column_is_an_error_wherever_sql_goes(self):
        table = self.table({"delta.enableChangeDataFeed": "true"}, id=[1, 2], City=["City", "Oslo"])
        source, sql = pyarrow.table({"id": [1], "City": ["x"]}), """'Oslo' != "city\""""

        def merge(on="t.id = s.id"):
            return table.merge(source, on, "s", "t")

        calls = {
            "scan": lambda: table.scan(predicate=sql),
            "count": lambda: table.count(sql),
            "skew": lambda: table.skew("id", predicate=sql),
            "filters": lambda: table.to_pandas(filters=sql),
            "file_uris": lambda: table.file_uris(file_pruning_predicate=sql),
            "load_cdf": lambda: table.load_cdf(predicate=sql),
            "delete": lambda: table.delete(sql),
            "update's predicate": lambda: table.update({"id": "0"}, predicate=sql),
            "update's value": lambda: table.update({"City": 'upper("city")'}),
            "constraint": lambda: table.alter.add_constraint({"rule": sql}),
            "overwrite": lambda: weir.write_deltalake(
                table, source, mode="overwrite", predicate=sql
            ),
            "a column that the source lacks": lambda: weir.write_deltalake(
                self.path,
                source.select(["id"]),
                mode="overwrite",
                schema_mode="merge",
                predicate=sql,
            ),
            "merge": lambda: merge(sql),
            "clause": lambda: merge().when_matched_delete(sql),
            "clause's value": lambda: merge().when_matched_update({"City": '"city"'}),
            "autocdc": lambda: weir.autocdc(
                self.folder / "scd", source, keys="id", scd=1, sequence_by="id", delete_when=sql
            ),
        }
        for name, call in calls.items():
            with (
                self.subTest(name),
                self.assertRaisesRegex(
                    weir.DeltaError, "`city` for a column, or 'city' for the string"
                ),
            ):
                call()
        self.assertEqual(weir.DeltaTable(self.path).version(), 0)

    def test_a_quoted_field_or_a_misspelled_column_is_an_error(self):
        table = self.table(id=[1], address=[{"zip": "1"}])
        for sql in (
            """"address".zip = '1'""",
            """"idd" != '1'""",
            """"idd" IS NOT NULL""",
        ):
            with self.subTest(sql), self.assertRaises(weir.DeltaError) as caught:
                table.delete(sql)
            self.assertEqual(caught.exception.error_class, "AMBIGUOUS_DOUBLE_QUOTES")

    def test_other_quoted_text_is_a_string(self):
        table = self.table(id=[1, 2], city=['say "id"', "Oslo"])
        self.assertEqual(rows_of(table.scan(["id"], 'city = "Oslo"')), [(2,)])
        self.assertEqual(rows_of(table.scan(["id"], """`city` = 'say "id"'""")), [(1,)])


class Values(TableTest):
    def test_any_text_is_stored_and_found_as_it_is(self):
        chance, pieces = (
            random.Random(7),
            [
                "'",
                '"',
                "\\",
                "`",
                "--",
                "/*",
                "\n",
                "%",
                "_",
                "é",
                "\\u0041",
                " OR TRUE",
                "${x}",
                "\0",
            ],
        )
        texts = sorted({"".join(chance.choices(pieces, k=4)) for _ in range(25)})
        table = self.table(id=range(len(texts)), text=texts)
        for place, text in enumerate(texts):
            with self.subTest(text):
                self.assertEqual(
                    rows_of(table.to_pyarrow_table(filters=[("text", "=", text)])), [(place, text)]
                )
        table.update(new_values={"text": "".join(texts)})
        self.assertEqual({row[1] for row in self.stored()}, {"".join(texts)})

    def test_each_kind_of_value_is_stored_as_it_is(self):
        values = {
            "flag": True,
            "least": -(2**63),
            "double": 0.1 + 0.2,
            "infinite": float("-inf"),
            "decimal": Decimal("-12345678901234567890.123"),
            "bytes": b"\x00'\xff",
            "date": dt.date(1, 1, 1),
            "wall": dt.datetime.fromisoformat("2026-03-08T02:30:00.000001"),
            "moment": dt.datetime.fromisoformat("2026-03-08T02:30:00+05:45"),
            "list": [1, None],
            "struct": {"a b": "c"},
        }
        schema = pyarrow.Table.from_pylist([values]).schema
        weir.write_deltalake(self.path, pyarrow.Table.from_pylist([{}], schema))
        weir.DeltaTable(self.path).update(new_values=values)
        self.assertEqual(self.stored(), [tuple(values.values())])

    def test_a_name_may_have_any_character(self):
        names = ["a b", "a.b", "a`b", "select", "a,b"]
        table = self.table(**{name: [place] for place, name in enumerate(names)})
        for place, name in enumerate(names):
            with self.subTest(name):
                table.update(new_values={name: place + 10})
                found = table.to_pyarrow_table(columns=[name], filters=[(name, ">", 9)])
                self.assertEqual(found.to_pylist(), [{name: place + 10}])

    def test_a_comment_ends_with_its_own_predicate(self):
        table = self.table(id=[1, 2])
        merge = table.merge(pyarrow.table({"id": [1, 2]}), "target.id = source.id -- the key")
        merge.when_matched_delete("source.id = 1 -- the first").execute()
        self.assertEqual(self.stored(), [(2,)])
