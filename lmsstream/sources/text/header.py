"""Which line of a text file is its header, and where its rows begin.

The last rows show which columns hold numbers. Each line is then judged by what it has in those
columns: numbers make it a row, and words make it a header, a line of units or a title.
"""

import functools
import itertools
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from lmsstream.errors import DataError
from lmsstream.table.columns import Kind
from lmsstream.table.options import Options
from lmsstream.table.spelling import MISSING_NUMBERS, Sample, as_number, clean

SHAPE_ROWS = 200
_UNIT = re.compile(
    r"[\[(].*[\])]|\S{0,3}[%°/µ²³$€£]\S{0,3}|-|[kcmh]?(m|g|s|l|V|A|W|Wh|Pa|Hz|N|J)"
    r"|K|min|h|yr|mo|ppm|deg[CFT]?|degrees|USD|EUR|years"
)
_SETTLE = "Pass `header=True` if it names the columns, or `header=False` if it is data."


@dataclass(frozen=True)
class Record:
    line: int  # from 1
    last_line: int
    cells: list[str]
    is_comment: bool = False
    numeric: Mapping[int, str] = field(default_factory=dict)  # such columns' places and units
    gaps: Collection[str] = ()

    @functools.cached_property
    def _filled(self) -> list[tuple[str, bool]]:
        """These are its cells in the numeric columns, each with whether it is a number."""
        filled = []
        for j, unit in self.numeric.items():
            if j < len(self.cells) and (cell := clean(self.cells[j])) not in self.gaps:
                number = as_number(cell)
                filled.append((cell, number is not None and number.unit in ("", unit)))
        return filled

    @property
    def numbers(self) -> list[str]:
        return [cell for cell, is_number in self._filled if is_number]

    @property
    def words(self) -> list[str]:
        return [cell for cell, is_number in self._filled if not is_number]

    @property
    def n_filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)

    @property
    def is_data(self) -> bool:
        is_title = len(self.cells) > 1 and self.n_filled == 1 and not self.numbers
        return not is_title and (not self.words or len(self.numbers) > len(self.words))

    @property
    def is_units(self) -> bool:
        words = self.words
        units = [word for word in words if _UNIT.fullmatch(word)]
        is_spoilt_row = self.numbers or any(word.startswith("#") for word in words)
        return not is_spoilt_row and 2 * len(units) >= len(words) and bool(set(units) - {"-"})


def find_header(records: list[Record], width: int, options: Options) -> tuple[Record | None, int]:
    """Give the header, if there is one, and how many lines come before the first row."""
    records = _with_numeric_columns(records, width, options.spec.na_values)
    full = _full(records, width)
    first = next((record for record in full if record.numeric and record.is_data), None)
    if first is None:  # nothing but words
        return (None, full[0].line - 1) if options.header is False else (full[0], full[0].last_line)
    above = [record for record in records if record.line < first.line]
    plain = [record for record in above if not record.is_comment]
    # A short or spoilt row at the top is a fault to report, not a title to pass over.
    before_rows = next((own for own in plain if _is_faulty_row(own, width)), first).line - 1
    if options.header is False:
        return None, before_rows
    fitting = [record for record in plain if _could_name(record, full)]
    if header := _best_header(fitting, width, is_promised=bool(options.header)):
        below = above[above.index(header) + 1 :]
        passed = itertools.takewhile(lambda record: record.is_comment or record.is_units, below)
        return header, [header, *passed][-1].last_line
    if header := _commented_header(above, width):
        return header, before_rows
    if options.header or _is_numbered_header(first, full):
        return first, first.last_line
    if plain:
        _refuse_misfit(plain[-1], first)
    return None, before_rows


def is_bare_number(cell: str) -> bool:
    number = as_number(clean(cell))
    return number is not None and not number.unit


def _full(records: list[Record], width: int) -> list[Record]:
    return [record for record in records if len(record.cells) == width and not record.is_comment]


def _with_numeric_columns(records: list[Record], width: int, tokens: Sequence[str]) -> list[Record]:
    # The columns have no names yet, so here one column's token counts in all.
    gaps = {*MISSING_NUMBERS, *tokens, *(token.rpartition("=")[2] for token in tokens)}
    last = _full(records, width)[-min(SHAPE_ROWS, 20_000 // width + 4) :]
    samples = [Sample(column, gaps) for column in zip(*(own.cells for own in last), strict=True)]
    numeric = {j: own.unit for j, own in enumerate(samples) if own.kind == Kind.NUMBER}
    return [Record(r.line, r.last_line, r.cells, r.is_comment, numeric, gaps) for r in records]


def _is_faulty_row(record: Record, width: int) -> bool:
    is_whole = len(record.numbers) + len(record.words) == len(record.numeric)
    is_full = width > 1 and len(record.cells) == width
    return len(record.numbers) > len(record.words) or (is_full and is_whole)


def _could_name(record: Record, full: list[Record]) -> bool:
    """Say whether the record has the shape of a header for the `full` rows."""
    cells = record.cells
    width = len(full[0].cells)
    is_series = width == 2 and len(cells) == 2 and not cells[0]  # an unnamed index and one name
    if record.n_filled < min(2, len(record.numeric)) and not is_series:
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
        if best[-2].last_line + 1 == best[-1].line:
            raise DataError(
                f"line {best[-2].line} or line {best[-1].line} may be its header. Pass "
                "`header=True` to take the first, or `skip_rows` to pass over it."
            )
        header = best[-1]  # the others are titles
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
            "first is a title, pass `header=False`; if it is the header, check `delimiter`."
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
