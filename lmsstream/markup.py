"""HTML for notebooks, in which users' names stay text."""

from collections.abc import Iterable, Sequence
from html import escape


def page(blocks: Iterable[str]) -> str:
    """The classes keep a notebook from setting what lies between dollar signs as mathematics."""
    return '<div class="tex2jax_ignore mathjax_ignore">\n' + "\n".join(blocks) + "\n</div>"


def paragraph(text: str) -> str:
    return f'<p style="margin: 0.3em 0; white-space: pre-wrap">{escape(text)}</p>'


def table(rows: Sequence[Sequence[str]]) -> str:
    """The first row and the first column are headings."""
    head, *body = ([escape(cell) for cell in row] for row in rows)
    lines = ["<table><thead><tr>", *(f"<th>{cell}</th>" for cell in head), "</tr></thead><tbody>"]
    for name, *cells in body:
        lines += [
            f'\n<tr><th style="text-align: left">{name}</th>',
            *(f"<td>{cell}</td>" for cell in cells),
            "</tr>",
        ]
    return "".join(lines) + "</tbody></table>"
