"""Options for a command's commit and for its files, in deltalake's classes."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from weir._connection import Json
from weir._refusals import refuse_options
from weir.exceptions import UnsupportedError


@dataclass(frozen=True)
class Transaction:
    """An application's batch. A command does nothing if the table has this batch or a later one."""

    app_id: str
    version: int
    last_updated: int | None = None


@dataclass
class CommitProperties:
    """`custom_metadata` goes into the commit's entry in `history`."""

    custom_metadata: Mapping[str, Any] | None = None
    max_commit_retries: int | None = None
    app_transactions: Sequence[Transaction] | None = None


class WriterProperties:
    """Of deltalake's settings for Parquet, Weir takes only `compression`, such as "ZSTD"."""

    def __init__(self, *, compression: str | None = None, **others: object) -> None:
        refuse_options(
            "WriterProperties", **{name: own is not None for name, own in others.items()}
        )
        self.compression = compression


def commit_members(
    commit: CommitProperties | None,
    writer: WriterProperties | None = None,
    *,
    target_size: int | None = None,
    read_version: int | None = None,
) -> Json:
    """The members of a request that say how it writes and commits."""
    commit = commit or CommitProperties()
    refuse_options("CommitProperties", max_commit_retries=commit.max_commit_retries is not None)
    batches = commit.app_transactions or []
    if len(batches) > 1:
        raise UnsupportedError("Weir does not support more than one of `app_transactions`")
    batch = {"app_id": batches[0].app_id, "batch_id": batches[0].version} if batches else {}
    return {
        "commit": {
            "read_version": read_version,
            "info": dict(commit.custom_metadata or {}),
            **batch,
        },
        "files": {"compression": writer and writer.compression, "target_size": target_size},
    }


def warn_if_skipped(result: Json) -> None:
    """deltalake would have written the batch again, and its results have no key to say otherwise."""
    if "applied_batch_id" in result:
        last = result["applied_batch_id"]
        warnings.warn(
            f"nothing was written: the application has committed version {last}", stacklevel=4
        )
