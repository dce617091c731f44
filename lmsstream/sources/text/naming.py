"""A text table's column names, from one line of its heading or from two."""

import itertools
import re

from lmsstream.sources.text.header import Heading
from lmsstream.sources.text.lines import Record


def names_in(heading: Heading, body: list[list[str]]) -> tuple[list[str], Record | None]:
    """Give the names, with "" for none, and any second line that they were taken from."""
    assert heading.header is not None
    names = _cells(heading.header, body)
    second = None
    below = [own for own in heading.below if own.is_full and not own.is_comment]
    above = [own for own in [heading.above] if own and own.is_full and not own.numbers]
    for other in (*below[:1], *above) if _repeats(names) else ():
        if not _repeats(both := _joined(heading.header, other, body)):
            names, second = both, other
            break
    # Under a header of several lines, pandas names the first column on a line of its own.
    if (len(below) > 1 or above) and below and below[-1].n_filled == 1 and below[-1].cells[0]:
        names[0] = _cells(below[-1], body)[0] if names[0] or below[-1].has_word_for_date else ""
    return names, second


def is_numbered_line(header: Record, rows: list[Record]) -> bool:
    """Say whether the first row is years, or such numbers, that tell a header's names apart."""
    if len(rows) < 2 or rows[0].line != header.last_line + 1:
        return False
    first, later = rows[0], rows[1:20]
    body = [row.cells for row in later]
    if not _repeats(_cells(header, body)) or _repeats(_joined(header, first, body)):
        return False
    if not first.numbers or not all(map(str.isdecimal, first.numbers)):
        return False
    lacks_its_name = not first.cells[0].strip() and all(row.cells[0].strip() for row in later)
    is_misplaced = first.has_word_for_date or bool(first.words)
    return lacks_its_name or is_misplaced or (_are_years(first) and not any(map(_are_years, later)))


def _are_years(record: Record) -> bool:
    return all(re.fullmatch(r"(1[89]|2[01])\d\d", cell) for cell in record.numbers)


def _cells(line: Record, body: list[list[str]]) -> list[str]:
    names = [" ".join(cell.split()).strip("'") for cell in line.cells[: line.shape.width]]
    if len(names) < line.shape.width:
        return ["", *names] if any(row[-1].strip() for row in body) else [*names, ""]
    return names


def _repeats(names: list[str]) -> bool:
    """An unnamed first column is an index, and an empty one needs no name."""
    filled = list(itertools.dropwhile(lambda name: not name, names))
    while filled and not filled[-1]:
        filled.pop()
    return len(set(filled)) < len(filled) or "" in filled


def _joined(header: Record, other: Record, body: list[list[str]]) -> list[str]:
    names, more = _cells(header, body), _cells(other, body)
    if other.is_units:  # they are added only where they are needed
        more = [unit * (names.count(name) > 1) for name, unit in zip(names, more, strict=True)]
    upper, lower = (names, more) if header.line < other.line else (more, names)
    joined: list[str] = []
    group = ""
    for top, bottom in zip(upper, lower, strict=True):
        group = top or group  # a spreadsheet writes a merged cell once
        joined.append("_".join(filter(None, (group, bottom))) if bottom else top)
    return joined


def distinct(names: list[str]) -> list[str]:
    """As pandas has it, a second `a` is `a.1`. An unnamed column is named by its place."""
    taken = set(names)
    found = {}
    for j, given in enumerate(names):
        name = stem = given or f"x{j}"
        for count in itertools.count(1):
            if name not in found and (name == given or name not in taken):
                break
            name = f"{stem}.{count}"
        found[name] = j
    return list(found)
