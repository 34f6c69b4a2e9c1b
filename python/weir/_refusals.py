"""What deltalake has and Weir lacks, and what to do in its place."""

from typing import NoReturn

from weir.exceptions import UnsupportedError

_AUTOMATIC = "Weir writes checkpoints itself, and `vacuum` cleans up the log"
_LACKING = {
    "deltalake": {
        "BloomFilterProperties": "Weir writes no Bloom filters",
        "ColumnProperties": "Weir chooses each column's encoding itself",
        "PostCommitHookProperties": _AUTOMATIC,
        "QueryBuilder": "Query `DeltaTable.scan()` with DuckDB, or use `scan_polars`",
        "TableFeatures": "A table gets the features that its columns and properties need",
        "TableProperty": "Write a property's name as a string",
        "VariantType": 'Use PrimitiveType("variant")',
        "enable_nanosecond_timestamps": "Timestamps are in microseconds, as in Spark",
        "init_tracing": "Weir sends no traces",
        "rust_core_version": "Use weir.__version__",
    },
    "DeltaTable": {
        "cleanup_metadata": _AUTOMATIC,
        "compact_logs": _AUTOMATIC,
        "create_checkpoint": _AUTOMATIC,
        "create_write_transaction": "Use `write_deltalake` or `convert_to_deltalake`",
        "deletion_vectors": "Every read applies them",
        "generate": "Set delta.compatibility.symlinkFormatManifest.enabled on the table",
        "get_add_actions": "Use `file_uris`, `partitions` and `count`",
        "repair": "Restore the missing files, or `restore` a version that does not use them",
        "table_config": "Weir has no settings for loading a table",
        "to_pyarrow_dataset": "A dataset would show deleted rows. Use `scan` or `scan_polars`",
    },
    "DeltaTable.alter": {
        "add_feature": "Set the property delta.feature.NAME to 'supported'",
        "drop_column_not_null": "Use Spark",
        "set_column_metadata": "Use Spark",
        "set_table_description": "Give it when the table is created",
        "set_table_name": "Give it when the table is created",
    },
}


class UnsupportedAttributeError(UnsupportedError, AttributeError):
    """So that `hasattr` answers no."""


def refuse_attribute(owner: str, name: str) -> NoReturn:
    advice = _LACKING[owner].get(name)
    if advice is None:
        raise AttributeError(f"{owner.replace('deltalake', 'weir')} has no attribute {name!r}")
    # An import would replace an AttributeError with a message of its own.
    kind = UnsupportedError if owner == "deltalake" else UnsupportedAttributeError
    raise kind(f"Weir does not support {owner}.{name}. {advice}")


def refuse_options(function: str, **is_given: object) -> None:
    """Fails on the first of these options whose value is true."""
    for name, value in is_given.items():
        if value:
            raise UnsupportedError(f"Weir does not support the option `{name}` of `{function}`")
