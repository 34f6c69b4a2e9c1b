"""Data in and out through Arrow's PyCapsule interface, for pyarrow, pandas, polars and DuckDB."""

import datetime as dt
import json
from decimal import Decimal

import duckdb
import pandas
import polars
import pyarrow
from support import PROJECT, VECTORS, TableTest, rows_of

import weir

ROWS = [(1, "a text that is too long to lie in a view"), (2, None), (3, "é")]
DATA = pyarrow.table({"id": [row[0] for row in ROWS], "text": [row[1] for row in ROWS]})


class Sources(TableTest):
    def test_each_library_is_a_source(self):
        sources = {
            "table": DATA,
            "batch": DATA.to_batches()[0],
            "reader": DATA.to_reader(1),
            "list": DATA.to_batches(2),
            "generator": (DATA.slice(row, 1) for row in range(3)),
            "dictionary": DATA.set_column(1, "text", DATA["text"].dictionary_encode()),
            "pandas": DATA.to_pandas(),
            "polars": polars.DataFrame(DATA),
            "lazy polars": polars.LazyFrame(DATA),
            "duckdb": duckdb.from_arrow(DATA),
        }
        for name, source in sources.items():
            with self.subTest(name):
                weir.write_deltalake(self.folder / name, source)
                self.assertEqual(rows_of(weir.DeltaTable(self.folder / name)), ROWS)

    def test_a_table_is_the_source_of_its_own_append(self):
        table = self.table(id=[1, 2])
        weir.write_deltalake(table, table.scan(predicate="id = 2"), mode="append")
        self.assertEqual(self.stored(), [(1,), (2,), (2,)])

    def test_a_file_is_a_source(self):
        (self.folder / "rows.csv").write_text("id;First Name\n1;Ada\n")
        weir.write_deltalake(self.path, self.folder / "rows.csv", source_options={"sep": ";"})
        self.assertEqual(self.stored(), [(1, "Ada")])

    def test_schema_gives_the_types_of_a_files_columns(self):
        rows = self.folder / "rows.csv"
        rows.write_text("id,code\n1,7\n2,n/a\n")
        with self.assertRaisesRegex(weir.DeltaError, "schema"):
            weir.write_deltalake(self.path, rows)
        weir.write_deltalake(self.path, rows, schema="code string")
        rows.write_text("id;code;zip\n3;-;1234\n")
        merge = weir.DeltaTable(self.path).merge(
            rows,
            "source.id = target.id",
            merge_schema=True,
            schema="zip string",
            source_options={"nullValue": "-"},
        )
        merge.when_not_matched_insert_all().execute()
        self.assertEqual(self.stored(), [(1, "7", None), (2, "n/a", None), (3, None, "1234")])
        with self.assertRaisesRegex(TypeError, "only for files"):
            weir.write_deltalake(self.path, DATA, schema="id int")

    def test_a_merge_warns_of_what_may_be_a_misspelled_column(self):
        merge = self.table(id=[1], price=[1.0]).merge(
            pyarrow.table({"id": [1], "prise": [2.0]}), "source.id = target.id"
        )
        with self.assertWarnsRegex(UserWarning, "prise.*price"):
            merge.when_matched_update_all()

    def test_a_generators_exception_reaches_the_caller_and_nothing_is_left(self):
        def failing():
            yield DATA.to_batches()[0]
            raise KeyError("the queue is gone")

        weir.write_deltalake(self.path, DATA)
        before = self.files()
        for source in (failing(), pyarrow.RecordBatchReader.from_batches(DATA.schema, failing())):
            with self.assertRaisesRegex(KeyError, "the queue is gone"):
                weir.write_deltalake(self.path, source, mode="overwrite")
        self.assertEqual(self.files(), before)

    def test_a_later_part_with_other_types_is_refused(self):
        parts = [
            pyarrow.table({"id": [1]}),
            pyarrow.table({"id": [None]}),
            pyarrow.table({"id": ["x"]}),
        ]
        with self.assertRaisesRegex(weir.SchemaMismatchError, "`id` as string"):
            weir.write_deltalake(self.path, parts)
        weir.write_deltalake(self.path, parts[:2])
        self.assertEqual(self.stored(), [(1,), (None,)])

    def test_a_merge_cannot_run_again_on_a_source_that_it_has_read(self):
        merge = self.table(id=[1]).merge(pyarrow.table({"id": [1]}), "source.id = target.id")
        merge.when_not_matched_by_source_delete().execute()
        with self.assertRaisesRegex(weir.DeltaError, "has been read"):
            merge.execute()
        self.assertEqual(self.stored(), [(1,)])

    def test_what_is_no_table_is_a_type_error(self):
        for source in ({"id": [1]}, [1], 3, None, pyarrow.array([1]), pyarrow.chunked_array([[1]])):
            with self.subTest(repr(source)), self.assertRaises(TypeError):
                weir.write_deltalake(self.path, source)


class Conversions(TableTest):
    def test_a_value_that_would_change_is_refused_unless_cast_is_asked_for(self):
        self.table(n=[1])
        for values in ([1.5], ["1.5"], [float("nan")], [dt.datetime.now(dt.UTC)]):
            with self.subTest(values), self.assertRaises(weir.DeltaError):
                weir.write_deltalake(self.path, pyarrow.table({"n": values}), mode="append")
        weir.write_deltalake(self.path, pyarrow.table({"n": [2.0]}), mode="append")
        weir.write_deltalake(self.path, pyarrow.table({"n": [3.5]}), mode="append", cast=True)
        self.assertEqual(self.stored(), [(1,), (2,), (3,)])

    def test_no_other_conversion_changes_a_value(self):
        for place, (stored, kept, changed) in enumerate(
            [
                ("float64", 2**53, 2**53 + 1),
                ("float32", 2**24, 2**24 + 1),
                ("float32", 0.1, 1e300),
                ("float64", Decimal("0.10"), Decimal("12345678901234567890.12")),
                ("timestamp[us]", "2026-01-01T10:00:00", "2026-01-01T10:00:00+02:00"),
                ("date32", "2026-01-01", "2026-01-01T10:00:00"),
                (pyarrow.decimal128(5, 2), 1.25, 1.255),
                (pyarrow.decimal128(38, 18), "0.50", "0.12345678901234567891"),
            ]
        ):
            with self.subTest(f"{changed} as {stored}"):
                table = weir.DeltaTable.create(
                    self.folder / str(place), pyarrow.schema({"n": stored})
                )
                weir.write_deltalake(table, pyarrow.table({"n": [kept]}), mode="append")
                with self.assertRaisesRegex(weir.DeltaError, "would become"):
                    weir.write_deltalake(table, pyarrow.table({"n": [changed]}), mode="append")

    def test_nanoseconds_are_refused_only_if_one_would_be_lost(self):
        def frame(text):
            return pandas.DataFrame({"at": pandas.to_datetime([text]).as_unit("ns")})

        weir.write_deltalake(self.path, frame("2026-01-01 00:00:00.000001"))
        with self.assertRaisesRegex(weir.UnsupportedError, "microsecond, and `at` has one"):
            weir.write_deltalake(self.path, frame("2026-01-01 00:00:00.000000001"), mode="append")
        self.assertEqual(
            self.stored(), [(dt.datetime.fromisoformat("2026-01-01 00:00:00.000001"),)]
        )

    def test_a_column_of_nulls_takes_the_type_of_its_first_values(self):
        self.table(id=[1], note=[None])
        weir.write_deltalake(self.path, pyarrow.table({"id": [2], "note": ["a"]}), mode="append")
        self.assertEqual(self.stored(), [(1, None), (2, "a")])

    def test_unsigned_integers_keep_their_values(self):
        self.table(byte=pyarrow.array([255], "uint8"), long=pyarrow.array([2**64 - 1], "uint64"))
        self.assertEqual(self.stored(), [(255, 2**64 - 1)])


class Scans(TableTest):
    def test_each_library_takes_a_scan_any_number_of_times(self):
        weir.write_deltalake(self.path, DATA)
        scan = weir.DeltaTable(self.path).scan()
        readers = {
            "pyarrow": lambda: pyarrow.table(scan),
            "batches": lambda: pyarrow.Table.from_batches(map(pyarrow.record_batch, scan)),
            "read_all": scan.read_all,
            "pandas": lambda: pandas.DataFrame.from_arrow(scan),
            "polars": lambda: polars.DataFrame(scan),
            "duckdb": lambda: duckdb.from_arrow(scan),
        }
        for name, read in [*readers.items()] * 2:
            with self.subTest(name):
                self.assertEqual(rows_of(read()), ROWS)
        self.assertEqual(duckdb.sql("SELECT count(*) FROM scan a, scan b").fetchall(), [(9,)])

    def test_a_scan_keeps_its_version(self):
        table = self.table(id=[1, 2])
        scan = table.scan()
        table.delete("id = 1")
        self.assertEqual(
            [rows_of(scan), rows_of(scan), rows_of(table)], [[(1,), (2,)]] * 2 + [[(2,)]]
        )

    def test_a_table_that_spark_wrote_is_read_through_its_deletion_vector(self):
        found = weir.DeltaTable(PROJECT / "examples" / "orders").to_pandas(
            filters=[("total", ">", 100)]
        )
        self.assertEqual(sorted(found["id"]), [1007, 1008, 1009, 1011, 1012])

    def test_no_byte_of_a_deleted_row_is_handed_out(self):
        table = self.table(
            VECTORS, id=[1, 2], text=["a secret, and a long one", "a text that anyone may read"]
        )
        table.delete("id = 1")
        for rows in (table.to_pyarrow_table(), pyarrow.table(table.scan())):
            held = b"".join(
                bytes(own) for chunk in rows["text"].chunks for own in chunk.buffers() if own
            )
            self.assertEqual((b"secret" in held, b"anyone" in held), (False, True))

    def test_a_missing_file_fails_every_reader(self):
        table = self.table(id=[1])
        next(self.path.glob("*.parquet")).unlink()
        for read in (weir.Scan.read_all, list, pyarrow.table, polars.DataFrame):
            with self.subTest(read), self.assertRaisesRegex(Exception, r"\.parquet"):
                read(table.scan())


class Tables(TableTest):
    def test_an_edit_writes_a_deletion_vector_where_the_table_has_them(self):
        table = self.table(VECTORS | {"delta.enableRowTracking": "true"}, id=range(100))
        files = table.file_uris()
        table.delete("id < 10")
        self.assertEqual((table.file_uris(), table.count()), (files, 90))

    def test_a_stale_table_object_does_not_overwrite_what_it_has_not_seen(self):
        stale = self.table(id=[1, 2])
        weir.DeltaTable(self.path).update({"id": "id + 10"})
        with self.assertRaises(weir.CommitFailedError):
            stale.delete("id = 1")
        self.assertEqual(self.stored(), [(11,), (12,)])

    def test_a_batch_that_was_committed_is_skipped_with_a_warning(self):
        batch = weir.CommitProperties(app_transactions=[weir.Transaction("loader", 1)])
        weir.write_deltalake(self.path, DATA, mode="append", commit_properties=batch)
        with self.assertWarnsRegex(UserWarning, "nothing was written"):
            weir.write_deltalake(self.path, DATA, mode="append", commit_properties=batch)
        self.assertEqual(self.stored(), ROWS)

    def test_an_unknown_feature_is_a_protocol_error(self):
        self.table(id=[1])
        protocol = {"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": ["future"]}
        (self.path / "_delta_log" / f"{1:020}.json").write_text(json.dumps({"protocol": protocol}))
        with self.assertRaisesRegex(weir.DeltaProtocolError, "future"):
            weir.DeltaTable(self.path).delete("id = 1")

    def test_messages_name_options_as_python_spells_them(self):
        self.table(id=[1])
        with self.assertRaisesRegex(weir.DeltaError, 'mode="append"'):
            weir.write_deltalake(self.path, DATA)
        with self.assertRaisesRegex(weir.SchemaMismatchError, 'schema_mode="merge"'):
            weir.write_deltalake(self.path, DATA, mode="append")
