"""Scripts as deltalake's users write them. `test_deltalake.py` runs each with both libraries.

Each yields what the two must agree on, and leaves a table at `path`.
"""

import datetime as dt
import json
from decimal import Decimal

import pandas
import polars
import pyarrow
from deltalake import (
    CommitProperties,
    DeltaTable,
    Field,
    Schema,
    Transaction,
    WriterProperties,
    convert_to_deltalake,
    write_deltalake,
)
from deltalake.exceptions import DeltaError, SchemaMismatchError, TableNotFoundError
from pyarrow import parquet

FEED = {"delta.enableChangeDataFeed": "true"}
UTC = dt.UTC


def _orders(first=1, count=6):
    ids = range(first, first + count)
    return pyarrow.table(
        {
            "id": list(ids),
            "city": [["Quito", "Oslo", None][own % 3] for own in ids],
            "total": [None if own == 4 else own * 10.5 for own in ids],
            "day": [dt.date(2026, 1, 1 + own % 2) for own in ids],
        }
    )


def _rows(data):
    return sorted(pyarrow.table(data).to_pylist(), key=repr)


def _read(path, **options):
    return _rows(DeltaTable(path, **options).to_pyarrow_table())


def _counts(result):
    """Its keys, and the counts that depend on neither time nor the layout of files."""
    return sorted(result), {
        key: own
        for key, own in result.items()
        if "rows" in key and "cop" not in key and "output" not in key
    }


def _fails(kind, work):
    try:
        work()
    except kind:
        return True
    return False


def modes_of_a_write(path):
    write_deltalake(path, _orders())
    yield _fails(DeltaError, lambda: write_deltalake(path, _orders()))
    write_deltalake(path, _orders(10), mode="ignore")
    yield _read(path)
    write_deltalake(path, _orders(10), mode="append")
    yield _read(path)
    write_deltalake(path, _orders(20), mode="overwrite")
    yield _read(path)


def a_table_that_is_missing(path):
    yield DeltaTable.is_deltatable(path), _fails(TableNotFoundError, lambda: DeltaTable(path))
    write_deltalake(path, _orders(), mode="append")
    yield DeltaTable.is_deltatable(path)


def what_describes_a_table(path):
    write_deltalake(
        path, _orders(), partition_by=["day"], name="orders", description="all", configuration=FEED
    )
    table = DeltaTable(path)
    own = table.metadata()
    yield own.name, own.description, own.partition_columns, own.configuration
    yield table.version(), table.count(), table.table_uri == f"file://{path}/"
    yield json.loads(table.schema().to_json())
    yield [(field.name, field.type.type, field.nullable) for field in table.schema().fields]
    yield pyarrow.schema(table.schema().to_arrow())
    yield sorted(table.partitions(), key=repr)
    yield len(table.file_uris()), len(table.file_uris([("day", "=", "2026-01-01")]))
    yield all(uri.startswith(f"{path}/day=") for uri in table.file_uris())


def a_table_without_rows(path):
    schema = Schema([Field("id", "long", nullable=False), Field("city", "string")])
    table = DeltaTable.create(path, schema, partition_by="city")
    yield table.version(), table.to_pyarrow_table(), table.file_uris()
    yield _fails(DeltaError, lambda: DeltaTable.create(path, schema))
    yield DeltaTable.create(path, schema, mode="ignore").version()
    nameless = pyarrow.table({"id": pyarrow.array([None], "int64"), "city": ["Oslo"]})
    yield _fails(Exception, lambda: write_deltalake(path, nameless, mode="append"))


def every_common_type(path):
    point = pyarrow.struct([("x", "int32"), ("tags", pyarrow.list_(pyarrow.string()))])
    columns = {
        "flag": (True, "bool"),
        "tiny": (-128, "int8"),
        "small": (300, "int16"),
        "single": (1.5, "float32"),
        "price": (Decimal("12.30"), pyarrow.decimal128(10, 2)),
        "long_text": ("é" * 40, "large_string"),
        "bytes": (b"\x00\xff", "binary"),
        "moment": (dt.datetime(2026, 1, 2, 3, 4, 5, 6, UTC), pyarrow.timestamp("us", "UTC")),
        "wall": (dt.datetime(2026, 1, 2, 3, 4, 5), pyarrow.timestamp("ns")),
        "point": ({"x": 1, "tags": ["a", None]}, point),
        "counts": ([("a", 1)], pyarrow.map_(pyarrow.string(), pyarrow.int64())),
    }
    write_deltalake(
        path,
        pyarrow.table(
            {name: pyarrow.array([value, None], kind) for name, (value, kind) in columns.items()}
        ),
    )
    yield json.loads(DeltaTable(path).schema().to_json())
    yield DeltaTable(path).to_pyarrow_table().schema
    yield _read(path)


def frames_of_pandas_and_polars(path):
    frame = pandas.DataFrame(
        {
            "id": [1, 2],
            "First Name": ["Ada", None],
            "at": pandas.to_datetime(["2026-01-01", "2026-01-02"]),
        }
    )
    write_deltalake(path, frame)
    write_deltalake(path, polars.from_pandas(frame), mode="append")
    found = DeltaTable(path).to_pandas().sort_values("id").reset_index(drop=True)
    yield found.to_json(date_format="iso"), found.dtypes.astype(str).tolist()


def a_reader_of_batches(path):
    batches = (batch for first in (1, 11, 21) for batch in _orders(first).to_batches())
    write_deltalake(path, pyarrow.RecordBatchReader.from_batches(_orders().schema, batches))
    write_deltalake(path, _orders(31).to_batches()[0], mode="append")
    yield _read(path)


def values_take_the_tables_types(path):
    write_deltalake(path, _orders())
    looser = {
        "day": ["2026-03-01"],
        "id": pyarrow.array([9], "int32"),
        "city": [None],
        "total": [7],
    }
    write_deltalake(path, pyarrow.table(looser), mode="append")
    yield _read(path)


def schemas_that_differ(path):
    write_deltalake(path, _orders())
    wider = _orders(10, 2).append_column("note", pyarrow.array(["a", "b"]))
    narrower = _orders(20, 2).drop_columns("total")
    for data in (wider, narrower):
        yield _fails(
            SchemaMismatchError, lambda data=data: write_deltalake(path, data, mode="append")
        )
    for data in (wider, narrower):
        write_deltalake(path, data, mode="append", schema_mode="merge")
        yield _read(path)
    write_deltalake(path, pyarrow.table({"id": ["x"]}), mode="overwrite", schema_mode="overwrite")
    yield _read(path)


def an_overwrite_of_some_rows(path):
    write_deltalake(path, _orders(), partition_by="day")
    second = _orders(11, 1)
    write_deltalake(path, _orders(20, 1), mode="append", predicate="id = 20")
    write_deltalake(path, second, mode="overwrite", predicate="day = '2026-01-02'")
    yield _read(path)
    yield _fails(
        DeltaError, lambda: write_deltalake(path, second, mode="overwrite", predicate="id < 5")
    )


def columns_and_filters(path):
    write_deltalake(path, _orders(), partition_by="city")
    table = DeltaTable(path)
    yield _rows(table.to_pyarrow_table(columns=["total", "id"]))
    for filters in (
        [("id", ">", 2), ("total", "<=", 52.5)],
        [[("id", "=", 1)], [("city", "==", "Quito")]],
        [("city", "!=", "Oslo")],
        [("city", "in", ["Oslo", "it's"])],
        [("total", "not in", [10.5])],
        [("day", ">=", dt.date(2026, 1, 2))],
    ):
        yield filters, _rows(table.to_pyarrow_table(filters=filters))
    yield _rows(table.to_pyarrow_table(partitions=[("city", "=", "Oslo")]))
    yield sorted(table.to_pandas(columns=["id"], filters=[("id", "<", 3)])["id"])
    yield _rows(table.scan(["id"], "total > 30 AND city IS NOT NULL"))


def updates(path):
    write_deltalake(path, _orders())
    table = DeltaTable(path)
    yield _counts(table.update({"total": "total * 2", "city": "upper(city)"}, predicate="id > 3"))
    yield _counts(
        table.update(new_values={"city": "Lima", "total": 1.25}, predicate="city IS NULL")
    )
    yield _counts(table.update({"id": "id + 100"}))
    yield _counts(table.update({"id": "0"}, predicate="id < 0"))
    yield table.version(), _rows(table.to_pyarrow_table())


def deletes(path):
    write_deltalake(path, _orders())
    table = DeltaTable(path)
    yield _counts(table.delete("total > 50 OR city = 'Oslo'"))
    yield _counts(table.delete("id = 99"))
    yield table.version(), _rows(table.to_pyarrow_table())
    yield _counts(table.delete())


def an_upsert(path):
    write_deltalake(path, _orders())
    source = _orders(5, 4).set_column(2, "total", pyarrow.array([1.0, 2.0, 3.0, None]))
    merge = DeltaTable(path).merge(source, "t.id = s.id", source_alias="s", target_alias="t")
    yield _counts(merge.when_matched_update_all().when_not_matched_insert_all().execute())


def a_merge_with_every_clause(path):
    write_deltalake(path, _orders())
    source = pyarrow.table(
        {"key": [1, 2, 3, 8, 9], "op": ["D", "U", "U", "I", "D"], "n": [0.0, 2.0, None, 8.0, 9.0]}
    )
    result = (
        DeltaTable(path)
        .merge(source, "target.id = source.key", "source", "target")
        .when_not_matched_insert({"id": "source.key", "total": "source.n"}, "source.op = 'I'")
        .when_matched_delete("source.op = 'D'")
        .when_matched_update({"total": "target.total + source.n"})
        .when_not_matched_by_source_delete("target.id = 6")
        .when_not_matched_by_source_update({"city": "'gone'"})
        .execute()
    )
    yield _counts(result)


def a_merge_of_other_columns(path):
    write_deltalake(path, _orders())
    source = pyarrow.table({"id": [2, 20], "total": [0.5, 1.5], "note": ["a", "b"]})

    def merge(**options):
        return DeltaTable(path).merge(source, "t.id = s.id", "s", "t", **options)

    merge().when_matched_update_all(except_cols=["id"]).when_not_matched_insert_all().execute()
    yield _read(path)
    merge(merge_schema=True).when_matched_update_all().execute()
    yield _read(path)


def a_row_that_matches_twice(path):
    write_deltalake(path, _orders())
    merge = DeltaTable(path).merge(pyarrow.concat_tables([_orders()] * 2), "t.id = s.id", "s", "t")
    yield _fails(DeltaError, merge.when_matched_update_all().execute)


def history_and_time_travel(path):
    write_deltalake(
        path, _orders(), commit_properties=CommitProperties(custom_metadata={"stage": "load"})
    )
    table = DeltaTable(path)
    table.delete("id = 1")
    write_deltalake(table, _orders(10), mode="append")
    yield [(own["version"], own["operation"], own.get("stage")) for own in table.history()]
    yield [own["version"] for own in table.history(1)], table.version()
    yield _read(path, version=0)
    table.load_as_version(1)
    yield table.version(), _rows(table.to_pyarrow_table())
    table.update_incremental()
    yield table.version()


def a_time_after_the_last_commit(path):
    write_deltalake(path, _orders(), configuration=FEED)
    table, later = DeltaTable(path), "2100-01-01T00:00:00Z"
    table.delete("id = 1")
    table.load_as_version(later)
    yield (
        table.version(),
        _rows(table.load_cdf(1, ending_timestamp=later, columns=["id"]).read_all()),
    )


def a_new_schema_keeps_the_partitions(path):
    write_deltalake(path, _orders(), partition_by="day")
    write_deltalake(
        path, _orders(10).drop_columns("city"), mode="overwrite", schema_mode="overwrite"
    )
    yield DeltaTable(path).metadata().partition_columns


def a_restore(path):
    write_deltalake(path, _orders())
    write_deltalake(path, _orders(10), mode="overwrite")
    table = DeltaTable(path)
    yield table.restore(0), table.version(), _rows(table.to_pyarrow_table())


def optimize_and_vacuum(path):
    for first in (1, 11, 21):
        write_deltalake(path, _orders(first), mode="append", partition_by="day")
    table = DeltaTable(path)
    before = {uri.removeprefix(f"{path}/") for uri in table.file_uris()}
    keys = ["numFilesAdded", "numFilesRemoved", "partitionsOptimized", "totalConsideredFiles"]
    for result in (
        table.optimize.compact([("day", "=", "2026-01-01")]),
        table.optimize.z_order(["id"], [("day", "=", "2026-01-02")]),
    ):
        yield [result[key] for key in keys]
    yield table.vacuum(), _fails(DeltaError, lambda: table.vacuum(0))
    yield set(table.vacuum(0, enforce_retention_duration=False)) == before
    yield _read(path, version=0)
    yield set(table.vacuum(0, dry_run=False, enforce_retention_duration=False)) == before
    yield _fails(Exception, lambda: _read(path, version=0))


def the_change_feed(path):
    write_deltalake(path, _orders(), configuration=FEED)
    table = DeltaTable(path)
    table.update({"total": "0"}, predicate="id = 2")
    table.delete("id = 3")
    columns = ["id", "total", "_change_type", "_commit_version"]
    yield pyarrow.table(table.load_cdf().read_all()).column_names
    yield _rows(table.load_cdf(columns=columns).read_all())
    yield _rows(table.load_cdf(1, 1, columns=columns).read_all())
    yield _rows(table.load_cdf(starting_version=1, columns=columns, predicate="id = 3").read_all())
    yield _fails(DeltaError, lambda: table.load_cdf(9).read_all())
    yield _rows(table.load_cdf(9, allow_out_of_range=True).read_all())


def alterations(path):
    write_deltalake(path, _orders())
    table = DeltaTable(path)
    table.alter.add_columns([Field("note", "string")])
    table.alter.add_constraint({"positive": "id > 0"})
    table.alter.set_table_properties({"delta.logRetentionDuration": "interval 60 days"})
    yield table.metadata().configuration, [field.name for field in table.schema().fields]
    yield _fails(DeltaError, lambda: table.update({"id": "-1"}))
    table.alter.drop_constraint("positive")
    table.update({"id": "-id"})


def a_codec_and_an_applications_version(path):
    batch = CommitProperties(app_transactions=[Transaction("loader", 7)])
    write_deltalake(
        path,
        _orders(),
        writer_properties=WriterProperties(compression="ZSTD"),
        commit_properties=batch,
    )
    table = DeltaTable(path)
    yield table.transaction_version("loader"), table.transaction_version("other")
    yield [
        parquet.read_metadata(uri).row_group(0).column(0).compression for uri in table.file_uris()
    ]


def a_folder_of_parquet_files(path):
    parquet.write_to_dataset(_orders(), path)
    convert_to_deltalake(path)
    yield _read(path)
