"""A file that holds several tables: the first is taken by `max_rows`, and none by chance."""

import itertools
from collections.abc import Iterator

from lmsstream.errors import DataError, keyword
from lmsstream.sources.text.lines import Record
from lmsstream.table.spelling import as_number, clean, is_date

_FEWEST_ROWS = 3  # of a table that another follows
_MOST_FACTS = 12  # from so many lines, even those with one value each are a table


def count_values(record: Record) -> int:
    """Count the numbers and dates in its first cells, up to two."""
    values = (cell for cell in map(clean, record.cells[:50]) if as_number(cell) or is_date(cell))
    return len(list(itertools.islice(values, 2)))


def _runs(records: list[Record]) -> Iterator[tuple[Record | None, list[Record]]]:
    """Yield each run of lines that have one width and some values, with the line above it."""
    above = None
    plain = (record for record in records if not record.is_comment)
    for (_, has_values), group in itertools.groupby(
        plain, lambda own: (len(own.cells), bool(count_values(own)))
    ):
        run = list(group)
        if has_values:
            yield above, run
        above = run[-1]


def _is_table(above: Record | None, run: list[Record]) -> bool:
    """Lines such as `Latitude,45.2` are facts about a table, and not one."""
    is_headed = above is not None and above.n_filled >= max(len(run[0].cells) - 1, 2)
    is_wide = all(count_values(own) > 1 for own in run[:_FEWEST_ROWS])
    return is_headed and len(run) >= (_FEWEST_ROWS if is_wide else _MOST_FACTS)


def first_table(records: list[Record], max_rows: int | None) -> list[Record] | None:
    for above, run in _runs(records) if max_rows else ():
        is_just_so_long = len(run) == max_rows and above is not None and not count_values(above)
        if (is_just_so_long and len(run) >= _FEWEST_ROWS) or _is_table(above, run):
            return run if len(run) >= (max_rows or 0) else None
    return None


def refuse_earlier_table(titles: list[Record], header: Record | None) -> None:
    for above, run in _runs(titles):
        if header and _is_table(above, run):
            first, later = keyword("max_rows", len(run)), keyword("skip_rows", header.line - 1)
            raise DataError(
                f"it holds several tables. Pass {first} for the one that ends on line "
                f"{run[-1].last_line}, or {later} for the one on line {header.line}."
            )


def refuse_facts_above_a_header(rows: list[Record]) -> None:
    """A station's name and place may be a table of one row, as wide as the table under it."""
    if len(rows) > 2 and rows[0].words and len(set(rows[1].words)) > 1 and rows[1].is_heading:
        way_on = keyword("skip_rows", rows[1].line - 1)
        raise DataError(
            f"line {rows[1].line} looks like a second header. To start there, pass {way_on}"
        )
