"""Figures and tables as plain text, in which users' names stay text."""

import math
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from lmsstream.errors import plural


def printable(text: str) -> str:
    """A control character in a name would be a command to the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def expression_lines(
    derive: Mapping[str, str], where: str | None, n_filtered: int | None
) -> Iterator[str]:
    """A column that a formula derives is named by its expression, as `log(x)`, and has no line."""
    for name, text in derive.items():
        if name != text and not name.endswith(")"):
            yield f"Derived: {name} = {text}"
    if where:
        count = "" if n_filtered is None else f", which leaves out {plural(n_filtered, 'row')}"
        yield f"Filter: {where}{count}"


def absorbed_lines(facts: Mapping[str, Any]) -> Iterator[str]:
    """`facts` has the keys of a model's JSON."""
    each = [f"{name} ({plural(count, 'level')})" for name, count in facts["n_levels"].items()]
    sets = facts["connected_sets"][0][-1] if len(each) == 2 else 1
    apart = f", in {sets:,} connected sets" if sets > 1 else ""
    most = "at most " if len(each) > 2 else ""
    yield f"Absorbed: {', '.join(each)}{apart}; {most}{facts['df_absorbed']:,} degrees of freedom"
    if count := facts["n_singletons"]:
        yield f"Dropped: {plural(count, 'singleton')}, each alone in a level"


def figure(value: float | None, digits: int = 6) -> str:
    return f"{value + 0.0:.{digits}g}" if value is not None and math.isfinite(value) else "-"


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)


def columns(rows: Sequence[Sequence[str]]) -> list[str]:
    """Lay out a table: the first column to the left, and the others to the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    lines = []
    for name, *values in cells:
        padded = (
            " " * (width - _width(cell)) + cell
            for cell, width in zip(values, widths[1:], strict=True)
        )
        lines.append("  ".join([name + " " * (widths[0] - _width(name)), *padded]).rstrip())
    return lines
