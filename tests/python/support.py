"""What the package's tests share. `make test-python` installs the wheel, and runs them."""

import subprocess
import sys
import tempfile
import textwrap
import unittest
from pathlib import Path

import pyarrow

import weir

PROJECT = Path(__file__).resolve().parents[2]
VECTORS = {"delta.enableDeletionVectors": "true"}


def rows_of(data):
    """Its rows as tuples, in an order that does not depend on the order of reading."""
    return sorted((tuple(row.values()) for row in pyarrow.table(data).to_pylist()), key=repr)


class TableTest(unittest.TestCase):
    """Each test has a folder of its own, and in it the path for a table."""

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.path = self.folder / "table"

    def table(self, configuration=None, partition_by=None, **columns):
        data = pyarrow.table(columns)
        weir.write_deltalake(
            self.path, data, configuration=configuration, partition_by=partition_by
        )
        return weir.DeltaTable(self.path)

    def stored(self):
        return rows_of(weir.DeltaTable(self.path))

    def files(self):
        return sorted(path for path in self.folder.rglob("*") if path.is_file())

    def start(self, script, **options):
        """Runs Python in a process of its own, with the table's path as `path`."""
        text = f"import weir\npath = {str(self.path)!r}\n{textwrap.dedent(script)}"
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen([sys.executable, "-c", text], text=True, **pipes, **options)
        self.enterContext(process)
        self.addCleanup(process.kill)
        return process

    def output_of(self, script):
        process = self.start(script)
        output, errors = process.communicate(timeout=300)
        self.assertEqual(process.returncode, 0, errors)
        return output.strip()
