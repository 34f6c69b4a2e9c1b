"""The plugin's jars as users deploy them. `make test-spark` builds them and runs this."""

import os
import re
import shlex
import subprocess
import sys
import tempfile
import unittest
import zipfile
from pathlib import Path

import pyspark
from live import PROJECT, jar_for

SPARK_HOME = {
    "PYSPARK_PYTHON": sys.executable,
    "SPARK_HOME": str(Path(pyspark.__file__).parent),
    "SPARK_SCALA_VERSION": "2.13",
}
LARGE_ORDERS = ["1007", "1008", "1009", "1011", "1012"]


def run(command, **environment):
    environment |= {"SPARK_LOCAL_IP": "127.0.0.1", "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1"}
    done = subprocess.run(
        command,
        cwd=PROJECT,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done


def run_example(jar):
    """Runs the README's command, with the jar that the tests built."""
    [command] = re.findall(
        r"^spark-submit .*?\.py$", (PROJECT / "README.md").read_text(), re.MULTILINE | re.DOTALL
    )
    arguments = shlex.split(command.replace("\\\n", ""))[1:]
    arguments[arguments.index(f"spark/target/{jar_for('4.1').name}")] = str(jar)
    quick = ["--conf", "spark.databricks.delta.snapshotPartitions=1"]
    return run([f"{SPARK_HOME['SPARK_HOME']}/bin/spark-submit", *quick, *arguments], **SPARK_HOME)


class Scanning(unittest.TestCase):
    def assert_scanned(self, done, natively, warning=None):
        self.assertEqual(sorted(re.findall(r"^\|(\d+)\|", done.stdout, re.MULTILINE)), LARGE_ORDERS)
        self.assertEqual("WeirDeltaScan" in done.stdout, natively, done.stdout)
        warnings = re.findall(r"Weir is off.*", done.stderr + done.stdout)
        self.assertEqual(
            [warning in line for line in warnings], [True] if warning else [], warnings
        )


class Deployments(Scanning):
    def test_the_readmes_instructions(self):
        self.assert_scanned(run_example(jar_for("4.1")), natively=True)

    def test_the_python_package_turns_the_plugin_on(self):
        manual = (PROJECT / "docs" / "python.md").read_text()
        [start] = re.findall(r"^from pyspark.*?(?=^```)", manual, re.MULTILINE | re.DOTALL)
        script = f"{start}spark.conf.set('spark.databricks.delta.snapshotPartitions', 1)\n"
        script += "import runpy; runpy.run_path('examples/pyspark_scan.py', run_name='__main__')"
        self.assert_scanned(run([sys.executable, "-c", script], **SPARK_HOME), natively=True)

    def test_executors_in_processes_of_their_own(self):
        with tempfile.TemporaryDirectory() as folder:
            run([sys.executable, Path(__file__).with_name("cluster.py"), folder], **SPARK_HOME)

    def test_a_library_that_does_not_load(self):
        with tempfile.TemporaryDirectory() as folder:
            broken = Path(folder) / "broken.jar"
            with zipfile.ZipFile(jar_for("4.1")) as good, zipfile.ZipFile(broken, "w") as copy:
                for name in good.namelist():
                    copy.writestr(name, b"no library" if name.endswith(".so") else good.read(name))
            self.assert_scanned(run_example(broken), natively=False, warning="did not load")
