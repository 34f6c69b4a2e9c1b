"""deltalake's result keys, from the metrics that Delta and Weir log."""

import json
import re
from typing import Any

from weir._connection import Json
from weir.transaction import warn_if_skipped

_EDIT = "num_added_files num_removed_files num_copied_rows execution_time_ms scan_time_ms"
UPDATE = f"{_EDIT} num_updated_rows"
DELETE = f"{_EDIT} num_deleted_rows rewrite_time_ms"
MERGE = """num_source_rows num_target_rows_inserted num_target_rows_updated num_target_rows_deleted
    num_target_rows_copied num_output_rows num_target_files_scanned
    num_target_files_skipped_during_scan num_target_files_added num_target_files_removed
    execution_time_ms scan_time_ms rewrite_time_ms"""


def of_edit(keys: str, result: Json) -> Json:
    """A count that a commit lacks is unknown. Without a commit, nothing was done."""
    warn_if_skipped(result)
    metrics = {
        re.sub("([A-Z])", r"_\1", name).lower(): own for name, own in result["metrics"].items()
    }
    return {key: metrics.get(key, 0 if result["version"] is None else None) for key in keys.split()}


def of_restore(result: Json) -> Json:
    metrics = result["metrics"]
    return {
        "numRemovedFile": metrics.get("numRemovedFiles", 0),
        "numRestoredFile": metrics.get("numRestoredFiles", 0),
    }


def of_optimize(before: list[Json], after: list[Json], is_z_order: bool) -> Json:
    """From the files of the chosen partitions, before the commit and after it."""

    def only_in(files: list[Json], others: list[Json]) -> list[Json]:
        known = {file["location"] for file in others}
        return [file for file in files if file["location"] not in known]

    added, removed = only_in(after, before), only_in(before, after)
    return {
        "numFilesAdded": len(added),
        "numFilesRemoved": len(removed),
        "filesAdded": _sizes([file["size"] for file in added]),
        "filesRemoved": _sizes([file["size"] for file in removed]),
        "partitionsOptimized": len({json.dumps(file["partition"]) for file in removed}),
        "totalConsideredFiles": len(before),
        "totalFilesSkipped": len(before) - len(removed),
        "preserveInsertionOrder": not is_z_order,
    }


def _sizes(sizes: list[int]) -> str:
    summary: dict[str, Any] = {
        "avg": sum(sizes) / max(len(sizes), 1),
        "max": max(sizes, default=0),
        "min": min(sizes, default=0),
        "totalFiles": len(sizes),
        "totalSize": sum(sizes),
    }
    return json.dumps(summary, separators=(",", ":"))
