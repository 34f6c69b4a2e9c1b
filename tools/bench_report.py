"""The one form of every benchmark's rows. They are printed, and kept for `bench_docs.py`."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

RESULTS = Path(__file__).resolve().parents[1] / "target" / "bench-results"
HEADER = ["Work", "Weir", "Peak MB", "Peer", "Its time", "Ratio", "Target", "Also"]
WIDTHS = [36, 6, 7, 20, 8, 7, 14, 24]


@dataclass
class Row:
    work: str
    seconds: float
    peer: str
    peer_seconds: float
    target: float | None = None
    peak_bytes: int | None = None
    # Seconds of others that the target does not name.
    also: Mapping[str, float] = field(default_factory=dict)
    # If so, the ratio is Weir's time over the peer's, and the target is the most that it may be.
    is_cost: bool = False
    most_bytes: int | None = None

    @property
    def ratio(self) -> float:
        lead = self.peer_seconds / self.seconds
        return 1 / lead if self.is_cost else lead

    def cells(self) -> list[str]:
        peak, target = "", ""
        if self.peak_bytes is not None:
            is_over = self.most_bytes is not None and self.peak_bytes > self.most_bytes
            peak = f"{self.peak_bytes / 1e6:.0f}{', over' if is_over else ''}"
        if self.target is not None:
            is_met = self.ratio <= self.target if self.is_cost else self.ratio >= self.target
            target = f"{'≤ ' if self.is_cost else ''}{self.target:g}x{'' if is_met else ', missed'}"
        ours, theirs = (f"{seconds * 1000:.0f}" for seconds in (self.seconds, self.peer_seconds))
        also = ", ".join(f"{name} {seconds * 1000:.0f}" for name, seconds in self.also.items())
        ratio = f"{self.ratio:.{2 if self.ratio < 10 else 1}f}x"
        return [self.work, ours, peak, self.peer, theirs, ratio, target, also]


def line(cells: list[str]) -> str:
    return f"| {' | '.join(c.ljust(width) for c, width in zip(cells, WIDTHS, strict=True))} |"


def saved_rows(group: str) -> list[Row]:
    path = RESULTS / f"{group}.json"
    return [Row(**row) for row in json.loads(path.read_text())] if path.exists() else []


class Report:
    """A row takes the place of the group's earlier one for the same work."""

    def __init__(self, group: str) -> None:
        self.group = group
        print(f"\n{group}, in milliseconds\n\n{line(HEADER)}", flush=True)

    def add(self, row: Row) -> None:
        print(line(row.cells()), flush=True)
        rows = {saved.work: saved for saved in saved_rows(self.group)} | {row.work: row}
        RESULTS.mkdir(parents=True, exist_ok=True)
        (RESULTS / f"{self.group}.json").write_text(json.dumps(list(map(asdict, rows.values()))))
