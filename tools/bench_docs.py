"""Puts the last results of the benchmarks in docs/performance.md, and draws its chart."""

import re
import sys
from pathlib import Path

from bench_report import HEADER, Row, saved_rows
from matplotlib import pyplot

DOCS = Path(__file__).resolve().parents[1] / "docs"
# A table stands between a comment that names its group and an empty line.
TABLE = re.compile(r"<!-- results: (\S+) -->\n(?:\|.*\n)*")
CHARTED = {
    "Without Spark": ["scan", "loads", "text", "writes", "merge", "history"],
    "Inside Spark": ["tpch", "spark", "commands"],
}
TEXT_COLUMNS = {"Work", "Peer", "Also"}


def results(group: str) -> list[Row]:
    return saved_rows(group) or sys.exit(f"there are no results of {group}: run `make bench`")


def table(group: str) -> str:
    columns = zip(HEADER, *(row.cells() for row in results(group)), strict=True)
    filled = [
        [title, "---" if title in TEXT_COLUMNS else "---:", *cells]
        for title, *cells in columns
        if any(cells)
    ]
    lines = (f"| {' | '.join(cells)} |\n" for cells in zip(*filled, strict=True))
    return f"<!-- results: {group} -->\n{''.join(lines)}"


def draw(path: Path) -> None:
    panels = {
        title: [r for group in groups for r in results(group) if r.target and not r.is_cost]
        for title, groups in CHARTED.items()
    }
    heights = [len(rows) + 1 for rows in panels.values()]
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "weir", "font.size": 9})
    figure, plots = pyplot.subplots(
        len(panels), sharex=True, height_ratios=heights, figsize=(8, sum(heights) / 4.2)
    )
    for plot, (title, rows) in zip(plots, panels.items(), strict=True):
        names, ratios = [f"{row.work} / {row.peer}" for row in rows], [row.ratio for row in rows]
        plot.barh(names, [ratio - 1 for ratio in ratios], left=1, color="#3b7ea1", label="Weir")
        plot.plot([row.target for row in rows], names, "k|", markersize=11, label="Target")
        for name, row in zip(names, rows, strict=True):
            plot.text(
                max(row.ratio, row.target or 1) * 1.06, name, f"{row.ratio:.3g}x", va="center"
            )
        plot.set(title=title, xscale="log", ylim=(len(rows) - 0.4, -0.6))
        plot.xaxis.set_major_formatter("{x:g}x")
        plot.spines[["top", "right"]].set_visible(False)
    plots[0].legend(loc="upper right")
    plots[-1].set_xlabel("Times as fast as the peer")
    figure.savefig(path, bbox_inches="tight", metadata={"Date": None, "Creator": None})


def main() -> None:
    page = DOCS / "performance.md"
    page.write_text(TABLE.sub(lambda found: table(found[1]), page.read_text()))
    draw(DOCS / "performance.svg")


if __name__ == "__main__":
    main()
