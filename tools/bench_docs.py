"""Puts the last results of the benchmarks in docs/performance.md, and draws the README's chart from that page.

A row that has not been measured again stays as the page has it.
"""

import re
from pathlib import Path

from bench_report import HEADER, saved_rows
from matplotlib import pyplot

DOCS = Path(__file__).resolve().parents[1] / "docs"
# A table stands between a comment that names its group and an empty line.
TABLE = re.compile(r"<!-- results: (\S+) -->\n((?:\|.*\n)*)")
TEXT_COLUMNS = {"Work", "Peer", "Also"}
# The label of each bar, with the group and the work of its row.
CHARTED = {
    "Scan with deletion vectors": ("scan", "dv20, 16 columns"),
    "Load Parquet files": ("loads", "write"),
    "Upsert from Python": ("python", "upsert, the same script"),
    "Update 1% of the rows": ("writes", "update"),
    "SCD2 batch": ("history", "SCD2 batch"),
    "TPC-H inside Spark": ("tpch", "TPC-H, Weir alone"),
}

# For each work, its cells by their titles.
Table = dict[str, dict[str, str]]


def current(group: str, markdown: str) -> Table:
    lines = [[cell.strip() for cell in line[1:-1].split("|")] for line in markdown.splitlines()]
    shown = {cells[0]: dict(zip(lines[0], cells, strict=True)) for cells in lines[2:]}
    return shown | {
        row.work: dict(zip(HEADER, row.cells(), strict=True)) for row in saved_rows(group)
    }


def as_markdown(table: Table) -> str:
    titles = [title for title in HEADER if any(row.get(title) for row in table.values())]
    lines = [titles, ["---" if title in TEXT_COLUMNS else "---:" for title in titles]]
    lines += [[row.get(title, "") for title in titles] for row in table.values()]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def draw(tables: dict[str, Table], path: Path) -> None:
    rows = [tables[group][work] for group, work in CHARTED.values()]
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "weir", "font.size": 10})
    figure, plot = pyplot.subplots(figsize=(7, 2))
    bars = plot.barh(
        list(CHARTED), [float(row["Ratio"][:-1]) - 1 for row in rows], left=1, color="#3b7ea1"
    )
    plot.bar_label(
        bars, [f"{float(row['Ratio'][:-1]):.2g}x {row['Peer']}" for row in rows], padding=4
    )
    plot.set(xscale="log", xlim=(1, 300), xlabel="Times as fast, on two cores (logarithmic)")
    plot.invert_yaxis()
    plot.xaxis.set_major_formatter("{x:g}x")
    plot.minorticks_off()
    plot.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, bbox_inches="tight", metadata={"Date": None, "Creator": None})


def main() -> None:
    page = DOCS / "performance.md"
    text = page.read_text()
    tables = {group: current(group, markdown) for group, markdown in TABLE.findall(text)}
    page.write_text(
        TABLE.sub(
            lambda found: f"<!-- results: {found[1]} -->\n{as_markdown(tables[found[1]])}", text
        )
    )
    draw(tables, DOCS / "speed.svg")


if __name__ == "__main__":
    main()
