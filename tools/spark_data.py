"""Has real Spark write the example table, and the tables and answers in tests/data.

spark_data.py [scans] [expressions] [dml] [feeds] [histories] records those parts, or all. An
expression that already has an answer keeps it: delete expressions.jsonl to ask again.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import dml_cases
import expression_cases
import history_cases
from corpus_feeds import record_feeds
from delta.tables import DeltaTable
from py4j.protocol import Py4JJavaError
from pyarrow import ipc
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from spark_session import QUICK, error_class, start_spark

PROJECT = Path(__file__).resolve().parent.parent
DATA = PROJECT / "tests" / "data"
TABLES = DATA / "tables"
EXAMPLE = PROJECT / "examples" / "orders"

LEGACY_ZONES = ["Asia/Kolkata", "Europe/Amsterdam", "America/Sitka", "Australia/Sydney", "+05:45"]
NESTED_ROWS = """
    SELECT id, cast(id * 1.25 AS decimal(25,2)) AS wide, cast(id AS decimal(5,1)) AS narrow,
      if(id % 7 = 0, NULL, named_struct('n', id, 'at', timestamp'9999-12-31' - make_dt_interval(id),
        'inner', if(id % 5 = 0, NULL, named_struct('text', concat('t', id), 'flag', id % 2 = 0)))) AS s,
      if(id % 6 = 0, NULL, slice(array(named_struct('k', id, 'v', 'x'), NULL), 1, id % 3)) AS items,
      array(array(id), array()) AS solid, map(id, array(timestamp'0001-01-01', NULL)) AS m
    FROM range(60)"""

# fmt: off
SCANS: list[dict[str, Any]] = [
    {"name": "row-ids", "table": "tracked", "columns": [
        "id", "_metadata.row_index", "_metadata.row_id", "_metadata.row_commit_version",
        "_metadata.file_name", "_metadata.file_size"]},
    {"name": "by-row-id", "table": "tracked", "where": "_metadata.row_id % 3 = 0 AND part = 1"},
    {"name": "char-equal", "table": "chars", "where": "c = 'ab' OR c IN ('x      ', 'zzz')"},
    {"name": "char-like", "table": "chars", "where": "c LIKE '%  ' AND v = 'ab'"},
    {"name": "fields", "table": "nested", "columns": ["s.inner.text", "items.k", "S.at", "id"],
     "where": "s.n > 10 AND s.inner.flag"},
    {"name": "added-field-alone", "table": "nested", "columns": ["id", "s.inner.added"]},
    {"name": "evolved", "table": "nested"},
    {"name": "legacy-layout", "table": "legacy_layout.parquet"},
    {"name": "local-partitions", "table": "local_partitions", "zone": "Asia/Tokyo",
     "where": "at >= '2020-01-02 00:00:00' AND seen < '2020-01-04'"},
    {"name": "widened-float", "table": "widened", "where": "f > 0.1D"},
    {"name": "long-strings", "table": "widened", "where": "text > '" + "a" * 32 + "\uffff'"},
]
# fmt: on


def write_example(spark: SparkSession) -> None:
    table = f"delta.`{EXAMPLE}`"
    spark.sql(f"""
        CREATE TABLE {table} USING delta TBLPROPERTIES (delta.enableDeletionVectors = true) AS
        SELECT /*+ COALESCE(1) */ 1001 + id AS id, date'2026-01-05' + int(id * 2) AS ordered,
          element_at(array('Lisbon', 'Osaka', 'Nairobi', 'Quito'), int(id % 4) + 1) AS city,
          cast(19.9 + id * id * 3.35 AS decimal(10,2)) AS total,
          if(id % 4 = 1, 'cancelled', 'open') AS status
        FROM range(12)""")
    spark.sql(f"DELETE FROM {table} WHERE status = 'cancelled'")
    spark.sql(f"UPDATE {table} SET status = 'shipped' WHERE id > 1008")


def write_delta_tables(spark: SparkSession) -> None:
    statements = f"""
        CREATE TABLE @tracked@ USING delta PARTITIONED BY (part)
          TBLPROPERTIES (delta.enableDeletionVectors = true, delta.enableRowTracking = true)
          AS SELECT id, int(id % 2) AS part, 'new' AS state FROM range(40);
        DELETE FROM @tracked@ WHERE id % 5 = 0;
        UPDATE @tracked@ SET state = 'changed' WHERE id % 3 = 0;
        CREATE TABLE @chars@ (c char(4), v varchar(4)) USING delta;
        INSERT INTO @chars@ VALUES ('ab', 'ab'), ('x', 'ab '), ('abcd', 'ab'), (NULL, NULL);
        CREATE TABLE @nested@ USING delta AS {NESTED_ROWS};
        ALTER TABLE @nested@ ADD COLUMNS (s.inner.added int, items.element.added string);
        CREATE TABLE @local_partitions@ USING delta PARTITIONED BY (at) AS
          SELECT timestamp'2020-01-01 15:00:00' + make_dt_interval(id - 1) AS at, at AS seen FROM range(5);
        CREATE TABLE @widened@ USING delta TBLPROPERTIES (delta.enableTypeWidening = true) AS
          SELECT 0.1F AS f, concat(repeat('a', 32), '😀 and more') AS text;
        ALTER TABLE @widened@ ALTER COLUMN f TYPE double"""
    run_statements(spark, statements)


def run_statements(spark: SparkSession, statements: str) -> None:
    """Each table that they create replaces any older one."""
    for statement in statements.split(";"):
        if statement.strip().startswith("CREATE"):
            shutil.rmtree(TABLES / statement.split("@")[1], ignore_errors=True)
        pieces = statement.split("@")
        pieces[1::2] = [f"delta.`{TABLES / name}`" for name in pieces[1::2]]
        spark.sql("".join(pieces))


def write_parquet(spark: SparkSession, query: str, name: str, settings: dict[str, str]) -> None:
    before = {key: spark.conf.get(key) for key in settings}
    for key, value in settings.items():
        spark.conf.set(key, value)
    with tempfile.TemporaryDirectory() as folder:
        writer = spark.sql(query).coalesce(1).write.mode("overwrite")
        writer.option("parquet.page.row.count.limit", 2).option("compression", "gzip")
        writer.option("parquet.page.size.row.check.min", 1).parquet(folder)
        shutil.copy(next(Path(folder).glob("*.parquet")), TABLES / name)
    for key, old in before.items():
        spark.conf.set(key, str(old))


def write_legacy_calendars(spark: SparkSession) -> list[dict[str, Any]]:
    """Old dates and times in the Julian calendar, in both encodings and in several zones."""
    query = """
        SELECT timestamp'0001-01-01' + make_dt_interval(id * 7717, id) AS at, date(at) AS day
        FROM range(91) UNION ALL
        SELECT timestamp'1899-12-31' + make_dt_interval(0, id * 5) AS at, date(at) FROM range(10)"""
    scans = []
    for number, zone in enumerate(LEGACY_ZONES):
        name = f"legacy_calendar_{number}.parquet"
        settings = {
            "spark.sql.session.timeZone": zone,
            "spark.sql.parquet.datetimeRebaseModeInWrite": "LEGACY",
            "spark.sql.parquet.int96RebaseModeInWrite": "LEGACY",
            "spark.sql.parquet.outputTimestampType": ["INT96", "TIMESTAMP_MICROS"][number % 2],
        }
        write_parquet(spark, query, name, settings)
        scans.append({"name": f"legacy-calendar-{number}", "table": name})
    return [
        *scans,
        {
            **scans[1],
            "name": "legacy-pruning",
            "where": "day BETWEEN '0022-02-16' AND '0043-04-04'",
        },
    ]


def record_scan(spark: SparkSession, scan: dict[str, Any]) -> dict[str, Any]:
    spark.conf.set("spark.sql.session.timeZone", scan.get("zone", "UTC"))
    path = TABLES / scan["table"]
    rows = spark.read.format("delta" if path.is_dir() else "parquet").load(str(path))
    # Statistics must not decide: Spark's own skipping loses rows in some of these cases.
    rows = rows.where(f"coalesce({scan.get('where', 'true')}, rand() > 2)")
    rows = rows.selectExpr(*scan.get("columns", ["*"]))
    # Not `toArrow` in another zone, which would label the timestamps with it.
    rows = rows.localCheckpoint()
    spark.conf.set("spark.sql.session.timeZone", "UTC")
    return {**scan, "rows": write_rows(rows, scan["name"])}


def write_rows(rows: DataFrame, case: str) -> str:
    table, name = rows.toArrow(), f"rows/{case}.arrow"
    options = ipc.IpcWriteOptions(compression="zstd")
    with ipc.new_file(DATA / name, table.schema, options=options) as writer:
        writer.write_table(table)
    return name


def record_statement(spark: SparkSession, case: dict[str, Any]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(TABLES / case["table"], Path(folder) / "copy")
        commits = set(copy.glob("_delta_log/*.json"))
        try:
            spark.sql(dml_cases.statement_sql(case, f"delta.`{copy}`"))
        except (PySparkException, Py4JJavaError) as error:
            return {**case, "error": error_class(error)}
        metrics = {}
        for commit in set(copy.glob("_delta_log/*.json")) - commits:
            info = json.loads(commit.read_text().splitlines()[0])["commitInfo"]
            counts = info["operationMetrics"].items()
            metrics = {key: int(n) for key, n in counts if not key.endswith(("Ms", "Bytes"))}
        rows = write_rows(spark.read.format("delta").load(str(copy)), case["name"])
        return {**case, "rows": rows, "metrics": metrics}


def record_statements(spark: SparkSession) -> list[dict[str, Any]]:
    spark.conf.set("spark.sql.session.timeZone", "UTC")
    run_statements(spark, dml_cases.TABLES)
    # SQL cannot declare generated columns.
    shutil.rmtree(TABLES / "derived", ignore_errors=True)
    builder = DeltaTable.create(spark).location(str(TABLES / "derived")).partitionedBy("day")
    builder.addColumn("id", "int").addColumn("at", "timestamp")
    builder.addColumn("day", "date", generatedAlwaysAs="CAST(at AS DATE)", nullable=False)
    builder.addColumn("twice", "bigint", generatedAlwaysAs="id * 2L").execute()
    rows = "SELECT int(id), timestamp'2020-01-01' + make_dt_interval(0, id * 9) AS at FROM range(6)"
    spark.sql(rows).write.format("delta").mode("append").save(str(TABLES / "derived"))
    run_statements(spark, "ALTER TABLE @derived@ ADD CONSTRAINT small CHECK (twice < 100)")
    return [record_statement(spark, case) for case in dml_cases.cases()]


def texts_of(rows: DataFrame, sql: str) -> list[Any]:
    """The value in each row as text; or, for a single row that fails, its error class."""
    try:
        return [row[0] for row in rows.selectExpr(f"cast(({sql}) AS string)").collect()]
    except (PySparkException, Py4JJavaError) as error:
        return [{"error": error_class(error)}]


def record_expression(rows: list[DataFrame], whole: DataFrame, sql: str) -> dict[str, Any]:
    try:
        sql_type = whole.selectExpr(f"({sql})").schema[0].dataType.simpleString()
    except PySparkException as error:
        return {"sql": sql, "error": error.getCondition()}
    texts = texts_of(whole, sql)
    if len(texts) < len(rows):
        texts = [text for row in rows for text in texts_of(row, sql)]
    return {"sql": sql, "type": sql_type, "rows": texts}


def record_expressions(spark: SparkSession) -> list[dict[str, Any]]:
    queries = [expression_cases.row_sql(row) for row in range(expression_cases.ROWS)]
    answers = DATA / "expressions.jsonl"
    lines = answers.read_text(encoding="utf-8").split("\n")[:-1] if answers.exists() else []
    known = {(case["sql"], case.get("zone", "UTC")): case for case in map(json.loads, lines)}
    if not known:
        write_parquet(spark, " UNION ALL ".join(queries), "values.parquet", {})
    # Local relations are evaluated without a job, and their values are not folded as constants.
    stored = spark.read.parquet(str(TABLES / "values.parquet")).orderBy("id").toArrow()
    schema = spark.read.parquet(str(TABLES / "values.parquet")).schema
    whole = spark.createDataFrame(stored, schema)
    rows = [spark.createDataFrame(stored.take([row]), schema) for row in range(len(queries))]
    records = []
    for sql, zone in expression_cases.cases():
        spark.conf.set("spark.sql.session.timeZone", zone)
        records.append(
            known.get((sql, zone))
            or record_expression(rows, whole, sql) | ({} if zone == "UTC" else {"zone": zone})
        )
    return records


def write_lines(name: str, records: list[dict[str, Any]]) -> None:
    lines = [json.dumps(record, ensure_ascii=False) + "\n" for record in records]
    (DATA / name).write_text("".join(lines), encoding="utf-8")


def record_scans(spark: SparkSession) -> list[dict[str, Any]]:
    shutil.rmtree(EXAMPLE, ignore_errors=True)
    write_example(spark)
    write_delta_tables(spark)
    write_parquet(
        spark, NESTED_ROWS, "legacy_layout.parquet", {"spark.sql.parquet.writeLegacyFormat": "true"}
    )
    scans = SCANS + write_legacy_calendars(spark)
    return [record_scan(spark, scan) for scan in scans]


def main() -> None:
    parts = {
        "scans": ("scan.jsonl", record_scans),
        "expressions": ("expressions.jsonl", record_expressions),
        "dml": ("dml.jsonl", record_statements),
        "feeds": ("feeds.jsonl", record_feeds),
    }
    spark = start_spark(1, QUICK)
    for part in sys.argv[1:] or [*parts, "histories"]:
        if part == "histories":
            run_statements(spark, history_cases.statements())
            continue
        name, record = parts[part]
        write_lines(name, record(spark))
    for checksum in [*EXAMPLE.rglob(".*.crc"), *TABLES.rglob(".*.crc")]:
        checksum.unlink()


if __name__ == "__main__":
    main()
