"""The way to one table: its location and options, and the requests that go to the native module."""

import json
import os
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any, Self, TypedDict

from weir import _native, _progress
from weir.exceptions import UnsupportedError

Location = str | os.PathLike[str]
Json = dict[str, Any]
Credentials = Callable[[], Mapping[str, str | datetime | None]]

# Handing a batch to another library costs the same whatever its length.
SCAN_BATCH_ROWS = 16_384
# Weir never renames a commit, so these change nothing.
NEEDLESS_STORAGE_OPTIONS = {
    "allow_unsafe_rename",
    "aws_s3_allow_unsafe_rename",
    "mount_allow_unsafe_rename",
}
REFUSED_STORAGE_OPTIONS = {
    "aws_profile": "Pass `credentials`, a function that gives the profile's keys",
    "aws_s3_locking_provider": "Weir commits with conditional puts, and cannot share a lock table",
}


class Options(TypedDict, total=False):
    """Weir's own options, which every function that names a table takes."""

    memory_limit: int | str | None
    """Bytes, or a size such as "512MB". The default is a quarter of the machine."""
    threads: int | None
    time_zone: str | None
    """For timestamps that are written without a zone. The default is UTC."""
    credentials: Credentials | None
    """Gives an object store's keys as storage options, and `expires_at` if they expire."""
    progress: _progress.Setting
    """True, False, or a function of a `Progress`. By default, terminals and notebooks show it."""


@dataclass(frozen=True, repr=False)
class Connection:
    location: str
    storage_options: dict[str, str]
    options: Options
    # What a read opens: a version or a time of the table that has this id, or else the latest.
    version: int | None = None
    timestamp: str | None = None
    table_id: str | None = None

    @classmethod
    def to(
        cls, location: Location, storage_options: Mapping[str, str] | None, options: Options
    ) -> Self:
        return cls(path_text(location), {}, {}).updated(storage_options, options)

    def updated(self, storage_options: Mapping[str, str] | None, options: Options) -> Self:
        for name in options.keys() - Options.__optional_keys__:
            raise TypeError(f"unexpected keyword argument {name!r}")
        storage = self.storage_options | weirs_storage_options(storage_options or {})
        return replace(self, storage_options=storage, options=self.options | options)

    def limited(self, *, threads: int | None = None, memory_limit: int | None = None) -> Self:
        """With the limits that one call gives."""
        threads = threads or self.options.get("threads")
        return self.updated(
            None,
            {"threads": threads, "memory_limit": memory_limit or self.options.get("memory_limit")},
        )

    def at(self, version: int | str | datetime | None) -> Self:
        if version is None or isinstance(version, str | datetime):
            return replace(
                self,
                version=None,
                timestamp=None if version is None else time_text(version),
                table_id=None,
            )
        return replace(self, version=int(version), timestamp=None, table_id=None)

    def native(self, batch_rows: int | None = None) -> _native.Table:
        limit, credentials = self.options.get("memory_limit"), self.options.get("credentials")
        options = {
            "version": self.version,
            "timestamp": self.timestamp,
            "threads": self.options.get("threads"),
            "memory_limit": _native.parse_size(limit) if isinstance(limit, str) else limit,
            "batch_rows": batch_rows,
            "storage_options": self.storage_options,
        }
        fetch = partial(fetch_credentials, credentials) if credentials else None
        return _native.Table(self.location, json.dumps(options), self.table_id, fetch)

    def request(self, members: Json) -> str:
        request = {"version": 1, "time_zone": self.options.get("time_zone")} | members
        return json.dumps(without_none(request), ensure_ascii=False, allow_nan=False)

    def ask(self, members: Json) -> Any:
        with _progress.reporting(self.options.get("progress")) as tick:
            return json.loads(self.native().ask(self.request(members), tick))

    def files(self, where: str | None) -> list[Json]:
        """The files that may have a row for which `where` is true."""
        files: list[Json] = json.loads(
            self.native().files(self.request({"scan": {"where": where}}))
        )
        return files

    def write(self, members: Json, source: _native.Source | None = None) -> Json:
        """Runs a command, and gives what `weir --json` prints for it."""
        with _progress.reporting(self.options.get("progress")) as tick:
            result: Json = json.loads(self.native().write(self.request(members), source, tick))
        if "warning" in result:
            warnings.warn(result["warning"], stacklevel=4)
        return result


def without_none(request: Json) -> Json:
    """An option that is None takes the request's default."""
    return {
        name: {key: own for key, own in value.items() if own is not None}
        if isinstance(value, dict)
        else value
        for name, value in request.items()
        if value is not None
    }


def path_text(location: Location) -> str:
    return os.path.expanduser(os.fspath(location))


def time_text(time: str | datetime) -> str:
    return time if isinstance(time, str) else with_zone(time).isoformat()


def with_zone(time: datetime) -> datetime:
    """As in deltalake, a datetime without a zone is in UTC."""
    return time.replace(tzinfo=UTC) if time.utcoffset() is None else time.astimezone(UTC)


def weirs_storage_options(options: Mapping[str, object]) -> dict[str, str]:
    given = {name.lower(): value for name, value in options.items() if value is not None}
    for name in given.keys() & REFUSED_STORAGE_OPTIONS.keys():
        advice = REFUSED_STORAGE_OPTIONS[name]
        raise UnsupportedError(f"Weir does not support the storage option {name}. {advice}")
    return {
        name: setting_text(value)
        for name, value in given.items()
        if name not in NEEDLESS_STORAGE_OPTIONS
    }


def setting_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def fetch_credentials(credentials: Credentials) -> tuple[dict[str, str], float | None]:
    given = dict(credentials())
    end = given.pop("expires_at", None)
    end = datetime.fromisoformat(end) if isinstance(end, str) else end
    return weirs_storage_options(given), with_zone(end).timestamp() if end else None
