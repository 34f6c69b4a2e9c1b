"""A table as a notebook shows it."""

from collections.abc import Iterable
from html import escape

from weir._connection import Connection
from weir.exceptions import DeltaError
from weir.schema import Schema

ROWS = 10
CELL_LETTERS = 60


def table_html(connection: Connection, schema: Schema) -> str:
    """Its name, its columns and its first rows. It reads no more of the table than those."""
    title = f"<b>{escape(connection.location)}</b>, version {connection.version}"
    try:
        rows = connection.ask({"scan": {"limit": ROWS + 1}})
        note = f"{ROWS} of its rows" if len(rows) > ROWS else f"All of its rows: {len(rows)}"
    except DeltaError as error:
        rows, note = [], f"Its rows cannot be shown: {escape(str(error))}"
    heads = (
        f"{escape(own.name)}<br><small>{escape(own.type.type)}</small>" for own in schema.fields
    )
    body = "".join(row_html("td", map(cell_html, row)) for row in rows[:ROWS])
    table = f"<table><thead>{row_html('th', heads)}</thead><tbody>{body}</tbody></table>"
    # Without these classes, a notebook would typeset text between dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore"><p>{title}</p>{table}<p>{note}</p></div>'


def row_html(tag: str, cells: Iterable[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{cell}</{tag}>" for cell in cells) + "</tr>"


def cell_html(text: str) -> str:
    return escape(text if len(text) <= CELL_LETTERS else text[: CELL_LETTERS - 1] + "…")
