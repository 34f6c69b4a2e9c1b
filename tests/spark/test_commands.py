"""The oracle's statements, batches and changes as Spark jobs, and the manual's snippets."""

import json
import re
import shutil
import unittest
from itertools import groupby

import pyarrow
from live import PROJECT, cases, listed, new_folder, oracle, spark, weir, weir_rows, with_weir
from py4j.protocol import Py4JJavaError
from pyarrow import ipc, parquet
from pyspark.errors import ArithmeticException, NumberFormatException, PySparkException
from pyspark.sql import functions

# isort: split
from dml_cases import statement_sql
from spark_session import error_class

# The first casts a double to text, and the log alone decides the others.
LEFT_TO_DELTA = {"orders-casts", "orders-everything", "partitions-whole-null-partition"}


def recorded(name):
    return ipc.open_file(oracle() / name).read_all()


def writers(files):
    """The libraries that wrote some data files. Spark's is `parquet-mr`."""
    data = (file for file in files if file.parent.name != "_delta_log")
    return {parquet.read_metadata(file).created_by.split()[0] for file in data}


def plain(value):
    """Spark's rows as the oracle's JSON has them, without NULLs."""
    if isinstance(value, dict):
        return {name: plain(part) for name, part in sorted(value.items()) if part is not None}
    if isinstance(value, str) and re.fullmatch(r"-?\d+\.\d+", value):
        return float(value)
    return re.sub(r"(\.\d*?)0*Z$", r"\1", value).rstrip(".Z") if isinstance(value, str) else value


class Commands(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = new_folder(cls)
        cls.enterClassContext(with_weir())

    def fails(self, work):
        with self.assertRaises((PySparkException, Py4JJavaError)) as caught:
            work()
        return caught.exception

    def test_the_oracles_statements(self):
        left = set()
        for case in cases("dml"):
            with self.subTest(case["name"]):
                source, table = oracle() / "tables" / case["table"], self.folder / case["name"]
                shutil.copytree(source, table, copy_function=shutil.copyfile)
                commits, sql = (
                    set(table.glob("_delta_log/*.json")),
                    statement_sql(case, f"delta.`{table}`"),
                )
                if "error" in case:
                    self.assertEqual(
                        error_class(self.fails(lambda sql=sql: spark().sql(sql))), case["error"]
                    )
                    continue
                files = set(table.rglob("*.parquet"))
                plan = spark().sql(sql)._jdf.queryExecution().executedPlan().commandPhysicalPlan()
                if not plan.nodeName().startswith("Weir"):
                    left.add(case["name"])
                else:
                    self.assertNotIn("parquet-mr", writers(set(table.rglob("*.parquet")) - files))
                self.assertEqual(weir_rows(table), listed(recorded(case["rows"])))
                for commit in set(table.glob("_delta_log/*.json")) - commits:
                    self.check_commit(case, table, commit)
        self.assertEqual(left, LEFT_TO_DELTA)

    def check_commit(self, case, table, commit):
        metrics = json.loads(commit.read_text().splitlines()[0])["commitInfo"]["operationMetrics"]
        expected = {
            name: str(n) for name, n in case["metrics"].items() if not name.startswith("numAdded")
        }
        self.assertEqual({name: metrics.get(name) for name in expected}, expected)
        if "changes" in case:
            rows = recorded(case["changes"])
            options = [
                "--reader=feed",
                f"--from-version={int(commit.stem)}",
                "--columns",
                ",".join(f"`{name}`" for name in rows.column_names),
            ]
            self.assertEqual(weir_rows(table, *options, command="changes"), listed(rows))

    def test_a_native_error_has_pysparks_own_type(self):
        table = self.folder / "errors"
        spark().sql("SELECT 0 AS n, 'x' AS s").write.format("delta").save(str(table))
        for condition, kind, state in [
            ("1 / n > 0", ArithmeticException, "22012"),
            ("int(s) > 0", NumberFormatException, "22018"),
        ]:
            statement = f"DELETE FROM delta.`{table}` WHERE {condition}"
            self.assertIn("WeirDelete", spark().sql(f"EXPLAIN {statement}").first()[0])
            with self.assertRaises(kind) as caught:
                spark().sql(statement)
            self.assertEqual(caught.exception.getSqlState(), state)
            self.assertIn(caught.exception.getCondition(), caught.exception.getMessage())

    def test_numbers_are_ordered_as_text_only_if_that_is_confirmed(self):
        table = self.folder / "text_order"
        events = spark().sql("SELECT * FROM VALUES (1, '999'), (1, '1000') AS t(id, seq)")
        writer = events.write.format("weir-autocdc").options(scd=1, keys="id", sequenceBy="seq")
        with self.assertRaisesRegex(Py4JJavaError, "NUMBERS_AS_TEXT"):
            writer.save(str(table))
        writer.save(str(table), schema="seq string")
        self.assertEqual(weir_rows(table, "--columns=seq"), ["{'seq': '999'}"])

    def test_the_oracles_batches(self):
        """The cases of a family have their own keys, so they share a target."""
        for name, family in groupby(
            sorted(cases("scd2"), key=lambda case: case["name"]), lambda case: case["name"][:-2]
        ):
            with self.subTest(name):
                self.check_family(self.folder / name, list(family))

    def check_family(self, table, family):
        args, schema = family[0]["args"], json.dumps(family[0]["schema"])
        names = {
            "columns": "columns",
            "except_columns": "exceptColumns",
            "track": "trackHistory",
            "track_except": "trackHistoryExcept",
            "keys": "keys",
        }
        options = {option: ",".join(args[name]) for name, option in names.items() if name in args}
        options["sequenceBy"] = ("struct({})" if args["sequence_by"][1:] else "{}").format(
            ", ".join(args["sequence_by"])
        )
        if "delete_when" in args:
            options["deleteWhen"] = (
                f"{args['delete_when']['column']} = {json.dumps(args['delete_when']['equals'])}"
            )
        for batches in zip(*(case["batches"] for case in family), strict=True):
            lines = pyarrow.table(
                {
                    "line": pyarrow.array(
                        [json.dumps(e) for batch in batches for e in batch["events"]], "string"
                    )
                }
            )
            events = (
                spark()
                .createDataFrame(lines)
                .select(functions.from_json("line", schema).alias("e"))
                .select("e.*")
            )
            events.write.format("weir-autocdc").options(scd=2, **options).save(str(table))
            found = [
                json.loads(line)
                for line in weir("scan", table, "--format=jsonl").stdout.splitlines()
            ]
            found = [
                row | row.pop("__spark_autocdc_metadata") | {"__spark_autocdc_metadata": None}
                for row in found
            ]
            expected = [row for batch in batches for row in batch["target"]]
            self.assertEqual(
                *(sorted(json.dumps(plain(row)) for row in rows) for rows in (found, expected))
            )

    def test_the_oracles_changes(self):
        for case in cases("changes"):
            options = {
                "reader": case["reader"],
                "startingVersion": case["from"],
                "endingVersion": case["to"],
            }
            if "dedup" in case:
                options |= {"deduplicationMode": case["dedup"], "computeUpdates": case["updates"]}
            reader, table = (
                spark().read.format("weir-changes").options(**options),
                str(oracle() / "tables" / case["table"]),
            )
            with self.subTest(case["name"]):
                if "error" in case:
                    self.assertEqual(
                        error_class(self.fails(lambda r=reader, t=table: r.load(t))), case["error"]
                    )
                    continue
                expected = recorded(case["rows"])
                self.assertEqual(
                    listed(reader.load(table).toArrow().select(expected.column_names)),
                    listed(expected),
                )

    def test_row_identity_cannot_be_named(self):
        table = PROJECT / "tests/data/tables/history_vectors"
        changes, call = (
            spark().read.format("weir-changes").load(str(table), startingVersion=2),
            f"weir_changes('{table}', 2)",
        )
        self.assertNotIn("_metadata", changes.columns)
        for work in [
            lambda: changes.select("_metadata.row_id").collect(),
            lambda: changes.select("id").where(changes["_metadata"].isNull()).collect(),
            lambda: spark().sql(f"SELECT id FROM {call} c ORDER BY c._metadata.row_id"),
            lambda: spark().sql(f"SELECT (SELECT max(_metadata.row_commit_version) FROM {call})"),
        ]:
            self.assertEqual(
                error_class(self.fails(work)), "UNSUPPORTED_FEATURE.CHANGELOG_METADATA_COLUMN"
            )
        self.assertEqual(
            changes.count(), len(weir_rows(table, "--from-version=2", command="changes"))
        )

    def test_the_manuals_snippets(self):
        """Each block's last comment is its last value, as JSON."""
        manual, names = (
            "".join((PROJECT / "docs" / page).read_text() for page in ("spark.md", "skew.md")),
            {"spark": spark(), "json": json},
        )
        for block in re.findall(
            r"```python\n(.*?)```", manual.replace("/tmp/", f"{self.folder}/"), re.DOTALL
        ):
            *steps, last, shown = block.splitlines()
            exec("\n".join(steps), names)  # noqa: S102 - the manual is ours
            self.assertEqual(
                json.loads(json.dumps(eval(last, names))),
                json.loads(shown.removeprefix("# ")),
                block,
            )
