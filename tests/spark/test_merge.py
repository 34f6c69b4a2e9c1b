"""MERGE through the plugin and the command, against the oracle and against Delta's own MERGE."""

import json
import os
import shutil
import unittest

from delta.tables import DeltaTable
from live import listed, new_folder, oracle, spark, weir, weir_rows, with_weir
from py4j.protocol import Py4JJavaError
from pyarrow import ipc, parquet
from pyspark.errors import PySparkException
from pyspark.sql import functions

# isort: split
import merge_cases
from spark_session import error_class

SEEDS = range(*map(int, os.environ.get("WEIR_MERGE_SEEDS", "0..6").split("..")))
TRACKING = ["_metadata.row_id", "_metadata.row_commit_version"]


def commits(table):
    return sorted(table.glob("_delta_log/*.json"))


def row_metrics(metrics):
    """The counts that do not follow how tasks are laid out."""
    layout = ("FilesAdded", "Ms")
    return {
        name: int(value)
        for name, value in metrics.items()
        if not name.endswith(layout) and "Bytes" not in name
    }


def logged_metrics(commit):
    return row_metrics(
        json.loads(commit.read_text().splitlines()[0])["commitInfo"]["operationMetrics"]
    )


def scanned(table, *options, command="scan"):
    done = weir(command, table, "--format=arrow", *options)
    assert done.returncode == 0, done.stderr
    return ipc.open_stream(done.stdout).read_all()


def feed(table, commit):
    options = ["--reader=feed", f"--from-version={int(commit.stem)}"]
    return listed(scanned(table, *options, command="changes").drop_columns("_commit_timestamp"))


def tracked_rows(table, old_ids):
    """New rows get their ids in the order in which they are written, so those are left out."""
    names = [f"`{name}`" for name in scanned(table).column_names]
    rows = scanned(table, "--columns", ",".join(names + TRACKING)).to_pylist()
    for row in rows:
        row["row_id"] = row["row_id"] if row["row_id"] in old_ids else None
    return sorted(repr(list(row.values())) for row in rows)


def row_ids(table):
    return set(scanned(table, "--columns", TRACKING[0])[0].to_pylist())


def run_sql(sql):
    """Gives the class of its error, or else the name of the node that ran it."""
    try:
        plan = spark().sql(sql)._jdf.queryExecution().executedPlan()
        return None, plan.commandPhysicalPlan().nodeName()
    except (PySparkException, Py4JJavaError) as error:
        # PySpark fails while it converts some of Delta's errors, with Weir or without.
        own = error.__context__ if error_class(error) == "INTERNAL_ERROR" else error
        return error_class(own) or str(error)[:500], None


class Merge(unittest.TestCase):
    maxDiff = None

    @classmethod
    def setUpClass(cls):
        cls.folder = new_folder(cls)

    def with_task_memory(self, is_tiny):
        """With a tiny one, the source is joined and not broadcast."""
        spark().conf.set("spark.weir.task.memory", "1" if is_tiny else "256m")
        self.addCleanup(spark().conf.unset, "spark.weir.task.memory")

    def test_the_oracles_statements(self):
        folder, left = oracle().with_name("oracle-merge"), set()
        self.enterContext(with_weir())
        for number, line in enumerate((folder / "merge.jsonl").read_text().splitlines()):
            case = json.loads(line)
            self.with_task_memory(is_tiny=number % 3 == 2)
            with self.subTest(case["name"]):
                table = self.folder / case["name"]
                shutil.copytree(
                    folder / "tables" / case["table"], table, copy_function=shutil.copyfile
                )
                before, old_ids = commits(table), "tracking" in case and row_ids(table)
                sql = case["sql"].replace(" target t ", f" delta.`{table}` t ")
                error, node = run_sql(
                    sql.replace(" source s ", f" parquet.`{folder / case['source']}` s ")
                )
                self.assertEqual(error, case.get("error"))
                if error:
                    self.assertEqual(commits(table), before)
                    continue
                left |= {case["name"]} if node != "WeirMerge" else set()
                self.check_oracle(folder, case, table, commits(table)[len(before) :], old_ids)
        self.assertLessEqual(len(left), number // 10, left)

    def check_oracle(self, folder, case, table, new_commits, old_ids):
        def recorded(key):
            return ipc.open_file(folder / case[key]).read_all()

        self.assertEqual(weir_rows(table), listed(recorded("rows")))
        self.assertEqual(len(new_commits), 1 if case["metrics"] else 0)
        for commit in new_commits:
            self.assertEqual(logged_metrics(commit), row_metrics(case["metrics"]))
            if "changes" in case:
                self.assertEqual(feed(table, commit), listed(recorded("changes")))
        if old_ids:
            expected = sorted(repr(list(row.values())) for row in recorded("tracking").to_pylist())
            self.assertEqual(tracked_rows(table, old_ids), expected)

    def test_generated_statements_do_what_deltas_own_merge_does(self):
        for seed in SEEDS:
            case, folder = merge_cases.case(seed), self.folder / str(seed)
            self.with_task_memory(is_tiny=seed % 2 == 1)
            with self.subTest(seed=seed, sql=case.sql("t", "s"), options=case.options):
                table, source = self.create(case, folder)
                expected = self.outcome(case, table, folder / "delta", self.by_sql, source)
                found = self.outcome(case, table, folder / "command", self.by_command, source)
                self.assertEqual(found, expected)
                with with_weir():
                    found = self.outcome(case, table, folder / "plugin", self.by_sql, source)
                self.assertEqual(found, expected)

    def create(self, case, folder):
        folder.mkdir()
        table, source = folder / "table", folder / "source.parquet"
        for load in case.loads:
            parquet.write_table(load, source)
            done = weir("write", table, "--source", source, "--mode=append", *case.options)
            self.assertEqual(done.stderr, b"")
        self.assertEqual(weir("delete", table, "--where", case.deleted).stderr, b"")
        parquet.write_table(case.source, source)
        return table, source

    def by_sql(self, case, table, source):
        error, node = run_sql(case.sql(f"delta.`{table}`", f"parquet.`{source}`"))
        is_on = spark().conf.get("spark.weir.enabled") == "true"
        is_native = is_on and case.on not in merge_cases.ON_WITHOUT_KEYS
        self.assertTrue(error or (node == "WeirMerge") == is_native, node)
        return error

    def by_command(self, case, table, source):
        options = [f"--when={clause}" for clause in case.when] + ["--evolve"] * case.evolve
        done = weir("merge", table, "--source", source, "--on", case.on, *options)
        return done.returncode and (error_class(done.stderr.decode()) or done.stderr) or None

    def outcome(self, case, original, table, run, source):
        shutil.copytree(original, table)
        is_tracked = any("RowTracking" in option for option in case.options)
        before, old_ids = commits(table), is_tracked and row_ids(table)
        outcome = {"error": run(case, table, source), "rows": weir_rows(table)}
        outcome["schema"] = scanned(table).schema
        for commit in commits(table)[len(before) :]:
            outcome["metrics"] = logged_metrics(commit)
            if any("ChangeDataFeed" in option for option in case.options):
                outcome["feed"] = feed(table, commit)
        if is_tracked:
            outcome["tracking"] = tracked_rows(table, old_ids)
        return outcome

    def test_the_builder_runs_natively_in_a_stream(self):
        table, landing = self.folder / "streamed", self.folder / "landing"
        self.enterContext(with_weir())
        spark().range(3).withColumn("n", functions.lit(0)).write.format("delta").save(str(table))
        landing.mkdir()
        for batch, ids in enumerate([[1, 3], [3, 4]]):
            lines = (f'{{"id": {key}, "n": 1}}\n' for key in ids)
            (landing / f"{batch}.json").write_text("".join(lines))

        def upsert(batch, _):
            target = DeltaTable.forPath(batch.sparkSession, str(table)).alias("old")
            merge = target.merge(batch.alias("new"), "old.id = new.id")
            merge.whenMatchedUpdate(set={"n": "old.n + new.n"}).whenNotMatchedInsertAll().execute()

        old_files = set(table.glob("*.parquet"))
        events = spark().readStream.schema("id long, n int").option("maxFilesPerTrigger", 1)
        writer = events.json(str(landing)).writeStream.foreachBatch(upsert)
        writer.trigger(availableNow=True).start().awaitTermination()
        rows = sorted(tuple(row.values()) for row in scanned(table).to_pylist())
        self.assertEqual(rows, [(0, 0), (1, 1), (2, 0), (3, 2), (4, 1)])
        new_files = set(table.glob("*.parquet")) - old_files
        writers = {parquet.read_metadata(file).created_by.split()[0] for file in new_files}
        self.assertNotIn("parquet-mr", writers)
