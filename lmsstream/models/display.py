"""Results as strict JSON values, and as plain text in which users' names stay text."""

import math
import unicodedata
from collections.abc import Sequence
from typing import Any


def to_plain(value: Any) -> Any:
    """Without NumPy's types, and with None for NaN and infinity."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: to_plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [to_plain(item) for item in value]
    return to_plain(value.tolist()) if hasattr(value, "tolist") else value


def printable(text: str) -> str:
    """A control character in a name would be a command to the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def figure(value: Any, digits: int = 6) -> str:
    if value is None:
        return "-"
    return f"{value:,}" if isinstance(value, int) else f"{value + 0.0:.{digits}g}"


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)


def columns(rows: Sequence[Sequence[str]]) -> list[str]:
    """Lines of a table: the first column to the left, and the others to the right."""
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
