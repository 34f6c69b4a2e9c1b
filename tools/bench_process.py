"""Times whole processes. Start them from a small one: a child inherits its parent's memory as its peak."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

RUNS = 3
THREADS = 2

T = TypeVar("T")


@dataclass
class Measured:
    seconds: float
    peak_bytes: int
    output: bytes


def run_once(command: Sequence[str | Path]) -> Measured:
    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        with subprocess.Popen(command, stdout=output) as process:
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        if status != 0:
            sys.exit(f"{command} failed")
        output.seek(0)
        return Measured(seconds, usage.ru_maxrss * 1024, output.read())


def best_of(runs: Sequence[Measured]) -> Measured:
    """The least time, and the most memory."""
    return Measured(min(r.seconds for r in runs), max(r.peak_bytes for r in runs), runs[0].output)


def on_copies(
    source: Path, scratch: Path, runs: int, work: Callable[[Path], T]
) -> tuple[list[T], Path]:
    """Each run changes a fresh copy. Gives the runs' results, and the last copy."""
    results, folder = [], Path(tempfile.mkdtemp(dir=scratch))
    for run in range(runs):
        shutil.rmtree(folder / str(run - 1), ignore_errors=True)
        copy = shutil.copytree(source, folder / str(run), copy_function=os.link)
        os.sync()
        results.append(work(copy))
    return results, copy


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
