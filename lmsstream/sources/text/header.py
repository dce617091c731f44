"""Which lines above a table's rows name its columns."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from lmsstream.errors import DataError, keyword
from lmsstream.sources.text.lines import SHAPE_ROWS, Record, is_bare_number
from lmsstream.table.options import Options

_SETTLE = "Pass `header=True` if it names the columns, or `header=False` if it is data."


class Heading(NamedTuple):
    header: Record | None
    skipped: int  # lines before the first row
    above: Record | None = None  # a line just over the header, which may group its columns
    below: Sequence[Record] = ()  # between the header and the rows


def find_heading(records: list[Record], options: Options) -> Heading:
    full = [record for record in records if record.is_full and not record.is_comment]
    width = len(full[0].cells)
    data = (
        record
        for record, below in itertools.zip_longest(full, full[1:])
        if record.shape.numeric and record.is_data
        if not (record.is_label and below and not below.has_values)
    )
    first = next(data, None)
    if first is None:  # nothing but words
        if options.header is False:
            return Heading(None, full[0].line - 1)
        return Heading(full[0], full[0].last_line)
    above = [record for record in records if record.line < first.line]
    plain = [record for record in above if not record.is_comment]
    # A short or spoilt row at the top is a fault to report, not a title to pass over.
    before_rows = next((own for own in plain if _is_faulty_row(own, width)), first).line - 1
    if options.header is False:
        return Heading(None, before_rows)
    fitting = [record for record in plain if _could_name(record, full) and not record.is_marked]
    if header := _best_header(fitting, width, is_promised=bool(options.header)):
        below = above[above.index(header) + 1 :]
        passed = list(itertools.takewhile(lambda record: record.is_heading, below))
        over = next((own for own in plain if own.last_line + 1 == header.line), None)
        return Heading(header, [header, *passed][-1].last_line, over, passed)
    if header := _commented_header(above, width):
        return Heading(header, before_rows, None, [own for own in above if own.line > header.line])
    if options.header or _is_numbered_header(first, full):
        return Heading(first, first.last_line)
    if plain:
        _refuse_misfit(plain[-1], first)
    return Heading(None, before_rows)


def _is_faulty_row(record: Record, width: int) -> bool:
    is_whole = len(record.numbers) + len(record.words) == len(record.shape.numeric)
    is_full = width > 1 and len(record.cells) == width
    return len(record.numbers) > len(record.words) or (is_full and is_whole)


def _could_name(record: Record, full: list[Record]) -> bool:
    """Say whether the record has the shape of a header for the `full` rows."""
    cells = record.cells
    width = len(full[0].cells)
    is_series = width == 2 and len(cells) == 2 and not cells[0]  # an unnamed index and one name
    if record.n_filled < min(2, len(record.shape.numeric)) and not is_series:
        return False
    if len(cells) != width - 1:
        return len(cells) >= width and not any(cell.strip() for cell in cells[width:])
    rows = [row.cells for row in full[-SHAPE_ROWS:]]
    ends_in_delimiter = not any(row[-1].strip() for row in rows)
    # R names no column for its row names.
    return ends_in_delimiter or (len(cells) > 1 and _are_row_names([row[0] for row in rows]))


def _best_header(records: list[Record], width: int, is_promised: bool) -> Record | None:
    """Choose the line with the most distinct names that is not one of units."""
    if not records:
        return None
    names = ({cell.strip() for cell in own.cells if not is_bare_number(cell)} for own in records)
    scores = [
        (not own.is_units, len(seen - {""})) for own, seen in zip(records, names, strict=True)
    ]
    best = [record for record, score in zip(records, scores, strict=True) if score == max(scores)]
    header = best[0]
    if not is_promised and header.cells != best[-1].cells:
        # The first of the last lines that stand together is taken. The others are titles.
        apart = [b for a, b in itertools.pairwise(records) if a.last_line + 1 < b.line]
        start = max((own.line for own in apart if own.line <= best[-1].line), default=0)
        header = next(own for own in best if own.line >= start)
    numbers, words = header.numbers, header.words
    if not words and len(header.cells) != width:
        return None
    if numbers and len(numbers) >= len(words) and not is_promised and not _count_up(numbers):
        raise DataError(f"line {header.line} mixes words and numbers. {_SETTLE}")
    return header


def _commented_header(above: list[Record], width: int) -> Record | None:
    """NumPy writes its header as a comment. Under it may come one of units."""
    fitting = []
    for record in reversed(above[-2:]):
        cells = record.cells
        # `#` may be a column's whole name, and `%` the start of one.
        has_own_cell = len(cells) > width and not cells[0].strip("#%/ ")
        cells = cells[1:] if has_own_cell else [cells[0].lstrip("#/ ") or cells[0], *cells[1:]]
        record = replace(record, cells=cells)
        if not record.is_comment or len(cells) != width or record.numbers:
            break
        fitting.append(record)
    return min(fitting, key=lambda record: record.is_units, default=None)


def _is_numbered_header(first: Record, full: list[Record]) -> bool:
    """pandas writes `0,1,2` for unnamed columns, and people head columns with years."""
    numbers, words = first.numbers, first.words
    below = [record for record in full[:20] if record.line > first.line]
    if not first.cells[0].strip() and _count_up([record.cells[0] for record in below]):
        return True  # a saved row index
    later = [record.numbers for record in below]
    whole = all(cell.lstrip("-").isdigit() for row in later for cell in row)
    if _count_up(numbers):
        if (words and len(numbers) > 1) or (len(numbers) > 2 and not whole):
            return True
    elif not words and not _stands_apart(numbers, later):
        return False
    raise DataError(f"line {first.line} may be a header or a row. {_SETTLE}")


def _refuse_misfit(record: Record, first: Record) -> None:
    """Words just above the first row, of another width, may be a header that was cut wrongly."""
    count, width = len(record.cells), len(first.cells)
    is_next = record.last_line + 1 == first.line
    if is_next and (count > 1 or width == 2) and 2 * len(record.numbers) <= count:
        raise DataError(
            f"line {record.line} has {count} fields and line {first.line} has {width}. If the "
            f"first is a title, pass {keyword('skip_rows', record.last_line)}; if it is the "
            "header, check `delimiter`."
        )


def _count_up(cells: Sequence[str]) -> bool:
    return bool(cells) and list(cells) == [str(k) for k in range(len(cells))]


def _stands_apart(numbers: list[str], later: list[list[str]]) -> bool:
    """Say whether these are rising whole numbers, or years, that are like nothing under them."""
    if not numbers or not all(cell.isascii() and cell.isdigit() for cell in numbers):
        return False
    steps = {int(b) - int(a) for a, b in itertools.pairwise(numbers)}
    pairs = [pair for row in later for pair in zip(row, numbers, strict=False)]
    alike = sum(cell.isdigit() and cell[:-2] == own[:-2] for cell, own in pairs)
    if min(steps, default=1) <= 0 or 4 * alike >= len(pairs):
        return False
    decimals = len(later) > 2 and not any(cell.lstrip("-").isdigit() for cell, _ in pairs)
    if all(1800 < int(cell) < 2200 for cell in numbers):
        return decimals or len(numbers) > 1
    return len(numbers) > 2 and (decimals or len(steps) == 1)


def _are_row_names(cells: list[str]) -> bool:
    if len(set(cells)) < len(cells):
        return False
    return all(cell.isdigit() for cell in cells) or not any(map(is_bare_number, cells))
