"""The numeric table at the start of a text file: its width, its first row, its columns."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from lmsstream.errors import DataError, NoRowsError
from lmsstream.sources.text import several
from lmsstream.sources.text.dialect import COMMENT
from lmsstream.sources.text.header import find_heading
from lmsstream.sources.text.lines import (
    MOST_NOTES,
    SHAPE_ROWS,
    Record,
    Shape,
    count_rows,
    is_bare_number,
)
from lmsstream.sources.text.naming import distinct, is_numbered_line, names_in
from lmsstream.table import spelling
from lmsstream.table.chunks import SAMPLE_ROWS
from lmsstream.table.columns import SAVED_INDEX_NAMES, Kind, Kinds, check_count, own_names
from lmsstream.table.limits import MAX_LINE_BYTES
from lmsstream.table.options import Options
from lmsstream.table.spelling import MISSING_NUMBERS, Spelling, as_number, clean, is_date

TOTAL = re.compile(r"(grand )?(totals?|sum|summe|average|mean)\s*:?", re.IGNORECASE)
FOOTER_LINES = 4
_CODE = re.compile("[0-9]{1,3}")
_CODE_LABEL = re.compile(
    r"t?-?codes?|transform(ation)?s?|factors|.*(code|transform|factor).*:", re.IGNORECASE
)
_MOST_CODE_LINES = 3


@dataclass(frozen=True)
class Layout:
    names: tuple[str, ...]
    kinds: Kinds
    spellings: dict[str, Spelling]
    shape: Shape
    header_lines: tuple[int, ...]
    skipped_lines: int  # before the first row
    has_totals: bool  # "Total" is one of its ordinary values
    passed: Mapping[int, str]  # the lines between the header and the rows, and what each holds


def find_table(text: str, delimiter: str, options: Options, is_whole: bool) -> Layout:
    """`text` is the start of the file, or `is_whole`."""
    records = list(records_in(text, delimiter, options.skip_rows))
    if first := several.first_table(records, options.max_rows):
        records = [record for record in records if record.line <= first[-1].line]
    records = _shaped(records, delimiter, options, is_whole)
    shape = records[0].shape
    heading = find_heading(records, options)
    header, skipped = heading.header, heading.skipped
    several.refuse_earlier_table(
        [own for own in records if header and own.line < header.line], header
    )
    rows = [record for record in records if record.line > skipped and not record.is_comment]
    below = [record for record in _without_notes(rows) if record.is_full]
    if header and not heading.below and is_numbered_line(header, below):
        heading, skipped = heading._replace(below=below[:1]), below.pop(0).last_line
    several.refuse_facts_above_a_header(below)
    codes = _code_lines(below) if header else []
    skipped = codes[-1].last_line if codes else skipped
    body = [record.cells for record in below[len(codes) :]]
    if not any(record.line > skipped for record in rows):
        raise NoRowsError("there are no rows under its header.")
    if not body:
        cause = (
            f"line {rows[0].line} has {len(rows[0].cells)} fields, and its header {shape.width}."
        )
        fault = DataError if is_whole else NoRowsError  # a pipe's banner may be followed by rows
        raise fault(f"{cause} Look there for a quote that is not closed, or check `delimiter`.")
    found, second = names_in(heading, body) if header else (None, None)
    names = own_names(found and distinct(found), shape.width, options.names)
    cells = {name: _sampled([row[j] for row in body]) for j, name in enumerate(names)}
    kinds, spellings = spelling.judge_columns(
        cells, options.spec.na_values, options.decimal, delimiter
    )
    written = [] if options.names or found is None else found
    unnamed = next((j for j, name in enumerate(written) if name), len(written))  # a saved index
    for j, name in enumerate(names):
        if (j < unnamed or name in SAVED_INDEX_NAMES) and kinds[name] != Kind.EMPTY:
            kinds[name] = Kind.INDEX
    has_totals = any(
        TOTAL.fullmatch(cell.strip()) for row in body[:-FOOTER_LINES] for cell in row[:3]
    )
    header_lines = tuple(sorted(own.line for own in (header, second) if own))
    passed = {
        own.line: "units" if own.is_units else "labels"
        for own in heading.below
        if own is not second
    }
    passed |= {own.line: "codes" for own in codes}
    return Layout(names, kinds, spellings, shape, header_lines, skipped, has_totals, passed)


def _shaped(
    records: list[Record], delimiter: str, options: Options, is_whole: bool
) -> list[Record]:
    """Give the records the shape of the commonest ones, among which long notes must not count."""
    judged = records
    if is_whole:
        last = records[-MOST_NOTES:]
        notes = len(
            list(itertools.takewhile(lambda own: not several.count_values(own), last[::-1]))
        )
        widths = [len(own.cells) for own in records[: len(records) - notes][-2:]]
        if notes < len(last) and len(widths) == 2 and widths[0] == widths[1]:
            judged = records[: len(records) - notes]
    unmarked = [record for record in judged if not record.is_comment]
    lengths = Counter(len(record.cells) for record in (unmarked or judged)[-4 * SHAPE_ROWS :])
    width = max(lengths, key=lambda length: (lengths[length], length), default=0)
    records = [unless_a_row(record, width, delimiter) for record in records]
    rows = [
        own.cells
        for own in records[: len(judged)]
        if len(own.cells) == width and not own.is_comment
    ]
    if not rows:
        raise NoRowsError("there are no rows.")
    check_count(width)
    shape = Shape.of(rows, delimiter, options.spec.na_values)
    return [Record(own.line, own.last_line, own.cells, own.is_comment, shape) for own in records]


def _without_notes(rows: list[Record]) -> list[Record]:
    tail = list(itertools.takewhile(lambda own: not own.has_values, rows[-MOST_NOTES:][::-1]))
    end = len(rows) - len(tail)
    return rows[: end + count_rows(rows[end:], rows[end - 1].last_line)] if end else rows


def _code_lines(rows: list[Record]) -> list[Record]:
    """Find lines such as `Transform:,5,5,2`: a label where a date belongs, and then small codes."""
    most = max(min(_MOST_CODE_LINES, len(rows) - 2), 0)
    later = [row.cells for row in rows[most:][:SHAPE_ROWS]]
    for count, row in enumerate(rows[:most]):
        if row.line != rows[0].line + count or not _is_code_line(row.cells, later):
            return rows[:count]
    return rows[:most]


def _is_code_line(cells: list[str], later: list[list[str]]) -> bool:
    filled = {j: cell for j, cell in enumerate(map(clean, cells)) if cell not in MISSING_NUMBERS}
    labels = [j for j, cell in filled.items() if not _CODE.fullmatch(cell)]
    if not labels and len(filled) > 1:  # widths, of which one stands where a date belongs
        return any(all(is_date(clean(row[j])) for row in later) for j in filled)
    if len(labels) != 1 or len(filled) < 2:
        return False
    label = filled.pop(labels[0])
    under = [clean(row[labels[0]]) for row in later]
    if _CODE_LABEL.fullmatch(label):
        return not any(map(_CODE_LABEL.fullmatch, under))
    is_among_values = all(is_date(cell) or as_number(cell) for cell in under)
    if as_number(label) or is_date(label) or not is_among_values:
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


def unless_a_row(record: Record, width: int, delimiter: str) -> Record:
    """`#1001,Ann,25` is an order, and no comment."""
    cells = record.cells
    if record.is_comment and len(cells) == width and (delimiter != " " or cells[0].strip("#%/")):
        return replace(record, is_comment=not any(map(is_bare_number, cells[1:])))
    return record


def records_in(text: str, delimiter: str, skip: int) -> Iterator[Record]:
    """Yield the records that have something in them. A quote in a comment opens nothing."""
    csv.field_size_limit(max(csv.field_size_limit(), 8 * MAX_LINE_BYTES))
    lines = [line.replace("\r", "") + "\n" for line in text.split("\n")[skip:]]
    lines = [
        line.replace('"', "") if line.count('"') % 2 and line[0] == "#" else line for line in lines
    ]
    reader = csv.reader(lines, delimiter=delimiter)
    line = skip + 1
    for cells in reader:
        is_filled = any(cell.strip(" \t\n\x1a") for cell in cells)
        if is_filled and not (line == skip + 1 and cells[0].startswith("sep=")):
            yield Record(line, skip + reader.line_num, cells, bool(COMMENT.match(cells[0])))
        line = skip + reader.line_num + 1
