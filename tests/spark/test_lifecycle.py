"""A table's whole life in Weir and in real Spark, side by side, and other engines on Weir's table.

WEIR_SEED and WEIR_STEPS choose other commands, or more of them.
"""

import json
import os
import random
import re
import unittest

import pyarrow
from deltalake import DeltaTable, QueryBuilder
from deltalake.exceptions import DeltaError
from live import listed, new_folder, spark, spark_rows, weir, weir_rows
from py4j.protocol import Py4JJavaError
from pyarrow import ipc, parquet
from pyspark.errors import PySparkException

SEED = int(os.environ.get("WEIR_SEED", "1"))
STEPS = int(os.environ.get("WEIR_STEPS", "11"))
FEED = {"delta.enableChangeDataFeed": "true"}
MAPPING = {"delta.columnMapping.mode": "name"}
VECTORS = {"delta.enableDeletionVectors": "true"}
WIDENING = {"delta.enableTypeWidening": "true"}
COLUMNS = "id BIGINT NOT NULL, n INT, s VARCHAR(9) COMMENT 'text', r STRUCT<k: INT, t: ARRAY<STRING>>, part INT"
PROPERTIES = [
    MAPPING,
    VECTORS,
    WIDENING,
    {"delta.enableRowTracking": "true"},
    {"delta.enableInCommitTimestamps": "true"},
    {"delta.checkpointPolicy": "v2", "delta.checkpointInterval": "3"},
    {"delta.feature.timestampNtz": "supported", "team": "sales"},
]
# What each engine makes up for itself, or counts in its own way.
INCIDENTAL = re.compile("physicalName|materializedRow|TimestampEnablement|columnMapping.id")


def sql_pairs(properties):
    return ", ".join(f"'{key}' = '{value}'" for key, value in properties.items())


def flags(name, properties):
    return [f"--{name}={key}={value}" for key, value in properties.items()]


def commits(table):
    paths = sorted((table / "_delta_log").glob("[0-9]" * 20 + ".json"))
    return [[json.loads(line) for line in path.read_text().splitlines()] for path in paths]


def version_of(table):
    return len(commits(table)) - 1


def definition(table):
    """The latest protocol, schema, partition columns and properties, from the log itself."""
    latest = {
        kind: body for commit in commits(table) for line in commit for kind, body in line.items()
    }

    def settled(pairs):
        return {key: value for key, value in pairs.items() if not INCIDENTAL.search(key)}

    metadata = latest["metaData"]
    return {
        "protocol": {
            k: sorted(v) if isinstance(v, list) else v for k, v in latest["protocol"].items()
        },
        "schema": json.loads(metadata["schemaString"], object_hook=settled),
        "partitions": metadata["partitionColumns"],
        "properties": settled(metadata["configuration"]),
    }


def spark_feed(table, first):
    feed = (
        spark()
        .read.format("delta")
        .option("readChangeFeed", "true")
        .option("startingVersion", first)
    )
    return feed.load(str(table)).drop("_commit_version", "_commit_timestamp").toArrow()


def verify_checksum(table):
    """Spark compares the version's .crc file with its own replay of the log."""
    jvm, log = spark()._jvm, spark()._jvm.org.apache.spark.sql.delta.DeltaLog
    log.clearCache()
    snapshot = log.forTable(spark()._jsparkSession, str(table)).unsafeVolatileSnapshot()
    return snapshot.checksumOpt().isDefined() and snapshot.validateChecksum(
        jvm.PythonUtils.toScalaMap({})
    )


class Twins:
    """One table that only Weir changes, and one that only Spark does."""

    def __init__(self, folder, seed):
        self.folder, self.random = folder, random.Random(seed)
        self.ours, self.theirs = folder / "weir", folder / "spark"
        self.name = f"delta.`{self.theirs}`"
        self.serial = 0
        # The versions of the two after each step.
        self.versions = []

    def source(self, **replaced):
        """A few rows that have most of the table's columns."""
        self.serial += 1
        schema = ipc.open_stream(
            weir("scan", self.ours, "--format=arrow", "--limit=0").stdout
        ).schema
        ids = range(self.serial * 10, self.serial * 10 + self.random.randint(1, 7))
        values = {
            "id": list(ids),
            "part": [self.random.choice([0, 1, 2, None]) for _ in ids],
            "s": [self.random.choice(["a", "é ", "", None]) for _ in ids],
            "r": [{"k": i, "t": ["x"]} if i % 3 else None for i in ids],
        }
        columns = {}
        for field in schema:
            omits = field.name not in ("id", "part") and self.random.random() < 0.2
            if not omits and field.name != "twice":
                kind = pyarrow.string() if field.name == "s" else field.type
                if field.name == "r":
                    kind = pyarrow.struct(
                        {"k": pyarrow.int32(), "t": pyarrow.list_(pyarrow.string())}
                    )
                columns[field.name] = pyarrow.array(
                    values.get(field.name, [i % 7 for i in ids]), kind
                )
        for name, (value, kind) in replaced.items():
            columns[name] = pyarrow.array([value] * len(ids), kind)
        path = self.folder / f"{self.serial}.parquet"
        parquet.write_table(pyarrow.table(columns), path)
        return path

    def write(self, mode, options=(), spark_options=None, **replaced):
        source = self.source(**replaced)

        def in_spark():
            writer = spark().read.parquet(str(source)).write.format("delta").mode(mode)
            writer.options(**spark_options or {}).save(str(self.theirs))

        return ["write", f"--source={source}", f"--mode={mode}", *options], in_spark

    def statement(self, arguments, sql):
        return arguments, lambda: spark().sql(sql.format(self.name))

    def alter(self, option, sql):
        return self.statement(["alter", *option], "ALTER TABLE {} " + sql)

    def create(self, columns, layout, properties):
        option, clause = layout
        return self.statement(
            ["create", f"--schema={columns}", *option, *flags("property", properties)],
            f"CREATE TABLE {{}} ({columns}) USING delta {clause} TBLPROPERTIES ({sql_pairs(properties)})",
        )

    def choose(self):
        """The arguments of a Weir command, and a function that does the same in Spark."""
        pick, new = self.random.choice, f"c{len(self.versions)}"
        column = pick(["n", "n", "r.k", f"c{self.random.randrange(len(self.versions))}"])
        part, properties = pick([0, 1, 2]), pick(PROPERTIES)
        condition = pick([f"part = {part}", f"part = {part} AND id > 12"])
        ours, theirs = pick(self.versions)
        widened = pick(["BIGINT", "DECIMAL(22,2)"])
        rule = pick(["id > 0", "id > 0", "n < 5"])
        choices = [
            lambda: self.write("append"),
            lambda: self.write(
                "append", ["--evolve"], {"mergeSchema": True}, **{new: (1, pyarrow.int16())}
            ),
            lambda: self.write("append", **{pick([new, "part"]): ("x", pyarrow.string())}),
            lambda: self.write("overwrite"),
            lambda: self.write(
                "overwrite", ["--dynamic-partitions"], {"partitionOverwriteMode": "dynamic"}
            ),
            lambda: self.write(
                "overwrite",
                [f"--replace-where={condition}"],
                {"replaceWhere": condition},
                part=(pick([part, part, part, 7]), pyarrow.int32()),
            ),
            lambda: self.statement(
                ["delete", "--where=id % 4 = 1"], "DELETE FROM {} WHERE id % 4 = 1"
            ),
            lambda: self.statement(
                ["update", "--set=s = DEFAULT", "--where=id % 3 = 0"],
                "UPDATE {} SET s = DEFAULT WHERE id % 3 = 0",
            ),
            lambda: self.statement(
                ["restore", f"--version={ours}"], f"RESTORE {{}} TO VERSION AS OF {theirs}"
            ),
            lambda: self.statement(["optimize"], "OPTIMIZE {}"),
            lambda: self.alter(
                flags("set", properties), f"SET TBLPROPERTIES ({sql_pairs(properties)})"
            ),
            lambda: self.alter(["--unset=team"], "UNSET TBLPROPERTIES IF EXISTS ('team')"),
            lambda: self.alter(
                [f"--add-column={new} INT AFTER id"], f"ADD COLUMNS ({new} INT AFTER id)"
            ),
            lambda: self.alter(
                [f"--add-column=r.{new} DATE FIRST"], f"ADD COLUMNS (r.{new} DATE FIRST)"
            ),
            lambda: self.alter(
                [f"--add-constraint=rule={rule}"], f"ADD CONSTRAINT rule CHECK ({rule})"
            ),
            lambda: self.alter(["--drop-constraint=rule"], "DROP CONSTRAINT rule"),
            lambda: self.alter([f"--widen=n {widened}"], f"ALTER COLUMN n TYPE {widened}"),
            lambda: self.alter([f"--rename-column=n={new}"], f"RENAME COLUMN n TO {new}"),
            lambda: (
                self.alter([f"--drop-column={column}"], f"DROP COLUMN {column}")
                if column != "r.k"
                else self.write("append")
            ),
        ]
        return pick(choices)()


class Lifecycle(unittest.TestCase):
    def step(self, twins, arguments, in_spark):
        done = weir(arguments[0], twins.ours, *arguments[1:])
        try:
            in_spark()
            failure = None
        except (PySparkException, Py4JJavaError) as error:
            failure = str(error)[:400]
        self.assertEqual(done.returncode, 1 if failure else 0, (arguments, done.stderr, failure))
        self.assertEqual(definition(twins.ours), definition(twins.theirs), arguments)
        self.assertEqual(weir_rows(twins.ours), weir_rows(twins.theirs), arguments)
        twins.versions.append((version_of(twins.ours), version_of(twins.theirs)))
        if arguments[0] in ("write", "update", "delete") and not failure:
            [ours, theirs] = [
                self.feed(table, before + 1, now)
                for table, before, now in zip(
                    (twins.ours, twins.theirs), *twins.versions[-2:], strict=True
                )
            ]
            self.assertEqual(ours, theirs, arguments)

    def feed(self, table, first, last):
        if first > last:
            return []
        done = weir("changes", table, "--reader=feed", f"--from-version={first}", "--format=arrow")
        self.assertEqual(done.returncode, 0, done.stderr)
        rows = ipc.open_stream(done.stdout).read_all()
        return listed(rows.drop_columns(["_commit_version", "_commit_timestamp"]))

    def live(self, seed, columns, layout, properties):
        twins = Twins(new_folder(type(self)), SEED * 100 + seed)
        self.step(twins, *twins.create(columns, layout, FEED | properties))
        self.step(twins, *twins.write("append"))
        for _ in range(STEPS):
            self.step(twins, *twins.choose())
        first = twins.versions[-1]
        self.step(twins, *twins.write("append"))
        condition = "id % 2 = 0 OR id > 100"
        self.step(
            twins,
            *twins.write(
                "overwrite", [f"--replace-where={condition}"], {"replaceWhere": condition}
            ),
        )
        if twins.versions[-1] != first:
            ours, theirs = map(spark_feed, (twins.ours, twins.theirs), (first[0] + 1, first[1] + 1))
            self.assertEqual(listed(ours), listed(theirs))
        self.assertEqual(spark_rows(twins.ours), spark_rows(twins.theirs))
        self.hand_over(twins.ours)

    def hand_over(self, table, key="id"):
        """Other engines read the table, and Spark goes on with it."""
        self.assertTrue(verify_checksum(table))
        before = spark_rows(table)
        self.assertEqual(weir_rows(table), before)
        if not set(definition(table)["protocol"].get("readerFeatures", [])) - {
            "deletionVectors",
            "timestampNtz",
        }:
            self.assert_delta_rs_reads(table, key)
        name = f"delta.`{table}`"
        spark().sql(f"UPDATE {name} SET {key} = {key} WHERE {key} % 2 = 0")
        spark().sql(f"OPTIMIZE {name}")
        spark().sql(f"VACUUM {name} RETAIN 0 HOURS")
        self.assertEqual(weir_rows(table), before)
        self.assertTrue(verify_checksum(table))

    def assert_delta_rs_reads(self, table, key):
        try:
            query = QueryBuilder().register("t", DeltaTable(table)).execute(f"SELECT {key} FROM t")
        except DeltaError as error:
            self.assertRegex(str(error), "(?i)unsupported|not supported|column.?mapping")
            return
        self.assertEqual(
            listed(pyarrow.table(query.read_all())), weir_rows(table, f"--columns={key}")
        )

    def test_a_plain_partitioned_table(self):
        self.live(1, COLUMNS, (["--partition-by=part"], "PARTITIONED BY (part)"), {})

    def test_a_mapped_table_with_vectors_and_a_default(self):
        defaults = {"delta.feature.allowColumnDefaults": "supported"}
        columns = COLUMNS.replace("COMMENT", "DEFAULT 'none' COMMENT")
        self.live(
            2,
            columns,
            (["--partition-by=part"], "PARTITIONED BY (part)"),
            MAPPING | VECTORS | WIDENING | defaults,
        )

    def test_a_clustered_table(self):
        self.live(3, COLUMNS, (["--cluster-by=id,part"], "CLUSTER BY (id, part)"), VECTORS)

    def run_weir(self, *arguments):
        done = weir(*arguments)
        self.assertEqual(done.returncode, 0, done.stderr)

    def test_spark_continues_generated_and_identity_columns(self):
        folder = new_folder(type(self))
        table, source = folder / "t", folder / "rows.csv"
        source.write_text("id\n1\n2\n3\n")
        columns = """id int, twice int generated always as (id * 2),
            serial bigint generated always as identity (start with 100 increment by -5)"""
        self.run_weir("create", table, "--schema", columns, "--partition-by=twice")
        self.run_weir("write", table, "--source", source, "--mode=append")
        spark().range(4, 5).selectExpr("int(id)").write.format("delta").mode("append").save(
            str(table)
        )
        self.run_weir("write", table, "--source", source, "--mode=append")
        rows = spark().read.format("delta").load(str(table)).collect()
        self.assertEqual({row.twice - 2 * row.id for row in rows}, {0})
        self.assertEqual(len({row.serial for row in rows}), 7)
        self.assertEqual({(row.serial % 5, row.serial <= 100) for row in rows}, {(0, True)})
        self.hand_over(table)

    def test_convert_gives_sparks_table(self):
        folder = new_folder(type(self))
        rows = """SELECT id, id / 3 AS d, string(id) AS s, timestamp'2020-01-01' + make_dt_interval(id) AS at,
            element_at(array('a b', 'x/y:z', '%', NULL), int(id % 4) + 1) AS part, int(id % 2) AS `_odd` FROM range(40)"""
        for name in ("weir", "spark"):
            spark().sql(rows).repartition(1).write.partitionBy("part", "_odd").parquet(
                str(folder / name)
            )
        self.run_weir("convert", folder / "weir", "--partition-by=part string, _odd int")
        spark().sql(
            f"CONVERT TO DELTA parquet.`{folder / 'spark'}` PARTITIONED BY (part string, _odd int)"
        )

        def files(table):
            adds = [line["add"] for line in commits(table)[0] if "add" in line]
            return sorted(
                json.dumps([add["partitionValues"], json.loads(add["stats"])], sort_keys=True)
                for add in adds
            )

        self.assertEqual(definition(folder / "weir"), definition(folder / "spark"))
        self.assertEqual(files(folder / "weir"), files(folder / "spark"))
        self.assertEqual(spark_rows(folder / "weir"), spark_rows(folder / "spark"))
        self.hand_over(folder / "weir")

    def test_a_table_with_a_dropped_feature_or_icebergs_rules_is_written(self):
        folder = new_folder(type(self))
        source = folder / "rows.jsonl"
        source.write_text('{"id": 7, "m": {"a": [1]}, "part": 1}\n')
        for name, properties in [
            ("protected", VECTORS),
            ("iceberg", {"delta.enableIcebergCompatV2": "true"}),
        ]:
            table = folder / name
            spark().sql(
                f"""CREATE TABLE delta.`{table}` USING delta PARTITIONED BY (part) TBLPROPERTIES ({sql_pairs(properties)})
                AS SELECT id, map('k', array(id)) AS m, 0 AS part FROM range(0, 4, 1, 1)"""
            )
            if name == "protected":
                spark().sql(f"ALTER TABLE delta.`{table}` DROP FEATURE deletionVectors")
            self.run_weir("write", table, "--source", source, "--mode=append")
            self.run_weir("delete", table, "--where=id = 1")
            self.assertEqual(len(spark_rows(table)), 4)
            if name == "iceberg":
                ids = {
                    tuple(
                        re.findall(r"field_id=(-?\d+) (\S+)", str(parquet.ParquetFile(file).schema))
                    )
                    for file in table.glob("*/*.parquet")
                }
                self.assertEqual(len(ids), 1, ids)
            self.hand_over(table)

    def test_a_filter_reads_no_more_files_than_after_sparks_clustering(self):
        folder = new_folder(type(self))
        source = folder / "rows.parquet"
        rows = (
            "SELECT id, int(rand(1) * 1000) AS x, exp(rand(2) * 9) AS y FROM range(0, 60000, 1, 1)"
        )
        parquet.write_table(spark().sql(rows).toArrow(), source)
        for name in ("weir", "spark"):
            self.run_weir("write", folder / name, "--source", source, "--cluster-by=x,y")
        size = sum(file.stat().st_size for file in (folder / "weir").glob("*.parquet")) // 16
        self.run_weir("alter", folder / "weir", f"--set=delta.targetFileSize={size}")
        self.run_weir("optimize", folder / "weir")
        spark().conf.set("spark.databricks.delta.optimize.maxFileSize", size)
        self.addCleanup(spark().conf.unset, "spark.databricks.delta.optimize.maxFileSize")
        spark().sql(f"OPTIMIZE delta.`{folder / 'spark'}`")

        def files_read(table, conditions):
            plans = (
                weir("scan", table, "--explain", "--where", text).stdout.decode()
                for text in conditions
            )
            return sum(int(re.search(r"files: (\d+) of", plan)[1]) for plan in plans)

        for conditions in (
            [f"x = {x}" for x in range(30, 1000, 80)],
            [f"y = {2**n + 0.1}" for n in range(13)],
        ):
            self.assertLessEqual(
                files_read(folder / "weir", conditions), files_read(folder / "spark", conditions)
            )
        # Spark takes the files for its own finished work.
        version = version_of(folder / "weir")
        spark().sql(f"OPTIMIZE delta.`{folder / 'weir'}`")
        self.assertEqual(version_of(folder / "weir"), version)
        self.hand_over(folder / "weir")

    def test_spark_rejects_a_wrong_checksum(self):
        table = new_folder(type(self)) / "t"
        self.run_weir("create", table, "--schema=id int")
        checksum = table / "_delta_log" / f"{0:020}.crc"
        checksum.write_text(checksum.read_text().replace('"numFiles":0', '"numFiles":1'))
        self.assertRaises((Py4JJavaError, PySparkException), verify_checksum, table)
