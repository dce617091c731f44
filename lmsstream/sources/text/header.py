"""Finding the numeric table at the start of a text file: its header, its width, its first row."""

import csv
import itertools
import operator
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lmsstream.errors import DataError, NoRowsError
from lmsstream.sources.text.dialect import COMMENT
from lmsstream.table.chunks import SAMPLE_ROWS
from lmsstream.table.columns import SAVED_INDEX_NAMES, Kind, Kinds, check_count, own_names
from lmsstream.table.limits import MAX_LINE_BYTES
from lmsstream.table.options import Options
from lmsstream.table.spelling import (
    MISSING_NUMBERS,
    Sample,
    Spelling,
    as_number,
    clean,
    is_date,
    judge_columns,
)

TOTAL = re.compile(r"(grand )?(totals?|sum|summe|average|mean)\s*:?", re.IGNORECASE)
FOOTER_LINES = 4
_UNIT = re.compile(
    r"[\[(].*[\])]|\S{0,3}[%°/µ²³$€£]\S{0,3}|-|[kcmh]?(m|g|s|l|V|A|W|Wh|Pa|Hz|N|J)"
    r"|K|min|h|yr|mo|ppm|deg[CFT]?|degrees|USD|EUR|years"
)
_CODE = re.compile("[0-9]{1,3}")
_CODE_LABEL = re.compile(
    r"t?-?codes?|transform(ation)?s?|factors|.*(code|transform|factor).*:", re.IGNORECASE
)
_MOST_CODE_LINES = 3
_SHAPE_ROWS = 200
_SETTLE = "Pass `header=True` if it names the columns, or `header=False` if it is data."


class Record(NamedTuple):
    line: int  # from 1
    last_line: int
    cells: list[str]
    is_comment: bool = False


@dataclass(frozen=True)
class Layout:
    names: tuple[str, ...]
    kinds: Kinds
    spellings: dict[str, Spelling]
    header_line: int | None
    skipped_lines: int  # before the first row
    has_totals: bool  # "Total" is one of its ordinary values
    code_lines: tuple[int, ...]  # passed over, under the header


def find_table(text: str, delimiter: str, options: Options) -> Layout:
    records = list(_records(text, delimiter, options.skip_rows))
    unmarked = [record for record in records if not record.is_comment]
    counted = (unmarked or records)[-4 * _SHAPE_ROWS :]
    lengths = Counter(len(record.cells) for record in counted)
    width = max(lengths, key=lambda length: (lengths[length], length), default=0)
    records = [_unless_a_row(record, width, delimiter) for record in records]
    rows = [record for record in records if not record.is_comment]
    if not any(len(record.cells) == width for record in rows):
        raise NoRowsError("there are no rows.")
    check_count(width)
    header, skipped = _Finder(records, width, options).find()
    below = [record for record in rows if record.line > skipped and len(record.cells) == width]
    codes = _code_lines(below) if header else []
    skipped = codes[-1].last_line if codes else skipped
    body = [record.cells for record in below[len(codes) :]]
    if not any(record.line > skipped for record in rows):
        raise NoRowsError("there are no rows under its header.")
    found = None if header is None else _names(header, body, width)
    names = own_names(found and _distinct(found), width, options.names)
    cells = {name: _sampled([row[j] for row in body]) for j, name in enumerate(names)}
    kinds, spellings = judge_columns(cells, options.spec.na_values, options.decimal, delimiter)
    unnamed = len(list(itertools.takewhile(operator.not_, () if options.names else found or ())))
    for j, name in enumerate(names):
        if (j < unnamed or name in SAVED_INDEX_NAMES) and kinds[name] != Kind.EMPTY:
            kinds[name] = Kind.INDEX
    has_totals = any(
        TOTAL.fullmatch(cell.strip()) for row in body[:-FOOTER_LINES] for cell in row[:3]
    )
    return Layout(
        names,
        kinds,
        spellings,
        header and header.line,
        skipped,
        has_totals,
        tuple(r.line for r in codes),
    )


def _code_lines(rows: list[Record]) -> list[Record]:
    """Such as `Transform:,5,5,2`: a label where a date or a name belongs, and then small codes."""
    count = 0
    while count < min(_MOST_CODE_LINES, len(rows) - 2) and rows[count].line == rows[0].line + count:
        later = [row.cells for row in rows[min(_MOST_CODE_LINES, len(rows) - 2) :][:_SHAPE_ROWS]]
        if not _is_code_line(rows[count].cells, later):
            break
        count += 1
    return rows[:count]


def _is_code_line(cells: list[str], later: list[list[str]]) -> bool:
    filled = {j: cell for j, cell in enumerate(map(clean, cells)) if cell not in MISSING_NUMBERS}
    labels = [j for j, cell in filled.items() if not _CODE.fullmatch(cell)]
    if len(labels) != 1 or len(filled) < 2:
        return False
    label, under = filled.pop(labels[0]), [clean(row[labels[0]]) for row in later]
    if _CODE_LABEL.fullmatch(label):
        return not any(map(_CODE_LABEL.fullmatch, under))
    if (
        as_number(label)
        or is_date(label)
        or not all(is_date(cell) or as_number(cell) for cell in under)
    ):
        return False
    if label.endswith(":"):
        return True
    if not all(map(is_date, under)):
        return False
    # A row whose date is `unknown` looks like the rows under it, and codes do not.
    unlike = [not any(_CODE.fullmatch(clean(row[j])) for row in later) for j in filled]
    return 2 * sum(unlike) > len(unlike)


def _sampled(column: list[str]) -> list[str]:
    filled = [cell for cell in column if cell.strip() not in MISSING_NUMBERS]
    half = SAMPLE_ROWS // 2
    return filled[:half] + filled[half :: len(filled) // half + 1]


def _unless_a_row(record: Record, width: int, delimiter: str) -> Record:
    """`#1001,Ann,25` is an order, and no comment."""
    cells = record.cells
    if record.is_comment and len(cells) == width and (delimiter != " " or cells[0].strip("#%/")):
        return record._replace(is_comment=not any(map(_is_bare_number, cells[1:])))
    return record


def _is_bare_number(cell: str) -> bool:
    number = as_number(clean(cell))
    return number is not None and not number.unit


def _records(text: str, delimiter: str, skip: int) -> Iterator[Record]:
    """Those with something in them. A quote in a comment opens nothing."""
    csv.field_size_limit(max(csv.field_size_limit(), 8 * MAX_LINE_BYTES))
    lines = [line.replace("\r", "") + "\n" for line in text.split("\n")[skip:]]
    lines = [
        line.replace('"', "") if line.count('"') % 2 and line[0] == "#" else line for line in lines
    ]
    reader, line = csv.reader(lines, delimiter=delimiter), skip + 1
    for cells in reader:
        if any(cell.strip(" \t\n\x1a") for cell in cells) and not (
            line == skip + 1 and cells[0].startswith("sep=")
        ):
            yield Record(line, skip + reader.line_num, cells, bool(COMMENT.match(cells[0])))
        line = skip + reader.line_num + 1


class _Finder:
    def __init__(self, records: list[Record], width: int, options: Options) -> None:
        self._records, self._width, self._options = records, width, options
        self._full = [
            record for record in records if len(record.cells) == width and not record.is_comment
        ]
        rows = [record.cells for record in self._full[-min(_SHAPE_ROWS, 20_000 // width + 4) :]]
        # The columns have no names yet, so here one column's token counts in all.
        self._gaps = {
            *options.spec.na_values,
            *(t.rpartition("=")[2] for t in options.spec.na_values),
        }
        samples = [Sample(column, self._gaps) for column in zip(*rows, strict=True)]
        self._units = {
            j: s.spelling(None, True).unit for j, s in enumerate(samples) if s.kind == Kind.NUMBER
        }

    def _split(self, record: Record) -> tuple[list[str], list[str]]:
        """The numbers and the words that a record has in the numeric columns."""
        numbers: list[str] = []
        words: list[str] = []
        for j, unit in self._units.items():
            cell = clean(record.cells[j]) if j < len(record.cells) else ""
            if cell not in MISSING_NUMBERS and cell not in self._gaps:
                number = as_number(cell)
                (numbers if number and number.unit in ("", unit) else words).append(cell)
        return numbers, words

    def _is_data(self, record: Record) -> bool:
        numbers, words = self._split(record)
        is_title = (
            self._width > 1
            and not numbers
            and sum(bool(cell.strip()) for cell in record.cells) == 1
        )
        return not is_title and (not words or len(numbers) > len(words))

    def find(self) -> tuple[Record | None, int]:
        """The header, and how many lines come before the first row."""
        first = next(filter(self._is_data, self._full), None) if self._units else None
        if first is None:  # nothing but words
            top = self._full[0]
            return (None, top.line - 1) if self._options.header is False else (top, top.last_line)
        above = [record for record in self._records if record.line < first.line]
        if self._options.header is False:
            return None, self._first_row(above, first).line - 1
        plain = [record for record in above if not record.is_comment]
        if header := self._header_among([record for record in plain if self._fits(record)], first):
            below = [record for record in above if record.line > header.line]
            passed = list(itertools.takewhile(lambda r: r.is_comment or self._is_units(r), below))
            return header, (passed[-1] if passed else header).last_line
        if commented := self._commented_header(above):
            return commented, self._first_row(above, first).line - 1
        if self._options.header or self._is_numbered_header(first):
            return first, first.last_line
        if (
            plain
            and (len(plain[-1].cells) > 1 or self._width == 2)
            and plain[-1].last_line + 1 == first.line
        ):
            self._refuse_misfit(plain[-1], first)
        return None, self._first_row(above, first).line - 1

    def _commented_header(self, above: list[Record]) -> Record | None:
        """NumPy writes its header as a comment. Under it may come one of units."""
        comments = itertools.takewhile(lambda record: record.is_comment, reversed(above[-2:]))
        fitting = list(
            itertools.takewhile(
                lambda record: len(record.cells) == self._width and not self._split(record)[0],
                (_uncommented(record, self._width) for record in comments),
            )
        )
        return min(fitting, key=self._is_units, default=None)

    def _first_row(self, above: list[Record], first: Record) -> Record:
        """A short or spoilt row at the top is a fault to report, not a title to pass over."""
        for record in above:
            numbers, words = self._split(record)
            if not record.is_comment and (
                len(numbers) > len(words)
                or (
                    len(record.cells) == self._width > 1
                    and record in self._full
                    and len(words) + len(numbers) == len(self._units)
                )
            ):
                return record
        return first

    def _refuse_misfit(self, record: Record, first: Record) -> None:
        if len(self._split(record)[0]) * 2 <= len(record.cells):
            raise DataError(
                f"line {record.line} has {len(record.cells)} fields and line {first.line} has "
                f"{self._width}. If the first is a title, pass `header=False`; if it is the header, "
                "check `delimiter`."
            )

    def _fits(self, record: Record) -> bool:
        cells = record.cells
        named = sum(bool(cell.strip()) for cell in cells)
        if named < min(2, len(self._units)) and not (
            self._width == 2 == len(cells) and not cells[0]
        ):
            return False
        if len(cells) == self._width - 1:  # R names no column for its row names
            rows = [row.cells for row in self._full[-_SHAPE_ROWS:]]
            return not any(row[-1].strip() for row in rows) or (
                len(cells) > 1 and _are_row_names([row[0] for row in rows])
            )
        return len(cells) >= self._width and not any(cell.strip() for cell in cells[self._width :])

    def _header_among(self, records: list[Record], first: Record) -> Record | None:
        def score(record: Record) -> tuple[bool, int]:
            return not self._is_units(record), len(
                {cell.strip() for cell in record.cells if not _is_bare_number(cell)} - {""}
            )

        best = [record for record in records if score(record) == max(map(score, records))]
        if not best:
            return None
        if len(best) > 1 and not self._options.header and best[0].cells != best[-1].cells:
            if best[-2].last_line + 1 == best[-1].line:
                raise DataError(
                    f"line {best[-2].line} or line {best[-1].line} may be its header. Pass "
                    "`header=True` "
                    "to take the first, or `skip_rows` to pass over it."
                )
            best = best[-1:]
        numbers, words = self._split(best[0])
        if not words and len(best[0].cells) != self._width:
            return None
        if (
            numbers
            and len(numbers) >= len(words)
            and not self._options.header
            and not _count_up(numbers)
        ):
            raise DataError(f"line {best[0].line} mixes words and numbers. {_SETTLE}")
        return best[0]

    def _is_units(self, record: Record) -> bool:
        numbers, words = self._split(record)
        units = [word for word in words if _UNIT.fullmatch(word)]
        return (
            not numbers
            and 2 * len(units) >= len(words)
            and bool(set(units) - {"-"})
            and not any(word.startswith("#") for word in words)
        )

    def _is_numbered_header(self, first: Record) -> bool:
        """pandas writes `0,1,2` for unnamed columns, and people head columns with years."""
        numbers, words = self._split(first)
        below = [record for record in self._full[:20] if record.line > first.line]
        if not first.cells[0].strip() and _count_up([record.cells[0] for record in below]):
            return True  # a saved row index
        later = [self._split(record)[0] for record in below]
        whole = all(cell.lstrip("-").isdigit() for row in later for cell in row)
        if _count_up(numbers):
            if (words and len(numbers) > 1) or (len(numbers) > 2 and not whole):
                return True
        elif not words and not _stands_apart(numbers, later):
            return False
        raise DataError(f"line {first.line} may be a header or a row. {_SETTLE}")


def _count_up(cells: Sequence[str]) -> bool:
    return bool(cells) and list(cells) == [str(k) for k in range(len(cells))]


def _stands_apart(numbers: list[str], later: list[list[str]]) -> bool:
    """Rising whole numbers, or years, that are like nothing under them."""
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
    return all(cell.isdigit() for cell in cells) or not any(map(_is_bare_number, cells))


def _uncommented(record: Record, width: int) -> Record:
    """`#` may be a column's whole name, and `%` the start of one."""
    cells = record.cells
    if len(cells) > width and not cells[0].strip("#%/ "):
        return record._replace(cells=cells[1:])
    return record._replace(cells=[cells[0].lstrip("#/ ") or cells[0], *cells[1:]])


def _names(header: Record, body: list[list[str]], width: int) -> list[str]:
    names = [" ".join(cell.split()).strip("'") for cell in header.cells[:width]]
    if len(names) < width:
        return ["", *names] if any(row[-1].strip() for row in body) else [*names, ""]
    return names


def _distinct(names: list[str]) -> list[str]:
    """As pandas has it, a second `a` is `a.1`. An unnamed column is named by its place."""
    taken, distinct = set(names), {}
    for j, given in enumerate(names):
        name = stem = given or f"x{j}"
        for count in itertools.count(1):
            if name not in distinct and (name == given or name not in taken):
                break
            name = f"{stem}.{count}"
        distinct[name] = j
    return list(distinct)
