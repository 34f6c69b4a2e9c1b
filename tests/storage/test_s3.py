"""The command line and the C library on tables in a bucket. `make test-storage` runs this."""

import io
import json
import random
import re
import subprocess
import threading
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow
from pyarrow import ipc, parquet
from s3 import KEY_ID, SECRET, TOKEN, Bucket, Request, error

PROJECT = Path(__file__).resolve().parents[2]
ORDERS = PROJECT / "examples" / "orders"
LARGE_ORDERS = ["1007", "1008", "1009", "1011", "1012"]
AUTOCDC = ["--keys=id", "--sequence-by=seq", "--except-columns=seq"]
OPT_IN = "--storage-option=allow_other_writers=true"


def parquet_bytes(columns, **options):
    file = io.BytesIO()
    parquet.write_table(pyarrow.table(columns), file, **options)
    return file.getvalue()


class InBucket(unittest.TestCase):
    def setUp(self):
        self.bucket = Bucket()
        self.addCleanup(self.bucket.close)
        self.table = f"{self.bucket.url}/a table/100%"

    def attempt(self, *arguments, with_options=True, variables=()):
        command = [PROJECT / "target" / "debug" / "weir", *arguments]
        environment = self.bucket.environment(with_options) | dict(variables)
        return subprocess.run(
            command, capture_output=True, env=environment, timeout=120, check=False
        )

    def weir(self, *arguments, **options):
        done = self.attempt(*arguments, **options)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def fails(self, status, words, *arguments):
        done = self.attempt(*arguments)
        self.assertEqual(done.returncode, status, done.stderr)
        self.assertIn(words, done.stderr.decode())
        return done.stderr.decode()

    def lines(self, command, table, *options):
        return sorted(self.weir(command, table, *options).decode().splitlines()[1:])

    def counter(self):
        """A table of Weir's own, with one row."""
        self.bucket.put("first.csv", b"id,n,seq\n1,0,1\n")
        self.weir(
            "autocdc", self.table, "--scd=1", f"--source={self.bucket.url}/first.csv", *AUTOCDC
        )

    def assert_counted(self, count):
        self.bucket.answer = Request.forward
        self.assertEqual(self.lines("scan", self.table, "--columns=n"), [str(count)])
        commits = [
            key for key in self.bucket.keys("a table/100%/_delta_log/") if key.endswith(".json")
        ]
        self.assertEqual(len(commits), count + 1)

    def on_commits(self, answer):
        self.bucket.answer = lambda r: answer(r) if r.is_commit else r.forward()


class Reading(InBucket):
    def test_sparks_tables_give_sparks_rows(self):
        data = PROJECT / "tests" / "data"
        for folder in sorted((data / "tables").glob("*/_delta_log")):
            with self.subTest(folder.parent.name):
                url = self.bucket.upload(folder.parent, folder.parent.name)
                remote, local = (
                    self.attempt("scan", t, "--format=csv") for t in (url, folder.parent)
                )
                self.assertEqual(remote.returncode, local.returncode, remote.stderr)
                self.assertEqual(*(sorted(done.stdout.splitlines()) for done in (remote, local)))
        url = self.bucket.upload(ORDERS, "orders")
        self.assertEqual(
            self.lines("scan", url, "--columns=id", "--where=total > 100"), LARGE_ORDERS
        )
        for command, *options in [
            ["count", "--version=0"],
            ["skew", "--by=city"],
            ["inspect", "--json"],
        ]:
            # A commit's time is its file's, which the upload changes.
            remote, local = (
                re.sub(rb'"timestamp":"[^"]*"', b"", self.weir(command, table, *options))
                for table in (f"{url}/", ORDERS)
            )
            self.assertEqual(remote, local)

    def test_options_take_the_place_of_the_environment(self):
        url = self.bucket.upload(ORDERS, "orders").replace("s3:", "s3a:")
        options = [
            f"--storage-option={name}={value}" for name, value in self.bucket.options.items()
        ]
        self.assertEqual(
            self.weir("count", url, "--where=total > 100", *options, with_options=False), b"5\n"
        )

    def test_the_endpoint_option_beats_every_variable_for_one(self):
        url, other = self.bucket.upload(ORDERS, "orders"), Bucket()
        self.addCleanup(other.close)
        names = ["AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"]
        for name in ("aws_endpoint", "endpoint_url", "aws_endpoint_url_s3"):
            option = f"--storage-option={name}={self.bucket.endpoint}"
            self.weir("count", url, option, variables=dict.fromkeys(names, other.endpoint))
        self.assertEqual(other.requests, [])

    def test_keys_in_options_take_nothing_from_the_environments_credentials(self):
        keys = [
            f"--storage-option={name}=its-own" for name in ("access_key_id", "secret_access_key")
        ]
        url = self.bucket.upload(ORDERS, "orders")
        self.weir("count", url, *keys, variables={"AWS_SKIP_SIGNATURE": "true"})
        self.assertTrue(self.bucket.requests)
        for request in self.bucket.requests:
            self.assertIn("Credential=its-own/", request.headers["authorization"])
            self.assertNotIn("x-amz-security-token", request.headers)

    def test_a_missing_bucket_is_named_wherever_it_is_used(self):
        def without_a_body(request):
            status, headers, body = request.forward()
            return (
                (status, {"Content-Length": "0"}, b"") if status == 404 else (status, headers, body)
            )

        missing, autocdc = f"{self.bucket.url}x", ["autocdc", "--scd=1", *AUTOCDC]
        self.counter()
        for self.bucket.answer in (Request.forward, without_a_body):
            for arguments in [
                ["scan", f"{missing}/a.parquet"],
                ["scan", ORDERS, f"--output={missing}/a.csv"],
                ["scan", ORDERS, f"--keys-from={missing}/a.csv", "--on=id"],
                ["changes", self.table, f"--cursor={missing}/cursor"],
                [*autocdc, self.table, f"--source={missing}/in", "--new-files"],
                [*autocdc, f"{missing}/t", f"--source={self.bucket.url}/first.csv", "--dry-run"],
            ]:
                with self.subTest(arguments):
                    self.fails(1, f"the bucket {missing} does not exist", *arguments)
            self.fails(1, "is not a table", "scan", f"{self.bucket.url}/absent")

    def test_a_missing_bucket_of_another_provider_is_named(self):
        self.bucket.answer = lambda _: (404, {"Content-Length": "0"}, b"")
        azure = [f"azure_endpoint={self.bucket.endpoint}", "account_name=a", "allow_http=true"]
        google = [f"google_base_url={self.bucket.endpoint}"]
        for url, options in [("az://absent", azure), ("gs://absent", google)]:
            options = [
                f"--storage-option={option}" for option in [*options, "bearer_token=made-up"]
            ]
            self.fails(1, f"the bucket {url} does not exist", "scan", f"{url}/t", *options)

    def test_a_virtual_hosted_endpoint_serves_only_its_own_bucket(self):
        url = self.bucket.upload(ORDERS, "orders")
        options = [
            f"--storage-option=aws_endpoint={self.bucket.endpoint}/{self.bucket.name}",
            "--storage-option=aws_virtual_hosted_style_request=true",
        ]
        self.assertEqual(self.weir("count", url, *options), self.weir("count", ORDERS))
        self.fails(1, "s3://misspelt", "count", "s3://misspelt/orders", *options)

    def test_the_c_library(self):
        program = PROJECT / "target" / "c" / "build" / "examples" / "scan_table"
        command = [program, self.bucket.upload(ORDERS, "orders")]
        printed = subprocess.check_output(command, env=self.bucket.environment(), timeout=60)
        self.assertEqual(printed.decode().split(), LARGE_ORDERS)

    def test_any_answer_can_be_cut_short(self):
        url, seen = self.bucket.upload(ORDERS, "orders"), set()

        def cut_the_first_time(request):
            status, headers, body = request.forward()
            is_first = request.path not in seen
            seen.add(request.path)
            return status, headers, body[: len(body) // 2] if is_first else body

        self.bucket.answer = cut_the_first_time
        self.assertEqual(
            self.lines("scan", url, "--columns=id", "--where=total > 100"), LARGE_ORDERS
        )
        # A listing and a missing object were among them.
        self.assertTrue(any("list-type" in path for path in seen))
        self.assertTrue(any("_last_checkpoint" in path for path in seen))

    def test_what_is_not_there(self):
        self.fails(1, "is not a table", "scan", self.table)
        self.fails(1, "is not a table", "scan", self.bucket.url)
        self.fails(1, "NoSuchBucket", "scan", f"{self.bucket.url}x/t")
        self.fails(1, "no store that Weir knows", "scan", "ftp://host/t")
        url = self.bucket.upload(ORDERS, "orders")
        self.bucket.put(f"orders/_delta_log/{3:020}.json", b"")
        self.fails(1, "it is empty", "scan", url)

    def test_slips_of_the_hand_are_named(self):
        self.fails(1, "only one slash", "scan", self.table.replace("//", "/"))
        self.fails(
            1, "directory", "scan", ORDERS, f"--output={self.bucket.url}/out/", "--format=csv"
        )
        for option, words in [
            (
                f"aws_endpoint={self.bucket.endpoint.removeprefix('http://')}",
                "aws_endpoint is no URL",
            ),
            (f"aws_session_token={TOKEN}\n", "aws_session_token has a line break"),
            (f"aws_session_token={TOKEN}", "needs aws_access_key_id"),
            ("aws_allow_http=false", "allow_http=true"),
        ]:
            self.fails(1, words, "scan", self.table, f"--storage-option={option}")

    def test_neighbouring_columns_share_a_request(self):
        values = random.Random(1).choices(range(2**40), k=1000)
        self.bucket.put("wide.parquet", parquet_bytes({f"c{n}": values for n in range(300)}))
        rows = self.weir("scan", f"{self.bucket.url}/wide.parquet", "--format=arrow")
        self.assertEqual(ipc.open_stream(rows).read_all()["c299"].to_pylist(), values)
        self.assertLess(len(self.bucket.requests), 150)

    def test_small_files_take_one_request_each_and_overlap(self):
        for number in range(40):
            self.bucket.put(f"in/{number}.parquet", parquet_bytes({"id": [number], "seq": [1]}))
        waiting, most = [], [0]

        def slowly(request):
            waiting.append(request)
            most.append(len(waiting))
            time.sleep(0.05)
            waiting.pop()
            return request.forward()

        self.bucket.answer = slowly
        self.weir("autocdc", self.table, "--scd=1", f"--source={self.bucket.url}/in", *AUTOCDC)
        self.assertEqual(self.weir("count", self.table), b"40\n")
        self.assertGreater(max(most), 4)
        # Once each for its checksum, its schema and its rows.
        self.assertEqual(sum(r.path.endswith("/in/7.parquet") for r in self.bucket.requests), 3)

    def test_the_next_files_are_opened_while_the_first_are_read(self):
        values = random.Random(1)
        rows = {"id": [values.getrandbits(62) for _ in range(600_000)]}
        self.bucket.put("in.parquet", parquet_bytes(rows))
        for _ in range(4):
            self.weir(
                "write", self.table, f"--source={self.bucket.url}/in.parquet", "--mode=append"
            )
        opened, are_all_open, were_all_open = set(), threading.Event(), []

        def holding_pages(request):
            if request.path.endswith("snappy.parquet"):
                if request.headers["range"].startswith("bytes=-"):
                    opened.add(request.path)
                    if len(opened) == 4:
                        are_all_open.set()
                else:
                    were_all_open.append(are_all_open.wait(10))
            return request.forward()

        self.bucket.answer = holding_pages
        self.assertEqual(
            self.weir("scan", self.table, "--format=null", "--threads=2"), b"2400000\n"
        )
        self.assertEqual(set(were_all_open), {True})


class Writing(InBucket):
    def test_every_command_of_a_pipeline(self):
        def land(name, rows):
            self.bucket.put(f"landing/{name}.csv", f"id,city,seq\n{rows}".encode())
            source = f"--source={self.bucket.url}/landing/"
            self.weir("autocdc", self.table, "--scd=2", source, "--new-files", *AUTOCDC)

        def exported():
            files = [f"--cursor={self.bucket.url}/cursor", f"--output={self.bucket.url}/out.csv"]
            self.weir("changes", self.table, "--columns=id,city,_change_type", *files)
            return sorted(self.bucket.get("out.csv").decode().splitlines()[1:])

        # Hadoop and the consoles mark folders so.
        self.bucket.put("landing/", b"")
        land("first", "1,Lisbon,10\n2,Osaka,10\n3,Lima,10\n")
        self.assertEqual(exported(), ["1,Lisbon,insert", "2,Osaka,insert", "3,Lima,insert"])
        for seq in range(11, 22):
            land(seq, f"1,Lisbon,{seq}\n")
        land("late", "1,Quito,5\n")
        self.assertIn(f"a table/100%/_delta_log/{10:020}.checkpoint.parquet", self.bucket.keys())
        self.bucket.put("erase.csv", b"id\n2\n")
        self.weir("forget", self.table, f"--keys-from={self.bucket.url}/erase.csv")
        self.weir("update", self.table, "--set=city = 'Cusco'", "--where=id = 3")
        self.weir("delete", self.table, "--where=city = 'Quito'")
        self.assertLessEqual(
            {"2,Osaka,delete", "3,Cusco,insert", "1,Quito,delete"}, set(exported())
        )
        self.weir("optimize", self.table, "--purge")
        self.weir("vacuum", self.table, "--retain-hours=0", "--no-retention-check")
        rows = self.lines("scan", self.table, "--columns=id,city,__START_AT")
        self.assertEqual(rows, ["1,Lisbon,10", "3,Cusco,10"])
        self.assertEqual(
            [key for key in self.bucket.keys("a table") if b"Osaka" in self.bucket.get(key)], []
        )

    def test_a_large_file_goes_in_parts_and_a_failed_one_leaves_none(self):
        values = [random.Random(number).randbytes(100_000) for number in range(200)]
        self.bucket.put(
            "big.parquet", parquet_bytes({"id": range(200), "v": values}, use_dictionary=False)
        )
        copy = ["scan", f"{self.bucket.url}/big.parquet", f"--output={self.bucket.url}/copy.arrow"]
        self.bucket.answer = lambda r: (
            error(403, "Denied") if "partNumber=2" in r.path else r.forward()
        )
        self.fails(1, "Denied", *copy)
        self.assertEqual(self.bucket.keys("copy"), [])
        self.assertNotIn(
            "Uploads", self.bucket.client.list_multipart_uploads(Bucket=self.bucket.name)
        )
        self.bucket.answer = Request.forward
        self.weir(*copy)
        self.assertEqual(
            ipc.open_stream(self.bucket.get("copy.arrow")).read_all()["v"].to_pylist(), values
        )

    def test_racing_writers_through_delays_refusals_and_cuts(self):
        self.counter()
        dice = random.Random(7)

        def unreliably(request):
            time.sleep(dice.random() / 50)
            fault = dice.randrange(12 if request.is_commit else 60)
            if fault < 2:
                return [error(503, "SlowDown"), None][fault]
            status, headers, body = response = request.forward()
            cut_short = status, headers, body[: len(body) // 2]
            return {2: error(503, "SlowDown"), 3: None, 4: cut_short}.get(fault, response)

        def add(_):
            statuses = []
            while statuses.count(0) < 4:
                done = self.attempt("update", self.table, "--set=n = n + 1", "--where=id = 1")
                self.assertIn(done.returncode, (0, 3), done.stderr)
                statuses.append(done.returncode)
            return statuses

        self.bucket.answer = unreliably
        with ThreadPoolExecutor(3) as writers:
            statuses = [status for own in writers.map(add, range(3)) for status in own]
        self.assertIn(3, statuses)
        self.assert_counted(12)

    def test_a_commit_whose_answer_is_lost_is_made_once(self):
        self.counter()
        for count, lost in enumerate([None, error(503, "SlowDown")], start=1):
            self.on_commits(
                lambda r, lost=lost: lost if (found := r.forward())[0] == 200 else found
            )
            self.weir("update", self.table, "--set=n = n + 1")
            self.assert_counted(count)

    def test_a_commit_in_doubt_keeps_its_files_since_it_can_land_later(self):
        self.counter()
        # The last is as when keys expire between two tries.
        for count, later in enumerate([None, error(403, "ExpiredToken")]):
            held = []

            def hold(request, held=held, later=later):
                held.append(request)
                return later if held[1:] else error(503, "SlowDown")

            self.on_commits(hold)
            update = ["update", self.table, "--set=n = n + 1", "--storage-option=max_retries=1"]
            self.fails(4, "may or may not be committed", *update)
            self.assert_counted(count)
            held[0].forward()
            self.assert_counted(count + 1)

    def vacuum_when_deletes_answer(self, code):
        def for_each_key(request):
            keys = re.findall(rb"<Key>a table/100%/[^<]*parquet</Key>", request.body)
            if request.method != "POST" or not keys:
                return request.forward()
            failure = b"<Error>%s<Code>%s</Code><Message>No</Message></Error>" % (keys[-1], code)
            body = b"<DeleteResult>%s</DeleteResult>" % failure
            return 200, {"Content-Length": str(len(body))}, body

        self.counter()
        for _ in range(2):
            self.weir("update", self.table, "--set=n = n + 1")
        self.weir("optimize", self.table, "--purge")
        self.bucket.answer = for_each_key
        return self.attempt("vacuum", self.table, "--retain-hours=0", "--no-retention-check")

    def test_a_bulk_delete_fails_if_one_key_is_refused(self):
        done = self.vacuum_when_deletes_answer(b"AccessDenied")
        self.assertEqual(done.returncode, 5, done.stderr)
        self.assertIn(b"AccessDenied", done.stderr)

    def test_a_bulk_delete_takes_a_missing_key_as_deleted(self):
        done = self.vacuum_when_deletes_answer(b"NoSuchKey")
        self.assertEqual(done.returncode, 0, done.stderr)

    def test_a_writer_that_is_denied_does_no_work(self):
        self.counter()
        self.bucket.requests.clear()
        self.bucket.answer = lambda r: (
            error(403, "AccessDenied") if r.method == "PUT" else r.forward()
        )
        self.fails(1, "AccessDenied", "update", self.table, "--set=n = n + 1")
        self.assertEqual([r.path for r in self.bucket.requests if r.path.endswith(".parquet")], [])

    def test_a_landing_folder_as_people_keep_one(self):
        def take(scheme):
            source = f"--source={scheme}://{self.bucket.name}/in"
            options = ["--scd=1", source, "--new-files", "--json", *AUTOCDC]
            return json.loads(self.weir("autocdc", self.table, *options))["version"]

        def all_in_one_second(request):
            status, headers, body = request.forward()
            return status, headers, re.sub(rb"(<LastModified>).{19}", rb"\g<1>" + now, body)

        now, self.bucket.answer = time.strftime("%FT%T", time.gmtime()).encode(), all_in_one_second
        self.bucket.put("in/2026.01/", b"")
        for version, rows in enumerate([b"1,a,1", b"1,b,2"]):
            self.bucket.put("in/why?design.csv", b"id,v,seq\n" + rows)
            self.assertEqual([take("s3"), take("s3a")], [version, None])
        self.assertEqual(self.lines("scan", self.table, "--columns=v"), ["b"])
        for key in self.bucket.keys("in/"):
            self.bucket.client.delete_object(Bucket=self.bucket.name, Key=key)
        self.assertIsNone(take("s3"))

    def test_a_misspelt_landing_folder_is_not_idle(self):
        take = ["autocdc", self.table, "--scd=1", "--new-files", *AUTOCDC]
        self.assertIn(b"Nothing to do", self.weir(*take, f"--source={self.bucket.url}"))
        self.bucket.put("landing/", b"")
        self.assertIn(b"Nothing to do", self.weir(*take, f"--source={self.bucket.url}/landing"))
        self.fails(1, "no such folder", *take, f"--source={self.bucket.url}/land")
        self.bucket.put("landing/a.csv", b"id,seq\n1,1\n")
        self.weir(*take, f"--source={self.bucket.url}/landing")
        self.fails(1, "no such folder", *take, f"--source={self.bucket.url}/land")

    def test_a_store_without_conditional_puts_is_only_read(self):
        def ignoring(request):
            request.headers.pop("if-none-match", None)
            return request.forward()

        self.counter()
        before, update = self.bucket.keys(), ["update", self.table, "--set=n = n + 1"]
        self.fails(1, "conditional puts", *update, "--storage-option=aws_conditional_put=disabled")
        self.bucket.answer = ignoring
        self.fails(1, "conditional puts", *update)
        self.assertEqual((self.bucket.keys(), self.weir("count", self.table)), (before, b"1\n"))

    def test_a_table_that_another_engine_has_written_needs_the_opt_in_from_then_on(self):
        url = self.bucket.upload(ORDERS, "orders")
        for order in (1007, 1008):
            self.fails(1, "allow_other_writers=true", "delete", url, f"--where=id = {order}")
            self.weir("delete", url, f"--where=id = {order}", "--dry-run")
            self.weir("delete", url, f"--where=id = {order}", OPT_IN)
        self.assertEqual(self.weir("count", url, "--where=total > 100"), b"3\n")

    def test_so_does_one_that_it_writes_meanwhile(self):
        def after_a_rival(request):
            rival = json.dumps({"commitInfo": {"engineInfo": "Apache-Spark"}})
            self.bucket.put(f"a table/100%/_delta_log/{1:020}.json", rival.encode())
            return request.forward()

        self.counter()
        self.on_commits(after_a_rival)
        self.fails(1, "another engine", "update", self.table, "--set=n = n + 1")
        self.assertEqual(self.lines("scan", self.table, "--columns=n"), ["0"])


class Secrets(InBucket):
    def test_no_message_has_one(self):
        signed = f"{self.bucket.url}/t?X-Amz-Security-Token={SECRET}"
        with_login = self.bucket.endpoint.replace("//", "//me:hunter22@")
        with_password = f"s3://{KEY_ID}:{SECRET}@{self.bucket.name}/t"
        self.bucket.answer = lambda r: error(
            403, "SignatureDoesNotMatch", f"<Request>{r.headers}</Request>"
        )
        for status, words, *arguments in [
            (1, "SignatureDoesNotMatch", "scan", self.table),
            (1, "storage options", "scan", with_password),
            (1, "storage options", "scan", signed),
            (1, "storage options", "scan", ORDERS, f"--output={with_password}"),
            (1, "storage options", "scan", ORDERS, f"--output={signed}", "--format=csv"),
            (1, "storage options", "scan", ORDERS, f"--keys-from={signed}", "--on=id"),
            (1, "storage options", "changes", ORDERS, f"--cursor={with_password}"),
            (1, "Signature", "scan", self.table, f"--storage-option=aws_endpoint={with_login}"),
            (2, "NAME=VALUE", "scan", self.table, f"--storage-option={SECRET}"),
            (2, "`aws_secret`", "scan", self.table, f"--storage-option=aws_secret={SECRET}"),
        ]:
            with self.subTest(arguments):
                arguments += ["--format=csv"] if "--format=csv" not in arguments else []
                message = self.fails(status, words, *arguments)
                self.assertEqual(
                    [text for text in (KEY_ID, SECRET, TOKEN, "hunter22") if text in message], []
                )
