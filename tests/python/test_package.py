"""The wheel as it is installed, and the manual's examples."""

import importlib.metadata
import re
import subprocess
import sys
from pathlib import Path
from unittest import mock

from pyspark.sql import SparkSession
from support import PROJECT, TableTest

import weir


class Package(TableTest):
    def run_here(self, *command):
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        return done.stdout

    def test_one_wheel_serves_every_python_and_needs_no_other_package(self):
        package = importlib.metadata.distribution("weir-delta")
        self.assertIn("Tag: cp311-abi3-", package.read_text("WHEEL"))
        self.assertEqual(
            package.requires, [f"weir-delta-spark=={weir.__version__} ; extra == 'spark'"]
        )
        loaded = self.output_of("import sys; print(*sys.modules)").split()
        self.assertFalse({"pyarrow", "pandas", "polars", "numpy", "pyspark"} & set(loaded))

    def test_the_command_is_inside(self):
        command = Path(sys.executable).with_name("weir")
        self.assertEqual(
            self.run_here(
                command, "count", PROJECT / "examples" / "orders", "--where", "total > 100"
            ),
            "5\n",
        )
        self.assertEqual(
            subprocess.run([command, "count"], capture_output=True, check=False).returncode, 2
        )

    def test_the_stubs_match_the_native_module(self):
        self.assertIn(
            "Success",
            self.run_here(
                sys.executable,
                "-m",
                "mypy.stubtest",
                "weir._native",
                "--mypy-config-file",
                PROJECT / "pyproject.toml",
            ),
        )

    def test_the_examples_print_what_the_manual_shows(self):
        """A page's blocks of Python are one script, and each block of text after one is a part of its output."""
        (self.folder / "examples").symlink_to(PROJECT / "examples")
        for page in ("README.md", "docs/python.md"):
            text = (PROJECT / page).read_text()
            blocks = re.findall(
                r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", text, re.MULTILINE | re.DOTALL
            )
            blocks = [
                (code, shown) for code, shown in blocks if not re.search("s3://|pyspark", code)
            ]
            with self.subTest(page):
                self.assertTrue(blocks)
                printed = self.run_here(sys.executable, "-c", "".join(code for code, _ in blocks))
                self.assertEqual(printed, "".join(shown for _, shown in blocks))


class SparkBuilder(TableTest):
    """`tests/spark` starts a session from such a builder."""

    def setUp(self):
        super().setUp()
        self.enterContext(mock.patch.object(weir.spark, "jar", return_value="weir.jar"))

    def test_the_builders_own_jars_and_extensions_stay(self):
        own = {"spark.jars": "delta-spark.jar, a.jar", "spark.sql.extensions": "mine.Extension"}
        builder = SparkSession.builder.config(map=own)
        options = weir.spark.configure(weir.spark.configure(builder))._options
        self.assertEqual(options["spark.jars"], "delta-spark.jar,a.jar,weir.jar")
        self.assertEqual(
            options["spark.sql.extensions"].split(","),
            [
                "mine.Extension",
                "io.delta.sql.DeltaSparkSessionExtension",
                "weir.spark.WeirExtension",
            ],
        )
        self.assertNotIn("spark.jars.packages", options)

    def test_spark_connect_is_refused(self):
        with self.assertRaisesRegex(weir.UnsupportedError, "Spark Connect"):
            weir.spark.configure(SparkSession.builder.remote("local"))
