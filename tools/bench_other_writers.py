"""The benchmarks' tables that Spark does not write. DuckDB generates the rows of both."""

from pathlib import Path

import duckdb
from deltalake import WriterProperties, write_deltalake

FILES = 8
# `pick(id, salt, n)` is a number below n that looks random, and is the same in every run.
MACROS = """
    CREATE MACRO pick(id, salt, n) AS (hash(hash(id), salt) % n)::INTEGER;
    CREATE MACRO mostly(id, salt, value) AS if(pick(id, salt + 100, 10) = 0, NULL, value);
    CREATE MACRO word(id, salt) AS ['the', 'request', 'failed', 'for', 'user', 'after', 'retry', 'cache', 'missed', 'while',
        'reading', 'order', 'from', 'replica', 'took', 'token', 'expired', 'and', 'queue', 'drained'][1 + pick(id, salt, 20)];
"""
# Clicks, as an application sends them: mostly nested, with short values.
EVENT_ROWS = 4_000_000
EVENTS = """SELECT id, to_timestamp(1767225600 + id / 7) AS happened, mostly(id, 1, pick(id, 1, 500000)::BIGINT) AS user_id,
    ['view', 'click', 'search', 'add_to_cart', 'purchase'][1 + pick(id, 2, 5)] AS kind,
    concat('https://shop.example/', word(id, 3), '/', pick(id, 4, 200000), '?session=', substr(md5((id // 9)::TEXT), 1, 16)) AS url,
    mostly(id, 5, pick(id, 5, 3) = 0) AS is_mobile,
    mostly(id, 6, {'os': ['Android', 'iOS', 'Linux', 'Windows'][1 + pick(id, 6, 4)], 'version': mostly(id, 7, pick(id, 7, 40)),
        'screen': {'width': 320 + 80 * pick(id, 8, 30), 'height': 480 + 60 * pick(id, 9, 30)}}) AS device,
    mostly(id, 10, [word(id * 8 + n, 10) FOR n IN range(pick(id, 11, 5))]) AS tags,
    map_from_entries([(concat('key_', n), concat('value_', pick(id * 8 + n, 12, 1000))) FOR n IN range(pick(id, 13, 4))]) AS properties,
    [{'sku': pick(id * 8 + n, 14, 1000000)::BIGINT, 'price': mostly(id + n, 15, pick(id * 8 + n, 15, 50000) / 100)} FOR n IN range(pick(id, 16, 3))] AS items
    FROM range($first, $last) AS ids(id)"""
# Lines of a log, with long strings.
LOG_ROWS = 2_000_000
LOGS = """SELECT id, to_timestamp(1767225600 + id / 50) AS logged, ['DEBUG', 'INFO', 'WARN', 'ERROR'][1 + pick(id, 1, 4)] AS level,
    md5((id // 3)::TEXT) AS trace, mostly(id, 2, hash(id) / 1e16) AS millis, mostly(id, 3, pick(id, 3, 100000000)::BIGINT) AS bytes,
    pick(id, 4, 20) = 0 AS is_slow,
    mostly(id, 5, concat(array_to_string([word(id // 40 * 64 + n, 5) FOR n IN range(10 + pick(id // 40, 6, 50))], ' '), ' id=', id)) AS message,
    {'name': concat('node-', pick(id, 7, 300)), 'is_primary': mostly(id, 8, pick(id, 8, 2) = 0)} AS host,
    mostly(id, 9, [pick(id * 8 + n, 9, 10000000) FOR n IN range(pick(id, 10, 6))]) AS spans
    FROM range($first, $last) AS ids(id)"""


def parts(query: str, rows: int) -> list[duckdb.DuckDBPyRelation]:
    connection = duckdb.connect()
    connection.execute(MACROS)
    ends = [
        {"first": rows // FILES * part, "last": rows // FILES * (part + 1)} for part in range(FILES)
    ]
    return [connection.sql(query, params=own) for own in ends]


def write_events(table: Path) -> None:
    """A table of delta-rs, with its defaults but for the codec."""
    for part in parts(EVENTS, EVENT_ROWS):
        write_deltalake(
            table, part, mode="append", writer_properties=WriterProperties(compression="ZSTD")
        )


def write_logs(folder: Path) -> None:
    """DuckDB's Parquet files of version 2, which have the DELTA encodings and BYTE_STREAM_SPLIT."""
    folder.mkdir()
    for number, part in enumerate(parts(LOGS, LOG_ROWS)):
        rows = part.to_arrow_table()
        duckdb.connect().register("rows", rows).execute(
            "COPY rows TO $file (FORMAT parquet, COMPRESSION zstd, PARQUET_VERSION v2)",
            {"file": str(folder / f"{number}.parquet")},
        )
