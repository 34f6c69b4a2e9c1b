"""Progress of long work, for a terminal, a notebook or the user's own function."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

QUIET_SECONDS = 1.0
INTERVAL_SECONDS = 0.25


class Progress(NamedTuple):
    """How far a call has come. The total is of the files to read, and is 0 where it is unknown."""

    seconds: float
    bytes_read: int
    bytes_total: int
    bytes_written: int

    def __str__(self) -> str:
        read = f"{self.bytes_read / 1e6:,.0f} MB"
        if self.bytes_read <= self.bytes_total > 0:
            read += f" of {self.bytes_total / 1e6:,.0f} MB"
        return f"weir: read {read}, wrote {self.bytes_written / 1e6:,.0f} MB, {self.seconds:.0f} s"


Setting = bool | Callable[[Progress], object] | None


class Line:
    """One line of standard error, which each report overwrites."""

    def __init__(self) -> None:
        self.width = 0

    def show(self, progress: Progress) -> None:
        if progress.seconds >= QUIET_SECONDS:
            self.width = max(self.width, len(str(progress)))
            print(f"\r{progress!s:{self.width}}", end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self.width:
            print(f"\r{'':{self.width}}\r", end="", file=sys.stderr, flush=True)


def is_watched() -> bool:
    """Whether standard error is a terminal or a notebook's cell."""
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    return in_notebook or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty())


@contextmanager
def reporting(setting: Setting) -> Iterator[Callable[[int, int, int], None] | None]:
    """Gives the function that the native module calls while it waits, if progress is wanted."""
    if setting is False or (setting is None and not is_watched()):
        yield None
        return
    line, started, due = Line(), time.monotonic(), INTERVAL_SECONDS
    report = setting if callable(setting) else line.show

    def tick(read: int, total: int, written: int) -> None:
        nonlocal due
        if (seconds := time.monotonic() - started) >= due:
            due = seconds + INTERVAL_SECONDS
            report(Progress(seconds, read, total, written))

    try:
        yield tick
    finally:
        line.clear()
