"""Weir in a Python process: threads, signals, fork, pickles, progress and memory."""

import io
import multiprocessing
import pickle
import shutil
import signal
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stderr

import pyarrow
from support import PROJECT, VECTORS, TableTest, rows_of

import weir

sys.path.insert(0, str(PROJECT / "tests" / "storage"))

from s3 import Bucket

ROW = pyarrow.table({"id": [1]})


class StoreTest(TableTest):
    """The store's server runs in this process, so it can answer only while Weir has released the GIL."""

    def setUp(self):
        super().setUp()
        self.bucket = Bucket()
        self.addCleanup(self.bucket.close)
        self.url, self.options = f"{self.bucket.url}/table", self.bucket.options
        weir.write_deltalake(self.url, ROW, storage_options=self.options)

    def hold_data_files(self):
        """Gives an event that is set once a data file is asked for. Its answer waits for the test's end."""
        asked, ended = threading.Event(), threading.Event()
        self.addCleanup(ended.set)

        def answer(request):
            if request.method == "GET" and request.path.endswith(".parquet"):
                asked.set()
                ended.wait(120)
            return request.forward()

        self.bucket.answer = answer
        return asked


class Gil(StoreTest):
    def test_every_kind_of_call_releases_it(self):
        table = weir.DeltaTable(
            self.url, storage_options={name.upper(): own for name, own in self.options.items()}
        )
        table.merge(
            pyarrow.table({"id": [2]}), "source.id = target.id"
        ).when_not_matched_insert_all().execute()
        for read in (
            table.to_pyarrow_table,
            table.scan,
            table.scan().read_all,
            weir.scan_polars(table).collect,
        ):
            self.assertEqual(rows_of(read()), [(1,), (2,)])
        self.assertEqual(len(table.history()), 2)

    def test_threads_append_to_one_table(self):
        self.table(id=[0])

        def append(own):
            weir.write_deltalake(self.path, pyarrow.table({"id": [own]}), mode="append")

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(append, range(1, 9)))
        self.assertEqual(self.stored(), [(own,) for own in range(9)])


class Interruption(StoreTest):
    def interrupt(self, process):
        process.send_signal(signal.SIGINT)
        self.assertIn("KeyboardInterrupt", process.communicate(timeout=20)[1])

    def test_ctrl_c_ends_a_call_that_waits_for_the_store(self):
        before = self.bucket.keys()
        for call in (
            "table.to_pyarrow_table()",
            "list(table.scan())",
            "table.update({'id': '2'})",
            "[own for own in pyarrow.RecordBatchReader.from_stream(table)]",
            "weir.scan_polars(table).collect()",
        ):
            with self.subTest(call):
                asked = self.hold_data_files()
                process = self.start(
                    f"import pyarrow; table = weir.DeltaTable({self.url!r}, storage_options={self.options}); {call}"
                )
                self.assertTrue(asked.wait(60))
                self.interrupt(process)
        self.assertEqual(self.bucket.keys(), before)

    def test_ctrl_c_ends_a_write_and_leaves_no_file(self):
        self.table(id=[1])
        before = self.files()
        process = self.start("""
            import itertools, pyarrow
            def endless():
                batch = pyarrow.table({"id": range(100_000)})
                for count in itertools.count():
                    if count == 30:
                        print(flush=True)
                    yield batch
            weir.write_deltalake(path, endless(), mode="overwrite")
        """)
        process.stdout.readline()
        self.interrupt(process)
        self.assertEqual(self.files(), before)

    def test_python_exits_with_a_scan_under_way(self):
        self.table(id=range(500_000))
        script = "import pyarrow; scan = weir.DeltaTable(path).scan(); a, b = iter(scan), pyarrow.RecordBatchReader.from_stream(scan)"
        self.assertEqual(
            self.output_of(f"{script}; next(a); b.read_next_batch(); print('done')"), "done"
        )


class Credentials(StoreTest):
    def open(self, credentials):
        place = {
            name: self.options[name] for name in ("aws_endpoint", "aws_allow_http", "aws_region")
        }
        return weir.DeltaTable(self.url, storage_options=place, credentials=credentials)

    def test_they_are_fetched_again_once_they_expire(self):
        keys = {
            "AWS_ACCESS_KEY_ID": "first",
            "AWS_SECRET_ACCESS_KEY": "s",
            "expires_at": "2000-01-01",
        }
        table = self.open(lambda: keys)
        keys["AWS_ACCESS_KEY_ID"] = "second"
        self.assertEqual(rows_of(table), [(1,)])
        self.assertIn("Credential=second/", self.bucket.requests[-1].headers["authorization"])

    def test_the_callbacks_failure_is_in_the_message(self):
        def fail():
            raise PermissionError("the login has expired")

        with self.assertRaisesRegex(weir.DeltaError, "the login has expired"):
            self.open(fail)

    def test_no_secret_is_shown(self):
        table = weir.DeltaTable(self.url, storage_options=self.options)
        self.assertNotIn(
            self.options["aws_secret_access_key"], f"{table!r}{table.scan()!r}{table._repr_html_()}"
        )


class Outcomes(StoreTest):
    def test_another_engines_table_names_the_option_that_allows_writing(self):
        url = self.bucket.upload(PROJECT / "examples" / "orders", "orders")
        with self.assertRaisesRegex(weir.DeltaError, "allow_other_writers"):
            weir.DeltaTable(url, storage_options=self.options).delete("id = 1007")
        weir.DeltaTable(url, storage_options=self.options | {"allow_other_writers": "true"}).delete(
            "id = 1007"
        )

    def test_a_commit_whose_answer_is_lost_is_no_failed_commit(self):
        table, sent = (
            weir.DeltaTable(self.url, storage_options=self.options | {"max_retries": "0"}),
            [],
        )

        def answer(request):
            sent.extend([request] if request.is_commit else [])
            return None if sent else request.forward()

        self.bucket.answer = answer
        with self.assertRaises(weir.CommitOutcomeUnknownError):
            table.update({"id": "2"})


def append_and_count(table, own):
    weir.write_deltalake(table, pyarrow.table({"id": [own]}), mode="append")
    return table.count("id < 0")


class Replacement(TableTest):
    def test_a_table_that_was_made_again_is_not_changed_through_the_old_one(self):
        path = self.folder / "replaced"
        weir.write_deltalake(path, ROW)
        old = weir.DeltaTable(path)
        shutil.rmtree(path)
        weir.write_deltalake(path, ROW)
        with self.assertRaisesRegex(Exception, "made again"):
            old.delete()
        self.assertEqual(weir.DeltaTable(path).to_pyarrow_table().num_rows, 1)


class Processes(StoreTest):
    def test_a_table_works_in_the_child_of_a_fork(self):
        self.enterContext(warnings.catch_warnings(action="ignore", category=DeprecationWarning))
        for table in (self.table(id=[1]), weir.DeltaTable(self.url, storage_options=self.options)):
            scan = table.scan()
            with multiprocessing.get_context("fork").Pool(1) as pool:
                self.assertEqual(pool.apply_async(append_and_count, (table, -1)).get(60), 1)
            self.assertEqual(rows_of(scan), [(1,)])

    def test_a_pickle_keeps_the_version(self):
        table = self.table(id=[1, 2])
        saved = pickle.dumps([table, table.scan(predicate="id = 1")])
        table.delete()
        self.assertEqual([rows_of(own) for own in pickle.loads(saved)], [[(1,), (2,)], [(1,)]])


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Display(TableTest):
    def write_until(self, is_done, **options):
        def parts():
            deadline = time.monotonic() + 60
            while not is_done() and time.monotonic() < deadline:
                time.sleep(0.02)
                yield ROW

        weir.write_deltalake(self.path, parts(), **options)

    def test_a_terminal_shows_progress_and_then_clears_it(self):
        with redirect_stderr(Terminal()) as terminal:
            self.write_until(terminal.getvalue)
        self.assertRegex(terminal.getvalue(), r"^\rweir: read .*\r +\r$")

    def test_an_exception_from_the_progress_function_stops_the_command(self):
        def stop(progress):
            raise TimeoutError(progress.seconds)

        with self.assertRaises(TimeoutError):
            self.write_until(lambda: False, progress=stop)
        self.assertFalse(weir.DeltaTable.is_deltatable(self.path))

    def test_a_notebook_shows_a_few_rows_as_text(self):
        html = self.table(**{"<i>": ["<script>"] * 50})._repr_html_()
        self.assertEqual(
            (html.count("&lt;script&gt;"), html.count("&lt;i&gt;"), "<script>" in html),
            (10, 1, False),
        )


class Memory(TableTest):
    def test_a_merge_from_a_generator_of_ten_times_the_limit_stays_within_it(self):
        self.table(VECTORS, id=range(0, 1000, 2), body=[b""] * 500)
        limit, rows, row_bytes = 64_000_000, 160_000, 4000
        growth = self.output_of(f"""
            import os, re, pyarrow
            def peak():
                return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
            def batches(rows):
                for first in range(0, rows, 250):
                    bodies = [os.urandom({row_bytes}) for _ in range(250)]
                    yield pyarrow.record_batch({{"id": range(first, first + 250), "body": bodies}})
            def upsert(rows):
                merge = weir.DeltaTable(path, memory_limit={limit}, threads=2).merge(batches(rows), "source.id = target.id")
                merge.when_matched_update_all().when_not_matched_insert_all().execute()
            # A small one brings the code into memory.
            upsert(250)
            before = peak()
            upsert({rows})
            print(peak() - before)
        """)
        self.assertLess(int(growth), limit * 1.2)
        self.assertEqual(weir.DeltaTable(self.path).count(f"length(body) = {row_bytes}"), rows)
