"""The numeric table at the start of a text file: its width, its first row, its columns."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from lmsstream.errors import NoRowsError
from lmsstream.sources.text.dialect import COMMENT
from lmsstream.sources.text.header import SHAPE_ROWS, Record, find_header, is_bare_number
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
    header_line: int | None
    skipped_lines: int  # before the first row
    has_totals: bool  # "Total" is one of its ordinary values
    code_lines: tuple[int, ...]  # passed over, under the header


def find_table(text: str, delimiter: str, options: Options) -> Layout:
    records = list(_records(text, delimiter, options.skip_rows))
    unmarked = [record for record in records if not record.is_comment]
    counted = (unmarked or records)[-4 * SHAPE_ROWS :]
    lengths = Counter(len(record.cells) for record in counted)
    width = max(lengths, key=lambda length: (lengths[length], length), default=0)
    records = [_unless_a_row(record, width, delimiter) for record in records]
    rows = [record for record in records if not record.is_comment]
    if not any(len(record.cells) == width for record in rows):
        raise NoRowsError("there are no rows.")
    check_count(width)
    header, skipped = find_header(records, width, options)
    below = [record for record in rows if record.line > skipped and len(record.cells) == width]
    codes = _code_lines(below) if header else []
    skipped = codes[-1].last_line if codes else skipped
    body = [record.cells for record in below[len(codes) :]]
    if not any(record.line > skipped for record in rows):
        raise NoRowsError("there are no rows under its header.")
    found = None if header is None else _names(header, body, width)
    names = own_names(found and _distinct(found), width, options.names)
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
    header_line = header.line if header else None
    code_lines = tuple(record.line for record in codes)
    return Layout(names, kinds, spellings, header_line, skipped, has_totals, code_lines)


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


def _unless_a_row(record: Record, width: int, delimiter: str) -> Record:
    """`#1001,Ann,25` is an order, and no comment."""
    cells = record.cells
    if record.is_comment and len(cells) == width and (delimiter != " " or cells[0].strip("#%/")):
        return replace(record, is_comment=not any(map(is_bare_number, cells[1:])))
    return record


def _records(text: str, delimiter: str, skip: int) -> Iterator[Record]:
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


def _names(header: Record, body: list[list[str]], width: int) -> list[str]:
    names = [" ".join(cell.split()).strip("'") for cell in header.cells[:width]]
    if len(names) < width:
        return ["", *names] if any(row[-1].strip() for row in body) else [*names, ""]
    return names


def _distinct(names: list[str]) -> list[str]:
    """As pandas has it, a second `a` is `a.1`. An unnamed column is named by its place."""
    taken = set(names)
    distinct = {}
    for j, given in enumerate(names):
        name = stem = given or f"x{j}"
        for count in itertools.count(1):
            if name not in distinct and (name == given or name not in taken):
                break
            name = f"{stem}.{count}"
        distinct[name] = j
    return list(distinct)
