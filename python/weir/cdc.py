"""AutoCDC: tables that keep the latest row or the whole history of each key, from change events.

The options are those of `weir autocdc`, `weir adopt` and `weir forget`. Each function gives what its
command prints with `--json`: the `version` that it committed, or `None`, and its `metrics`.
"""

from collections.abc import Iterable, Mapping
from typing import Literal, Unpack

from weir import _sql
from weir._connection import Json, Location, Options
from weir._sources import Data, Source
from weir.table import DeltaTable
from weir.writer import run

Names = str | Iterable[str]
Format = Literal["parquet", "csv", "json", "arrow"]


def autocdc(
    target: Location | DeltaTable,
    source: Data,
    *,
    keys: Names,
    scd: Literal[1, 2],
    sequence_by: str | None = None,
    delete_when: str | None = None,
    envelope: Literal["debezium", "maxwell", "canal", "dms", "delta"] | None = None,
    select: Names | None = None,
    where: str | None = None,
    columns: Names | None = None,
    except_columns: Names | None = None,
    track_history: Names | None = None,
    track_history_except: Names | None = None,
    ignore_null: Names | None = None,
    ignore_null_except: Names | None = None,
    ignore_null_all: bool = False,
    ignore_absent: bool = False,
    on_tie: Literal["last", "first"] | None = None,
    snapshot: bool = False,
    allow_empty: bool = False,
    evolve: bool = False,
    new_files: bool = False,
    source_format: Format | None = None,
    source_options: Mapping[str, str] | None = None,
    schema: str | None = None,
    full_refresh: bool = False,
    accept_changed_options: bool = False,
    accept_outside_changes: bool = False,
    app_id: str | None = None,
    batch_id: int | None = None,
    dry_run: bool = False,
    storage_options: Mapping[str, str] | None = None,
    **options: Unpack[Options],
) -> Json:
    """Applies one batch of events to `target`, in any order, and creates the table if it is missing.

    `source` is Arrow data, or the path of a file, a folder or a Delta table.
    """
    events, selected = Source.of(source), _sql.listed(select)
    # An envelope or a selection makes columns whose names are not known here.
    names = None if envelope or selected else events.names_beside([])
    request = _column_lists(
        keys=keys,
        columns=columns,
        except_columns=except_columns,
        track_history=track_history,
        track_history_except=track_history_except,
        ignore_null=ignore_null,
        ignore_null_except=ignore_null_except,
    ) | {
        "source": events.location,
        "source_format": source_format,
        "source_options": dict(source_options or {}),
        "schema": schema,
        "scd": scd,
        "envelope": envelope,
        "select": [_sql.checked(own, names) for own in selected],
        "where": _sql.condition(where, names),
        "sequence_by": _sql.condition(sequence_by, names),
        "delete_when": _sql.condition(delete_when, names),
        "ignore_null_all": ignore_null_all,
        "ignore_absent": ignore_absent,
        "on_tie": on_tie,
        "snapshot": snapshot,
        "allow_empty": allow_empty,
        "evolve": evolve,
        "new_files": new_files,
        "full_refresh": full_refresh,
        "accept_changed_options": accept_changed_options,
        "accept_outside_changes": accept_outside_changes,
    }
    commit = {"app_id": app_id, "batch_id": batch_id, "dry_run": dry_run}
    return run(target, {"autocdc": request, "commit": commit}, events, storage_options, options)


def adopt(
    target: Location,
    source: Data,
    *,
    keys: Names,
    start: str,
    end: str,
    open_end: str | None = None,
    columns: Names | None = None,
    except_columns: Names | None = None,
    track_history: Names | None = None,
    track_history_except: Names | None = None,
    source_format: Format | None = None,
    source_options: Mapping[str, str] | None = None,
    schema: str | None = None,
    dry_run: bool = False,
    storage_options: Mapping[str, str] | None = None,
    **options: Unpack[Options],
) -> Json:
    """Makes an SCD2 table of a history that dbt or a MERGE kept, with intervals from `start` to `end`."""
    history = Source.of(source)
    request = _column_lists(
        keys=keys,
        columns=columns,
        except_columns=except_columns,
        track_history=track_history,
        track_history_except=track_history_except,
    ) | {
        "source": history.location,
        "source_format": source_format,
        "source_options": dict(source_options or {}),
        "schema": schema,
        "start": start,
        "end": end,
        "open_end": open_end,
    }
    return run(
        target,
        {"adopt": request, "commit": {"dry_run": dry_run}},
        history,
        storage_options,
        options,
    )


def forget(
    target: Location | DeltaTable,
    keys: Data,
    *,
    source_format: Format | None = None,
    source_options: Mapping[str, str] | None = None,
    accept_outside_changes: bool = False,
    app_id: str | None = None,
    batch_id: int | None = None,
    dry_run: bool = False,
    storage_options: Mapping[str, str] | None = None,
    **options: Unpack[Options],
) -> Json:
    """Erases these keys from a table that `autocdc` keeps, with their history and their hidden state."""
    listed = Source.of(keys)
    request = {
        "keys_from": listed.location,
        "source_format": source_format,
        "source_options": dict(source_options or {}),
        "accept_outside_changes": accept_outside_changes,
    }
    commit = {"app_id": app_id, "batch_id": batch_id, "dry_run": dry_run}
    return run(target, {"forget": request, "commit": commit}, listed, storage_options, options)


def _column_lists(**lists: Names | None) -> Json:
    return {option: _sql.listed(names) for option, names in lists.items() if names is not None}
