"""Figures and tables as plain text, in which users' names stay text."""

import math
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from lmsstream.errors import plural


def printable(text: str) -> str:
    """A control character in a name would be a command to the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def counted(n_rows: int, weight_sum: float | None) -> str:
    faded = "" if weight_sum is None else f", which have faded to a weight of {figure(weight_sum)}"
    return f"{n_rows:,} rows{faded}"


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


def forgetting_lines(facts: Mapping[str, Any]) -> Iterator[str]:
    """`facts` are a coreset's or a model's `forgetting`. Those of a preview have no times yet."""
    time = facts.get("time")

    def span(name: str) -> str:
        return str(facts[name]) if time else _rows(facts[name])

    def moment(name: str) -> str:
        return str(facts[name]) if time else f"row {_rows(facts[name]).split()[0]}"

    of = f" of {time}" if time else ""
    if "window" in facts:
        ends = f", from {moment('start')} to {moment('latest')}" if "latest" in facts else ""
        yield f"Window: {span('window')}{of}, in steps of {span('step')}{ends}"
    if "half_life" in facts:
        now = f", back from {moment('latest')}" if "latest" in facts else ""
        yield f"Half-life: {span('half_life')}{of}{now}"
    if count := facts.get("n_late"):
        yield f"Too late, as older than the window when they came: {plural(count, 'row')}"
    if count := facts.get("n_ahead"):
        yield f"Held aside, as far ahead of the others: {plural(count, 'row')}"


def _rows(count: object) -> str:
    return plural(int(text), "row") if (text := str(count)).isdecimal() else f"{count} rows"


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
