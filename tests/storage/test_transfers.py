"""Transfers that are slow, and those that stall.

Each case must outlast the 30 seconds after which Weir gives up on a stall, so they all run at once.
"""

import random
import subprocess
import tempfile
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from s3 import Bucket
from test_s3 import PROJECT, parquet_bytes

SLOW_SECONDS = 40
STEPS = 200
# Nothing is set on it, so waiting for it is a stall.
NEVER = threading.Event()


def noise(size):
    """A Parquet file of about this many bytes, which do not compress."""
    numbers = random.Random(size)
    return parquet_bytes({"noise": [numbers.randbytes(1000) for _ in range(size // 1000)]})


def steps(length):
    """Cuts a length into ranges that come over SLOW_SECONDS."""
    for step in range(STEPS):
        NEVER.wait(SLOW_SECONDS / STEPS)
        yield length * step // STEPS, length * (step + 1) // STEPS


def send_slowly(stream, body):
    for start, end in steps(len(body)) if body.endswith(b"PAR1") else [(0, len(body))]:
        stream.write(body[start:end])


def send_half(stream, body):
    stream.write(body[: len(body) // 2] if body.endswith(b"PAR1") else body)
    NEVER.wait(None if body.endswith(b"PAR1") else 0)


def receive_slowly(stream, length):
    return b"".join(stream.read(end - start) for start, end in steps(length))


def run(bucket, *arguments):
    command = [PROJECT / "target" / "debug" / "weir", "scan", *arguments]
    command.append("--storage-option=max_retries=0")
    try:
        return subprocess.run(
            command, capture_output=True, env=bucket.environment(), timeout=200, check=False
        )
    finally:
        bucket.close()


def download(bucket, send, *options):
    bucket.put("a.parquet", noise(100_000))
    bucket.send = send
    return run(bucket, f"{bucket.url}/a.parquet", "--format=null", *options)


def upload(bucket, size, **behaviour):
    vars(bucket).update(behaviour)
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder) / "a.parquet"
        source.write_bytes(noise(size))
        return run(bucket, source, f"--output={bucket.url}/a.parquet")


class Transfers(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cases = {
            "slow download": lambda b: download(b, send_slowly),
            "stalled download": lambda b: download(b, send_half),
            "limited download": lambda b: download(b, send_slowly, "--storage-option=timeout=5s"),
            "slow small upload": lambda b: upload(b, 1_000_000, receive=receive_slowly),
            "slow large upload": lambda b: upload(b, 8_000_000, receive=receive_slowly),
            "unread upload": lambda b: upload(b, 8_000_000, receive=lambda *_: NEVER.wait()),
            "unanswered upload": lambda b: upload(b, 50_000, answer=lambda _: NEVER.wait()),
        }
        cls.buckets = {name: Bucket() for name in cases}
        with ThreadPoolExecutor(len(cases)) as pool:
            cls.runs = {name: pool.submit(case, cls.buckets[name]) for name, case in cases.items()}

    def assert_times_out(self, name):
        done = self.runs[name].result()
        self.assertEqual(done.returncode, 1, done.stderr)
        self.assertIn(b"timed out", done.stderr)

    def test_a_slow_download_ends_well(self):
        done = self.runs["slow download"].result()
        self.assertEqual(done.stdout, b"100\n", done.stderr)

    def test_a_slow_upload_ends_well(self):
        for name in ("slow small upload", "slow large upload"):
            done = self.runs[name].result()
            self.assertEqual(done.returncode, 0, done.stderr)
            self.assertTrue(self.buckets[name].get("a.parquet").endswith(b"PAR1"))

    def test_a_download_that_stalls_fails(self):
        self.assert_times_out("stalled download")

    def test_an_upload_that_is_not_read_fails(self):
        self.assert_times_out("unread upload")

    def test_an_upload_that_is_not_answered_fails(self):
        self.assert_times_out("unanswered upload")

    def test_the_timeout_option_limits_a_whole_request(self):
        self.assert_times_out("limited download")
